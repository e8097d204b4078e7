//! The native protocol at its edges, over raw sockets: bad frames, the limits, and events.

use gyre_cql::frame::MAX_FRAME_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Cql, Ring, patiently};

const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const READY: u8 = 0x02;
const OPTIONS: u8 = 0x05;
const QUERY: u8 = 0x07;
const RESULT: u8 = 0x08;
const PREPARE: u8 = 0x09;
const EXECUTE: u8 = 0x0a;
const REGISTER: u8 = 0x0b;
const EVENT: u8 = 0x0c;

const PROTOCOL_ERROR: u32 = 0x000a;
const SYNTAX_ERROR: u32 = 0x2000;
const INVALID: u32 = 0x2200;
const UNPREPARED: u32 = 0x2500;

const HARMLESS: &str = "SELECT key FROM system.local";
/// Consistency ONE, and no further parameters.
const PARAMETERS: &[u8] = &[0, 1, 0];

#[tokio::test]
async fn bad_frames_get_errors_and_harm_nothing_else() {
    let ring = Ring::start(1).await;
    let mut socket = Socket::started(&ring, 0).await;

    let mut early = Socket::connect(&ring, 0).await;
    early.send(QUERY, &query(HARMLESS)).await;
    assert_eq!(early.error().await, PROTOCOL_ERROR);
    early.0.write_all(&header(0x42, OPTIONS, 0)).await.unwrap();
    assert_eq!(early.error().await, PROTOCOL_ERROR);
    assert!(early.0.read_u8().await.is_err(), "a client of an unknown version is turned away");

    for (opcode, body, code) in [
        (QUERY, query(HARMLESS)[..9].to_vec(), PROTOCOL_ERROR),
        (0x7f, Vec::new(), PROTOCOL_ERROR),
        (STARTUP, strings(1, &["CQL_VERSION", "3.0.0"]), PROTOCOL_ERROR),
        (EXECUTE, [&[0, 16], &[7; 16][..], PARAMETERS].concat(), UNPREPARED),
        (QUERY, query("SELECT * FORM t"), SYNTAX_ERROR),
        (QUERY, query("SELECT * FROM system.local WHERE key = ?"), INVALID),
    ] {
        socket.send(opcode, &body).await;
        assert_eq!(socket.error().await, code, "{}", body.escape_ascii());
    }
    socket.ask(QUERY, &query(HARMLESS)).await;
}

#[tokio::test]
async fn requests_over_the_limits_are_refused_and_the_node_serves_on() {
    let ring = Ring::start(1).await;
    let mut socket = Socket::started(&ring, 0).await;

    socket.0.write_all(&header(4, QUERY, MAX_FRAME_BYTES + 1)).await.unwrap();
    assert_eq!(socket.error().await, INVALID, "the header is enough");
    socket.0.write_all(&vec![0; MAX_FRAME_BYTES + 1]).await.unwrap();

    // Whatever the parser lets through, the rest of the node has the stack for.
    socket.ask(QUERY, &query("USE system")).await;
    let deepest = gyre_cql::ast::MAX_DEPTH - 2;
    for (start, opening, middle, closing, end) in [
        ("SELECT ", "abs(", "rpc_port", ")", " FROM local"),
        ("SELECT ", "[", "rpc_port", "]", " FROM local"),
        ("SELECT ", "", "rpc_port", "+1", " FROM local"),
        ("SELECT * FROM local WHERE ", "(rack = 'a' OR rack > 'b' AND ", "rack = 'c'", ")", " ALLOW FILTERING"),
    ] {
        let nested = |levels| query(&[start, &opening.repeat(levels), middle, &closing.repeat(levels), end].concat());
        socket.ask(QUERY, &nested(deepest)).await;
        socket.send(QUERY, &nested(5_000)).await;
        assert_eq!(socket.error().await, INVALID, "{opening}{closing}");
    }
}

#[tokio::test]
async fn a_flood_of_writes_is_slowed_and_none_is_lost() {
    const WRITES: usize = 3_000;
    let ring = Ring::start(1).await;
    let client = ring.client(0).await;
    client.keyspace("flood", 1).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY)").await;

    let mut socket = Socket::started(&ring, 0).await;
    for k in 0..WRITES {
        socket.send(QUERY, &query(&format!("INSERT INTO flood.t (k) VALUES ({k})"))).await;
    }
    for _ in 0..WRITES {
        assert_eq!(socket.receive().await.0, RESULT);
    }
    assert_eq!(client.run("SELECT count(*) FROM t").await, [WRITES.to_string()]);
}

