//! The embedded model, granite-embedding-107m-multilingual: an XLM-RoBERTa encoder run in process.

mod download;
mod layer;
mod linear;
mod tensors;
mod tokenizer;

use std::{io, path::Path};

pub use download::{download, is_present, verify};
pub use layer::{dot, multiply};
pub use tensors::Tensors;

use crate::{Error, Result, net};
use layer::{Layer, Norm, Tuning};
use tokenizer::Tokenizer;

pub const NAME: &str = "granite-embedding-107m-multilingual";
pub const WIDTH: usize = 384;
pub const LAYERS: usize = 6;
const START: u32 = 0;
const END: u32 = 2;
const FIRST_POSITION: usize = 2;

pub struct Model {
    tokenizer: Tokenizer,
    /// Stays open: the word table is nine tenths of the model, and is read a row at a time.
    tensors: Tensors,
    /// With the one token type already added.
    positions: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

/// The model fitted to one task: a small change to each layer, and a map of a token's last state.
pub struct Tuned {
    layers: Vec<Tuning>,
    pub head: net::Linear,
}

impl Tuned {
    pub fn load(tensors: &Tensors) -> io::Result<Self> {
        Ok(Self {
            layers: (0..LAYERS).map(|layer| Tuning::load(tensors, layer)).collect::<io::Result<_>>()?,
            head: net::Linear { weights: tensors.whole("head.weight")?, bias: tensors.whole("head.bias")? },
        })
    }
}

/// All that the model makes of a text.
pub struct Encoding {
    pub tokens: Vec<u32>,
    /// The tokens' vectors before the first layer and after each.
    states: Vec<Vec<f32>>,
}

impl Encoding {
    pub fn vector(&self) -> Vec<f32> {
        unit(&self.states[LAYERS][..WIDTH])
    }

    /// The direction of the mean token, the two markers aside.
    pub fn mean(&self, layer: usize) -> Vec<f32> {
        let words = 1..(self.tokens.len() - 1).max(2);
        let sum = |column: usize| words.clone().map(|token| self.state(layer, token)[column]).sum();
        unit(&(0..WIDTH).map(sum).collect::<Vec<f32>>())
    }

    pub fn state(&self, layer: usize, token: usize) -> &[f32] {
        &self.states[layer][token * WIDTH..][..WIDTH]
    }
}

impl Model {
    pub fn load(folder: &Path) -> Result<Self> {
        let load = || -> Result<Self, Box<dyn std::error::Error>> {
            let tokenizer = Tokenizer::load(&folder.join("tokenizer.json"))?;
            let tensors = Tensors::open(&folder.join("model.safetensors"))?;
            let token_type = tensors.read("embeddings.token_type_embeddings.weight", 0..WIDTH)?;
            let mut positions = tensors.read("embeddings.position_embeddings.weight", 0..514 * WIDTH)?;
            positions.iter_mut().zip(token_type.iter().cycle()).for_each(|(position, kind)| *position += kind);
            let norm = Norm::load(&tensors, "embeddings.LayerNorm")?;
            let layers = (0..LAYERS).map(|number| Layer::load(&tensors, number)).collect::<Result<_, _>>()?;
            Ok(Self { tokenizer, tensors, positions, norm, layers })
        };
        load().map_err(|cause| Error::Unloadable { folder: folder.into(), cause: cause.to_string() })
    }

    /// Cut to `limit` tokens, the two markers included.
    pub fn tokenize(&self, text: &str, limit: usize) -> Vec<u32> {
        let limit = limit.min(512);
        marked(self.words(&text[..text.floor_char_boundary(limit * 12)]).into_iter().take(limit - 2))
    }

    /// The tokens of a text, without markers.
    pub fn words(&self, text: &str) -> Vec<u32> {
        self.tokenizer.tokens(text)
    }

    /// The last state of the start marker and of each word.
    pub fn tuned(&self, words: &[u32], tuned: &Tuned) -> Result<Vec<f32>> {
        Ok(self.run(marked(words.iter().copied()), Some(tuned), usize::MAX)?.states.swap_remove(LAYERS))
    }

    /// The text's unit vector.
    pub fn embed(&self, text: &str, limit: usize) -> Result<Vec<f32>> {
        Ok(self.skim(text, limit, None)?.vector())
    }

    pub fn encode(&self, text: &str, limit: usize) -> Result<Encoding> {
        self.run(self.tokenize(text, limit), None, usize::MAX)
    }

    /// Quicker, as the last layer skips all tokens but the first, whose state is the vector.
    pub fn skim(&self, text: &str, limit: usize, tuned: Option<&Tuned>) -> Result<Encoding> {
        self.run(self.tokenize(text, limit), tuned, 1)
    }

    fn run(&self, tokens: Vec<u32>, tuned: Option<&Tuned>, wanted_at_last: usize) -> Result<Encoding> {
        let mut states = vec![self.input(&tokens)?];
        for (number, layer) in self.layers.iter().enumerate() {
            let wanted = if number + 1 == LAYERS { wanted_at_last.min(tokens.len()) } else { tokens.len() };
            states.push(layer.forward(&states[number], wanted, tuned.map(|tuned| &tuned.layers[number])));
        }
        Ok(Encoding { tokens, states })
    }

    /// A word's direction in the word table, where alternatives to each other lie close.
    pub fn word_vector(&self, word: &str) -> Result<Vec<f32>> {
        let rows = self.rows(&self.words(word))?;
        Ok(unit(&(0..WIDTH).map(|column| rows.iter().skip(column).step_by(WIDTH).sum()).collect::<Vec<f32>>()))
    }

    fn input(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let mut state = self.rows(tokens)?;
        self.norm.add_and_apply(&mut state, &self.positions[FIRST_POSITION * WIDTH..]);
        Ok(state)
    }

    fn rows(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let mut state = Vec::with_capacity(tokens.len() * WIDTH);
        for start in tokens.iter().map(|token| *token as usize * WIDTH) {
            let word = self.tensors.read("embeddings.word_embeddings.weight", start..start + WIDTH);
            state.extend(word.map_err(|error| Error::Unavailable(format!("cannot read the model: {error}")))?);
        }
        Ok(state)
    }
}

fn marked(words: impl Iterator<Item = u32>) -> Vec<u32> {
    [START].into_iter().chain(words).chain([END]).collect()
}

pub fn unit(vector: &[f32]) -> Vec<f32> {
    let norm = dot(vector, vector).sqrt();
    vector.iter().map(|value| value / norm).collect()
}
