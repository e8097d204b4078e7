use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use gyre_model::{Consistency, CqlType, Seconds, Timestamp};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::notation::Writer;
use super::*;
use crate::message::*;
use crate::{Acknowledged, Error, FailureReason, WriteKind};

const V4: Format = Format { version: Version::V4, compression: None };
const V5: Format = Format { version: Version::V5, compression: None };
const FORMATS: [Format; 6] = [
    Format { version: Version::V3, compression: None },
    V4,
    Format { compression: Some(Compression::Lz4), ..V4 },
    Format { compression: Some(Compression::Snappy), ..V4 },
    V5,
    Format { compression: Some(Compression::Lz4), ..V5 },
];

/// Hexadecimal, with text between pairs of quotes.
fn bytes(notation: &str) -> Vec<u8> {
    let part = |(position, part): (usize, &str)| match position % 2 {
        0 => hex::decode(part.replace([' ', '\n'], "")).unwrap(),
        _ => part.into(),
    };
    notation.split('\'').enumerate().flat_map(part).collect()
}

fn frame(version: u8, flags: u8, opcode: u8, body: &[u8]) -> Vec<u8> {
    [&[version, flags, 0, 7, opcode], &(body.len() as u32).to_be_bytes()[..], body].concat()
}

fn in_segments(format: Format, frames: Vec<u8>) -> Vec<u8> {
    if !format.has_segments() {
        return frames;
    }
    let mut segments = Vec::new();
    segment::put(&mut segments, &frames, format.compression.is_some());
    segments
}

/// A frame as a client would send it, outside any segment.
fn packed(format: Format, opcode: u8, body: &[u8]) -> Vec<u8> {
    match format.compression.filter(|_| !format.has_segments()) {
        Some(compression) => frame(format.version as u8, flag::COMPRESSED, opcode, &compression.compress(body)),
        None => frame(format.version as u8, 0, opcode, body),
    }
}

/// Feeds a decoder `step` bytes at a time.
fn decode(format: Option<Format>, input: &[u8], step: usize) -> Result<Vec<Result<Incoming, Error>>, Broken> {
    let (mut decoder, mut all) = (Decoder::default(), Vec::new());
    format.inspect(|format| decoder.start(*format));
    for chunk in input.chunks(step) {
        decoder.input().put_slice(chunk);
        while let Some(header) = decoder.header()?
            && let Some(incoming) = decoder.take(&header)?
        {
            all.push(incoming);
        }
    }
    Ok(all)
}

fn request(format: Format, flags: u8, opcode: u8, body: &str) -> Result<Incoming, Error> {
    let input = in_segments(format, frame(format.version as u8, flags, opcode, &bytes(body)));
    decode(Some(format), &input, 1).unwrap().remove(0)
}

fn query(version: Version, text: &str) -> Vec<u8> {
    let flags: &[u8] = if version == Version::V5 { &[0; 4] } else { &[0] };
    [&(text.len() as u32).to_be_bytes(), text.as_bytes(), &[0, 1], flags].concat()
}

/// The flags and body of the frame that answers with `reply`.
fn encode(version: Version, reply: Reply, known: KnownColumns) -> (u8, Vec<u8>) {
    let mut encoder = Encoder::default();
    encoder.answer_in(version);
    encoder.reply(7, &reply, known);
    (encoder.output()[1], encoder.output()[HEADER_BYTES..].to_vec())
}

const EXECUTE_V5: &str = "0010 '0123456789abcdef' 0010 'fedcba9876543210' 0004 000001ff
    0003 0001 'b' ffffffff 0001 'a' 00000002 cafe 0001 'c' fffffffe
    00000064 00000001 99 0009 0000000000000005 0002 'ks' 00000006";
const BATCH_V4: &str = "01 0002 00 00000001 'x' 0000 01 0010 '0123456789abcdef' 0001 00000000 0001 20 0000000000000005";
const STARTUP: &str = "0003 000b 'CQL_VERSION' 0005 '4.0.0' 0001 'X' 0000 000b 'COMPRESSION' 0006 'Snappy'";

