//! LIST ROLES, LIST USERS and LIST PERMISSIONS, with Cassandra's columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::Listing;
use gyre_cql::message::{Columns, Rows};
use gyre_model::CqlType::{self, Boolean, Text};
use gyre_model::access::Permission::Describe;
use gyre_model::access::{Resource, Role, RoleId};

use super::find_role;
use crate::{Context, Coordinator};

const EMPTY_MAP: &[u8] = &[0; 4];

impl Context {
    /// A role may list itself and the roles that it has. Any other needs DESCRIBE.
    pub(crate) fn authorize_listing(&self, listing: &Listing) -> Result<(), Error> {
        let (own, roles) = (self.own_role()?, &self.metadata.roles);
        match listing {
            Listing::Users | Listing::Roles { of: None, .. } => Ok(()),
            Listing::Permissions { of: None, .. } => self.require(Describe, &Resource::Roles),
            Listing::Roles { of: Some(name), .. } | Listing::Permissions { of: Some(name), .. } => {
                match roles.named(name).is_some_and(|role| roles.held_by(own.id).contains(&role.id)) {
                    true => Ok(()),
                    false => self.require(Describe, &Resource::Role(name.into())),
                }
            }
        }
    }

    /// The roles that `of` has or, with none, all that the caller may list. They come by name.
    fn listed_roles(&self, of: Option<&str>, recursive: bool) -> Result<impl Iterator<Item = &Role>, Error> {
        let roles = &*self.metadata.roles;
        let root = match of {
            Some(name) => Some(find_role(roles, name)?),
            None if self.require(Describe, &Resource::Roles).is_ok() => None,
            None => Some(self.own_role()?),
        };
        let held: Option<BTreeSet<RoleId>> = root.map(|root| match recursive {
            true => roles.held_by(root.id),
            false => root.member_of.iter().copied().chain([root.id]).collect(),
        });
        Ok(roles.iter().filter(move |role| held.as_ref().is_none_or(|held| held.contains(&role.id))))
    }
}

impl Coordinator {
    pub(crate) fn list(&self, listing: &Listing, in_use: Option<&str>, context: &Context) -> Result<Rows, Error> {
        let result = |table, columns: &[(&str, CqlType)]| {
            Rows::new(Arc::new(Columns::of("system_auth", table, columns.iter().cloned())))
        };
        let truth = |is_true: bool| -> &[u8] { if is_true { &[1] } else { &[0] } };
        let mut rows;
        match listing {
            Listing::Users => {
                rows = result("users", &[("name", Text), ("super", Boolean), ("datacenters", Text)]);
                for role in context.listed_roles(None, true)?.filter(|role| role.can_log_in) {
                    let is_superuser = context.metadata.roles.is_superuser(role.id);
                    rows.push([role.name.as_bytes(), truth(is_superuser), b"ALL"].map(Some));
                }
            }
            Listing::Roles { of, recursive } => {
                let options = ("options", CqlType::map(Text, Text));
                let columns = [("role", Text), ("super", Boolean), ("login", Boolean), options, ("datacenters", Text)];
                rows = result("roles", &columns);
                for Role { name, is_superuser, can_log_in, .. } in context.listed_roles(of.as_deref(), *recursive)? {
                    rows.push([name.as_bytes(), truth(*is_superuser), truth(*can_log_in), EMPTY_MAP, b"ALL"].map(Some));
                }
            }
            Listing::Permissions { permissions, on, of, recursive } => {
                let on = on.as_ref().map(|name| self.resolve(name, in_use, context)).transpose()?;
                on.iter().try_for_each(|resource| self.check_exists(resource, context))?;
                let levels = if *recursive { usize::MAX } else { 1 };
                let wanted: Option<Vec<_>> = on.map(|resource| resource.lineage().take(levels).collect());
                rows = result("permissions", &["role", "username", "resource", "permission"].map(|name| (name, Text)));
                for role in context.listed_roles(of.as_deref(), true)? {
                    let mut grants = Vec::from_iter(&role.grants);
                    grants.retain(|(resource, _)| wanted.as_ref().is_none_or(|wanted| wanted.contains(resource)));
                    grants.sort_by_cached_key(|(resource, _)| resource.path());
                    for (resource, held) in grants {
                        for permission in held.among(*permissions).iter() {
                            rows.push([&role.name, &role.name, &resource.to_string(), permission.name()].map(Some));
                        }
                    }
                }
            }
        }
        Ok(rows)
    }
}
