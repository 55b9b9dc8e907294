//! Makes events of what happens in a conversation, the same ones from a hook and from a transcript.
//! Nothing leaves here unredacted or past its size limit.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use retold_schemas::{
    Draft, Id, Payload, Time, ToolCall, limits,
    settings::{Capture, Settings},
    text,
};
use serde_json::Value;

use crate::{client::Client, project};

#[rustfmt::skip]
const MACHINE_OPENINGS: &[&str] = &[
    "<task-notification", "<command-", "<local-command-", "<bash-", "<user-memory-input", "<teammate-message",
    "[Request interrupted", "This session is being continued", "Caveat: The messages below", "Stop hook feedback",
];

pub struct Recorder {
    pub client: Client,
    pub settings: Settings,
    ignored: OnceCell<Gitignore>,
}

/// When and where in a conversation something happened.
#[derive(Clone, Default)]
pub struct Turn {
    pub session: Arc<str>,
    pub prompt_id: String,
    pub at: Time,
}

impl Recorder {
    pub fn new(client: Client) -> Self {
        Self { settings: client.settings(), client, ignored: OnceCell::new() }
    }

    /// `key` tells apart events of one kind in one conversation.
    pub fn event(&self, turn: &Turn, key: &str, payload: Payload) -> Option<Draft> {
        let needs = match payload {
            Payload::PromptSubmitted { .. } => Capture::Explicit,
            Payload::ToolUsed(_) | Payload::ToolFailed(_) => Capture::All,
            _ => Capture::Conversation,
        };
        let id = Id::derive(&[&turn.session.as_bytes(), &payload.kind(), &key]);
        let draft =
            Draft::local(payload, Some(self.client.place.project), turn.at).in_session(Some(turn.session.clone()));
        (self.settings.capture >= needs).then_some(Draft { id, ..draft })
    }

    pub fn prompt(&self, turn: &Turn, typed: &str) -> Option<Draft> {
        let is_command = typed
            .strip_prefix('/')
            .and_then(|rest| rest.split_whitespace().next())
            .is_some_and(|name| !name.contains(['/', '.']));
        let payload = Payload::PromptSubmitted { text: typed.into() };
        self.event(turn, &[&turn.prompt_id, typed].concat(), payload).filter(|_| !is_command)
    }

    pub fn turn_end(&self, turn: &Turn, reply: &str, context_share: Option<f32>) -> Option<Draft> {
        let reply = clean(reply, 2 * limits::CAPTURED_DETAIL);
        self.event(turn, &[turn.prompt_id.as_str(), &reply].concat(), Payload::TurnEnded { reply, context_share })
    }

    /// Output is never kept, except for the error of a failure and the text of a README or the like.
    pub fn tool_call(&self, name: &str, input: &Value, response: &Value, error: Option<&str>) -> Option<ToolCall> {
        let path =
            input["file_path"].as_str().or(input["notebook_path"].as_str()).map(|path| self.relative(Path::new(path)));
        if path.as_deref().is_some_and(|path| self.is_ignored(path)) {
            return None;
        }
        let command =
            input["command"].as_str().filter(|_| name == "Bash").map(|command| clean(command, limits::CAPTURED_DETAIL));
        let names_an_ignored_file = || {
            command.iter().flat_map(|command| command.split_whitespace()).any(|word| self.is_ignored(Path::new(word)))
        };
        let detail = match (error, response["file"]["content"].as_str()) {
            (Some(error), _) if !names_an_ignored_file() => Some(clean(error, limits::CAPTURED_DETAIL)),
            (None, Some(content)) if path.as_deref().is_some_and(states_conventions) => {
                Some(clean(content, limits::CAPTURED_DOCUMENT))
            }
            _ => None,
        };
        let (wrote, path) = (
            matches!(name, "Write" | "Edit" | "MultiEdit" | "NotebookEdit"),
            path.map(|path| clean(&path.to_string_lossy(), limits::LABEL)),
        );
        Some(ToolCall { tool: text::line(name, 100), path, wrote, command, detail })
    }

    fn relative(&self, path: &Path) -> PathBuf {
        let [path, folder] =
            [path, &self.client.folder].map(|path| path.canonicalize().unwrap_or_else(|_| path.into()));
        path.strip_prefix(project::checkout(&folder).unwrap_or(&folder)).unwrap_or(&path).into()
    }

    pub fn is_ignored(&self, path: &Path) -> bool {
        let ignored = self.ignored.get_or_init(|| {
            let mut builder = GitignoreBuilder::new("");
            self.settings.ignored_paths.iter().for_each(|pattern| _ = builder.add_line(None, pattern));
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        });
        ignored.matched_path_or_any_parents(path.to_string_lossy().trim_start_matches('/'), false).is_ignore()
    }
}

/// The cleaned prompt, unless a machine made it.
pub fn typed(prompt: &str) -> Option<String> {
    let is_machine_made = MACHINE_OPENINGS.iter().any(|opening| prompt.trim_start().starts_with(opening));
    (!is_machine_made).then(|| clean(prompt, limits::CAPTURED_PROMPT)).filter(|typed| !typed.is_empty())
}

fn clean(text: &str, limit: usize) -> String {
    retold_schemas::redact_within(text, limit).trim().into()
}

fn states_conventions(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_prose = path.extension().is_none_or(|extension| {
        ["md", "markdown", "txt", "rst"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    });
    path.is_relative()
        && is_prose
        && ["readme", "architecture", "contributing", "conventions", "design"]
            .iter()
            .any(|known| name.starts_with(known))
}
