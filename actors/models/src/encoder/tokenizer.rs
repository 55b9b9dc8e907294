//! Text to tokens. kitoken reads the definition and normalises; its own tables would take four times the memory.

use std::{borrow::Cow, error::Error, hash::BuildHasher, path::Path};

use kitoken::{Configuration, Definition, Model};
use rustc_hash::{FxBuildHasher, FxHashMap};

const UNKNOWN: u32 = 3;
/// In characters.
const LONGEST_PIECE: usize = 16;
/// Less likely than any piece.
const UNKNOWN_SCORE: f32 = -100.0;

pub struct Tokenizer {
    config: Configuration,
    /// Each piece's token and log-likelihood, by the hash of its text.
    pieces: FxHashMap<u64, (u32, f32)>,
}

impl Tokenizer {
    pub fn load(file: &Path) -> Result<Self, Box<dyn Error>> {
        let Definition { model: Model::Unigram { vocab, scores }, config, .. } =
            Definition::from_tokenizers_file(file)?
        else {
            return Err("the tokenizer is of another model".into());
        };
        let pieces = vocab.iter().zip(scores).map(|(piece, score)| (hash(&piece.bytes), (piece.id, score))).collect();
        Ok(Self { config, pieces })
    }

    pub fn tokens(&self, text: &str) -> Vec<u32> {
        if text.is_empty() {
            return Vec::new();
        }
        let mut text = Cow::from(text);
        self.config.normalize(&mut text, 0..usize::MAX);
        let words = self.config.split(&text).into_iter().map(|(start, end)| &text[start..end]);
        let mut tokens = words.flat_map(|word| self.likeliest(word)).collect();
        self.config.process(&mut tokens);
        tokens
    }

    /// Viterbi's search, from the word's end.
    fn likeliest(&self, word: &str) -> Vec<u32> {
        let bounds: Vec<_> = word.char_indices().map(|(at, _)| at).chain([word.len()]).collect();
        let last = bounds.len() - 1;
        // For each character: the score of the rest, its first token, and where that ends.
        let mut best = vec![(0.0, UNKNOWN, last); last + 1];
        for start in (0..last).rev() {
            let known = (start + 1..=last.min(start + LONGEST_PIECE))
                .filter_map(|end| Some((*self.pieces.get(&hash(&word.as_bytes()[bounds[start]..bounds[end]]))?, end)));
            let scored = |((token, score), end): ((u32, f32), usize)| (f64::from(score) + best[end].0, token, end);
            let unknown = scored(((UNKNOWN, UNKNOWN_SCORE), start + 1));
            best[start] = known.map(scored).fold(unknown, |best, other| if other.0 > best.0 { other } else { best });
        }
        let starts = std::iter::successors(Some(0), |start| Some(best[*start].2));
        starts.take_while(|start| *start < last).map(|start| best[start].1).collect()
    }
}

fn hash(piece: &[u8]) -> u64 {
    FxBuildHasher.hash_one(piece)
}
