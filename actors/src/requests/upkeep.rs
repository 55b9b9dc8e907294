//! Replay, backup and doctor.

use std::{sync::Arc, time::Instant};

use retold_replay::{Commit, archive, files, unpoisoned};
use retold_schemas::{
    Draft, Payload, Position,
    protocol::{Finding, Replayed},
    settings::{self, Settings},
    text,
};
use serde_json::json;

use super::status;
use crate::{
    Result, clock,
    embedding::{Purpose, Spec},
    providers::{self, Question},
    shared::{Shared, blocking},
    spool, writer,
};

pub async fn replay(shared: &Arc<Shared>, verify: bool, reembed: bool, reextract: bool) -> Result<Replayed> {
    writer::drain().await?;
    let (started, working) = (Instant::now(), shared.clone());
    let differences = blocking(move || -> Result<_> {
        let differences =
            working.store.replay(!verify, |position| *unpoisoned(working.replayed.lock()) = Some(position.0));
        *unpoisoned(working.replayed.lock()) = None;
        if !verify {
            working.spaces.reset(&working.store.layout, |_| !reembed)?;
        }
        Ok(differences?)
    })
    .await?;
    if reextract {
        defer_all_prompts(shared).await?;
    }
    shared.poke();
    let fold = &shared.store.views().fold;
    Ok(Replayed {
        events: fold.events,
        memories: fold.existing().count(),
        seconds: started.elapsed().as_secs_f64(),
        differences,
    })
}

/// Queues every prompt that retention has left for whichever extractor is now set.
async fn defer_all_prompts(shared: &Arc<Shared>) -> Result<()> {
    let reading = shared.clone();
    let drafts = blocking(move || -> Result<Vec<Draft>> {
        let mut drafts = Vec::new();
        for entry in reading.store.log().between(Position(0), reading.store.head()) {
            let (_, event) = entry?;
            let deferral = || Draft {
                causes: vec![event.id],
                ..Draft::local(Payload::PromptDeferred {}, event.project, clock::now())
            };
            drafts.extend((event.kind == "prompt_submitted" && event.body.is_some()).then(deferral));
        }
        Ok(drafts)
    });
    shared.commit(drafts.await?).await.map(drop)
}

pub async fn backup(shared: &Arc<Shared>, path: String) -> Result<u64> {
    writer::drain().await?;
    let shared = shared.clone();
    blocking(move || Ok(archive::write(&shared.store.log(), path.as_ref())?)).await
}

pub async fn doctor(shared: &Arc<Shared>, fix: bool) -> Result<Vec<Finding>> {
    let remedied = |problem: String, remedy: &str| {
        if fix { Ok(format!("{problem}; fixed")) } else { Err(format!("{problem}; `retold doctor --fix` {remedy}")) }
    };
    let layout = &shared.store.layout;
    let writable =
        shared.commit(Commit { checkpoint: Some(("doctor", shared.store.head())), ..Commit::default() }).await;
    let mut findings = vec![Finding::new(
        "store",
        writable.map(|_| format!("{} is writable", layout.0.display())).map_err(|error| error.to_string()),
    )];

    let checked = replay(shared, true, false, false).await?;
    let holes = {
        let fold = &shared.store.views().fold;
        fold.through().0 - fold.events
    };
    let log = match files::read(&layout.loss_report())? {
        Some(_) if fix => files::remove(&layout.loss_report()).map(|()| Ok("the loss is accepted".into()))?,
        Some(report) => Err(report),
        None if holes > 0 => {
            Err(format!("{holes} events are missing from the middle; `retold backup --restore` returns to a backup"))
        }
        None => Ok(format!("{} events, none missing", checked.events)),
    };
    findings.push(Finding::new("log", log));

    let space = shared.spaces.serving().map(|serving| serving.space.clone());
    let problem = match blocking(move || space.is_none_or(|space| space.index_is_sound())).await {
        _ if !checked.differences.is_empty() => {
            Some(format!("they differ from the log in {} places", checked.differences.len()))
        }
        false => Some("the vector index is damaged or missing".to_owned()),
        true => None,
    };
    if problem.is_some() && fix {
        replay(shared, false, false, false).await?;
    }
    findings.push(Finding::new(
        "views",
        problem.map_or(Ok("they match the log".into()), |problem| remedied(problem, "rebuilds them")),
    ));

    let (parked, torn) = (shared.store.views().fold.activity.parked.clone(), spool::set_aside(&shared.home));
    if parked.len() + torn.len() > 0 {
        let problem =
            format!("{} parked, {} torn in the spool", text::count(parked.len(), "event", "events"), torn.len());
        findings.push(Finding::new(
            "parked",
            remedied(problem, "dismisses them, and `retold replay --reextract` tries again"),
        ));
    }
    if fix {
        torn.iter().try_for_each(|path| files::remove(path))?;
        let dismissals: Vec<_> =
            parked.into_iter().map(|event| Draft::local(Payload::ChangeUndone { event }, None, clock::now())).collect();
        shared.commit(dismissals).await?;
    }
    status::faults(shared);
    let reported = ["parked", "loss"].map(|subject| shared.health.fault(subject));
    let others =
        shared.health.faults().into_iter().filter(|fault| !reported.iter().flatten().any(|known| known == fault));
    findings.extend(others.map(|fault| Finding::new("daemon", Err(fault))));
    Ok(findings)
}

pub async fn try_providers(shared: &Shared, config: &str) -> Result<String> {
    let (settings, mut worked) = (Settings::parse(config)?, Vec::new());
    if let Some(spec) = Spec::of(&settings).filter(Spec::is_remote) {
        let vectors = spec.embed(shared, &shared.fast_lane, vec!["A first test.".into()], Purpose::Query).await?;
        worked.push(format!("{spec} answers with {} dimensions.", vectors[0].len()));
    }
    if settings.extractor != settings::Extractor::Embedded {
        let schema = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "additionalProperties": false});
        providers::ask(
            &shared.home,
            &settings,
            Question { instructions: "Answer in JSON.", input: "Are you there?".into(), schema },
        )
        .await?;
        worked.push(format!("{} answers.", providers::extractor(&settings).0));
    }
    Ok(worked.join(" "))
}
