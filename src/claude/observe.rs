//! What each hook event means: what to record, and what to ask the daemon for.

use std::path::Path;

use retold_schemas::{Draft, Id, Moment, Payload, protocol::Occasion, text};
use serde_json::Value;

use super::{
    capture::{Recorder, Turn, typed},
    transcript,
};

const OUR_TOOLS: [&str; 2] = ["mcp__retold__", "mcp__plugin_retold_retold__"];

type Observation = (Option<Draft>, Option<Occasion>);

pub struct Observer<'a> {
    pub recorder: &'a Recorder,
    pub turn: &'a Turn,
    pub payload: &'a Value,
}

impl Observer<'_> {
    pub fn observe(&self, event: &str) -> Observation {
        let Self { recorder, turn, payload } = self;
        match event {
            "SessionStart" => {
                let (source, fresh) = (text::line(self.field("source"), 20), self.field("source") != "resume");
                let key = [source.as_str(), &turn.prompt_id].concat();
                let draft = recorder.event(turn, &key, Payload::SessionStarted { source });
                (draft, Some(Occasion { fresh, ..self.occasion(Moment::Start, "") }))
            }
            "UserPromptSubmit" => typed(self.field("prompt"))
                .map(|typed| (recorder.prompt(turn, &typed), Some(self.occasion(Moment::Prompt, &typed))))
                .unwrap_or_default(),
            "PostToolUse" => self.tool_call(None),
            "PostToolUseFailure" => self.tool_call(Some(self.field("error"))),
            "Stop" => {
                let window = payload["context_window"]["context_window_size"].as_f64().unwrap_or(200_000.0);
                let used = transcript::context_tokens(Path::new(self.field("transcript_path")));
                let share = used.map(|tokens| (tokens / window) as f32);
                let draft = recorder.turn_end(turn, self.field("last_assistant_message"), share);
                (draft, Some(self.occasion(Moment::TurnEnd, "")))
            }
            "SubagentStart" => (None, Some(self.occasion(Moment::Subagent, ""))),
            "PreCompact" | "PostCompact" => (recorder.event(turn, &turn.prompt_id, Payload::ContextCompacted {}), None),
            "SessionEnd" => (recorder.event(turn, &turn.prompt_id, Payload::SessionEnded {}), None),
            _ => (None, None),
        }
    }

    fn tool_call(&self, error: Option<&str>) -> Observation {
        let Self { recorder, turn, payload } = self;
        let (name, input, failed) = (self.field("tool_name"), &payload["tool_input"], error.is_some());
        let call_id = payload["tool_use_id"].as_str().map_or_else(|| Id::random().to_string(), String::from);
        if let Some(tool) = OUR_TOOLS.iter().find_map(|ours| name.strip_prefix(ours)) {
            let attribution = recorder.event(turn, &call_id, Payload::MemoryAttributed {});
            let attribution = attribution.filter(|_| tool == "remember" && !failed);
            return (attribution.map(|draft| Draft { subject: Some(super::memory_of_call(&call_id)), ..draft }), None);
        }
        let Some(call) = recorder.tool_call(name, input, &payload["tool_response"], error) else { return (None, None) };
        let mut asked = match (&call.command, &call.path, failed) {
            (Some(command), _, true) => Some(self.occasion(Moment::Failure, command)),
            (_, Some(path), false) => Some(self.occasion(Moment::File, path)),
            _ => None,
        };
        // Touching a file makes the client load the instructions of its folders too.
        let folder = input["file_path"].as_str().and_then(|path| Path::new(path).parent());
        if let Some((asked, folder)) = asked.as_mut().zip(folder) {
            asked.client.launched_in = folder.into();
        }
        let happened = if failed { Payload::ToolFailed(call) } else { Payload::ToolUsed(call) };
        (recorder.event(turn, &call_id, happened), asked)
    }

    fn occasion(&self, moment: Moment, about: &str) -> Occasion {
        Occasion {
            moment,
            agent: self.payload["agent_id"].as_str().map(|agent| text::line(agent, 64)),
            about: about.into(),
            client: super::running_in(&self.recorder.client),
            ..Occasion::default()
        }
    }

    fn field(&self, name: &str) -> &str {
        self.payload[name].as_str().unwrap_or_default()
    }
}
