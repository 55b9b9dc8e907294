//! A query on its way to the ranking, with its vector if one could be had in time.

use std::{sync::Arc, time::Duration};

use retold_replay::{
    Views,
    fold::Record,
    rank::{Ask, Meaning, Ranked, rank},
    terms::terms,
};
use retold_schemas::{protocol::Hit, text};

use crate::{
    classify::{
        relevance::{self, Adapted, Evidence},
        sentences::typed_lines,
    },
    clock,
    embedding::{Embedding, Query, Spec},
    shared::Shared,
    workers::{Embedder, Lane, Worker},
};

/// What a prompt asks, in bounded length. A pasted log or file gives way to the lines around it.
pub fn gist(prompt: &str) -> String {
    const LENGTH: usize = 400;
    const READ: usize = 3000;
    if prompt.len() <= LENGTH {
        return prompt.into();
    }
    let ends = text::cut(prompt, READ);
    let typed = typed_lines(&ends).into_iter().map(|line| &ends[line]).collect::<Vec<_>>().join("\n");
    text::cut(if typed.len() < 24 { &ends } else { &typed }, LENGTH).replace("[…cut…]\n", "")
}

/// In any order and inflection. Chinese has no spaces to tell its words by, so there each character counts.
pub fn has_every_word(text: &str, words: &str) -> bool {
    let (own, wanted) = (terms(text), terms(words));
    let has = |term: &String| own.contains(term) || term.chars().all(|c| text::is_cjk(c) && text.contains(c));
    !wanted.is_empty() && wanted.iter().all(has)
}

#[derive(Clone, Default)]
pub(crate) struct Recall {
    text: String,
    embedded: Option<(Arc<Embedding>, Query)>,
}

impl Recall {
    pub async fn new(shared: &Arc<Shared>, lane: &Lane, text: &str, patience: Duration) -> Self {
        let serving = shared.spaces.serving().filter(|_| !text.is_empty());
        // A provider known to be down is left to the embedder, which is trying it.
        let is_down = |embedding: &Embedding| {
            embedding.card.spec.is_remote()
                && shared.health.fault(Embedder::NAME).is_some()
                && Spec::of(&shared.settings()).as_ref() == Some(&embedding.card.spec)
        };
        let Some(embedding) = serving.filter(|embedding| !is_down(embedding)) else {
            return Self { text: text.into(), embedded: None };
        };
        let (shared, lane, owned) = (shared.clone(), lane.clone(), text.to_owned());
        let (is_remote, watching) = (embedding.card.spec.is_remote(), shared.clone());
        // A task of its own, so that running out of patience does not abandon the model's loading.
        let embedded = tokio::spawn(async move {
            let query = embedding.query(&shared, &lane, owned).await.ok();
            if query.is_none() && is_remote {
                shared.poke();
            }
            Some((embedding, query?))
        });
        let answer = tokio::time::timeout(clock::patience(patience), embedded).await;
        watching.health.note_answer(is_remote && answer.is_err());
        Self { text: text.into(), embedded: answer.ok().and_then(Result::ok).flatten() }
    }

    pub fn vector_of(&self, record: &Record) -> Option<Vec<f32>> {
        self.embedded.as_ref()?.0.space.vector(record.fingerprint)
    }

    /// For a person who is searching.
    pub fn search<'a>(
        &self,
        views: &Views,
        candidates: &[&'a Record],
        recency_weight: f64,
        limit: usize,
    ) -> Vec<Ranked<'a>> {
        let mut found = judged(views, candidates, &Ask { in_context: true, limit, ..self.ask(recency_weight) });
        // Every memory has some cosine. One with nothing else to show for itself must come near the best.
        let least = found.iter().filter_map(|hit| hit.explain.meaning).fold(0.0, f32::max) - 0.08;
        found.retain(|hit| {
            hit.explain.keywords > 0.0 || hit.explain.meaning > Some(least) || hit.explain.nearby > hit.score * 0.45
        });
        found
    }

    /// The memories that say something like the text.
    pub fn similar<'a>(&self, views: &Views, candidates: &[&'a Record]) -> Vec<Ranked<'a>> {
        judged(views, candidates, &self.ask(0.0))
    }

    /// The memories that an agent given the text as a prompt should know.
    pub fn needed<'a>(&self, views: &Views, candidates: &[&'a Record], recency_weight: f64) -> Vec<Ranked<'a>> {
        let adapted = self.embedded.as_ref().and_then(|(it, query)| Some((it, Adapted::new(query.reading.as_ref()?))));
        let ask = self.ask(recency_weight);
        let meaning = adapted.as_ref().map(|(embedding, adapted)| adapted.meaning(&embedding.space)).or(ask.meaning);
        judged(views, candidates, &Ask { meaning, ..ask })
    }

    pub fn evidence_for_prompts(&self) -> Evidence {
        match &self.embedded {
            None => Evidence::Keywords,
            Some((_, Query { reading: None, .. })) => Evidence::Cosine,
            Some(_) => Evidence::Adapted,
        }
    }

    fn ask(&self, recency_weight: f64) -> Ask<'_> {
        let meaning = self.embedded.as_ref().map(|(it, query)| Meaning {
            space: &it.space,
            vector: &query.vector,
            calibration: it.card.calibration,
            unadapted: None,
        });
        Ask {
            text: &self.text,
            meaning,
            in_context: false,
            recency_weight: recency_weight as f32,
            now: clock::now(),
            limit: relevance::CANDIDATES,
        }
    }
}

fn judged<'a>(views: &Views, candidates: &[&'a Record], ask: &Ask<'_>) -> Vec<Ranked<'a>> {
    let evidence = if ask.meaning.is_some_and(|meaning| meaning.unadapted.is_some()) {
        Evidence::Adapted
    } else {
        Evidence::Cosine
    };
    let mut ranked = rank(views, candidates, ask);
    let chances = relevance::chances(&ranked, evidence);
    ranked.iter_mut().zip(chances).for_each(|(ranked, chance)| ranked.explain.relevance = chance);
    ranked
}

pub(crate) fn hit(ranked: &Ranked<'_>) -> Hit {
    Hit { memory: ranked.record.memory.clone(), score: ranked.score, explain: ranked.explain }
}
