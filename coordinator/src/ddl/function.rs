//! CREATE and DROP of functions and aggregates.

use std::sync::Arc;

use gyre_coprocessor::Value;
use gyre_cql::Error;
use gyre_cql::ast::{CreateAggregate, CreateFunction, DropRoutine, IfTaken, QualifiedName, TypeName};
use gyre_cql::message::{ChangeKind, ChangeTarget};
use gyre_model::CqlType;
use gyre_model::schema::{Code, Function, Keyspace, SchemaEdit, Signature, UserAggregate, quoted};

use super::draft::{Draft, Outcome, announce, check_plain_name, first_repeated, refuse};
use super::table::MAX_NAME_LEN;
use super::types::Resolver;

/// Lua allows a function 200 local names.
const MAX_ARGUMENTS: usize = 128;

impl Draft<'_> {
    pub(super) fn create_function(&mut self, statement: &CreateFunction) -> Outcome {
        let keyspace = self.home_of(&statement.name)?;
        let (argument_names, types): (Vec<_>, Vec<_>) = statement.arguments.iter().cloned().unzip();
        if let Some(name) = first_repeated(&argument_names) {
            refuse!("Argument {} is declared twice", quoted(name));
        }
        let function = Arc::new(Function {
            signature: self.new_signature(keyspace, &statement.name, &types)?,
            argument_names,
            returns: resolve_arguments(keyspace, std::slice::from_ref(&statement.returns))?.remove(0),
            is_called_on_null: statement.is_called_on_null,
            code: Code { id: self.new_uuid, text: statement.body.clone() },
        });
        gyre_coprocessor::check_function(&function)?;
        let signature = &function.signature;
        if keyspace.aggregates.iter().any(|aggregate| aggregate.signature == *signature) {
            refuse!("{signature} is an aggregate: choose another name");
        }
        let old = keyspace.functions.iter().find(|old| old.signature == *signature);
        let Some(kind) = change(&format!("Function {signature}"), old.is_some(), statement.if_taken)? else {
            return Ok(None);
        };
        if old
            .is_some_and(|old| (&old.returns, old.is_called_on_null) != (&function.returns, function.is_called_on_null))
        {
            refuse!(
                "Replacing {signature} cannot change what it returns, or whether it is called on null: drop it first"
            );
        }
        for aggregate in aggregates_using(keyspace, signature) {
            let replace = |old: &Arc<Function>| if old.signature == *signature { &function } else { old }.clone();
            let aggregate = aggregate.map_functions(replace);
            if aggregate.merge_function.as_ref().is_some_and(|merge| merge.signature == *signature) {
                self.check_neutral(&aggregate)?;
            }
            self.edits.push(SchemaEdit::PutAggregate(aggregate.into()));
        }
        self.edits.push(SchemaEdit::PutFunction(function.clone()));
        announce(kind, &keyspace.name, ChangeTarget::Function(signature.name.clone(), signature.argument_types()))
    }

    pub(super) fn create_aggregate(&mut self, statement: &CreateAggregate) -> Outcome {
        let keyspace = self.home_of(&statement.name)?;
        let signature = self.new_signature(keyspace, &statement.name, &statement.arguments)?;
        let state = resolve_arguments(keyspace, std::slice::from_ref(&statement.state_type))?.remove(0);
        let find = |role: &str, name: &String, more: &[CqlType]| {
            let arguments = [std::slice::from_ref(&state), more].concat();
            let wanted = Signature { keyspace: keyspace.name.clone(), name: name.clone(), arguments };
            match keyspace.functions.iter().find(|function| function.signature == wanted) {
                None => refuse!("The {role} must be the function {wanted}, which does not exist: create it first"),
                Some(function) if role != "FINALFUNC" && function.returns != state => {
                    refuse!("The {role} {wanted} must return the STYPE {state}, and not {}", function.returns)
                }
                Some(function) => Ok(function.clone()),
            }
        };
        let initial_state = statement.initial_state.as_ref().map(|term| (self.evaluate)(term, &state, keyspace));
        let aggregate = UserAggregate {
            state_function: find("SFUNC", &statement.state_function, &signature.arguments)?,
            merge_function: (statement.merge_function.as_ref())
                .map(|name| find("MERGEFUNC", name, std::slice::from_ref(&state)))
                .transpose()?,
            final_function: statement.final_function.as_ref().map(|name| find("FINALFUNC", name, &[])).transpose()?,
            initial_state: initial_state.transpose()?.flatten(),
            signature: signature.clone(),
        };
        if aggregate.initial_state.is_none() && !aggregate.state_function.is_called_on_null {
            refuse!("The SFUNC is not called on null, so the state would stay null: give an INITCOND");
        }
        self.check_neutral(&aggregate)?;
        if keyspace.functions.iter().any(|function| function.signature == signature) {
            refuse!("{signature} is a function: choose another name");
        }
        let old = keyspace.aggregates.iter().find(|old| old.signature == signature);
        let Some(kind) = change(&format!("Aggregate {signature}"), old.is_some(), statement.if_taken)? else {
            return Ok(None);
        };
        if old.is_some_and(|old| old.returns() != aggregate.returns()) {
            refuse!("Replacing {signature} cannot change what it returns: drop it first");
        }
        self.edits.push(SchemaEdit::PutAggregate(aggregate.into()));
        announce(kind, &keyspace.name, ChangeTarget::Aggregate(signature.name.clone(), signature.argument_types()))
    }

    pub(super) fn drop_function(&mut self, statement: &DropRoutine) -> Outcome {
        let signatures = |keyspace: &Keyspace| keyspace.functions.iter().map(|it| it.signature.clone()).collect();
        let Some(signature) = self.find_routine("Function", statement, signatures)? else { return Ok(None) };
        if let Some(user) = aggregates_using(&self.metadata.schema.keyspaces[&signature.keyspace], &signature).next() {
            refuse!("Function {signature} is still used by aggregate {}: drop that first", user.signature);
        }
        self.drop_routine(signature, ChangeTarget::Function)
    }

    pub(super) fn drop_aggregate(&mut self, statement: &DropRoutine) -> Outcome {
        let signatures = |keyspace: &Keyspace| keyspace.aggregates.iter().map(|it| it.signature.clone()).collect();
        let Some(signature) = self.find_routine("Aggregate", statement, signatures)? else { return Ok(None) };
        self.drop_routine(signature, ChangeTarget::Aggregate)
    }

    /// Puts a user type that has changed into the functions that have it, by `update`.
    pub(super) fn retype_functions(&mut self, keyspace: &Keyspace, name: &str, update: impl Fn(&CqlType) -> CqlType) {
        let retype = |function: &Arc<Function>| Arc::new(function.map_types(&update));
        let has_it = |function: &Arc<Function>| function.types().any(|cql_type| cql_type.uses(name));
        let aggregates = keyspace.aggregates.iter().filter(|aggregate| aggregate.functions().any(has_it));
        self.edits.extend(aggregates.map(|aggregate| SchemaEdit::PutAggregate(aggregate.map_functions(retype).into())));
        self.edits.extend(keyspace.functions.iter().filter(|it| has_it(it)).map(retype).map(SchemaEdit::PutFunction));
    }

    fn drop_routine(&mut self, signature: Signature, target: fn(String, Vec<String>) -> ChangeTarget) -> Outcome {
        self.edits.push(SchemaEdit::DropRoutine(signature.clone()));
        announce(ChangeKind::Dropped, &signature.keyspace, target(signature.name.clone(), signature.argument_types()))
    }

    fn find_routine(
        &self,
        what: &str,
        DropRoutine { name, if_exists, arguments }: &DropRoutine,
        signatures: impl Fn(&Keyspace) -> Vec<Signature>,
    ) -> Result<Option<Signature>, Error> {
        let Some((keyspace, ())) = self.find(what, name, *if_exists, |_| Some(()))? else { return Ok(None) };
        let (types, mut found) =
            (arguments.as_ref().map(|it| resolve_arguments(keyspace, it)).transpose()?, signatures(keyspace));
        found.retain(|it| it.name == name.name && types.as_ref().is_none_or(|types| *types == it.arguments));
        match &found[..] {
            [] if !if_exists && types.is_some() => refuse!("{what} {name} does not exist with these arguments"),
            [] if !if_exists => refuse!("{what} {name} does not exist"),
            [first, _, ..] => refuse!("Several have the name {name}: give the arguments' types, as in {first}"),
            _ => Ok(found.pop()),
        }
    }

    fn new_signature(
        &mut self,
        keyspace: &Keyspace,
        name: &QualifiedName,
        types: &[TypeName],
    ) -> Result<Signature, Error> {
        check_plain_name("Function", &name.name, MAX_NAME_LEN).map_err(Error::Invalid)?;
        if types.len() > MAX_ARGUMENTS {
            refuse!("A function may have {MAX_ARGUMENTS} arguments, not {}", types.len());
        }
        if crate::expression::is_built_in(&name.name) {
            self.warnings.push(format!(
                "{0} is also built in: call yours as {1}.{0}",
                name.name,
                quoted(&keyspace.name)
            ));
        }
        Ok(Signature {
            keyspace: keyspace.name.clone(),
            name: name.name.clone(),
            arguments: resolve_arguments(keyspace, types)?,
        })
    }

    /// Every node starts from the initial state, so the result would otherwise depend on how many there are.
    fn check_neutral(&self, aggregate: &UserAggregate) -> Result<(), Error> {
        let (Some(function), Some(initial)) = (&aggregate.merge_function, aggregate.initial_state.as_deref()) else {
            return Ok(());
        };
        let merged = (self.call)(function, &[Some(initial); 2])?;
        // One value may have several forms, as 1.0 and 1.00 do.
        let shown = |state: Option<&[u8]>| Value::from_wire(aggregate.state_type(), state.map(|it| it.to_vec().into()));
        if merged.as_deref() != Some(initial) && shown(merged.as_deref()) != shown(Some(initial)) {
            refuse!(
                "Each node starts from the INITCOND of {}, so merging it with itself must leave it as it is, as 0 does \
                 for a sum: apply any other start in a FINALFUNC",
                aggregate.signature
            );
        }
        Ok(())
    }
}

/// What a CREATE of `subject` comes to, if anything.
pub(super) fn change(subject: &str, exists: bool, if_taken: IfTaken) -> Result<Option<ChangeKind>, Error> {
    match (exists, if_taken) {
        (false, _) => Ok(Some(ChangeKind::Created)),
        (true, IfTaken::Replace) => Ok(Some(ChangeKind::Updated)),
        (true, IfTaken::Keep) => Ok(None),
        (true, IfTaken::Refuse) => refuse!("{subject} already exists: write CREATE OR REPLACE, or add IF NOT EXISTS"),
    }
}

/// A function takes and gives whole values, so whether they are frozen makes no difference.
pub(crate) fn resolve_arguments(keyspace: &Keyspace, names: &[TypeName]) -> Result<Vec<CqlType>, Error> {
    let mut resolver = Resolver::new(keyspace);
    names.iter().map(|name| resolver.resolve(name).map(CqlType::thawed)).collect()
}

fn aggregates_using<'a>(
    keyspace: &'a Keyspace,
    function: &'a Signature,
) -> impl Iterator<Item = &'a Arc<UserAggregate>> {
    keyspace.aggregates.iter().filter(move |aggregate| aggregate.functions().any(|it| it.signature == *function))
}
