//! Our entries in Claude Code's configuration. Nothing else in those files is touched.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use retold_actors::{files, home::path_variable};
use serde_json::{Map, Value, json};

use super::config_folder;
use crate::{client::executable, input};

const EVENTS: [&str; 8] = [
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PostToolUseFailure",
    "SubagentStart",
    "Stop",
    "PreCompact",
    "SessionEnd",
];
const PLACES: [&str; 2] = ["RETOLD_HOME", "RETOLD_MODELS"];
const MEM_COMMAND: &str = include_str!("mem.md");
const SETTINGS_LIMIT: usize = 256 << 20;

/// One file as it is to become.
pub struct Rewrite {
    pub path: PathBuf,
    pub purpose: &'static str,
    /// `None` removes it.
    content: Option<String>,
    backup: Backup,
}

/// The backup is of the file as it was without us.
enum Backup {
    Take,
    Leave,
    Remove,
}

/// Every file is read and checked before any is written. Those that are already right are left out.
pub fn plan(install: bool, statusline: bool) -> Result<Vec<Rewrite>> {
    let (command, program) = (shell_command()?, executable()?);
    let hooks = edit_json(&settings_file(), "hooks", install, |settings, install| {
        remove_hooks(settings);
        if install {
            add_hooks(settings, &format!("{command} hook"))?;
        }
        let ours = settings.get("statusLine").map(|line| is_ours(&line["command"], " statusline"));
        if install && (ours == Some(true) || (statusline && ours.is_none())) {
            settings
                .insert("statusLine".into(), json!({"type": "command", "command": format!("{command} statusline")}));
        } else if ours == Some(true) {
            settings.shift_remove("statusLine");
        }
        Ok(())
    })?;
    let server = edit_json(&state_file(), "MCP server", install, |state, install| {
        let servers =
            state.entry("mcpServers").or_insert(json!({})).as_object_mut().context("`mcpServers` is not an object")?;
        let foreign = servers.get("retold").is_some_and(|server| server["args"] != json!(["mcp"]));
        ensure!(!foreign || !install, "it already has another MCP server named retold");
        if install {
            let mut variables =
                servers.get("retold").and_then(|known| known["env"].as_object()).cloned().unwrap_or_default();
            variables.retain(|name, _| !PLACES.contains(&name.as_str()));
            variables.extend(self::variables().map(|(name, path)| (name.into(), path.to_string_lossy().into())));
            servers.insert(
                "retold".into(),
                json!({"type": "stdio", "command": program, "args": ["mcp"], "env": variables}),
            );
        } else if !foreign {
            servers.shift_remove("retold");
        }
        state.retain(|key, value| key != "mcpServers" || *value != json!({}));
        Ok(())
    })?;
    let content = install.then(|| MEM_COMMAND.to_owned());
    let mem = (!mem_is_taken() && fs::read_to_string(mem_file()).ok() != content).then(|| Rewrite {
        path: mem_file(),
        purpose: "/mem",
        content,
        backup: Backup::Leave,
    });
    Ok([hooks, server, mem].into_iter().flatten().collect())
}

impl Rewrite {
    pub fn apply(&self) -> Result<()> {
        // Through a symbolic link, which a repository of dotfiles may have put here.
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let (backup, permissions) =
            (backup_of(&self.path), target.metadata().map(|metadata| metadata.permissions()).ok());
        if matches!(self.backup, Backup::Take) && target.exists() {
            files::write(&backup, fs::read(&target)?)?;
        }
        match &self.content {
            Some(content) => files::write(&target, content)?,
            None => files::remove(&target)?,
        }
        permissions
            .filter(|_| self.content.is_some())
            .map(|permissions| fs::set_permissions(&target, permissions))
            .transpose()?;
        if matches!(self.backup, Backup::Remove) {
            files::remove(&backup)?;
        }
        Ok(())
    }
}

fn edit_json(
    path: &Path,
    purpose: &'static str,
    install: bool,
    change: impl Fn(&mut Map<String, Value>, bool) -> Result<()>,
) -> Result<Option<Rewrite>> {
    let edit = || {
        let before = read_json(path)?;
        let [mut after, mut without_ours] = [before.clone(), before.clone()];
        change(&mut after, install)?;
        change(&mut without_ours, false)?;
        if after == before {
            return Ok(None);
        }
        let backup = if !install {
            Backup::Remove
        } else if before == without_ours {
            Backup::Take
        } else {
            Backup::Leave
        };
        let content = match fs::read_to_string(backup_of(path)) {
            // Back to the very bytes, if nothing else has changed since.
            Ok(original) if !install && read_json(&backup_of(path)).is_ok_and(|original| original == after) => {
                Some(original)
            }
            Err(_) if after.is_empty() && !path.is_symlink() => None,
            _ => Some(serde_json::to_string_pretty(&after)? + "\n"),
        };
        anyhow::Ok(Some(Rewrite { path: path.into(), purpose, content, backup }))
    };
    edit().with_context(|| format!("left {} and all other settings untouched; mend it and try again", path.display()))
}

