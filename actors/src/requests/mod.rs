//! Hands each request of the CLI, the MCP server and the viewer to the desk that answers it.

mod changes;
mod readings;
mod status;
mod upkeep;

use retold_policy::commands::checked_query;
use retold_schemas::{
    Payload, Place, encode,
    protocol::{Query, Request},
    redact, text,
};

pub use self::{changes::Changes, readings::Readings, status::Reporter, upkeep::Upkeep};
use crate::{Result, injector::Injector, sync::Syncer};

pub struct Desks {
    pub changes: Changes,
    pub readings: Readings,
    pub reporter: Reporter,
    pub upkeep: Upkeep,
    pub injector: Injector,
    pub syncer: Syncer,
}

impl Desks {
    pub async fn answer(&self, place: &Place, request: Request) -> Result<Vec<u8>> {
        let Self { changes, readings, reporter, upkeep, injector, syncer } = self;
        Ok(match request {
            Request::Nudge | Request::Inject(_) => encode(&()),
            Request::Preview { prompt, branch, client } => {
                let prompt = if prompt.is_empty() { prompt } else { checked_query(&prompt)? };
                encode(&injector.preview(place, prompt, branch, client).await)
            }
            Request::Remember(remember) => encode(&changes.remember(place, remember).await?),
            Request::Change { ids, change } => encode(&changes.change(place, &ids, change).await?),
            Request::Undo { id } => encode(&changes.undo(place, id.as_deref()).await?),
            Request::Rejudge { all_projects, dry_run } => encode(&changes.rejudge(place, all_projects, dry_run).await?),
            Request::Import(import) => encode(&changes.import(place, import).await?),
            Request::Capture { captured, dry_run } => encode(&changes.capture(captured, dry_run).await?),
            Request::RenameProject { project, name } => {
                let name = text::line(&redact(&name), 80);
                encode(&changes.about_project(project, Payload::ProjectRenamed { name }).await?)
            }
            Request::MergeProjects { project, with } => {
                encode(&changes.about_project(project, Payload::ProjectsMerged { with }).await?)
            }
            Request::Search(query) => encode(&readings.search(place, query).await?),
            Request::List { all, all_projects } => {
                encode(&readings.list(place, &Query { all, all_projects, limit: usize::MAX, ..Query::default() }).1)
            }
            Request::Browse(query) => encode(&readings.list(place, &query)),
            Request::History(query) => encode(&readings.history(place, query).await?),
            Request::Around { id, reach } => encode(&readings.around(id, reach).await?),
            Request::Show { id } => encode(&readings.story(&id)?),
            Request::Review { client } => encode(&readings.review(place, &client).await?),
            Request::Tail(tail) => encode(&readings.tail(place, tail).await?),
            Request::Status { session, client } => {
                let rules_left_out = client.map_or(0, |client| injector.rules_left_out(place, client));
                let status = reporter.status(place, session.as_ref());
                encode(&retold_schemas::protocol::Status {
                    rules_left_out,
                    sync: syncer.status(),
                    replayed: upkeep.replayed(),
                    ..status
                })
            }
            Request::FormerPlace { folder } => encode(&reporter.former_place(&folder)),
            Request::Projects => encode(&reporter.projects()),
            Request::Hurry => encode(&upkeep.hurry().await?),
            Request::Replay { verify, reembed, reextract } => encode(&upkeep.replay(verify, reembed, reextract).await?),
            Request::Purge { target, dry_run } => encode(&upkeep.purge(target, dry_run).await?),
            Request::Backup { path } => encode(&upkeep.backup(path).await?),
            Request::Doctor { fix } => encode(&upkeep.doctor(fix).await?),
            Request::TryProviders { config } => encode(&upkeep.try_providers(&config).await?),
            Request::Stop => encode(&upkeep.stop()),
            Request::Sync => encode(&syncer.run_now(changes.note(place)).await?),
        })
    }
}
