//! The stored form of an event. Frozen: add optional fields only.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Hlc, Id, Memory, Payload, Scope, Statement, Time, decode, encode};

/// An event's place in this machine's log, from 1. It stays the same across generations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position(pub u64);

/// The unit of sharing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Local,
    Personal,
    Team(Id),
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("local"),
            Self::Personal => f.write_str("personal"),
            Self::Team(project) => write!(f, "team:{project}"),
        }
    }
}

/// An event on its way to the log. A second draft with the same id is dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub id: Id,
    pub stream: Stream,
    pub occurred_at: Time,
    pub scope: Scope,
    pub project: Option<Id>,
    pub subject: Option<Id>,
    pub causes: Vec<Id>,
    pub session: Option<Arc<str>>,
    pub payload: Payload,
}

impl Draft {
    pub fn local(payload: Payload, project: Option<Id>, occurred_at: Time) -> Self {
        let (stream, scope) = (Stream::Local, Scope::Project);
        Self {
            id: Id::random(),
            stream,
            occurred_at,
            scope,
            project,
            subject: None,
            causes: vec![],
            session: None,
            payload,
        }
    }

    /// Adds a memory, which takes the id of this event.
    pub fn memory(id: Id, statement: Statement, scope: Scope, project: Option<Id>, occurred_at: Time) -> Self {
        let project = project.filter(|_| scope != Scope::User);
        let stream = statement.stream(scope, project);
        Self {
            id,
            stream,
            scope,
            subject: Some(id),
            ..Self::local(Payload::MemoryAdded(statement), project, occurred_at)
        }
    }

    pub fn change(memory: &Memory, stream: Stream, payload: Payload, occurred_at: Time) -> Self {
        Self {
            stream,
            scope: memory.scope,
            subject: Some(memory.id),
            ..Self::local(payload, memory.project, occurred_at)
        }
    }

    /// Marks this as a decision about an earlier event. The id is derived, so deciding again adds nothing.
    pub fn because(self, cause: Id) -> Self {
        let id = match self.payload {
            Payload::MemoryAdded(_) => self.id,
            _ => Id::derive(&[&cause, &self.payload.kind(), &self.subject.unwrap_or_default()]),
        };
        Self { id, causes: vec![cause], ..self }
    }

    pub fn in_session(self, session: Option<Arc<str>>) -> Self {
        Self { session, ..self }
    }

    pub fn seal(self, origin: Id, seq: u64, hlc: Hlc) -> Envelope {
        let Self { id, stream, occurred_at, scope, project, subject, causes, session, payload } = self;
        let (kind, version, body) = (payload.kind().into(), Envelope::VERSION, Some(encode(&payload)));
        let author = None;
        Envelope {
            id,
            origin,
            stream,
            seq,
            hlc,
            occurred_at,
            kind,
            version,
            scope,
            project,
            subject,
            causes,
            session,
            author,
            body,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub id: Id,
    pub origin: Id,
    pub stream: Stream,
    /// Gapless from 1, for each origin and stream.
    pub seq: u64,
    pub hlc: Hlc,
    pub occurred_at: Time,
    pub kind: String,
    pub version: u16,
    pub scope: Scope,
    pub project: Option<Id>,
    pub subject: Option<Id>,
    pub causes: Vec<Id>,
    pub session: Option<Arc<str>>,
    /// A teammate's database role. Set from the server's own record when the event is pulled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// Absent after a purge or once retention has passed.
    #[serde(with = "serde_bytes")]
    pub body: Option<Vec<u8>>,
}

impl Envelope {
    pub const VERSION: u16 = 1;

    /// The one place where stored bodies become current types, so upcasting belongs here.
    /// `None` for a body that is erased, malformed or from a newer release.
    pub fn payload(&self) -> Option<Payload> {
        match self.version {
            1 => decode(self.body.as_ref()?).ok().filter(|payload: &Payload| payload.kind() == self.kind),
            _ => None,
        }
    }

    /// A raw observation of a conversation, whose body retention drops.
    pub fn is_capture(&self) -> bool {
        matches!(
            self.kind.as_str(),
            "session_started"
                | "prompt_submitted"
                | "tool_used"
                | "tool_failed"
                | "turn_ended"
                | "context_compacted"
                | "session_ended"
        )
    }
}
