//! CREATE, ALTER and DROP of roles, GRANT and REVOKE.
//!
//! As with the schema, a statement becomes an edit for exactly the roles that it was checked against, and starts over
//! if another change came first.

use gyre_cql::Error;
use gyre_cql::ast::{Password, RoleChange, RoleOptions};
use gyre_cql::message::Response;
use gyre_model::access::Permission::{Alter, Authorize, Create, Drop, Modify};
use gyre_model::access::{Caller, Permissions, Resource, RoleEdit, RoleSettings, Roles, Secret};
use gyre_model::types::text::excerpt;
use gyre_ring::message::Admin;
use gyre_ring::{Change, NoMajority, ProposeError};

use super::{find_role, no_logins};
use crate::{Context, Coordinator};

const MAX_ROLES: usize = 50_000;
const MAX_NAME_BYTES: usize = 256;

impl Coordinator {
    /// Returns once every node that answers has applied the change.
    pub(crate) async fn change_roles(
        &self,
        change: &RoleChange,
        in_use: Option<&str>,
        context: &Context,
    ) -> Result<Response, Error> {
        let log = &self.services.log;
        let no_majority = |outcome| Error::Server(format!("Cannot change roles: {NoMajority}. {outcome}"));
        let password_hash = self.hash_password_of(change).await?;
        let _turn = self.schema_turn.lock().await;
        log.catch_up().await.map_err(|_| no_majority("Nothing was changed"))?;
        loop {
            let mut latest = self.begin_as(context.caller, context.consistency, false);
            self.authorize_role_change(change, in_use, &latest)?;
            if let Some(edit) = self.edit_for(change, &password_hash, in_use, &latest)? {
                let (roles, author) = (&latest.metadata.roles, context.caller);
                check_keeps_an_administrator(&roles.edited(edit.clone(), author))?;
                match log.propose(Change::Roles { based_on: roles.version, author, edit }).await {
                    Ok(_) => {}
                    Err(ProposeError::Conflict(_)) => continue,
                    Err(ProposeError::NoMajority(_)) => {
                        return Err(no_majority("The change may still take effect when they are back"));
                    }
                }
            }
            latest.take_warnings().into_iter().for_each(|warning| context.warn(warning));
            let metadata = log.current();
            let outcomes = self.ask_briefly(&metadata.in_service(), Admin::Ping, metadata.epoch).await;
            if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
                let setbacks = context.setbacks(&outcomes);
                context.warn(format!("A node that is cut off keeps the old roles until it is back. {setbacks}"));
            }
            return Ok(Response::Void);
        }
    }

    /// Gives a ring its first role, a superuser, unless it has roles.
    pub async fn appoint_administrator(&self, name: &str, password_hash: &Secret) -> Result<(), NoMajority> {
        let password_hash = Some(password_hash.clone());
        let settings = RoleSettings { can_log_in: Some(true), is_superuser: Some(true), password_hash };
        let edit = RoleEdit::Create(name.to_owned(), settings);
        match self.services.log.propose(Change::Roles { based_on: 0, author: Caller::Unchecked, edit }).await {
            Ok(_) | Err(ProposeError::Conflict(_)) => Ok(()),
            Err(ProposeError::NoMajority(cause)) => Err(cause),
        }
    }

    /// Nobody but a superuser can make a superuser, or take one over.
    pub(crate) fn authorize_role_change(
        &self,
        change: &RoleChange,
        in_use: Option<&str>,
        context: &Context,
    ) -> Result<(), Error> {
        let (own, roles) = (context.own_role()?, &context.metadata.roles);
        let require_on_role = |permission, name: &str| {
            context.require(permission, &Resource::Role(name.into()))?;
            match roles.named(name).is_some_and(|role| roles.is_superuser(role.id)) {
                true => context.require_superuser("change, grant or drop a role that is a superuser"),
                false => Ok(()),
            }
        };
        match change {
            RoleChange::Create { options: RoleOptions { superuser: Some(true), .. }, .. } => {
                context.require_superuser("create a superuser")
            }
            RoleChange::Create { .. } => context.require(Create, &Resource::Roles),
            RoleChange::Alter { name, options: RoleOptions { superuser: Some(_), .. }, .. } => {
                if roles.named(name).is_some_and(|role| roles.held_by(own.id).contains(&role.id)) {
                    let refusal = "You may not alter your own superuser status, or that of a role granted to you";
                    return Err(Error::Unauthorized(refusal.into()));
                }
                context.require_superuser("alter superuser status")
            }
            RoleChange::Alter { name, options, .. } if *name == own.name => match options.login {
                Some(_) => context.require_superuser("alter its own LOGIN"),
                None => Ok(()),
            },
            RoleChange::Alter { name, .. } => require_on_role(Alter, name),
            RoleChange::Drop { name, .. } => require_on_role(Drop, name),
            RoleChange::Membership { role, .. } => require_on_role(Authorize, role),
            RoleChange::Permit { permissions, resource, .. } => {
                let resource = self.resolve(resource, in_use, context)?;
                let passed_on = self.grantable(&resource).among(*permissions).iter();
                [Authorize].into_iter().chain(passed_on).try_for_each(|needed| context.require(needed, &resource))
            }
        }
    }

    async fn hash_password_of(&self, change: &RoleChange) -> Result<Option<Secret>, Error> {
        let passwords = self.services.passwords.as_ref().ok_or_else(no_logins)?;
        let (RoleChange::Create { options, .. } | RoleChange::Alter { options, .. }) = change else { return Ok(None) };
        match &options.password {
            Some(Password::Plain(password)) => passwords.hash(password.clone()).await.map(Some),
            Some(Password::Hashed(hash)) => passwords.check_hash(hash).map(|()| Some(hash.clone())),
            None => Ok(None),
        }
    }

    /// `None` if there is nothing to change.
    fn edit_for(
        &self,
        change: &RoleChange,
        password_hash: &Option<Secret>,
        in_use: Option<&str>,
        context: &Context,
    ) -> Result<Option<RoleEdit>, Error> {
        let roles = &*context.metadata.roles;
        let settings = |options: &RoleOptions| RoleSettings {
            can_log_in: options.login,
            is_superuser: options.superuser,
            password_hash: password_hash.clone(),
        };
        Ok(Some(match change {
            RoleChange::Create { name, if_not_exists: true, .. } if roles.named(name).is_some() => return Ok(None),
            RoleChange::Alter { name, if_exists: true, .. } | RoleChange::Drop { name, if_exists: true }
                if roles.named(name).is_none() =>
            {
                return Ok(None);
            }
            RoleChange::Create { name, options, .. } => {
                check_new_name(name, roles)?;
                RoleEdit::Create(name.clone(), settings(options))
            }
            RoleChange::Alter { name, options, .. } => RoleEdit::Alter(find_role(roles, name)?.id, settings(options)),
            RoleChange::Drop { name, .. } if *name == context.own_role()?.name => {
                return Err(Error::invalid("Cannot DROP the role of this login: log in as another"));
            }
            RoleChange::Drop { name, .. } => RoleEdit::Drop(find_role(roles, name)?.id),
            RoleChange::Membership { is_grant, role, member } => membership(*is_grant, role, member, roles)?,
            RoleChange::Permit { is_grant, permissions, resource, role } => {
                let resource = self.resolve(resource, in_use, context)?;
                return self.permit(*is_grant, *permissions, resource, role, context);
            }
        }))
    }

    fn permit(
        &self,
        is_grant: bool,
        named: Permissions,
        resource: Resource<'static>,
        role: &str,
        context: &Context,
    ) -> Result<Option<RoleEdit>, Error> {
        let role = find_role(&context.metadata.roles, role)?;
        self.check_exists(&resource, context)?;
        let grantable = self.grantable(&resource);
        let permissions = named.among(grantable);
        if permissions.is_empty() {
            let kind = if grantable == resource.permissions() { Error::Syntax } else { Error::Unauthorized };
            return Err(kind(format!("{resource} takes none of these permissions, only {grantable}")));
        }
        let before = role.grants.get(&resource).copied().unwrap_or_default();
        let (after, needless, state) = match is_grant {
            true => (before.with(permissions), permissions.among(before), "already"),
            false => (before.without(permissions), permissions.without(before), "not"),
        };
        if named != Permissions::ALL && !needless.is_empty() {
            context.warn(format!("Role '{}' was {state} granted {needless} on {resource}", role.name));
        }
        if named != Permissions::ALL && named != permissions {
            context.warn(format!("{resource} does not take {}", named.without(permissions)));
        }
        Ok((after != before).then_some(RoleEdit::Permit(role.id, resource, after)))
    }

    /// Gyre's own keyspaces can only be read.
    fn grantable(&self, resource: &Resource<'_>) -> Permissions {
        let is_own = resource.keyspace().is_some_and(|name| self.services.system.keyspaces().contains_key(name));
        resource.permissions().without([Create, Alter, Drop, Modify].into_iter().filter(|_| is_own).collect())
    }
}

