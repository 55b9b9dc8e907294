//! Does a memory bear on a prompt at all? Ranking is relative, and always has a winner.

use std::sync::LazyLock;

use retold_replay::rank::Ranked;

use super::net::{Ensemble, Input};

/// The best memory is sent above this chance.
const SPEAK: f32 = 0.2;
/// Others join it above this one.
const JOIN: f32 = 0.08;
/// How many of the best-ranked memories are weighed.
pub const CANDIDATES: usize = 16;

static BY_BOTH: LazyLock<Ensemble> = LazyLock::new(|| Ensemble::from_bytes(include_bytes!("../../weights/relevance")));
static BY_KEYWORDS: LazyLock<Ensemble> =
    LazyLock::new(|| Ensemble::from_bytes(include_bytes!("../../weights/keywords")));

pub fn input(ranked: &Ranked<'_>) -> Input {
    Input { dense: ranked.signals.clone(), sets: Vec::new() }
}

pub fn chance(ranked: &Ranked<'_>) -> f32 {
    let net = if ranked.explain.meaning.is_some() { &BY_BOTH } else { &BY_KEYWORDS };
    net.predict(&input(ranked))[1]
}

/// Which of the candidates to send.
pub fn chosen(chances: &[f32]) -> Vec<bool> {
    let best = chances.iter().copied().fold(0.0, f32::max);
    chances.iter().map(|chance| best > SPEAK && *chance > JOIN.max(best / 5.0)).collect()
}
