//! A device's workers and ready queues.
//!
//! Workers are the threads of a private rayon pool, so that bodies may call rayon. A *drain job*
//! makes one of them take ready work until none is left; [`Crew`] decides when one is spawned.

mod cold;
mod drain;
mod host;
mod lane;
mod node;
mod pace;
mod share;
mod task;
mod thread;
mod wait;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;
use fearless_simd::Level;
use rayon::ThreadPool;

use host::HostThreads;
use lane::Lane;
pub(crate) use node::{Kind, Meter, Node};
use pace::Pace;
use share::Fan;
pub(crate) use share::{Order, Turn, share};
pub(crate) use task::{Execution, Task, perform};
pub(crate) use thread::{as_body, forbid_in_body, in_body, thread_token};
pub(crate) use wait::{help, wait};

use crate::cx::Seat;
use crate::device::Settings;
use crate::graph::Replay;
use crate::memory::Pool;
use crate::protocol::{Crew, lock};
use crate::{Priority, Result, fork};

/// How many successors a worker runs in a row before work of the same priority gets a turn.
const FAIRNESS_BUDGET: u32 = 256;

/// Work that must be done.
pub(crate) enum Job {
    /// A ready command. It is stale if a waiter has claimed it since.
    Node(Arc<Node>),
    /// A ready step of a graph.
    Step(Arc<Replay>, u32),
}

impl Job {
    fn prefetch(&self) {
        if let Self::Node(node) = self {
            node.prefetch();
        }
    }

    /// Runs the job, and then its successors for as long as that is fair.
    fn run(self, runtime: &Arc<Runtime>, seat: Seat) {
        match self {
            Self::Node(node) => node.run_chain(runtime, seat),
            Self::Step(replay, step) => replay.run_chain(step, seat),
        }
    }
}

/// What a device is made of in one process.
pub(crate) struct Runtime {
    id: u64,
    pub generation: u32,
    pub simd: Level,
    pub settings: Settings,
    pub memory: Arc<Pool>,
    /// Highest priority first.
    lanes: [Lane; Priority::LANES],
    crew: CachePadded<Crew>,
    /// How many searchers are spinning.
    lingering: CachePadded<AtomicUsize>,
    /// How many more helpers to wake with a spare.
    wary: AtomicU32,
    pub pace: Pace,
    workers: ThreadPool,
    host: HostThreads,
    relief: OnceLock<Option<ThreadPool>>,
    relieving: AtomicBool,
}

impl Runtime {
    pub fn start(settings: &Settings) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        fork::watch();
        let id = IDS.fetch_add(1, Relaxed);
        let mut stocks = Vec::from_iter((0..settings.threads).map(|_| Vec::new()));
        let lanes = std::array::from_fn(|_| {
            let (lane, own) = Lane::new(settings.threads);
            stocks.iter_mut().zip(own).for_each(|(stocks, stock)| stocks.push(stock));
            lane
        });
        let stocks = Mutex::new(stocks);
        let equip = move |worker: usize| {
            drain::install_stocks(id, std::mem::take(&mut lock(&stocks)[worker]))
        };
        Ok(Arc::new(Self {
            id,
            generation: fork::generation(),
            simd: settings.simd.best().1,
            settings: settings.clone(),
            memory: Pool::new(settings.memory_limit, settings.cache_limit),
            lanes,
            crew: Crew::new(settings.threads as u32).into(),
            lingering: CachePadded::default(),
            wary: AtomicU32::new(0),
            pace: Pace::default(),
            workers: thread::spawn_pool("worker", settings.threads, settings, equip)?,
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
            if priority == Priority::High || in_body() {
                self.pace.hurry();
            }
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

    #[inline]
    fn has_jobs(&self, lanes: usize) -> bool {
        self.lanes[..lanes].iter().any(Lane::has_jobs)
    }

    #[inline]
    fn has_work(&self, lanes: usize) -> bool {
        self.lanes[..lanes].iter().any(|lane| lane.has_jobs() || !lane.tickets.is_empty())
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
            Seat::Clear => self.run_urgent(priority),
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
        let spawn = || thread::spawn_pool("relief", 1, &self.settings, drop).ok();
        if let Some(relief) = self.relief.get_or_init(spawn) {
            let runtime = self.clone();
            relief.spawn(move || {
                runtime.run_urgent(priority);
                runtime.relieving.store(false, Release);
            });
            std::thread::yield_now();
        }
    }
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
