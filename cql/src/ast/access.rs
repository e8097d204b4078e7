//! Statements about roles and permissions. A user is a role that may log in.

use gyre_model::access::{Permissions, Resource, Secret};

use super::{QualifiedName, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub enum RoleChange {
    Create {
        name: String,
        if_not_exists: bool,
        options: RoleOptions,
    },
    Alter {
        name: String,
        if_exists: bool,
        options: RoleOptions,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
    /// `GRANT role TO member`, or `REVOKE role FROM member`.
    Membership {
        is_grant: bool,
        role: String,
        member: String,
    },
    /// `GRANT permissions ON resource TO role`, or the `REVOKE` of that.
    Permit {
        is_grant: bool,
        permissions: Permissions,
        resource: ResourceName,
        role: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RoleOptions {
    pub login: Option<bool>,
    pub superuser: Option<bool>,
    pub password: Option<Password>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Password {
    Plain(Secret),
    Hashed(Secret),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ResourceName {
    /// One that does not depend on the keyspace in use.
    Whole(Resource<'static>),
    Table(QualifiedName),
    Function(QualifiedName, Vec<TypeName>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    Users,
    /// If `recursive`, also the roles that `of` has through others.
    Roles {
        of: Option<String>,
        recursive: bool,
    },
    /// If `recursive`, also those on the resources above `on`.
    Permissions {
        permissions: Permissions,
        on: Option<ResourceName>,
        of: Option<String>,
        recursive: bool,
    },
}
