//! The HTTP listener: probes, metrics, and the page with what it asks for.
//!
//! It opens before the rest of the node and closes after it, so the probes tell a node that is starting or draining
//! from a dead one. All else is for a [`Visit`], which has a role's permissions and changes no data.

mod api;
mod metrics;
mod origin;
mod page;
mod visit;

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::{ConnectInfo, DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Router, middleware};
use gyre_coordinator::Coordinator;
use gyre_replica::Replica;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use visit::Visit;

use crate::gate::{Gate, Listener, Protocol, Seat, Stream};

const MAX_BODY_BYTES: usize = 64 << 10;
/// How many queries from the page's box run at a time. Others wait their turn.
const MAX_QUERIES: usize = 16;
/// How long a stopping listener waits for its connections.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Dropping it closes the port.
pub struct Http {
    stage: watch::Sender<Stage>,
    server: JoinSet<std::io::Result<()>>,
}

#[derive(Clone)]
pub enum Stage {
    Starting,
    Serving(Arc<Coordinator>, Arc<Replica>),
    Stopping,
}

#[derive(Clone)]
struct Site {
    stage: watch::Receiver<Stage>,
    gate: Arc<Gate>,
    queries: Arc<Semaphore>,
}

/// A status, and its cause as plain text.
type Refusal = (StatusCode, String);

impl Http {
    /// Serves at once, if an address is given.
    pub async fn start(address: Option<SocketAddr>, gate: Arc<Gate>) -> Result<Self> {
        let (stage, mut server) = (watch::Sender::new(Stage::Starting), JoinSet::new());
        if let Some(address) = address {
            let listener = Listener::bind(Protocol::Http, address, &gate).await?;
            let site = Site { stage: stage.subscribe(), gate, queries: Arc::new(Semaphore::new(MAX_QUERIES)) };
            let mut stages = stage.subscribe();
            let dropped = async move { while stages.changed().await.is_ok() {} };
            server.spawn(serve(listener, routes(site), dropped));
        }
        Ok(Self { stage, server })
    }

    pub fn enter(&self, stage: Stage) {
        self.stage.send_replace(stage);
    }

    /// Returns once the port is free.
    pub async fn stop(self) {
        let Self { stage, mut server } = self;
        drop(stage);
        _ = tokio::time::timeout(CLOSING_TIME, server.join_next()).await;
        server.shutdown().await;
    }
}

async fn serve(
    listener: Listener,
    routes: Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> std::io::Result<()> {
    let service = routes.layer(middleware::from_fn(while_seated)).into_make_service_with_connect_info::<Seat>();
    axum::serve(listener, service).with_graceful_shutdown(stop).await
}

/// Ends a request whose connection has been turned out. The server would not notice that by itself, as it leaves the
/// socket alone while it holds the start of a further request.
async fn while_seated(
    ConnectInfo(seat): ConnectInfo<Seat>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    tokio::select! {
        response = next.run(request) => Ok(response),
        _ = poll_fn(|context| seat.poll_lost(context)) => Err(StatusCode::SERVICE_UNAVAILABLE),
    }
}

fn routes(site: Site) -> Router {
    page::routes()
        .route("/api/overview", get(api::overview))
        .route("/api/query", post(api::query))
        .route("/metrics", get(metrics::scrape))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(site.gate.uses_tls(Protocol::Http), origin::check))
        .route("/health", get("ok\n"))
        .route("/ready", get(async |State(site): State<Site>| site.serving().map(|_| "ready\n")))
        .layer(middleware::map_response(origin::confine))
        .with_state(site)
}

impl Site {
    fn serving(&self) -> Result<(Arc<Coordinator>, Arc<Replica>), Refusal> {
        match self.stage.borrow().clone() {
            Stage::Serving(coordinator, replica) => Ok((coordinator, replica)),
            Stage::Starting => Err((StatusCode::SERVICE_UNAVAILABLE, "The node is starting.\n".into())),
            Stage::Stopping => Err((StatusCode::SERVICE_UNAVAILABLE, "The node is stopping.\n".into())),
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Stream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Stream, SocketAddr) {
        let stream = Listener::accept(self).await;
        let client = stream.client();
        (stream, client)
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        Ok(self.address())
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;
    use crate::gate::LOGIN_TIME;

    #[tokio::test]
    async fn a_guest_whose_request_waits_is_dropped_in_time_even_with_more_behind_it() {
        let listener = Listener::bind(Protocol::Http, ([127, 0, 0, 1], 0).into(), &Gate::with_logins()).await.unwrap();
        let mut client = TcpStream::connect(listener.address()).await.unwrap();
        let (started, mut has_started) = watch::channel(());
        let wait = move || async move {
            started.send_replace(());
            pending::<()>().await
        };
        tokio::spawn(serve(listener, Router::new().route("/", get(wait)), pending()));
        client.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\nGET /").await.unwrap();
        has_started.changed().await.unwrap();

        tokio::time::pause();
        tokio::time::advance(LOGIN_TIME).await;
        tokio::time::resume();
        let read = tokio::time::timeout(LOGIN_TIME, client.read(&mut [0])).await.expect("it is closed");
        assert_eq!(read.unwrap_or(0), 0);
    }
}
