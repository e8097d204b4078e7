//! `CustomFilter`: a user's function as a test of one cell.

use std::fmt;
use std::sync::{Arc, OnceLock};

use gyre_coordinator::Context;
use gyre_coprocessor::Runtime;
use gyre_model::schema::{Function, Signature};
use gyre_model::types::{text, validate};
use gyre_model::{CqlType, Invalid, key};
use serde::{Deserialize, Serialize};

use super::Cell;
use crate::{KEYSPACE, shown};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Custom {
    function: Arc<Function>,
    /// One for each of its arguments.
    sources: Vec<Source>,
    #[serde(skip)]
    pub host: Option<Arc<Host>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Source {
    Key,
    Family,
    Qualifier,
    Value,
    Version,
    Given(Vec<u8>),
}

/// Calls the functions of one filter on one node.
///
/// After a failure every cell passes. A replica thereby sends the cell on, and the node that the client asked meets
/// the same failure and ends the scan with it.
pub(crate) struct Host {
    lua: Arc<Runtime>,
    pub failure: OnceLock<String>,
}

impl Custom {
    /// The function's arguments that are named after a part of a cell get that, and the others get `given` in turn.
    pub fn new(name: &[u8], given: Vec<Vec<u8>>, context: &Context, host: &Arc<Host>) -> Result<Self, String> {
        let full_name = String::from_utf8_lossy(name);
        let (keyspace, own_name) = full_name.split_once('.').unwrap_or((KEYSPACE, &full_name));
        let functions =
            context.metadata.schema.keyspaces.get(keyspace).into_iter().flat_map(|keyspace| &keyspace.functions);
        let function = match functions.filter(|it| it.signature.name == own_name).collect::<Vec<_>>()[..] {
            [only] if only.returns == CqlType::Boolean => only.clone(),
            [only] => return Err(format!("{} must return boolean", only.signature)),
            [] => {
                return Err(format!(
                    "there is no function {}: create it in keyspace {KEYSPACE}, or name another",
                    shown(name)
                ));
            }
            _ => return Err(format!("several functions are named {}: a filter needs one", shown(name))),
        };
        let (signature, mut given) = (&function.signature, given.into_iter());
        context.authorize_calls([signature]).map_err(|error| error.to_string())?;
        let source = |(name, cql_type): (&String, &CqlType)| {
            let (source, types): (_, &[_]) = match name.as_str() {
                "key" => (Source::Key, &[CqlType::Blob, CqlType::Text]),
                "family" => (Source::Family, &[CqlType::Blob, CqlType::Text]),
                "qualifier" => (Source::Qualifier, &[CqlType::Blob, CqlType::Text]),
                "value" => (Source::Value, &[CqlType::Blob, CqlType::Text]),
                "version" => (Source::Version, &[CqlType::BigInt, CqlType::Timestamp]),
                _ => {
                    let bytes =
                        given.next().ok_or_else(|| format!("{signature} needs a value for its argument {name}"))?;
                    return parse(cql_type, bytes)
                        .map(Source::Given)
                        .map_err(|cause| format!("argument {name}: {cause}"));
                }
            };
            let cure = || format!("argument {name} of {signature} must be {} or {}", types[0], types[1]);
            types.contains(cql_type).then_some(source).ok_or_else(cure)
        };
        let sources = function.argument_names.iter().zip(&signature.arguments).map(source).collect::<Result<_, _>>()?;
        if given.next().is_some() {
            return Err(format!("these are more arguments than {signature} takes"));
        }
        Ok(Self { function, sources, host: Some(host.clone()) })
    }

    pub fn signature(&self) -> &Signature {
        &self.function.signature
    }

    pub fn passes(&self, cell: &Cell<'_>) -> bool {
        let host = self.host.as_ref().expect("a filter is given its host before it runs");
        if host.failure.get().is_some() {
            return true;
        }
        let Cell { partition, address, value } = cell;
        let values = self.sources.iter().map(|source| match source {
            Source::Key => key::wire(partition),
            Source::Family => address.family(),
            Source::Qualifier => address.qualifier(),
            Source::Value => (*value).into(),
            Source::Version => address.version.to_be_bytes().to_vec().into(),
            Source::Given(value) => value.into(),
        });
        let values: Vec<_> = values.collect();
        match host.lua.call(&self.function, &values.iter().map(|value| Some(&**value)).collect::<Vec<_>>(), None) {
            Ok(verdict) => verdict.is_some_and(|verdict| verdict == [1]),
            Err(failure) => {
                host.failure.get_or_init(|| failure.to_string());
                true
            }
        }
    }
}

impl Host {
    pub fn new(lua: &Arc<Runtime>) -> Arc<Self> {
        Arc::new(Self { lua: lua.clone(), failure: OnceLock::new() })
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Host")
    }
}

fn parse(cql_type: &CqlType, bytes: Vec<u8>) -> Result<Vec<u8>, Invalid> {
    match cql_type {
        CqlType::Blob | CqlType::Text | CqlType::Ascii => Ok(validate(cql_type, &bytes)?.into_owned()),
        _ => text::parse(cql_type, &String::from_utf8_lossy(&bytes)),
    }
}
