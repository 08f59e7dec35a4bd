//! A device's workers and ready queues.
//!
//! Workers are the threads of a private rayon pool, so that bodies may call rayon. A *drain job*
//! makes one of them take ready work until none is left; [`Crew`] decides when one is spawned.

mod host;
mod node;
mod share;
mod thread;
mod wait;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam::deque::{Injector, Steal};
use crossbeam::utils::CachePadded;
use fearless_simd::Level;
use rayon::ThreadPool;

use host::HostThreads;
pub(crate) use node::{Execution, Kind, Meter, Node, Task, perform};
use share::Fan;
pub(crate) use share::{Order, Turn, share};
pub(crate) use thread::{forbid_in_body, in_body, thread_token};
pub(crate) use wait::{help, wait};

use crate::cx::Seat;
use crate::device::Settings;
use crate::graph::Replay;
use crate::memory::Pool;
use crate::protocol::Crew;
use crate::{Priority, Result, fork};

/// How many successors a worker runs in a row before work of the same priority gets a turn.
const FAIRNESS_BUDGET: u32 = 256;

/// How long a drain job that landed on a busy worker rests before it is tried again.
const HAND_ON_DELAY: Duration = Duration::from_micros(200);

/// Work that must be done.
pub(crate) enum Job {
    /// A ready command. It is stale if a waiter has claimed it since.
    Node(Arc<Node>),
    /// A ready step of a graph.
    Step(Arc<Replay>, u32),
}

impl Job {
    /// Runs the job, and then its successors for as long as that is fair.
    fn run(self, runtime: &Arc<Runtime>, seat: Seat) {
        match self {
            Self::Node(node) => node.run_chain(runtime, seat),
            Self::Step(replay, step) => replay.run_chain(step, seat),
        }
    }
}

/// What a worker finds.
enum Work {
    Job(Job),
    /// An invitation to help with a loop. The loop ends whether or not anyone comes.
    Ticket(Arc<Fan>),
}

/// The ready work of one priority.
#[derive(Default)]
struct Lane {
    jobs: Injector<Job>,
    tickets: Injector<Arc<Fan>>,
}

/// What a device is made of in one process.
pub(crate) struct Runtime {
    id: u64,
    pub generation: u32,
    pub simd: Level,
    pub settings: Settings,
    pub memory: Arc<Pool>,
    /// Highest priority first.
    lanes: [Lane; 3],
    crew: CachePadded<Crew>,
    /// How many searchers are spinning.
    lingering: CachePadded<AtomicUsize>,
    workers: ThreadPool,
    host: HostThreads,
    relief: OnceLock<Option<ThreadPool>>,
    relieving: AtomicBool,
}

