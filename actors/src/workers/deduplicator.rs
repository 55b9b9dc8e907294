//! Merges what was said twice, and retires what a newer statement replaces.

use std::{sync::Arc, time::Duration};

use retold_replay::{
    fold::{Fold, Record},
    terms::terms,
};
use retold_schemas::{Draft, Edit, Envelope, Id, Kind, Memory, Payload, Position, Scope, Source, Tier};

use super::{Lane, Next, Worker, reader::Reader};
use crate::{
    Result,
    classify::{
        cues,
        pairs::{self, Relation, Side},
    },
    clock,
    recall::Recall,
    shared::Shared,
};

/// How many of the nearest memories get a close look, and as many of the latest that have no vector yet.
const COMPARED: usize = 3;
/// A memory longer than this says more than one thing.
const SHORT: usize = 80;

pub struct Deduplicator {
    reader: Reader,
    skipped_to: Position,
    lane: Lane,
}

impl Worker for Deduplicator {
    const NAME: &str = "deduplicator";

    fn new(shared: Arc<Shared>) -> Self {
        Self { reader: Reader { shared, name: Self::NAME }, skipped_to: Position(0), lane: Lane::slow(5) }
    }

    async fn tick(&mut self, _: bool) -> Result<Next> {
        let (shared, lane) = (&self.reader.shared, &self.lane);
        let done = self.reader.step(&mut self.skipped_to, |_, event| handle(shared, lane, event)).await?;
        Ok(if done { Next::Idle } else { Next::Again })
    }
}

async fn handle(shared: &Arc<Shared>, lane: &Lane, event: Envelope) -> Result<Option<Vec<Draft>>> {
    let added = event.subject.filter(|_| event.kind == "memory_added");
    let Some(new) = added.and_then(|id| shared.store.views().fold.get(id).cloned()) else { return Ok(None) };
    if !new.is_active() || new.memory.kind == Kind::Episode {
        return Ok(None);
    }
    // A pair that was parted by `undo` stays parted.
    let may_pair = |other: &Record| {
        other.slot < new.slot && !was_retired_for(other, new.memory.id) && !was_retired_for(&new, other.memory.id)
    };
    let twin = {
        let views = shared.store.views();
        let is_rival = rivals(&views.fold, &new.memory);
        let is_from_a_file =
            |record: &Record| record.memory.source_ref.as_ref().is_some_and(|path| path.starts_with('/'));
        let mut same =
            views.fold.saying(new.fingerprint).filter(|other| !is_from_a_file(other) || !is_from_a_file(&new));
        same.find(|other| is_rival(other) && may_pair(other)).map(|twin| twin.memory.clone())
    };
    // An import is taken as it is; only what is said anew can outdate something.
    let is_said = new.memory.author.is_none() && (new.memory.source.is_user() || new.memory.source == Source::Agent);
    let is_compared = is_said && shared.settings().dedup_enabled;
    let found = match twin {
        Some(twin) => Some((twin, Relation::Duplicate)),
        None if is_compared => {
            let origin = shared.store.origin();
            // Another machine has compared its memories with each other, and one prompt's are distinct.
            let uncompared = |other: &Record| {
                other.addition().is_some_and(|step| {
                    [event.origin, step.origin].contains(&origin)
                        && (event.causes.is_empty() || step.causes != event.causes)
                })
            };
            closest(shared, lane, &new.memory, |other| {
                may_pair(other) && uncompared(other) && other.memory.author.is_none()
            })
            .await?
        }
        None => None,
    };
    Ok(Some(match found {
        Some((other, relation)) => settle(&shared.store.views().fold, [other.id, new.memory.id], relation),
        None if is_compared => Vec::from_iter(as_exception(shared, lane, &new).await?),
        None => Vec::new(),
    }))
}