fn membership(is_grant: bool, role: &str, member: &str, roles: &Roles) -> Result<RoleEdit, Error> {
    let (role, member) = (find_role(roles, role)?, find_role(roles, member)?);
    if !is_grant {
        let stranger = || Error::Invalid(format!("{} is not a member of {}", member.name, role.name));
        let edit = RoleEdit::Leave { member: member.id, role: role.id };
        return member.member_of.contains(&role.id).then_some(edit).ok_or_else(stranger);
    }
    match [(member, role), (role, member)].into_iter().find(|(one, other)| roles.held_by(one.id).contains(&other.id)) {
        Some((one, other)) => Err(Error::Invalid(format!("{} is a member of {}", one.name, other.name))),
        None => Ok(RoleEdit::Join { member: member.id, role: role.id }),
    }
}

fn check_new_name(name: &str, roles: &Roles) -> Result<(), Error> {
    Err(Error::Invalid(if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        let name = excerpt(name);
        format!("Role name {name:?} is not valid: use 1 to {MAX_NAME_BYTES} bytes, and no control character")
    } else if roles.named(name).is_some() {
        format!("{name} already exists: choose another name, or add IF NOT EXISTS")
    } else if roles.len() >= MAX_ROLES {
        format!("The ring has {MAX_ROLES} roles, which is the limit: drop some")
    } else {
        return Ok(());
    }))
}

fn check_keeps_an_administrator(roles: &Roles) -> Result<(), Error> {
    if roles.iter().any(|role| role.can_log_in && roles.is_superuser(role.id)) {
        return Ok(());
    }
    Err(Error::invalid("That would leave no superuser who can log in: create another first"))
}
