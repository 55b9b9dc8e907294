//! One project with 1,000,000 passages and 100,000 memories. A passage is three sentences of the corpus, and its
//! vector the sum of theirs.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    thread,
    time::Duration,
};

use retold_models::{
    calibration,
    encoder::{dot, unit},
};
use retold_replay::{Layout, Store};
use retold_schemas::{Draft, EventId, Passage, Payload, Position, ProjectId, Role, SessionId, Time};
use retold_search::passage_vectors::PassageVectors;
use retold_system::clock;
use serde_json::json;

use crate::{
    corpus::{CORPUS, SIZE, filled, prompts},
    hooks::{NODE, hook, prompt_hook},
    measure::{Process, compare, timed},
    world::{BINARY, World, files_under, succeeded},
};

const PASSAGES: usize = 1_000_000;
const PER_COMMIT: usize = 5000;
/// The corpus's last sentences are in no passage.
const QUERIES: usize = 20;

pub fn run() {
    let world = filled(100_000, BINARY);
    let project = world.status()["project"]["id"].as_str().unwrap().parse().unwrap();
    world.run(&["stop"]);
    add_passages(&world, project);
    let (milliseconds, _) = timed(|| world.run(&["wait"]));
    println!("  start, fold and keyword index: {:.0} s", milliseconds / 1000.0);
    world.run(&["stop"]);
    world.run(&["wait"]);
    // The memories' indexes are still being built, as while a user types.
    thread::sleep(Duration::from_secs(3));
    prompt_hook(&world, "prompt hook", "");
    let (prompts, text) = (prompts(), world.path("passages.txt"));
    for baseline in [NODE, &["rg", "-ic", "migration.*rollback", text.to_str().unwrap()]] {
        compare(&world, "history QUERY", baseline, 40, |round| {
            timed(|| world.run(&["history", "--", &prompts[round]])).0
        });
    }
    println!("  daemon: {} MiB anonymous", Process::daemon(&world).mebibytes("RssAnon").unwrap());
    for part in ["log", "views", "vectors", "backups"] {
        println!("  {part}: {} MB", bytes_under(&world.store.join(part)) / 1_000_000);
    }
    compare(&world, "SessionStart, daemon down", NODE, 5, |_| {
        world.run(&["stop"]);
        hook(&world, "SessionStart", json!({"source": "startup"})).0
    });
    world.run(&["wait"]);
    hooks_during(&world, &["backup", "../by-hand"], "");
    world.remember(&["The client is Quuxcorp"]);
    hooks_during(&world, &["purge", "--yes"], "Quuxcorp");
}

/// A command that reads or rewrites the whole log.
fn hooks_during(world: &World, command: &[&str], input: &str) {
    let (daemon, prompts, mut times, mut peak) = (Process::daemon(world), prompts(), Vec::new(), None);
    let (whole, ()) = timed(|| {
        thread::scope(|scope| {
            let work = scope.spawn(|| succeeded(world.output(command, input)));
            for prompt in prompts.iter().cycle().take_while(|_| !work.is_finished()) {
                times.push(hook(world, "UserPromptSubmit", json!({"prompt": prompt})).0);
                peak = peak.max(daemon.mebibytes("RssAnon"));
                thread::sleep(Duration::from_millis(200));
            }
        })
    });
    times.sort_by(f64::total_cmp);
    println!(
        "  {} takes {:.0} s and {} MiB anonymous; prompt hooks meanwhile: median {:.0} ms, slowest {:.0} ms",
        command[0],
        whole / 1000.0,
        peak.unwrap(),
        times[times.len() / 2],
        times[times.len() - 1]
    );
}

fn bytes_under(folder: &Path) -> u64 {
    files_under(folder).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// Straight into the log and the vector files. Also reports how many of the true ten nearest the sketches find.
fn add_passages(world: &World, project: ProjectId) {
    let (layout, now, mut rng) = (Layout(world.store.clone()), clock::now(), fastrand::Rng::with_seed(2));
    let mut vectors = PassageVectors::open(&layout.vectors(), calibration::centre()).unwrap();
    let (store, mut plain) =
        (Store::open(layout, now).unwrap(), BufWriter::new(File::create(world.path("passages.txt")).unwrap()));
    let (queries, mut nearest) = (&CORPUS[SIZE - QUERIES..], vec![Vec::<(f32, Position)>::new(); QUERIES]);
    let products: Vec<Vec<f32>> =
        CORPUS.iter().map(|(_, own)| queries.iter().map(|(_, query)| dot(own, query)).collect()).collect();
    for first in (0..PASSAGES).step_by(PER_COMMIT) {
        let (mut drafts, mut rows) = (Vec::new(), Vec::new());
        for number in first..first + PER_COMMIT {
            let parts = [(); 3].map(|()| rng.usize(..SIZE - QUERIES));
            let [a, b, c] = parts.map(|part| &CORPUS[part]);
            let (text, sum) = (
                format!("{} {} {}", a.0, b.0, c.0),
                a.1.iter().zip(&b.1).zip(&c.1).map(|((a, b), c)| a + b + c).collect::<Vec<_>>(),
            );
            let (position, length) = (Position(store.head().0 + 1 + (number - first) as u64), dot(&sum, &sum).sqrt());
            for (query, found) in nearest.iter_mut().enumerate() {
                found.push((parts.iter().map(|part| products[*part][query]).sum::<f32>() / length, position));
            }
            writeln!(plain, "{text}").unwrap();
            let role = if number % 5 == 0 { Role::User } else { Role::Assistant };
            let passage = Passage {
                text,
                role,
                turn: EventId::derive(&[&(number / 5).to_string()]),
                concludes: number % 5 > 2,
                ..Passage::default()
            };
            let at = Time(now.0 - (PASSAGES - number) as i64 * 30_000);
            let draft = Draft::local(Payload::PassageRecorded(passage), Some(project), at)
                .in_session(Some(SessionId::new(&(number / 200).to_string())));
            rows.push((position, draft.id, Some(project), unit(&sum)));
            drafts.push(draft);
        }
        store.commit(drafts.into(), now).unwrap();
        vectors.add(&rows).unwrap();
        for found in &mut nearest {
            found.select_nth_unstable_by(10, |a, b| b.0.total_cmp(&a.0));
            found.truncate(10);
        }
    }
    store.close().unwrap();
    let hits = queries.iter().zip(&nearest).map(|((_, query), exact)| {
        vectors
            .nearest(query, None, None, 10)
            .iter()
            .filter(|(found, _)| exact.iter().any(|(_, position)| position == found))
            .count()
    });
    println!(
        "  recall@10 of the sketches against an exact scan: {:.2}",
        hits.sum::<usize>() as f32 / (10 * QUERIES) as f32
    );
}
