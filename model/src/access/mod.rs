//! Who may do what: roles, and the permissions that they hold on resources, as in Cassandra.
//!
//! These are plain values. It is the coordinator that decides which permission a statement needs.

mod permission;
mod resource;
mod roles;

use std::fmt;

pub use permission::{Permission, Permissions};
pub use resource::Resource;
pub use roles::{Rights, Role, RoleEdit, RoleId, RoleSettings, Roles};
use serde::{Deserialize, Serialize};

/// On whose behalf a request runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Caller {
    /// A client of a ring without logins, or the node itself.
    Unchecked,
    Role(RoleId),
}

/// A password, or its hash. Formatting it shows nothing.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
