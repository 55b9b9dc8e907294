//! The actor through which events enter the log, from the spool or from the other actors.

use std::sync::{Arc, atomic::Ordering};

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use retold_replay::{Commit, failpoint, files, fold::Projects};
use retold_schemas::{Draft, Payload, Place, Stream};

use crate::{
    Result, clock,
    shared::{Shared, blocking},
    spool, supervisor,
};

const FILES_PER_COMMIT: usize = 256;

pub struct Writer;

pub enum Message {
    Commit(Commit, RpcReplyPort<Result<usize>>),
    Drain(RpcReplyPort<Result<()>>),
}

impl Writer {
    pub const NAME: &str = "writer";
}

impl Actor for Writer {
    type Msg = Message;
    type State = Arc<Shared>;
    type Arguments = Arc<Shared>;

    async fn pre_start(&self, _: ActorRef<Message>, shared: Arc<Shared>) -> Result<Arc<Shared>, ActorProcessingErr> {
        Ok(shared)
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        shared: &mut Arc<Shared>,
    ) -> Result<(), ActorProcessingErr> {
        let shared = shared.clone();
        failpoint::pass(Self::NAME);
        blocking(move || match message {
            Message::Commit(events, reply) => drop(reply.send(watched(&shared, commit(&shared, events)))),
            Message::Drain(reply) => drop(reply.send(watched(&shared, drain_spool(&shared)))),
        })
        .await;
        Ok(())
    }
}

/// Returns once everything that was in the spool is in the log.
pub async fn drain() -> Result<()> {
    supervisor::call(Writer::NAME, Message::Drain).await?
}

/// Drains in the background. A burst of hooks shares one drain.
pub fn drain_soon(shared: &Shared) {
    if !shared.drain_is_due.swap(true, Ordering::AcqRel) {
        tokio::spawn(drain());
    }
}

fn watched<T>(shared: &Shared, outcome: Result<T>) -> Result<T> {
    shared.health.set_fault(Writer::NAME, outcome.as_ref().err().map(ToString::to_string));
    outcome
}

fn commit(shared: &Shared, commit: Commit) -> Result<usize> {
    let committed = shared.store.commit(commit, clock::now());
    // After a failed write fjall accepts no other, and only a new process can reopen it.
    if let Err(error @ retold_replay::Error::Log(_)) = &committed {
        shared.end(Err(error.to_string()));
    }
    Ok(committed?)
}

fn drain_spool(shared: &Shared) -> Result<()> {
    shared.drain_is_due.store(false, Ordering::Release);
    for paths in spool::waiting(&shared.home).chunks(FILES_PER_COMMIT) {
        let (mut drafts, mut places) = (Vec::new(), Vec::new());
        for path in paths {
            let Some(captured) = spool::read(path)? else { continue };
            if !places.contains(&captured.place) {
                drafts.extend(sighting(&shared.store.views().fold.projects, &captured.place));
                places.push(captured.place);
            }
            drafts.extend(captured.drafts);
        }
        commit(shared, drafts.into())?;
        // A crash here leaves the files to be read again, and their ids make that harmless.
        failpoint::pass("before-unlink");
        paths.iter().try_for_each(|path| files::remove(path))?;
    }
    Ok(())
}

/// Records a checkout that is new or has changed, and joins it to the project that it used to be.
pub fn sighting(projects: &Projects, place: &Place) -> Vec<Draft> {
    if projects.places.contains(place) {
        return Vec::new();
    }
    let merges =
        projects.former_ids(place).into_iter().map(|with| (Stream::Personal, Payload::ProjectsMerged { with }));
    let events = merges.chain([(Stream::Local, Payload::ProjectSeen(place.clone()))]);
    events
        .map(|(stream, payload)| Draft { stream, ..Draft::local(payload, Some(place.project), clock::now()) })
        .collect()
}
