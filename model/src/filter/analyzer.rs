//! Analyzers: how an index with text options turns a string into the words that its column compares by.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Analyzer {
    pub lowercase: bool,
}

impl Analyzer {
    pub fn words(&self, text: &str, emit: &mut dyn FnMut(&str)) {
        if self.lowercase { emit(&text.to_lowercase()) } else { emit(text) }
    }
}
