//! What each actor has got done, and what is wrong. Lives as long as the daemon, so it outlasts actor restarts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
    time::Instant,
};

use retold_replay::unpoisoned;
use retold_schemas::{Id, Position};

/// An input that has been tried this often is parked.
pub const ATTEMPTS: u32 = 3;

#[derive(Default)]
pub struct Health {
    actors: Mutex<BTreeMap<&'static str, Progress>>,
    /// By subject, so that a fault is replaced or cleared by whoever raised it.
    faults: Mutex<BTreeMap<&'static str, String>>,
    told: Mutex<BTreeSet<&'static str>>,
    late_answers: Mutex<u32>,
}

#[derive(Clone, Default)]
pub struct Progress {
    /// It has acted on the log up to here.
    pub through: Position,
    /// The poke that it last answered by running out of work, or by failing.
    pub poke: u64,
    /// When it last got on, unless it has nothing to do.
    pub busy_since: Option<Instant>,
    pub restarts: u32,
    /// Tries at the inputs that have not ended well.
    attempts: BTreeMap<Id, u32>,
}

impl Health {
    pub fn actors(&self) -> MutexGuard<'_, BTreeMap<&'static str, Progress>> {
        unpoisoned(self.actors.lock())
    }

    pub fn update<T>(&self, actor: &'static str, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(self.actors().entry(actor).or_default())
    }

    /// Counts a try at an input, and says whether it may go ahead.
    pub fn may_attempt(&self, actor: &'static str, input: Id) -> bool {
        self.update(actor, |progress| {
            let tries = progress.attempts.entry(input).or_default();
            *tries += 1;
            *tries <= ATTEMPTS
        })
    }

    /// For a try that ended well, or failed through no fault of the input.
    pub fn forget_attempts(&self, actor: &'static str, input: Id) {
        self.update(actor, |progress| progress.attempts.remove(&input));
    }

    pub fn set_fault(&self, subject: &'static str, fault: Option<String>) {
        let mut faults = unpoisoned(self.faults.lock());
        match fault {
            Some(fault) if faults.insert(subject, fault.clone()).is_none() => tracing::warn!(subject, fault),
            None if faults.remove(subject).is_some() => drop(unpoisoned(self.told.lock()).remove(subject)),
            _ => {}
        }
    }

    /// One late vector is a model waking up; three in a row are a fault.
    pub fn note_answer(&self, late: bool) {
        let mut in_a_row = unpoisoned(self.late_answers.lock());
        *in_a_row = if late { *in_a_row + 1 } else { 0 };
        let fault = "the embedding provider answers too late for prompts, which are matched by keyword meanwhile";
        self.set_fault("late answers", (*in_a_row >= 3).then(|| fault.into()));
    }

    pub fn fault(&self, subject: &str) -> Option<String> {
        unpoisoned(self.faults.lock()).get(subject).cloned()
    }

    pub fn faults(&self) -> Vec<String> {
        unpoisoned(self.faults.lock()).values().cloned().collect()
    }

    /// The faults that the user has not heard of, which from now on count as told.
    pub fn take_news(&self) -> Vec<(&'static str, String)> {
        let (faults, mut told) = (unpoisoned(self.faults.lock()), unpoisoned(self.told.lock()));
        faults
            .iter()
            .filter(|(subject, _)| told.insert(subject))
            .map(|(subject, fault)| (*subject, fault.clone()))
            .collect()
    }

    pub fn untell(&self, subjects: &[&'static str]) {
        unpoisoned(self.told.lock()).retain(|subject| !subjects.contains(subject));
    }
}
