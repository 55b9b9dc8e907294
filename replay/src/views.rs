//! The views held in memory, and the saved copy of the state that spares a start the whole log.

use std::{path::PathBuf, sync::OnceLock};

use retold_schemas::{Envelope, Position, decode, encode};

use crate::{Layout, Log, Result, failpoint, files, fold::Fold, keywords::Keywords};

#[derive(Default)]
pub struct Views {
    pub fold: Fold,
    /// Built from the fold on first use, since a starting conversation does not need it.
    keywords: OnceLock<Keywords>,
}

impl From<Fold> for Views {
    fn from(fold: Fold) -> Self {
        Self { fold, keywords: OnceLock::new() }
    }
}

impl Views {
    pub fn keywords(&self) -> &Keywords {
        self.keywords.get_or_init(|| {
            let mut keywords = Keywords::default();
            self.fold.records().iter().for_each(|record| keywords.update(record));
            keywords
        })
    }

    pub fn apply(&mut self, position: Position, event: &Envelope) {
        if let (Some(changed), Some(keywords)) = (self.fold.apply(position, event), self.keywords.get_mut()) {
            keywords.update(changed);
        }
    }

    pub(crate) fn catch_up(&mut self, log: &Log, head: Position, mut progress: impl FnMut(Position)) -> Result<()> {
        for entry in log.between(self.fold.through(), head) {
            let (position, event) = entry?;
            self.apply(position, &event);
            progress(position);
        }
        Ok(())
    }

    pub(crate) fn folder(layout: &Layout) -> PathBuf {
        layout.views().join("state")
    }

    pub(crate) fn save(&self, layout: &Layout, log: &Log) -> Result<()> {
        failpoint::pass("save-views");
        let mut bytes = encode(&self.fold);
        bytes.extend(seal(&bytes, log));
        files::write(&Self::folder(layout).join("fold"), bytes)
    }

    /// `None` for a copy that is missing, damaged, ahead of the log, or of another generation or release.
    pub(crate) fn load(layout: &Layout, log: &Log, head: Position) -> Option<Self> {
        let bytes = std::fs::read(Self::folder(layout).join("fold")).ok()?;
        let (body, _) = bytes.split_last_chunk().filter(|(body, stored)| seal(body, log) == **stored)?;
        let fold = decode::<Fold>(body).ok().filter(|fold| fold.through() <= head)?;
        Some(fold.reindexed().into())
    }
}

fn seal(body: &[u8], log: &Log) -> [u8; 4] {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(env!("CARGO_PKG_VERSION").as_bytes());
    checksum.update(log.folder.file_name().unwrap_or_default().as_encoded_bytes());
    checksum.update(body);
    checksum.finalize().to_le_bytes()
}
