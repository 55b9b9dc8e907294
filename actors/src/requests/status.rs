//! Health, measured as progress.

use std::{collections::BTreeMap, time::Duration};

use retold_replay::{files, fold::Fold, unpoisoned};
use retold_schemas::{
    Id, Time,
    protocol::{ActorStatus, Client, Project, Status},
    settings::{Capture, Extractor, Settings},
    text,
};

use super::Caller;
use crate::{
    clock,
    embedding::Spec,
    inject::{self, Injector},
    providers,
    shared::Shared,
    spool,
    supervisor::CHILDREN,
    sync::{Letta, Postgres},
    workers::Worker,
    writer::{self, Writer},
};

/// Longer than any one step should take, a slow provider's included.
const STALLED: Duration = Duration::from_secs(300);

impl Caller<'_> {
    pub(super) fn status(&self, session: Option<&str>, client: Option<Client>) -> Status {
        let (shared, settings, spooled) = (self.shared, self.shared.settings(), spool::waiting(&self.shared.home));
        if !spooled.is_empty() {
            writer::drain_soon(shared);
        }
        let rules_left_out = client.map_or(0, |client| inject::rules_left_out(shared, &self.place, client));
        let (actors, settled, waiting_since) = actors(shared);
        let (sync, embedder, faults) = (shared.sync.status(shared), shared.spaces.status(), faults(shared));
        let fold = &shared.store.views().fold;
        let (reach, activity) = (self.reach(fold, false), &fold.activity);
        let here = activity.conversations.values().filter(|known| reach.includes(known.project));
        let conversation = session
            .map_or_else(|| here.max_by_key(|known| known.last_at), |session| activity.conversations.get(session));
        let recalled =
            conversation.and_then(|known| known.sent.get(&None)).into_iter().flatten().filter_map(|id| fold.get(*id));
        let mut tokens_by_day = BTreeMap::<_, usize>::new();
        for ((_, day), tokens) in activity.injected_by_day.iter().filter(|((project, _), _)| reach.includes(*project)) {
            *tokens_by_day.entry(Time(day * Time::DAY)).or_default() += tokens;
        }
        let (own, users): (Vec<_>, Vec<_>) = fold.active(&reach).partition(|record| record.memory.project.is_some());
        let name = fold.projects.name(self.place.project).unwrap_or(self.place.name()).into();
        let waiting_since = waiting_since.into_iter().chain(activity.deferred.first().map(|(_, since)| *since)).min();
        let in_log = waiting_since.map_or(0, |since| (clock::now().0 - since.0).max(0) as u64 / 1000);
        Status {
            pid: std::process::id(),
            events: fold.events,
            project: Project { id: self.place.project, name, memories: own.len(), ..Project::default() },
            is_paused: settings.at(&self.place).capture == Capture::Off,
            user_memories: users.len(),
            spooled: spooled.len(),
            backlog_seconds: spooled.first().map_or(0, |oldest| spool::age(oldest).as_secs()).max(in_log),
            parked: activity.parked.len() + spool::set_aside(&shared.home).len(),
            settled: settled && spooled.is_empty(),
            actors,
            embedder,
            extractor: format!("{} ({})", providers::extractor(&settings).0, settings.extractor),
            tokens_today: activity.spent_by_day.get(&clock::now().day()).map_or(0, |spent| (*spent).max(0) as u64),
            leaves_the_machine: destinations(&settings),
            sync,
            rules_left_out,
            tokens_injected: conversation.map_or(0, |known| known.tokens),
            recalled: recalled.map(|record| record.memory.clone()).collect(),
            tokens_by_day: tokens_by_day.into_iter().collect(),
            replayed: *unpoisoned(shared.replayed.lock()),
            faults,
        }
    }
}

