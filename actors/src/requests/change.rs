//! Edits and forgetting.

use retold_replay::fold::Record;
use retold_schemas::{Draft, Edit, Id, Memory, Payload, Scope, State, Time, protocol::Change};

use super::{Caller, find};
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
    fn edit(&self, record: &Record, mut edit: Edit, scope: Option<Scope>, now: Time) -> Result<Vec<Draft>> {
        self.check_not_excluded()?;
        self.check_globs(edit.paths.as_deref_mut().unwrap_or_default())?;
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

    pub(super) async fn apply(&self, drafts: Vec<Draft>, shown: &[Id]) -> Result<Vec<Memory>> {
        self.shared.commit(drafts).await?;
        let fold = &self.shared.store.views().fold;
        Ok(shown.iter().filter_map(|id| fold.get(*id)).map(|record| record.memory.clone()).collect())
    }
}
