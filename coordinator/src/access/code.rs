//! Which permission each statement about users' code needs. Those of functions and aggregates are Cassandra's.

use gyre_cql::Error;
use gyre_cql::ast::{CodeDefinition, DropRoutine, IfTaken, QualifiedName, TypeName};
use gyre_model::access::Permission::{self, Alter, Create, Drop, Execute};
use gyre_model::access::{Caller, Resource};
use gyre_model::schema::{Keyspace, Signature};

use crate::Context;
use crate::ddl::{keyspace_of, resolve_arguments};

impl Context {
    #[inline]
    pub fn authorize_calls<'a>(&self, calls: impl IntoIterator<Item = &'a Signature>) -> Result<(), Error> {
        let mut checked = calls.into_iter().filter(|_| self.caller != Caller::Unchecked);
        checked.try_for_each(|signature| self.require(Execute, &Resource::function(signature)))
    }

    /// What does not exist needs no permission, as the statement then fails or changes nothing.
    pub(super) fn authorize_code(&self, definition: &CodeDefinition, in_use: Option<&str>) -> Result<(), Error> {
        let home = |name| keyspace_of(name, in_use).map(|name| self.metadata.schema.keyspaces.get(name));
        match definition {
            // Their hooks see and change the rows of every role, and are not checked themselves.
            CodeDefinition::CreateObserver(_) | CodeDefinition::DropObserver { .. } => {
                self.require_superuser("create or drop observers")
            }
            CodeDefinition::CreateFunction(function) => {
                let Some(keyspace) = home(&function.name)? else { return Ok(()) };
                let types: Vec<_> = function.arguments.iter().map(|(_, type_name)| type_name.clone()).collect();
                self.authorize_creation(keyspace, &function.name, &types, function.if_taken)
            }
            CodeDefinition::CreateAggregate(aggregate) => {
                let Some(keyspace) = home(&aggregate.name)? else { return Ok(()) };
                self.authorize_creation(keyspace, &aggregate.name, &aggregate.arguments, aggregate.if_taken)?;
                let state = std::slice::from_ref(&aggregate.state_type);
                let functions = [
                    (Some(&aggregate.state_function), &aggregate.arguments[..]),
                    (aggregate.merge_function.as_ref(), state),
                    (aggregate.final_function.as_ref(), &[]),
                ];
                for (name, more) in functions.into_iter().filter_map(|(name, more)| Some((name?, more))) {
                    self.require_on_named(Execute, keyspace, name, Some(&[state, more].concat()))?;
                }
                Ok(())
            }
            CodeDefinition::DropFunction(routine) | CodeDefinition::DropAggregate(routine) => {
                let DropRoutine { name, arguments, .. } = routine;
                let Some(keyspace) = home(name)? else { return Ok(()) };
                self.require_on_named(Drop, keyspace, &name.name, arguments.as_deref()).map(drop)
            }
        }
    }

    fn authorize_creation(
        &self,
        keyspace: &Keyspace,
        name: &QualifiedName,
        types: &[TypeName],
        if_taken: IfTaken,
    ) -> Result<(), Error> {
        if if_taken == IfTaken::Replace && self.require_on_named(Alter, keyspace, &name.name, Some(types))? {
            return Ok(());
        }
        self.require(Create, &Resource::FunctionsIn(keyspace.name.as_str().into()))
    }

    /// On each function or aggregate of that name and, if they are given, those types. Returns whether there is one.
    fn require_on_named(
        &self,
        permission: Permission,
        keyspace: &Keyspace,
        name: &str,
        types: Option<&[TypeName]>,
    ) -> Result<bool, Error> {
        let (types, mut exists) = (types.map(|types| resolve_arguments(keyspace, types)).transpose()?, false);
        let is_named = |it: &&Signature| it.name == name && types.as_ref().is_none_or(|types| *types == it.arguments);
        for signature in keyspace.signatures().filter(is_named) {
            self.require(permission, &Resource::function(signature))?;
            exists = true;
        }
        Ok(exists)
    }
}