impl Runtime {
    pub fn start(settings: &Settings) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        fork::watch();
        Ok(Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            generation: fork::generation(),
            simd: settings.simd.best().1,
            settings: settings.clone(),
            memory: Pool::new(settings.memory_limit, settings.cache_limit),
            lanes: Default::default(),
            crew: Crew::new(settings.threads as u32).into(),
            lingering: CachePadded::default(),
            workers: thread::spawn_pool("worker", settings.threads, settings.pinned_to.clone())?,
            host: HostThreads::default(),
            relief: OnceLock::new(),
            relieving: AtomicBool::new(false),
        }))
    }

    /// Hands a ready job to the threads that run its kind, and makes sure that one will come.
    pub fn publish(self: &Arc<Self>, job: Job, kind: Kind, priority: Priority) {
        let job = match kind {
            Kind::Host => self.publish_to_host(job),
            _ => Some(job),
        };
        if let Some(job) = job {
            self.lanes[priority.lane()].jobs.push(job);
            if self.crew.recruit() {
                self.spawn_drain();
            }
        }
    }

    /// Gives the job back if the system has no thread to spare: a worker must then run it.
    #[cold]
    fn publish_to_host(self: &Arc<Self>, job: Job) -> Option<Job> {
        self.host
            .spawn((self.clone(), job), |(runtime, job)| job.run(&runtime, Seat::Guest))
            .map(|(_, job)| job)
    }

    fn spawn_drain(self: &Arc<Self>) {
        let runtime = self.clone();
        self.workers.spawn(move || runtime.drain());
    }

    #[inline(never)]
    fn drain(self: Arc<Self>) {
        if thread::is_nested() && self.hand_on() {
            return;
        }
        loop {
            let Some(work) = self.take(Priority::LANES).or_else(|| self.linger()) else {
                if self.crew.retire(|| self.has_work(Priority::LANES)) {
                    return;
                }
                continue;
            };
            // A loop's helpers invite each other, within the loop's own share of the workers.
            let more = || match work {
                Work::Job(_) => self.has_work(Priority::LANES),
                Work::Ticket(_) => self.has_jobs(Priority::LANES),
            };
            if self.crew.found(more) {
                self.spawn_drain();
            }
            self.run(work);
            self.run_all(Priority::LANES);
            self.crew.search();
        }
    }

    /// Passes on a drain job that rayon gave to a worker waiting in a body's `join`.
    ///
    /// Draining there would stall that body behind unrelated commands, or re-enter a lock that it
    /// holds. Spawned again from here, the job would come straight back.
    #[cold]
    fn hand_on(self: &Arc<Self>) -> bool {
        let retry = |runtime: Arc<Self>| {
            std::thread::sleep(HAND_ON_DELAY);
            runtime.spawn_drain();
        };
        self.host.spawn(self.clone(), retry).is_none()
    }

    /// Spins for a moment, since work tends to come in bursts and a wake-up is a system call.
    fn linger(&self) -> Option<Work> {
        // Between back-to-back loops every helper is worth keeping. Otherwise one is enough.
        let allowed = if thread::take_helped() { self.settings.threads } else { 1 };
        let mut work = None;
        if self.lingering.fetch_add(1, Relaxed) < allowed {
            spin(self.settings.linger, || {
                work = self.take(Priority::LANES);
                work.is_some()
            });
        }
        self.lingering.fetch_sub(1, Relaxed);
        work
    }

    /// Takes the most urgent work of the first `lanes`. Jobs come before tickets, as two commands
    /// side by side need less talk than two threads in one.
    fn take(&self, lanes: usize) -> Option<Work> {
        self.lanes[..lanes].iter().find_map(|lane| {
            pop(&lane.jobs).map(Work::Job).or_else(|| pop(&lane.tickets).map(Work::Ticket))
        })
    }

    fn run(self: &Arc<Self>, work: Work) {
        match work {
            Work::Job(job) => job.run(self, Seat::Worker),
            Work::Ticket(fan) => fan.help(),
        }
    }

    fn run_all(self: &Arc<Self>, lanes: usize) {
        while let Some(work) = self.take(lanes) {
            self.run(work);
        }
    }

    #[inline]
    fn has_jobs(&self, lanes: usize) -> bool {
        self.lanes[..lanes].iter().any(|lane| !lane.jobs.is_empty())
    }

    #[inline]
    fn has_work(&self, lanes: usize) -> bool {
        self.lanes[..lanes].iter().any(|lane| !lane.jobs.is_empty() || !lane.tickets.is_empty())
    }

    /// Whether work of a priority above this one is ready.
    #[inline]
    pub fn has_urgent(&self, priority: Priority) -> bool {
        self.has_work(priority.lane())
    }

    /// Whether a worker that has run `streak` successors in a row may go straight on to another.
    #[inline]
    pub fn may_continue(&self, priority: Priority, streak: u32) -> bool {
        let turn_is_over = streak.is_multiple_of(FAIRNESS_BUDGET);
        !self.has_work(priority.lane() + usize::from(turn_is_over))
    }

    /// Lets ready work of a priority above this one run, from between two chunks of a body.
    #[cold]
    pub fn give_way(self: &Arc<Self>, priority: Priority, seat: Seat) {
        match seat {
            Seat::Guest => {}
            Seat::Clear => self.run_all(priority.lane()),
            Seat::Worker => self.relieve(priority),
        }
    }

    /// Has a spare thread run the urgent work. Run on top of a user's frame, it could ask for a lock
    /// that the frame holds.
    fn relieve(self: &Arc<Self>, priority: Priority) {
        let stuck = self.crew.is_saturated() && self.has_jobs(priority.lane());
        if !stuck || self.relieving.swap(true, Acquire) {
            return;
        }
        let spawn = || thread::spawn_pool("relief", 1, self.settings.pinned_to.clone()).ok();
        if let Some(relief) = self.relief.get_or_init(spawn) {
            let runtime = self.clone();
            relief.spawn(move || {
                runtime.run_all(priority.lane());
                runtime.relieving.store(false, Release);
            });
            std::thread::yield_now();
        }
    }
}

fn pop<T>(queue: &Injector<T>) -> Option<T> {
    // Unlike `steal`, the test for emptiness needs no fence.
    while !queue.is_empty() {
        if let Steal::Success(item) = queue.steal() {
            return Some(item);
        }
    }
    None
}

/// Polls `done` for at most `limit`, and says whether it came true.
fn spin(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    const POLLS_PER_CLOCK_READ: u32 = 16;
    if limit.is_zero() {
        return done();
    }
    let mut start = None;
    loop {
        for _ in 0..POLLS_PER_CLOCK_READ {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
    }
}