#[tokio::test]
async fn a_restarted_node_asks_for_a_statement_again_and_gives_it_the_same_id() {
    let mut ring = Ring::start(1).await;
    let prepared = Socket::started(&ring, 0).await.ask(PREPARE, &long_string(HARMLESS)).await;
    let execute = [&prepared[4..22], PARAMETERS].concat();
    ring.stop(0).await;
    ring.restart([0]).await;

    let mut socket = Socket::started(&ring, 0).await;
    socket.send(EXECUTE, &execute).await;
    assert_eq!(socket.error().await, UNPREPARED);
    assert_eq!(socket.ask(PREPARE, &long_string(HARMLESS)).await, prepared);
    assert!(socket.ask(EXECUTE, &execute).await.ends_with(b"local"));
}

#[tokio::test]
async fn a_node_announces_what_happens_on_the_others() {
    let mut ring = Ring::start(2).await;
    let mut socket = Socket::started(&ring, 0).await;
    socket.send(REGISTER, &strings(2, &["SCHEMA_CHANGE", "STATUS_CHANGE"])).await;
    assert_eq!(socket.receive().await.0, READY);

    ring.client(1).await.keyspace("announced", 1).await;
    socket.await_event(&["SCHEMA_CHANGE", "CREATED", "KEYSPACE", "announced"]).await;

    let port = u32::from(ring.address(1).port()).to_be_bytes();
    ring.kill(1);
    assert!(socket.await_event(&["STATUS_CHANGE", "DOWN"]).await.ends_with(&port));
    ring.restart([1]).await;
    assert!(socket.await_event(&["STATUS_CHANGE", "UP"]).await.ends_with(&port));
}

/// A connection in version 4, with every request on stream 0.
struct Socket(TcpStream);

impl Socket {
    async fn connect(ring: &Ring, node: usize) -> Self {
        let socket = TcpStream::connect(ring.address(node)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self(socket)
    }

    async fn started(ring: &Ring, node: usize) -> Self {
        let mut socket = Self::connect(ring, node).await;
        socket.send(STARTUP, &strings(1, &["CQL_VERSION", "3.0.0"])).await;
        assert_eq!(socket.receive().await.0, READY);
        socket
    }

    async fn send(&mut self, opcode: u8, body: &[u8]) {
        self.0.write_all(&[&header(4, opcode, body.len()), body].concat()).await.unwrap();
    }

    /// The opcode and the body.
    async fn receive(&mut self) -> (u8, Vec<u8>) {
        let mut start = [0; 5];
        patiently("a frame", self.0.read_exact(&mut start)).await.unwrap();
        let mut body = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut body).await.unwrap();
        (start[4], body)
    }

    /// The body of the result.
    async fn ask(&mut self, opcode: u8, body: &[u8]) -> Vec<u8> {
        self.send(opcode, body).await;
        let (opcode, body) = self.receive().await;
        assert_eq!(opcode, RESULT, "{}", body.escape_ascii());
        body
    }

    /// The code of the error that comes next.
    async fn error(&mut self) -> u32 {
        let (opcode, body) = self.receive().await;
        assert_eq!(opcode, ERROR);
        u32::from_be_bytes(*body.first_chunk().unwrap())
    }

    /// Waits for an event that starts with these strings, and gives the rest of it.
    async fn await_event(&mut self, start: &[&str]) -> Vec<u8> {
        loop {
            let (opcode, body) = self.receive().await;
            assert_eq!(opcode, EVENT);
            if let Some(rest) = body.strip_prefix(&strings(0, start)[2..]) {
                return rest.to_vec();
            }
        }
    }
}

fn header(version: u8, opcode: u8, body_len: usize) -> Vec<u8> {
    [&[version, 0, 0, 0, opcode], &(body_len as u32).to_be_bytes()[..]].concat()
}

fn query(text: &str) -> Vec<u8> {
    [&long_string(text), PARAMETERS].concat()
}

fn long_string(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

/// A list of `count` strings, or a map of `count` pairs of them.
fn strings(count: u8, texts: &[&str]) -> Vec<u8> {
    [0, count]
        .into_iter()
        .chain(texts.iter().flat_map(|text| [&[0, text.len() as u8], text.as_bytes()].concat()))
        .collect()
}
