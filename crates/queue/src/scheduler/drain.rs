//! The loop in which a worker takes ready work, and how it waits for more.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::lane::{Stock, Taken};
use super::pace::TOO_SOON;
use super::{Fan, Job, Runtime, spin, thread};
use crate::cx::Seat;
use crate::{Priority, os};

/// How long a drain job that landed on a busy worker rests before it is tried again.
const HAND_ON_DELAY: Duration = Duration::from_micros(500);

/// About how long another worker takes to wake.
const STAND_ASIDE: Duration = Duration::from_micros(50);

/// How many helpers are woken with a spare, after one was left on its caller's core.
const WARY_WAKES: u32 = 64;

thread_local! {
    /// A worker's stock in each lane, and the runtime that they belong to.
    static STOCKS: OnceCell<(u64, Vec<Stock>)> = const { OnceCell::new() };
}

/// Gives the calling worker its stocks.
pub(super) fn install_stocks(runtime: u64, stocks: Vec<Stock>) {
    STOCKS.with(|cell| drop(cell.set((runtime, stocks))));
}

/// What a worker finds.
enum Work {
    Job(Job),
    /// An invitation to help with a loop. The loop ends whether or not anyone comes.
    Ticket(Arc<Fan>),
}

/// One thread's run of taking work.
struct Drainer<'a> {
    runtime: &'a Arc<Runtime>,
    stocks: &'a [Stock],
    /// When it last fetched from a shared queue, and how many of those jobs it has still to take.
    fetched: Option<(Instant, usize)>,
    /// Whether its last work was a ticket.
    helped: bool,
}

impl Runtime {
    pub(super) fn spawn_drain(self: &Arc<Self>) {
        self.spawn_beside(None);
    }

    /// As [`spawn_drain`](Self::spawn_drain), for a caller that goes on working on its own core.
    pub(super) fn spawn_helper(self: &Arc<Self>) {
        self.spawn_beside(os::current_core().filter(|_| self.settings.pinned_to.is_none()));
        if self.wary.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            // This wakes one more worker, and whichever has a core takes the first job.
            self.workers.spawn(|| ());
        }
    }

    fn spawn_beside(self: &Arc<Self>, busy_core: Option<usize>) {
        let runtime = self.clone();
        self.workers.spawn(move || runtime.drain(busy_core));
    }

    #[inline(never)]
    fn drain(self: Arc<Self>, busy_core: Option<usize>) {
        if thread::is_nested() && self.hand_on() {
            return;
        }
        if busy_core.is_some() && busy_core == os::current_core() {
            // The system can leave this thread queued there for many milliseconds, beside an idle
            // core. Another worker takes the job while this one sleeps.
            self.wary.store(WARY_WAKES, Relaxed);
            self.spawn_drain();
            return std::thread::sleep(STAND_ASIDE);
        }
        self.with_drainer(|drainer| drainer.drain());
    }

    /// Passes on a drain job that rayon gave to a worker waiting in a body's `join`.
    ///
    /// Draining there would stall that body behind unrelated commands, or re-enter a lock that it
    /// holds. Spawned again from here, the job would come straight back.
    #[cold]
    fn hand_on(self: &Arc<Self>) -> bool {
        let runtime = self.clone();
        let retry = move || {
            std::thread::sleep(HAND_ON_DELAY);
            runtime.spawn_drain();
        };
        // Not a host thread: they may all be blocked, and no worker is woken until this job runs.
        std::thread::Builder::new().name("quernel-retry".into()).spawn(retry).is_ok()
    }

    /// Runs the ready work of priorities above this one, until there is none.
    pub(super) fn run_urgent(self: &Arc<Self>, priority: Priority) {
        self.with_drainer(|drainer| {
            while let Some(work) = drainer.take(priority.lane()) {
                drainer.run(work);
            }
        });
        thread::yield_to_woken();
    }

    fn with_drainer(self: &Arc<Self>, run: impl FnOnce(&mut Drainer<'_>)) {
        STOCKS.with(|cell| {
            let own = cell.get().filter(|(runtime, _)| *runtime == self.id);
            let stocks = own.map_or(&[][..], |(_, stocks)| stocks);
            run(&mut Drainer { runtime: self, stocks, fetched: None, helped: false });
        });
    }
}

