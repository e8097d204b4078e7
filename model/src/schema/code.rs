//! Users' code as the schema holds it: functions, aggregates and observers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::quoted;
use crate::CqlType;

/// Lua source. Each new text gets a new id, under which nodes keep it compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub id: Uuid,
    pub text: String,
}

/// What tells a function or aggregate from all others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub keyspace: String,
    pub name: String,
    /// None is frozen.
    pub arguments: Vec<CqlType>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub signature: Signature,
    pub argument_names: Vec<String>,
    pub returns: CqlType,
    /// Otherwise a null argument makes the result null.
    pub is_called_on_null: bool,
    pub code: Code,
}

/// It holds copies of its functions, so that it can be sent to a node whole. Replacing one of them rewrites it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserAggregate {
    pub signature: Signature,
    /// From the state and a row's values to the next state.
    pub state_function: Arc<Function>,
    /// From two states to one.
    pub merge_function: Option<Arc<Function>>,
    /// From the last state to the result.
    pub final_function: Option<Arc<Function>>,
    pub initial_state: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observer {
    pub keyspace: String,
    /// Unique in its keyspace. Observers of one event run in the order of their names.
    pub name: String,
    /// Those that its code defines: at least one, and all of one [`Watched`].
    pub hooks: Vec<Hook>,
    pub code: Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    Table,
    Schema,
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hook {
    BeforePut,
    AfterPut,
    BeforeDelete,
    AfterDelete,
    BeforeGet,
    AfterGet,
    BeforeScan,
    AfterScan,
    OnAppend,
    BeforeChange,
    AfterChange,
    OnStart,
    OnFlush,
    OnCompaction,
}

impl Signature {
    pub fn argument_types(&self) -> Vec<String> {
        self.arguments.iter().map(CqlType::to_string).collect()
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}({})", quoted(&self.keyspace), quoted(&self.name), self.argument_types().join(", "))
    }
}

impl Function {
    /// Those of its arguments and of its result.
    pub fn types(&self) -> impl Iterator<Item = &CqlType> {
        self.signature.arguments.iter().chain([&self.returns])
    }

    pub fn map_types(&self, change: impl Fn(&CqlType) -> CqlType) -> Self {
        let mut changed = self.clone();
        changed.signature.arguments.iter_mut().chain([&mut changed.returns]).for_each(|it| *it = change(it));
        changed
    }
}

impl UserAggregate {
    pub fn state_type(&self) -> &CqlType {
        &self.state_function.returns
    }

    pub fn returns(&self) -> &CqlType {
        &self.final_function.as_ref().unwrap_or(&self.state_function).returns
    }

    pub fn functions(&self) -> impl Iterator<Item = &Arc<Function>> {
        [&self.state_function].into_iter().chain(&self.merge_function).chain(&self.final_function)
    }

    /// The same aggregate, of what `change` makes of each of its functions.
    pub fn map_functions(&self, change: impl Fn(&Arc<Function>) -> Arc<Function>) -> Self {
        let state_function = change(&self.state_function);
        let Signature { keyspace, arguments, .. } = &state_function.signature;
        let (keyspace, name, arguments) = (keyspace.clone(), self.signature.name.clone(), arguments[1..].to_vec());
        Self {
            signature: Signature { keyspace, name, arguments },
            merge_function: self.merge_function.as_ref().map(&change),
            final_function: self.final_function.as_ref().map(&change),
            initial_state: self.initial_state.clone(),
            state_function,
        }
    }
}

impl Observer {
    #[inline]
    pub fn has(&self, hook: Hook) -> bool {
        self.hooks.contains(&hook)
    }

    pub fn watches(&self) -> Watched {
        self.hooks[0].watches()
    }
}

impl fmt::Display for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", quoted(&self.keyspace), quoted(&self.name))
    }
}

impl Hook {
    /// Each with the name of the Lua function that defines it, in the order of the variants.
    pub const ALL: [(Self, &str); 14] = [
        (Self::BeforePut, "before_put"),
        (Self::AfterPut, "after_put"),
        (Self::BeforeDelete, "before_delete"),
        (Self::AfterDelete, "after_delete"),
        (Self::BeforeGet, "before_get"),
        (Self::AfterGet, "after_get"),
        (Self::BeforeScan, "before_scan"),
        (Self::AfterScan, "after_scan"),
        (Self::OnAppend, "on_append"),
        (Self::BeforeChange, "before_change"),
        (Self::AfterChange, "after_change"),
        (Self::OnStart, "on_start"),
        (Self::OnFlush, "on_flush"),
        (Self::OnCompaction, "on_compaction"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn watches(self) -> Watched {
        match self {
            Self::BeforeChange | Self::AfterChange => Watched::Schema,
            Self::OnStart | Self::OnFlush | Self::OnCompaction => Watched::Node,
            _ => Watched::Table,
        }
    }
}
