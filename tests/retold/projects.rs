use std::fs;

use crate::world::*;

#[test]
fn folders_that_merely_look_alike_stay_apart() {
    let world = World::keywords_only();
    world.inside("user").git("init -q");
    let folders = ["a/app", "b/app", "x-y", "x/y", "新闻", "暂存", "user", "user/one", "user/two"];
    folders.iter().for_each(|folder| drop(world.inside(folder).remember(&[folder])));
    folders.iter().for_each(|folder| assert_eq!(world.inside(folder).known(), [*folder]));
}

#[test]
fn a_repository_is_one_project_wherever_and_whenever() {
    let world = World::keywords_only();
    world.remember(&["Before git"]);
    world.git("init -q");
    let knows = |place: &World| assert_eq!(place.known(), ["Before git"], "{}", place.folder.display());
    knows(&world.inside("shop/src/deep"));
    world.git("commit -q --allow-empty -m first");
    world.git("worktree add -q ../branch");
    knows(&world.inside("branch"));
    std::os::unix::fs::symlink(world.path("shop"), world.path("link")).unwrap();
    assert_eq!(world.inside("elsewhere").texts(&["list", "--project", "../link"]), ["Before git"]);

    fs::rename(world.path("shop"), world.path("renamed")).unwrap();
    let renamed = world.inside("renamed");
    knows(&renamed);
    renamed.git("remote add origin git@example.com:acme/shop.git");
    knows(&renamed);
    renamed.start("a", "startup");
    for (folder, remote, shares) in
        [("clone", "https://example.com/acme/shop", true), ("fork", "https://example.com/me/shop", false)]
    {
        let other = world.inside(folder);
        other.git("init -q");
        other.git(&format!("remote add origin {remote}"));
        assert_eq!(other.known().len(), usize::from(shares), "{folder}");
    }
    let parent = world.inside("parent");
    parent.git("init -q");
    parent.git("submodule -q add ../renamed part");
    parent.remember(&["Of the parent"]);
    lacks(world.inside("parent/part").known().join(""), "parent");
}

#[test]
fn a_hook_stays_in_the_launch_project_after_a_cd() {
    let world = World::keywords_only();
    world
        .inside("elsewhere")
        .with("CLAUDE_PROJECT_DIR", world.folder.to_str().unwrap())
        .say("a", "Remember: said after cd");
    assert_eq!(world.known(), ["said after cd"]);
}

#[test]
fn projects_can_be_renamed_merged_paused_and_excluded() {
    let (world, said) = (World::keywords_only(), "Remember: heard");
    let old = world.inside("old");
    old.remember(&["--pin", "From the old folder"]);
    old.run(&["project", "rename", "旧项目"]);
    has(world.run(&["project"]), "旧项目");
    world.run(&["project", "merge", "旧项目", "--yes"]);
    world.run(&["project", "pause"]);
    world.say("a", said);
    has(world.start("b", "startup"), "From the old folder");
    world.run(&["project", "exclude"]);
    assert_eq!(world.say("c", said) + &world.start("c", "startup"), "");
    has(world.fails(&["remember", "x"]), "excluded");
    world.run(&["project", "resume"]);
    assert_eq!(world.with("RETOLD_OFF", "1").start("d", "startup") + &world.with("RETOLD_OFF", "1").say("d", said), "");
    assert!(world.events("prompt_submitted").is_empty());
    world.say("e", said);
    assert_eq!(old.known(), ["From the old folder", "heard"]);
}

#[test]
fn an_exclusion_outlasts_a_change_of_the_remote() {
    let world = World::keywords_only();
    ["init -q", "remote add origin git@example.com:acme/shop.git"].iter().for_each(|step| world.git(step));
    world.run(&["project", "exclude"]);
    world.git("remote set-url origin git@example.com:acme/store.git");
    has(world.fails(&["remember", "x"]), "excluded");
    world.git("remote set-url origin git@example.com:acme/shop.git");
    world.run(&["project", "resume"]);
    world.remember(&["x"]);
}
