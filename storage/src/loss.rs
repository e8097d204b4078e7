//! Losses: the keys for which a table may lack records, because a file was damaged or went missing.
//!
//! A loss is listed in the manifest by the same commit that lets go of the file. Until it is settled,
//! [`crate::Snapshot::check_intact`] fails for its keys and no tombstone among them is forgotten.

use std::sync::Arc;

use gyre_model::{Seconds, Span, TableId, Token, TokenRange, key};
use serde::{Deserialize, Serialize};

use crate::folder::Name;
use crate::{Class, Engine, Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// It stays in the folder until the loss is settled.
    pub file: String,
    /// A sentence that names the file.
    pub cause: String,
    /// Normalized, and bounded by tokens or by ordered partitions.
    pub spans: Vec<Span>,
    /// No tombstone that was lost is older.
    pub first_deletion: Seconds,
    /// Nothing of the file was kept or has been settled, so it is taken back if it opens at a later start.
    pub(crate) is_whole: bool,
}

impl Loss {
    pub(crate) fn new(file: Name, cause: &Error, mut spans: Vec<Span>, first_deletion: Seconds) -> Self {
        Span::normalize(&mut spans);
        Self { file: file.to_string(), cause: cause.to_string(), spans, first_deletion, is_whole: false }
    }

    pub(crate) fn name(&self) -> Option<Name> {
        Name::parse(&self.file)
    }
}

/// All partitions from that of one key to that of another, with any that share their tokens.
pub(crate) fn partitions_between(first: &[u8], last: &[u8]) -> Span {
    let around = |key: &[u8]| match key::is_ordered(key) {
        true => Span::under(key::split(key).0.to_vec()),
        false => {
            key::token_span(TokenRange { start: Token(key::token(key).0.saturating_sub(1)), end: key::token(key) })
        }
    };
    Span { start: around(first).start, end: around(last).end }
}

pub(crate) fn all_partitions() -> Span {
    Span { start: key::all_ordered().start, ..key::token_span(TokenRange::ALL) }
}

impl Engine {
    /// Declares that the keys in `spans`, which are normalized, no longer lack anything that `file` held: they have
    /// been written again, or are given up.
    pub async fn settle_loss(self: &Arc<Self>, table: TableId, file: String, spans: Vec<Span>) -> Result<()> {
        let Some(store) = self.stores.load().get(&table).cloned() else { return Ok(()) };
        let folder = self.folder.clone();
        let settle = move || {
            let mut edit = store.edit();
            let losses = &mut edit.version.losses;
            let Some(at) = losses.iter().position(|loss| loss.file == file) else { return Ok(()) };
            losses[at].spans = losses[at].spans.iter().flat_map(|span| span.without(&spans)).collect();
            losses[at].is_whole = false;
            let settled = losses[at].spans.is_empty().then(|| losses.remove(at));
            edit.commit()?;
            settled
                .and_then(|loss| loss.name())
                .filter(|name| name.number().is_some())
                .inspect(|&it| folder.discard(it));
            Ok(())
        };
        self.background().run(Class::Flush, settle).await
    }
}
