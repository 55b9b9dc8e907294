//! The Unix socket.

use std::{io, sync::Arc, time::Duration};

use retold_schemas::{
    decode, encode, limits,
    protocol::{Call, Reply, Request},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{Result, inject, requests, shared::Shared, writer};

const IDLE_LIFE: Duration = Duration::from_secs(60 * 60);
const MUTE_CALLER: Duration = Duration::from_secs(10);

/// Returns when the daemon is to end, and the calls under way have had a moment to finish.
pub async fn serve(shared: &Arc<Shared>, listener: UnixListener, exit_when_idle: bool) {
    let (mut calls, mut ending) = (JoinSet::new(), shared.ending.subscribe());
    while ending.borrow_and_update().is_none() {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(calls.spawn(converse(shared.clone(), stream))),
                Err(_out_of_descriptors) => sleep(Duration::from_millis(50)).await,
            },
            Some(_) = calls.join_next() => {}
            _ = ending.changed() => {}
            () = sleep(IDLE_LIFE), if exit_when_idle && calls.is_empty() => {
                if shared.health.actors().values().all(|progress| progress.busy_since.is_none()) {
                    break;
                }
            }
        }
    }
    drop(listener);
    timeout(Duration::from_secs(2), async { while calls.join_next().await.is_some() {} }).await.ok();
}

async fn converse(shared: Arc<Shared>, mut stream: UnixStream) -> io::Result<()> {
    let call: Call = decode(&timeout(MUTE_CALLER, receive(&mut stream)).await??).map_err(io::Error::other)?;
    shared.reload_settings();
    // Only a strictly newer caller displaces the daemon, so two releases cannot take turns.
    if call.version > crate::version() || shared.home.data(&shared.settings()) != shared.store.layout.0 {
        shared.end(Ok(()));
        return send(&mut stream, &Reply::Restarting).await;
    }
    let reply = |answer: Result<Vec<u8>>| answer.map_or_else(|error| Reply::Failed(error.to_string()), Reply::Done);
    match decode(&call.request) {
        Err(_) => {
            send(&mut stream, &Reply::Failed("the running daemon is of another release; run `retold stop`".into()))
                .await
        }
        Ok(Request::Nudge) => {
            writer::drain_soon(&shared);
            Ok(())
        }
        Ok(Request::Inject(occasion)) => match inject::offer(&shared, call.place, occasion).await {
            Ok((offer, receipt)) => {
                let sent = send(&mut stream, &Reply::Done(encode(&offer))).await;
                let printed = sent.is_ok() && matches!(timeout(MUTE_CALLER, stream.read_u8()).await, Ok(Ok(_)));
                receipt.settle(&shared, printed).await;
                sent
            }
            Err(error) => send(&mut stream, &reply(Err(error))).await,
        },
        Ok(request) => send(&mut stream, &reply(requests::answer(&shared, call.place, request).await)).await,
    }
}

async fn receive(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await? as usize;
    let mut bytes =
        vec![0; if length <= limits::REQUEST { length } else { return Err(io::ErrorKind::InvalidData.into()) }];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn send(stream: &mut UnixStream, reply: &Reply) -> io::Result<()> {
    let bytes = encode(reply);
    timeout(MUTE_CALLER, stream.write_all(&[&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat())).await?
}
