//! Does a memory bear on a prompt at all? Ranking is relative, and always has a winner.

use std::sync::LazyLock;

use retold_policy::send::relevance::{Evidence, blended};
use retold_search::{
    Space,
    rank::{Meaning, Ranked},
};

use crate::{
    Result,
    encoder::{Encoding, Model, Tensors, Tuned, WIDTH, dot},
    net::{Ensemble, Input, Linear},
    spec::QUERY_TOKENS,
};

const LAYERS_READ: [usize; 3] = [0, 2, 4];
/// The length of a [`reading`].
pub const READING: usize = WIDTH * (1 + LAYERS_READ.len());

static ADAPTER: LazyLock<Ensemble> = LazyLock::new(|| Ensemble::from_bytes(include_bytes!("../weights/adapter")));
static NEEDS: LazyLock<Tuned> = LazyLock::new(|| {
    Tensors::built_in(include_bytes!("../weights/needs")).and_then(|it| Tuned::load(&it)).expect("they are built in")
});
static NETS: LazyLock<[Ensemble; 3]> = LazyLock::new(|| {
    [
        &include_bytes!("../weights/keywords")[..],
        include_bytes!("../weights/cosine"),
        include_bytes!("../weights/adapted"),
    ]
    .map(Ensemble::from_bytes)
});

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
#[derive(Clone)]
pub struct Adapted {
    pub own: Vec<f32>,
    moved: Vec<f32>,
}

impl Adapted {
    /// Halfway between two judges: the linear adapter ranks better, and the tuned encoder knows better when to be silent.
    pub fn new(model: &Model, prompt: &str) -> Result<Self> {
        let skim = |tuned| model.skim(prompt, QUERY_TOKENS, tuned);
        let (plain, tuned) = rayon::join(|| skim(None), || skim(Some(&NEEDS)));
        let (mut adapted, direction) = (Self::by(&ADAPTER.0[0].0[0], &reading(&plain?)), tuned?.vector());
        let length = 1.0 + NEEDS.head.apply(&direction)[0];
        adapted.moved.iter_mut().zip(direction).for_each(|(own, other)| *own = own.midpoint(length * other));
        Ok(adapted)
    }

    /// By a linear adapter alone.
    pub fn by(adapter: &Linear, reading: &[f32]) -> Self {
        Self { own: reading[..WIDTH].into(), moved: moved(adapter, reading) }
    }

    /// The moved vector's length is part of its verdict, so it is put back after the cosine.
    pub fn meaning<'a>(&'a self, space: &'a Space) -> Meaning<'a> {
        Meaning {
            space,
            vector: &self.moved,
            calibration: (dot(&self.moved, &self.moved).sqrt(), 0.0),
            unadapted: Some(&self.own),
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
