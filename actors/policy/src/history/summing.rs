//! What was asked, what came of it and what is left, in the conversation's own sentences.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use retold_schemas::{
    Envelope, Passage, Role,
    limits::PASSAGE_CHARS,
    protocol::{Excerpt, Summary},
    text,
};
use retold_search::terms::terms;

use crate::{
    cues::{self, pattern},
    learn::voice,
    sentences::{sentences, typed_lines},
};

const SENTENCE_CHARS: usize = 240;
const OPEN_ITEMS: usize = 3;
/// A shorter reply, such as "Pushed.", does not say what the work came to.
const SUBSTANTIAL_BYTES: usize = 160;

pattern!(
    OPEN_SECTION = r"(?i)^[\s#*\d.-]*(?:next(?: steps?)?|remaining(?: work| tasks| items)?|still (?:open|to do)|to ?do|pending(?: tasks)?|follow[- ]?ups?|open (?:items|questions)|not (?:yet )?done|left to do|下一步|后续|待办|遗留问题|未完成|剩余工作)[\s*:：]*$"
);
pattern!(SECTION = r"^\s*(?:#{1,6} |\*\*[^*]+\*\*:?\s*$|\d+\. [A-Z][\w ]{3,40}:\s*$)");
pattern!(
    UNFINISHED = r"(?i)\bstill (?:needs?|has to|have to|to be|to do|fail|missing|open|broken|pending|reports)|\b(?:remains? to|left to do|not yet|yet to be)|^(?:todo|next|pending|remaining):|\bnext step is\b|还没|还需要?|还差|尚未|仍然?(?:需|失败)|下一步是"
);
pattern!(
    PATTER = r"(?i)^(?:let me|let's|i'll|i will|now (?:let|i)|here(?:'s| is| are)|(?:would|do) you|want me|shall i|should i|you(?:'re| are) (?:absolutely )?right|good (?:catch|question|point)|great question|none\b|no (?:explicit |further )?(?:pending|next))|^(?:让我|我来|接下来我|你说得对|如果你需要|需要我)"
);
/// Each search runs it over a hundred passages, for which regex-lite is too slow.
static FINDING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u:\broot cause\b|\bthe (?:\w+ )?(?:cause|problem|issue|bug|culprit|reason|fix) (?:is|was)\b|\bcaused by\b|\bturns out\b|\bfound (?:the|it|that)\b|\b(?:fails?|failed|happens?|broke) because\b)|根本?原因|根因|原因是|问题(?:是|在于|出在)|是因为").expect("a valid pattern")
});

pattern!(CHEER = r"(?i)^(?:perfect|great|excellent|good|done|nice|好的|完美|很好)[!.！。，]\s*");
pattern!(
    ROUTINE = r"(?i)^(?:all |the )?(?:\w+ ){0,2}(?:tests?|checks?|lint(?:ing)?|build) (?:now |still )?(?:pass|are passing|is clean|succeed)|^the (?:\w+ )?(?:fix|issue|bug|problem) (?:is|was) (?:now )?(?:complete|done|ready|fixed|resolved|working|in place)"
);

/// `prompts` and `replies` are oldest first.
pub fn summary(prompts: &[String], replies: &[String]) -> Summary {
    let mut asked: Vec<_> = prompts.iter().filter_map(|prompt| request(prompt)).collect();
    let latest = asked.iter().skip(1).rfind(|later| terms(later).len() > 4).cloned();
    asked.truncate(1);
    asked.extend(latest);
    let telling =
        replies.iter().rposition(|reply| reply.len() >= SUBSTANTIAL_BYTES && outcome(reply).is_some()).unwrap_or(0);
    let outcome = replies.iter().skip(telling).filter_map(|reply| outcome(reply)).next();
    let findings = replies.iter().flat_map(|reply| statements(reply)).filter(|(said, _)| states_a_finding(said));
    let mut found =
        findings.map(|(said, _)| said).filter(|said| outcome.as_ref().is_none_or(|outcome| !outcome.contains(said)));
    let mut open = replies.get(telling).map(|reply| open_items(reply)).unwrap_or_default();
    open.retain(|item| {
        !is_done_in(item, &replies[telling + 1..]) && outcome.as_ref().is_none_or(|outcome| !outcome.contains(item))
    });
    Summary { asked, found: Vec::from_iter(found.next_back()), outcome, open }
}

pub fn excerpt(event: &Envelope, passage: &Passage) -> Excerpt {
    let Passage { text, role, agent, branch, .. } = passage.clone();
    let session = event.session.clone().unwrap_or_default();
    Excerpt {
        id: event.id,
        session,
        agent,
        at: event.occurred_at,
        branch,
        role,
        text,
        project: event.project,
        summary: None,
    }
}

/// A line of the timeline, from the prompts and conclusions of one conversation. `None` if they come to nothing.
pub fn entry(events: &[Envelope]) -> Option<Excerpt> {
    let passages: Vec<_> = events.iter().filter_map(|event| Some((event, event.passage()?))).collect();
    let messages = |role| {
        let whole = passages
            .chunk_by(|(_, a), (_, b)| (a.turn, a.role) == (b.turn, b.role))
            .filter(|parts| parts[0].1.role == role);
        whole
            .map(|parts| parts.iter().map(|(_, part)| part.text.as_str()).collect::<Vec<_>>().join("\n\n"))
            .collect::<Vec<_>>()
    };
    let (summary, (event, first)) = (summary(&messages(Role::User), &messages(Role::Assistant)), passages.first()?);
    let text = Some(text::line(&told(&summary), PASSAGE_CHARS)).filter(|text| !text.is_empty())?;
    Some(Excerpt { text, summary: Some(summary), ..excerpt(event, first) })
}

