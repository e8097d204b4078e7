//! Analyzers: how an index with text options turns a string into the words that its column compares by.
//!
//! The steps run in the order of [`Analyzer`]'s fields. Stored values and operands go through the same ones.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};
use unicode_segmentation::UnicodeSegmentation;

/// The default leaves a string as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Analyzer {
    pub split: Split,
    /// Whether English stop words are left out.
    pub skip_stop_words: bool,
    /// Whether to compose characters (NFC).
    pub normalize: bool,
    /// Whether Latin letters lose their accents.
    pub ascii: bool,
    pub fold_case: bool,
    /// The two-letter code of the language to stem in.
    pub stem: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    /// The whole string is one word, even if it is empty.
    #[default]
    Never,
    /// At Unicode's word boundaries.
    Words,
    At(char),
}

const STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no", "not", "of",
    "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to", "was", "will", "with",
];

impl Analyzer {
    pub fn words(&self, text: &str, emit: &mut dyn FnMut(&str)) {
        let word = |word: &str| {
            if !(self.skip_stop_words && STOP_WORDS.iter().any(|stop| stop.eq_ignore_ascii_case(word))) {
                let word = self.fold(word);
                match self.stem.as_deref().and_then(stemming) {
                    Some(algorithm) => emit(&Stemmer::create(algorithm).stem(&word)),
                    None => emit(&word),
                }
            }
        };
        match self.split {
            Split::Never => [text].into_iter().for_each(word),
            Split::Words => text.unicode_words().for_each(word),
            Split::At(delimiter) => text.split(delimiter).filter(|word| !word.is_empty()).for_each(word),
        }
    }

    /// Whether a string can have other than one word.
    pub fn tokenizes(&self) -> bool {
        self.split != Split::Never
    }

    pub fn can_stem(language: &str) -> bool {
        stemming(language).is_some()
    }

    fn fold<'a>(&self, word: &'a str) -> Cow<'a, str> {
        let mut word = Cow::Borrowed(word);
        if word.is_ascii() {
            if self.fold_case && word.bytes().any(|byte| byte.is_ascii_uppercase()) {
                word.to_mut().make_ascii_lowercase();
            }
            return word;
        }
        if self.normalize {
            word = word.nfc().collect();
        }
        if self.ascii {
            word = without_accents(&word).into();
        }
        if self.fold_case {
            // Letter by letter, and with one sigma, so that part of a word folds as it does inside the word.
            word = word.chars().flat_map(char::to_lowercase).map(|c| if c == 'ς' { 'σ' } else { c }).collect();
        }
        word
    }
}

/// Leaves alone whatever has no ASCII counterpart, such as Hangul and kana with their marks.
fn without_accents(word: &str) -> String {
    let mut out = String::with_capacity(word.len());
    for letter in word.chars() {
        let start = out.len();
        if is_combining_mark(letter) && out.ends_with(|base: char| base.is_ascii()) {
            continue;
        }
        decompose_compatible(letter, |part| match spelled_out(part) {
            Some(spelling) => out.push_str(spelling),
            None if is_combining_mark(part) => {}
            None => out.push(part),
        });
        if out.len() == start || !out[start..].is_ascii() {
            out.truncate(start);
            out.push(letter);
        }
    }
    out
}

/// Latin letters and punctuation that Unicode does not decompose.
fn spelled_out(letter: char) -> Option<&'static str> {
    #[rustfmt::skip]
    const SPELLINGS: [(&str, &str); 22] = [
        ("ß", "ss"), ("ẞ", "SS"), ("æ", "ae"), ("Æ", "AE"), ("œ", "oe"), ("Œ", "OE"), ("þ", "th"), ("Þ", "TH"),
        ("ø", "o"), ("Ø", "O"), ("đð", "d"), ("ĐÐ", "D"), ("ł", "l"), ("Ł", "L"), ("ħ", "h"), ("Ħ", "H"),
        ("ŧ", "t"), ("Ŧ", "T"), ("ı", "i"), ("‘’", "'"), ("“”", "\""), ("‐–—", "-"),
    ];
    SPELLINGS.iter().find(|(letters, _)| !letter.is_ascii() && letters.contains(letter)).map(|(_, ascii)| *ascii)
}

fn stemming(language: &str) -> Option<Algorithm> {
    use Algorithm::*;
    Some(match language {
        "ar" => Arabic,
        "da" => Danish,
        "de" => German,
        "el" => Greek,
        "en" => English,
        "es" => Spanish,
        "fi" => Finnish,
        "fr" => French,
        "hu" => Hungarian,
        "it" => Italian,
        "nl" => Dutch,
        "no" => Norwegian,
        "pt" => Portuguese,
        "ro" => Romanian,
        "ru" => Russian,
        "sv" => Swedish,
        "ta" => Tamil,
        "tr" => Turkish,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(analyzer: &Analyzer, text: &str) -> Vec<String> {
        let mut words = Vec::new();
        analyzer.words(text, &mut |word| words.push(word.to_owned()));
        words
    }

    #[test]
    fn folding_changes_latin_letters_and_spares_other_scripts() {
        let all = Analyzer { normalize: true, ascii: true, fold_case: true, ..Analyzer::default() };
        assert_eq!(words(&all, "Crème Bru\u{302}lée, Straße, Łódź"), ["creme brulee, strasse, lodz"]);
        assert_eq!(words(&all, "\u{1109}\u{1165}울 がぎ ΟΔΟΣ Йод"), ["서울 がぎ οδοσ йод"]);
        assert_eq!(words(&all, ""), [""]);
        assert_eq!(words(&Analyzer { ascii: true, ..Analyzer::default() }, "E\u{301}É"), ["EE"]);
    }

    #[test]
    fn text_is_split_then_stopped_and_stemmed() {
        let stem = Some("en".to_owned());
        let standard = Analyzer { split: Split::Words, skip_stop_words: true, fold_case: true, stem, ..<_>::default() };
        assert_eq!(words(&standard, "The walruses, running to 서울 역!"), ["walrus", "run", "서울", "역"]);
        assert!(words(&standard, "of the").is_empty());
        assert_eq!(words(&Analyzer { split: Split::At('·'), ..Analyzer::default() }, "a b··C·"), ["a b", "C"]);
    }
}