#[test]
fn every_parameter_of_a_request_is_read() {
    let with_payload = format!("0001 0001 'k' 00000001 'v' {EXECUTE_V5}");
    let incoming = request(V5, flag::TRACED | flag::CUSTOM_PAYLOAD, opcode::EXECUTE, &with_payload);
    let Ok(Incoming::Request { request: Request::Execute { id, values, parameters }, traced: true, known }) = incoming
    else {
        panic!("{incoming:?}")
    };
    assert_eq!((&id, known), (b"0123456789abcdef", KnownColumns { id: Some(*b"fedcba9876543210"), skip: true }));
    let bound = values.bind(["a", "b", "c", "a"].into_iter()).unwrap();
    assert_eq!(bound[..], [Value::Set(&[0xca, 0xfe]), Value::Null, Value::Unset, Value::Set(&[0xca, 0xfe])]);
    assert!(matches!(values.bind(["d"].into_iter()), Err(Error::Invalid(_))));
    let expected = Parameters {
        consistency: Consistency::Quorum,
        serial_consistency: Consistency::LocalSerial,
        page_size: Some(100),
        paging_state: Some(vec![0x99].into()),
        timestamp: Some(Timestamp(5)),
        keyspace: Some("ks".into()),
        now: Some(Seconds(6)),
    };
    assert_eq!(parameters, expected);

    let entries = vec![
        (BatchEntry::Text("x".into()), Values::default()),
        (BatchEntry::Prepared(id), Values::from_iter([Value::Set(&[])])),
    ];
    let parameters = Parameters { timestamp: Some(Timestamp(5)), ..Parameters::at(Consistency::One) };
    let batch = Request::Batch { kind: BatchKind::Unlogged, entries, parameters };
    assert!(
        matches!(request(V4, 0, opcode::BATCH, BATCH_V4), Ok(Incoming::Request { request, .. }) if request == batch)
    );
    assert_eq!(request(V4, 0, opcode::STARTUP, STARTUP), Ok(Incoming::Startup(Some(Compression::Snappy))));
}

#[test]
fn a_bad_body_is_a_protocol_error() {
    for (format, opcode, body) in [
        (V4, opcode::QUERY, "7fffffff 'x'"),
        (V4, opcode::QUERY, "00000001 ff 0001 00"),
        (V4, opcode::QUERY, "00000001 'x' 00ff 00"),
        (V4, opcode::QUERY, "00000001 'x' 0001 01 0001 fffffffd"),
        (V4, opcode::QUERY, "00000001 'x' 0001 01 ffff"),
        (V4, opcode::QUERY, "00000001 'x' 0001 20 8000000000000000"),
        (V4, opcode::STARTUP, "0000"),
        (V5, opcode::STARTUP, STARTUP),
        (V4, opcode::REGISTER, "0001 0001 'x'"),
        (V4, opcode::RESULT, ""),
    ] {
        assert!(matches!(request(format, 0, opcode, body), Err(Error::Protocol(_))), "{body}");
    }
}

#[test]
fn requests_arrive_whole_in_every_format_however_they_are_cut() {
    let texts = ["a".to_owned(), "b".repeat(300_000), String::new()];
    for format in FORMATS {
        let sent = |text: &String| in_segments(format, packed(format, opcode::QUERY, &query(format.version, text)));
        let input: Vec<u8> = texts.iter().flat_map(sent).collect();
        for step in [13, 4096, input.len()] {
            let text = |incoming| match incoming {
                Ok(Incoming::Request { request: Request::Query { text, .. }, .. }) => text,
                other => panic!("{other:?} in {format:?}"),
            };
            assert!(decode(Some(format), &input, step).unwrap().into_iter().map(text).eq(texts.clone()), "{format:?}");
        }
    }
}

#[test]
fn an_unknown_version_is_refused_in_the_words_that_drivers_look_for() {
    let message = "Invalid or unsupported protocol version (66); supported versions are (3/v3, 4/v4, 5/v5)";
    let expected = Broken { stream: 7, error: Error::Protocol(message.into()) };
    assert_eq!(decode(None, &frame(0x42, 0, opcode::OPTIONS, &[]), 1), Err(expected));
    assert!(decode(None, &bytes("02 00 00 05 00000000"), 1).is_err());
    assert!(decode(Some(V4), &frame(3, 0, opcode::OPTIONS, &[]), 1).is_err());
}

