//! The bar that `gyre admin` shows while the ring is at work.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How often to ask how far the work is.
pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// It has a length of 100, and is cleared when it is dropped.
pub fn bar(title: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {elapsed}").expect("the template is valid");
    ProgressBar::new(100).with_style(style).with_message(title.to_owned()).with_finish(ProgressFinish::AndClear)
}
