//! `cargo bench` measures whole processes beside their baselines; `docs/performance.md` has the method.
//! The long ones run only when named, as in `cargo bench -- large`.
#![allow(clippy::unwrap_used)]

mod backlog;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/retold/services/cluster.rs"]
mod cluster;
mod corpus;
mod hooks;
mod kills;
mod large;
mod measure;
mod scale;
mod trees;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/retold/world.rs"]
mod world;

fn main() {
    let mut wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if wanted.is_empty() {
        wanted = ["hooks", "embedding"].map(String::from).into();
    }
    for name in wanted {
        println!("\n{name}");
        match name.as_str() {
            "hooks" => hooks::at_ten_thousand(),
            "large" => large::run(),
            "trees" => trees::run(),
            "kills" => kills::run(),
            "soak" => scale::soak(),
            "sync" => scale::sync(),
            "transcripts" => backlog::transcripts(),
            "embedding" => backlog::embedding(),
            _ => panic!("there is no such benchmark"),
        }
    }
}
