//! Claude Code's record of past conversations.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use retold_schemas::{Draft, Payload, text};
use serde_json::Value;

pub use super::capture::Recorder;
use super::capture::{Turn, typed};

/// Oldest first. Subagents have transcripts of their own, in which nobody types.
pub fn files_under(path: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(path)
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != "subagents")
        .build();
    let is_transcript = |file: &PathBuf| {
        file.is_file()
            && (file == path || file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl")))
    };
    let mut files: Vec<_> = walk.flatten().map(ignore::DirEntry::into_path).filter(is_transcript).collect();
    files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
    files
}

/// The size of the context at the last reply, from the end of a transcript.
pub fn context_tokens(path: &Path) -> Option<f64> {
    const READ: u64 = 256 << 10;
    let length = path.metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let (mut file, mut end) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(READ))).and_then(|_| file.take(READ).read_to_end(&mut end)).ok()?;
    let end = String::from_utf8_lossy(&end);
    let mut rows = end
        .lines()
        .rev()
        .filter(|line| line.contains("\"usage\""))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let usage = rows.find(|row| row["type"] == "assistant" && row["isSidechain"] != true)?["message"]["usage"].take();
    Some(
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            .iter()
            .filter_map(|part| usage[part].as_f64())
            .sum(),
    )
}

/// Follows one transcript, row by row.
#[derive(Default)]
pub struct Reader {
    turn: Turn,
    /// The assistant's latest words, which end the turn unless it goes on.
    reply: Option<String>,
}

impl Reader {
    /// The folder that a row was recorded in, if it is one that we read.
    pub fn folder_of(row: &Value) -> Option<&Path> {
        let is_aside = ["isSidechain", "isMeta", "isCompactSummary"].iter().any(|flag| row[flag] == true);
        row["cwd"]
            .as_str()
            .filter(|_| !is_aside && (row["type"] == "user" || row["type"] == "assistant"))
            .map(Path::new)
    }

    pub fn read(&mut self, recorder: &Recorder, row: &Value) -> Result<Vec<Draft>> {
        let content = &row["message"]["content"];
        let blocks =
            |kind: &'static str| content.as_array().into_iter().flatten().filter(move |block| block["type"] == kind);
        // The client puts its own notes, such as the file open in an editor, in blocks beside the user's.
        let parts = blocks("text")
            .filter_map(|block| block["text"].as_str())
            .filter(|part| !["<ide_", "<system-reminder"].iter().any(|note| part.starts_with(note)));
        let said = content.as_str().map_or_else(|| parts.collect::<Vec<_>>().join("\n"), String::from);
        let at = row["timestamp"].as_str().context("the row has no timestamp")?.parse().map_err(anyhow::Error::msg)?;
        let session = text::line(row["sessionId"].as_str().context("the row has no sessionId")?, 128).into();
        if row["type"] == "assistant" {
            (self.turn.session, self.turn.at) = (session, at);
            self.reply = Some(said).filter(|said| !said.is_empty());
            let written = |block: &Value| {
                let call = recorder
                    .tool_call(block["name"].as_str()?, &block["input"], &Value::Null, None)
                    .filter(|call| call.wrote)?;
                recorder.event(&self.turn, block["id"].as_str()?, Payload::ToolUsed(call))
            };
            return Ok(blocks("tool_use").filter_map(written).collect());
        }
        let by_a_person = row["turnOrigin"].as_str().is_none_or(|origin| ["human", "sdk"].contains(&origin))
            && blocks("tool_result").next().is_none();
        let Some(prompt) = typed(&said).filter(|_| by_a_person) else { return Ok(Vec::new()) };
        let ended = self.end_turn(recorder);
        self.turn = Turn {
            session,
            prompt_id: row["promptId"].as_str().or(row["uuid"].as_str()).unwrap_or_default().into(),
            at,
        };
        Ok(ended.into_iter().chain(recorder.prompt(&self.turn, &prompt)).collect())
    }

    pub fn end_turn(&mut self, recorder: &Recorder) -> Option<Draft> {
        recorder.turn_end(&self.turn, &self.reply.take()?, None)
    }
}
