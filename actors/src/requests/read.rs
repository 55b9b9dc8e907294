//! Searching, listing, and reading the log.

use std::{cmp::Reverse, time::Duration};

use retold_replay::{
    Views,
    fold::{Fold, Reach, Record},
};
use retold_schemas::{
    Envelope, Memory, Position,
    protocol::{Hit, Page, Query, Story, Tail},
};

use super::{Caller, checked_query, find};
use crate::{
    Result,
    recall::{Recall, gist, hit},
    shared::blocking,
    writer,
};

const VECTOR_PATIENCE: Duration = Duration::from_secs(5);
const EVENTS_PER_PAGE: u64 = 5000;
/// How far around a capture the log is read for others of its conversation.
const SURROUNDINGS: u64 = 60;

impl Caller<'_> {
    /// A renamed or cloned checkout sees its project before it has written anything.
    pub(super) fn reach(&self, fold: &Fold, all_projects: bool) -> Reach {
        let ids = fold.projects.former_ids(&self.place).into_iter().chain([self.place.project]);
        if all_projects {
            Reach::Everywhere
        } else {
            Reach::Projects(ids.flat_map(|id| fold.projects.family(id)).collect())
        }
    }

    pub(super) fn list(&self, all: bool, all_projects: bool) -> Vec<Memory> {
        let fold = &self.shared.store.views().fold;
        let reach = self.reach(fold, all_projects);
        let shown = fold
            .existing()
            .rev()
            .map(|record| &record.memory)
            .filter(|memory| (all || memory.is_active()) && reach.covers(memory));
        let mut memories: Vec<_> = shown.cloned().collect();
        memories.sort_by_key(|memory| Reverse(memory.created_at));
        memories
    }

    pub(super) async fn search(&self, query: Query) -> Result<Vec<Hit>> {
        let recall =
            Recall::new(self.shared, &self.shared.fast_lane, &gist(&checked_query(&query.text)?), VECTOR_PATIENCE)
                .await;
        let (recency_weight, live) = (self.shared.settings().at(&self.place).recency_weight, self.shared.store.views());
        let past = query.as_of.map(|time| Views::from(live.fold.as_of(time)));
        let (views, reach) = (past.as_ref().unwrap_or(&live), self.reach(&live.fold, query.all_projects));
        let wanted = |Record { memory, .. }: &&Record| {
            (query.all || memory.is_active())
                && reach.covers(memory)
                && query.kind.is_none_or(|kind| kind == memory.kind)
                && query.since.is_none_or(|since| memory.created_at >= since)
        };
        let candidates: Vec<_> = views.fold.existing().filter(wanted).collect();
        Ok(recall.search(views, &candidates, recency_weight, query.limit).iter().map(hit).collect())
    }

    pub(super) fn story(&self, id: &str) -> Result<Story> {
        let (record, replaces, sent) = {
            let fold = &self.shared.store.views().fold;
            let record = find(fold, id)?.clone();
            let replaces = fold.replaced_by(record.memory.id).map(|old| old.memory.clone()).collect();
            let sent = fold.activity.sendings.get(&record.memory.id).cloned().unwrap_or_default();
            (record, replaces, sent)
        };
        let log = self.shared.store.log();
        let found = record.history().iter().filter_map(|step| log.find(step.id).transpose());
        let history = found.map(|entry| Ok(entry?.1)).collect::<Result<_>>()?;
        let (mut quote, mut around) = (None, Vec::new());
        if let Some(cause) = record.addition().and_then(|step| step.causes.first())
            && let Some((at, source)) = log.find(*cause)?
        {
            quote = source
                .payload()
                .and_then(|payload| payload.texts().first().map(|text| retold_schemas::text::cut(text, 2000).into()));
            let beside = |(_, event): &(Position, Envelope)| {
                event.is_capture() && event.body.is_some() && event.session == source.session
            };
            let before = log
                .between(Position(at.0.saturating_sub(SURROUNDINGS)), Position(at.0 - 1))
                .rev()
                .flatten()
                .filter(beside)
                .take(2);
            around.extend(before.map(|(_, event)| event));
            around.reverse();
            around.extend(
                log.between(Position(at.0 - 1), Position(at.0 + SURROUNDINGS))
                    .flatten()
                    .filter(beside)
                    .take(5)
                    .map(|(_, event)| event),
            );
        }
        Ok(Story { memory: record.memory, history, quote, around, replaces, sent })
    }

    pub(super) async fn tail(&self, tail: Tail) -> Result<Page> {
        writer::drain().await.ok();
        if let Some(after) = tail.after.filter(|_| tail.follow) {
            let mut ending = self.shared.ending.subscribe();
            tokio::select! {
                _ = self.shared.store.watermark.past(after) => {}
                _ = ending.changed() => {}
                () = tokio::time::sleep(Duration::from_secs(20)) => {}
            }
        }
        let (shared, reach) = (self.shared.clone(), self.reach(&self.shared.store.views().fold, tail.all_projects));
        blocking(move || {
            let (log, head) = (shared.store.log(), shared.store.head());
            let wanted = |event: &Envelope| {
                reach.includes(event.project) && (tail.kinds.is_empty() || tail.kinds.contains(&event.kind))
            };
            let shown = |entry: retold_replay::Result<(Position, Envelope)>| {
                entry.map(|(_, event)| Some(event).filter(wanted)).transpose()
            };
            let through = tail.after.map_or(head, |after| head.min(Position(after.0 + EVENTS_PER_PAGE)));
            let mut events = match tail.after {
                Some(after) => log.between(after, through).filter_map(shown).collect::<Result<Vec<_>, _>>()?,
                None => {
                    log.between(Position(0), head).rev().filter_map(shown).take(tail.limit).collect::<Result<_, _>>()?
                }
            };
            if tail.after.is_none() {
                events.reverse();
            }
            Ok(Page { events, through, more: through < head })
        })
        .await
    }
}
