//! The queue-* cases: `queues quernel|rayon CASE` prints the seconds per command or call.

#![forbid(unsafe_code)]

mod with_quernel;
mod with_rayon;

use std::time::{Duration, Instant};

const COMMANDS: usize = 100_000;
const SIDE: usize = 316;
const ITEMS: usize = 4096;

/// Long enough for every worker to fall asleep.
const REST: Duration = Duration::from_millis(1);

/// The items of one pass of the long loop, each a call of [`grind`].
const BATCH_ITEMS: usize = 20_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [lib, case] = &arguments[..] else { return Err("usage: queues quernel|rayon CASE".into()) };
    let case = case.trim_start_matches("sweep-").trim_start_matches("queue-");
    let seconds = match &**lib {
        "quernel" => with_quernel::time(case)?,
        "rayon" => with_rayon::time(case),
        _ => None,
    };
    println!("{:e}", seconds.ok_or(format!("{lib} has no case {case}"))?);
    Ok(())
}

fn per_command<R>(commands: usize, call: impl FnMut() -> R) -> f64 {
    quernel_benches::median_seconds(1.0, call) / commands as f64
}

/// The length of the loop in `for` and `for-N`.
fn loop_len(case: &str) -> Option<usize> {
    if case == "for" { Some(ITEMS) } else { case.strip_prefix("for-")?.parse().ok() }
}

/// A quantile of the time of `call`, with a rest before each. Its result is dropped off the clock.
fn spaced<R>(quantile: f64, mut call: impl FnMut() -> R) -> f64 {
    let (mut times, began) = (Vec::new(), Instant::now());
    while began.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(REST);
        let start = Instant::now();
        let _result = call();
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    times[(quantile * times.len() as f64) as usize]
}

/// The quantile that an `urgent-pNN` case asks for.
fn urgent_quantile(case: &str) -> Option<f64> {
    Some(f64::from(case.strip_prefix("urgent-p")?.parse::<u8>().ok()?) / 100.0)
}

/// Some microseconds of arithmetic.
fn grind(seed: usize) {
    std::hint::black_box((0..2_000).fold(seed as f64, |x, _| (x + 1.0).sqrt()));
}
