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

    #[error("cannot use the node's certificate: {0}. `gyre issue node` makes another")]
    Certificate(String),

    /// The text names the store's folder.
    #[error(transparent)]
    Store(#[from] io::Error),

    #[error("the data folder of {name} is new, and the ring does not let it in: {cause}")]
    Denied { name: String, cause: String },

    #[error(
        "{name} has left the ring, or was removed or replaced. Take it out of the cluster file or, to have it join as \
         a new node, delete its data folder"
    )]
    Departed { name: String },

    #[error(
        "{} belongs to another ring than the nodes that are running, though both are named `{cluster_name}`. Put back \
         this node's own data folder, or delete this one to have it join them",
        folder.display()
    )]
    OtherRing { folder: PathBuf, cluster_name: String },

    #[error(
        "the cluster file contradicts the ring stored in {}: {difference}. Change the file back, or use another \
         `data_dir` for a new ring",
        folder.display()
    )]
    Contradiction { folder: PathBuf, difference: String },
}
