//! Finishes purges, drops old captures, and makes the daily backup.

use std::{path::PathBuf, sync::Arc, time::Duration};

use retold_replay::{Erasure, archive, failpoint, files};
use retold_schemas::{Envelope, Stream, Time};

use super::{Extractor, Lane, Next, Worker};
use crate::{Result, clock, daemon, home::Home, shared::Shared, spool};

pub struct Janitor {
    shared: Arc<Shared>,
    lane: Lane,
    tidied_on: i64,
}

impl Worker for Janitor {
    const NAME: &str = "janitor";

    fn new(shared: Arc<Shared>) -> Self {
        Self { shared, lane: Lane::slow(10), tidied_on: 0 }
    }

    async fn tick(&mut self, poked: bool) -> Result<Next> {
        let (shared, now) = (self.shared.clone(), clock::now());
        if !shared.store.views().fold.unerased.is_empty() {
            return self.lane.run(move || erase(&shared, unfinished)).await.map(|()| Next::Again);
        }
        if shared.store.head().0 > 0 && (poked || self.tidied_on != now.day()) {
            self.lane.run(move || tidy(&shared, now)).await?;
            self.tidied_on = now.day();
        }
        Ok(Next::After(Duration::from_secs(3600)))
    }
}

/// Purges that came from another machine, or that a crash cut short.
fn unfinished(shared: &Shared) -> Result<Option<Erasure>> {
    let fold = &shared.store.views().fold;
    let mut erasure = Erasure::of_memories(fold, fold.unerased.iter().copied());
    // Shared copies have purges of their own, or are not ours to erase; our episodes do not.
    erasure.memories.retain(|id| {
        fold.unerased.contains(id) || fold.get(*id).is_some_and(|record| record.stream() == Stream::Local)
    });
    Ok(Some(erasure).filter(|erasure| !erasure.memories.is_empty()))
}

fn tidy(shared: &Shared, now: Time) -> Result<()> {
    let _alone = retold_replay::unpoisoned(shared.housekeeping.lock());
    let abandoned = spool::partial(&shared.home).into_iter().filter(|path| spool::age(path).as_secs() > 3600);
    abandoned.into_iter().try_for_each(|path| files::remove(&path))?;
    drop_old_captures(shared, now)?;
    back_up(shared, now)
}

/// A rewrite copies the whole log, so captures may stay a third longer than the retention period.
fn drop_old_captures(shared: &Shared, now: Time) -> Result<()> {
    let days = shared.settings().retention_days as f32;
    let oldest = shared.store.views().fold.activity.oldest_capture;
    if oldest.is_some_and(|oldest| now.days_since(oldest) > days + (days / 3.0).min(30.0)) {
        let log = shared.store.log();
        let extracted = log.ledger()?.checkpoints.get(Extractor::NAME).copied().unwrap_or_default();
        let extracted = log.get(extracted)?.map(|event| event.hlc);
        drop(log);
        let is_old = |event: &Envelope| {
            event.is_capture() && now.days_since(event.hlc.time()) > days && Some(event.hlc) <= extracted
        };
        shared.store.rewrite(|event| if is_old(&event) { Envelope { body: None, ..event } } else { event })?;
    }
    Ok(())
}

fn back_up(shared: &Shared, now: Time) -> Result<()> {
    let (layout, kept) = (&shared.store.layout, shared.settings().backups_kept);
    let today = layout.backups().join(now.format("daily-%Y-%m-%d.backup"));
    // After a loss, the backups are worth more than the log.
    if kept == 0 || shared.store.views().fold.records().is_empty() || today.exists() || layout.loss_report().exists() {
        return Ok(());
    }
    archive::write(&shared.store.log(), &today)?;
    daemon::backups(&layout.0).iter().rev().skip(kept).try_for_each(|old| Ok(files::remove(old)?))
}

/// The log goes last: until then a crash leaves the purge recorded as unfinished, and it is done again.
/// `decide` runs once no other purge or backup is under way.
pub fn erase(shared: &Shared, decide: impl FnOnce(&Shared) -> Result<Option<Erasure>>) -> Result<()> {
    let _alone = retold_replay::unpoisoned(shared.housekeeping.lock());
    let Some(erasure) = decide(shared)? else { return Ok(()) };
    let layout = &shared.store.layout;
    files::remove(&layout.backups())?;
    let (torn, diagnostics) = stray_files(&shared.home);
    torn.iter().try_for_each(|path| files::remove(path))?;
    for path in diagnostics {
        std::fs::write(path, "").ok();
    }
    let in_use: std::collections::HashSet<_> =
        shared.store.views().fold.existing().map(|record| record.fingerprint).collect();
    shared.spaces.reset(layout, |key| in_use.contains(&key))?;
    failpoint::pass("erase");
    shared.store.rewrite(|event| if erasure.hits(&event) { Envelope { body: None, ..event } } else { event })?;
    shared.poke();
    back_up(shared, clock::now())
}

/// Where text may lie outside the log and its backups: torn spool files, and diagnostics.
pub fn stray_files(home: &Home) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let abandoned = spool::partial(home).into_iter().filter(|path| spool::age(path).as_secs() > 1);
    let torn = spool::set_aside(home).into_iter().chain(abandoned).collect();
    (torn, files::entries(home.diagnostics().parent().unwrap_or(&home.folder)))
}
