//! The injector: decides what a hook prints.

mod block;
mod notices;
mod select;

use std::{collections::HashMap, sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use retold_replay::{failpoint, terms::terms};
use retold_schemas::{
    Draft, Id, Injection, Moment, Payload, Place,
    protocol::{Client, Occasion, Offer, Preview},
};

pub use select::rules_left_out;

use crate::{
    Result,
    classify::cues,
    clock,
    recall::{Recall, gist, hit},
    shared::Shared,
    supervisor,
    workers::{Deduplicator, Extractor, Worker},
    writer,
};
use select::Selection;

/// Both are well within what the hook will wait.
const VECTOR_PATIENCE: Duration = Duration::from_millis(220);
const START_PATIENCE: Duration = Duration::from_millis(1200);
/// A prompt with more terms than this can stand alone.
const FOLLOW_UP_TERMS: usize = 7;

pub struct Injector;

pub enum Message {
    Offer(Box<(Place, Occasion, Recall)>, RpcReplyPort<(Offer, Receipt)>),
    Settled(Id),
}

/// What an offer holds, to be recorded once the hook has printed it.
pub struct Receipt {
    draft: Draft,
    faults: Vec<&'static str>,
}

impl Injector {
    pub const NAME: &str = "injector";
}

impl Actor for Injector {
    type Msg = Message;
    /// With the offers that are not in the log yet, so that parallel hooks do not repeat each other.
    type State = (Arc<Shared>, HashMap<Id, (Arc<str>, Injection)>);
    type Arguments = Arc<Shared>;

    async fn pre_start(&self, _: ActorRef<Message>, shared: Arc<Shared>) -> Result<Self::State, ActorProcessingErr> {
        Ok((shared, HashMap::new()))
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        (shared, pending): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        failpoint::pass(Self::NAME);
        let ((place, occasion, recall), reply) = match message {
            Message::Offer(asked, reply) => (*asked, reply),
            Message::Settled(id) => {
                pending.remove(&id);
                return Ok(());
            }
        };
        let (settings, views) = (shared.settings().at(&place), shared.store.views());
        let same_context =
            pending.values().filter(|(session, offer)| *session == occasion.session && offer.agent == occasion.agent);
        let offered = same_context.flat_map(|(_, offer)| &offer.memories).map(|(id, _)| *id);
        let mut selection = Selection::new(shared, &views, &settings, &place, &occasion, offered);
        selection.fill(&recall);
        let being_told: Vec<Id> = pending.values().flat_map(|(_, offer)| offer.told.clone()).collect();
        let (told, mut notices) = notices::due(&views.fold, &settings, &place, &occasion, &being_told);
        let (faults, troubles): (Vec<_>, Vec<_>) = shared.health.take_news().into_iter().unzip();
        let (context, injection) = selection.finish(told);
        notices.extend(troubles.into_iter().chain(notices::overflow(&injection, &views.fold, &place)));
        notices.extend(notices::missing_model(&shared.home, &settings, &occasion));
        let draft = Draft::local(Payload::MemoriesInjected(injection.clone()), Some(place.project), clock::now());
        let draft =
            Draft { causes: occasion.cause.into_iter().collect(), ..draft.in_session(Some(occasion.session.clone())) };
        let id = draft.id;
        if reply.send((Offer { context, notices }, Receipt { draft, faults })).is_ok() {
            pending.insert(id, (occasion.session.clone(), injection));
        }
        Ok(())
    }
}

pub async fn offer(shared: &Arc<Shared>, place: Place, occasion: Occasion) -> Result<(Offer, Receipt)> {
    if occasion.moment == Moment::Start {
        // What was said at the very end of the last conversation must be known in this one.
        let caught_up = async {
            writer::drain().await.ok();
            shared.let_pass(&[Extractor::NAME, Deduplicator::NAME], START_PATIENCE).await;
        };
        tokio::time::timeout(clock::patience(START_PATIENCE), caught_up).await.ok();
        crate::requests::status::faults(shared);
    }
    let recall = match occasion.moment {
        Moment::Prompt if shared.settings().at(&place).inject => {
            Recall::new(shared, &shared.fast_lane, &query(shared, &occasion), VECTOR_PATIENCE).await
        }
        _ => Recall::default(),
    };
    supervisor::call(Injector::NAME, |reply| {
        Message::Offer((place.clone(), occasion.clone(), recall.clone()).into(), reply)
    })
    .await
}

/// What a new conversation would be sent for a prompt. Nothing is recorded.
pub async fn preview(shared: &Arc<Shared>, place: &Place, prompt: String, client: Client) -> Preview {
    let occasion = Occasion { moment: Moment::Prompt, about: prompt, client, ..Occasion::default() };
    let recall = Recall::new(shared, &shared.fast_lane, &query(shared, &occasion), Duration::from_secs(10)).await;
    let (settings, views) = (shared.settings().at(place), shared.store.views());
    let mut selection = Selection::new(shared, &views, &settings, place, &occasion, std::iter::empty());
    let ranked = selection.fill(&recall);
    let (context, injection) = selection.finish(Vec::new());
    let is_sent = |id| injection.memories.iter().any(|(sent, _)| *sent == id);
    Preview {
        candidates: ranked.iter().map(|ranked| (hit(ranked), is_sent(ranked.record.memory.id))).collect(),
        context,
        tokens: injection.tokens,
    }
}

/// What the prompt asks. A short follow-up is read with the turn before it; a bare "ok" asks nothing.
fn query(shared: &Shared, occasion: &Occasion) -> String {
    let asked = gist(&occasion.about);
    let terms = terms(&asked).len();
    if terms == 0 || cues::only_acknowledges(&asked) {
        return String::new();
    }
    if terms > FOLLOW_UP_TERMS || !cues::refers_back(&asked) {
        return asked;
    }
    let prompts =
        shared.store.views().fold.activity.conversations.get(&occasion.session).map(|known| known.prompts.clone());
    let events = prompts.into_iter().flatten().rev().filter_map(|position| shared.store.log().get(position).ok()?);
    let mut earlier = events
        .filter(|event| Some(event.id) != occasion.cause)
        .filter_map(|event| Some(gist(event.payload()?.texts().first()?)));
    match earlier.find(|text| !cues::only_acknowledges(text) && (text.len() > 40 || !cues::refers_back(text))) {
        Some(before) => format!("{asked}\n{}", retold_schemas::text::line(&before, 160)),
        None => asked,
    }
}

impl Receipt {
    pub async fn settle(self, shared: &Shared, printed: bool) {
        let id = self.draft.id;
        let says_something = matches!(&self.draft.payload, Payload::MemoriesInjected(sent) if sent.fresh || sent.tokens > 0 || !sent.told.is_empty());
        // After the hook has gone, so that committing its capture did not compete with answering it.
        writer::drain_soon(shared);
        if !printed {
            shared.health.untell(&self.faults);
        } else if says_something {
            writer::drain().await.ok();
            shared.commit(vec![self.draft]).await.ok();
        }
        if let Some(injector) = ActorRef::<Message>::where_is(Injector::NAME) {
            injector.cast(Message::Settled(id)).ok();
        }
    }
}
