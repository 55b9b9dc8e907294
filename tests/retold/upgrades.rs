use std::fs;

use serde_json::Value;

use crate::world::*;

/// Each released format has a store here, made by that release, beside the export that it must give.
#[test]
fn a_store_and_a_backup_of_format_1_open_whole() {
    let world = World::keywords_only();
    succeeded(
        world.program("tar").args(["xzf", &data("format-1/store.tar.gz"), "-C"]).arg(&world.store).output().unwrap(),
    );
    let restored = world.with_store("restored");
    restored.run(&["backup", "--restore", "--yes", &data("format-1/store.backup")]);
    let parse = |rows: String| rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect::<Vec<Value>>();
    let expected = parse(fs::read_to_string(data("format-1/export.jsonl")).unwrap());
    for store in [&world, &restored] {
        let found = parse(store.run(&["export", "--all-projects"]));
        for memory in &expected {
            let same = found.iter().find(|found| found["id"] == memory["id"]).unwrap();
            memory.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&same[field], value, "{field}"));
        }
        lacks(store.run(&["tail", "--all", "--all-projects"]), "(unreadable)");
        has(store.run(&["replay", "--verify"]), "matches");
    }
    world.run(&["wait"]);
    has(world.run(&["list", "--all-projects"]), "still in the spool");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let world = World::keywords_only();
    world.remember(&["Written by the future"]);
    world.run(&["stop"]);
    world.write("store/FORMAT", "2\n");
    let log = || {
        files_under(&world.path("store/log"))
            .into_iter()
            .map(|path| (path.metadata().unwrap().modified().unwrap(), path))
            .collect::<Vec<_>>()
    };
    let before = log();
    has(world.fails(&["list"]), "upgrade retold");
    assert_eq!(log(), before);
}

#[test]
fn old_and_new_binaries_side_by_side_cause_one_restart() {
    let world = World::keywords_only();
    for n in 0..100 {
        world.with("RETOLD_TEST_VERSION", ["1.9.0", "1.10.0"][n % 2]).say("a", &format!("Remember: fact {n}"));
    }
    assert_eq!(world.known().len(), 100);
    assert_eq!(world.read("store/diagnostics/daemon.log").matches("started").count(), 2);
}
