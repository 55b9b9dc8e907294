//! Sentences with their real vectors, and stores filled from them.

use std::{collections::HashSet, fs, path::Path, sync::LazyLock, thread};

use retold_models::encoder::{Model, NAME, WIDTH};
use retold_replay::Layout;
use retold_schemas::{decode, encode, text};
use serde_json::{Value, json};

use crate::{
    measure::Process,
    world::{World, files_under, models},
};

pub const SIZE: usize = 20_200;

/// Distinct sentences of the training data. Their vectors are kept between runs.
pub static CORPUS: LazyLock<Vec<(String, Vec<f32>)>> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("corpus");
    if let Some(corpus) = fs::read(&cache).ok().and_then(|bytes| decode(&bytes).ok()) {
        return corpus;
    }
    let mut files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("actors/models/training"));
    files.sort();
    let (rows, mut seen): (String, _) =
        (files.iter().map(|file| fs::read_to_string(file).unwrap()).collect(), HashSet::new());
    let cells = rows.lines().flat_map(|row| row.split('\t').skip(1));
    let mut texts: Vec<_> = cells.map(|cell| retold_schemas::redact(&cell.replace(['⟦', '⟧'], ""))).collect();
    texts.retain(|text| {
        (25..160).contains(&text.len())
            && (text.contains(' ') || !text.is_ascii())
            && seen.insert(text::fingerprint(text))
    });
    fastrand::Rng::with_seed(0).shuffle(&mut texts);
    let model = Model::load(&models().join(NAME)).unwrap();
    let embed =
        |texts: &[String]| texts.iter().map(|text| (text.clone(), model.embed(text, 256).unwrap())).collect::<Vec<_>>();
    let (first, second) = texts[..SIZE].split_at(SIZE / 2);
    let corpus = thread::scope(|scope| {
        let other = scope.spawn(|| embed(second));
        [embed(first), other.join().unwrap()].concat()
    });
    fs::write(cache, encode(&corpus)).unwrap();
    corpus
});

/// A project of this many memories, with the real deadlines. Past the corpus, a memory is one of its sentences
/// with a number, and its vector a blend of two.
pub fn filled(size: usize, binary: &str) -> World {
    let (mut world, mut rng) =
        (World::without_model().with("RETOLD_MODELS", models().to_str().unwrap()), fastrand::Rng::with_seed(1));
    world.binary = binary.into();
    world.run(&["wait"]);
    world.run(&["stop"]);
    let mut memory = |number: usize| {
        let ((text, vector), (_, other)) = (&CORPUS[number % SIZE], &CORPUS[rng.usize(..SIZE)]);
        if number < SIZE {
            (text.clone(), vector.clone())
        } else {
            (format!("{text} #{number}"), vector.iter().zip(other).map(|(a, b)| a + 0.6 * b).collect())
        }
    };
    let (texts, vectors): (Vec<_>, Vec<_>) = (0..size).map(&mut memory).unzip();
    let keyed: Vec<_> = texts.iter().map(|text| text::fingerprint(text)).zip(vectors).collect();
    Layout(world.store.clone()).space("embedded", WIDTH).unwrap().add(&keyed).unwrap();
    let world = world.with("RETOLD_TEST_PATIENCE", "1");
    world.import(
        texts
            .iter()
            .enumerate()
            .map(|(number, text)| json!({"text": text, "kind": if number < 30 { "constraint" } else { "fact" }})),
    );
    world.run(&["wait"]);
    println!("  daemon: {} MiB resident just after the import", Process::daemon(&world).mebibytes("VmRSS").unwrap());
    world.run(&["stop"]);
    world.run(&["wait"]);
    world
}

pub fn prompts() -> Vec<String> {
    let prompt = |row| serde_json::from_str::<Value>(row).unwrap()["query"].as_str().unwrap().to_owned();
    include_str!("../coding/queries.jsonl").lines().map(prompt).collect()
}
