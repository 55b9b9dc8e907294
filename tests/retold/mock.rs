//! A scripted HTTP server on loopback.

use std::{
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

#[derive(Clone)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: String,
    pub body: Value,
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    server: Arc<tiny_http::Server>,
}

impl Mock {
    pub fn new(mut answer: impl FnMut(&Seen) -> (u16, Value) + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let mock =
            Self { url: format!("http://{}", server.server_addr()), seen: Arc::default(), server: server.clone() };
        let log = mock.seen.clone();
        thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let headers = request.headers().iter().map(|header| format!("{header}\n")).collect();
                let seen = Seen { method: request.method().to_string(), path: request.url().into(), headers, body };
                let (status, reply) = answer(&seen);
                log.lock().unwrap().push(seen);
                request.respond(tiny_http::Response::from_string(reply.to_string()).with_status_code(status)).ok();
            }
        });
        mock
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn everything_received(&self) -> String {
        self.seen().iter().map(|seen| format!("{}{}", seen.headers, seen.body)).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
