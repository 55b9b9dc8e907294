//! Expires the temporary memories that have worn out.

use std::{collections::HashSet, sync::Arc, time::Duration};

use retold_schemas::{Kind, Payload};

use super::{Next, Worker};
use crate::{Result, clock, shared::Shared};

pub struct Decay {
    shared: Arc<Shared>,
    /// The day and the number of memories at the last look. Nothing wears out until one of them changes.
    looked_at: (i64, usize),
}

impl Worker for Decay {
    const NAME: &str = "decay";

    fn new(shared: Arc<Shared>) -> Self {
        Self { shared, looked_at: (0, 0) }
    }

    async fn tick(&mut self, _: bool) -> Result<Next> {
        let now = clock::now();
        let current = (now.day(), self.shared.store.views().fold.records().len());
        if current != self.looked_at {
            let drafts: Vec<_> = {
                let views = self.shared.store.views();
                let own = views.fold.existing().filter(|record| record.is_active() && record.memory.author.is_none());
                let (episodes, others): (Vec<_>, Vec<_>) = own.partition(|record| record.memory.kind == Kind::Episode);
                let (mut episodes, mut projects) = (episodes, HashSet::new());
                // A project's latest episode stays, so that there is always a place to pick up from.
                episodes.sort_by_key(|record| std::cmp::Reverse(record.memory.created_at));
                episodes.retain(|record| !projects.insert(record.memory.project));
                let worn = others.into_iter().chain(episodes).filter(|record| views.fold.wear(record, now) >= 1.0);
                worn.map(|record| record.decide(Payload::MemoryExpired {}, record.memory.id, now)).collect()
            };
            if !drafts.is_empty() {
                self.shared.commit(drafts).await?;
            }
            self.looked_at = current;
        }
        Ok(Next::After(Duration::from_secs(3600)))
    }
}
