//! The page's private API: a name, its arguments, and the project that it is looking at.

use std::path::Path;

use anyhow::{Context, Result, bail};
use retold_policy::wording::Wording;
use retold_schemas::{
    Memory, ProjectId,
    protocol::{Concern, Excerpt, Hit, Page, Preview, Project, Query, Request, Status, Story},
};
use serde_json::{Value, from_value, json};

use crate::{
    agents::{self, Agent, Claude},
    client::Client,
    project, show,
};

const MOST_MATCHES: usize = 2000;

pub fn answer(own: &Client, mut call: Value) -> Result<Value> {
    if call["name"] == "start" {
        return Ok(json!(own.call::<()>(Request::Hurry)?));
    }
    let client = of_project(own.clone().starting_nothing(), call["project"].as_str().and_then(|id| id.parse().ok()))?;
    let (agent, given) = (Claude.running_in(&client.folder), call["arguments"].take());
    let text = given.as_str().unwrap_or_default().to_owned();
    Ok(match call["name"].as_str().unwrap_or_default() {
        "projects" => json!(client.call::<Vec<Project>>(Request::Projects)?),
        "status" => json!(client.call::<Status>(Request::Status { session: None, client: None })?),
        "is_connected" => json!(agents::all().any(|agent| agent.hooks().is_ok_and(|how| how.is_some()))),
        "list" => list(
            &client,
            from_value::<Option<Query>>(given)?.unwrap_or(Query { limit: usize::MAX, ..Query::default() }),
        )?,
        "why" => {
            let story: Story = client.call(Request::Show { id: text })?;
            let mut shown = show::story_json(&story);
            shown["can_undo"] = story.can_undo.into();
            shown
        }
        "review" => json!(client.call::<Vec<Concern>>(Request::Review { client: agent })?),
        "preview" => preview(&client, text)?,
        "history" => json!(client.call::<Vec<Excerpt>>(Request::History(from_value(given)?))?),
        "conversation" => conversation(&client, text)?,
        "remember" => json!(show::remembered(&client.remember(&text)?)),
        "undo" => {
            let undo = |id| client.call::<Vec<Memory>>(Request::Undo { id: Some(id) });
            json!(from_value::<Vec<String>>(given)?.into_iter().map(undo).collect::<Result<Vec<_>>>()?.concat())
        }
        "change" => {
            let (ids, change) = from_value(given)?;
            json!(client.call::<Vec<Memory>>(Request::Change { ids, change })?)
        }
        "tail" => {
            let page: Page = client.call(Request::Tail(from_value(given)?))?;
            json!({"through": page.through, "events": page.events.iter().map(show::event_json).collect::<Value>()})
        }
        _ => bail!("no such call"),
    })
}

fn of_project(client: Client, id: Option<ProjectId>) -> Result<Client> {
    let Some(id) = id.filter(|id| *id != client.place.project) else { return Ok(client) };
    let known = client.call::<Vec<Project>>(Request::Projects)?.into_iter().find(|project| project.id == id);
    Ok(client.in_place(
        known.and_then(|mut project| project.places.pop()).context("that project has no folder on this machine")?,
    ))
}

/// The first so many that match, and how many do.
fn list(client: &Client, query: Query) -> Result<Value> {
    let (total, memories): (usize, Vec<Memory>) = if query.text.trim().is_empty() {
        client.call(Request::Browse(query))?
    } else {
        let shown = query.limit;
        let hits: Vec<Hit> = client.call(Request::Search(Query { limit: MOST_MATCHES, ..query }))?;
        (hits.len(), hits.into_iter().take(shown).map(|hit| hit.memory).collect())
    };
    Ok(json!({"total": total, "memories": memories}))
}

fn conversation(client: &Client, id: String) -> Result<Value> {
    let passages: Vec<Excerpt> = client.call(Request::Around { id, reach: MOST_MATCHES })?;
    Ok(json!({"resume": passages.first().and_then(show::history::resume_command), "passages": passages}))
}

/// Each candidate with what became of it.
fn preview(client: &Client, prompt: String) -> Result<Value> {
    let (agent, branch) = (Claude.running_in(&client.folder), project::branch(&client.folder));
    let files = Claude.loaded(&agent, Path::new(&client.place.root));
    let files: Vec<_> = files.into_iter().map(|(path, text)| (path, Wording::of(&[text]))).collect();
    let Preview { context, tokens, candidates } = client.call(Request::Preview { prompt, branch, client: agent })?;
    let fate = |(hit, is_sent): (Hit, bool)| {
        let loaded = files
            .iter()
            .find(|(path, wording)| hit.memory.source_ref.as_ref() == Some(path) || wording.says(&hit.memory.text));
        let fate = match loaded {
            _ if is_sent => "sent".into(),
            Some((path, _)) => format!("already in {}", path.rsplit('/').next().unwrap_or_default()),
            None if hit.explain.relevance < 0.3 => "not relevant enough".into(),
            None => "no room, or a like one is sent".to_owned(),
        };
        (hit, fate)
    };
    Ok(
        json!({"context": context, "tokens": tokens, "candidates": candidates.into_iter().map(fate).collect::<Vec<_>>()}),
    )
}