/// With whether all have caught up, and when the oldest event that one still has to read arrived.
fn actors(shared: &Shared) -> (Vec<ActorStatus>, bool, Option<Time>) {
    let (progress, head, poke) = (shared.health.actors().clone(), shared.store.head(), *shared.pokes.borrow());
    let (mut actors, mut settled, mut hindmost) = (Vec::new(), true, head);
    for (name, progress) in CHILDREN.iter().filter_map(|name| progress.get_key_value(name)) {
        // These answer calls or talk to servers; none of them stands between an event and its effect.
        let follows_log = ![Writer::NAME, Injector::NAME, Postgres::NAME, Letta::NAME].contains(name);
        let has_tried = progress.busy_since.is_none() && progress.poke == poke;
        let lag = if follows_log { head.0.saturating_sub(progress.through.0) } else { 0 };
        let fault = shared.health.fault(name).filter(|_| follows_log && (has_tried || progress.restarts > 5));
        settled &= !follows_log || (has_tried && lag == 0 && fault.is_none());
        hindmost = if lag > 0 && progress.through.0 > 0 { hindmost.min(progress.through) } else { hindmost };
        actors.push(ActorStatus { name: (*name).into(), lag, restarts: progress.restarts, blocked: fault });
    }
    let next = shared.store.log().between(hindmost, head).flatten().next();
    (actors, settled, next.map(|(_, event)| event.hlc.time()))
}

/// Brings the faults that no actor raises up to date, and returns all.
pub fn faults(shared: &Shared) -> Vec<String> {
    let stalled = shared.health.actors().iter().find_map(|(name, progress)| {
        let busy = progress.busy_since?.elapsed();
        (busy > STALLED).then(|| {
            format!("the {name} has not got on for {} minutes; `retold stop` restarts it", busy.as_secs() / 60)
        })
    });
    let parked = shared.store.views().fold.activity.parked.len() + spool::set_aside(&shared.home).len();
    let parked = (parked > 0)
        .then(|| format!("{} could not be processed; run `retold doctor`", text::count(parked, "event", "events")));
    shared.health.set_fault("stalled", stalled);
    shared.health.set_fault("parked", parked);
    shared.health.set_fault("loss", files::read(&shared.store.layout.loss_report()).ok().flatten());
    shared.health.faults()
}

fn destinations(settings: &Settings) -> Vec<String> {
    let embedding = Spec::of(settings).filter(Spec::is_remote).map(|spec| ("memories, prompts and queries", spec.url));
    let extracting = (settings.extractor != Extractor::Embedded)
        .then(|| ("prompts and doubtful pairs", providers::extractor(settings).1.into()));
    let stores = [&settings.sync_url, &settings.letta_url]
        .map(|url| url.clone().map(|url| ("memories, but no captures or episodes", url)));
    let host = |url: String| {
        reqwest::Url::parse(&url)
            .ok()
            .and_then(|url| url.host_str().map(String::from))
            .unwrap_or(retold_schemas::redact(&url))
    };
    [embedding, extracting]
        .into_iter()
        .chain(stores)
        .flatten()
        .map(|(what, url)| format!("{what}, to {}", host(url)))
        .collect()
}

pub fn projects(fold: &Fold) -> Vec<Project> {
    let mut counts = BTreeMap::<Id, usize>::new();
    for (project, record) in fold.existing().filter_map(|record| Some((record.memory.project?, record))) {
        *counts.entry(project).or_default() += usize::from(record.is_active());
    }
    let (mut listed, mut projects) = (Vec::new(), Vec::new());
    for id in fold.projects.places.iter().rev().map(|place| place.project).chain(counts.keys().copied()) {
        if !listed.contains(&id) {
            let family = fold.projects.family(id);
            let (name, places) = (
                fold.projects.name(id).unwrap_or("(not on this machine)").into(),
                fold.projects.places_of(id).cloned().collect(),
            );
            projects.push(Project {
                id,
                name,
                memories: family.iter().filter_map(|member| counts.get(member)).sum(),
                places,
                ids: family.clone(),
            });
            listed.extend(family);
        }
    }
    projects
}
