//! The memories that deserve the user's eye.

use std::{path::Path, time::Duration};

use retold_schemas::{
    Kind, Memory, Source,
    protocol::{Client, Concern, Reason},
    text,
};

use super::Caller;
use crate::{
    Result,
    classify::{
        cues::pattern,
        pairs::{self, Relation, Side},
    },
    markdown,
    recall::Recall,
};

const INSTRUCTIONS_CHECKED: usize = 300;

pattern!(PATH = r"[\w.@~:/-]*[\w.-]+/[\w./-]*\w\.[A-Za-z]{1,5}\b");

impl Caller<'_> {
    pub(super) async fn review(&self, client: &Client) -> Result<Vec<Concern>> {
        let mut concerns = self.contradictions(client).await?;
        let fold = &self.shared.store.views().fold;
        let reach = self.reach(fold, false);
        for record in fold.active(&reach).rev().filter(|record| record.memory.kind != Kind::Episode) {
            let memory = &record.memory;
            let other = record.flagged_against.and_then(|id| fold.get(id)).filter(|other| other.is_active());
            let missing = || memory.project.and_then(|_| missing_path(Path::new(&self.place.root), memory));
            let (reason, detail) = match () {
                () if other.is_some() => (Reason::Conflict, None),
                () if record.reviewed
                    || concerns
                        .iter()
                        .any(|known| known.reason == Reason::Contradicts && known.memory.id == memory.id) =>
                {
                    continue;
                }
                () if let Some(path) = missing() => (Reason::Stale, Some(path)),
                () if memory.author.is_some() => (Reason::Teammate, None),
                () if matches!(memory.source, Source::Prompt | Source::Agent) => (Reason::New, None),
                () => continue,
            };
            concerns.push(Concern {
                reason,
                memory: memory.clone(),
                other: other.map(|other| other.memory.clone()),
                detail,
            });
        }
        concerns.sort_by_key(|concern| concern.reason);
        Ok(concerns)
    }

    /// Memories that disagree with what the client loads by itself.
    async fn contradictions(&self, client: &Client) -> Result<Vec<Concern>> {
        let (shared, mut concerns) = (self.shared, Vec::<Concern>::new());
        let Some(model) = shared.model().await else { return Ok(concerns) };
        let files = (shared.loaded_by_client)(client, Path::new(&self.place.root));
        let instructions: Vec<_> = files
            .iter()
            .flat_map(|(path, content)| {
                markdown::passages(content).into_iter().map(move |passage| (path, passage.text))
            })
            .collect();
        for (path, instruction) in instructions.into_iter().take(INSTRUCTIONS_CHECKED) {
            let recall = Recall::new(shared, &shared.fast_lane, &instruction, Duration::from_secs(5)).await;
            let near: Vec<Memory> = {
                let views = shared.store.views();
                let reach = self.reach(&views.fold, false);
                let others =
                    views.fold.active(&reach).filter(|record| !record.reviewed && record.memory.kind != Kind::Episode);
                let others: Vec<_> = others.filter(|record| record.memory.source_ref.as_ref() != Some(path)).collect();
                let ranked = recall.similar(&views, &others).into_iter().take(2);
                ranked
                    .filter(|near| near.explain.meaning.is_none_or(|cosine| cosine > pairs::CANDIDATE))
                    .map(|near| near.record.memory.clone())
                    .collect()
            };
            for memory in near.into_iter().filter(|memory| text::letters(&memory.text) != text::letters(&instruction)) {
                let (model, texts) = (model.clone(), (instruction.clone(), memory.text.clone()));
                let judged = shared.fast_lane.run(move || {
                    Ok::<_, crate::Error>(pairs::judge(&Side::new(&model, &texts.0)?, &Side::new(&model, &texts.1)?))
                });
                if judged.await?.0 == Relation::Supersedes && concerns.iter().all(|known| known.memory.id != memory.id)
                {
                    let detail = Some(format!("{path}: {}", text::line(&instruction, 200)));
                    concerns.push(Concern { reason: Reason::Contradicts, memory, other: None, detail });
                }
            }
        }
        Ok(concerns)
    }
}

/// A relative path that the memory names or applies to, and that is not in the checkout.
fn missing_path(root: &Path, memory: &Memory) -> Option<String> {
    let named = PATH.find_iter(if memory.text.contains('/') { &memory.text } else { "" }).map(|found| found.as_str());
    // An address, or a pair such as "Next.js/Node.js", has a dot before its first slash.
    let named = named.filter(|path| {
        !path.starts_with(['/', '~', '@'])
            && path.split('/').next().is_some_and(|first| !first[1..].contains(['.', ':']))
    });
    let folders = memory.paths.iter().filter(|glob| glob.contains('/')).filter_map(|glob| {
        match glob.find(['*', '?', '[', '{']) {
            Some(wild) => glob[..wild].rsplit_once('/').map(|(folder, _)| folder),
            None => Some(glob.trim_start_matches('/')),
        }
    });
    named.chain(folders).find(|path| !root.join(path).exists()).map(String::from)
}