fn read_json(path: &Path) -> Result<Map<String, Value>> {
    let text = if path.exists() { input::read_text(path, SETTINGS_LIMIT)? } else { String::new() };
    match input::json(if text.trim().is_empty() { "{}" } else { &text })? {
        Value::Object(object) => Ok(object),
        _ => bail!("it is not a JSON object"),
    }
}

fn add_hooks(settings: &mut Map<String, Value>, command: &str) -> Result<()> {
    let hooks = settings.entry("hooks").or_insert(json!({})).as_object_mut().context("`hooks` is not an object")?;
    for event in EVENTS {
        let groups = hooks
            .entry(event)
            .or_insert(json!([]))
            .as_array_mut()
            .with_context(|| format!("`hooks.{event}` is not a list"))?;
        groups.push(json!({"hooks": [{"type": "command", "command": command, "timeout": 5}]}));
    }
    Ok(())
}

/// A group, an event or the whole table goes too, if it held nothing but ours.
fn remove_hooks(settings: &mut Map<String, Value>) {
    fn emptied(list: &mut Value, goes: impl Fn(&mut Value) -> bool) -> bool {
        let Some(items) = list.as_array_mut().filter(|items| !items.is_empty()) else { return false };
        items.retain_mut(|item| !goes(item));
        items.is_empty()
    }
    let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut).filter(|events| !events.is_empty())
    else {
        return;
    };
    let group_goes = |group: &mut Value| {
        group.get_mut("hooks").is_some_and(|hooks| emptied(hooks, |hook| is_ours(&hook["command"], " hook")))
    };
    events.retain(|_, groups| !emptied(groups, group_goes));
    if events.is_empty() {
        settings.shift_remove("hooks");
    }
}

fn is_ours(command: &Value, subcommand: &str) -> bool {
    let program = command.as_str().and_then(|command| program_of(command.strip_suffix(subcommand)?));
    program.is_some_and(|program| {
        program.file_name().is_some_and(|name| name == "retold") || executable().is_ok_and(|ours| ours == program)
    })
}

/// The program that a command of ours runs, given the command without its arguments.
pub fn program_of(command: &str) -> Option<PathBuf> {
    let words = shlex::split(command)?;
    let (program, before) = words.split_last()?;
    before.iter().all(|word| word.starts_with("RETOLD_")).then(|| program.into())
}

/// The registered hook, if there is one for prompts.
pub fn hook_command() -> Option<String> {
    let settings = Value::Object(read_json(&settings_file()).ok()?);
    let groups = settings["hooks"]["UserPromptSubmit"].as_array()?;
    let mut commands =
        groups.iter().filter_map(|group| group["hooks"].as_array()).flatten().map(|hook| &hook["command"]);
    commands.find(|command| is_ours(command, " hook"))?.as_str().map(String::from)
}

pub fn has_plugin() -> bool {
    let plugins =
        read_json(&settings_file()).ok().and_then(|mut settings| settings.remove("enabledPlugins")).unwrap_or_default();
    plugins.as_object().into_iter().flatten().any(|(name, enabled)| name.starts_with("retold@") && enabled == true)
}

pub fn hooks_are_disabled() -> bool {
    read_json(&settings_file()).is_ok_and(|settings| settings.get("disableAllHooks") == Some(&json!(true)))
}

pub fn has_own_statusline() -> bool {
    read_json(&settings_file())
        .is_ok_and(|settings| settings.get("statusLine").is_some_and(|line| !is_ours(&line["command"], " statusline")))
}

pub fn mem_is_taken() -> bool {
    fs::read_to_string(mem_file()).is_ok_and(|text| !text.contains("retold"))
        || config_folder().join("skills/mem/SKILL.md").exists()
}

/// Claude Code may be started where the variables that chose this home are not set, so they become defaults.
pub fn shell_command() -> Result<String> {
    let quoted =
        |path: &Path| anyhow::Ok(shlex::try_quote(path.to_str().context("the path is not UTF-8")?)?.into_owned());
    let defaults = variables().map(|(name, path)| Ok(format!("{name}=${{{name}:-{}}} ", quoted(&path)?)));
    Ok(defaults.collect::<Result<String>>()? + &quoted(&executable()?)?)
}

fn variables() -> impl Iterator<Item = (&'static str, PathBuf)> {
    PLACES.into_iter().filter_map(|name| Some((name, path_variable(name)?)))
}

fn settings_file() -> PathBuf {
    config_folder().join("settings.json")
}

fn state_file() -> PathBuf {
    path_variable("CLAUDE_CONFIG_DIR").or_else(env::home_dir).unwrap_or_default().join(".claude.json")
}

fn mem_file() -> PathBuf {
    config_folder().join("commands/mem.md")
}

fn backup_of(path: &Path) -> PathBuf {
    path.with_added_extension("retold-backup")
}
