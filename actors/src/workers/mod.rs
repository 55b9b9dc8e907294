//! The actors that pull their work from the log. Their mailboxes carry nothing but wake-ups, so a restart loses
//! nothing.

mod decay;
mod deduplicator;
mod embedder;
mod extractor;
mod janitor;
mod lane;
mod model_extractor;
mod reader;

use std::{
    marker::PhantomData,
    sync::Arc,
    time::{Duration, Instant},
};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use retold_replay::failpoint;

pub use self::{
    decay::Decay,
    deduplicator::{Deduplicator, closest, settle},
    embedder::Embedder,
    extractor::Extractor,
    janitor::{Janitor, erase, stray_files},
    lane::Lane,
    model_extractor::ModelExtractor,
};
use crate::{Result, shared::Shared};

pub enum Next {
    Again,
    /// Until the log grows or the worker is poked.
    Idle,
    /// The same, but no longer than this.
    After(Duration),
}

pub trait Worker: Send + Sync + 'static {
    const NAME: &'static str;

    fn new(shared: Arc<Shared>) -> Self;

    /// One bounded step. `poked` stays true from a poke until the worker runs out of work.
    /// An error is shown as the worker's fault, and the step is tried again later.
    fn tick(&mut self, poked: bool) -> impl Future<Output = Result<Next>> + Send;
}

/// Runs a worker as an actor.
pub struct Puller<W>(PhantomData<W>);

impl<W> Default for Puller<W> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

pub struct Pulling<W> {
    worker: W,
    shared: Arc<Shared>,
    answered_poke: u64,
    failures: u32,
}

impl<W: Worker> Actor for Puller<W> {
    type Msg = ();
    type State = Pulling<W>;
    type Arguments = Arc<Shared>;

    async fn pre_start(&self, myself: ActorRef<()>, shared: Arc<Shared>) -> Result<Pulling<W>, ActorProcessingErr> {
        myself.cast(())?;
        Ok(Pulling { worker: W::new(shared.clone()), shared, answered_poke: 0, failures: 0 })
    }

    async fn handle(&self, myself: ActorRef<()>, (): (), state: &mut Pulling<W>) -> Result<(), ActorProcessingErr> {
        let shared = state.shared.clone();
        // Read before the step, so that whatever arrives during it causes another.
        let (head, poke) = (shared.store.head(), *shared.pokes.borrow());
        shared.health.update(W::NAME, |progress| progress.busy_since = Some(Instant::now()));
        failpoint::pass(W::NAME);
        let outcome = state.worker.tick(poke != state.answered_poke).await;
        shared.health.set_fault(W::NAME, outcome.as_ref().err().map(ToString::to_string));
        state.failures = if outcome.is_ok() { 0 } else { state.failures + 1 };
        let (pause, follows_log) = match outcome {
            Ok(Next::Again) => return Ok(myself.cast(())?),
            Ok(Next::Idle) => (Duration::MAX, true),
            Ok(Next::After(pause)) => (pause, true),
            Err(_) => (Duration::from_millis(500 << state.failures.min(9)), false),
        };
        state.answered_poke = if follows_log { poke } else { 0 };
        shared.health.update(W::NAME, |progress| {
            (progress.poke, progress.busy_since) = (poke, None);
            progress.through = if follows_log { head } else { progress.through };
        });
        shared.progressed.notify_waiters();
        tokio::spawn(async move {
            let mut pokes = shared.pokes.subscribe();
            tokio::select! {
                _ = shared.store.watermark.past(head), if follows_log => {}
                _ = pokes.wait_for(|latest| *latest > poke) => {}
                () = tokio::time::sleep(pause) => {}
            }
            myself.cast(())
        });
        Ok(())
    }
}
