//! Which sentences of a prompt will still matter in a later conversation?

use std::{ops::Range, sync::LazyLock};

use retold_schemas::Kind;

use super::{
    cues::{self, Asked},
    net::{Ensemble, Input},
    sentences::sentences,
};
use crate::{
    Result,
    model::{Encoding, Model},
};

/// The net's classes are "nothing", "retraction", and then these.
pub const KINDS: [Kind; 6] =
    [Kind::Constraint, Kind::Decision, Kind::Preference, Kind::Correction, Kind::Fact, Kind::Reference];
const KEEP: f32 = 0.5;
const SURE: f32 = 0.8;
const RETRACT: f32 = 0.6;
const MAX_TOKENS: usize = 96;
/// Anything longer or later is almost always pasted, so only a plain request is taken from it.
const MAX_SENTENCE_BYTES: usize = 900;
const MAX_SENTENCES: usize = 24;

static NET: LazyLock<Ensemble> = LazyLock::new(|| Ensemble::from_bytes(include_bytes!("../../weights/capture")));

#[derive(Debug, PartialEq)]
pub enum Finding {
    Statement {
        text: String,
        kind: Kind,
        requested: bool,
        sure: bool,
    },
    Retraction {
        text: String,
    },
    /// Worth keeping only if it outdates a memory.
    NewValue {
        text: String,
    },
}

/// Without a model, only requests to remember are found.
pub fn read(model: Option<&Model>, prompt: &str) -> Result<Vec<Finding>> {
    let inputs = model.map(|model| inputs(model, prompt)).transpose()?.unwrap_or_default();
    Ok(decide(prompt, &inputs.iter().map(|(range, input)| (range.clone(), NET.predict(input))).collect::<Vec<_>>()))
}

pub fn decide(prompt: &str, predictions: &[(Range<usize>, Vec<f32>)]) -> Vec<Finding> {
    let (mut findings, mut heading) = (Vec::new(), None::<(Option<Kind>, usize)>);
    for (number, sentence) in sentences(prompt).into_iter().enumerate() {
        let request = cues::request(&prompt[sentence.range.clone()]);
        // "Remember:" on a line of its own speaks for the next sentence, or for the list below it.
        if request.asked == Asked::Plainly && (request.text.is_empty() || request.text.ends_with([':', '：'])) {
            heading = Some((request.kind, number));
            continue;
        }
        heading = heading.filter(|(_, at)| sentence.is_list_item || number == at + 1);
        let chances = predictions.iter().find(|(range, _)| *range == sentence.range).map(|(_, chances)| chances);
        let lasting = chances.map(|chances| chances[2..].iter().sum::<f32>());
        let requested = heading.is_some()
            || request.asked == Asked::Plainly
            || (request.asked == Asked::Likely && lasting.is_none_or(|chance| chance > 0.15));
        let text = request.text.trim_end_matches([';', '；']).to_owned();
        let retracts =
            chances.is_some_and(|chances| chances[1] > RETRACT || (chances[1] > 0.05 && cues::takes_back(&text)));
        let is_an_order = chances.is_some() && cues::orders_forgetting(&text);
        if requested || (lasting > Some(KEEP) && !is_an_order) {
            let named = request.kind.or(heading.and_then(|(kind, _)| kind));
            let likeliest =
                chances.map(|chances| if requested { requested_kind(chances, &text) } else { likeliest_kind(chances) });
            let kind = named.or(likeliest).unwrap_or_else(|| cues::kind(&text));
            findings.push(Finding::Statement { text, kind, requested, sure: requested || lasting > Some(SURE) });
        } else if retracts || is_an_order {
            findings.push(Finding::Retraction { text });
        } else if chances.is_some() && cues::sets_a_value(&text) {
            findings.push(Finding::NewValue { text });
        }
    }
    findings
}

/// The kind of a text that is to be remembered in any case.
pub fn kind_of(model: Option<&Model>, text: &str) -> Result<Kind> {
    let first = model.map(|model| inputs(model, &retold_schemas::text::line(text, 280))).transpose()?;
    let predicted = first.into_iter().flatten().next().map(|(_, input)| requested_kind(&NET.predict(&input), text));
    Ok(predicted.unwrap_or_else(|| cues::kind(text)))
}

/// "Remember: …" sounds like a reproach, but corrects nothing unless it says what is wrong.
fn requested_kind(chances: &[f32], text: &str) -> Kind {
    match likeliest_kind(chances) {
        Kind::Correction if !cues::negates(text) => Kind::Constraint,
        kind => kind,
    }
}

/// Rules are spread over three classes, so they are weighed together first.
fn likeliest_kind(chances: &[f32]) -> Kind {
    let kinds = || KINDS.into_iter().zip(chances[2..].iter().copied());
    let weight = |rule: bool| kinds().filter(|(kind, _)| kind.is_rule() == rule).map(|(_, chance)| chance).sum::<f32>();
    let group = kinds().filter(|(kind, _)| kind.is_rule() == (weight(true) > weight(false)));
    group.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(Kind::Fact, |(kind, _)| kind)
}

/// For each sentence: its tokens, and those of its neighbours.
pub fn inputs(model: &Model, prompt: &str) -> Result<Vec<(Range<usize>, Input)>> {
    let all = sentences(prompt);
    let near_an_end = |number: usize| number < MAX_SENTENCES * 2 / 3 || all.len() - number <= MAX_SENTENCES / 3;
    let read = all
        .iter()
        .enumerate()
        .filter(|(number, sentence)| near_an_end(*number) && sentence.range.len() <= MAX_SENTENCE_BYTES);
    let ranges: Vec<_> = read.map(|(_, sentence)| sentence.range.clone()).collect();
    let encodings =
        ranges.iter().map(|range| model.encode(&prompt[range.clone()], MAX_TOKENS)).collect::<Result<Vec<_>>>()?;
    let input = |at: usize| {
        let text = &prompt[ranges[at].clone()];
        let before = at.checked_sub(1).map(|before| rows(&encodings[before], &[4], 1.0));
        let after = encodings.get(at + 1).map(|after| rows(after, &[4], -1.0));
        let flags = [at > 0, at + 1 < ranges.len(), cues::is_question(text), text.ends_with([':', '：'])];
        let neighbours = before.into_iter().chain(after).flatten().collect();
        let mut dense: Vec<f32> = encodings[at].vector().iter().map(|value| value * 10.0).collect();
        dense.extend(flags.map(f32::from));
        Input { dense, sets: vec![rows(&encodings[at], &[1, 3, 5], 0.0), neighbours] }
    };
    Ok((0..ranges.len()).map(|at| (ranges[at].clone(), input(at))).collect())
}

fn rows(encoding: &Encoding, layers: &[usize], mark: f32) -> Vec<f32> {
    let row = |token| layers.iter().flat_map(move |layer| encoding.state(*layer, token)).copied().chain([mark * 3.0]);
    (0..encoding.tokens.len()).flat_map(row).collect()
}
