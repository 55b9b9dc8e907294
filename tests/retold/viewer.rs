use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Child,
};

use crate::world::*;

pub struct Viewer {
    process: Child,
    pub url: String,
}

impl Viewer {
    pub fn start(world: &World) -> Self {
        let mut process = world.program(BINARY).args(["ui", "--no-open"]).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn the_viewer_wants_its_token_its_host_and_its_origin() {
    let world = World::keywords_only();
    world.remember(&["Visible only with the token"]);
    let viewer = Viewer::start(&world);
    let (host, token) = viewer.url["http://".len()..].split_once('/').unwrap();
    let post = |token: &str, headers: &str| {
        let (mut stream, body, mut reply) = (TcpStream::connect(host).unwrap(), r#"{"name": "list"}"#, String::new());
        write!(
            stream,
            "POST /{token}call HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    };
    has(post(token, &format!("Host: {host}\r\nOrigin: http://{host}")), "Visible only");
    has(post("wrong/", &format!("Host: {host}")), "403");
    has(post(token, "Host: example.com"), "403");
    has(post(token, &format!("Host: {host}\r\nOrigin: http://example.com")), "403");
}
