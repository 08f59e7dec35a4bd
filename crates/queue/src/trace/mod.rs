//! Records of when commands ran, and their export.

mod chrome;
mod dot;

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use dot::Dot;

use crate::failure::Failure;
use crate::fork::PerProcess;
use crate::protocol::lock;

const DEFAULT_CAPACITY: usize = 1 << 20;

/// When a command was submitted, started and ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// When it was submitted.
    pub submit: Instant,
    /// When a thread took it up.
    pub start: Instant,
    /// When it ended.
    pub end: Instant,
}

impl Times {
    /// How long it ran.
    pub fn duration(&self) -> Duration {
        self.end - self.start
    }
}

/// A log of the commands of any number of queues. Clones are handles to the same log.
///
/// Give it to [`QueueBuilder::trace`](crate::QueueBuilder::trace). Exports hold the commands that
/// have ended.
#[derive(Clone)]
pub struct Trace(Arc<Log>);

struct Log {
    capacity: usize,
    dropped: AtomicU64,
    records: PerProcess<Mutex<Vec<Arc<Record>>>>,
}

impl Trace {
    /// A log with room for 1,048,576 commands.
    pub fn new() -> Self {
        Self::with_capacity(DEFAULT_CAPACITY)
    }

    /// A log that keeps the first `commands`, and counts the rest as [`dropped`](Self::dropped).
    pub fn with_capacity(commands: usize) -> Self {
        Self(Arc::new(Log { capacity: commands, dropped: 0.into(), records: PerProcess::new() }))
    }

    /// How many commands came when the log was full.
    pub fn dropped(&self) -> u64 {
        self.0.dropped.load(Relaxed)
    }

    /// Forgets every command so far.
    pub fn clear(&self) {
        self.with_records(|records| {
            records.drain(..).for_each(|record| record.traced.store(false, Relaxed))
        });
        self.0.dropped.store(0, Relaxed);
    }

    /// The name and times of each command that has ended, in the order they were submitted.
    pub fn commands(&self) -> Vec<(String, Times)> {
        self.ended()
            .iter()
            .filter_map(|record| Some((record.name.to_string(), record.times()?)))
            .collect()
    }

    /// The log as JSON for Perfetto or `chrome://tracing`: a row for each thread, a slice for each
    /// command, and an arrow for each dependency.
    pub fn to_chrome_json(&self) -> String {
        chrome::export(&self.ended())
    }

    /// The log in Graphviz's DOT language, drawn as by [`Graph::to_dot`](crate::Graph::to_dot),
    /// with each command's time. Failed commands are red.
    pub fn to_dot(&self) -> String {
        let (records, mut dot) = (self.ended(), Dot::new());
        let known =
            std::collections::HashSet::<u64>::from_iter(records.iter().map(|record| record.id));
        for record in &records {
            let time = record.times().map(|times| times.duration()).unwrap_or_default();
            dot.node(record.id, &format!("{}\n{time:.1?}", record.name), record.error().is_some());
            let earlier = record.earlier().iter().filter(|(id, _)| known.contains(id));
            earlier.for_each(|&(id, explicit)| dot.edge(id, record.id, explicit));
        }
        dot.finish()
    }

    fn ended(&self) -> Vec<Arc<Record>> {
        let ended = |record: &&Arc<Record>| record.end.get().is_some();
        self.with_records(|records| records.iter().filter(ended).cloned().collect())
    }

    fn with_records<R: Default>(&self, visit: impl FnOnce(&mut Vec<Arc<Record>>) -> R) -> R {
        let records = self.0.records.get(|| Ok(Mutex::default()));
        records.map(|records| visit(&mut lock(records))).unwrap_or_default()
    }
}

impl Default for Trace {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trace({} commands)", self.with_records(|records| records.len()))
    }
}

/// A trace, as one queue writes to it.
pub(crate) struct Tracer {
    pub trace: Trace,
    pub queue: u64,
}

/// A point in a command's life, and the thread that saw it.
struct Moment {
    time: Instant,
    thread: u64,
    thread_name: Option<Box<str>>,
}

impl Moment {
    fn now() -> Self {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        thread_local!(static THREAD: Cell<u64> = const { Cell::new(0) });
        if THREAD.get() == 0 {
            THREAD.set(THREADS.fetch_add(1, Relaxed));
        }
        let thread_name = std::thread::current().name().map(Box::from);
        Self { thread_name, thread: THREAD.get(), time: Instant::now() }
    }
}

/// What is known of one command. It holds no other command, so a long chain frees in a loop.
pub(crate) struct Record {
    id: u64,
    name: Box<str>,
    queue: u64,
    /// Until the command is submitted, the trace that it will join.
    trace: Mutex<Option<Trace>>,
    traced: AtomicBool,
    submit: Instant,
    /// The commands that it follows, and whether explicitly.
    earlier: OnceLock<Box<[(u64, bool)]>>,
    start: OnceLock<Moment>,
    end: OnceLock<(Instant, Option<String>)>,
}

impl Record {
    pub fn new(name: &str, tracer: Option<&Tracer>) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            name: name.into(),
            queue: tracer.map_or(0, |tracer| tracer.queue),
            trace: Mutex::new(tracer.map(|tracer| tracer.trace.clone())),
            traced: false.into(),
            submit: Instant::now(),
            earlier: OnceLock::new(),
            start: OnceLock::new(),
            end: OnceLock::new(),
        })
    }

    /// Joins the trace, now that the command has been accepted.
    pub fn submitted<'a>(self: &Arc<Self>, earlier: impl Iterator<Item = (&'a Self, bool)>) {
        let Some(trace) = lock(&self.trace).take() else { return };
        let mut earlier = Vec::from_iter(earlier.map(|(record, explicit)| (record.id, explicit)));
        earlier.sort_unstable_by_key(|&(id, explicit)| (id, !explicit));
        earlier.dedup_by_key(|(id, _)| *id);
        self.earlier.get_or_init(|| earlier.into());
        trace.with_records(|records| {
            if records.len() < trace.0.capacity {
                self.traced.store(true, Relaxed);
                records.push(self.clone());
            } else {
                trace.0.dropped.fetch_add(1, Relaxed);
            }
        });
    }

    pub fn started(&self) {
        self.start.get_or_init(Moment::now);
    }

    pub fn ended(&self, failure: Option<&Arc<Failure>>) {
        // A barrier has no start of its own.
        self.started();
        self.end.get_or_init(|| (Instant::now(), failure.map(|failure| failure.message())));
    }

    pub fn is_traced(&self) -> bool {
        self.traced.load(Relaxed)
    }

    pub fn times(&self) -> Option<Times> {
        Some(Times { submit: self.submit, start: self.start.get()?.time, end: self.end.get()?.0 })
    }

    fn earlier(&self) -> &[(u64, bool)] {
        self.earlier.get().map_or(&[], |earlier| earlier)
    }

    fn error(&self) -> Option<&str> {
        self.end.get()?.1.as_deref()
    }
}
