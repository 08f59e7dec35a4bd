//! Queues: where commands are submitted, ordered and waited for.

mod builder;
mod pending;
mod shared;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytemuck::Pod;

pub use builder::{Priority, QueueBuilder};
pub(crate) use pending::Pending;
use pending::wait_for;
pub(crate) use shared::Shared;
pub use shared::admit_together;

use crate::fork::PerProcess;
use crate::graph::Recorder;
use crate::memory::{Claims, Tracked};
use crate::protocol::BriefLock;
use crate::scheduler::{self, Kind, Node, forbid_in_body};
use crate::trace::{Record, Tracer};
use crate::{Cx, Device, Error, Event, Fault, Result, Usm, UsmType};

/// Takes commands for a device. Clones are handles to the same queue, and any thread may use one.
///
/// Commands that conflict over memory run in the order they were submitted, on one queue or across
/// several. Dropping a queue leaves its commands running.
#[derive(Clone)]
pub struct Queue(Arc<Inner>);

struct Inner {
    id: u64,
    settings: QueueBuilder,
    /// Set on a queue that captures commands for a graph.
    recorder: Option<Mutex<Option<Recorder>>>,
    is_gpu: bool,
    /// Whether a barrier has ever been submitted.
    gated: AtomicBool,
    live: PerProcess<Live>,
}

/// A queue's state in one process.
pub(crate) struct Live {
    pub shared: Arc<Shared>,
    order: BriefLock<Order>,
}

#[derive(Default)]
struct Order {
    /// Kept here, not counted down by the workers, so that finishing touches nothing of the queue's.
    commands: Pending,
    /// The last barrier, which every later command follows.
    gate: Option<Arc<Node>>,
}

