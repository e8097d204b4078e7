//! Statements: planned once against the schema, then run any number of times with bound values.
//!
//! Planning does every check that needs no values, so a statement that could never run cannot be prepared either.

mod batch;
mod comparison;
mod conditional;
mod modify;
mod restrictions;
mod select;
mod sent;

use std::sync::Arc;

use batch::Batch;
use batch::Writes;
pub(crate) use batch::check_write_size;
use conditional::Conditional;
use gyre_cql::message::{ColumnSpec, Columns, Parameters, Response, Values};
use gyre_cql::{Error, ast};
use gyre_model::TableId;
use gyre_model::access::Permission;
use gyre_model::schema::{Keyspace, Signature, quoted};
use modify::Modification;
use select::Select;
use uuid::Uuid;

use crate::activity::{Kind, Subject};
use crate::expression::{Calls, Inputs, Scope, advice};
use crate::{Context, Coordinator};

pub struct Plan {
    statement: Statement,
    pub markers: Arc<Columns>,
    /// The keyspace in use, if the statement's meaning depends on it.
    pub keyspace: Option<String>,
    /// The schema that it holds for.
    pub schema_version: Uuid,
    /// Users' functions and aggregates.
    calls: Vec<Signature>,
}

enum Statement {
    Select(Select),
    Explain(Select),
    Modify(Modification),
    Batch(Batch),
    Use(String),
    Define(ast::Definition),
    Describe(ast::Describe),
    Admin(ast::Admin),
    ChangeRoles(ast::RoleChange),
    List(ast::Listing),
}

/// Finds the tables of one statement, and collects its markers.
struct Planner<'a> {
    coordinator: &'a Coordinator,
    context: &'a Context,
    keyspace_in_use: Option<&'a str>,
    depends_on_keyspace: bool,
    markers: Vec<Option<ColumnSpec>>,
    calls: Calls,
}

impl Coordinator {
    pub(crate) fn plan_statement(&self, text: &str, keyspace: Option<&str>, context: &Context) -> Result<Plan, Error> {
        context.trace(|| format!("Parsing {}", gyre_model::types::text::excerpt(&gyre_cql::conceal(text))));
        let ast::Parsed { statement, markers: names } = gyre_cql::parse(text)?;
        let mut planner = Planner {
            coordinator: self,
            context,
            keyspace_in_use: keyspace,
            depends_on_keyspace: matches!(
                statement,
                ast::Statement::Define(_)
                    | ast::Statement::Describe(_)
                    | ast::Statement::Admin(_)
                    | ast::Statement::ChangeRoles(_)
                    | ast::Statement::List(_)
            ),
            markers: vec![None; names.len()],
            calls: Calls::default(),
        };
        let statement = match statement {
            ast::Statement::Select(select) => Statement::Select(Select::plan(&select, planner.scope(&select.table)?)?),
            ast::Statement::Explain(select) => {
                Statement::Explain(Select::plan(&select, planner.scope(&select.table)?)?)
            }
            ast::Statement::Modify(modification) => {
                Statement::Modify(Modification::plan(&modification, planner.scope(&modification.table)?)?)
            }
            ast::Statement::Batch(batch) => Statement::Batch(Batch::plan(&batch, &mut planner)?),
            ast::Statement::Use(keyspace) => Statement::Use(keyspace),
            ast::Statement::Define(definition) => Statement::Define(definition),
            ast::Statement::Describe(describe) => Statement::Describe(describe),
            ast::Statement::Admin(admin) => Statement::Admin(admin),
            ast::Statement::ChangeRoles(change) => Statement::ChangeRoles(change),
            ast::Statement::List(listing) => Statement::List(listing),
        };
        let marker = |(spec, name): (Option<ColumnSpec>, Option<String>)| {
            let spec = spec.ok_or_else(|| Error::invalid("A bind marker has no effect where it stands: remove it"))?;
            Ok(ColumnSpec { name: name.unwrap_or(spec.name), ..spec })
        };
        let markers = planner.markers.into_iter().zip(names).map(marker).collect::<Result<_, Error>>()?;
        Ok(Plan {
            statement,
            markers: Arc::new(Columns::new(markers)),
            keyspace: keyspace.filter(|_| planner.depends_on_keyspace).map(str::to_owned),
            schema_version: context.metadata.schema.version,
            calls: planner.calls.signatures,
        })
    }

