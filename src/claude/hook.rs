//! `retold hook`: records one moment of a conversation, and prints what Claude should know then.
//! Whatever happens it ends soon, with status 0, having printed nothing or one JSON object.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use retold_actors::{clock, home::Home, spool};
use retold_schemas::{
    Id, Moment, limits,
    protocol::{Captured, Occasion, Offer, Request},
    text,
};
use serde_json::{Value, json};

use super::{
    capture::{Recorder, Turn},
    observe::Observer,
    slash,
};
use crate::{client::Client, input};

const PATIENCE: Duration = Duration::from_millis(300);
const COLD_PATIENCE: Duration = Duration::from_secs(2);

pub fn run() -> ExitCode {
    std::panic::set_hook(Box::new(|_| {}));
    console::set_colors_enabled(false);
    if let Ok(Err(error)) = std::panic::catch_unwind(answer) {
        writeln!(io::stderr(), "retold: {error:#}").ok();
    }
    ExitCode::SUCCESS
}

fn answer() -> Result<()> {
    let [soon, later] = [PATIENCE, COLD_PATIENCE].map(|patience| Instant::now() + clock::patience(patience));
    let Some(payload) = read_payload(later)? else { return Ok(()) };
    let folder = super::launch_folder().or_else(|| payload["cwd"].as_str().map(PathBuf::from));
    let (Some(folder), Some(event), false) = (folder, payload["hook_event_name"].as_str(), super::should_stay_out())
    else {
        return Ok(());
    };
    let recorder = Recorder::new(Client::new(Home::find()?, &folder));
    let turn = Turn {
        session: text::line(payload["session_id"].as_str().unwrap_or("unknown"), 128).into(),
        prompt_id: payload["prompt_id"].as_str().map_or_else(|| Id::random().to_string(), String::from),
        at: clock::now(),
    };
    if let Some(words) = payload["prompt"].as_str().filter(|_| event == "UserPromptSubmit").and_then(slash::arguments) {
        let (client, words) = (recorder.client, words.to_owned());
        let reason = by(later, move || slash::answer(&client, &turn.session, &words));
        let reason = reason.unwrap_or_else(|| "retold is still starting; try again in a moment".into());
        return print(
            &json!({"decision": "block", "reason": reason, "hookSpecificOutput": {"hookEventName": event, "suppressOriginalPrompt": true}}),
        );
    }
    if recorder.settings.is_excluded() {
        return Ok(());
    }
    let (draft, occasion) = Observer { recorder: &recorder, turn: &turn, payload: &payload }.observe(event);
    let (client, cause) = (recorder.client, draft.as_ref().map(|draft| draft.id));
    let spooled = draft
        .map(|draft| spool::write(&client.home, &Captured { place: client.place.clone(), drafts: vec![draft] }))
        .transpose();
    let Some(occasion) = occasion.map(|occasion| Occasion { session: turn.session, cause, ..occasion }) else {
        let Some(file) = spooled? else { return Ok(()) };
        return by(soon, move || if client.nudge()? { Ok(()) } else { keep_spool_bounded(&client.home, &file) })
            .unwrap_or(Ok(()));
    };
    let deadline = if occasion.moment == Moment::Start { later } else { soon };
    deliver(client, event, occasion, spooled.map_err(Into::into), deadline)
}

/// Prints what the daemon offers, and any trouble with it or with the spool file.
fn deliver(
    client: Client,
    event: &str,
    occasion: Occasion,
    spooled: Result<Option<PathBuf>>,
    deadline: Instant,
) -> Result<()> {
    let (home, is_start) = (client.home.clone(), occasion.moment == Moment::Start);
    let (answer, trouble) = match by(deadline, move || client.converse::<Offer>(&Request::Inject(occasion))) {
        Some(Ok(answer)) => (Some(answer), None),
        Some(Err(error)) => (None, Some(format!("memory is not working: {error:#}"))),
        None => (None, is_start.then(|| "the daemon did not answer in time; see `retold status`".into())),
    };
    let unsaved = spooled
        .and_then(|file| file.filter(|_| answer.is_none()).map_or(Ok(()), |file| keep_spool_bounded(&home, &file)));
    let trouble = unsaved.err().map(|error| format!("nothing is being captured: {error}")).or(trouble);
    let (Offer { context, mut notices }, mut stream) =
        answer.map_or_else(Default::default, |(offer, stream)| (offer, Some(stream)));
    // On a full disk, saying it at each prompt is better than losing prompts in silence.
    notices
        .extend(trouble.filter(|trouble| is_news(&home, trouble).unwrap_or(is_start || event == "UserPromptSubmit")));
    let mut output = json!({});
    if !context.is_empty() {
        output["hookSpecificOutput"] = json!({"hookEventName": event, "additionalContext": context});
    }
    if !notices.is_empty() {
        output["systemMessage"] =
            notices.iter().map(|notice| format!("retold: {notice}")).collect::<Vec<_>>().join("\n").into();
    }
    if output != json!({}) {
        print(&output)?;
    }
    // Only now does the injection count as sent.
    Ok(stream.as_mut().map_or(Ok(()), |stream| stream.write_all(&[1]))?)
}

/// Stops at the end of the object, so a stdin that is never closed costs nothing.
fn read_payload(deadline: Instant) -> Result<Option<Value>> {
    let (mut bytes, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    while stdin_is_ready(clock::patience(PATIENCE).min(deadline.saturating_duration_since(Instant::now()))) {
        let length = io::stdin().read(&mut chunk)?;
        bytes.extend_from_slice(&chunk[..length]);
        ensure!(bytes.len() <= limits::HOOK_PAYLOAD, "a payload over {} bytes was not recorded", limits::HOOK_PAYLOAD);
        if length == 0 || (length < chunk.len() && bytes.trim_ascii_end().ends_with(b"}")) {
            match input::json(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')) {
                Err(_) if length > 0 => {}
                parsed => return parsed.map(Some),
            }
        }
    }
    Ok(None)
}

/// Only waiting is timed, so a payload that is there is read however busy the machine is.
fn stdin_is_ready(patience: Duration) -> bool {
    let mut stdin = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    unsafe { libc::poll(&raw mut stdin, 1, patience.as_millis() as libc::c_int) != 0 }
}

/// `None` if the work is not done by the deadline. Its thread then ends with the process.
fn by<T: Send + 'static>(deadline: Instant, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, result) = mpsc::sync_channel(1);
    thread::spawn(move || done.send(work()).is_ok());
    result.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
}

/// Counting is slow, so it is done only while no daemon takes files away.
fn keep_spool_bounded(home: &Home, newest: &Path) -> Result<()> {
    if fs::read_dir(home.spool())?.count() > limits::SPOOL_FILES {
        fs::remove_file(newest)?;
        anyhow::bail!("the spool is full at {} events; run `retold doctor`", limits::SPOOL_FILES);
    }
    Ok(())
}

/// `None` if there is no way to remember having said it.
fn is_news(home: &Home, trouble: &str) -> Option<bool> {
    if fs::read_to_string(home.told_fault()).is_ok_and(|told| told == trouble) {
        return Some(false);
    }
    retold_actors::files::write(&home.told_fault(), trouble).ok().map(|()| true)
}

fn print(output: &Value) -> Result<()> {
    Ok(writeln!(io::stdout(), "{output}")?)
}
