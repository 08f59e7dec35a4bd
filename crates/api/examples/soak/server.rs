//! What all requests share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quernel::{Array, Device, Error, Index, Priority, Queue, Result, Usm};

use crate::PATIENCE;
use crate::dice::Dice;

pub const WIDTH: usize = 6;
pub const POINTS: usize = 2_000;
pub const MEMORY_LIMIT: usize = 1 << 30;
/// What every deliberate panic says.
pub const PANIC: &str = "a request's own fault";

pub struct Server {
    pub device: Device,
    queues: [Queue; 5],
    /// The same points three times: plain, frozen, and prepared for searches.
    pub points: Vec<[f64; WIDTH]>,
    pub frozen: Array,
    pub index: Index,
    /// Commands of every queue add to it with no atomics, and `increments` says how many.
    pub counter: Usm<u64>,
    pub increments: AtomicU64,
}

impl Server {
    pub fn start(workers: usize) -> Result<Self> {
        let device = Device::builder().threads(workers).memory_limit(MEMORY_LIMIT).build()?;
        let builder = || Queue::builder(&device);
        let queues = [
            builder().build(),
            builder().priority(Priority::High).build(),
            builder().priority(Priority::Low).profiling(true).build(),
            builder().in_order(true).build(),
            builder().limit(8).build(),
        ];
        let values = Dice::new(usize::MAX).values::<f64>(POINTS * WIDTH);
        let points = values.as_chunks().0.to_vec();
        let frozen = Array::from_vec(&queues[0], values, &[POINTS, WIDTH])?.freeze()?;
        let index = Index::new(&queues[0], &frozen, "sqeuclidean")?;
        let counter = queues[0].zeros(1)?;
        Ok(Self { device, queues, points, frozen, index, counter, increments: 0.into() })
    }

    pub fn any_queue(&self, dice: &mut Dice) -> &Queue {
        &self.queues[dice.below(self.queues.len())]
    }

    /// Waits for the work that clients left behind, and checks what they did to shared state.
    pub fn settle(&self) -> Result<()> {
        for queue in &self.queues {
            // A wait also drops the finished commands that a queue keeps for reuse.
            loop {
                match queue.wait_timeout(PATIENCE) {
                    Ok(is_done) => break assert!(is_done, "a queue hangs"),
                    Err(Error::Panicked(text)) if *text == *PANIC => {}
                    Err(error) => return Err(error),
                }
            }
        }
        assert_eq!(self.counter.to_vec()?, [self.increments.load(Relaxed)], "an update was lost");
        Ok(())
    }
}
