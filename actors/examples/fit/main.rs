//! Refits the classifiers from `training/` and writes `weights/`.
//!
//!     cargo run --release --example fit -- MODEL_FOLDER [capture] [pairs] [relevance]
//!
//! Each is first fitted without a fifth of its data and scored on that fifth, then fitted on all of it.

mod adapter;
mod capture;
mod pairs;
mod relevance;
mod train;

use std::{fs, path::Path};

use retold_actors::{classify::net::Ensemble, model::Model};

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (folder, wanted) = arguments.split_first().ok_or("name the folder of the embedded model")?;
    let model = Model::load(Path::new(folder))?;
    let fits =
        [("capture", capture::fit as fn(&Model) -> Result), ("pairs", pairs::fit), ("relevance", relevance::fit)];
    let mut chosen =
        fits.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name));
    chosen.try_for_each(|(_, fit)| fit(&model))
}

/// The rows of each file of one task.
fn tables(task: &str) -> Result<Vec<Vec<Vec<String>>>> {
    let row = |line: &str| line.split('\t').map(|cell| cell.replace("\\n", "\n")).collect();
    let files = retold_replay::files::entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("training").join(task));
    files.iter().map(|file| Ok(fs::read_to_string(file)?.lines().map(row).collect())).collect()
}

/// In blocks, because neighbouring rows are often near twins.
fn is_held_out(row: usize) -> bool {
    (row / 20).is_multiple_of(5)
}

fn save(name: &str, ensemble: &Ensemble) -> Result {
    write(name, &ensemble.to_bytes())
}

fn write(name: &str, bytes: &[u8]) -> Result {
    Ok(fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("weights").join(name), bytes)?)
}

fn share(outcomes: impl Iterator<Item = bool>) -> f32 {
    let (yes, all) = outcomes.fold((0, 0), |(yes, all), outcome| (yes + u32::from(outcome), all + 1));
    yes as f32 / all as f32
}
