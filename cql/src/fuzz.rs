//! Seeded mutations of valid inputs, for the tests of the parser and the frame decoder.
//!
//! `GYRE_FUZZ_ROUNDS` makes a run longer, and `GYRE_FUZZ_SEED` makes it a different one.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const QUICK_ROUNDS: u64 = 20_000;

/// Gives `check` one mutated sample after another, and shows the one at which it panics.
pub fn run(samples: &[Vec<u8>], mut check: impl FnMut(&[u8], &mut StdRng)) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let mut rng = StdRng::seed_from_u64(setting("GYRE_FUZZ_SEED", 0));
    for _ in 0..setting("GYRE_FUZZ_ROUNDS", QUICK_ROUNDS) {
        let mut input = samples.choose(&mut rng).expect("there are samples").clone();
        for _ in 0..rng.random_range(1..=3) {
            mutate(&mut input, samples.choose(&mut rng).expect("there are samples"), &mut rng);
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input, &mut rng)));
        assert!(outcome.is_ok(), "failed on b\"{}\"", input.escape_ascii());
    }
}

fn mutate(input: &mut Vec<u8>, other: &[u8], rng: &mut StdRng) {
    let mut span_of = |bytes: &[u8]| {
        let start = rng.random_range(0..=bytes.len());
        start..bytes.len().min(start + rng.random_range(0..12))
    };
    let (span, borrowed) = (span_of(input), &other[span_of(other)]);
    let edges = [0, 1, 0x7f, 0x80, 0xfe, 0xff];
    let replacement: Vec<u8> = match rng.random_range(0..7) {
        0 => Vec::new(),
        1 => borrowed.to_vec(),
        2 => [borrowed, &input[span.clone()]].concat(),
        3 => input[span.clone()].repeat(rng.random_range(2..200)),
        4 => span.clone().map(|_| *edges.choose(rng).expect("there are edges")).collect(),
        5 => input[span.clone()]
            .iter()
            .map(|byte| byte ^ u8::from(rng.random_ratio(1, 4)) << rng.random_range(0..8))
            .collect(),
        _ => return input.truncate(span.start),
    };
    input.splice(span, replacement);
}
