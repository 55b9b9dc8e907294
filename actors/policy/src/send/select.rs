//! Which memories go into one injection.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use retold_fold::{Conversation, Fold, Record};
use retold_schemas::{
    EventId, Grounds, Injection, Kind, Memory, MemoryId, Moment, Place, Source, TimeZone, protocol::Occasion,
    settings::Settings, text,
};
use retold_search::{
    rank::{Pool, Ranked},
    terms::terms,
};

use super::{
    block::{self, Block},
    relevance::{self, Evidence},
};
use crate::{
    cues,
    learn::{fix, scope::governs_entering},
    paths::matches,
    wording::Wording,
};

/// All injections into one context together may take this many times `inject_max_tokens`.
const BUDGETS_PER_CONTEXT: usize = 8;
const OPEN_TASKS: usize = 3;
const NEAR_DUPLICATE: f32 = 0.92;

/// Where and when something is to be sent.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub fold: &'a Fold,
    pub settings: &'a Settings,
    pub place: &'a Place,
    pub occasion: &'a Occasion,
    pub zone: &'a TimeZone,
    /// Lines from the history: a handover, passages or a timeline, each with the passage that it shows.
    pub recalled: &'a [(Option<EventId>, String)],
    /// The path and text of each file that the agent loads by itself. Asked only if there is something to send.
    pub loaded: &'a dyn Fn() -> Vec<(String, String)>,
}

/// What the indexes and the models make of a prompt.
pub trait Ranking<'a> {
    fn needed(&self, pool: Pool<'_>) -> (Vec<Ranked<'a>>, Evidence);

    /// As for a person who is searching.
    fn searched(&self, pool: Pool<'_>) -> Vec<Ranked<'a>>;
    fn cosine(&self, a: &Record, b: &Record) -> Option<f32>;
}

pub struct Selection<'a> {
    at: Situation<'a>,
    /// Unless its context is new.
    conversation: Option<&'a Conversation>,
    in_context: HashSet<MemoryId>,
    /// The paths and the wording of what the client loads by itself.
    loaded: OnceCell<(Vec<String>, Wording)>,
    block: Block<'a>,
    chosen: Vec<(&'a Record, f32)>,
    rules_left_out: usize,
}

impl<'a> Selection<'a> {
    /// `pending` holds the offers to this context that are not in the log yet.
    pub fn new(at: Situation<'a>, pending: &[&Injection]) -> Self {
        let Situation { fold, settings, occasion, .. } = at;
        let conversation = fold.activity.conversations.get(&occasion.session).filter(|_| !occasion.fresh);
        let sent = conversation.and_then(|known| known.sent.get(&occasion.agent)).into_iter().flatten().copied();
        let used = conversation
            .filter(|_| occasion.agent.is_none())
            .map_or(0, |known| known.tokens_in_context + pending.iter().map(|offer| offer.tokens).sum::<usize>());
        let offered = pending.iter().flat_map(|offer| &offer.memories).map(|(id, _)| *id);
        let budget = settings
            .inject_max_tokens
            .min(settings.inject_max_tokens.saturating_mul(BUDGETS_PER_CONTEXT).saturating_sub(used));
        let (in_context, block) = (
            sent.chain(offered.filter(|_| !occasion.fresh)).collect(),
            Block::new(settings, budget, at.zone, at.occasion),
        );
        let (loaded, chosen) = Default::default();
        Self { at, conversation, in_context, loaded, block, chosen, rules_left_out: 0 }
    }

