//! Which passages answer a question, and which are worth sending unasked.

use std::collections::HashSet;

use retold_fold::{Fold, Record};
use retold_schemas::{
    Envelope, EventId, Kind, Passage, Payload, Position, Role, Time, TimeZone,
    protocol::{Excerpt, Occasion},
    text,
};
use retold_search::terms::terms;

use super::{
    cutting::is_narration,
    summing::{excerpt, states_a_finding},
};

/// Taken from each index.
pub const CANDIDATES: usize = 40;
/// The turns of so many of the best prompts are candidates as a whole, since an answer may share no word with its question.
pub const TURNS: usize = 3;
const SENT: usize = 2;

// Chosen on real conversations; `docs/quality.md` has the figures.
const KEYWORD_SHARE: f32 = 0.4;
const TURN_SHARE: f32 = 0.5;
const CONVERSATION_SHARE: f32 = 0.3;
/// Hardly any two texts are further apart.
const UNRELATED: f32 = 0.4;
/// The cosine at which a passage plainly bears on a prompt, and at which it may go along with one that does.
const BEARS: f32 = 0.725;
const MAY_BEAR: f32 = 0.675;
/// A query of less weight must match more closely.
const SPECIFIC: f32 = 16.0;
const LEADERS: usize = 10;

pub struct Candidate {
    pub position: Position,
    pub event: Envelope,
    pub passage: Passage,
    /// BM25.
    pub keywords: f32,
    pub cosine: Option<f32>,
}

impl Candidate {
    pub fn excerpt(&self) -> Excerpt {
        excerpt(&self.event, &self.passage)
    }

    /// The share of the query's weight that it holds.
    fn coverage(&self, query: &[(String, f32)]) -> f32 {
        let own = terms(&self.passage.text);
        query.iter().filter(|(term, _)| own.contains(term)).map(|(_, weight)| weight).sum::<f32>()
            / weight(query).max(1e-6)
    }
}

/// The turns of the prompts most like the query.
pub fn best_prompts<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Vec<EventId> {
    let mut prompts: Vec<_> = candidates.filter(|it| it.passage.role == Role::User).collect();
    prompts.sort_by(|a, b| {
        b.cosine.unwrap_or(0.0).total_cmp(&a.cosine.unwrap_or(0.0)).then(b.keywords.total_cmp(&a.keywords))
    });
    prompts.iter().take(TURNS).map(|it| it.passage.turn).collect()
}

/// A few common words are a routine order, whatever they match.
pub fn is_specific(query: &[(String, f32)]) -> bool {
    weight(query) > SPECIFIC / 2.0
}

/// Best first, with no text twice.
pub fn ordered(candidates: Vec<Candidate>, query: &str) -> Vec<Candidate> {
    let best_keywords = candidates.iter().map(|it| it.keywords).fold(1e-6, f32::max);
    let best_cosine = candidates.iter().filter_map(|it| it.cosine).fold(MAY_BEAR, f32::max);
    let is_cjk = query.contains(text::is_cjk);
    let fused = |it: &Candidate| {
        let by_keywords = it.keywords / best_keywords;
        let Some(by_meaning) = it.cosine.map(|cosine| ((cosine - UNRELATED) / (best_cosine - UNRELATED)).max(0.0))
        else {
            return by_keywords * 0.6;
        };
        let fused = KEYWORD_SHARE * by_keywords + (1.0 - KEYWORD_SHARE) * by_meaning;
        // Another script shares no keywords, and must not be buried for it.
        if it.passage.text.contains(text::is_cjk) == is_cjk { fused } else { fused.max(by_meaning * 0.75) }
    };
    let own: Vec<f32> = candidates.iter().map(fused).collect();
    let best_among = |is_near: &dyn Fn(&Candidate) -> bool| {
        candidates.iter().zip(&own).filter(|(other, _)| is_near(other)).map(|(_, score)| *score).fold(0.0, f32::max)
    };
    let score = |(it, own): (&Candidate, &f32)| {
        let in_turn = best_among(&|other| other.passage.turn == it.passage.turn);
        own + TURN_SHARE * in_turn
            + CONVERSATION_SHARE * best_among(&|other| other.event.session == it.event.session)
            + standing(&it.passage)
    };
    let scores: Vec<f32> = candidates.iter().zip(&own).map(score).collect();
    let mut scored: Vec<_> = scores.into_iter().zip(candidates).collect();
    // Of two as good, the later is the finding and the earlier the guess.
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.event.occurred_at.cmp(&a.1.event.occurred_at)));
    let mut seen = HashSet::new();
    scored.into_iter().map(|(_, it)| it).filter(|it| seen.insert(text::fingerprint(&it.passage.text))).collect()
}

/// Conclusions come before questions, narration and second-hand accounts.
fn standing(passage: &Passage) -> f32 {
    let by_role = match passage.role {
        Role::Assistant if is_narration(passage) => -0.1,
        Role::Assistant => 0.25 + 0.05 * f32::from(passage.concludes),
        Role::User | Role::Error => -0.15,
        Role::Summary => -0.05,
        Role::Plan | Role::Report => 0.0,
    };
    let prose: usize = passage.text.split("```").step_by(2).map(str::len).sum();
    by_role + 0.1 * (f32::from(states_a_finding(&passage.text)) + prose.min(600) as f32 / 600.0)
}