#[test]
fn a_frame_over_the_limit_is_refused_at_its_header_and_passed_over() {
    let over = MAX_FRAME_BYTES + 1;
    let mut claims = vec![(V4, frame(4, 0, opcode::QUERY, &vec![0; over]), HEADER_BYTES)];
    for (format, claim) in [(FORMATS[2], "7fffffff 00 00"), (FORMATS[3], "ffffffff07 00")] {
        claims.push((format, frame(4, flag::COMPRESSED, opcode::QUERY, &bytes(claim)), HEADER_BYTES + 5));
    }
    for (format, mut input, enough) in claims {
        assert!(matches!(decode(Some(format), &input[..enough], 1).unwrap()[..], [Err(Error::Invalid(_))]));
        input.extend(frame(4, 0, opcode::OPTIONS, &[]));
        assert!(matches!(decode(Some(format), &input, 9999).unwrap()[..], [Err(_), Ok(Incoming::Options)]));
    }
}

#[test]
fn segments_are_those_of_the_drivers_and_any_damage_is_seen() {
    for (format, expected) in
        [(V5, "090002a4c8c1850000070200000000f76a5884"), (FORMATS[5], "0900000004c2b895850000070200000000f76a5884")]
    {
        let mut encoder = Encoder::default();
        encoder.start(format);
        encoder.ready(7);
        assert_eq!(hex::encode(encoder.output()), expected);

        let good = in_segments(format, frame(5, 0, opcode::OPTIONS, &[]));
        for bit in 0..good.len() * 8 {
            let mut damaged = good.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(decode(Some(format), &damaged, 1).is_err(), "bit {bit}");
        }
    }
}

#[test]
fn replies_leave_whole_in_every_format() {
    let columns = Arc::new(Columns::of("ks", "t", [("a", CqlType::Blob)]));
    let replies = [1, 70_000, 70_000, 2, 300_000, 3].map(|len| {
        let mut rows = Rows::new(columns.clone());
        rows.push([Some(vec![len as u8; len])]);
        Reply::from(Ok(Response::Rows(rows)))
    });
    for format in FORMATS {
        let (mut encoder, mut sent) = (Encoder::default(), BytesMut::new());
        encoder.start(format);
        replies.iter().for_each(|reply| encoder.reply(7, reply, KnownColumns::default()));
        while encoder.unsent_bytes() > 0 {
            let len = encoder.output().len().min(50_000);
            sent.put_slice(&encoder.output()[..len]);
            encoder.advance(len);
        }
        let mut frames = if format.has_segments() { BytesMut::new() } else { sent.split() };
        while let Some(payload) = segment::take(&mut sent, format.compression.is_some()).unwrap() {
            assert!(payload.len() == segment::MAX_PAYLOAD_BYTES || [0x85, 300_000u32 as u8].contains(&payload[0]));
            frames.unsplit(payload);
        }
        for reply in &replies {
            let header = frames.split_to(HEADER_BYTES);
            let mut body = frames.split_to((&header[5..]).get_u32() as usize).to_vec();
            if header[1] & flag::COMPRESSED != 0 {
                body = format.compression.unwrap().decompress(&body).unwrap();
            }
            assert!(body == encode(format.version, reply.clone(), KnownColumns::default()).1, "{format:?}");
        }
        assert!(frames.is_empty() && sent.is_empty());
    }
}

#[test]
fn columns_are_left_out_only_for_a_client_that_has_the_present_ones() {
    let columns = Arc::new(Columns::of("k", "t", [("a", CqlType::list(CqlType::Int))]));
    let mut rows = Rows::new(columns.clone());
    rows.push([None::<&[u8]>]);
    rows.paging_state = Some(vec![9]);
    let (id, described) = (hex::encode(columns.id()), "0001 'k' 0001 't' 0001 'a' 0020 0009");
    for (version, known_id, skip, metadata) in [
        (Version::V4, None, true, format!("00000003 00000001 00000001 09 {described}")),
        (Version::V5, Some(columns.id()), false, format!("00000003 00000001 00000001 09 {described}")),
        (Version::V5, Some(columns.id()), true, "00000006 00000001 00000001 09".into()),
        (Version::V5, Some([1; 16]), true, format!("0000000b 00000001 00000001 09 0010 {id} {described}")),
    ] {
        let (_, body) = encode(version, Ok(Response::Rows(rows.clone())).into(), KnownColumns { id: known_id, skip });
        assert_eq!(body, bytes(&format!("00000002 {metadata} 00000001 ffffffff")), "{metadata}");
    }
}

