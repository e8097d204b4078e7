//! The server against a stand-in for the coordinator, which can be made to hang, panic or answer at any length.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::channel::{mpsc, oneshot};
use gyre_cql::message::{Columns, Response, Rows};
use gyre_model::CqlType;
use gyre_model::access::{Caller, RoleEdit, RoleId, RoleSettings, Secret};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

use super::connection::MAX_REQUESTS_IN_FLIGHT;
use super::*;
use crate::gate::{LOGIN_TIME, MAX_GUESTS, passwords};

const MIB: usize = 1 << 20;
const BUDGET_BYTES: usize = 8 * MIB;

const ERROR: u8 = 0x00;
const READY: u8 = 0x02;
const AUTHENTICATE: u8 = 0x03;
const RESULT: u8 = 0x08;
const EVENT: u8 = 0x0c;
const AUTH_SUCCESS: u8 = 0x10;
const SERVER_ERROR: [u8; 4] = [0, 0, 0, 0];
const PROTOCOL_ERROR: [u8; 4] = [0, 0, 0, 0x0a];
const BAD_CREDENTIALS: [u8; 4] = [0, 0, 1, 0];
const OVERLOADED: [u8; 4] = [0, 0, 0x10, 0x01];
const BOOTSTRAPPING: [u8; 4] = [0, 0, 0x10, 0x02];

struct StandIn {
    started: AtomicUsize,
    /// How many requests wait at `gate`.
    waiting: watch::Sender<usize>,
    gate: Semaphore,
    roles: Mutex<Arc<Roles>>,
}

struct Waiting<'a>(&'a watch::Sender<usize>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Service for StandIn {
    fn roles(&self) -> Arc<Roles> {
        self.roles.lock().clone()
    }

    /// Each word of the query is a step, and the result has a row for each `big`.
    fn run(&self, session: Arc<Session>, request: Request, _: bool) -> BoxFuture<'_, Reply> {
        let Request::Query { text, .. } = request else { unreachable!("the tests send only queries") };
        Box::pin(async move {
            self.started.fetch_add(1, Ordering::Relaxed);
            let mut rows = Rows::new(Arc::new(Columns::of("", "", [("", CqlType::Blob)])));
            for step in text.split(' ') {
                match step {
                    "wait" => {
                        self.waiting.send_modify(|count| *count += 1);
                        let _waiting = Waiting(&self.waiting);
                        self.gate.acquire().await.unwrap().forget();
                    }
                    "work" => std::thread::sleep(std::time::Duration::from_millis(1)),
                    "panic" => panic!("as the test asks"),
                    "refuse" => return Err(gyre_cql::Error::Unauthorized(String::new())).into(),
                    "use" => return Ok(Response::SetKeyspace("chosen".into())).into(),
                    "keyspace" => rows.push([session.keyspace.as_ref()]),
                    "big" => rows.push([Some(vec![0; MIB])]),
                    _ => {}
                }
            }
            Ok(Response::Rows(rows)).into()
        })
    }
}