impl Drainer<'_> {
    /// Entered as a searcher. Returns once retired.
    fn drain(&mut self) {
        let (runtime, crew) = (self.runtime, &self.runtime.crew);
        loop {
            runtime.pace.nap();
            let Some(mut work) = self.take(Priority::LANES).or_else(|| self.linger()) else {
                runtime.pace.resign();
                if crew.retire(|| runtime.has_work(Priority::LANES)) {
                    return;
                }
                continue;
            };
            // A loop's helpers invite each other, within the loop's own share of the workers.
            let more = || match work {
                Work::Job(_) => runtime.has_work(Priority::LANES),
                Work::Ticket(_) => runtime.has_jobs(Priority::LANES),
            };
            if crew.found(more) {
                runtime.spawn_drain();
            }
            let too_soon = loop {
                self.run(work);
                if self.is_too_soon() {
                    break true;
                }
                let Some(next) = self.take(Priority::LANES) else { break false };
                work = next;
            };
            crew.search();
            if too_soon {
                let has_tickets = || runtime.lanes.iter().any(|lane| !lane.tickets.is_empty());
                runtime.pace.doze(runtime.settings.linger, has_tickets);
            }
        }
    }

    /// Takes the most urgent work of the first `lanes`. Jobs come before tickets, as two commands
    /// side by side need less talk than two threads in one.
    fn take(&mut self, lanes: usize) -> Option<Work> {
        let runtime = self.runtime;
        runtime.lanes[..lanes].iter().enumerate().find_map(|(index, lane)| {
            match lane.take_job(self.stocks.get(index)) {
                Some(Taken::Own(job)) => {
                    self.fetched = self.fetched.map(|(time, left)| (time, left.saturating_sub(1)));
                    Some(Work::Job(job))
                }
                Some(Taken::Fetched(job, more)) => {
                    // The batch was out of everyone's sight while it moved, so it is published anew.
                    if more > 0 && runtime.crew.recruit() {
                        runtime.spawn_drain();
                    }
                    self.fetched = Some((Instant::now(), more));
                    Some(Work::Job(job))
                }
                None => lane.take_ticket().inspect(|fan| fan.prefetch()).map(Work::Ticket),
            }
        })
    }

    fn run(&mut self, work: Work) {
        self.helped = matches!(work, Work::Ticket(_));
        match work {
            Work::Job(job) => job.run(self.runtime, Seat::Worker),
            Work::Ticket(fan) => fan.help(),
        }
    }

    /// Whether the worker has just finished a batch that was hardly worth fetching.
    fn is_too_soon(&mut self) -> bool {
        let finished = self.fetched.take_if(|(_, left)| *left == 0);
        let patient = || !self.runtime.pace.is_hurried() && !self.runtime.settings.linger.is_zero();
        finished.is_some_and(|(time, _)| patient() && time.elapsed() < TOO_SOON)
    }

    /// Spins for a moment, since work tends to come in bursts and a wake-up is a system call.
    fn linger(&mut self) -> Option<Work> {
        let runtime = self.runtime;
        runtime.pace.relax();
        thread::yield_to_woken();
        // Between back-to-back loops every helper is worth keeping. Otherwise one is enough.
        let allowed = if std::mem::take(&mut self.helped) { runtime.settings.threads } else { 1 };
        let mut work = None;
        if runtime.lingering.fetch_add(1, Relaxed) < allowed {
            spin(runtime.settings.linger, || {
                runtime.pace.yield_to_waiters();
                work = self.take(Priority::LANES);
                work.is_some()
            });
        }
        runtime.lingering.fetch_sub(1, Relaxed);
        work
    }
}
