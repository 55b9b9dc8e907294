//! What is learnt from each kind of capture.

mod conventions;
pub mod episode;
mod fix;
mod retraction;

use std::sync::Arc;

use retold_replay::fold::Fold;
use retold_schemas::{
    Draft, Envelope, Id, Kind, Memory, Payload, Position, Scope, Source, Statement, Tier, ToolCall,
    settings::{Capture, Extractor},
    text,
};

use crate::{
    Result,
    classify::{
        capture::{self, Finding},
        cues,
        pairs::Relation,
    },
    clock,
    shared::Shared,
    workers::{Lane, closest},
};

/// With `may_defer`, and a language model in the settings, only requests and retractions are handled here.
pub async fn from_prompt(
    shared: &Arc<Shared>,
    lane: &Lane,
    event: &Envelope,
    prompt: String,
    may_defer: bool,
) -> Result<Vec<Draft>> {
    let (settings, model) = (shared.settings_of(event.project), shared.model().await);
    let deferred = may_defer && settings.extractor != Extractor::Embedded && settings.capture > Capture::Explicit;
    let mut drafts = Vec::new();
    for finding in lane.run(move || capture::read(model.as_deref(), &prompt)).await? {
        let statement = match finding {
            Finding::Statement { text, kind, requested: true, .. } => Statement::new(
                &text,
                kind,
                if kind == Kind::Task { Tier::Temporary } else { Tier::Permanent },
                Source::Request,
            ),
            Finding::Statement { kind, .. }
                if deferred || (settings.capture == Capture::Explicit && kind != Kind::Correction) =>
            {
                continue;
            }
            Finding::Statement { text, kind, sure, .. } => {
                Statement::new(&text, kind, if sure { Tier::Permanent } else { Tier::Temporary }, Source::Prompt)
            }
            Finding::Retraction { text } => {
                drafts.extend(retraction::retract(shared, lane, event, &text).await);
                continue;
            }
            Finding::NewValue { text } => {
                let said = Memory {
                    text: text.as_str().into(),
                    project: event.project,
                    created_at: event.occurred_at,
                    ..Memory::default()
                };
                match closest(shared, lane, &said, |_| settings.dedup_enabled).await? {
                    Some((outdated, Relation::Supersedes)) => {
                        Statement::new(&text, outdated.kind, outdated.tier, Source::Prompt)
                    }
                    _ => continue,
                }
            }
        };
        drafts.extend(learn(&shared.store.views().fold, event, statement));
    }
    drafts.extend(
        deferred.then(|| Draft::local(Payload::PromptDeferred {}, event.project, clock::now()).because(event.id)),
    );
    Ok(drafts)
}

pub async fn from_tool(
    shared: &Shared,
    lane: &Lane,
    position: Position,
    event: &Envelope,
    call: ToolCall,
) -> Result<Vec<Draft>> {
    let statements = match call {
        ToolCall { command: Some(command), .. } => fix::of(shared, position, event, &command)?.into_iter().collect(),
        ToolCall { path: Some(path), detail: Some(document), .. } => {
            let model = shared.model().await;
            lane.run(move || conventions::stated_in(model.as_deref(), &path, &document)).await?
        }
        _ => Vec::new(),
    };
    let views = shared.store.views();
    let reach = views.fold.projects.reach(event.project);
    // Reading a thing again is no news, and must not bring back what the user dismissed.
    let is_new = |statement: &Statement| {
        let mut same =
            views.fold.saying(text::fingerprint(&statement.text)).filter(|record| reach.covers(&record.memory));
        same.all(|record| record.memory.state == retold_schemas::State::Expired && !record.purged)
    };
    Ok(statements.into_iter().filter(is_new).filter_map(|statement| learn(&views.fold, event, statement)).collect())
}

/// The memory that a capture gives rise to, unless the same words were retired after the capture was made.
pub fn learn(fold: &Fold, event: &Envelope, statement: Statement) -> Option<Draft> {
    let statement = statement.checked().ok()?;
    let (fingerprint, reach) = (text::fingerprint(&statement.text), fold.projects.reach(event.project));
    let mut retired = fold.saying(fingerprint).filter(|record| !record.is_active() && reach.covers(&record.memory));
    if retired.any(|record| record.changed_at() > event.occurred_at && record.memory.superseded_by.is_none()) {
        return None;
    }
    let everywhere = statement.source.is_user() && cues::holds_everywhere(&statement.text);
    let (id, scope) = (Id::derive(&[&event.id, &fingerprint]), if everywhere { Scope::User } else { Scope::Project });
    Some(
        Draft::memory(id, statement, scope, event.project, event.occurred_at)
            .because(event.id)
            .in_session(event.session.clone()),
    )
}