    /// Returns the ranking, if the occasion called for one.
    pub fn fill(&mut self, ranking: &dyn Ranking<'a>) -> Vec<Ranked<'a>> {
        let (reach, occasion) = (self.at.fold.projects.reach(Some(self.at.place.project)), self.at.occasion);
        let holds_here = |record: &Record| record.memory.holds_on(occasion.branch.as_deref());
        let active = self.at.fold.active(&reach).filter(|record| holds_here(record));
        match occasion.moment {
            _ if !self.at.settings.inject => {}
            Moment::Start | Moment::Subagent => self.standing(active.collect()),
            Moment::Prompt => {
                // The history says the same in full.
                let keeps_history = self.at.settings.keeps_history();
                let is_outdone =
                    |memory: &Memory| memory.kind == Kind::Episode && memory.source == Source::Tool && keeps_history;
                let admits = |record: &Record| holds_here(record) && !is_outdone(&record.memory);
                return self.bearing_on(ranking, Pool { reach: &reach, admits: &admits });
            }
            Moment::File => self.take_latest(
                active.filter(|record| record.memory.paths.iter().any(|glob| matches(glob, &occasion.about))),
            ),
            Moment::Failure => {
                self.take_latest(active.filter(|record| fix::mends(&record.memory, &occasion.about, &occasion.error)))
            }
            Moment::TurnEnd => {}
        }
        Vec::new()
    }

    fn standing(&mut self, mut active: Vec<&'a Record>) {
        active.retain(|record| is_standing(&record.memory) || matches!(record.memory.kind, Kind::Episode | Kind::Task));
        active.sort_by_key(|record| {
            Reverse((record.memory.is_rule(), record.memory.pinned, record.touched_at, record.slot))
        });
        for rule in active.iter().filter(|record| is_standing(&record.memory)) {
            self.rules_left_out += usize::from(!self.take(rule, 1.0, None));
        }
        if self.at.occasion.moment == Moment::Start {
            let latest = |kind, count| active.iter().filter(move |record| record.memory.kind == kind).take(count);
            let is_here = |memory: &Memory| {
                memory.session.as_ref().is_some_and(|session| self.at.fold.activity.conversations.contains_key(session))
            };
            let episode = latest(Kind::Episode, 1)
                .filter(|record| self.at.recalled.is_empty() && !is_here(&record.memory))
                .collect::<Vec<_>>();
            episode
                .into_iter()
                .chain(latest(Kind::Task, OPEN_TASKS))
                .for_each(|record| _ = self.take(record, 1.0, None));
        }
    }

    /// What is already in the context still takes part in the ranking, or its runners-up would look like winners.
    fn bearing_on(&mut self, ranking: &dyn Ranking<'a>, pool: Pool<'_>) -> Vec<Ranked<'a>> {
        let (mut ranked, evidence) = ranking.needed(pool);
        let urgency = |ranked: &Ranked<'_>| ranked.explain.relevance * (-3.0 * ranked.explain.age).exp();
        ranked.sort_by(|a, b| urgency(b).total_cmp(&urgency(a)));
        let chances: Vec<_> = ranked.iter().map(|ranked| ranked.explain.relevance).collect();
        let chosen = relevance::chosen(&chances, evidence);
        // The adapter is fitted to tasks, and makes little of a bare question.
        if relevance::asks_what_is_settled(&self.at.occasion.about) {
            let guesses = ranking.searched(pool).into_iter().take(2);
            guesses
                .filter(|guess| {
                    guess.explain.relevance
                        >= if guess.explain.keywords > 0.0 {
                            relevance::WORTH_A_GUESS / 4.0
                        } else {
                            relevance::WORTH_A_GUESS
                        }
                })
                .for_each(|guess| _ = self.take(guess.record, guess.explain.relevance, Some(ranking)));
        }
        // A choice between options is long and loosely worded, and the adapter finds it near anything.
        let is_loose = |it: &Ranked<'_>| {
            it.record.memory.kind == Kind::Decision
                && it.record.memory.grounds == Some(Grounds::Agreed)
                && it.explain.keywords == 0.0
        };
        for (candidate, _) in ranked.iter().zip(chosen).filter(|(it, chosen)| *chosen && !is_loose(it)) {
            if self.chosen.len() < self.at.settings.top_k {
                self.take(candidate.record, candidate.explain.relevance, Some(ranking));
            }
        }
        ranked
    }

    fn take_latest(&mut self, records: impl DoubleEndedIterator<Item = &'a Record>) {
        for record in records.rev() {
            if self.chosen.len() < self.at.settings.top_k {
                self.take(record, 1.0, None);
            }
        }
    }

    /// Returns `false` only for a memory that is needed and does not fit.
    fn take(&mut self, record: &'a Record, relevance: f32, ranking: Option<&dyn Ranking<'_>>) -> bool {
        let memory = &record.memory;
        let said_here = self.at.occasion.agent.is_none()
            && memory.session.as_ref() == Some(&self.at.occasion.session)
            && memory.command.is_none()
            && self.conversation.is_some_and(|known| memory.created_at >= known.context_began);
        if said_here || self.in_context.contains(&memory.id) || self.client_has(memory) {
            return true;
        }
        if !self.block.has_room_for(memory) {
            return false;
        }
        if !self.chosen.iter().any(|(other, _)| other.memory.id == memory.id || near_duplicates(other, record, ranking))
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
            let files = (self.at.loaded)();
            let (paths, contents): (_, Vec<_>) = files.into_iter().unzip();
            (paths, Wording::of(&contents))
        });
        let is_from_one = memory.source_ref.as_ref().is_some_and(|source| paths.contains(source));
        !paths.is_empty() && (is_from_one || wording.says(&memory.text))
    }

    pub fn finish(mut self) -> (String, Injection) {
        let recalled = self.at.recalled.iter().filter(|(_, line)| self.block.add_background(line));
        let passages = recalled.filter_map(|(id, _)| *id).collect();
        let context = self.block.render(self.chosen.iter().map(|(record, _)| &record.memory), self.rules_left_out);
        let memories = self.chosen.iter().map(|(record, relevance)| (record.memory.id, *relevance)).collect();
        let Occasion { moment, agent, fresh, .. } = self.at.occasion.clone();
        let (tokens, rules_left_out) = (text::tokens(&context), self.rules_left_out);
        (
            context,
            Injection { moment, agent, fresh, memories, tokens, rules_left_out, passages, ..Injection::default() },
        )
    }
}

/// Sent at the start. A rule with paths waits for its files, and a long imported note for a prompt that it bears on.
fn is_standing(memory: &Memory) -> bool {
    let is_a_note = block::is_long(memory) && !block::has_a_description(memory);
    memory.is_laid_down() && (memory.pinned || ((memory.paths.is_empty() || governs_entering(memory)) && !is_a_note))
}

/// Numbers, names and negation must agree, since look-alikes differ in little else.
fn near_duplicates(a: &Record, b: &Record, ranking: Option<&dyn Ranking<'_>>) -> bool {
    if ranking.and_then(|ranking| ranking.cosine(a, b)).is_none_or(|cosine| cosine < NEAR_DUPLICATE) {
        return a.fingerprint == b.fingerprint;
    }
    let [first, second] = [a, b].map(|record| BTreeSet::from_iter(terms(&record.memory.text)));
    let differing: Vec<_> = first.symmetric_difference(&second).collect();
    let swaps_a_word = !first.is_subset(&second) && !second.is_subset(&first) && differing.len() <= 3;
    let numbers_differ = differing.iter().any(|term| term.contains(|c: char| c.is_ascii_digit()));
    !swaps_a_word && !numbers_differ && cues::negates(&a.memory.text) == cues::negates(&b.memory.text)
}
