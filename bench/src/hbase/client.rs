//! A Thrift1 connection as happybase makes it: buffered and binary, one call at a time.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Result, bail};
use gyre_hbase::thrift::{Fields, Value};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::with_capacity(64 << 10, stream)))
    }

    pub fn call(&mut self, method: &str, arguments: impl IntoIterator<Item = Value>) -> Result<Value> {
        let mut out = TBinaryOutputProtocol::new(Vec::new(), true);
        out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        Fields((1..).zip(arguments).collect()).write(&mut out)?;
        self.0.get_mut().write_all(&out.transport)?;

        let mut input = TBinaryInputProtocol::new(&mut self.0, true);
        input.read_message_begin()?;
        match Fields::read(&mut input)?.0.pop() {
            None => Ok(Value::Unused),
            Some((0, result)) => Ok(result),
            Some((_, error)) => bail!("{method} failed: {}", error.get(1).bytes().escape_ascii()),
        }
    }
}
