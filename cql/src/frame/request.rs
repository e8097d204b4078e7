//! Reads the body of a client's frame.

use bytes::Bytes;
use gyre_model::access::Secret;
use gyre_model::{Consistency, Seconds, Timestamp};

use super::notation::{Reader, truncated};
use super::{Compression, Header, Incoming, KnownColumns, Topics, flag, opcode};
use crate::Error;
use crate::message::{BatchEntry, BatchKind, Digest, Parameters, Request, Values, Version, take_entry};

/// The flags that say which parameters follow.
mod has {
    pub const VALUES: u32 = 0x01;
    pub const SKIP_METADATA: u32 = 0x02;
    pub const PAGE_SIZE: u32 = 0x04;
    pub const PAGING_STATE: u32 = 0x08;
    pub const SERIAL_CONSISTENCY: u32 = 0x10;
    pub const TIMESTAMP: u32 = 0x20;
    pub const NAMES: u32 = 0x40;
    pub const KEYSPACE: u32 = 0x80;
    pub const NOW: u32 = 0x100;
    /// PREPARE has flags of its own.
    pub const KEYSPACE_TO_PREPARE_IN: i32 = 0x01;
}

pub(super) fn decode(header: &Header, bytes: &Bytes) -> Result<Incoming, Error> {
    let mut body = Body { bytes, reader: Reader(bytes), version: header.version, known: KnownColumns::default() };
    if header.flags & flag::CUSTOM_PAYLOAD != 0 {
        // It is meant for a server's plug-ins, and there are none.
        for _ in 0..body.reader.short()? {
            body.reader.string().and_then(|_| body.reader.bytes())?;
        }
    }
    let request = match header.opcode {
        opcode::EXECUTE => body.execute()?,
        opcode::QUERY => body.query()?,
        opcode::BATCH => body.batch()?,
        opcode::PREPARE => body.prepare()?,
        opcode::OPTIONS => return Ok(Incoming::Options),
        opcode::STARTUP => return body.startup().map(Incoming::Startup),
        opcode::AUTH_RESPONSE => return body.login(),
        opcode::REGISTER => return body.topics().map(Incoming::Register),
        other => return Err(Error::Protocol(format!("Opcode {other:#04x} is not a request that this server takes"))),
    };
    Ok(Incoming::Request { request, traced: header.flags & flag::TRACED != 0, known: body.known })
}

struct Body<'a> {
    bytes: &'a Bytes,
    reader: Reader<'a>,
    version: Version,
    known: KnownColumns,
}

