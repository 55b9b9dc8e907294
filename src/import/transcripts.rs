//! Past conversations, through the same extractor as live ones.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use retold_schemas::{
    Draft,
    protocol::{Captured, Request},
};

use super::Importer;
use crate::{
    claude::{
        self,
        transcript::{Reader, Recorder, files_under},
    },
    client::Client,
    input,
};

const EVENTS_PER_CALL: usize = 32;

pub fn usual_files() -> Vec<PathBuf> {
    files_under(&claude::config_folder().join("projects"))
}

pub fn import(importer: &mut Importer, client: &Client, path: Option<&Path>) -> Result<()> {
    let files = path.map_or_else(usual_files, files_under);
    ensure!(
        !files.is_empty(),
        "found no transcripts in {}",
        path.map_or_else(|| claude::config_folder().join("projects"), Into::into).display()
    );
    importer
        .progress
        .set_length(files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum());
    let mut found_one = false;
    for path in &files {
        match input::open(path) {
            Ok(file) => found_one |= import_one(importer, client, path, file)?,
            Err(reason) => importer.skip(path.display(), reason),
        }
    }
    ensure!(found_one, "found no conversation; a Claude Code transcript has rows with a `cwd`");
    Ok(())
}

/// The whole conversation belongs where it began, as it does for the hooks, wherever it went with `cd`.
/// Returns whether the file held one.
fn import_one(importer: &mut Importer, client: &Client, path: &Path, file: std::fs::File) -> Result<bool> {
    let (mut reader, mut recorder, mut drafts) = (Reader::default(), None, Vec::new());
    for row in input::json_lines(importer.progress.wrap_read(file)) {
        let (line, row) = row?;
        let read = row.and_then(|row| match Reader::folder_of(&row) {
            Some(folder) => reader.read(recorder.get_or_insert_with(|| Recorder::new(client.at(folder))), &row),
            None => Ok(Vec::new()),
        });
        match read {
            Ok(new) => drafts.extend(new),
            Err(reason) => importer.skip(format!("{}:{line}", path.display()), reason),
        }
        if let Some(recorder) = recorder.as_ref().filter(|_| drafts.len() >= EVENTS_PER_CALL) {
            send(importer, &recorder.client, std::mem::take(&mut drafts))?;
        }
    }
    let Some(recorder) = recorder else { return Ok(false) };
    drafts.extend(reader.end_turn(&recorder));
    send(importer, &recorder.client, drafts).map(|()| true)
}

fn send(importer: &mut Importer, client: &Client, drafts: Vec<Draft>) -> Result<()> {
    let count = drafts.len();
    let new: usize = client.call(Request::Capture {
        captured: Captured { place: client.place.clone(), drafts },
        dry_run: importer.dry_run,
    })?;
    importer.tally.added += new;
    importer.tally.known += count - new;
    Ok(())
}
