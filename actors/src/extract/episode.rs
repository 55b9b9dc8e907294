//! One short record for each stretch of work: what was asked, what changed, how it ended and what is left.

use std::sync::Arc;

use retold_schemas::{Draft, Envelope, Kind, Payload, Position, Source, Statement, Tier, ToolCall, text};

use crate::{
    Result,
    classify::{cues::pattern, sentences::sentences},
    clock,
    recall::gist,
    shared::Shared,
};

const FILES_NAMED: usize = 6;

pattern!(
    UNFINISHED = r"(?i)\b(?:still|remain(?:s|ing)?|left to|not yet|todo|next steps?|next:|haven't)\b|还没|还需|还差|剩下|尚未|下一步|待办"
);

/// Closes a conversation's stretch up to a position. Talk that changed no file leaves no episode.
pub fn close(shared: &Shared, session: &Arc<str>, through: Position, at_threshold: bool) -> Result<Vec<Draft>> {
    let known = shared
        .store
        .views()
        .fold
        .activity
        .conversations
        .get(session)
        .map(|known| (known.project, known.stretch.clone()));
    let Some((project, mut stretch)) = known else { return Ok(Vec::new()) };
    stretch.retain(|position| *position <= through);
    let read = |position: &Position| shared.store.log().get(*position).transpose();
    let events = stretch.iter().filter_map(read).collect::<Result<Vec<_>, _>>()?;
    let Some(last) = events.last() else { return Ok(Vec::new()) };
    let closing = Draft::local(Payload::StretchClosed { through, at_threshold }, project, clock::now());
    let mut drafts = vec![closing.in_session(Some(session.clone()))];
    if let Some(summary) = summary(&events) {
        let statement = Statement::new(&summary, Kind::Episode, Tier::Temporary, Source::Tool);
        let prompts = events.iter().filter(|event| event.kind == "prompt_submitted").map(|event| event.id);
        drafts.extend(
            super::learn(&shared.store.views().fold, last, statement)
                .map(|draft| Draft { causes: prompts.collect(), ..draft }),
        );
    }
    Ok(drafts)
}

fn summary(events: &[Envelope]) -> Option<String> {
    let (mut asked, mut files, mut reply, mut failing) = (Vec::new(), Vec::new(), String::new(), None);
    let mut prompt = None;
    for payload in events.iter().filter_map(Envelope::payload) {
        match payload {
            Payload::PromptSubmitted { text } if prompt.is_none() || text.len() > 12 => {
                prompt = Some(text::line(&gist(&text), 160))
            }
            Payload::ToolUsed(ToolCall { path: Some(path), wrote: true, .. }) => {
                asked.extend(prompt.take());
                files.retain(|known| *known != path);
                files.push(path);
                reply.clear();
            }
            Payload::ToolUsed(call) if call.command == failing => failing = None,
            Payload::ToolFailed(call) => failing = call.command,
            Payload::TurnEnded { reply: text, .. } if reply.is_empty() => reply = text,
            _ => {}
        }
    }
    let first = asked.first().map(|first| format!("Asked: “{first}”"));
    let latest = asked.get(1..).and_then(<[_]>::last).map(|latest| format!("Later: “{latest}”"));
    let more =
        files.len().checked_sub(FILES_NAMED + 1).map(|more| format!(" and {} more", more + 1)).unwrap_or_default();
    let changed = format!("Changed {}{more}.", files[files.len().saturating_sub(FILES_NAMED)..].join(", "));
    let said: Vec<_> = sentences(&reply).into_iter().map(|sentence| &reply[sentence.range]).collect();
    let outcome = said.first().map(|first| format!("Outcome: {}", text::line(first, 200)));
    let left = said
        .iter()
        .skip(1)
        .find(|sentence| UNFINISHED.is_match(sentence) && !sentence.ends_with([':', '：']))
        .map(|left| format!("Left: {}", text::line(left, 200)));
    let failing = failing.map(|command| format!("Last seen failing: `{}`.", text::line(&command, 80)));
    (!files.is_empty()).then(|| {
        [first, latest, Some(changed), outcome, left, failing].into_iter().flatten().collect::<Vec<_>>().join(" ")
    })
}
