//! Permissions, and sets of them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In the order in which Cassandra lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Create,
    Alter,
    Drop,
    Select,
    Modify,
    Authorize,
    Describe,
    Execute,
    /// This and the next are about masked columns. Gyre has none, so nothing needs them.
    Unmask,
    SelectMasked,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions(u16);

impl Permission {
    const NAMED: [(Self, &str); 10] = [
        (Self::Create, "CREATE"),
        (Self::Alter, "ALTER"),
        (Self::Drop, "DROP"),
        (Self::Select, "SELECT"),
        (Self::Modify, "MODIFY"),
        (Self::Authorize, "AUTHORIZE"),
        (Self::Describe, "DESCRIBE"),
        (Self::Execute, "EXECUTE"),
        (Self::Unmask, "UNMASK"),
        (Self::SelectMasked, "SELECT_MASKED"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }
}

impl Permissions {
    pub const ALL: Self = Self((1 << Permission::NAMED.len()) - 1);

    #[inline]
    pub fn contains(self, permission: Permission) -> bool {
        self.0 & 1 << permission as u16 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    pub fn without(self, those: Self) -> Self {
        Self(self.0 & !those.0)
    }

    pub fn among(self, those: Self) -> Self {
        Self(self.0 & those.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Permission> {
        Permission::NAMED.into_iter().map(|(permission, _)| permission).filter(move |&each| self.contains(each))
    }
}

impl FromIterator<Permission> for Permissions {
    fn from_iter<I: IntoIterator<Item = Permission>>(permissions: I) -> Self {
        Self(permissions.into_iter().fold(0, |bits, permission| bits | 1 << permission as u16))
    }
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Permission::name).collect::<Vec<_>>().join(", "))
    }
}
