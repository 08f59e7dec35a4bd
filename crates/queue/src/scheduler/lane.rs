//! The ready work of one priority.
//!
//! Jobs arrive in one shared queue. A worker moves them in batches to a queue of its own, so that
//! it seldom touches a cache line that a submitter is writing. Idle workers steal from those.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam::deque::{Injector, Steal, Stealer, Worker};
use crossbeam::utils::CachePadded;

use super::{Fan, Job};

const BATCH: usize = 64;

pub(super) struct Lane {
    pub jobs: Injector<Job>,
    pub tickets: Injector<Arc<Fan>>,
    stocks: Box<[Stealer<Job>]>,
    /// How many stocks may hold jobs, which mostly saves looking at them all.
    stocked: CachePadded<AtomicUsize>,
}

/// A worker's own queue in one lane.
pub(super) struct Stock {
    jobs: Worker<Job>,
    counted: Cell<bool>,
}

/// A job, and how it was come by.
pub(super) enum Taken {
    /// From the worker's own stock.
    Own(Job),
    /// From a shared queue, with this many more that are now in the worker's stock.
    Fetched(Job, usize),
}

impl Lane {
    /// A lane, and the stock of each of its workers.
    pub fn new(workers: usize) -> (Self, Vec<Stock>) {
        let own = Vec::from_iter(
            (0..workers).map(|_| Stock { jobs: Worker::new_fifo(), counted: false.into() }),
        );
        let stocks = own.iter().map(|stock| stock.jobs.stealer()).collect();
        (
            Self {
                jobs: Injector::new(),
                tickets: Injector::new(),
                stocks,
                stocked: Default::default(),
            },
            own,
        )
    }

    #[inline]
    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty() || (self.stocked.load(Relaxed) > 0 && self.has_stock())
    }

    fn has_stock(&self) -> bool {
        self.stocks.iter().any(|stock| !stock.is_empty())
    }

    pub fn take_ticket(&self) -> Option<Arc<Fan>> {
        // Unlike `steal`, the test for emptiness needs no fence.
        persist(|| if self.tickets.is_empty() { Steal::Empty } else { self.tickets.steal() })
    }

    /// Takes the oldest job in sight. A thread with no stock takes just that one.
    pub fn take_job(&self, stock: Option<&Stock>) -> Option<Taken> {
        if let Some(stock) = stock.filter(|stock| stock.counted.get()) {
            if let Some(job) = stock.jobs.pop() {
                return Some(Taken::Own(job));
            }
            stock.counted.set(false);
            self.stocked.fetch_sub(1, Relaxed);
        }
        let job = persist(|| self.steal(stock.map(|stock| &stock.jobs)))?;
        let more = stock.map_or(0, |stock| stock.jobs.len());
        if let Some(stock) = stock.filter(|_| more > 0) {
            // The queue offers no peek, so each job goes round once.
            for job in (0..more).map_while(|_| stock.jobs.pop()) {
                job.prefetch();
                stock.jobs.push(job);
            }
            stock.counted.set(true);
            self.stocked.fetch_add(1, Relaxed);
        }
        Some(Taken::Fetched(job, more))
    }

    /// Stocks come first: their jobs are older, and their owners may be stuck in long ones.
    fn steal(&self, into: Option<&Worker<Job>>) -> Steal<Job> {
        let stocks = if self.stocked.load(Relaxed) > 0 { &self.stocks[..] } else { &[] };
        let from_stock = |stock: &Stealer<Job>| match into {
            Some(into) => stock.steal_batch_and_pop(into),
            None => stock.steal(),
        };
        let stolen: Steal<Job> =
            stocks.iter().filter(|stock| !stock.is_empty()).map(from_stock).collect();
        stolen.or_else(|| match into {
            _ if self.jobs.is_empty() => Steal::Empty,
            Some(into) => self.jobs.steal_batch_with_limit_and_pop(into, BATCH),
            None => self.jobs.steal(),
        })
    }
}

fn persist<T>(steal: impl Fn() -> Steal<T>) -> Option<T> {
    std::iter::repeat_with(steal).find(|attempt| !attempt.is_retry())?.success()
}
