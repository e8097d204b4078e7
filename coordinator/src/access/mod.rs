//! Roles and permissions: checking them, and the statements that change and list them.
//!
//! Roles are part of the metadata, and each request is checked against the metadata that it runs with. So a check
//! reads no table and has no cache to go stale: a revoke holds from the next request on.

mod change;
mod code;
mod demands;
mod list;

use futures::future::BoxFuture;
use gyre_cql::Error;
use gyre_cql::ast::ResourceName;
use gyre_model::Table;
use gyre_model::access::{Caller, Permission, Resource, Rights, Role, Roles, Secret};
use gyre_model::schema::quoted;
use gyre_model::types::text::excerpt;

use crate::ddl::{keyspace_of, resolve_type};
use crate::{Context, Coordinator};

/// Turns passwords into what is stored of them.
pub trait Passwords: Send + Sync {
    /// It is slow by design, and holds up no other task.
    fn hash(&self, password: Secret) -> BoxFuture<'_, Result<Secret, Error>>;

    /// Refuses what [`Self::hash`] could not have made.
    fn check_hash(&self, hash: &Secret) -> Result<(), Error>;
}

impl Context {
    /// Fails if the caller's role has been dropped since it logged in, or may log in no longer.
    #[inline]
    pub fn require_login(&self) -> Result<(), Error> {
        self.rights().map(drop)
    }

    #[inline]
    pub fn require(&self, permission: Permission, resource: &Resource<'_>) -> Result<(), Error> {
        match self.rights()? {
            Some(rights) if !rights.allow(permission, resource) => Err(lacks(&rights.role, permission, resource)),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn require_on(&self, permission: Permission, table: &Table) -> Result<(), Error> {
        self.require(permission, &Resource::table(table))
    }

    /// `action` completes "Only a superuser may".
    pub fn require_superuser(&self, action: &str) -> Result<(), Error> {
        match self.rights()? {
            Some(Rights { is_superuser: false, role, .. }) => {
                Err(Error::Unauthorized(format!("Only a superuser may {action}, and {} is not one", role.name)))
            }
            _ => Ok(()),
        }
    }

    /// `None` if there are no logins.
    pub fn role_name(&self) -> Option<&str> {
        Some(&self.rights().ok()??.role.name)
    }

    /// Whether the caller may see the text and the traces of what `other` has asked.
    pub fn may_see_requests_of(&self, other: Caller) -> bool {
        other == self.caller || self.require_on(Permission::Select, &crate::internal::SESSIONS).is_ok()
    }

    /// `None` if the caller is not checked.
    #[inline]
    fn rights(&self) -> Result<Option<&Rights>, Error> {
        let Caller::Role(id) = self.caller else { return Ok(None) };
        let gone = || Error::Unauthorized("The role of this connection has been dropped, or may not log in".into());
        self.metadata.roles.rights(id).map(Some).ok_or_else(gone)
    }

    /// The role that a statement about roles is run by.
    fn own_role(&self) -> Result<&Role, Error> {
        self.rights()?.map(|rights| &*rights.role).ok_or_else(no_logins)
    }
}

impl Coordinator {
    /// The resource that a statement names. It need not exist.
    fn resolve(
        &self,
        name: &ResourceName,
        in_use: Option<&str>,
        context: &Context,
    ) -> Result<Resource<'static>, Error> {
        Ok(match name {
            ResourceName::Whole(resource) => resource.clone(),
            ResourceName::Table(name) => demands::table(name, in_use)?.into_owned(),
            ResourceName::Function(name, arguments) => {
                let keyspace = self.find_keyspace(keyspace_of(name, in_use)?, context)?;
                let arguments =
                    arguments.iter().map(|argument| Ok(resolve_type(argument, keyspace)?.thawed().to_string()));
                let arguments = arguments.collect::<Result<_, Error>>()?;
                Resource::Function { keyspace: keyspace.name.clone().into(), name: name.name.clone().into(), arguments }
            }
        })
    }

    fn check_exists(&self, resource: &Resource<'_>, context: &Context) -> Result<(), Error> {
        let exists = match (resource, resource.keyspace()) {
            (Resource::Role(name), _) => context.metadata.roles.named(name).is_some(),
            (_, Some(name)) => {
                self.keyspace(&context.metadata, name).into_iter().flat_map(Resource::all_of).any(|it| it == *resource)
            }
            (_, None) => true,
        };
        if exists { Ok(()) } else { Err(Error::Invalid(format!("Resource {resource} doesn't exist"))) }
    }
}

fn find_role<'a>(roles: &'a Roles, name: &str) -> Result<&'a Role, Error> {
    roles.named(name).ok_or_else(|| {
        let other_case = roles.iter().find(|role| role.name.eq_ignore_ascii_case(name));
        let advice = other_case.map_or(String::new(), |role| format!(": did you mean {}?", quoted(&role.name)));
        Error::Invalid(format!("Role {} doesn't exist{advice}", excerpt(name)))
    })
}

#[cold]
fn lacks(role: &Role, permission: Permission, resource: &Resource<'_>) -> Error {
    let (user, permission) = (&role.name, permission.name());
    Error::Unauthorized(format!("User {user} has no {permission} permission on {resource} or any of its parents"))
}

fn no_logins() -> Error {
    Error::Unauthorized(
        "This ring has no logins, so it has no roles and every client may do everything. To have them, stop the ring, \
         run `gyre init` beside its cluster file, and start it again"
            .into(),
    )
}
