//! Times a Rust call. `benches/harness/timing.py` does the same for a Python call.

use std::hint::black_box;
use std::time::Instant;

/// Calls are timed in batches of about this many seconds, so that the clock costs nothing.
const BATCH: f64 = 1e-3;
const WARM_UP_SHARE: f64 = 0.25;
/// A call that takes longer than this many seconds is timed once.
const SLOW: f64 = 1.0;

/// The median time of `call` and of dropping its result, measured for about `budget` seconds.
pub fn median_seconds<R>(budget: f64, mut call: impl FnMut() -> R) -> f64 {
    let mut time = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(call())));
        start.elapsed().as_secs_f64()
    };
    let mut calls = 1;
    let mut last = time(calls);
    if last > 2.0 * budget {
        // Fresh pages can make one call ten times as slow as the next.
        return if last < SLOW { last.min(time(1)) } else { last };
    }
    let mut spent = last;
    while spent < WARM_UP_SHARE * budget {
        calls *= if last < BATCH / 2.0 { 2 } else { 1 };
        last = time(calls);
        spent += last;
    }
    let (mut batches, mut spent) = (Vec::new(), 0.0);
    while batches.len() < 3 || spent < budget {
        batches.push(time(calls));
        spent += batches[batches.len() - 1];
    }
    batches.sort_by(f64::total_cmp);
    batches[batches.len() / 2] / f64::from(calls)
}