impl Body<'_> {
    fn execute(&mut self) -> Result<Request, Error> {
        let id = self.statement_id()?;
        if self.version >= Version::V5 {
            self.known.id = Some(self.reader.short_bytes()?.try_into().unwrap_or_default());
        }
        let (values, parameters) = self.parameters()?;
        Ok(Request::Execute { id, values, parameters })
    }

    fn query(&mut self) -> Result<Request, Error> {
        let text = self.reader.long_string()?.to_owned();
        let (values, parameters) = self.parameters()?;
        Ok(Request::Query { text, values, parameters })
    }

    fn batch(&mut self) -> Result<Request, Error> {
        let kind = match self.reader.byte()? {
            0 => BatchKind::Logged,
            1 => BatchKind::Unlogged,
            2 => BatchKind::Counter,
            other => return Err(Error::Protocol(format!("Unknown kind of batch: {other}"))),
        };
        let entries = (0..self.reader.short()?).map(|_| {
            let entry = match self.reader.byte()? {
                0 => BatchEntry::Text(self.reader.long_string()?.to_owned()),
                1 => BatchEntry::Prepared(self.statement_id()?),
                other => return Err(Error::Protocol(format!("Unknown kind of statement in a batch: {other}"))),
            };
            Ok((entry, self.values(false)?))
        });
        Ok(Request::Batch { kind, entries: entries.collect::<Result<_, _>>()?, parameters: self.parameters()?.1 })
    }

    fn prepare(&mut self) -> Result<Request, Error> {
        let text = self.reader.long_string()?.to_owned();
        let has_keyspace = self.version >= Version::V5 && self.reader.int()? & has::KEYSPACE_TO_PREPARE_IN != 0;
        Ok(Request::Prepare { text, keyspace: has_keyspace.then(|| self.reader.string().map(Into::into)).transpose()? })
    }

    fn statement_id(&mut self) -> Result<Digest, Error> {
        let id = self.reader.short_bytes()?;
        id.try_into().map_err(|_| Error::Unprepared { id: Bytes::copy_from_slice(id) })
    }

    fn parameters(&mut self) -> Result<(Values, Parameters), Error> {
        let mut parameters = Parameters::at(self.consistency()?);
        let flags = if self.version >= Version::V5 { self.reader.int()? as u32 } else { self.reader.byte()?.into() };
        let has = |flag| flags & flag != 0;
        self.known.skip = has(has::SKIP_METADATA);
        let values = if has(has::VALUES) { self.values(has(has::NAMES))? } else { Values::default() };
        if has(has::PAGE_SIZE) {
            parameters.page_size = u32::try_from(self.reader.int()?).ok().filter(|size| *size > 0);
        }
        if has(has::PAGING_STATE) {
            let state = self.reader.bytes()?.filter(|state| !state.is_empty());
            parameters.paging_state = state.map(|state| self.bytes.slice_ref(state));
        }
        if has(has::SERIAL_CONSISTENCY) {
            parameters.serial_consistency = self.consistency()?;
        }
        if has(has::TIMESTAMP) {
            parameters.timestamp = Some(Timestamp(self.reader.long()?));
            if parameters.timestamp == Some(Timestamp::MIN) {
                return Err(Error::Protocol(format!("The timestamp must be greater than {}", i64::MIN)));
            }
        }
        if has(has::KEYSPACE) {
            parameters.keyspace = Some(self.reader.string()?.to_owned());
        }
        if has(has::NOW) {
            parameters.now = Some(Seconds(self.reader.int()? as u32));
        }
        Ok((values, parameters))
    }

    fn consistency(&mut self) -> Result<Consistency, Error> {
        let code = self.reader.short()?;
        Consistency::from_code(code).ok_or_else(|| Error::Protocol(format!("Unknown consistency level: {code}")))
    }

    fn values(&mut self, named: bool) -> Result<Values, Error> {
        let (len, start) = (self.reader.short()?, self.reader.0);
        for _ in 0..len {
            take_entry(&mut self.reader.0, named).ok_or_else(truncated)?;
        }
        Ok(Values { encoded: self.bytes.slice_ref(&start[..start.len() - self.reader.0.len()]), len, named })
    }

    /// Drivers add options of their own, which mean nothing here.
    fn startup(&mut self) -> Result<Option<Compression>, Error> {
        let (mut has_cql_version, mut compression) = (false, None);
        for _ in 0..self.reader.short()? {
            let (option, value) = (self.reader.string()?, self.reader.string()?);
            has_cql_version |= option.eq_ignore_ascii_case("CQL_VERSION");
            if option.eq_ignore_ascii_case("COMPRESSION") {
                compression = Some(self.compression(value)?);
            }
        }
        if !has_cql_version {
            return Err(Error::Protocol("STARTUP must give a CQL_VERSION".into()));
        }
        Ok(compression)
    }

    /// SASL PLAIN: whom to act as, if another, then the user and the password, with a zero byte between each two.
    fn login(&mut self) -> Result<Incoming, Error> {
        let token = str::from_utf8(self.reader.bytes()?.unwrap_or_default()).unwrap_or_default();
        match token.split('\0').collect::<Vec<_>>()[..] {
            [acting_as, user, password] if acting_as.is_empty() || acting_as == user => {
                Ok(Incoming::Login { user: user.to_owned(), password: Secret(password.to_owned()) })
            }
            [_, _, _] => Err(Error::BadCredentials("A user cannot log in to act as another".into())),
            _ => Err(Error::BadCredentials("A login is a user name and a password, in UTF-8, by SASL PLAIN".into())),
        }
    }

    fn compression(&self, name: &str) -> Result<Compression, Error> {
        match Compression::NAMED.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, Compression::Snappy)) if self.version >= Version::V5 => {
                Err(Error::Protocol("Protocol version 5 has no Snappy compression: use lz4, or version 4".into()))
            }
            Some((_, compression)) => Ok(compression),
            None => Err(Error::Protocol(format!("Unknown compression '{name}': use lz4 or snappy"))),
        }
    }

    fn topics(&mut self) -> Result<Topics, Error> {
        let mut topics = Topics::default();
        for _ in 0..self.reader.short()? {
            let name = self.reader.string()?;
            topics.add(Topics::named(name).ok_or_else(|| Error::Protocol(format!("Unknown kind of event '{name}'")))?);
        }
        Ok(topics)
    }
}
