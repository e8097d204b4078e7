//! Prepared statements. An id is a digest of the statement, so it is the same on every node and after a restart.

use std::sync::Arc;

use bytes::Bytes;
use gyre_cql::Error;
use gyre_cql::message::{self, Digest};
use md5::{Digest as _, Md5};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::statement::Plan;
use crate::{Context, Coordinator};

/// About how much memory they may hold. Beyond it the least used are forgotten, and clients prepare those again.
const CACHE_BYTES: u64 = 64 << 20;
/// The longest statement that can be prepared.
const MAX_TEXT_BYTES: usize = 256 << 10;

pub(crate) struct PreparedStatements(Cache<Digest, Arc<Prepared>, Footprint>);

pub(crate) struct Prepared {
    pub text: String,
    pub plan: Plan,
}

#[derive(Clone)]
struct Footprint;

impl Weighter<Digest, Arc<Prepared>> for Footprint {
    /// An estimate: a plan takes some dozens of bytes for each of its text's, and more for each column of `*`.
    fn weight(&self, _: &Digest, prepared: &Arc<Prepared>) -> u64 {
        let columns = prepared.plan.columns().map_or(0, |columns| columns.specs().len());
        (1024 + 32 * prepared.text.len() + 256 * columns) as u64
    }
}

impl Default for PreparedStatements {
    fn default() -> Self {
        // Few shards, so that the longest statement fits in one.
        let mut options = quick_cache::OptionsBuilder::new();
        let options = options.shards(4).estimated_items_capacity(256).weight_capacity(CACHE_BYTES).build();
        Self(Cache::with_options(options.expect("all are given"), Footprint, Default::default(), Default::default()))
    }
}

impl Coordinator {
    pub(crate) fn prepare(
        &self,
        text: &str,
        keyspace: Option<&str>,
        context: &Context,
    ) -> Result<message::Prepared, Error> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::Invalid(format!(
                "A statement to prepare may be {MAX_TEXT_BYTES} bytes long, and this has {}: bind its values to markers",
                text.len()
            )));
        }
        let plan = self.plan_statement(text, keyspace, context)?;
        let keyspace = plan.keyspace.as_deref().unwrap_or_default();
        let prepared = message::Prepared {
            id: Md5::new().chain_update(keyspace).chain_update([0]).chain_update(text).finalize().into(),
            markers: plan.markers.clone(),
            partition_key_markers: plan.partition_key_markers(),
            columns: plan.columns().cloned(),
        };
        self.prepared.0.insert(prepared.id, Arc::new(Prepared { text: text.to_owned(), plan }));
        Ok(prepared)
    }

    /// A statement that a hook sends, planned for the schema of `context`. Its id is none that a client can get.
    pub(crate) fn prepare_for_hook(
        &self,
        text: &str,
        keyspace: &str,
        context: &Context,
    ) -> Result<Arc<Prepared>, Error> {
        let id = Md5::new().chain_update(keyspace).chain_update([1]).chain_update(text).finalize().into();
        self.find_prepared(&id, context).or_else(|_| {
            let prepared =
                Arc::new(Prepared { text: text.into(), plan: self.plan_statement(text, Some(keyspace), context)? });
            self.prepared.0.insert(id, prepared.clone());
            Ok(prepared)
        })
    }

    /// The statement, planned for the schema of `context`.
    #[inline]
    pub(crate) fn find_prepared(&self, id: &Digest, context: &Context) -> Result<Arc<Prepared>, Error> {
        let prepared = match self.prepared.0.get(id) {
            Some(prepared) if prepared.plan.schema_version == context.metadata.schema.version => Some(prepared),
            outdated => outdated.and_then(|outdated| self.plan_again(id, &outdated, context)),
        };
        prepared.ok_or_else(|| Error::Unprepared { id: Bytes::copy_from_slice(id) })
    }

    /// If the statement no longer holds, or has other markers or columns, it is forgotten: preparing it again is how a
    /// client learns of that.
    #[cold]
    fn plan_again(
        &self,
        id: &Digest,
        Prepared { text, plan: old }: &Prepared,
        context: &Context,
    ) -> Option<Arc<Prepared>> {
        let plan = self.plan_statement(text, old.keyspace.as_deref(), context).ok();
        let Some(plan) = plan.filter(|plan| plan.markers == old.markers && plan.columns() == old.columns()) else {
            self.prepared.0.remove(id);
            return None;
        };
        let prepared = Arc::new(Prepared { text: text.clone(), plan });
        self.prepared.0.insert(*id, prepared.clone());
        Some(prepared)
    }
}
