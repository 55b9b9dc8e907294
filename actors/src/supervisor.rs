//! Starts every actor, and restarts one that fails, waiting longer each time.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ractor::{
    Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort, SpawnErr, SupervisionEvent, rpc::CallResult,
};

use crate::{
    Error, Result,
    inject::Injector,
    shared::Shared,
    sync::{Letta, Postgres},
    workers::{Decay, Deduplicator, Embedder, Extractor, Janitor, ModelExtractor, Puller, Worker},
    writer::Writer,
};

macro_rules! children {
    ($($name:expr => $actor:expr,)*) => {
        pub const CHILDREN: &[&str] = &[$($name,)*];

        async fn start(name: &str, shared: &Arc<Shared>, supervisor: ActorCell) -> Result<(), SpawnErr> {
            $(if name == $name {
                Actor::spawn_linked(Some(name.into()), $actor, shared.clone(), supervisor.clone()).await?;
            })*
            Ok(())
        }
    };
}

children! {
    Writer::NAME => Writer,
    Injector::NAME => Injector,
    Extractor::NAME => Puller::<Extractor>::default(),
    ModelExtractor::NAME => Puller::<ModelExtractor>::default(),
    Embedder::NAME => Puller::<Embedder>::default(),
    Deduplicator::NAME => Puller::<Deduplicator>::default(),
    Decay::NAME => Puller::<Decay>::default(),
    Janitor::NAME => Puller::<Janitor>::default(),
    Postgres::NAME => Puller::<Postgres>::default(),
    Letta::NAME => Puller::<Letta>::default(),
}

pub struct Supervisor(pub Arc<Shared>);

/// For each actor: its failures in a row, and when the last was.
type Streaks = HashMap<&'static str, (u32, Instant)>;

impl Actor for Supervisor {
    /// The child to start again.
    type Msg = &'static str;
    type State = Streaks;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Self::Msg>, (): ()) -> Result<Streaks, ActorProcessingErr> {
        for name in CHILDREN {
            self.0.health.update(name, |_| ());
            start(name, &self.0, myself.get_cell()).await?;
        }
        Ok(Streaks::new())
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        name: Self::Msg,
        streaks: &mut Streaks,
    ) -> Result<(), ActorProcessingErr> {
        if start(name, &self.0, myself.get_cell()).await.is_err() {
            self.restart_later(&myself, name, streaks);
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Self::Msg>,
        event: SupervisionEvent,
        streaks: &mut Streaks,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(child, _) | SupervisionEvent::ActorTerminated(child, ..) = event
            && let Some(name) = CHILDREN.iter().find(|name| child.get_name().as_deref() == Some(name))
        {
            self.restart_later(&myself, name, streaks);
        }
        Ok(())
    }
}

impl Supervisor {
    fn restart_later(&self, myself: &ActorRef<&'static str>, name: &'static str, streaks: &mut Streaks) {
        let recent = streaks.get(name).filter(|(_, last)| last.elapsed() < Duration::from_secs(60));
        let failures = recent.map_or(1, |(failures, _)| failures + 1);
        streaks.insert(name, (failures, Instant::now()));
        self.0.health.update(name, |progress| progress.restarts += 1);
        if failures > 5 {
            let log = self.0.home.diagnostics();
            self.0.health.set_fault(name, Some(format!("the {name} keeps failing; please report {}", log.display())));
        }
        tracing::error!(name, failures, "restarting");
        myself.send_after(Duration::from_millis(20 << failures.min(10)), move || name);
    }
}

/// Asks an actor. A restart loses its mailbox, so the question is put again and must be safe to repeat.
pub async fn call<M: ractor::Message, T: Send + 'static>(
    name: &str,
    message: impl Fn(RpcReplyPort<T>) -> M,
) -> Result<T> {
    for _ in 0..40 {
        if let Some(actor) = ActorRef::<M>::where_is(name)
            && let Ok(CallResult::Success(answer)) = actor.call(&message, None).await
        {
            return Ok(answer);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Err(Error::Unavailable(format!("the {name} is not running; see `retold status`")))
}
