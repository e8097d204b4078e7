//! Just enough of an HTTP client.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Ring, patiently};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Ring {
    pub async fn get(&self, node: usize, path: &str) -> io::Result<Reply> {
        let cluster = &self.scratch.cluster;
        let address = cluster.http_address(&cluster.nodes[node]).expect("the node serves HTTP");
        let (mut socket, mut text) = (TcpStream::connect(address).await?, String::new());
        socket.write_all(format!("GET {path} HTTP/1.0\r\nhost: {address}\r\n\r\n").as_bytes()).await?;
        patiently(path, socket.read_to_string(&mut text)).await?;
        let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Reply { status: head["HTTP/1.0 ".len()..][..3].parse().unwrap(), body: body.to_owned() })
    }

    /// The value that `/metrics` has for a name with its labels, without the prefix `gyre_`.
    pub async fn metric(&self, node: usize, series: &str) -> f64 {
        let (metrics, prefix) = (self.get(node, "/metrics").await.unwrap().body, format!("gyre_{series} "));
        let value = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("there is no {series} in:\n{metrics}")).parse().unwrap()
    }
}
