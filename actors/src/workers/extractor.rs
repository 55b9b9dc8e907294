//! Turns captures into memories.

use std::{sync::Arc, time::Duration};

use retold_schemas::{Draft, Envelope, Payload, Position, Time};

use super::{Lane, Next, Worker, reader::Reader};
use crate::{
    Result, clock,
    extract::{self, episode},
    shared::Shared,
};

/// A conversation that has been quiet this long gets its episode.
const IDLE: i64 = 20 * Time::MINUTE;

pub struct Extractor {
    reader: Reader,
    skipped_to: Position,
    lane: Lane,
}

impl Worker for Extractor {
    const NAME: &str = "extractor";

    fn new(shared: Arc<Shared>) -> Self {
        Self { reader: Reader { shared, name: Self::NAME }, skipped_to: Position(0), lane: Lane::slow(5) }
    }

    async fn tick(&mut self, _: bool) -> Result<Next> {
        let (shared, lane) = (&self.reader.shared, &self.lane);
        if !self.reader.step(&mut self.skipped_to, |position, event| handle(shared, lane, position, event)).await? {
            return Ok(Next::Again);
        }
        let quietest = {
            let views = shared.store.views();
            let open =
                views.fold.activity.conversations.iter().filter(|(_, conversation)| !conversation.stretch.is_empty());
            open.map(|(session, conversation)| (conversation.last_at, session.clone())).min()
        };
        let Some((last_at, session)) = quietest else { return Ok(Next::Idle) };
        match u64::try_from(last_at.0.saturating_add(IDLE) - clock::now().0) {
            Ok(left) => Ok(Next::After(Duration::from_millis(left + 1))),
            Err(_) => {
                shared.commit(episode::close(shared, &session, self.skipped_to, false)?).await.map(|_| Next::Again)
            }
        }
    }
}

async fn handle(shared: &Arc<Shared>, lane: &Lane, position: Position, event: Envelope) -> Result<Option<Vec<Draft>>> {
    let Some((payload, session)) = event.is_capture().then(|| event.payload()).flatten().zip(event.session.clone())
    else {
        return Ok(None);
    };
    let drafts = match payload {
        Payload::PromptSubmitted { text } => {
            return extract::from_prompt(shared, lane, &event, text, true).await.map(Some);
        }
        Payload::ToolUsed(call) => extract::from_tool(shared, lane, position, &event, call).await?,
        Payload::ContextCompacted {} | Payload::SessionEnded {} => episode::close(shared, &session, position, false)?,
        Payload::TurnEnded { context_share: Some(share), .. } => {
            let summed_up =
                shared.store.views().fold.activity.conversations.get(&session).is_some_and(|known| known.summed_up);
            let due = !summed_up && f64::from(share) >= shared.settings_of(event.project).snapshot_threshold;
            if due { episode::close(shared, &session, position, true)? } else { Vec::new() }
        }
        _ => Vec::new(),
    };
    Ok(Some(drafts).filter(|drafts| !drafts.is_empty()))
}
