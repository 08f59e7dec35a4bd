//! Every interleaving of the scheduler's own claim, complete and park code, checked by loom.
//!
//! Loom fails a model if any thread is left blocked, or if a cell is touched without the ordering
//! that makes it safe.

#![allow(dead_code, unsafe_code, clippy::new_without_default)]

#[path = "../src/protocol/crew.rs"]
mod crew;
#[path = "../src/protocol/door.rs"]
mod door;
#[path = "../src/protocol/lifecycle.rs"]
mod lifecycle;
#[path = "../src/protocol/wakers.rs"]
mod wakers;

/// What those files take from `src/protocol/mod.rs`, in loom's versions.
mod sync {
    pub use loom::sync::atomic::{AtomicU32, Ordering, fence};

    pub mod thread {
        pub use loom::thread::{Thread, current, park};

        pub fn park_timeout(_: std::time::Duration) {
            loom::thread::yield_now();
        }
    }

    pub struct BriefLock<T>(loom::sync::Mutex<T>);

    impl<T> BriefLock<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crew::Crew;
use door::Door;
use lifecycle::Lifecycle;
use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};
use sync::AtomicU32;
use sync::Ordering::{Acquire, Relaxed, Release};

/// Checks `model` up to three preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

/// Plain memory, whose every access loom checks for a race.
#[derive(Default)]
struct Plain(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and panics on a race before the access is made.
unsafe impl Sync for Plain {}

impl Plain {
    fn get(&self) -> u32 {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    fn add(&self, amount: u32) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value += amount });
    }
}

/// A command that writes one more than the sum of its inputs, driven as `Node` drives its lifecycle.
struct Command {
    life: Lifecycle<Arc<Command>>,
    inputs: Vec<Arc<Command>>,
    output: Plain,
}

impl Command {
    fn new(inputs: &[&Arc<Self>]) -> Arc<Self> {
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        Arc::new(Self { life: Lifecycle::new(), inputs, output: Plain::default() })
    }

    fn ready() -> Arc<Self> {
        let command = Self::new(&[]);
        assert!(command.life.release(1));
        command
    }

    fn launch(self: &Arc<Self>) {
        let edges = self.inputs.len() as u32;
        self.life.expect(edges);
        let linked =
            self.inputs.iter().filter(|input| input.life.follow(|| self.clone())).count() as u32;
        if linked == 0 {
            self.life.release_unshared(false);
            self.try_run();
        } else if self.life.release(1 + edges - linked) {
            self.try_run();
        }
    }

    fn try_run(&self) {
        if self.life.claim() {
            self.run();
        }
    }

    fn run(&self) {
        self.output.add(1 + self.inputs.iter().map(|input| input.output.get()).sum::<u32>());
        let followers = self.life.complete().unwrap_or_default();
        followers
            .successors
            .iter()
            .filter(|next| next.life.release(1))
            .for_each(|next| next.try_run());
        followers
            .wakers
            .into_iter()
            .for_each(|mut wakers| wakers.take_all().for_each(|waker| waker.wake()));
    }

    fn on_worker(self: &Arc<Self>) {
        let command = self.clone();
        thread::spawn(move || command.try_run());
    }
}

#[test]
fn a_worker_or_the_waiter_claims_a_command_but_never_both() {
    check(|| {
        let command = Command::ready();
        command.on_worker();
        command.try_run();
        assert!(command.life.park(None));
        assert_eq!(command.output.get(), 1);
    });
}

#[test]
fn a_command_linked_while_its_inputs_finish_runs_once_and_after_both() {
    check(|| {
        let (left, right) = (Command::ready(), Command::ready());
        left.on_worker();
        right.on_worker();
        let both = Command::new(&[&left, &right]);
        both.launch();
        both.try_run();
        assert!(both.life.park(None));
        assert_eq!(both.output.get(), 3);
    });
}

#[test]
fn a_waiter_that_times_out_does_not_cost_another_its_wake_up() {
    check(|| {
        let command = Command::ready();
        command.on_worker();
        let impatient = command.clone();
        thread::spawn(move || {
            !impatient.life.park(Some(Instant::now())) || impatient.output.get() == 1
        });
        assert!(command.life.park(None));
        assert_eq!(command.output.get(), 1);
    });
}

/// A ready queue and its workers, driven as `Runtime` drives its crew.
struct Pool {
    crew: Crew,
    /// Two slots with the weakest ordering that a queue could have: empty, queued, then taken.
    slots: [AtomicU32; 2],
    workers: Mutex<Vec<JoinHandle<()>>>,
    /// Whether a worker stays in its first job for ever.
    jobs_block: bool,
}

const QUEUED: u32 = 1;
const TAKEN: u32 = 2;

impl Pool {
    fn new(size: u32, jobs_block: bool) -> Arc<Self> {
        let slots = [AtomicU32::new(0), AtomicU32::new(0)];
        Arc::new(Self { crew: Crew::new(size), slots, workers: Mutex::default(), jobs_block })
    }

    fn publish(self: &Arc<Self>, slot: usize) {
        self.slots[slot].store(QUEUED, Release);
        if self.crew.recruit() {
            self.wake();
        }
    }

    fn wake(self: &Arc<Self>) {
        let pool = self.clone();
        let worker = thread::spawn(move || pool.drain());
        self.workers.lock().unwrap().push(worker);
    }

    fn has_work(&self) -> bool {
        self.slots.iter().any(|slot| slot.load(Relaxed) == QUEUED)
    }

    fn take(&self) -> bool {
        let take =
            |slot: &AtomicU32| slot.compare_exchange(QUEUED, TAKEN, Acquire, Relaxed).is_ok();
        self.slots.iter().any(|slot| slot.load(Relaxed) == QUEUED && take(slot))
    }

    fn drain(self: &Arc<Self>) {
        loop {
            if self.take() {
                if self.crew.found(|| self.has_work()) {
                    self.wake();
                }
                if self.jobs_block {
                    return;
                }
                self.crew.search();
            } else if self.crew.retire(|| self.has_work()) {
                return;
            } else {
                thread::yield_now();
            }
        }
    }

    fn assert_nothing_stranded(&self) {
        let next_worker = || self.workers.lock().unwrap().pop();
        std::iter::from_fn(next_worker).for_each(|worker| worker.join().unwrap());
        assert!(self.slots.iter().all(|slot| slot.load(Relaxed) == TAKEN));
    }
}

#[test]
fn a_job_published_while_the_worker_retires_is_not_stranded() {
    check(|| {
        let pool = Pool::new(1, false);
        pool.publish(0);
        pool.publish(1);
        pool.assert_nothing_stranded();
    });
}

#[test]
fn a_job_behind_one_that_blocks_gets_the_free_worker() {
    check(|| {
        let pool = Pool::new(2, true);
        pool.publish(0);
        pool.publish(1);
        pool.assert_nothing_stranded();
    });
}

#[test]
fn no_helper_is_in_a_loop_once_its_owner_has_moved_on() {
    check(|| {
        let shared = Arc::new((Door::new(), Plain::default(), thread::current()));
        for _ in 0..2 {
            let shared = shared.clone();
            thread::spawn(move || {
                let (door, stack, owner) = &*shared;
                if door.enter() {
                    // With one seat, this races with neither the other helper nor the owner.
                    stack.add(1);
                    if door.leave() {
                        owner.unpark();
                    }
                }
            });
        }
        let (door, stack, _) = &*shared;
        for _ in 0..2 {
            stack.add(1);
            door.open(1);
            door.close();
            while !door.is_empty() {
                thread::park();
            }
        }
        assert!((2..=4).contains(&stack.get()));
    });
}