/// Those to send with a prompt: none unless one of the leaders plainly bears on it.
pub fn to_send<'a>(
    fold: &Fold,
    occasion: &Occasion,
    ordered: &'a [Candidate],
    query: &[(String, f32)],
) -> Vec<&'a Candidate> {
    let conversation = fold.activity.conversations.get(&occasion.session);
    let is_in_context = |it: &Candidate| {
        let is_ours = it.event.session.as_ref() == Some(&occasion.session)
            || conversation.is_some_and(|known| known.parent.is_some() && known.parent == it.event.session);
        is_ours && conversation.is_none_or(|known| it.event.occurred_at >= known.compacted_at)
    };
    let others: Vec<_> = ordered.iter().filter(|it| !is_in_context(it)).take(LEADERS).collect();
    let evidence: Vec<_> = others.iter().map(|it| (it.passage.turn, evidence(it, query))).collect();
    let speaks = evidence.iter().any(|(_, evidence)| *evidence >= BEARS);
    let is_borne_out = |it: &&&Candidate| {
        speaks && evidence.iter().any(|(turn, evidence)| *turn == it.passage.turn && *evidence >= MAY_BEAR)
    };
    let tells_something = |it: &&&Candidate| {
        it.passage.role != Role::User && !is_narration(&it.passage) && terms(&it.passage.text).len() > 3
    };
    let best = others.iter().filter(tells_something).take(SENT).filter(is_borne_out);
    let is_new = |it: &&&Candidate| conversation.is_none_or(|known| !known.passages_sent.contains(&it.event.id));
    best.filter(is_new).filter(|it| !echoes_a_retired_memory(fold, it)).copied().collect()
}

/// On the scale of a cosine.
fn evidence(it: &Candidate, query: &[(String, f32)]) -> f32 {
    let (vagueness, coverage) = ((SPECIFIC - weight(query)).max(0.0), it.coverage(query));
    it.cosine.map_or(0.5 + 0.3 * coverage, |cosine| cosine + 0.04 * coverage) - 0.012 * vagueness
}

fn weight(query: &[(String, f32)]) -> f32 {
    query.iter().map(|(_, weight)| weight).sum()
}

/// What the user has taken back must not return by way of the conversation in which it was said.
fn echoes_a_retired_memory(fold: &Fold, it: &Candidate) -> bool {
    let own = terms(&it.passage.text);
    let retired = fold
        .retired()
        .filter(|record| record.memory.session == it.event.session && record.memory.kind != Kind::Episode);
    let was_outdated = |record: &&Record| {
        record.last_change().is_some_and(|step| {
            matches!(step.payload, Payload::MemoryForgotten { .. } | Payload::MemorySuperseded { .. })
        })
    };
    retired
        .filter(was_outdated)
        .map(|record| terms(&record.memory.text))
        .any(|words| words.iter().filter(|word| own.contains(word)).count() * 4 >= words.len() * 3)
}

/// As the agent is told it. `changed` are the files of its turn that have changed since.
pub fn line(it: &Excerpt, changed: &[String], zone: &TimeZone) -> String {
    let what = match (it.role, &it.summary) {
        (_, Some(_)) => format!("a conversation with {}", it.agent.title()),
        (Role::Assistant, _) => format!("{} said", it.agent.title()),
        (Role::User, _) => "the user said".into(),
        (Role::Plan, _) => "from a plan".into(),
        (Role::Report, _) => "a subagent reported".into(),
        (Role::Summary, _) => "from a summary".into(),
        (Role::Error, _) => "an error".into(),
    };
    let caution = if changed.is_empty() {
        String::new()
    } else {
        format!("; changed since: {}", changed[..changed.len().min(3)].join(", "))
    };
    format!("[{} {}, {what}{caution}] {}", it.id.short(), it.at.date(zone), it.text)
}

/// A file is still being saved and formatted for a moment after it is spoken of.
pub fn has_changed_since(modified: Time, said: Time) -> bool {
    modified.0 > said.0 + Time::MINUTE
}

/// So many characters of a passage, from the sentence that shares most with the query.
pub fn most_telling(passage: &str, query: &str, max_chars: usize) -> String {
    let (wanted, flat) = (terms(query), text::line(passage, usize::MAX));
    let starts = flat
        .match_indices(['.', '。', ':', '?', '!'])
        .map(|(at, mark)| at + mark.len())
        .filter(|at| !flat[*at..].starts_with(|c: char| c.is_ascii_graphic()));
    let shared = |start: &usize| {
        let own = terms(&text::line(&flat[*start..], max_chars * 2 / 3));
        (wanted.iter().filter(|term| own.contains(term)).count(), std::cmp::Reverse(*start))
    };
    let start =
        [0].into_iter().chain(starts.filter(|_| flat.chars().count() > max_chars)).max_by_key(shared).unwrap_or(0);
    format!("{}{}", if start > 0 { "… " } else { "" }, text::line(&flat[start..], max_chars))
}