/// Each part as a sentence or two.
pub fn told(summary: &Summary) -> String {
    let asked = summary.asked.iter().zip(["Asked", "Later"]).map(|(asked, label)| format!("{label}: “{asked}”"));
    let found = summary.found.iter().map(|found| format!("Found: {found}"));
    let open = (!summary.open.is_empty()).then(|| format!("Left: {}", summary.open.join(" ")));
    asked
        .chain(found)
        .chain(summary.outcome.iter().map(|outcome| format!("Outcome: {outcome}")))
        .chain(open)
        .collect::<Vec<_>>()
        .join(" ")
}

/// What a prompt asks for, unless it only says "go on". Of a plan, its title.
fn request(prompt: &str) -> Option<String> {
    let title = || prompt.lines().find_map(|line| line.strip_prefix("# ")).map(String::from);
    let own = Some(voice::own_words(prompt)).filter(|own| !own.is_empty()).or_else(title)?;
    (terms(&own).len() > 1 && !cues::only_acknowledges(&own)).then(|| shortened(&own, 160))
}

fn outcome(reply: &str) -> Option<String> {
    let mut said: Vec<_> =
        statements(reply).into_iter().filter(|(_, is_open)| !is_open).map(|(said, _)| said).collect();
    // That the tests pass does not say what was done.
    said.sort_by_key(|said| ROUTINE.is_match(said));
    let mut said = said.into_iter();
    let first = said.next()?;
    Some(said.next().filter(|_| first.len() < 60).map_or(first.clone(), |second| format!("{first} {second}")))
}

pub fn open_items(reply: &str) -> Vec<String> {
    statements(reply).into_iter().filter(|(_, is_open)| *is_open).map(|(said, _)| said).take(OPEN_ITEMS).collect()
}

pub fn states_a_finding(text: &str) -> bool {
    FINDING.is_match(text) && !ROUTINE.is_match(text)
}

/// Whether later replies report most of an item's words as something done.
pub fn is_done_in(item: &str, later: &[String]) -> bool {
    let own = terms(item);
    later.iter().any(|reply| {
        let done: Vec<_> =
            statements(reply).into_iter().filter(|(_, is_open)| !is_open).flat_map(|(said, _)| terms(&said)).collect();
        own.iter().filter(|term| done.contains(term)).count() * 2 > own.len()
    })
}

/// The sentences that state something, without their Markdown, each with whether it is about work that is left.
pub fn statements(reply: &str) -> Vec<(String, bool)> {
    let (mut found, mut is_open_section) = (Vec::new(), false);
    for line in typed_lines(reply) {
        let whole = &reply[line.clone()];
        if OPEN_SECTION.is_match(whole) || SECTION.is_match(whole) {
            is_open_section = OPEN_SECTION.is_match(whole);
            continue;
        }
        for sentence in sentences(reply, vec![line]).into_iter().filter(|_| !whole.starts_with(['|', '['])) {
            let said = CHEER.replace(&reply[sentence.range].replace("**", ""), "").into_owned();
            let is_whole = terms(&said).len() > 1 && !said.ends_with([':', '：']) && !cues::is_question(&said);
            if is_whole && !PATTER.is_match(&said) {
                let stop = if said.ends_with(['.', '!', '。', '！']) { "" } else { "." };
                found.push((
                    shortened(&(said.clone() + stop), SENTENCE_CHARS),
                    is_open_section || UNFINISHED.is_match(&said),
                ));
            }
        }
    }
    found
}

/// Cut after a sentence where there is one, or else after a word.
pub fn shortened(text: &str, max_chars: usize) -> String {
    let line = text::line(text, max_chars);
    let Some(cut) = line.strip_suffix('…').filter(|_| line != text::line(text, usize::MAX)) else { return line };
    let end = |marks: &[&str]| {
        marks
            .iter()
            .filter_map(|mark| cut.rfind(mark).map(|at| at + mark.trim_end().len()))
            .max()
            .filter(|at| *at > cut.len() / 3)
    };
    match (end(&[". ", "? ", "! ", "。", "？", "！"]), end(&[" "])) {
        (Some(at), _) => cut[..at].into(),
        (_, at) => format!("{}…", &cut[..at.unwrap_or(cut.len())]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_reads_as_sentences() {
        let long = "## What I did\n\nPerfect! All tests pass. The importer now streams its rows, so that large files no longer fill the memory.\n\n- one more detail about the change\n\n**Remaining:**\n- The progress bar shows no total\n- Quoted newlines are untested\n\nWant me to go on?";
        for (prompts, replies, expected) in [
            (
                &["ok", "speed up the importer"][..],
                &[long][..],
                "Asked: “speed up the importer” Outcome: The importer now streams its rows, so that large files no longer fill the memory. Left: The progress bar shows no total. Quoted newlines are untested.",
            ),
            (
                &["speed up the importer", "fix it"],
                &[long, "The progress bar now shows its total."],
                "Asked: “speed up the importer” Outcome: The importer now streams its rows, so that large files no longer fill the memory. Left: Quoted newlines are untested.",
            ),
            (
                &["Implement the following plan:\n\n# Faster imports"],
                &["Let me look.\n\n缓存已经加好。过期逻辑还没写。"],
                "Asked: “Faster imports” Outcome: 缓存已经加好。 Left: 过期逻辑还没写。",
            ),
        ] {
            let [prompts, replies] =
                [prompts, replies].map(|texts| texts.iter().map(|text| text.to_string()).collect::<Vec<_>>());
            assert_eq!(told(&summary(&prompts, &replies)), expected);
        }
    }
}
