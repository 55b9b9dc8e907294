//! Text and JSON from files and other programs.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use retold_schemas::limits;
use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

pub fn decoded(bytes: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes))
}

pub fn open(path: &Path) -> Result<File> {
    ensure!(!path.is_dir(), "{} is a folder, not a file", path.display());
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}

/// With the folder that holds its copy.
pub fn database(path: &Path) -> Result<(Connection, TempDir)> {
    // Even a read-only connection creates files beside a database in WAL mode, so a copy is opened.
    let scratch = tempfile::tempdir()?;
    retold_system::files::make_private(scratch.path())?;
    let copy = scratch.path().join("copy.db");
    fs::copy(path, &copy).with_context(|| format!("cannot read {}", path.display()))?;
    let journal = PathBuf::from(format!("{}-wal", path.display()));
    journal.exists().then(|| fs::copy(journal, scratch.path().join("copy.db-wal"))).transpose()?;
    Ok((Connection::open(copy)?, scratch))
}

/// The last bytes of a file.
pub fn end_of(path: &Path, bytes: u64) -> Option<String> {
    let length = path.metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let (mut file, mut end) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(bytes)))
        .and_then(|_| file.take(bytes).read_to_end(&mut end))
        .ok()?;
    Some(String::from_utf8_lossy(&end).into())
}

pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    all_text(open(path)?, limit).with_context(|| format!("cannot read {}", path.display()))
}

pub fn all_text(bytes: impl Read, limit: usize) -> Result<String> {
    let mut text = Vec::new();
    decoded(bytes).take(limit as u64 + 1).read_to_end(&mut text)?;
    ensure!(text.len() <= limit, "it is over the limit of {limit} bytes");
    Ok(String::from_utf8(text).ok().context("it is not UTF-8 text")?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Each row of a JSON Lines file that is not blank, with its line number. Only one row is in memory at a time.
pub fn json_lines(bytes: impl Read) -> impl Iterator<Item = io::Result<(usize, Result<Value>)>> {
    let (mut reader, mut number) = (decoded(bytes), 0);
    let mut next = move || loop {
        let mut line = Vec::new();
        number += 1;
        match reader.by_ref().take(limits::IMPORT_ROW as u64).read_until(b'\n', &mut line)? {
            0 => return Ok(None),
            limits::IMPORT_ROW if !line.ends_with(b"\n") => {
                reader.skip_until(b'\n')?;
                return Ok(Some((
                    number,
                    Err(anyhow::anyhow!("the row is over the limit of {} bytes", limits::IMPORT_ROW)),
                )));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => {
                return Ok(Some((
                    number,
                    str::from_utf8(&line).ok().context("the row is not UTF-8 text").and_then(json),
                )));
            }
        }
    };
    std::iter::from_fn(move || next().transpose())
}

/// JavaScript cuts strings between the halves of a surrogate pair, and writes the half as an escape.
pub fn json(text: &str) -> Result<Value> {
    let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_lone_surrogates(text)));
    parsed.map_err(|error| match error.line() {
        line if text.trim_end().contains('\n') => {
            anyhow::anyhow!("not valid JSON at line {line}, column {}", error.column())
        }
        _ => anyhow::anyhow!("not valid JSON at column {}", error.column()),
    })
}

fn without_lone_surrogates(mut text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(text.len());
    while let Some(at) = text.find('\\') {
        let (before, escape) = text.split_at(at);
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (escape.ceil_char_boundary(2), false),
        };
        mended.extend([before, if is_lone { "\u{fffd}" } else { &escape[..length] }]);
        text = &escape[length..];
    }
    mended + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_becomes_a_replacement_character() {
        assert_eq!(json(r#""a\ud83d \ud83d\ude42 \\ud83d \ude42""#).unwrap(), "a\u{fffd} 🙂 \\ud83d \u{fffd}");
    }

    #[test]
    fn random_escapes_never_panic() {
        let pieces = ["\\", "u", "d83d", "de42", "\"", "汉", "\\u", "0"];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(without_lone_surrogates(&text).len() <= text.len());
        }
    }
}
