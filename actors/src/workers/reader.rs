//! Reads the log in order for one worker, and commits each result together with the worker's checkpoint.

use std::sync::Arc;

use retold_replay::{Commit, failpoint};
use retold_schemas::{Draft, Envelope, Payload, Position};

use crate::{Result, clock, shared::Shared};

const EVENTS_PER_STEP: u64 = 128;

#[derive(Clone)]
pub struct Reader {
    pub shared: Arc<Shared>,
    pub name: &'static str,
}

impl Reader {
    /// Gives the next events to `handle`, which returns `None` for those that are none of its business.
    /// Returns whether the end of the log was reached.
    pub async fn step<F>(&self, skipped_to: &mut Position, handle: impl Fn(Position, Envelope) -> F) -> Result<bool>
    where
        F: Future<Output = Result<Option<Vec<Draft>>>>,
    {
        let (store, health) = (&self.shared.store, &self.shared.health);
        let mut saved = store.log().ledger()?.checkpoints.get(self.name).copied().unwrap_or_default();
        let (from, head) = (saved.max(*skipped_to), store.head());
        let through = head.min(Position(from.0 + EVENTS_PER_STEP));
        let events = store.log().between(from, through).collect::<Result<Vec<_>, _>>()?;
        let mut handled_any = false;
        for (position, event) in events {
            let drafts = if health.may_attempt(self.name, event.id) {
                failpoint::pass(&format!("{}-{}", self.name, event.kind));
                let id = event.id;
                let handled = handle(position, event).await;
                health.forget_attempts(self.name, id);
                handled?
            } else {
                Some(vec![parking(self.name, &event)])
            };
            handled_any |= drafts.is_some();
            if let Some(drafts) = drafts.filter(|drafts| !drafts.is_empty()) {
                self.commit(drafts, position).await?;
                (saved, handled_any) = (position, false);
            }
            *skipped_to = position;
            health.update(self.name, |progress| progress.through = position);
            self.shared.progressed.notify_waiters();
        }
        // Events that were only skipped can be skipped again after a restart, which spares a write for each.
        if handled_any || through.0 > saved.0 + 8 * EVENTS_PER_STEP {
            self.commit(Vec::new(), through).await?;
        }
        *skipped_to = through;
        Ok(through == head)
    }

    async fn commit(&self, drafts: Vec<Draft>, through: Position) -> Result<usize> {
        self.shared.commit(Commit { drafts, checkpoint: Some((self.name, through)), ..Commit::default() }).await
    }
}

pub fn parking(actor: &str, event: &Envelope) -> Draft {
    tracing::error!(actor, event = %event.id, "parked");
    Draft {
        causes: vec![event.id],
        ..Draft::local(Payload::EventParked { actor: actor.into() }, event.project, clock::now())
    }
}
