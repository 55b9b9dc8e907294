//! Which memories go into one injection.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    path::Path,
};

use retold_replay::{
    Views,
    fold::{Conversation, Record},
    rank::Ranked,
    terms::terms,
};
use retold_schemas::{
    Id, Injection, Kind, Memory, Moment, Place, Source, protocol::Occasion, settings::Settings, text,
};

use super::block::Block;
use crate::{
    classify::{cues, relevance},
    markdown::Wording,
    model::dot,
    recall::Recall,
    shared::Shared,
};

/// All injections into one context together may take this many times `inject_max_tokens`.
const BUDGETS_PER_CONTEXT: usize = 8;
const OPEN_TASKS: usize = 3;
const NEAR_DUPLICATE: f32 = 0.92;

pub struct Selection<'a> {
    shared: &'a Shared,
    views: &'a Views,
    settings: &'a Settings,
    place: &'a Place,
    occasion: &'a Occasion,
    /// Unless its context is new.
    conversation: Option<&'a Conversation>,
    in_context: HashSet<Id>,
    /// The paths and the wording of what the client loads by itself.
    loaded: OnceCell<(Vec<String>, Wording)>,
    block: Block<'a>,
    chosen: Vec<(&'a Record, f32)>,
    rules_left_out: usize,
}

impl<'a> Selection<'a> {
    pub fn new(
        shared: &'a Shared,
        views: &'a Views,
        settings: &'a Settings,
        place: &'a Place,
        occasion: &'a Occasion,
        offered: impl Iterator<Item = Id>,
    ) -> Self {
        let conversation = views.fold.activity.conversations.get(&occasion.session).filter(|_| !occasion.fresh);
        let sent = conversation.and_then(|known| known.sent.get(&occasion.agent)).into_iter().flatten().copied();
        let used = conversation.filter(|_| occasion.agent.is_none()).map_or(0, |known| known.tokens_in_context);
        let budget = settings
            .inject_max_tokens
            .min(settings.inject_max_tokens.saturating_mul(BUDGETS_PER_CONTEXT).saturating_sub(used));
        let (in_context, block) =
            (sent.chain(offered.filter(|_| !occasion.fresh)).collect(), Block::new(settings, budget));
        let (loaded, chosen) = Default::default();
        Self {
            shared,
            views,
            settings,
            place,
            occasion,
            conversation,
            in_context,
            loaded,
            block,
            chosen,
            rules_left_out: 0,
        }
    }