#[test]
fn a_type_with_no_code_goes_by_its_class() {
    let vector = CqlType::Vector { element: Arc::new(CqlType::Float), dimension: 3 };
    let class = "org.apache.cassandra.db.marshal";
    for (version, cql_type, expected) in [
        (Version::V5, vector, format!("0000 0059 '{class}.VectorType({class}.FloatType , 3)'")),
        (Version::V4, CqlType::Duration, format!("0000 002c '{class}.DurationType'")),
        (Version::V5, CqlType::Duration, "0015".into()),
    ] {
        assert_eq!(Columns::of("", "", [("", cql_type)]).encoded(version).bytes[6..], bytes(&expected));
    }
}

#[test]
fn an_error_takes_the_form_that_the_version_has() {
    let acknowledged = Acknowledged { consistency: Consistency::Quorum, received: 1, required: 2 };
    let reason = FailureReason { replica: [127, 0, 0, 2].into(), code: 6, cause: "why".into() };
    let error = Error::WriteFailure { acknowledged, kind: WriteKind::Simple, reasons: [reason].into() };
    for (version, code, failures) in [
        (Version::V3, 0x1100, ""),
        (Version::V4, 0x1500, "00000001"),
        (Version::V5, 0x1500, "00000001 04 7f000002 0006"),
    ] {
        let mut expected = Vec::new();
        expected.put_i32(code);
        expected.put_string(&error.to_string());
        expected.extend(bytes(&format!("0004 00000001 00000002 {failures} 0006 'SIMPLE'")));
        assert_eq!(encode(version, Err(error.clone()).into(), KnownColumns::default()).1, expected);
    }
    let (_, body) = encode(Version::V4, Err(Error::invalid("é".repeat(40_000))).into(), KnownColumns::default());
    assert_eq!((&body[4..6], body.len()), (&[0xff, 0xfe][..], 6 + 0xfffe));
}

#[test]
fn a_trace_id_and_warnings_come_before_the_result() {
    let reply = Reply { result: Ok(Response::Void), trace_id: Some(uuid::Uuid::max()), warnings: vec!["w".into()] };
    let expected = bytes(&format!("{} 0001 0001 'w' 00000001", "ff".repeat(16)));
    assert_eq!(encode(Version::V4, reply, KnownColumns::default()), (flag::TRACED | flag::WARNINGS, expected));
}

#[test]
fn fuzzed_frames_decode_alike_however_they_are_cut() {
    let bodies = |version| {
        let fixed = [(opcode::EXECUTE, EXECUTE_V5), (opcode::BATCH, BATCH_V4), (opcode::STARTUP, STARTUP)];
        let more =
            [(opcode::REGISTER, "0001 000d 'STATUS_CHANGE'"), (opcode::PREPARE, "00000001 'x' 00000001 0001 'k'")];
        let all = fixed.into_iter().chain(more).map(|(opcode, body)| (opcode, bytes(body)));
        all.chain([(opcode::QUERY, query(version, &"USE a;".repeat(9)))])
    };
    // A sample's first byte chooses its format.
    let sample = |(format, number): (Format, u8)| {
        bodies(format.version)
            .map(move |(opcode, body)| [vec![number], packed(format, opcode, &body).repeat(2)].concat())
    };
    let samples: Vec<_> = FORMATS.into_iter().zip(0..).flat_map(sample).collect();
    let (mut requests, mut errors) = (0, 0);
    crate::fuzz::run(&samples, |input, rng| {
        let Some((number, frames)) = input.split_first() else { return };
        let format = FORMATS[usize::from(*number) % FORMATS.len()];
        let mut input = in_segments(format, frames.to_vec());
        if rng.random_ratio(1, 20) && !input.is_empty() {
            let position = rng.random_range(0..input.len());
            input[position] = rng.random();
        }
        let decoded = decode(Some(format), &input, usize::MAX);
        assert_eq!(decoded, decode(Some(format), &input, *[1, 5, 64].choose(rng).unwrap()));
        for incoming in decoded.unwrap_or_default() {
            if let Ok(Incoming::Request { request: Request::Execute { values, .. }, .. }) = &incoming {
                assert_eq!(values.iter().count(), usize::from(values.len));
            }
            *if incoming.is_ok() { &mut requests } else { &mut errors } += 1;
        }
    });
    assert!(requests > 0 && errors > 0, "{requests} requests and {errors} errors");
}
