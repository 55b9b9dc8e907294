//! Erases a memory or a text for good.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use retold_replay::{Erasure, archive, files};
use retold_schemas::{
    Payload, Position, limits,
    protocol::{PurgeTarget, Purged},
};

use super::find;
use crate::{
    Result, clock,
    shared::{Shared, blocking},
    workers::{Extractor, Worker, erase, stray_files},
    writer,
};

const SHORTEST_PHRASE: usize = 4;

pub async fn purge(shared: &Arc<Shared>, target: PurgeTarget, dry_run: bool) -> Result<Purged> {
    writer::drain().await?;
    // Or a prompt still waiting could give rise to a new memory of the text.
    shared.let_pass(&[Extractor::NAME], Duration::from_secs(60)).await;
    let (erasure, memories, tombstones) = {
        let fold = &shared.store.views().fold;
        let erasure = match &target {
            PurgeTarget::Memory(id) => Erasure::of_memories(fold, [find(fold, id)?.memory.id].into_iter()),
            PurgeTarget::Text(phrase) if phrase.len() < SHORTEST_PHRASE || phrase.len() > limits::QUERY => {
                return Err(
                    format!("the text to erase must be {SHORTEST_PHRASE} to {} bytes long", limits::QUERY).into()
                );
            }
            PurgeTarget::Text(phrase) => Erasure::of_text(fold, phrase),
        };
        let records: Vec<_> = erasure.memories.iter().filter_map(|id| fold.get(*id)).collect();
        let tombstones = records
            .iter()
            .map(|record| record.change(Payload::MemoryPurged { fingerprint: record.fingerprint }, clock::now()));
        let (memories, tombstones): (_, Vec<_>) =
            (records.iter().map(|record| record.memory.clone()).collect(), tombstones.collect());
        (erasure, memories, tombstones)
    };
    let shared = shared.clone();
    blocking(move || {
        let mut events = 0;
        for entry in shared.store.log().between(Position(0), shared.store.head()) {
            events += usize::from(erasure.hits(&entry?.1));
        }
        let was_found = events > 0 || is_left_elsewhere(&shared, &erasure);
        if was_found && !dry_run {
            erase(&shared, |_| Ok(shared.store.commit(tombstones.into(), clock::now()).map(|_| Some(erasure))?))?;
        }
        Ok(Purged { memories, events, was_found })
    })
    .await
}

/// The backups outlast what retention or a restore has taken from the log.
fn is_left_elsewhere(shared: &Shared, erasure: &Erasure) -> bool {
    let holds = |path: &PathBuf| fs::read(path).is_ok_and(|bytes| erasure.is_in_text(&String::from_utf8_lossy(&bytes)));
    let (torn, diagnostics) = stray_files(&shared.home);
    torn.iter().chain(&diagnostics).any(holds)
        || files::entries(&shared.store.layout.backups()).iter().any(|backup| archive::may_hold(backup, erasure))
}
