//! Embedding spaces: which model made which vectors, and which space answers searches.

pub mod calibration;
mod spaces;

use std::{fmt, sync::Arc};

use retold_replay::Space;
use retold_schemas::settings::{EmbeddingProvider, Settings};
use serde::{Deserialize, Serialize};

pub(crate) use spaces::Spaces;

use crate::{Error, Result, classify::relevance, model, providers, shared::Shared, workers::Lane};

const DOCUMENT_TOKENS: usize = 256;
pub const QUERY_TOKENS: usize = 96;
const REMOTE_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub provider: EmbeddingProvider,
    pub model: String,
    pub url: String,
    pub key_file: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Query,
    Document,
}

impl Spec {
    pub fn of(settings: &Settings) -> Option<Self> {
        let (model, url) = match settings.embedding_provider {
            EmbeddingProvider::None => return None,
            EmbeddingProvider::Embedded => {
                return Some(Self {
                    provider: EmbeddingProvider::Embedded,
                    model: model::NAME.into(),
                    url: String::new(),
                    key_file: None,
                });
            }
            EmbeddingProvider::Ollama => ("nomic-embed-text", providers::OLLAMA_URL),
            EmbeddingProvider::Openai => ("text-embedding-3-small", providers::OPENAI_URL),
        };
        Some(Self {
            provider: settings.embedding_provider,
            model: settings.embedding_model.as_deref().unwrap_or(model).into(),
            url: settings.embedding_url.as_deref().unwrap_or(url).into(),
            key_file: settings.embedding_key_file.clone(),
        })
    }

    /// The provider counts, since two of them tokenise one model differently. Its address does not.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.provider, &self.model) == (other.provider, &other.model)
    }

    pub fn is_remote(&self) -> bool {
        self.provider != EmbeddingProvider::Embedded
    }

    /// What the model was trained to see before a text.
    fn prefix(&self, purpose: Purpose) -> &'static str {
        const SEARCHING: &str = "Represent this sentence for searching relevant passages: ";
        let known = [
            ("nomic-embed", "search_query: ", "search_document: "),
            ("e5-", "query: ", "passage: "),
            ("embeddinggemma", "task: search result | query: ", "title: none | text: "),
            ("arctic-embed2", "query: ", ""),
            ("arctic-embed", SEARCHING, ""),
            ("mxbai-embed", SEARCHING, ""),
            ("bge-large", SEARCHING, ""),
            ("qwen3-embedding", "Instruct: Find notes that help with this request\nQuery: ", ""),
        ];
        match (known.into_iter().find(|(name, ..)| self.model.to_lowercase().contains(name)), purpose) {
            (Some((_, prefix, _)), Purpose::Query) | (Some((_, _, prefix)), Purpose::Document) => prefix,
            (None, _) => "",
        }
    }

    pub async fn embed(
        &self,
        shared: &Shared,
        lane: &Lane,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> Result<Vec<Vec<f32>>> {
        if !self.is_remote() {
            let model = embedded_model(shared).await?;
            let limit = if matches!(purpose, Purpose::Query) { QUERY_TOKENS } else { DOCUMENT_TOKENS };
            return lane.run(move || texts.iter().map(|text| model.embed(text, limit)).collect()).await;
        }
        let prefixed = texts
            .iter()
            .map(|text| format!("{}{}", self.prefix(purpose), &text[..text.floor_char_boundary(REMOTE_BYTES)]));
        let vectors =
            providers::embed(self, shared.home.read_secret(self.key_file.as_deref())?, prefixed.collect()).await?;
        let units: Vec<_> = vectors.iter().map(|vector| model::unit(vector)).collect();
        let usable = |vector: &Vec<f32>| !vector.is_empty() && vector.iter().all(|value| value.is_finite());
        let whole = units.len() == texts.len() && units.iter().all(usable);
        whole.then_some(units).ok_or_else(|| Error::Unavailable(format!("{self} returned missing or empty vectors")))
    }
}

async fn embedded_model(shared: &Shared) -> Result<Arc<model::Model>> {
    shared.model().await.ok_or_else(|| Error::Unavailable("the model is not on disk".into()))
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.model, self.provider)
    }
}

/// Describes a space, and is stored beside its vectors.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Card {
    pub name: String,
    pub spec: Spec,
    pub dimensions: usize,
    /// The vectors of a few fixed texts, which give away a model that changed under its name.
    pub probes: Vec<Vec<f32>>,
    pub calibration: (f32, f32),
}

pub(crate) struct Embedding {
    pub card: Card,
    pub space: Arc<Space>,
}

#[derive(Clone)]
pub(crate) struct Query {
    pub vector: Vec<f32>,
    /// For the adapter, which only the embedded model has.
    pub reading: Option<Vec<f32>>,
}

impl Embedding {
    pub async fn query(&self, shared: &Shared, lane: &Lane, text: String) -> Result<Query> {
        if self.card.spec.is_remote() {
            let vector = self.embed(shared, lane, vec![text], Purpose::Query).await?.concat();
            return Ok(Query { vector, reading: None });
        }
        let model = embedded_model(shared).await?;
        let encoding = lane.run(move || model.encode(&text, QUERY_TOKENS)).await?;
        Ok(Query { vector: encoding.vector(), reading: Some(relevance::reading(&encoding)) })
    }

    pub async fn embed(
        &self,
        shared: &Shared,
        lane: &Lane,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> Result<Vec<Vec<f32>>> {
        let vectors = self.card.spec.embed(shared, lane, texts, purpose).await?;
        let fit = vectors.iter().all(|vector| vector.len() == self.card.dimensions);
        fit.then_some(vectors)
            .ok_or_else(|| Error::Unavailable(format!("{} has changed its dimensions", self.card.spec)))
    }
}
