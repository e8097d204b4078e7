//! Thrift connections that carry odd or bad bytes. Well-formed calls are tested with real clients.

use futures::future::{join, pending};
use gyre_coordinator::activity::Kind;
use gyre_model::Consistency;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::{ring_with_table, service};
use crate::world::simulate;

/// In the binary protocol, with sequence number 7.
fn message(kind: u8, method: &str, fields: &[u8]) -> Vec<u8> {
    [&[0x80, 1, 0, kind, 0, 0, 0, method.len() as u8], method.as_bytes(), &[0, 0, 0, 7], fields, &[0]].concat()
}

/// All that a node answers to `sent`, which reaches it in pieces of at most `piece_bytes`.
fn answer(sent: &[u8], piece_bytes: usize) -> Vec<u8> {
    simulate(async {
        let world = ring_with_table(1, 1).await;
        let (hbase, (client, server)) = (service(&world, 0), duplex(piece_bytes));
        let ((mut input, mut output), mut answer) = (tokio::io::split(client), Vec::new());
        let send = async {
            // A node may hang up on bytes that are not Thrift.
            _ = output.write_all(sent).await;
            output.shutdown().await.unwrap();
        };
        let serve = gyre_hbase::thrift::serve(&hbase, server, ([127, 0, 0, 1], 9090).into(), pending());
        join(serve, join(send, input.read_to_end(&mut answer))).await.1.1.unwrap();
        answer
    })
}

fn has(answer: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(answer).contains(text)
}

#[test]
fn calls_may_come_in_any_pieces_and_have_unknown_fields() {
    let unknown = [&[4, 0, 99][..], &[0; 8], &[11, 0, 98, 0, 1, 0, 0], &[0; 1 << 16]].concat();
    let call = message(1, "isTableEnabled", &[&unknown[..], &[11, 0, 1, 0, 0, 0, 1, b't']].concat());
    let reply = message(2, "isTableEnabled", &[2, 0, 0, 1]);
    for piece_bytes in [61, 1 << 20] {
        assert_eq!(answer(&call.repeat(2), piece_bytes), reply.repeat(2));
    }
}

#[test]
fn an_unknown_method_leaves_the_connection_open() {
    let answer = answer(&[message(1, "nonsense", &[]), message(1, "getTableNames", &[])].concat(), 1);
    assert!(answer.starts_with(&[0x80, 1, 0, 3]) && has(&answer, "does not serve the call 'nonsense'"));
    assert!(answer.ends_with(&message(2, "getTableNames", &[15, 0, 0, 11, 0, 0, 0, 1, 0, 0, 0, 1, b't'])));
}

#[test]
fn messages_past_a_limit_are_refused_by_name() {
    let framed = [&[0x10, 0, 0, 0][..], &message(1, "mutateRows", &[])].concat();
    assert!(has(&answer(&framed, 1 << 10), "larger than 64 MiB"));
    assert!(has(&answer(&message(1, "mutateRows", &[11, 0, 1, 0x7f, 0, 0, 0]), 1 << 10), "maximum allowed size"));
    assert!(has(&answer(&message(1, "mutateRows", &[12, 0, 1].repeat(1000)), 1 << 10), "nested 16 deep"));
    assert_eq!(answer(b"GET / HTTP/1.1\r\n\r\n", 1 << 10), b"");
}

#[test]
fn calls_and_their_failures_are_counted() {
    simulate(async {
        let world = ring_with_table(1, 1).await;
        let of_table = |name| message(1, "isTableEnabled", &[11, 0, 1, 0, 0, 0, 1, name]);
        let calls = [of_table(b't'), of_table(b'u')].concat();
        let (stream, address) = (tokio::io::join(&calls[..], Vec::new()), ([127, 0, 0, 1], 9090).into());
        _ = gyre_hbase::thrift::serve(&service(&world, 0), stream, address, pending()).await;

        let coordinator = world.client(0, Consistency::One).coordinator;
        let calls: u64 = coordinator.activity().latency(Kind::Thrift).read().buckets.iter().map(|it| it.1).sum();
        assert_eq!((calls, coordinator.activity().thrift_errors.get()), (2, 1));
    });
}
