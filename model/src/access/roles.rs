//! The roles of a ring, as a value that changes only by [`RoleEdit`]s and with the schema.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Caller, Permission, Permissions, Resource, Secret};
use crate::Schema;

/// Counts from one and is never reused, so a new role inherits no connection or trace from an old one of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoleId(pub u64);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Roles {
    /// Counts the changes.
    pub version: u64,
    ids_taken: u64,
    ids: BTreeMap<String, RoleId>,
    entries: BTreeMap<RoleId, Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    role: Arc<Role>,
    /// Worked out by the role's first request after each change.
    #[serde(skip)]
    rights: OnceLock<Rights>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Role {
    pub id: RoleId,
    pub name: String,
    pub can_log_in: bool,
    pub is_superuser: bool,
    pub password_hash: Option<Secret>,
    /// The roles that were granted to it.
    pub member_of: BTreeSet<RoleId>,
    pub grants: Grants,
}

type Grants = BTreeMap<Resource<'static>, Permissions>;

/// All that a role may do, by itself and through the roles that it has.
#[derive(Debug)]
pub struct Rights {
    pub role: Arc<Role>,
    pub is_superuser: bool,
    grants: Grants,
}

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoleSettings {
    pub can_log_in: Option<bool>,
    pub is_superuser: Option<bool>,
    pub password_hash: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RoleEdit {
    Create(String, RoleSettings),
    Alter(RoleId, RoleSettings),
    Drop(RoleId),
    Join {
        member: RoleId,
        role: RoleId,
    },
    Leave {
        member: RoleId,
        role: RoleId,
    },
    /// Replaces what a role holds on one resource.
    Permit(RoleId, Resource<'static>, Permissions),
}

impl Roles {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn named(&self, name: &str) -> Option<&Role> {
        self.ids.get(name).map(|id| &self[*id])
    }

    /// By name.
    pub fn iter(&self) -> impl Iterator<Item = &Role> {
        self.ids.values().map(|id| &self[*id])
    }

    /// A role and all that it has, directly or through others.
    pub fn held_by(&self, id: RoleId) -> BTreeSet<RoleId> {
        let (mut held, mut unvisited) = (BTreeSet::new(), vec![id]);
        while let Some(id) = unvisited.pop() {
            if held.insert(id) {
                unvisited.extend(&self[id].member_of);
            }
        }
        held
    }

    /// Whether the role is a superuser, or has a role that is.
    pub fn is_superuser(&self, id: RoleId) -> bool {
        self.held_by(id).into_iter().any(|held| self[held].is_superuser)
    }

    /// `None` if the role has been dropped or may not log in.
    #[inline]
    pub fn rights(&self, id: RoleId) -> Option<&Rights> {
        let Entry { role, rights } = self.entries.get(&id).filter(|entry| entry.role.can_log_in)?;
        Some(rights.get_or_init(|| {
            let mut grants = Grants::new();
            for (resource, more) in self.held_by(id).into_iter().flat_map(|held| &self[held].grants) {
                let permissions = grants.entry(resource.clone()).or_default();
                *permissions = permissions.with(*more);
            }
            Rights { role: role.clone(), is_superuser: self.is_superuser(id), grants }
        }))
    }

    /// The roles after an edit that was checked against these very ones.
    pub fn edited(&self, edit: RoleEdit, author: Caller) -> Self {
        let mut next = self.successor();
        match edit {
            RoleEdit::Create(name, settings) => {
                next.ids_taken += 1;
                let (id, resource) = (RoleId(next.ids_taken), Resource::Role(name.clone().into()));
                next.ids.insert(name.clone(), id);
                let (password_hash, member_of, grants) = Default::default();
                let role = Role { id, name, can_log_in: false, is_superuser: false, password_hash, member_of, grants };
                next.entries.insert(id, Entry::new(role.into()));
                next.role_mut(id).set(settings);
                next.give_to_creator(author, resource);
            }
            RoleEdit::Alter(id, settings) => next.role_mut(id).set(settings),
            RoleEdit::Drop(id) => {
                next.ids.remove(&self[id].name);
                next.entries.remove(&id);
                next.forget(&Resource::Role(self[id].name.clone().into()));
                for member in self.iter().filter(|role| role.member_of.contains(&id)) {
                    next.role_mut(member.id).member_of.remove(&id);
                }
            }
            RoleEdit::Join { member, role } => _ = next.role_mut(member).member_of.insert(role),
            RoleEdit::Leave { member, role } => _ = next.role_mut(member).member_of.remove(&role),
            RoleEdit::Permit(id, resource, none) if none.is_empty() => _ = next.role_mut(id).grants.remove(&resource),
            RoleEdit::Permit(id, resource, permissions) => _ = next.role_mut(id).grants.insert(resource, permissions),
        }
        next
    }

    /// The roles after a change of schema, unless it leaves them alone. Its author gets every permission on what is
    /// new, and nobody keeps any on what is gone, so that none passes to a later table of the same name.
    pub fn following(&self, before: &Schema, after: &Schema, author: Caller) -> Option<Self> {
        if self.is_empty() {
            return None;
        }
        let [before, after] =
            [before, after].map(|schema| BTreeSet::from_iter(schema.keyspaces.values().flat_map(Resource::all_of)));
        (before != after).then(|| {
            let mut next = self.successor();
            before.difference(&after).for_each(|gone| next.forget(&gone.clone().into_owned()));
            let new = after.difference(&before).filter(|resource| !matches!(resource, Resource::TablesIn(_)));
            new.for_each(|resource| next.give_to_creator(author, resource.clone().into_owned()));
            next
        })
    }

    fn successor(&self) -> Self {
        let entries = self.entries.iter().map(|(id, entry)| (*id, Entry::new(entry.role.clone()))).collect();
        Self { version: self.version + 1, ids_taken: self.ids_taken, ids: self.ids.clone(), entries }
    }

    fn give_to_creator(&mut self, creator: Caller, resource: Resource<'static>) {
        if let Caller::Role(id) = creator
            && self.entries.contains_key(&id)
        {
            let all = resource.permissions();
            self.role_mut(id).grants.insert(resource, all);
        }
    }

    fn forget(&mut self, resource: &Resource<'static>) {
        for entry in self.entries.values_mut().filter(|entry| entry.role.grants.contains_key(resource)) {
            Arc::make_mut(&mut entry.role).grants.remove(resource);
        }
    }

    fn role_mut(&mut self, id: RoleId) -> &mut Role {
        Arc::make_mut(&mut self.entries.get_mut(&id).expect("an edit names a role that exists").role)
    }
}

impl std::ops::Index<RoleId> for Roles {
    type Output = Role;

    fn index(&self, id: RoleId) -> &Role {
        &self.entries[&id].role
    }
}

impl Entry {
    fn new(role: Arc<Role>) -> Self {
        Self { role, rights: OnceLock::new() }
    }
}

impl Role {
    fn set(&mut self, settings: RoleSettings) {
        self.can_log_in = settings.can_log_in.unwrap_or(self.can_log_in);
        self.is_superuser = settings.is_superuser.unwrap_or(self.is_superuser);
        self.password_hash = settings.password_hash.or(self.password_hash.take());
    }
}

impl Rights {
    #[inline]
    pub fn allow(&self, permission: Permission, resource: &Resource<'_>) -> bool {
        let is_granted = |resource| self.grants.get(&resource).is_some_and(|held| held.contains(permission));
        self.is_superuser || resource.lineage().any(is_granted)
    }
}
