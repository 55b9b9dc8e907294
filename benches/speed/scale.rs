use std::{fs, os::unix::fs::MetadataExt, thread};

use retold_actors::{home::Home, spool};
use retold_schemas::{Draft, Id, Payload, Place, ProjectId, Prompt, SessionId, ToolCall, protocol::Captured};
use retold_system::clock;
use serde_json::json;

use crate::{
    cluster::Cluster,
    measure::{Process, compare, timed},
    world::{World, files_under},
};

/// A million events through the spool: conversations of 100, one in ten of which leaves an episode and a memory.
pub fn soak() {
    let world = World::keywords_only();
    let (home, place) = (
        Home::at(&world.store, &world.store),
        Place { project: ProjectId::random(), root: "/soak".into(), ..Place::default() },
    );
    println!("     events  resident  descriptors   start    disk");
    for tenth in 1..=10 {
        for (session, is_fruitful) in (0..1000).map(|number| (Id::random(), number % 10 == 0)) {
            let payload = |step| match step {
                0 if is_fruitful => Payload::PromptSubmitted(Prompt {
                    text: format!("Remember: the work of {session} is behind a flag"),
                    ..Prompt::default()
                }),
                99 => Payload::SessionEnded {},
                _ if is_fruitful && step % 20 == 1 => Payload::ToolUsed(ToolCall {
                    tool: "Edit".into(),
                    path: Some(format!("src/{step}.rs")),
                    wrote: true,
                    ..ToolCall::default()
                }),
                _ => Payload::ToolUsed(ToolCall {
                    tool: "Bash".into(),
                    command: Some(format!("grep -rn {} src", Id::random())),
                    ..ToolCall::default()
                }),
            };
            let drafts = (0..100).map(|step| {
                Draft::local(payload(step), Some(place.project), clock::now())
                    .in_session(Some(SessionId::new(&session.to_string())))
            });
            spool::write(&home, &Captured { place: place.clone(), drafts: drafts.collect() }).unwrap();
            if session.0[0] < 16 {
                world.run(&["wait"]);
            }
        }
        world.run(&["wait"]);
        let (daemon, bytes) = (
            Process::daemon(&world),
            files_under(&world.store.join("log"))
                .iter()
                .flat_map(fs::metadata)
                .map(|it| it.blocks() * 512)
                .sum::<u64>(),
        );
        let (resident, descriptors) = (daemon.mebibytes("VmRSS").unwrap(), daemon.descriptors());
        // A copy is started, so that the daemon under test runs through the whole soak.
        let copy = world.with_store("copy");
        world.program("sh").args(["-c", "rm -rf ../copy; cp -a ../store ../copy"]).output().unwrap();
        let (start, _) = timed(|| copy.run(&["list"]));
        copy.run(&["stop"]);
        println!(
            "  {:>9}  {resident:>4} MiB  {descriptors:>11}  {start:>4.0} ms  {:>3} MB",
            tenth * 100_000,
            bytes / 1_000_000
        );
    }
}

/// Needs `PG_BIN`, the folder of PostgreSQL's programs.
pub fn sync() {
    let cluster = Cluster::new();
    let join =
        |world: &World| world.configure(&format!("embedding_provider = 'none'\nsync_url = '{}'", cluster.url("first")));
    let machines: Vec<_> = (0..20).map(|_| World::keywords_only()).collect();
    let note = |name: String| json!({"text": format!("Note {name} about the nightly export and who owns it"), "scope": "user"});
    join(&machines[0]);
    machines[0].run(&["sync"]);
    for (number, machine) in machines.iter().enumerate() {
        machine.import((0..500).map(|row| note(format!("{number}.{row}"))));
    }
    let all_at_once = || {
        thread::scope(|scope| {
            machines.iter().for_each(|machine| drop(scope.spawn(|| (join(machine), machine.run(&["sync"])))))
        })
    };
    let (time, _) = timed(|| [all_at_once(), all_at_once()]);
    assert!(machines.iter().all(|machine| machine.texts(&["list"]).len() == 10_000));
    println!("  20 clients at once, 500 events each, until all have all: {:.1} s", time / 1000.0);
    machines[1..].iter().for_each(|machine| drop(machine.run(&["stop"])));

    let nothing_new =
        |name| compare(&machines[0], name, &["node", "-e", "0"], 30, |_| timed(|| machines[0].run(&["sync"])).0);
    nothing_new("nothing new, after 10,000 events");
    machines[0].import((0..90_000).map(|row| note(row.to_string())));
    machines[0].run(&["sync"]);
    machines[0].run(&["wait"]);
    nothing_new("nothing new, after 100,000 events");
    let new = World::keywords_only();
    join(&new);
    let (time, _) = timed(|| new.run(&["sync"]));
    assert_eq!(new.texts(&["list"]).len(), 100_000);
    println!("  a new machine's first sync of 100,000 events: {:.1} s", time / 1000.0);
}