    /// Runs a plan that was made for the schema of `context`.
    pub(crate) async fn run(
        &self,
        plan: &Plan,
        values: &Values,
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Response, Error> {
        self.authorize(plan, context)?;
        let values = values.bind(plan.marker_names())?;
        let (inputs, keyspace) = (Inputs::new(self, context, &plan.markers, &values), plan.keyspace.as_deref());
        if let Statement::Select(select) | Statement::Explain(select) = &plan.statement
            && !select.table.observers.is_empty()
        {
            Box::pin(select.announce(&inputs)).await?;
        }
        match &plan.statement {
            Statement::Select(select) if context.consistency.is_serial() => {
                Box::pin(select.run_serially(&inputs, parameters, context)).await.map(Response::Rows)
            }
            Statement::Modify(modification) if modification.guard.is_some() => {
                Box::pin(async { Conditional::bind(&[(modification, inputs)], false)?.run(parameters, context).await })
                    .await
            }
            // A write waits for the disk, and so should not carry the room that a read needs.
            Statement::Select(select) => Box::pin(select.run(&inputs, parameters, context)).await.map(Response::Rows),
            Statement::Modify(modification) => {
                let mut writes = Writes::new(self, parameters);
                writes.add(modification, &inputs, context).await?;
                writes.apply(None, context).await
            }
            Statement::Batch(batch) => Box::pin(batch.run(&inputs, parameters, context)).await,
            Statement::Explain(select) => {
                Box::pin(select.explain(&inputs, parameters, context)).await.map(Response::Rows)
            }
            Statement::Use(name) => self.find_keyspace(name, context).map(|_| Response::SetKeyspace(name.clone())),
            Statement::Define(definition) => Box::pin(self.change_schema_observed(definition, keyspace, context)).await,
            Statement::Describe(describe) => self.describe(describe, keyspace, parameters, context),
            Statement::Admin(admin) => Box::pin(self.admin(admin, keyspace, context)).await,
            Statement::ChangeRoles(change) => Box::pin(self.change_roles(change, keyspace, context)).await,
            Statement::List(listing) => self.list(listing, keyspace, context).map(Response::Rows),
        }
    }

    /// Checked at each run, so that a revoke holds for prepared statements too. There is no catch-all: a new kind of
    /// statement does not compile until it has been decided who may run it.
    #[inline]
    fn authorize(&self, plan: &Plan, context: &Context) -> Result<(), Error> {
        context.authorize_calls(&plan.calls)?;
        let keyspace = plan.keyspace.as_deref();
        // A condition that fails shows the row.
        let authorize_write = |Modification { table, guard, .. }: &Modification| {
            context.require_on(Permission::Modify, table)?;
            guard.as_ref().map_or(Ok(()), |_| context.require_on(Permission::Select, table))
        };
        match &plan.statement {
            Statement::Select(select) => context.authorize_read(&select.table),
            Statement::Explain(select) => context.require_on(Permission::Select, &select.table),
            Statement::Modify(modification) => authorize_write(modification),
            Statement::Batch(batch) => batch.modifications.iter().try_for_each(authorize_write),
            // Every role may read the schema, as drivers must.
            Statement::Use(_) | Statement::Describe(_) => Ok(()),
            Statement::Define(definition) => context.authorize_definition(definition, keyspace),
            Statement::Admin(admin) => context.authorize_admin(admin, keyspace),
            Statement::ChangeRoles(change) => self.authorize_role_change(change, keyspace, context),
            Statement::List(listing) => context.authorize_listing(listing),
        }
    }

    pub(crate) fn find_keyspace<'a>(&'a self, name: &str, context: &'a Context) -> Result<&'a Keyspace, Error> {
        self.keyspace(&context.metadata, name).ok_or_else(|| {
            let advice = advice(name, context.metadata.schema.keyspaces.keys().map(String::as_str));
            Error::Invalid(format!("Keyspace {} does not exist{advice}", quoted(name)))
        })
    }
}

impl Plan {
    /// The columns of its rows, if they are known before it runs.
    pub fn columns(&self) -> Option<&Arc<Columns>> {
        match &self.statement {
            Statement::Select(select) => Some(select.columns()),
            _ => None,
        }
    }

    /// For each column of the partition key the last marker that gives it, by which drivers route. Empty unless all
    /// have one, and the statement is on one table.
    pub fn partition_key_markers(&self) -> Vec<u16> {
        let parts: Vec<_> = match &self.statement {
            Statement::Select(Select { table, restrictions, .. })
            | Statement::Modify(Modification { table, restrictions, .. }) => vec![(table, restrictions)],
            Statement::Batch(batch) => {
                batch.modifications.iter().map(|part| (&part.table, &part.restrictions)).collect()
            }
            _ => Vec::new(),
        };
        let Some((table, _)) = parts.first().filter(|first| parts.iter().all(|part| part.0.id == first.0.id)) else {
            return Vec::new();
        };
        let marker = |position| u16::try_from(parts.iter().filter_map(|part| part.1.marker_of(position)).max()?).ok();
        (0..table.partition_key().len()).map(marker).collect::<Option<_>>().unwrap_or_default()
    }

    /// How it is counted. `text` is what it was made from.
    #[inline]
    pub(crate) fn subject<'a>(&'a self, text: &'a str) -> Subject<'a> {
        let (kind, table) = match &self.statement {
            Statement::Select(Select { table, .. }) if table.id >= TableId::FIRST_FOR_USERS => {
                (Kind::Select, Some(table))
            }
            Statement::Modify(Modification { table, guard: None, .. }) => (Kind::Write, Some(table)),
            Statement::Modify(Modification { table, .. }) => (Kind::Conditional, Some(table)),
            Statement::Batch(batch) => (Kind::Batch, batch.modifications.first().map(|first| &first.table)),
            _ => (Kind::Other, None),
        };
        Subject { kind, table: table.map(Arc::as_ref), text }
    }

    fn marker_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.markers.specs().iter().map(|marker| marker.name.as_str())
    }
}

impl Planner<'_> {
    fn scope(&mut self, name: &ast::QualifiedName) -> Result<Scope<'_>, Error> {
        self.depends_on_keyspace |= name.keyspace.is_none();
        let keyspace = crate::ddl::keyspace_of(name, self.keyspace_in_use)?;
        let keyspace = self.coordinator.find_keyspace(keyspace, self.context)?;
        let table = keyspace.tables.get(&name.name).ok_or_else(|| {
            let advice = advice(&name.name, keyspace.tables.keys().map(String::as_str));
            Error::Invalid(format!("Table {}.{} does not exist{advice}", quoted(&keyspace.name), quoted(&name.name)))
        })?;
        Ok(Scope::new(keyspace, table, self.context, &mut self.markers, &mut self.calls))
    }
}
