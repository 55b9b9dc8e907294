//! Other machines: PostgreSQL relays events between them, and Letta gets a mirror.

mod connection;
mod letta;
mod postgres;
mod vetting;

use std::sync::{Arc, Mutex};

use retold_replay::unpoisoned;
use retold_schemas::{Stream, Time, protocol::SyncStatus};

pub use letta::Letta;
pub use postgres::Postgres;

use crate::{Result, shared::Shared, workers::Worker};

#[derive(Default)]
pub struct Progress {
    /// Held for a run against each service, so that `retold sync` and the background take turns.
    postgres: tokio::sync::Mutex<()>,
    letta: tokio::sync::Mutex<()>,
    /// When the last run ended, and how many shared events of this origin the server then had.
    last: Mutex<Option<(Time, u64)>>,
}

impl Progress {
    pub fn status(&self, shared: &Shared) -> Option<SyncStatus> {
        shared.settings().sync_url.as_ref()?;
        let last = *unpoisoned(self.last.lock());
        let unsent = last.map(|(_, sent)| own_shared_events(shared).saturating_sub(sent));
        Some(SyncStatus {
            unsent,
            last_synced_at: last.map(|(at, _)| at),
            set_aside: shared.store.views().fold.unreadable,
        })
    }
}

fn own_shared_events(shared: &Shared) -> u64 {
    let origin = shared.store.origin();
    let seqs = shared.store.log().ledger().map(|ledger| ledger.seqs).unwrap_or_default();
    seqs.into_iter()
        .filter(|((from, stream), _)| *from == origin && *stream != Stream::Local)
        .map(|(_, (seq, _))| seq)
        .sum()
}

/// A line for each service.
pub async fn run_now(shared: &Arc<Shared>) -> Result<Vec<String>> {
    let outcomes = [(Postgres::NAME, postgres::run(shared).await), (Letta::NAME, letta::run(shared).await)];
    for (name, outcome) in &outcomes {
        shared.health.set_fault(name, outcome.as_ref().err().map(ToString::to_string));
    }
    let lines: Vec<_> = outcomes.into_iter().filter_map(|(_, outcome)| outcome.transpose()).collect::<Result<_>>()?;
    if lines.is_empty() {
        Err("nothing to sync with; run `retold config set sync_url postgres://…`".to_owned().into())
    } else {
        Ok(lines)
    }
}