/// What a project says against one of the user's rules retires nothing, but must arrive whenever that rule does.
async fn as_exception(shared: &Arc<Shared>, lane: &Lane, new: &Record) -> Result<Option<Draft>> {
    let memory = &new.memory;
    if memory.scope != Scope::Project
        || !memory.source.is_user()
        || (memory.is_rule() && memory.tier == Tier::Permanent)
    {
        return Ok(None);
    }
    let as_users = Memory { scope: Scope::User, ..memory.clone() };
    let opposed = closest(shared, lane, &as_users, |other| other.memory.is_rule()).await?;
    Ok(opposed.filter(|(_, relation)| *relation == Relation::Supersedes).map(|(rule, _)| {
        let kind = (!memory.kind.is_rule()).then_some(Kind::Constraint);
        let tier = (memory.source != Source::Command).then_some(rule.tier.min(memory.tier));
        new.decide(Payload::MemoryEdited(Edit { kind, tier, ..Edit::default() }), memory.id, clock::now())
    }))
}

fn was_retired_for(record: &Record, other: Id) -> bool {
    let names = |payload: &Payload| matches!(payload, Payload::MemorySuperseded { by, .. } | Payload::MemoryMerged { into: by } if *by == other);
    record.history().iter().any(|step| names(&step.payload))
}

/// Tests for the active memories on the same shelf as this one.
fn rivals(fold: &Fold, memory: &Memory) -> impl Fn(&Record) -> bool + use<> {
    let (reach, scope) = (fold.projects.reach(memory.project), memory.scope);
    move |other| {
        other.is_active()
            && other.memory.scope == scope
            && other.memory.kind != Kind::Episode
            && reach.covers(&other.memory)
    }
}

/// The eligible memory most likely to be about the same matter, unless all are distinct.
pub async fn closest(
    shared: &Arc<Shared>,
    lane: &Lane,
    memory: &Memory,
    eligible: impl Fn(&Record) -> bool,
) -> Result<Option<(Memory, Relation)>> {
    let is_rival = rivals(&shared.store.views().fold, memory);
    let is_candidate = |other: &&Record| is_rival(other) && eligible(other);
    if !shared.store.views().fold.existing().any(|other| is_candidate(&other)) {
        return Ok(None);
    }
    let Some(model) = shared.model().await else { return Ok(None) };
    if let Some(subject) = cues::subject_of_new_number(&memory.text).map(terms).filter(|subject| !subject.is_empty()) {
        // So few words leave the classifier guessing, but if one memory alone gives this subject a number, it is meant.
        let views = shared.store.views();
        let numbered = views.fold.existing().filter(is_candidate).map(|other| &other.memory).filter(|other| {
            other.created_at <= memory.created_at
                && other.text.len() < SHORT
                && other.text.contains(|c: char| c.is_ascii_digit())
        });
        let mut meant = numbered
            .filter(|other| Some(terms(&other.text)).is_some_and(|its| subject.iter().all(|term| its.contains(term))));
        if let (Some(only), None) = (meant.next(), meant.next()) {
            return Ok(Some((only.clone(), Relation::Supersedes)));
        }
    }
    let recall = Recall::new(shared, lane, &memory.text, Duration::from_secs(10)).await;
    let mut shortlist: Vec<Memory> = {
        let views = shared.store.views();
        let candidates: Vec<_> = views.fold.existing().filter(is_candidate).collect();
        let nearest = recall.similar(&views, &candidates).into_iter();
        let near = nearest.filter(|ranked| ranked.explain.meaning.is_none_or(|cosine| cosine > pairs::CANDIDATE));
        let unembedded =
            candidates.iter().rev().take(COMPARED).copied().filter(|other| recall.vector_of(other).is_none());
        near.take(COMPARED).map(|ranked| ranked.record).chain(unembedded).map(|other| other.memory.clone()).collect()
    };
    shortlist.sort_by_key(|other| other.id);
    shortlist.dedup_by_key(|other| other.id);
    let memory = memory.clone();
    lane.run(move || {
        let (own, mut best) = (Side::new(&model, &memory.text)?, (None, 0.0));
        for other in &shortlist {
            let side = Side::new(&model, &other.text)?;
            let (relation, chance) = if other.created_at <= memory.created_at {
                pairs::judge(&side, &own)
            } else {
                pairs::judge(&own, &side)
            };
            if relation != Relation::Distinct && chance > best.1 {
                best = (Some((other.clone(), relation)), chance);
            }
        }
        Ok(best.0)
    })
    .await
}

