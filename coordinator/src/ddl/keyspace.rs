//! CREATE, ALTER and DROP KEYSPACE.

use std::collections::{BTreeMap, BTreeSet};

use gyre_cql::Error;
use gyre_cql::ast::Options;
use gyre_cql::message::{ChangeKind, ChangeTarget};
use gyre_model::schema::{IndexScope, KeyspaceSettings, Replication, SchemaEdit};

use super::draft::{Draft, Outcome, announce, check_plain_name, refuse};
use super::options::{as_boolean, as_map, as_scalar, short_class, unknown_option};

pub(super) const MAX_NAME_LEN: usize = 48;

impl Draft<'_> {
    pub(super) fn create_keyspace(&mut self, name: &str, if_not_exists: bool, options: &Options) -> Outcome {
        check_plain_name("Keyspace", name, MAX_NAME_LEN).map_err(Error::Invalid)?;
        if self.system.contains_key(name) {
            refuse!("Keyspace {name} is Gyre's own: choose another name");
        }
        check_option_names(options)?;
        if !options.contains_key("replication") {
            refuse!(
                "A keyspace needs WITH replication = {{'class': 'NetworkTopologyStrategy', 'replication_factor': 3}} or the like"
            );
        }
        if self.metadata.schema.keyspaces.contains_key(name) {
            return if if_not_exists {
                Ok(None)
            } else {
                Err(Error::AlreadyExists { keyspace: name.into(), table: "".into() })
            };
        }
        let settings = self.settings(KeyspaceSettings::new(Replication::Local), options)?;
        self.edits.push(SchemaEdit::PutKeyspace { name: name.to_owned(), settings });
        announce(ChangeKind::Created, name, ChangeTarget::Keyspace)
    }

    pub(super) fn alter_keyspace(&mut self, name: &str, if_exists: bool, options: &Options) -> Outcome {
        let Some(keyspace) = self.find_keyspace(name, if_exists)? else { return Ok(None) };
        check_option_names(options)?;
        let replication = self.metadata.intended_replication(name).expect("the keyspace exists").clone();
        let intended = KeyspaceSettings { replication, ..keyspace.settings.clone() };
        let settings = self.settings(intended.clone(), options)?;
        if settings == intended {
            return Ok(None);
        }
        self.edits.push(SchemaEdit::PutKeyspace { name: name.to_owned(), settings });
        announce(ChangeKind::Updated, name, ChangeTarget::Keyspace)
    }

    pub(super) fn drop_keyspace(&mut self, name: &str, if_exists: bool) -> Outcome {
        if self.find_keyspace(name, if_exists)?.is_none() {
            return Ok(None);
        }
        self.edits.push(SchemaEdit::DropKeyspace { name: name.to_owned() });
        announce(ChangeKind::Dropped, name, ChangeTarget::Keyspace)
    }

    fn settings(&mut self, mut settings: KeyspaceSettings, options: &Options) -> Result<KeyspaceSettings, Error> {
        if let Some(value) = options.get("replication") {
            settings.replication = self.replication(as_map("replication", value)?.clone(), &settings.replication)?;
            self.warn_of_too_few_nodes(&settings.replication);
        }
        if let Some(value) = options.get("durable_writes") {
            settings.durable_writes = as_boolean("durable_writes", value)?;
        }
        if let Some(value) = options.get("default_index_scope") {
            let scope = as_scalar("default_index_scope", value)?;
            let known = [IndexScope::Cluster, IndexScope::Partition]
                .into_iter()
                .find(|known| known.name().eq_ignore_ascii_case(scope));
            let unknown = || Error::Config(format!("default_index_scope is 'cluster' or 'partition', not '{scope}'"));
            settings.default_index_scope = Some(known.ok_or_else(unknown)?);
        }
        Ok(settings)
    }

    fn replication(&self, mut entries: BTreeMap<String, String>, before: &Replication) -> Result<Replication, Error> {
        let class = entries.remove("class").unwrap_or_default();
        let factor = entries.remove("replication_factor").map(|text| parse_factor(&text)).transpose()?;
        match short_class(&class, "org.apache.cassandra.locator.") {
            "SimpleStrategy" => match (entries.keys().next(), before) {
                (Some(key), _) => {
                    Err(Error::Config(format!("SimpleStrategy takes only 'replication_factor', not '{key}'")))
                }
                (None, Replication::Simple { factor: kept }) => {
                    Ok(Replication::Simple { factor: factor.unwrap_or(*kept) })
                }
                (None, _) => Ok(Replication::Simple { factor: factor.unwrap_or(1) }),
            },
            "NetworkTopologyStrategy" => self.by_datacenter(entries, factor, before).map(Replication::NetworkTopology),
            "LocalStrategy" => refuse!("LocalStrategy is for Gyre's own keyspaces: use NetworkTopologyStrategy"),
            _ => Err(Error::Config(format!(
                "The replication 'class' must be 'NetworkTopologyStrategy' or 'SimpleStrategy', not '{class}'"
            ))),
        }
    }

    /// `replication_factor` stands for each datacenter that is not named and had no factor before.
    fn by_datacenter(
        &self,
        named: BTreeMap<String, String>,
        factor: Option<u32>,
        before: &Replication,
    ) -> Result<BTreeMap<String, u32>, Error> {
        let datacenters: BTreeSet<&String> = self.metadata.owners().map(|member| &member.datacenter).collect();
        let mut factors = match before {
            Replication::NetworkTopology(kept) if factor.is_some() || named.is_empty() => kept.clone(),
            _ => BTreeMap::new(),
        };
        if let Some(factor) = factor.or((named.is_empty() && *before == Replication::Local).then_some(1)) {
            datacenters.iter().for_each(|&datacenter| _ = factors.entry(datacenter.clone()).or_insert(factor));
        }
        for (datacenter, factor) in named {
            factors.insert(datacenter, parse_factor(&factor)?);
        }
        factors.retain(|_, factor| *factor > 0);
        let known = datacenters.iter().map(|name| format!("'{name}'")).collect::<Vec<_>>().join(", ");
        if let Some(unknown) = factors.keys().find(|name| !datacenters.contains(name)) {
            return Err(Error::Config(format!("No node is in datacenter '{unknown}': the ring has {known}")));
        }
        if factors.is_empty() {
            return Err(Error::Config(format!("NetworkTopologyStrategy needs a factor above 0 for one of {known}")));
        }
        Ok(factors)
    }

    fn warn_of_too_few_nodes(&mut self, replication: &Replication) {
        let factors = match replication {
            Replication::Local => Vec::new(),
            Replication::Simple { factor } => vec![(None, *factor)],
            Replication::NetworkTopology(factors) => {
                factors.iter().map(|(name, factor)| (Some(name), *factor)).collect()
            }
        };
        for (datacenter, factor) in factors {
            let members = self.metadata.owners();
            let nodes = members.filter(|member| datacenter.is_none_or(|name| *name == member.datacenter)).count();
            if factor as usize > nodes {
                let place = datacenter.map_or("the ring", String::as_str);
                self.warnings.push(format!(
                    "The replication factor {factor} is higher than the number of nodes in {place}, {nodes}: \
                     consistency levels that need more replicas than that will fail"
                ));
            }
        }
    }
}

fn check_option_names(options: &Options) -> Result<(), Error> {
    const KNOWN: [&str; 3] = ["replication", "durable_writes", "default_index_scope"];
    match options.keys().find(|name| !KNOWN.contains(&name.as_str())) {
        Some(name) => Err(Error::Syntax(unknown_option("keyspace option", name, KNOWN))),
        None => Ok(()),
    }
}

fn parse_factor(text: &str) -> Result<u32, Error> {
    if text.contains('/') {
        return Err(Error::Config(format!("Transient replication ('{text}') is not supported: give one number")));
    }
    let factor = text.parse::<i32>().ok().and_then(|factor| u32::try_from(factor).ok());
    factor.ok_or_else(|| Error::Config(format!("A replication factor is a whole number, 0 or more, not '{text}'")))
}
