//! Devices, gates and latches that the tests share.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use quernel_queue::{Device, Error, Event, Queue, Result};

/// Far longer than any test needs, so that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn device(threads: usize) -> Device {
    Device::builder().threads(threads).build().unwrap()
}

/// Runs `test` on an out-of-order queue of 1, 2 and 8 workers.
pub fn on_each_size(test: impl Fn(&Queue) -> Result<()>) {
    for threads in [1, 2, 8] {
        test(&Queue::new(&device(threads)))
            .unwrap_or_else(|error| panic!("{threads} workers: {error}"));
    }
}

/// A count that threads raise and wait for.
#[derive(Clone, Default)]
pub struct Latch(Arc<(Mutex<usize>, Condvar)>);

impl Latch {
    pub fn raise(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn count(&self) -> usize {
        *self.0.0.lock().unwrap()
    }

    pub fn reach(&self, count: usize) {
        let waited =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |now| *now < count);
        assert!(!waited.unwrap().1.timed_out(), "the latch never reached {count}");
    }

    /// Returns once `count` threads are here at the same time.
    pub fn meet(&self, count: usize) {
        self.raise();
        self.reach(count);
    }
}

/// A command that ends when the test says so, or when the gate is dropped.
pub struct Gate {
    pub event: Event,
    opened: Latch,
}

impl Gate {
    /// A host task, which holds up only what depends on it.
    pub fn new(queue: &Queue) -> Self {
        let opened = Latch::default();
        let latch = opened.clone();
        let event = queue.host_task((), move |_, ()| {
            latch.reach(1);
            Ok(())
        });
        Self { event: event.unwrap(), opened }
    }

    /// Kernels that occupy every worker of the queue's device.
    pub fn over_workers(queue: &Queue) -> Self {
        let (opened, started, threads) =
            (Latch::default(), Latch::default(), queue.device().threads());
        let events = Vec::from_iter((0..threads).map(|_| {
            let (opened, started) = (opened.clone(), started.clone());
            let event = queue.kernel((), move |_, ()| {
                started.raise();
                opened.reach(1);
                Ok(())
            });
            event.unwrap()
        }));
        started.reach(threads);
        Self { event: Event::all(&events).unwrap(), opened }
    }

    pub fn open(&self) {
        self.opened.raise();
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

/// Polls until `holds`, for a state that has no event.
pub fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Panics without the hook's message.
pub fn quiet_panic(message: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(message))
}

pub fn fail<T>(message: &str) -> Result<T> {
    Err(Error::custom(message))
}

pub fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

pub fn block_on<R>(future: impl Future<Output = R>) -> R {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

/// Asserts that a result is an error of the given pattern.
macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        match $result {
            Err($error) => {}
            Err(other) => panic!("expected {}, got {other:?}", stringify!($error)),
            Ok(_) => panic!("expected {}, got success", stringify!($error)),
        }
    };
}
pub(crate) use assert_fails;

/// Asserts that a result blames an argument for the given kind of fault.
macro_rules! assert_fault {
    ($result:expr, $fault:ident) => {
        assert_eq!(
            $result.err().and_then(|error| error.fault()),
            Some(quernel_queue::Fault::$fault)
        )
    };
}
pub(crate) use assert_fault;
