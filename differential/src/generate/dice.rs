//! Seeded choices that can be made anywhere within an expression.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub struct Dice(RefCell<StdRng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(StdRng::seed_from_u64(seed)))
    }

    pub fn below(&self, bound: usize) -> usize {
        self.0.borrow_mut().random_range(0..bound)
    }

    pub fn percent(&self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of the words of `choices`, which have `|` between them.
    pub fn word<'a>(&self, choices: &'a str) -> &'a str {
        self.pick(&choices.split('|').collect::<Vec<_>>())
    }

    pub fn one_of<T: Clone>(&self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| self.pick(&choices))
    }

    /// `text`, or else nothing.
    pub fn maybe<'a>(&self, chance: usize, text: &'a str) -> &'a str {
        if self.percent(chance) { text } else { "" }
    }

    pub fn several<T>(&self, count: RangeInclusive<usize>, make: impl FnMut() -> T) -> Vec<T> {
        let count = count.start() + self.below(count.end() - count.start() + 1);
        std::iter::repeat_with(make).take(count).collect()
    }

    /// With commas between them.
    pub fn list(&self, count: RangeInclusive<usize>, make: impl FnMut() -> String) -> String {
        self.several(count, make).join(", ")
    }
}
