//! A server under load: 32 threads send mixed requests, among them panics, cancellations and bad
//! arguments. Every answer is checked, and so is that memory and the thread count stay flat.
//!
//! `cargo run --release --example soak [SECONDS]` runs for ten minutes unless told otherwise.

mod dice;
mod faults;
mod functions;
mod server;
mod vitals;
mod work;

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use dice::Dice;
use quernel::{Error, Queue, Result};
use server::Server;
use vitals::Vitals;

const CLIENTS: usize = 32;
const WORKERS: usize = 4;
const ROUNDS: u32 = 10;
/// Memory is compared with that after this round, by when the runtime's own lists have filled.
const SETTLED_ROUND: u32 = 3;
/// What those lists may still gain.
const HEAP_SLACK: usize = 1 << 20;
/// What `malloc` may keep of freed memory, for each thread.
const RESIDENT_SLACK: usize = CLIENTS * (8 << 20);
/// Load comes in waves of this length, with as long a lull, so that workers keep falling asleep.
const WAVE: Duration = Duration::from_millis(50);
/// Far longer than any request takes, so that only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(300);

/// Sends one request, and panics if the answer is wrong.
type Request = fn(&Server, &Queue, &mut Dice) -> Result<()>;

const REQUESTS: [(&str, Request); 16] = [
    ("statistics", functions::statistics),
    ("column sums", functions::column_sums),
    ("counts", functions::counts),
    ("distances", functions::distances),
    ("sparse distances", functions::sparse_distances),
    ("neighbours", functions::neighbours),
    ("density", functions::density),
    ("pipeline", work::pipeline),
    ("borrowing scope", work::borrowing_scope),
    ("replay", work::replay),
    ("shared counter", work::shared_counter),
    ("panic", faults::panic),
    ("cancellation", faults::cancellation),
    ("abandoned call", faults::abandoned_call),
    ("bad argument", faults::bad_argument),
    ("oversized call", faults::oversized_call),
];

/// How many requests of each kind were served, and last how many a full queue refused.
type Tally = [u64; REQUESTS.len() + 1];

/// Sends requests until each deadline that arrives, and then reports.
fn client(server: &Server, seed: usize, deadlines: &Receiver<Instant>, reports: &Sender<Tally>) {
    let mut dice = Dice::new(seed);
    for deadline in deadlines {
        let (mut tally, start) = (Tally::default(), Instant::now());
        while Instant::now() < deadline {
            if start.elapsed().as_millis() / WAVE.as_millis() % 2 == 1 {
                std::thread::sleep(WAVE / 10);
                continue;
            }
            let (kind, queue) = (dice.below(REQUESTS.len()), server.any_queue(&mut dice));
            match REQUESTS[kind].1(server, queue, &mut dice) {
                Ok(()) => tally[kind] += 1,
                Err(Error::Busy) => tally[REQUESTS.len()] += 1,
                Err(error) => panic!("{} failed: {error}", REQUESTS[kind].0),
            }
        }
        reports.send(tally).expect("the main thread outlives the clients");
    }
}

fn duration() -> Result<Duration> {
    match std::env::args().nth(1) {
        _ if cfg!(test) => Ok(Duration::from_secs(2)),
        None => Ok(Duration::from_secs(600)),
        Some(text) => (text.parse().ok())
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .ok_or_else(|| Error::custom(format!("{text:?} is not a number of seconds"))),
    }
}

fn main() -> Result<()> {
    // A client that finds a wrong answer ends the run at once.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1)
    }));

    let round_time = duration()? / ROUNDS;
    let server: &Server = Box::leak(Box::new(Server::start(WORKERS)?));
    let (reporter, reports) = channel();
    let clients = Vec::from_iter((0..CLIENTS).map(|seed| {
        let ((starter, deadlines), reporter) = (channel(), reporter.clone());
        std::thread::spawn(move || client(server, seed, &deadlines, &reporter));
        starter
    }));

    let start = Vitals::take(&server.device);
    let (mut total, mut settled) = (Tally::default(), start);
    for round in 1..=ROUNDS {
        let deadline = Instant::now() + round_time;
        clients.iter().for_each(|client| client.send(deadline).expect("the clients live"));
        for _ in &clients {
            let tally = reports.recv_timeout(round_time + PATIENCE).expect("a request hangs");
            total.iter_mut().zip(tally).for_each(|(total, count)| *total += count);
        }
        server.settle()?;
        let now = Vitals::take(&server.device);
        println!("round {round:2}: {:9} requests so far; {now}", total.iter().sum::<u64>());
        settled = if round <= SETTLED_ROUND { now } else { settled };
        assert_eq!(now.pooled, start.pooled, "the pool leaks");
        assert!(now.heap <= settled.heap + HEAP_SLACK, "the heap leaks");
        assert!(now.resident <= settled.resident + RESIDENT_SLACK, "memory grows");
        // Each client has at most one host task at a time, and the runtime a few spare threads.
        assert!(now.threads <= start.threads + CLIENTS + WORKERS, "threads pile up");
    }

    // Idle host threads end. The one that lets urgent work past a user's kernel stays.
    let idle_since = Instant::now();
    while Vitals::take(&server.device).threads > start.threads + 1 {
        assert!(idle_since.elapsed() < PATIENCE, "idle threads never end");
        std::thread::sleep(WAVE);
    }
    println!("at rest: {}", Vitals::take(&server.device));
    let names = REQUESTS.iter().map(|(name, _)| *name).chain(["refused by a full queue"]);
    names.zip(total).for_each(|(name, count)| println!("{count:9} {name}"));
    Ok(())
}
