//! Roles and users, GRANT, REVOKE and LIST.

use gyre_model::access::{Permission, Permissions, Resource, Secret};

use super::{Parser, Result, unsupported};
use crate::ast::{Listing, Password, ResourceName, RoleChange, RoleOptions};
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn role_change(&mut self) -> Result<Option<RoleChange>> {
        let noun = self.peek(1);
        if self.at_any(&["CREATE", "ALTER", "DROP"]) && (noun.is("ROLE") || noun.is("USER")) {
            self.role_definition().map(Some)
        } else if self.at_any(&["ADD", "DROP"]) && noun.is("IDENTITY") {
            unsupported("identities", "a certificate from `gyre issue client` names its role itself")
        } else if self.eat("GRANT") {
            self.grant(true, "TO").map(Some)
        } else if self.eat("REVOKE") {
            self.grant(false, "FROM").map(Some)
        } else {
            Ok(None)
        }
    }

    fn role_definition(&mut self) -> Result<RoleChange> {
        let (verb, is_user) = (self.advance(), self.advance().is("USER"));
        let is_optional = if verb.is("CREATE") { self.if_not_exists()? } else { self.if_exists()? };
        // As in Cassandra, a user's name keeps its case without quotes, and a role's does not.
        let name = if is_user && self.peek(0).kind == Kind::Word && self.is_name(0) {
            self.advance().text.to_owned()
        } else {
            self.role_name()?
        };
        if verb.is("DROP") {
            return Ok(RoleChange::Drop { name, if_exists: is_optional });
        }
        let mut options = RoleOptions::default();
        let has_options = self.eat("WITH");
        if is_user {
            options.password = has_options.then(|| self.password(false)).transpose()?;
            options.superuser =
                self.eat("SUPERUSER").then_some(true).or_else(|| self.eat("NOSUPERUSER").then_some(false));
            options.login = verb.is("CREATE").then_some(true);
        } else if has_options {
            self.separated("AND", |parser| parser.role_option(&mut options))?;
        }
        if verb.is("CREATE") {
            Ok(RoleChange::Create { name, if_not_exists: is_optional, options })
        } else if has_options || options.superuser.is_some() {
            Ok(RoleChange::Alter { name, if_exists: is_optional, options })
        } else {
            Err(self.unexpected())
        }
    }

    fn role_option(&mut self, options: &mut RoleOptions) -> Result<()> {
        let start = self.peek(0);
        let is_repeated = if self.eat_phrase(&["LOGIN", "="])? {
            options.login.replace(self.truth()?).is_some()
        } else if self.eat_phrase(&["SUPERUSER", "="])? {
            options.superuser.replace(self.truth()?).is_some()
        } else if self.at("OPTIONS") {
            return unsupported("a role's OPTIONS", "leave them out");
        } else if self.eat_quietly("ACCESS") {
            // All that is taken is what holds anyway.
            let is_all = ["TO ALL DATACENTERS", "FROM ALL CIDRS"]
                .iter()
                .any(|phrase| phrase.split(' ').enumerate().all(|(ahead, word)| self.peek(ahead).is(word)));
            if !is_all {
                return unsupported("limiting a role to datacenters or CIDRs", "use a firewall");
            }
            (0..3).for_each(|_| _ = self.advance());
            false
        } else {
            options.password.replace(self.password(true)?).is_some()
        };
        if is_repeated { Err(self.error_at(start, "this option is given twice")) } else { Ok(()) }
    }

    fn password(&mut self, has_equals_sign: bool) -> Result<Password> {
        let kind = if self.eat("HASHED") { Password::Hashed } else { Password::Plain };
        self.expect("PASSWORD")?;
        if has_equals_sign {
            self.expect("=")?;
        }
        Ok(kind(Secret(self.string()?)))
    }

    fn truth(&mut self) -> Result<bool> {
        if self.eat("true") { Ok(true) } else { self.expect("false").map(|()| false) }
    }

    fn role_name(&mut self) -> Result<String> {
        if self.peek(0).kind == Kind::String { self.string() } else { self.name() }
    }

    fn grant(&mut self, is_grant: bool, preposition: &'static str) -> Result<RoleChange> {
        if self.peek(1).is(preposition) {
            let role = self.role_name()?;
            self.advance();
            return Ok(RoleChange::Membership { is_grant, role, member: self.role_name()? });
        }
        let permissions = self.permissions()?;
        self.expect("ON")?;
        let resource = self.resource()?;
        self.expect(preposition)?;
        Ok(RoleChange::Permit { is_grant, permissions, resource, role: self.role_name()? })
    }

    pub(super) fn listing(&mut self) -> Result<Listing> {
        if self.eat("USERS") {
            return Ok(Listing::Users);
        }
        let permissions = if self.eat("ROLES") { None } else { Some(self.permissions()?) };
        let on = (permissions.is_some() && self.eat("ON")).then(|| self.resource()).transpose()?;
        let of = self.eat("OF").then(|| self.role_name()).transpose()?;
        let recursive = !self.eat("NORECURSIVE");
        Ok(match permissions {
            Some(permissions) => Listing::Permissions { permissions, on, of, recursive },
            None => Listing::Roles { of, recursive },
        })
    }

    fn permissions(&mut self) -> Result<Permissions> {
        if self.eat("ALL") {
            self.eat_quietly("PERMISSIONS");
            return Ok(Permissions::ALL);
        }
        Ok(self.separated(",", Self::permission)?.into_iter().collect())
    }

    fn permission(&mut self) -> Result<Permission> {
        let permission = Permissions::ALL.iter().find(|permission| self.eat(permission.name()));
        let permission = permission.ok_or_else(|| self.unexpected())?;
        self.eat_quietly("PERMISSION");
        Ok(permission)
    }

    fn resource(&mut self) -> Result<ResourceName> {
        // A table may be named `role`, `function` or `all`.
        let next = self.peek(1);
        let is_table =
            matches!(next.text, "" | "." | ";") || ["TO", "FROM", "OF", "NORECURSIVE"].iter().any(|it| next.is(it));
        Ok(ResourceName::Whole(if is_table || self.eat_table() {
            return self.qualified_name().map(ResourceName::Table);
        } else if self.at_any(&["MBEAN", "MBEANS"]) || self.at("ALL") && next.is("MBEANS") {
            return unsupported("JMX", "grant ALTER on a keyspace for its upkeep, and SELECT on system_views");
        } else if self.eat("FUNCTION") {
            let name = self.qualified_name()?;
            self.expect("(")?;
            return Ok(ResourceName::Function(name, self.list_until(")", Self::type_name)?));
        } else if self.eat("KEYSPACE") {
            Resource::Keyspace(self.name()?.into())
        } else if self.eat("ROLE") {
            Resource::Role(self.role_name()?.into())
        } else {
            self.expect("ALL")?;
            self.all_resources()?
        }))
    }

    fn all_resources(&mut self) -> Result<Resource<'static>> {
        Ok(if self.eat("KEYSPACES") {
            Resource::Keyspaces
        } else if self.eat_phrase(&["TABLES", "IN", "KEYSPACE"])? {
            Resource::TablesIn(self.name()?.into())
        } else if self.eat("ROLES") {
            Resource::Roles
        } else {
            self.expect("FUNCTIONS")?;
            match self.eat_phrase(&["IN", "KEYSPACE"])? {
                true => Resource::FunctionsIn(self.name()?.into()),
                false => Resource::Functions,
            }
        })
    }
}
