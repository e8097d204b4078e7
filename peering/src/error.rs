//! Why a node cannot take its place in the ring. Each message names the cause and the cure.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use {address} (UDP) for peers: {cause}. {}",
        if cause.kind() == io::ErrorKind::AddrInUse {
            "Stop the process that holds it, or give this node another `peer_port`"
        } else {
            "Give this node an `address` that this machine has and a `peer_port` that you may use"
        }
    )]
    Bind { address: SocketAddr, cause: io::Error },

    #[error(
        "cannot use the ring's key {}: {cause}. Mend the file, or stop all nodes and delete it to have a new one made",
        path.display()
    )]
    Authority { path: PathBuf, cause: String },

    /// The text names the store's folder.
    #[error(transparent)]
    Store(#[from] io::Error),

    #[error(
        "{peer} belongs to a ring that already exists, and this node's data folder is new, so it is no member of it. \
         Nodes cannot be added or replaced: put back the folder that {name} had, or delete the data of all nodes to \
         found a new ring"
    )]
    NotAMember { name: String, peer: String },

    #[error(
        "the cluster file contradicts the ring stored in {}: {difference}. Change the file back, or use another \
         `data_dir` for a new ring",
        folder.display()
    )]
    Contradiction { folder: PathBuf, difference: String },
}
