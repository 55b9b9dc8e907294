//! Does a memory bear on a prompt at all? Ranking is relative, and always has a winner.

use std::sync::LazyLock;

use retold_replay::{
    Space,
    rank::{Meaning, Ranked},
};

use super::net::{Ensemble, Input, Linear};
use crate::model::{Encoding, WIDTH, dot};

/// How many of the best-ranked memories are weighed.
pub const CANDIDATES: usize = 24;
/// The adapter is fitted as a softmax of this sharpness, in which "no memory" has this cosine.
pub const SHARPNESS: f32 = 20.0;
pub const SILENCE: f32 = 0.66;
const LAYERS_READ: [usize; 3] = [0, 2, 4];
/// The length of a [`reading`].
pub const READING: usize = WIDTH * (1 + LAYERS_READ.len());

static ADAPTER: LazyLock<Ensemble> = LazyLock::new(|| Ensemble::from_bytes(include_bytes!("../../weights/adapter")));
static NETS: LazyLock<[Ensemble; 3]> = LazyLock::new(|| {
    [
        &include_bytes!("../../weights/keywords")[..],
        include_bytes!("../../weights/cosine"),
        include_bytes!("../../weights/adapted"),
    ]
    .map(Ensemble::from_bytes)
});

/// What there is to judge by. Each has a net of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    Keywords,
    Cosine,
    Adapted,
}

/// What the adapter sees of a prompt: its vector, then its mean token in earlier layers, which keep more of the words.
pub fn reading(prompt: &Encoding) -> Vec<f32> {
    let means = LAYERS_READ.into_iter().flat_map(|layer| prompt.mean(layer));
    prompt.vector().into_iter().chain(means.map(|value| value * 0.6)).collect()
}

/// For readings laid end to end, each one's vector with the adapter's change added.
pub fn moved(adapter: &Linear, readings: &[f32]) -> Vec<f32> {
    let own = readings.chunks(READING).flat_map(|reading| &reading[..WIDTH]);
    adapter.apply(readings).iter().zip(own).map(|(change, value)| value + change).collect()
}

/// A prompt's vector, moved towards the memories that such prompts need and away from all if it needs none.
/// Only the prompt is changed, so stored vectors stay the model's own. Fitted to the embedded model.
pub struct Adapted<'a> {
    own: &'a [f32],
    moved: Vec<f32>,
}

impl<'a> Adapted<'a> {
    pub fn new(reading: &'a [f32]) -> Self {
        Self::by(&ADAPTER.0[0].0[0], reading)
    }

    pub fn by(adapter: &Linear, reading: &'a [f32]) -> Self {
        Self { own: &reading[..WIDTH], moved: moved(adapter, reading) }
    }

    /// The moved vector's length is part of its verdict, so it is put back after the cosine.
    pub fn meaning(&'a self, space: &'a Space) -> Meaning<'a> {
        Meaning {
            space,
            vector: &self.moved,
            calibration: (dot(&self.moved, &self.moved).sqrt(), 0.0),
            unadapted: Some(self.own),
        }
    }
}

pub fn input(ranked: &Ranked<'_>) -> Input {
    Input { dense: ranked.signals.clone(), sets: Vec::new() }
}

/// For each candidate, the chance that it bears on the query.
pub fn chances(ranked: &[Ranked<'_>], evidence: Evidence) -> Vec<f32> {
    let by_net = ranked.iter().map(|ranked| {
        let evidence = if ranked.explain.meaning.is_some() { evidence } else { Evidence::Keywords };
        NETS[evidence as usize].predict(&input(ranked))[1]
    });
    blended(by_net.collect(), &ranked.iter().map(|ranked| ranked.explain.meaning).collect::<Vec<_>>(), evidence)
}

/// The net is misled by a word shared in another sense, and the adapter is blind to a rare identifier.
pub fn blended(by_net: Vec<f32>, cosines: &[Option<f32>], evidence: Evidence) -> Vec<f32> {
    let odds = |cosine: f32| (SHARPNESS * (cosine.min(2.0) - SILENCE)).exp();
    // Among the best few alone, or a crowd of good matches would share out the softmax and silence each other.
    let total = 1.0 + falling(cosines.iter().flatten().copied()).into_iter().take(6).map(odds).sum::<f32>();
    let blend = |(by_net, cosine): (f32, &Option<f32>)| match cosine.filter(|_| evidence == Evidence::Adapted).map(odds)
    {
        Some(odds) => 0.3 * by_net + 0.7 * odds / total,
        None => by_net,
    };
    by_net.into_iter().zip(cosines).map(blend).collect()
}

/// Which of the candidates to send: none unless the best three together are likely enough, and then those that
/// come near the best.
pub fn chosen(chances: &[f32], evidence: Evidence) -> Vec<bool> {
    let falling = falling(chances.iter().copied());
    let speaks = falling.iter().take(3).sum::<f32>() > if evidence == Evidence::Adapted { 0.34 } else { 0.24 };
    let joins = |chance: f32| {
        chance >= falling[0] / 6.0
            && (chance > 0.3 || falling.get(4).is_none_or(|fifth| chance > *fifth) || chance == falling[0])
    };
    chances.iter().map(|chance| speaks && joins(*chance)).collect()
}

fn falling(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}
