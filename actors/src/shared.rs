//! What all actors can reach. None of it is the only copy of any work.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

use retold_replay::{Commit, Store, unpoisoned};
use retold_schemas::{Id, Place, settings::Settings};
use tokio::sync::{Notify, watch};

use crate::{
    LoadedByClient, Result,
    embedding::Spaces,
    health::Health,
    home::Home,
    model::{self, Model},
    supervisor, sync,
    workers::Lane,
    writer::{self, Writer},
};

pub struct Shared {
    pub home: Home,
    pub store: Store,
    pub health: Health,
    pub spaces: Spaces,
    pub sync: sync::Progress,
    pub loaded_by_client: LoadedByClient,
    /// For work that a caller is waiting on.
    pub fast_lane: Lane,
    /// Counts the times that workers were told to look again, though the log had not grown.
    pub pokes: watch::Sender<u64>,
    /// Signalled whenever a worker has got on.
    pub progressed: Notify,
    pub replayed: Mutex<Option<u64>>,
    pub drain_is_due: AtomicBool,
    /// Held for a backup or a rewrite, so that no backup taken before a purge lands after it.
    pub housekeeping: Mutex<()>,
    /// Set to end the daemon, with the fault if there is one.
    pub ending: watch::Sender<Option<Result<(), String>>>,
    settings: Mutex<(Option<String>, Arc<Settings>)>,
    model: tokio::sync::Mutex<Option<Loading>>,
}

/// The last try at loading the model. One that failed is repeated after a poke.
struct Loading {
    folder: PathBuf,
    poke: u64,
    model: Option<Arc<Model>>,
}

impl Shared {
    pub fn new(home: Home, store: Store, loaded_by_client: LoadedByClient) -> Self {
        Self {
            spaces: Spaces::open(&store.layout),
            settings: Mutex::new((None, Arc::new(home.last_valid_settings()))),
            home,
            store,
            loaded_by_client,
            health: Health::default(),
            sync: sync::Progress::default(),
            fast_lane: Lane::fast(),
            pokes: watch::Sender::new(1),
            progressed: Notify::new(),
            replayed: Mutex::default(),
            housekeeping: Mutex::default(),
            drain_is_due: AtomicBool::default(),
            ending: watch::Sender::default(),
            model: tokio::sync::Mutex::default(),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        unpoisoned(self.settings.lock()).1.clone()
    }

    pub fn settings_of(&self, project: Option<Id>) -> Settings {
        let place =
            project.and_then(|project| self.store.views().fold.projects.places_of(project).next_back().cloned());
        self.settings().at(&place.unwrap_or_else(|| Place { project: project.unwrap_or_default(), ..Place::default() }))
    }

    /// Called for every request, which is why a change needs no restart.
    pub fn reload_settings(&self) {
        let (seen, settings) = &mut *unpoisoned(self.settings.lock());
        let text = self.home.config_text().ok();
        if text.is_some() && text == *seen {
            return;
        }
        let loaded = self.home.settings().and_then(|loaded| {
            *settings = Arc::new(loaded);
            self.home.keep_as_last_valid(text.as_deref().unwrap_or_default())
        });
        self.health.set_fault("settings", loaded.err().map(|error| format!("{error}; the last valid settings apply")));
        *seen = text;
        self.poke();
    }

    pub fn poke(&self) {
        self.pokes.send_modify(|pokes| *pokes += 1);
    }

    pub fn end(&self, outcome: Result<(), String>) {
        self.ending.send_modify(|ending| _ = ending.get_or_insert(outcome));
    }

    /// The embedded model, loading it if need be. `None` if it is unwanted, absent or damaged.
    pub async fn model(&self) -> Option<Arc<Model>> {
        let mut slot = self.model.lock().await;
        let Some(folder) = self.home.model_folder(&self.settings()) else {
            *slot = None;
            self.health.set_fault("model", None);
            return None;
        };
        let poke = *self.pokes.borrow();
        if let Some(last) =
            slot.as_ref().filter(|last| last.folder == folder && (last.model.is_some() || last.poke == poke))
        {
            return last.model.clone();
        }
        let from = folder.clone();
        let loaded = blocking(move || model::is_present(&from).then(|| Model::load(&from)).transpose()).await;
        self.health.set_fault("model", loaded.as_ref().err().map(ToString::to_string));
        slot.insert(Loading { folder, poke, model: loaded.ok().flatten().map(Arc::new) }).model.clone()
    }

    /// Returns the number of new events. They are durable and visible by then.
    pub async fn commit(&self, commit: impl Into<Commit>) -> Result<usize> {
        let commit: Commit = commit.into();
        supervisor::call(Writer::NAME, |reply| writer::Message::Commit(commit.clone(), reply)).await?
    }

    /// Waits a short while for actors to catch up, each with what the one before it then wrote.
    pub async fn let_pass(&self, actors: &[&'static str], patience: Duration) {
        let pass = async {
            for actor in actors {
                let head = self.store.head();
                loop {
                    let progressed = self.progressed.notified();
                    if self.health.update(actor, |progress| progress.through >= head) {
                        break;
                    }
                    progressed.await;
                }
            }
        };
        tokio::time::timeout(crate::clock::patience(patience), pass).await.ok();
    }
}

/// Runs off the async threads. A panic reaches the caller, and so its supervisor.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(failed) if failed.is_panic() => std::panic::resume_unwind(failed.into_panic()),
        Err(_shutting_down) => std::future::pending().await,
    }
}
