//! Does a newer statement repeat an older one, replace it, or only look like it? Cosine cannot tell, so the net
//! sees each token beside its closest match in the other text.

use std::{collections::HashSet, sync::LazyLock};

use retold_replay::terms::terms;
use retold_schemas::text::is_cjk;
use serde::Deserialize;

use super::{
    cues,
    net::{Ensemble, Input, softmax},
};
use crate::{
    Result,
    model::{Encoding, Model, WIDTH, dot, multiply, unit},
};

const SAME_MATTER: f32 = 0.68;
/// A wrong replacement loses a rule, so it takes more than a merge does.
const REPLACES: f32 = 0.8;
const DOUBTFUL: f32 = 0.45;
/// Below this cosine, no pair is worth a closer look.
pub const CANDIDATE: f32 = 0.62;
/// Nor below this one, if they have no word in common.
const CLOSE: f32 = 0.71;
const MAX_TOKENS: usize = 96;
const LAYER: usize = 4;

static NET: LazyLock<Ensemble> = LazyLock::new(|| Ensemble::from_bytes(include_bytes!("../../weights/pairs")));

/// The first three are the net's classes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Distinct,
    Duplicate,
    Supersedes,
    Unsure,
}

pub struct Side<'a> {
    text: &'a str,
    encoding: Encoding,
}

impl<'a> Side<'a> {
    pub fn new(model: &Model, text: &'a str) -> Result<Self> {
        Ok(Self { text, encoding: model.encode(text, MAX_TOKENS)? })
    }
}

/// The relation, and the chance that the two are about the same matter.
pub fn judge(older: &Side<'_>, newer: &Side<'_>) -> (Relation, f32) {
    let cosine = dot(&older.encoding.vector(), &newer.encoding.vector());
    if cosine < CANDIDATE {
        return (Relation::Distinct, 0.0);
    }
    let chances = NET.predict(&input(older, newer));
    // What the model has not read may be what sets them apart.
    let read_whole = [older, newer].iter().all(|side| side.encoding.tokens.len() < MAX_TOKENS);
    let [old_terms, new_terms] = [older, newer].map(|side| terms(side.text));
    let names_the_old = cues::abandoned(newer.text)
        .map(terms)
        .is_some_and(|old| !old.is_empty() && old.iter().all(|term| old_terms.contains(term)));
    let shares_nothing = !old_terms.iter().any(|term| new_terms.contains(term));
    match decide(&chances) {
        Relation::Distinct | Relation::Unsure if names_the_old && read_whole && !cues::states_a_change(older.text) => {
            (Relation::Supersedes, SAME_MATTER)
        }
        _ if shares_nothing && cosine < CLOSE => (Relation::Distinct, 0.0),
        // Two very short statements about different things look much like two values of one.
        Relation::Supersedes if shares_nothing && chances[2] > chances[1] && !cues::states_a_change(newer.text) => {
            (Relation::Unsure, DOUBTFUL)
        }
        Relation::Duplicate | Relation::Supersedes if !read_whole => (Relation::Unsure, 1.0 - chances[0]),
        relation => (relation, 1.0 - chances[0]),
    }
}

pub fn decide(chances: &[f32]) -> Relation {
    match 1.0 - chances[0] {
        same if same < DOUBTFUL => Relation::Distinct,
        same if same < SAME_MATTER => Relation::Unsure,
        // Taking a change for a repetition could keep the outdated one.
        _ if chances[1] > 2.0 * chances[2] => Relation::Duplicate,
        same if same < REPLACES => Relation::Unsure,
        _ => Relation::Supersedes,
    }
}

pub fn input(older: &Side<'_>, newer: &Side<'_>) -> Input {
    let mut dense = vec![(dot(&older.encoding.vector(), &newer.encoding.vector()) - 0.82) * 12.0];
    let mut sets = Vec::new();
    for (own, other) in [(older, newer), (newer, older)] {
        let (rows, matches) = compared(&own.encoding, &other.encoding);
        let mean = matches.iter().sum::<f32>() / matches.len() as f32;
        let [own_terms, other_terms] = [own, other].map(|side| HashSet::<String>::from_iter(terms(side.text)));
        let alone: Vec<_> = own_terms.difference(&other_terms).collect();
        let flags = [
            cues::states_a_change(own.text),
            cues::negates(own.text),
            cues::adds(own.text),
            own.text.chars().any(is_cjk),
            alone.iter().any(|term| term.contains(|c: char| c.is_ascii_digit())),
            own_terms.intersection(&other_terms).any(|term| term.contains(|c: char| c.is_ascii_digit())),
        ];
        dense.extend(flags.map(|flag| f32::from(flag) * 2.0));
        dense.extend([
            mean,
            matches.iter().copied().fold(f32::MAX, f32::min),
            alone.len() as f32 / own_terms.len().max(1) as f32 * 4.0 - 2.0,
            (alone.len() as f32).ln_1p(),
            (matches.len() as f32).ln() - 2.7,
        ]);
        sets.push(rows);
    }
    Input { dense, sets }
}

/// For each token: its state, how that differs from its counterpart's, and how close the match is.
fn compared(own: &Encoding, other: &Encoding) -> (Vec<f32>, Vec<f32>) {
    let (count, others) = (own.tokens.len(), other.tokens.len());
    let cosines = |layer| {
        let units = |side: &Encoding| {
            (0..side.tokens.len()).flat_map(|token| unit(side.state(layer, token))).collect::<Vec<_>>()
        };
        multiply(&units(own), &units(other), WIDTH)
    };
    let by_layer = [1, LAYER, 6].map(cosines);
    let (mut rows, mut matches) = (Vec::new(), Vec::new());
    for token in 0..count {
        let against = by_layer.each_ref().map(|cosines| &cosines[token * others..][..others]);
        let best = against.map(|cosines| (cosines.iter().copied().fold(0.0, f32::max) - 0.75) * 8.0);
        let attention = softmax(&against[1].iter().map(|cosine| cosine * 25.0).collect::<Vec<_>>());
        let mut difference = own.state(LAYER, token).to_vec();
        for (counterpart, share) in attention.into_iter().enumerate() {
            difference.iter_mut().zip(other.state(LAYER, counterpart)).for_each(|(own, other)| *own -= share * other);
        }
        rows.extend(own.state(LAYER, token).iter().copied().chain(difference));
        let place = token as f32 / count as f32 * 4.0 - 2.0;
        rows.extend(
            best.into_iter()
                .chain([place, f32::from(other.tokens.contains(&own.tokens[token])) * 2.0 - 1.0])
                .map(|value| value * 2.0),
        );
        matches.push(best[1]);
    }
    (rows, matches)
}
