//! Answers the requests of the CLI, the MCP server and the viewer.

mod change;
mod import;
mod purge;
mod read;
mod remember;
mod review;
pub mod status;
mod undo;
mod upkeep;

use std::sync::Arc;

use retold_replay::fold::{Fold, Record};
use retold_schemas::{Draft, Id, Payload, Place, Stream, encode, limits, protocol::Request, redact, text};

use crate::{Result, clock, inject, shared::Shared, sync, writer};

/// One request, from one place.
struct Caller<'a> {
    shared: &'a Arc<Shared>,
    place: Place,
}

pub async fn answer(shared: &Arc<Shared>, place: Place, request: Request) -> Result<Vec<u8>> {
    let caller = Caller { shared, place };
    Ok(match request {
        Request::Nudge | Request::Inject(_) => encode(&()),
        Request::Hurry => {
            writer::drain().await?;
            encode(&shared.poke())
        }
        Request::Preview { prompt, client } => {
            encode(&inject::preview(shared, &caller.place, checked_query(&prompt)?, client).await)
        }
        Request::Remember(remember) => encode(&caller.remember(remember).await?),
        Request::Search(query) => encode(&caller.search(query).await?),
        Request::List { all, all_projects } => encode(&caller.list(all, all_projects)),
        Request::Show { id } => encode(&caller.story(&id)?),
        Request::Change { ids, change } => encode(&caller.change(&ids, change).await?),
        Request::Undo { id } => encode(&caller.undo(id.as_deref()).await?),
        Request::Review { client } => encode(&caller.review(&client).await?),
        Request::Import(import) => encode(&caller.import(import).await?),
        Request::Capture { captured, dry_run } => {
            encode(&Caller { shared, place: captured.place }.capture(captured.drafts, dry_run).await?)
        }
        Request::Tail(tail) => encode(&caller.tail(tail).await?),
        Request::Status { session, client } => encode(&caller.status(session.as_deref(), client)),
        Request::Projects => encode(&status::projects(&shared.store.views().fold)),
        Request::RenameProject { project, name } => encode(
            &caller.about_project(project, Payload::ProjectRenamed { name: text::line(&redact(&name), 80) }).await?,
        ),
        Request::MergeProjects { project, with } => {
            encode(&caller.about_project(project, Payload::ProjectsMerged { with }).await?)
        }
        Request::Replay { verify, reembed, reextract } => {
            encode(&upkeep::replay(shared, verify, reembed, reextract).await?)
        }
        Request::Purge { target, dry_run } => encode(&purge::purge(shared, target, dry_run).await?),
        Request::Backup { path } => encode(&upkeep::backup(shared, path).await?),
        Request::Doctor { fix } => encode(&upkeep::doctor(shared, fix).await?),
        Request::Sync => encode(&sync::run_now(shared).await?),
        Request::TryProviders { config } => encode(&upkeep::try_providers(shared, &config).await?),
        Request::Stop => encode(&shared.end(Ok(()))),
    })
}

impl Caller<'_> {
    /// Commits on behalf of this place, which thereby becomes known.
    async fn commit(&self, drafts: Vec<Draft>) -> Result<()> {
        let mut all = writer::sighting(&self.shared.store.views().fold.projects, &self.place);
        all.extend(drafts);
        self.shared.commit(all).await.map(drop)
    }

    fn check_not_excluded(&self) -> Result<()> {
        let excluded = self.shared.settings().at(&self.place).is_excluded();
        if excluded {
            Err("this project is excluded from retold; `retold project resume` takes it back in".to_owned().into())
        } else {
            Ok(())
        }
    }

    async fn about_project(&self, project: Id, payload: Payload) -> Result<()> {
        self.shared
            .commit(vec![Draft { stream: Stream::Personal, ..Draft::local(payload, Some(project), clock::now()) }])
            .await
            .map(drop)
    }
}

fn find<'a>(fold: &'a Fold, prefix: &str) -> Result<&'a Record> {
    let (prefix, shown) = (prefix.trim(), text::line(prefix, 40));
    let found: Vec<_> = match prefix.parse() {
        Ok(id) => fold.get(id).into_iter().collect(),
        Err(_) => fold.existing().filter(|record| record.memory.id.starts_with(prefix)).take(2).collect(),
    };
    match found[..] {
        [only] => Ok(only),
        [] => Err(format!("no memory has the id {shown:?}; `retold list --all` shows the ids").into()),
        _ => Err(format!("several ids start with {shown:?}; give more of it").into()),
    }
}

fn checked_query(query: &str) -> Result<String> {
    match query.len() {
        length if length > limits::QUERY => {
            Err(format!("the query is {length} bytes and the limit is {}", limits::QUERY).into())
        }
        _ if query.trim().is_empty() => Err("the query is empty".to_owned().into()),
        _ => Ok(redact(query)),
    }
}
