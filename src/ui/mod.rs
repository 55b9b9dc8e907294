//! `retold ui`: the viewer's server. It listens on loopback only while the command runs, and every address
//! begins with a random token.

use std::{io::Cursor, process, thread};

use anyhow::{Result, anyhow, bail};
use retold_schemas::{
    Id, Memory, limits,
    protocol::{Concern, Hit, Page, Preview, Project, Request, Status},
};
use serde_json::{Value, json};
use tiny_http::{Header, Method, Response, Server};

use crate::{claude, client::Client, input, show};

const HEADERS: [(&str, &str); 4] = [
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
];

struct Viewer {
    client: Client,
    port: u16,
    token: Id,
}

pub fn serve(client: Client, port: u16, open: bool) -> Result<()> {
    let server = Server::http(("127.0.0.1", port))
        .map_err(|error| anyhow!("cannot listen on port {port}: {error}; choose another with --port"))?;
    let viewer = Viewer {
        client,
        port: server.server_addr().to_ip().map_or(port, |address| address.port()),
        token: Id::random(),
    };
    let address = format!("http://127.0.0.1:{}/{}/", viewer.port, viewer.token);
    println!("{address}");
    eprintln!("Press Ctrl-C to stop.");
    // Through a private file, since other users can read a command's arguments, and so the token.
    let launcher = tempfile::Builder::new().prefix("viewer-").suffix(".html").tempfile()?;
    if open {
        std::fs::write(&launcher, format!("<meta http-equiv=refresh content=\"0;url={address}\">"))?;
        let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
        process::Command::new(opener)
            .arg(launcher.path())
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::null())
            .spawn()
            .ok();
    }
    let mut launcher = Some(launcher).filter(|_| open);
    thread::scope(|scope| {
        for mut request in server.incoming_requests() {
            let viewer = &viewer;
            drop(launcher.take());
            scope.spawn(move || {
                let response = viewer.respond(&mut request);
                request.respond(response).ok();
            });
        }
    });
    Ok(())
}

impl Viewer {
    fn respond(&self, request: &mut tiny_http::Request) -> Response<Cursor<Vec<u8>>> {
        let header = |name: &'static str| {
            request.headers().iter().find(|header| header.field.equiv(name)).map(|header| header.value.to_string())
        };
        let is_ours =
            |host: &str| ["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port));
        let from_our_page = header("Origin").is_none_or(|origin| origin.strip_prefix("http://").is_some_and(is_ours));
        let path = request
            .url()
            .strip_prefix(&format!("/{}/", self.token))
            .filter(|_| header("Host").is_some_and(|host| is_ours(&host)) && from_our_page);
        let (status, kind, body) = match (request.method(), path) {
            (_, None) => (403, "text/plain", "Open the address that `retold ui` printed.".into()),
            (Method::Get, Some("")) => (200, "text/html", include_str!("index.html").into()),
            (Method::Get, Some("app.js")) => (200, "text/javascript", include_str!("app.js").into()),
            (Method::Get, Some("parts.js")) => (200, "text/javascript", include_str!("parts.js").into()),
            (Method::Get, Some("memories.js")) => (200, "text/javascript", include_str!("memories.js").into()),
            (Method::Get, Some("activity.js")) => (200, "text/javascript", include_str!("activity.js").into()),
            (Method::Get, Some("style.css")) => (200, "text/css", include_str!("style.css").into()),
            (Method::Post, Some("call")) => match input::all_text(request.as_reader(), limits::MCP_MESSAGE)
                .and_then(|text| self.call(input::json(&text)?))
            {
                Ok(answer) => (200, "application/json", answer.to_string()),
                Err(error) => (400, "text/plain", format!("{error:#}")),
            },
            _ => (404, "text/plain", "Not found.".to_owned()),
        };
        let kind = format!("{kind}; charset=utf-8");
        let headers = HEADERS
            .into_iter()
            .chain([("Content-Type", kind.as_str())])
            .filter_map(|(name, value)| Header::from_bytes(name, value).ok());
        headers.fold(Response::from_string(body).with_status_code(status), Response::with_header)
    }

    /// The page's private API: a name, its arguments, and the project that it is looking at.
    fn call(&self, mut call: Value) -> Result<Value> {
        let projects = || self.client.call::<Vec<Project>>(Request::Projects);
        let client = match call["project"]
            .as_str()
            .and_then(|id| id.parse::<Id>().ok())
            .filter(|id| *id != self.client.place.project)
        {
            Some(id) => {
                let known = projects()?
                    .into_iter()
                    .find(|project| project.id == id)
                    .and_then(|mut project| project.places.pop());
                let place = known.ok_or_else(|| anyhow!("that project has no folder on this machine"))?;
                Client { folder: place.root.clone().into(), place, ..self.client.clone() }
            }
            None => self.client.clone(),
        };
        let (agent, given) = (claude::running_in(&client), call["arguments"].take());
        let text = given.as_str().unwrap_or_default().to_owned();
        Ok(match call["name"].as_str().unwrap_or_default() {
            "projects" => json!(projects()?),
            "status" => json!(client.call::<Status>(Request::Status { session: None, client: Some(agent) })?),
            "list" => json!(client.list(true, false)?),
            "search" => json!(client.call::<Vec<Hit>>(Request::Search(serde_json::from_value(given)?))?),
            "why" => show::story_json(&client.call(Request::Show { id: text })?),
            "review" => json!(client.call::<Vec<Concern>>(Request::Review { client: agent })?),
            "preview" => json!(client.call::<Preview>(Request::Preview { prompt: text, client: agent })?),
            "undo" => json!(client.call::<Vec<Memory>>(Request::Undo { id: Some(text) })?),
            "remember" => json!(show::remembered(&client.remember(&text)?)),
            "change" => {
                let (id, change) = serde_json::from_value(given)?;
                json!(client.call::<Vec<Memory>>(Request::Change { ids: vec![id], change })?)
            }
            "tail" => {
                let page: Page = client.call(Request::Tail(serde_json::from_value(given)?))?;
                json!({"through": page.through, "events": page.events.iter().map(show::event_json).collect::<Value>()})
            }
            _ => bail!("no such call"),
        })
    }
}
