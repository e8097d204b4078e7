//! The commands that secure a ring: `gyre init`, `gyre issue` and `gyre password`.

mod init;
mod issue;
mod password;

use std::path::PathBuf;

use clap::Args;
pub use init::Init;
pub use issue::Issue;
pub use password::Password;

#[derive(Args)]
pub struct ClusterFile {
    /// The ring's configuration. The folder `secrets` lies beside it
    #[arg(long = "config", value_name = "FILE", default_value = crate::local::DEFAULT_FILE)]
    path: PathBuf,
}