impl Queue {
    /// The default queue: out-of-order, on [`Device::global`].
    #[inline]
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: PerProcess<Queue> = PerProcess::new();
        GLOBAL.get_inherited(|| Device::global().map(Self::new))
    }

    /// An out-of-order queue of normal priority.
    pub fn new(device: &Device) -> Self {
        Self::builder(device).build()
    }

    /// Starts describing a queue.
    pub fn builder(device: &Device) -> QueueBuilder {
        QueueBuilder::new(device)
    }

    fn with(settings: QueueBuilder, recorder: Option<Recorder>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let (id, recorder) = (IDS.fetch_add(1, Relaxed), recorder.map(|new| Mutex::new(Some(new))));
        Self(Arc::new(Inner {
            id,
            is_gpu: settings.device.accelerator().is_some(),
            settings,
            recorder,
            gated: false.into(),
            live: PerProcess::new(),
        }))
    }

    /// A queue like this one that captures its commands.
    pub(crate) fn recording(&self, recorder: Recorder) -> Self {
        Self::with(self.0.settings.clone(), Some(recorder))
    }

    /// The recorder of a recording queue. It is `None` inside once the recording has ended.
    #[inline]
    pub(crate) fn recorder(&self) -> Option<&Mutex<Option<Recorder>>> {
        self.0.recorder.as_ref()
    }

    #[inline]
    pub(crate) fn live(&self) -> Result<&Live> {
        self.0.live.get(|| {
            Ok(Live { shared: Shared::new(&self.0.settings)?, order: BriefLock::default() })
        })
    }

    /// The device that runs the commands.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.settings.device
    }

    /// Whether the device is a GPU.
    #[inline]
    pub fn is_gpu(&self) -> bool {
        self.0.is_gpu
    }

    /// Whether each command waits for the one before.
    #[inline]
    pub fn is_in_order(&self) -> bool {
        self.0.settings.in_order
    }

    /// The priority of the commands.
    #[inline]
    pub fn priority(&self) -> Priority {
        self.0.settings.priority
    }

    /// Whether events have [`times`](Event::times).
    #[inline]
    pub fn is_profiling(&self) -> bool {
        self.0.settings.profiling || self.0.settings.trace.is_some()
    }

    /// Whether this is the queue that [`record`](Self::record) lends out.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.0.recorder.is_some()
    }

    /// `len` zeroed elements of shared memory.
    pub fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Usm<T>> {
        Usm::zeroed(self.device(), len, UsmType::Shared)
    }

    /// A copy of `values` in shared memory.
    pub fn upload<T: Pod + Send + Sync>(&self, values: &[T]) -> Result<Usm<T>> {
        Usm::from_slice(self.device(), values, UsmType::Shared)
    }

    /// Starts the record of a command, if the queue keeps any.
    #[inline]
    fn open_record(&self, name: &str) -> Option<Arc<Record>> {
        self.is_profiling().then(|| Record::new(name, self.tracer().as_ref()))
    }

    pub(crate) fn tracer(&self) -> Option<Tracer> {
        self.0.settings.trace.clone().map(|trace| Tracer { trace, queue: self.0.id })
    }

    /// Makes a command's node, and gives it its place on this queue and in the ledgers of its
    /// validated claims, in one atomic step.
    #[inline]
    pub(crate) fn enter(
        &self,
        name: &str,
        kind: Kind,
        claims: &Claims<'_>,
        tracked: &mut Tracked<Arc<Node>>,
    ) -> Result<Arc<Node>> {
        let (live, record) = (self.live()?, self.open_record(name));
        let mut order = live.order.lock();
        live.shared.check_room()?;
        let reused =
            if record.is_none() { order.commands.reuse(kind, &mut tracked.spent) } else { None };
        let node = reused.unwrap_or_else(|| Node::new(live.shared.clone(), kind, record));
        claims.register(&node, tracked)?;
        live.shared.take_room();
        if self.is_in_order() {
            tracked.earlier.extend(order.commands.last().cloned());
        } else if let Some(gate) = &order.gate {
            tracked.earlier.push(gate.clone());
            tracked.spent.extend(order.gate.take_if(|gate| gate.life.is_done()));
        }
        order.commands.push(node.clone(), &mut tracked.spent);
        Ok(node)
    }

    /// Submits a barrier: it follows `after` and every earlier command of this queue, and every
    /// later one follows it.
    pub(crate) fn enter_barrier(&self, name: &str, after: &[&Event]) -> Result<Arc<Node>> {
        let live = self.live()?;
        let node = Node::new(live.shared.clone(), Kind::Marker, self.open_record(name));
        let mut spent = Vec::new();
        self.0.gated.store(true, Relaxed);
        let mut order = live.order.lock();
        let earlier = order.commands.since_barrier();
        order.commands.push(node.clone(), &mut spent);
        spent.extend(order.gate.replace(node.clone()));
        drop(order);
        node.launch(&earlier, after, false);
        Ok(node)
    }

    /// Blocks until every command submitted so far has ended.
    ///
    /// Fails with the oldest of this queue's errors that nobody has observed. Each is reported once.
    pub fn wait(&self) -> Result<()> {
        self.wait_until(None).map(drop)
    }

    /// As [`wait`](Self::wait), but says `false` once `timeout` has passed.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        self.wait_until(Instant::now().checked_add(timeout))
    }

    fn wait_until(&self, deadline: Option<Instant>) -> Result<bool> {
        forbid_in_body()?;
        self.forbid_recording("be waited for")?;
        let live = self.live()?;
        let unfinished = live.order.lock().commands.unfinished();
        if !wait_for(unfinished, deadline)? {
            return Ok(false);
        }
        let mut spent = Vec::new();
        live.order.lock().commands.sweep(&mut spent);
        live.shared.next_unobserved().map_or(Ok(true), Err)
    }

    /// Takes the errors that nobody has observed, oldest first, without waiting.
    ///
    /// A queue remembers the first 64.
    pub fn take_errors(&self) -> Vec<Error> {
        std::iter::from_fn(|| self.live().ok()?.shared.next_unobserved()).collect()
    }

    /// How many commands have been submitted and have not ended.
    pub fn pending(&self) -> usize {
        self.live().map_or(0, |live| live.order.lock().commands.count_unfinished())
    }

    /// Ends when the queue is under its [`limit`](QueueBuilder::limit). Another thread may still
    /// take the room first.
    pub async fn ready(&self) {
        if let Ok(live) = self.live() {
            live.shared.room().await;
        }
    }

    pub(crate) fn forbid_recording(&self, what: &str) -> Result<()> {
        if self.is_recording() {
            return Err(Fault::Unsupported.of("queue", format!("a recording queue cannot {what}")));
        }
        Ok(())
    }

    /// Whether a blocking call on untracked data may use [`direct`](Self::direct), which nothing
    /// could tell from a command. Inside a body it always may, since waiting there is an error.
    #[doc(hidden)]
    #[inline(always)]
    pub fn allows_direct(&self) -> bool {
        let Inner { settings, recorder, gated, .. } = &*self.0;
        let watched = settings.trace.is_some() || recorder.is_some() || self.device().is_pinned();
        let ordered = settings.in_order || settings.limit.is_some() || gated.load(Relaxed);
        (!watched && (!ordered || self.would_start_at_once())) || scheduler::in_body()
    }

    fn would_start_at_once(&self) -> bool {
        self.live().is_ok_and(|live| {
            let order = live.order.lock();
            let before =
                if self.is_in_order() { order.commands.last() } else { order.gate.as_ref() };
            before.is_none_or(|node| node.life.is_done()) && live.shared.check_room().is_ok()
        })
    }

    /// Runs a built-in `body` on the caller, with no command or event. Its chunks spread over the pool at
    /// this queue's priority, and a panic becomes an error.
    ///
    /// `interrupt` is called on this thread between chunks, about every 20 ms. True cancels the call.
    #[doc(hidden)]
    #[inline]
    pub fn direct<R>(
        &self,
        interrupt: Option<&dyn Fn() -> bool>,
        body: impl FnOnce(&Cx<'_>) -> Result<R>,
    ) -> Result<R> {
        Cx::direct(self.device().runtime()?, self.priority(), true, interrupt, body)
    }
}

impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Queue {}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.is_in_order() { "in order" } else { "out of order" };
        write!(f, "Queue({}, {order}, {} priority)", self.device(), self.priority())
    }
}