    /// Returns the ranking, if the occasion called for one.
    pub fn fill(&mut self, recall: &Recall) -> Vec<Ranked<'a>> {
        let (reach, occasion) = (self.views.fold.projects.reach(Some(self.place.project)), self.occasion);
        let active = self.views.fold.active(&reach);
        match occasion.moment {
            _ if !self.settings.inject => {}
            Moment::Start | Moment::Subagent => self.standing(active.collect()),
            Moment::Prompt => return self.bearing_on(recall, &active.collect::<Vec<_>>()),
            Moment::File => self.take_latest(
                active.filter(|record| record.memory.paths.iter().any(|glob| matches(glob, &occasion.about))),
            ),
            Moment::Failure => {
                let mends = |command: &str| {
                    occasion
                        .about
                        .split_whitespace()
                        .collect::<Vec<_>>()
                        .starts_with(&command.split_whitespace().collect::<Vec<_>>())
                };
                self.take_latest(active.filter(|record| record.memory.command.as_deref().is_some_and(mends)));
            }
            Moment::TurnEnd => {}
        }
        Vec::new()
    }

    fn standing(&mut self, mut active: Vec<&'a Record>) {
        active.retain(|record| is_standing(&record.memory) || matches!(record.memory.kind, Kind::Episode | Kind::Task));
        active.sort_by_key(|record| Reverse((record.memory.pinned, record.touched_at, record.slot)));
        for rule in active.iter().filter(|record| is_standing(&record.memory)) {
            self.rules_left_out += usize::from(!self.take(rule, 1.0, None));
        }
        if self.occasion.moment == Moment::Start {
            let latest = |kind, count| active.iter().filter(move |record| record.memory.kind == kind).take(count);
            latest(Kind::Episode, 1)
                .chain(latest(Kind::Task, OPEN_TASKS))
                .for_each(|record| _ = self.take(record, 1.0, None));
        }
    }

    /// What is already in the context still takes part in the ranking, or its runners-up would look like winners.
    fn bearing_on(&mut self, recall: &Recall, active: &[&'a Record]) -> Vec<Ranked<'a>> {
        let mut ranked = recall.needed(self.views, active, self.settings.recency_weight);
        let urgency = |ranked: &Ranked<'_>| ranked.explain.relevance * (-3.0 * ranked.explain.age).exp();
        ranked.sort_by(|a, b| urgency(b).total_cmp(&urgency(a)));
        let chosen = relevance::chosen(
            &ranked.iter().map(|ranked| ranked.explain.relevance).collect::<Vec<_>>(),
            recall.evidence_for_prompts(),
        );
        for (candidate, _) in ranked.iter().zip(chosen).filter(|(_, chosen)| *chosen) {
            if self.chosen.len() < self.settings.top_k {
                self.take(candidate.record, candidate.explain.relevance, Some(recall));
            }
        }
        ranked
    }

    fn take_latest(&mut self, records: impl DoubleEndedIterator<Item = &'a Record>) {
        for record in records.rev() {
            if self.chosen.len() < self.settings.top_k {
                self.take(record, 1.0, None);
            }
        }
    }

    /// Returns `false` only for a memory that is needed and does not fit.
    fn take(&mut self, record: &'a Record, relevance: f32, recall: Option<&Recall>) -> bool {
        let memory = &record.memory;
        let said_here = self.occasion.agent.is_none()
            && memory.session.as_ref() == Some(&self.occasion.session)
            && memory.command.is_none()
            && self.conversation.is_some_and(|known| memory.created_at >= known.context_began);
        if said_here || self.in_context.contains(&memory.id) || self.client_has(memory) {
            return true;
        }
        if !self.block.has_room_for(memory) {
            return false;
        }
        if !self.chosen.iter().any(|(other, _)| other.memory.id == memory.id || near_duplicates(other, record, recall))
        {
            // Of two that may conflict, the newer comes first.
            let older = self.chosen.iter().position(|(other, _)| record.flagged_against == Some(other.memory.id));
            self.chosen.insert(older.unwrap_or(self.chosen.len()), (record, relevance));
            self.block.reserve(memory);
        }
        true
    }

    fn client_has(&self, memory: &Memory) -> bool {
        let (paths, wording) = self.loaded.get_or_init(|| {
            let files = (self.shared.loaded_by_client)(&self.occasion.client, Path::new(&self.place.root));
            let (paths, contents): (_, Vec<_>) = files.into_iter().unzip();
            (paths, Wording::of(&contents))
        });
        let is_from_one = memory.source_ref.as_ref().is_some_and(|source| paths.contains(source));
        !paths.is_empty() && (is_from_one || wording.says(&memory.text))
    }

    pub fn finish(self, told: Vec<Id>) -> (String, Injection) {
        let context = self.block.render(self.chosen.iter().map(|(record, _)| &record.memory), self.rules_left_out);
        let memories = self.chosen.iter().map(|(record, relevance)| (record.memory.id, *relevance)).collect();
        let Occasion { moment, agent, fresh, .. } = self.occasion.clone();
        let (tokens, rules_left_out) = (text::tokens(&context), self.rules_left_out);
        (context, Injection { moment, agent, fresh, memories, tokens, rules_left_out, told })
    }
}

/// Sent at the start. A rule with paths waits for its files, and a long imported note for a prompt that it bears on.
fn is_standing(memory: &Memory) -> bool {
    let is_a_note = memory.source == Source::Instructions && memory.text.len() > 400;
    memory.is_rule() && (memory.pinned || (memory.paths.is_empty() && !is_a_note))
}

/// How many standing rules would not fit at the start of a conversation.
pub fn rules_left_out(shared: &Shared, place: &Place, client: retold_schemas::protocol::Client) -> usize {
    let (settings, views, occasion) =
        (shared.settings().at(place), shared.store.views(), Occasion { client, ..Occasion::default() });
    let mut selection = Selection::new(shared, &views, &settings, place, &occasion, std::iter::empty());
    selection.fill(&Recall::default());
    selection.rules_left_out
}

/// As in `.gitignore`: a pattern without a slash matches at any depth, and a folder covers what is in it.
fn matches(pattern: &str, path: &str) -> bool {
    let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
    let anchored = if pattern.contains('/') { pattern.trim_start_matches('/').into() } else { format!("**/{pattern}") };
    let glob = globset::GlobBuilder::new(&anchored).literal_separator(true).build();
    // Compiling is the costly part, and most patterns differ from the path in their very first letters.
    let literal = anchored.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    path.starts_with(literal)
        && glob
            .map(|glob| glob.compile_matcher())
            .is_ok_and(|glob| Path::new(path).ancestors().any(|part| glob.is_match(part)))
}

/// Numbers, names and negation must agree, since look-alikes differ in little else.
fn near_duplicates(a: &Record, b: &Record, recall: Option<&Recall>) -> bool {
    let vectors = recall.and_then(|recall| recall.vector_of(a).zip(recall.vector_of(b)));
    if vectors.is_none_or(|(a, b)| dot(&a, &b) < NEAR_DUPLICATE) {
        return a.fingerprint == b.fingerprint;
    }
    let [first, second] = [a, b].map(|record| BTreeSet::from_iter(terms(&record.memory.text)));
    let differing: Vec<_> = first.symmetric_difference(&second).collect();
    let swaps_a_word = !first.is_subset(&second) && !second.is_subset(&first) && differing.len() <= 3;
    let numbers_differ = differing.iter().any(|term| term.contains(|c: char| c.is_ascii_digit()));
    !swaps_a_word && !numbers_differ && cues::negates(&a.memory.text) == cues::negates(&b.memory.text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_match_as_in_gitignore() {
        for (pattern, path, expected) in [
            ("*.sql", "db/up/1.sql", true),
            ("db/", "db/up/1.sql", true),
            ("src/**/*.{ts,tsx}", "src/a/b.tsx", true),
            ("src/*.ts", "src/a/b.ts", false),
            ("./api/v1", "web/api/v1/a.rs", false),
            ("[", "[", false),
        ] {
            assert_eq!(super::matches(pattern, path), expected, "{pattern}");
        }
    }
}