/// What follows from the relation of two memories. Every machine comes to the same answer.
pub fn settle(fold: &Fold, pair: [Id; 2], relation: Relation) -> Vec<Draft> {
    let [Some(first), Some(second)] = pair.map(|id| fold.get(id).filter(|record| record.is_active())) else {
        return Vec::new();
    };
    let mut pair = [first, second];
    pair.sort_by_key(|record| (record.memory.created_at, record.addition().map(|step| step.hlc), record.memory.id));
    let [older, newer] = pair;
    let (old, new) = (&older.memory, &newer.memory);
    let now = clock::now();
    let decide = |record: &Record, payload| record.decide(payload, new.id, now).in_session(new.session.clone());
    let identical = older.fingerprint == newer.fingerprint;
    let states_a_change = !identical && cues::states_a_change(&new.text);
    let laid_down = old.pinned || matches!(old.source, Source::Command | Source::Request);
    let outranked =
        (laid_down && new.source == Source::Prompt) || (old.source.is_user() && new.source == Source::Agent);
    let apart =
        !old.paths.is_empty() && !new.paths.is_empty() && !old.paths.iter().any(|path| new.paths.contains(path));
    let narrows = old.paths.is_empty() && !new.paths.is_empty();
    let flag = || vec![decide(newer, Payload::MemoryFlagged { against: old.id })];
    let (kept, retired) = match relation {
        Relation::Supersedes | Relation::Unsure if apart => return Vec::new(),
        Relation::Distinct => return Vec::new(),
        Relation::Duplicate if identical || (!states_a_change && (outranked || new.source == Source::Agent)) => {
            (older, newer)
        }
        // It may be an exception for those files.
        Relation::Supersedes if narrows && !states_a_change => return flag(),
        Relation::Duplicate | Relation::Supersedes if states_a_change || !outranked => (newer, older),
        _ => return flag(),
    };
    let is_mere_copy = identical || (retired.memory.id == new.id && !new.source.is_user());
    let by = kept.memory.id;
    let retiring = if is_mere_copy {
        Payload::MemoryMerged { into: by }
    } else {
        Payload::MemorySuperseded { by, automatic: true }
    };
    let meant_briefly = new.source == Source::Command && new.tier == Tier::Temporary;
    let restated = relation == Relation::Duplicate && new.source.is_user() && !meant_briefly;
    let inherited =
        inheritance(&kept.memory, &retired.memory, relation).map(|edit| decide(kept, Payload::MemoryEdited(edit)));
    let restatement = restated.then(|| decide(kept, Payload::MemoryRestated {}));
    [Some(decide(retired, retiring)), inherited, restatement].into_iter().flatten().collect()
}

/// The memory that stays must not be weaker than the one that goes.
fn inheritance(kept: &Memory, retired: &Memory, relation: Relation) -> Option<Edit> {
    // A rule said twice holds wherever either said, and no paths means everywhere. A change keeps the old one's reach.
    let paths = match relation {
        Relation::Duplicate
            if kept.paths.is_empty() || (retired.paths.is_empty() && retired.source != Source::Agent) =>
        {
            Vec::new()
        }
        Relation::Duplicate => {
            kept.paths.iter().chain(retired.paths.iter().filter(|path| !kept.paths.contains(path))).cloned().collect()
        }
        _ => if kept.paths.is_empty() { &retired.paths } else { &kept.paths }.clone(),
    };
    let vouched = retired.is_trusted() && retired.source != Source::Agent;
    let edit = Edit {
        pinned: (retired.pinned && !kept.pinned && retired.author.is_none()).then_some(true),
        tier: (vouched && retired.tier < kept.tier).then_some(Tier::Permanent),
        kind: (vouched && retired.is_rule() && !kept.is_rule() && !kept.kind.is_rule()).then_some(Kind::Constraint),
        paths: Some(paths).filter(|paths| *paths != kept.paths),
        text: None,
    };
    (edit != Edit::default() && kept.author.is_none()).then_some(edit)
}