struct Running {
    address: SocketAddr,
    service: Arc<StandIn>,
    events: mpsc::UnboundedSender<Event>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Running {
    async fn start() -> Self {
        Self::behind(Gate::default()).await
    }

    /// It has logins but no TLS, and a role `ann` whose password is `right`.
    async fn with_logins() -> Self {
        let server = Self::behind(Gate::with_logins()).await;
        let password_hash = passwords::hash(&Secret("right".into())).ok();
        server.edit(RoleEdit::Create(
            "ann".into(),
            RoleSettings { can_log_in: Some(true), is_superuser: None, password_hash },
        ));
        server
    }

    fn edit(&self, edit: RoleEdit) {
        let mut roles = self.service.roles.lock();
        *roles = roles.edited(edit, Caller::Unchecked).into();
    }

    async fn behind(gate: Gate) -> Self {
        let server = Server::bind(([127, 0, 0, 1], 0).into(), gate.into()).await.unwrap();
        let (address, roles) = (server.listener.address(), Mutex::default());
        let service =
            Arc::new(StandIn { started: 0.into(), waiting: watch::Sender::new(0), gate: Semaphore::new(0), roles });
        let ((events, followed), (stop, stopped)) = (mpsc::unbounded(), oneshot::channel());
        let server = Server { budget: Budget::new(BUDGET_BYTES), ..server };
        let task = tokio::spawn(server.run(service.clone(), followed, async { _ = stopped.await }));
        Self { address, service, events, stop, task }
    }

    async fn connect(&self) -> Client {
        self.start_up(READY).await
    }

    async fn log_in(&self, token: &str) -> (Client, Frame) {
        let mut client = self.start_up(AUTHENTICATE).await;
        client.send(&frame(0, 0x0f, &[&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat())).await;
        let answer = client.receive().await;
        (client, answer)
    }

    async fn start_up(&self, answer: u8) -> Client {
        let mut client = Client(TcpStream::connect(self.address).await.unwrap());
        client.0.set_nodelay(true).unwrap();
        client.send(&frame(0, 0x01, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0")).await;
        assert_eq!(client.receive().await.opcode, answer);
        client
    }

    async fn until_waiting(&self, count: usize) {
        self.service.waiting.subscribe().wait_for(|waiting| *waiting == count).await.unwrap();
    }
}

struct Client(TcpStream);

struct Frame {
    stream: i16,
    opcode: u8,
    body: Vec<u8>,
}

impl Frame {
    fn is_error(&self, code: [u8; 4]) -> bool {
        self.opcode == ERROR && self.body[..4] == code
    }
}

impl Client {
    async fn send(&mut self, frames: &[u8]) {
        self.0.write_all(frames).await.unwrap();
    }

    async fn receive(&mut self) -> Frame {
        self.0.read_u16().await.unwrap();
        let (stream, opcode) = (self.0.read_i16().await.unwrap(), self.0.read_u8().await.unwrap());
        let mut body = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut body).await.unwrap();
        Frame { stream, opcode, body }
    }

    async fn ask(&mut self, text: &str) -> Frame {
        self.send(&query(0, text)).await;
        self.receive().await
    }

    async fn is_closed(&mut self) -> bool {
        self.0.read_u8().await.is_err()
    }
}

fn frame(stream: i16, opcode: u8, body: &[u8]) -> Vec<u8> {
    [&[4, 0], &stream.to_be_bytes()[..], &[opcode], &(body.len() as u32).to_be_bytes(), body].concat()
}

fn query(stream: i16, text: &str) -> Vec<u8> {
    frame(stream, 0x07, &[&(text.len() as u32).to_be_bytes(), text.as_bytes(), &[0, 1, 0]].concat())
}

fn queries(count: usize, text: &str) -> Vec<u8> {
    (0..count as i16).flat_map(|stream| query(stream, text)).collect()
}

#[tokio::test]
async fn only_a_free_loopback_port_is_bound() {
    let refusal = async |address| Server::bind(address, Arc::default()).await.err().unwrap().to_string();
    assert!(refusal(([0, 0, 0, 0], 0).into()).await.contains("loopback"));
    assert!(refusal(Running::start().await.address).await.contains("another cql_port"));
}

#[tokio::test]
async fn a_slow_or_panicking_request_holds_up_no_other() {
    let server = Running::start().await;
    let mut client = server.connect().await;
    client.send(&[query(1, "wait panic"), query(2, "wait"), query(3, "panic")].concat()).await;
    assert!(client.receive().await.is_error(SERVER_ERROR));
    assert_eq!(client.ask("").await.opcode, RESULT);
    server.service.gate.add_permits(2);
    let answers = [client.receive().await, client.receive().await];
    assert_eq!(answers.map(|answer| (answer.stream, answer.opcode)), [(1, ERROR), (2, RESULT)]);
}

#[tokio::test]
async fn use_changes_the_keyspace_of_its_own_connection() {
    let server = Running::start().await;
    let (mut client, mut other) = (server.connect().await, server.connect().await);
    client.ask("use").await;
    assert!(client.ask("keyspace").await.body.ends_with(b"chosen"));
    assert!(other.ask("keyspace").await.body.ends_with(&[0xff; 4]));
}

#[tokio::test]
async fn requests_end_when_their_client_is_gone() {
    let server = Running::start().await;
    let mut client = server.connect().await;
    client.send(&queries(3, "wait")).await;
    server.until_waiting(3).await;
    drop(client);
    server.until_waiting(0).await;
}

#[tokio::test]
async fn requests_beyond_the_limit_wait_their_turn() {
    let server = Running::start().await;
    let (mut client, count) = (server.connect().await, MAX_REQUESTS_IN_FLIGHT + 100);
    client.send(&queries(count, "wait")).await;
    server.until_waiting(MAX_REQUESTS_IN_FLIGHT).await;
    server.connect().await;
    assert_eq!(server.service.started.load(Ordering::Relaxed), MAX_REQUESTS_IN_FLIGHT);
    server.service.gate.add_permits(count);
    let mut streams = Vec::new();
    for _ in 0..count {
        streams.push(client.receive().await.stream);
    }
    streams.sort();
    assert!(streams.into_iter().eq(0..count as i16));
}

#[tokio::test]
async fn a_client_that_does_not_read_is_not_served_further_until_it_does() {
    let server = Running::start().await;
    let (mut client, mut other) = (server.connect().await, server.connect().await);
    client.send(&queries(100, "big")).await;
    for _ in 0..10 {
        assert_eq!(other.ask("").await.opcode, RESULT);
    }
    assert!(server.service.started.load(Ordering::Relaxed) < 50);
    for _ in 0..100 {
        assert_eq!(client.receive().await.opcode, RESULT);
    }
}

#[tokio::test]
async fn a_connection_full_of_work_lets_another_on_its_thread_in() {
    let server = Running::start().await;
    let (mut busy, mut other) = (server.connect().await, server.connect().await);
    busy.send(&queries(200, "work")).await;
    while server.service.started.load(Ordering::Relaxed) == 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(other.ask("").await.opcode, RESULT);
    assert!(server.service.started.load(Ordering::Relaxed) < 20);
    for _ in 0..200 {
        assert_eq!(busy.receive().await.opcode, RESULT);
    }
}

#[tokio::test]
async fn results_that_the_node_cannot_hold_are_refused() {
    let server = Running::start().await;
    let mut client = server.connect().await;
    client.send(&queries(20, "wait big")).await;
    server.until_waiting(20).await;
    server.service.gate.add_permits(20);
    server.until_waiting(0).await;
    let mut refused = 0;
    for _ in 0..20 {
        refused += usize::from(client.receive().await.is_error(OVERLOADED));
    }
    // The socket's buffers take a few besides.
    assert!((BUDGET_BYTES / 2 / MIB..16).contains(&(20 - refused)), "{refused} were refused");
    assert_eq!(client.ask("big").await.opcode, RESULT);
}

#[tokio::test]
async fn stalled_clients_cannot_stop_small_requests_and_are_dropped_in_time() {
    let server = Running::start().await;
    let large = query(0, &"x".repeat(3 * MIB));
    let (mut stalled, mut client) = ([server.connect().await, server.connect().await], server.connect().await);
    for client in &mut stalled {
        client.send(&[&query(0, ""), &large[..100]].concat()).await;
        client.receive().await;
    }
    client.send(&large).await;
    assert!(client.receive().await.is_error(OVERLOADED));
    assert_eq!(client.ask("").await.opcode, RESULT);

    tokio::time::pause();
    for client in &mut stalled {
        assert!(client.is_closed().await);
    }
    tokio::time::resume();
    client.send(&large).await;
    assert_eq!(client.receive().await.opcode, RESULT);
}

#[tokio::test]
async fn a_frame_that_cannot_be_followed_ends_the_connection_after_its_answers() {
    let server = Running::start().await;
    let mut client = server.connect().await;
    client.send(&[&query(1, "wait")[..], b"GET / HTTP/1.1\r\n"].concat()).await;
    server.until_waiting(1).await;
    server.service.gate.add_permits(1);
    assert_eq!(client.receive().await.opcode, RESULT);
    assert!(client.receive().await.is_error(PROTOCOL_ERROR) && client.is_closed().await);
}

#[tokio::test]
async fn events_go_to_those_who_registered_for_them() {
    let server = Running::start().await;
    let (mut client, mut other) = (server.connect().await, server.connect().await);
    client.send(&frame(0, 0x0b, b"\0\x01\0\x0dSTATUS_CHANGE")).await;
    assert_eq!(client.receive().await.opcode, READY);
    let node = ([127, 0, 0, 2], 9042).into();
    for event in [Event::NewNode(node), Event::Up(node)] {
        server.events.unbounded_send(event).unwrap();
    }
    let Frame { stream, opcode, body } = client.receive().await;
    assert_eq!(
        (stream, opcode, &body[..]),
        (-1, EVENT, &b"\0\x0dSTATUS_CHANGE\0\x02UP\x04\x7f\0\0\x02\0\0\x23\x52"[..])
    );
    assert_eq!(other.ask("").await.opcode, RESULT);
}

#[tokio::test]
async fn a_stopping_server_answers_what_it_has_begun_and_sends_the_rest_elsewhere() {
    let server = Running::start().await;
    let (mut client, mut idle) = (server.connect().await, server.connect().await);
    client.send(&query(1, "wait")).await;
    server.until_waiting(1).await;
    server.stop.send(()).unwrap();
    assert!(idle.is_closed().await && TcpStream::connect(server.address).await.is_err());
    assert!(client.ask("").await.is_error(BOOTSTRAPPING));
    assert_eq!(server.service.started.load(Ordering::Relaxed), 1);
    server.service.gate.add_permits(1);
    assert_eq!(client.receive().await.opcode, RESULT);
    assert!(client.is_closed().await);
    server.task.await.unwrap();
}

#[tokio::test]
async fn nothing_runs_before_a_login_and_little_is_read() {
    let server = Running::with_logins().await;
    for token in ["\0ann\0wrong", "\0nobody\0right", "admin\0ann\0right", "ann", ""] {
        let (mut client, answer) = server.log_in(token).await;
        assert!(answer.is_error(BAD_CREDENTIALS), "{token:?}");
        client.send(&query(0, "")).await;
    }
    let mut client = server.start_up(AUTHENTICATE).await;
    for _ in 1..greeting::MAX_FRAMES {
        assert!(client.ask("").await.is_error(PROTOCOL_ERROR));
    }
    assert!(client.is_closed().await);
    let mut client = server.start_up(AUTHENTICATE).await;
    client.send(&query(0, &"x".repeat(greeting::MAX_FRAME_BYTES))[..20]).await;
    assert!(client.receive().await.is_error(PROTOCOL_ERROR) && client.is_closed().await);
    assert_eq!(server.service.started.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_connection_ends_with_its_role() {
    let server = Running::with_logins().await;
    let (mut client, answer) = server.log_in("ann\0ann\0right").await;
    assert_eq!(answer.opcode, AUTH_SUCCESS);
    assert_eq!((client.ask("refuse").await.opcode, client.ask("").await.opcode), (ERROR, RESULT));
    server.edit(RoleEdit::Drop(RoleId(1)));
    assert!(client.ask("refuse").await.opcode == ERROR && client.is_closed().await);
}

#[tokio::test]
async fn idle_strangers_keep_nobody_out_and_are_dropped_in_time() {
    crate::process::prepare();
    let server = Running::with_logins().await;
    let (mut member, _) = server.log_in("\0ann\0right").await;
    let mut idle = Vec::new();
    for _ in 0..=MAX_GUESTS {
        idle.push(server.start_up(AUTHENTICATE).await);
    }
    assert!(idle[0].is_closed().await);
    assert_eq!(server.log_in("\0ann\0right").await.1.opcode, AUTH_SUCCESS);

    tokio::time::pause();
    tokio::time::advance(LOGIN_TIME).await;
    assert!(idle[MAX_GUESTS].is_closed().await);
    assert_eq!(member.ask("").await.opcode, RESULT);
}
