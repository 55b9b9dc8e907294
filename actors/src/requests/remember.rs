use std::time::Duration;

use retold_schemas::{
    Draft, Id, Injection, Payload, Source, Statement,
    protocol::{Remember, Remembered},
};

use super::{Caller, find};
use crate::{
    Result,
    classify::{capture, cues, pairs},
    clock,
    recall::Recall,
    workers::{Deduplicator, Worker},
};

const PATIENCE: Duration = Duration::from_secs(2);
const NEIGHBOURS: usize = 3;

impl Caller<'_> {
    pub(super) async fn remember(&self, request: Remember) -> Result<Remembered> {
        self.check_not_excluded()?;
        let (shared, id, now) = (self.shared, request.id.unwrap_or_else(Id::random), clock::now());
        let mut statement = request.statement.clone().checked()?;
        self.check_globs(&mut statement.paths)?;
        let redacted = statement.text.as_ref() != request.statement.text.replace("\r\n", "\n").trim();
        if request.guess_kind {
            statement = self.with_likely_kind(statement).await?;
        }
        let mut drafts = vec![
            Draft::memory(id, statement, request.scope, Some(self.place.project), now).in_session(request.session),
        ];
        if let Some(old) = &request.supersedes {
            drafts.push(
                find(&shared.store.views().fold, old)?
                    .change(Payload::MemorySuperseded { by: id, automatic: false }, now),
            );
        }
        self.commit(drafts).await?;
        shared.let_pass(&[Deduplicator::NAME], PATIENCE).await;

        let (memory, retired, notices) = {
            let fold = &shared.store.views().fold;
            let added = &find(fold, &id.to_string())?.memory;
            let retired: Vec<_> = fold.replaced_by(id).map(|record| record.memory.clone()).collect();
            let about_these = fold
                .activity
                .notices
                .iter()
                .filter(|notice| notice.memory == id || retired.iter().any(|old| old.id == notice.memory));
            let notices: Vec<_> = about_these.map(|notice| notice.event).collect();
            (
                added.superseded_by.and_then(|kept| fold.get(kept)).map_or(added, |kept| &kept.memory).clone(),
                retired,
                notices,
            )
        };
        let mut neighbours = Vec::new();
        if request.statement.source == Source::Agent {
            let recall = Recall::new(shared, &shared.fast_lane, &memory.text, PATIENCE).await;
            let views = shared.store.views();
            let reach = views.fold.projects.reach(Some(self.place.project));
            let others: Vec<_> = views.fold.active(&reach).filter(|other| other.memory.id != memory.id).collect();
            let ranked = recall.similar(&views, &others).into_iter();
            let close = ranked.filter(|near| {
                near.explain.meaning.map_or(near.explain.relevance > 0.1, |cosine| cosine > pairs::CANDIDATE + 0.05)
            });
            neighbours.extend(close.take(NEIGHBOURS).map(|near| near.record.memory.clone()));
        } else if !notices.is_empty() {
            // The command's own output tells the user, so no hook needs to.
            let told = Injection { told: notices, ..Injection::default() };
            self.commit(vec![Draft::local(Payload::MemoriesInjected(told), Some(self.place.project), now)]).await?;
        }
        Ok(Remembered { was_known: memory.id != id, memory, redacted, retired, neighbours })
    }

    async fn with_likely_kind(&self, statement: Statement) -> Result<Statement> {
        if let Some((kind, text)) = cues::kind_prefix(&statement.text).filter(|(_, text)| !text.is_empty()) {
            return Ok(Statement { kind, text: text.into(), ..statement.clone() });
        }
        let (model, text) = (self.shared.model().await, statement.text.clone());
        Ok(Statement {
            kind: self.shared.fast_lane.run(move || capture::kind_of(model.as_deref(), &text)).await?,
            ..statement
        })
    }

    /// Files are matched by their path within the project, so an absolute pattern loses its root.
    pub(super) fn check_globs(&self, patterns: &mut [String]) -> Result<()> {
        let root = format!("{}/", self.place.root);
        for pattern in patterns {
            *pattern = pattern.strip_prefix(&root).unwrap_or(pattern).into();
            globset::Glob::new(pattern).map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}
