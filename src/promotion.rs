//! Writes a memory into the instruction file that is in force.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use console::style;
use retold_policy::wording::{Wording, as_a_rule, place_for};
use retold_schemas::{
    Id, Memory, Scope,
    protocol::{Concern, Reason, Request, Story},
    text,
};
use retold_system::files;
use serde_json::json;

use crate::{
    agents::{Agent, Claude, claude::instructions},
    client::Client,
    project,
};

pub struct Promotion {
    pub path: PathBuf,
    /// What the agent's files say against it.
    conflict: Option<String>,
    pub is_there: bool,
    /// The file up to the addition, the addition, and the rest.
    parts: [String; 3],
}

impl Promotion {
    pub fn plan(client: &Client, id: String, for_user: Option<bool>) -> Result<Self> {
        let memory = client.call::<Story>(Request::Show { id })?.memory;
        ensure!(memory.is_active(), "that memory is {}; `retold undo` brings it back", memory.state);
        ensure!(memory.branch.is_none(), "that memory holds on one branch only, and the file on all");
        let for_user = for_user.unwrap_or(memory.scope == Scope::User);
        let is_here = for_user || client.list(false, false)?.iter().any(|known| known.id == memory.id);
        ensure!(is_here, "that memory belongs to another project; run this there");
        let path = destination(&memory, for_user, project::checkout(&client.folder).unwrap_or(&client.folder));
        let (existing, rule) = (files::read(&path)?.unwrap_or_default(), as_a_rule(&memory.text));
        let concerns: Vec<Concern> = client.call(Request::Review { client: Claude.running_in(&client.folder) })?;
        let conflict = concerns.into_iter().find(|it| it.reason == Reason::Contradicts && it.memory.id == memory.id);
        let (at, lead) = match (place_for(&rule, &existing), existing.trim_end().len()) {
            (_, 0) if !memory.paths.is_empty() => (
                0,
                format!(
                    "---\npaths:\n{}---\n\n",
                    memory.paths.iter().map(|path| format!("  - {}\n", json!(path))).collect::<String>()
                ),
            ),
            (_, end) if !memory.paths.is_empty() => (end, "\n".into()),
            (Some(at), _) => (at, "\n".into()),
            (None, end) => (
                end,
                format!(
                    "{}## {}\n\n",
                    if end > 0 { "\n\n" } else { "" },
                    if rule.contains(text::is_cjk) { "规则" } else { "Rules" }
                ),
            ),
        };
        // A bare `@name` would make Claude Code import a file of that name.
        let addition = format!(
            "{lead}-{}{}",
            format!(" {rule}").replace(" @", " \\@"),
            if at == existing.len() { "\n" } else { "" }
        );
        let addition = if existing.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition };
        let (is_there, parts) = (
            Wording::of(std::slice::from_ref(&existing)).says(&memory.text),
            [existing[..at].into(), addition, existing[at..].into()],
        );
        Ok(Self { path, conflict: conflict.and_then(|concern| concern.detail), is_there, parts })
    }

    /// Why nothing is to be written, if so.
    pub fn obstacle(&self, force: bool, way_round: &str) -> Option<String> {
        let conflict = self.conflict.as_ref().filter(|_| !force);
        let conflict = conflict.map(|said| {
            format!(
                "Nothing was written, since it contradicts {}\nChange that line first; {way_round}.",
                text::line(said, 400)
            )
        });
        self.is_there.then(|| format!("{} already says it.", self.path.display())).or(conflict)
    }

    pub fn diff(&self) -> String {
        let [before, addition, _] = &self.parts;
        let heading = before
            .lines()
            .rfind(|line| line.starts_with('#') && !addition.contains("## "))
            .map(|line| format!("\n  {}", text::line(line, 100)));
        let added = addition.trim().lines().map(|line| format!("\n{}", style(format!("+ {line}")).green()));
        [self.path.display().to_string()].into_iter().chain(heading).chain(added).collect()
    }

    /// In place, so that a link and the file's permissions stay. The file only grows.
    pub fn write(&self) -> Result<()> {
        let ([before, addition, after], path) = (&self.parts, &self.path);
        let is_unchanged = files::read(path)?.unwrap_or_default() == [&**before, after].concat();
        ensure!(is_unchanged, "{} was changed meanwhile, so nothing was written; try again", path.display());
        let file = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::File::options().write(true).create(true).truncate(false).open(path));
        let written =
            file.and_then(|file| files::write_at(&file, [&**addition, after].concat().as_bytes(), before.len() as u64));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Rules with the same paths share a file.
fn destination(memory: &Memory, for_user: bool, top: &Path) -> PathBuf {
    let own_folder = if for_user { Claude.config_folder() } else { top.join(".claude") };
    match () {
        () if !memory.paths.is_empty() => {
            own_folder.join(format!("rules/retold-{}.md", Id::derive(&[&memory.paths.join("\n")]).short()))
        }
        () if for_user || (own_folder.join("CLAUDE.md").exists() && !top.join("CLAUDE.md").exists()) => {
            own_folder.join("CLAUDE.md")
        }
        // A new CLAUDE.md would stop Claude Code from reading it.
        () if top.join("AGENTS.md").exists() && instructions::reads_agents_md(&Claude.running_in(top)) => {
            top.join("AGENTS.md")
        }
        () => top.join("CLAUDE.md"),
    }
}
