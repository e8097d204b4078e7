//! The life of one link: its tasks, and what they do with the frames and questions that arrive.
//!
//! Requests run on the task that reads them. Only a broadcast read has a task of its own, since it may be long.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{FuturesUnordered, SelectAll, StreamExt};
use gyre_ring::Handler;
use gyre_ring::message::{Request, Response};
use tokio::task::{AbortHandle, JoinSet};

use super::calls::is_cancellable;
use super::frame::{CallId, Frame, failed, read_frames};
use super::{Link, Links, read_whole, write_whole};
use crate::service::Service;
use crate::tasks::Tasks;

/// Lists the link and serves it until it ends.
pub fn spawn(link: Link, links: &Arc<Links>, service: &Arc<Service>, tasks: &Tasks) {
    let link = Arc::new(link);
    let listed = Listed::new(link.clone(), links.clone());
    let (questions, requests, reader) = (service.clone(), service.clone(), link.clone());
    tasks.spawn(async move {
        let link = &listed.link;
        tokio::select! {
            () = link.outbox.send_all(&link.connection) => {}
            () = answer_questions(link, &questions) => {}
        }
    });
    tasks.spawn(async move {
        let link = Closing(reader);
        tokio::select! {
            biased;
            handler = requests.handler() => serve_frames(&link.0, handler).await,
            _ = link.0.connection.closed() => {}
        }
    });
}

/// However a link's task ends, even by a panic, the link ends with it.
struct Closing(Arc<Link>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Keeps the peer up while it lives.
struct Listed {
    link: Arc<Link>,
    links: Arc<Links>,
}

impl Listed {
    fn new(link: Arc<Link>, links: Arc<Links>) -> Self {
        if links.edit(|open| open.push(link.clone())) {
            tracing::info!("{} is up", link.peer.address);
        }
        Self { link, links }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Link { peer, connection, calls, .. } = &*self.link;
        let reason = connection.close_reason().filter(|reason| *reason != quinn::ConnectionError::LocallyClosed);
        let went_down = self.links.edit(|open| open.retain(|link| !Arc::ptr_eq(link, &self.link)));
        if went_down && let Some(reason) = reason {
            tracing::info!("{} is down: {reason}", peer.address);
        }
        self.link.close();
        calls.close();
    }
}

async fn answer_questions(link: &Link, service: &Service) {
    let answer = |(send, receive): (quinn::SendStream, _)| async move {
        let question = read_whole(receive).await.ok()?;
        let answer = tokio::select! {
            answer = service.answer(question, link) => answer?,
            _ = send.stopped() => return None,
        };
        write_whole(send, answer).await.ok()
    };
    let mut answering = FuturesUnordered::new();
    loop {
        tokio::select! {
            streams = link.connection.accept_bi() => match streams {
                Ok(streams) => answering.push(answer(streams)),
                Err(_) => return,
            },
            Some(_) = answering.next() => {}
        }
    }
}

async fn serve_frames(link: &Link, handler: &Arc<dyn Handler>) {
    let run = |id: CallId, request| async move { (id, handler.handle(request).await) };
    let mut streams = std::pin::pin!(futures::stream::unfold((), |()| async {
        Some((Box::pin(read_frames(link.connection.accept_uni().await.ok()?)), ()))
    }));
    let (mut frames, mut running, mut scans) = (SelectAll::new(), FuturesUnordered::new(), Scans::default());
    loop {
        // A flood of frames must leave the thread time for heartbeats.
        tokio::task::coop::consume_budget().await;
        tokio::select! {
            biased;
            Some((id, response)) = running.next() => link.outbox.reply(id, response),
            Some((id, response)) = scans.next(), if !scans.by_call.is_empty() => link.outbox.reply(id, response),
            Some(frame) = frames.next() => match frame {
                Ok(Frame::Request(id, request)) if is_cancellable(&request) => scans.start(id, request, handler),
                Ok(Frame::Request(id, request)) => running.push(run(id, request)),
                Ok(Frame::Reply(id, response)) => link.calls.complete(id, response),
                Ok(Frame::Cancel(id)) => scans.cancel(id),
                Err(cause) => break tracing::warn!("closing the link to {}: {cause}", link.peer.address),
            },
            stream = streams.next() => match stream {
                Some(stream) => frames.push(stream),
                None => break,
            },
        }
    }
    link.close();
    drop(scans);
    // Nobody will hear of it, but a write that has arrived is carried out.
    while running.next().await.is_some() {}
}

/// The broadcast reads of one peer. Dropping it stops them.
#[derive(Default)]
struct Scans {
    tasks: JoinSet<(CallId, Response)>,
    by_call: BTreeMap<CallId, AbortHandle>,
}

impl Scans {
    fn start(&mut self, id: CallId, request: Request, handler: &Arc<dyn Handler>) {
        let handler = handler.clone();
        self.by_call.insert(id, self.tasks.spawn(async move { (id, handler.handle(request).await) }));
    }

    fn cancel(&self, id: CallId) {
        self.by_call.get(&id).into_iter().for_each(AbortHandle::abort);
    }

    /// The next to end, in whatever way.
    async fn next(&mut self) -> Option<(CallId, Response)> {
        let (id, response) = match self.tasks.join_next().await? {
            Ok(done) => done,
            Err(error) => {
                let (&id, _) = self.by_call.iter().find(|(_, task)| task.id() == error.id())?;
                (id, failed(format!("the read was stopped: {error}")))
            }
        };
        self.by_call.remove(&id);
        Some((id, response))
    }
}
