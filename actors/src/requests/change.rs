//! Edits, forgetting and undoing.

use retold_replay::fold::{Fold, Record};
use retold_schemas::{Draft, Edit, Id, Memory, Payload, Scope, State, Time, protocol::Change};

use super::{Caller, find, remember::check_globs};
use crate::{Result, clock};

impl Caller<'_> {
    pub(super) async fn change(&self, ids: &[String], change: Change) -> Result<Vec<Memory>> {
        // One time for all, by which `undo` knows them for one change.
        let (now, mut drafts, mut shown) = (clock::now(), Vec::new(), Vec::new());
        for id in ids {
            let fold = &self.shared.store.views().fold;
            let record = find(fold, id)?;
            let new = match &change {
                Change::Forget if record.memory.state == State::Forgotten => Vec::new(),
                Change::Forget => vec![record.change(Payload::MemoryForgotten { automatic: false }, now)],
                Change::Keep => vec![record.change(Payload::MemoryReviewed {}, now)],
                Change::Accept => vec![record.change(Payload::MemoryAccepted {}, now)],
                Change::Edit { edit, scope } => self.edit(record, edit.clone().checked()?, *scope, now)?,
            };
            shown.push(new.first().and_then(|draft| draft.subject).unwrap_or(record.memory.id));
            drafts.extend(new);
        }
        self.apply(drafts, &shown).await
    }

    /// A memory cannot leave its stream, so in another scope it is a new memory that replaces the old.
    fn edit(&self, record: &Record, edit: Edit, scope: Option<Scope>, now: Time) -> Result<Vec<Draft>> {
        self.check_not_excluded()?;
        check_globs(edit.paths.as_deref().unwrap_or_default())?;
        let Some(scope) = scope.filter(|scope| *scope != record.memory.scope) else {
            return Ok(Vec::from_iter(
                (edit != Edit::default()).then(|| record.change(Payload::MemoryEdited(edit), now)),
            ));
        };
        if !record.is_active() {
            return Err(format!("that memory is {}; `retold undo` brings it back", record.memory.state).into());
        }
        let (mut moved, id) = (record.memory.clone(), Id::random());
        moved.apply(&edit);
        let project = moved.project.filter(|_| scope != Scope::Team).or(Some(self.place.project));
        let added = Draft::memory(id, moved.statement(), scope, project, now).in_session(moved.session);
        // Teammates cannot see the successor, and a teammate's memory is not ours to take from them.
        let retired = record
            .memory
            .author
            .is_none()
            .then(|| record.change(Payload::MemorySuperseded { by: id, automatic: false }, now));
        Ok([added].into_iter().chain(retired).collect())
    }

    pub(super) async fn undo(&self, id: Option<&str>) -> Result<Vec<Memory>> {
        let drafts = {
            let (fold, now) = (&self.shared.store.views().fold, clock::now());
            match id {
                Some(id) => undo_one(fold, find(fold, id)?, now),
                None => {
                    let reach = fold.projects.reach(Some(self.place.project));
                    let changed = fold.existing().filter(|record| reach.covers(&record.memory));
                    let changed: Vec<_> = changed.filter_map(|record| Some((record, record.last_change()?))).collect();
                    let (_, latest) = changed
                        .iter()
                        .max_by_key(|(_, step)| step.hlc)
                        .ok_or("there is no change to undo here".to_owned())?;
                    changed
                        .iter()
                        .filter(|(_, step)| step.at == latest.at)
                        .flat_map(|(record, _)| undo_one(fold, record, now))
                        .collect()
                }
            }
        };
        let mut shown: Vec<_> = drafts.iter().filter_map(|draft| draft.subject).collect();
        shown.dedup();
        self.apply(drafts, &shown).await
    }

    async fn apply(&self, drafts: Vec<Draft>, shown: &[Id]) -> Result<Vec<Memory>> {
        self.shared.commit(drafts).await?;
        let fold = &self.shared.store.views().fold;
        Ok(shown.iter().filter_map(|id| fold.get(*id)).map(|record| record.memory.clone()).collect())
    }
}

/// If a memory has never changed, its last change is its arrival: it goes, and what it replaced comes back.
fn undo_one(fold: &Fold, record: &Record, now: Time) -> Vec<Draft> {
    if let Some(last) = record.last_change() {
        // A move to another scope made a copy, which goes as the original comes back.
        let successor = record
            .memory
            .superseded_by
            .filter(|_| matches!(last.payload, Payload::MemorySuperseded { .. }))
            .and_then(|id| fold.get(id));
        let copy = successor.filter(|new| {
            new.memory.scope != record.memory.scope && new.memory.created_at == last.at && new.memory.author.is_none()
        });
        return record
            .undo(now)
            .into_iter()
            .chain(copy.map(|copy| copy.change(Payload::MemoryForgotten { automatic: false }, now)))
            .collect();
    }
    let was_replaced =
        |old: &&Record| old.last_change().is_some_and(|step| matches!(step.payload, Payload::MemorySuperseded { .. }));
    let restored = fold.replaced_by(record.memory.id).filter(was_replaced).flat_map(|old| old.undo(now));
    [record.change(Payload::MemoryForgotten { automatic: false }, now)].into_iter().chain(restored).collect()
}
