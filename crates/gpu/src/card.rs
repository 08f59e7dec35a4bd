//! One GPU, as the runtime sees it.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cubecl::stream_id::StreamId;
use quernel_kernels::Layout;
use quernel_queue::backend::{Accelerator, Description, Discovery, Resident, guarded, inventory};
use quernel_queue::{Cx, Device, Fault, MemoryStats, Result};

use crate::driver::{self, Driver, Found, from_server};
use crate::pool::{Buffer, Pool};
use crate::{Abilities, Item, Session, Tensor, with_client};

inventory::submit!(Discovery(discover));

/// CubeCL would give each thread a stream, with memory of its own.
const STREAM: StreamId = StreamId { value: 0 };

const LIMIT_VARIABLE: &str = "QUERNEL_GPU_MEMORY";

fn discover() -> Vec<Arc<dyn Accelerator>> {
    let limit = std::env::var(LIMIT_VARIABLE).ok().filter(|limit| !limit.is_empty());
    let limit = limit.map(|limit| {
        let cause = || format!("{limit:?} is not a number of bytes");
        limit.trim().parse().map_err(|_| Fault::Value.of(LIMIT_VARIABLE, cause()))
    });
    let card = |(found, description): (Found, Description)| {
        let pool = Pool::new(description.memory, limit.clone().and_then(Result::ok));
        // A bad limit is reported by the first use.
        let driver = match &limit {
            Some(Err(error)) => OnceLock::from(Err(error.clone())),
            _ => OnceLock::new(),
        };
        Arc::new(Card { found, description, driver, pool, users: 0.into() }) as Arc<dyn Accelerator>
    };
    driver::probe().into_iter().map(card).collect()
}

/// A GPU. Its driver is started on first use.
pub struct Card {
    found: Found,
    description: Description,
    driver: OnceLock<Result<Driver>>,
    pool: Arc<Pool>,
    /// The sessions that are running or waiting to.
    users: AtomicUsize,
}

impl Card {
    /// The GPU behind a device.
    pub fn of(device: &Device) -> Result<Arc<Self>> {
        let card = device.accelerator().map(|card| card.clone() as Arc<dyn Any + Send + Sync>);
        card.and_then(|card| card.downcast().ok())
            .ok_or_else(|| Fault::Unsupported.of("device", format!("{device} is not a GPU")))
    }

    fn driver(&self) -> Result<&Driver> {
        self.pool.check_process()?;
        let software = self.description.interface == "software";
        let start = || guarded(|| Driver::start(&self.found, software));
        self.driver.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    /// What the GPU can do. This starts its driver.
    pub fn abilities(&self) -> Result<Abilities> {
        Ok(self.driver()?.abilities)
    }

    /// Gives `body` the GPU to itself, and waits for the kernels that it launches.
    ///
    /// It runs on CubeCL's thread. From any other, a panic in compiling a kernel would be lost.
    #[doc(hidden)]
    pub fn session<R: Send>(
        &self,
        cx: Option<&Cx<'_>>,
        body: impl FnOnce(&Session<'_>) -> Result<R> + Send,
    ) -> Result<R> {
        let (mut body, mut result) = (Some(body), None);
        self.enter(cx, &mut |session| {
            result = body.take().map(|body| body(session)).transpose()?;
            Ok(())
        })?;
        Ok(result.expect("a session that succeeds has run"))
    }

    fn enter(
        &self,
        cx: Option<&Cx<'_>>,
        body: &mut (dyn FnMut(&Session<'_>) -> Result<()> + Send),
    ) -> Result<()> {
        let driver = self.driver()?;
        let session = Session::new(driver, &self.pool, cx);
        let mut run = || {
            let result = self.pool.as_current(|| guarded(|| body(&session)));
            // Even after a failure, so that no kernel or error outlives its command.
            let fence = guarded(|| Ok(driver.fence()));
            (result.and(guarded(|| self.pool.tidy(driver))), fence)
        };
        self.users.fetch_add(1, Relaxed);
        let ran = STREAM.executes(|| with_client!(driver, client => client.exclusive(&mut run)));
        // Waiting here, this thread wakes while the kernels run, and not after them.
        let result =
            ran.map_err(from_server).and_then(|(result, fence)| result.and(guarded(|| fence?())));
        self.users.fetch_sub(1, Relaxed);
        result
    }
}

/// Bytes as `rows` rows of the widest elements that they are aligned for.
fn rows(
    resident: &Resident,
    start: usize,
    rows: usize,
    stride: usize,
    width: usize,
    item: Item,
) -> Result<Tensor> {
    let (size, buffer) = (item.size(), Buffer::of(resident));
    let layout = Layout::new(&[rows, width / size], &[(stride / size) as isize, 1], start / size)?;
    Tensor::new(buffer, item, layout)
}

fn widest(offsets: &[usize]) -> Item {
    if offsets.iter().all(|offset| offset.is_multiple_of(4)) { Item::U32 } else { Item::U8 }
}

impl Accelerator for Card {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Resident> {
        self.pool.check_process()?;
        let fresh = || self.session(None, |session| session.buffer(bytes));
        Ok(self.pool.reuse(bytes).map_or_else(fresh, Ok)?)
    }

    fn write(&self, to: &Resident, offset: usize, from: &[u8]) -> Result<()> {
        self.session(None, |session| session.driver().write(Buffer::of(to).block(), offset, from))
    }

    fn read(&self, from: &Resident, offset: usize, to: &mut [u8]) -> Result<()> {
        self.session(None, |session| session.driver().read(Buffer::of(from).block(), offset, to))
    }

    fn copy(
        &self,
        from: &Resident,
        range: Range<usize>,
        to: &Resident,
        offset: usize,
    ) -> Result<()> {
        let item = widest(&[range.start, range.end, offset]);
        let from = rows(from, range.start, 1, 0, range.len(), item)?;
        let to = rows(to, offset, 1, 0, range.len(), item)?;
        self.session(None, |session| session.copy(&from, &to))
    }

    fn fill(&self, to: &Resident, range: Range<usize>, pattern: &[u8]) -> Result<()> {
        let repeats = if range.len().is_multiple_of(4) && 4 % pattern.len() == 0 {
            4 / pattern.len()
        } else {
            1
        };
        let pattern = pattern.repeat(repeats);
        let (width, item) = (pattern.len(), widest(&[range.start, pattern.len()]));
        let to = rows(to, range.start, range.len() / width, width, width, item)?;
        self.session(None, |session| {
            let pattern = session.upload(Item::U8, &pattern)?.resident();
            session.copy(&rows(&pattern, 0, range.len() / width, 0, width, item)?, &to)
        })
    }

    fn is_idle(&self) -> bool {
        self.users.load(Relaxed) == 0
    }

    fn memory_stats(&self) -> MemoryStats {
        self.pool.stats()
    }

    fn trim(&self) {
        if self.pool.stats().cached > 0 {
            // A card that has failed has nothing to give back.
            let _ = self.session(None, |session| self.pool.trim(session.driver(), 0));
        }
    }
}
