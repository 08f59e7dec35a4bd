//! Describing a command, and the verbs that submit it.

#![allow(unsafe_code)]

mod extent;
mod group;
mod group_access;
mod items;
mod offload;
mod reduce;
mod scope;
mod shorthand;
mod task;
mod transfer;

use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;

pub use extent::{Extent, Tile};
pub use group::{Group, Item, NdRange};
pub use group_access::{Local, PerGroup, local};
pub use items::{Each, PerItem, Rows};
pub use reduce::{Combine, Max, Min, Product, Sum};
use scope::Members;
pub use scope::Scope;
use task::Body;
pub(crate) use task::Repeatable;

use crate::graph::Recorder;
use crate::memory::{Claims, Declare, Tracked};
use crate::scheduler::{self, Kind, Node, Task, forbid_in_body};
use crate::{Access, Cx, Event, Graph, Queue, Result};

mod sealed {
    pub trait Sealed {
        /// Whether a verb returns only once its command has ended.
        const WAITS: bool;
    }
}

/// Whether a command's verb submits it, or also waits for it.
pub trait Mode: sealed::Sealed {
    /// What the verb returns.
    type Output;

    #[doc(hidden)]
    fn output(event: Event) -> Self::Output;
}

/// The verb returns an [`Event`] at once. It never runs the body, or waits for it.
pub enum Submit {}

/// The verb returns the command's result. A ready [leaf](Command::leaf) runs on the caller.
pub enum Run {}

impl sealed::Sealed for Submit {
    const WAITS: bool = false;
}

impl sealed::Sealed for Run {
    const WAITS: bool = true;
}

impl Mode for Submit {
    type Output = Event;

    #[inline]
    fn output(event: Event) -> Event {
        event
    }
}

impl Mode for Run {
    type Output = ();

    #[inline]
    fn output(_: Event) {}
}

/// A command being described: any modifiers, then one verb.
///
/// Its body may borrow whatever outlives `'env`. That is `'static` unless the command belongs to a
/// [`Scope`] or is [`run`](Self::run).
#[must_use = "a command does nothing until a verb such as `kernel` submits it"]
pub struct Command<'a, 'env, M = Submit> {
    spec: Spec<'a>,
    /// Invariant, or `'static` could be shortened.
    env: PhantomData<&'env mut &'env ()>,
    mode: PhantomData<M>,
}

/// What the modifiers have said.
struct Spec<'a> {
    queue: &'a Queue,
    scope: Option<&'a Members>,
    after: SmallVec<[&'a Event; 4]>,
    name: Option<&'a str>,
    kind: Kind,
    /// The body is the library's own, and suits a GPU's queue too.
    portable: bool,
}

impl Queue {
    /// Starts a command.
    #[inline]
    pub fn command(&self) -> Command<'_, 'static> {
        Command::new(Spec::new(self, None))
    }
}

impl<'a, 'env, M: Mode> Command<'a, 'env, M> {
    /// The caller answers for `'env`: the command must end before it does.
    #[inline]
    fn new(spec: Spec<'a>) -> Self {
        Self { spec, env: PhantomData, mode: PhantomData }
    }

    /// Starts the command only after `events`, of any queues. If one fails, it is skipped.
    #[inline]
    pub fn after(mut self, events: impl IntoIterator<Item = &'a Event>) -> Self {
        events.into_iter().for_each(|event| self.spec.after.push(event));
        self
    }

    /// Names the command in traces and graphs.
    #[inline]
    pub fn named(mut self, name: &'a str) -> Self {
        self.spec.name = Some(name);
        self
    }

    /// Promises that the body does not call rayon, block, or take a lock that is held across a
    /// wait or a loop. A thread that waits for the command may then run it, which saves a wake-up.
    #[inline]
    pub fn leaf(mut self) -> Self {
        self.spec.kind = Kind::Leaf;
        self
    }

    /// Runs the body on a thread of its own, where it may block without holding up kernels.
    #[inline]
    pub fn on_host(mut self) -> Self {
        self.spec.kind = Kind::Host;
        self
    }

    /// Makes the verb wait and return the command's result, so that the body may borrow anything.
    #[inline]
    pub fn run<'any>(self) -> Command<'a, 'any, Run> {
        Command::new(Spec { scope: None, ..self.spec })
    }

    /// Runs `body` once, with views of `access`. Its plain loops use the device's SIMD level.
    ///
    /// It may fan out through its [`Cx`] or through rayon.
    #[inline]
    pub fn kernel<A: Access>(
        self,
        access: A,
        body: impl for<'v> FnOnce(&Cx<'_>, A::View<'v>) -> Result<()> + Send + 'env,
    ) -> Result<M::Output> {
        self.once("kernel", access, move |cx, view| {
            cx.vectorize(
                #[inline(always)]
                || body(cx, view),
            )
        })
    }

    /// As [`kernel`](Self::kernel), for a body that can run many times, as in a [`Graph`].
    #[inline]
    pub fn single_task<A: Access>(
        self,
        access: A,
        body: impl for<'v> Fn(&Cx<'_>, A::View<'v>) -> Result<()> + Send + Sync + 'env,
    ) -> Result<M::Output> {
        self.viewing("single_task", access, move |cx, view| {
            cx.vectorize(
                #[inline(always)]
                || body(cx, view),
            )
        })
    }

    /// Runs `body` once on a thread of its own, where it may block on I/O.
    #[inline]
    pub fn host_task<A: Access>(
        self,
        access: A,
        body: impl for<'v> FnOnce(&Cx<'_>, A::View<'v>) -> Result<()> + Send + 'env,
    ) -> Result<M::Output> {
        self.on_host().once("host_task", access, body)
    }

    /// A leaf that does its own SIMD dispatch, and can be recorded.
    #[doc(hidden)]
    #[inline]
    pub fn builtin<A: Access>(
        self,
        access: A,
        body: impl for<'v> Fn(&Cx<'_>, A::View<'v>) -> Result<()> + Send + Sync + 'env,
    ) -> Result<M::Output> {
        self.leaf().viewing("builtin", access, body)
    }

    /// A leaf that does its own SIMD dispatch.
    #[doc(hidden)]
    #[inline]
    pub fn builtin_once<A: Access>(
        self,
        access: A,
        body: impl for<'v> FnOnce(&Cx<'_>, A::View<'v>) -> Result<()> + Send + 'env,
    ) -> Result<M::Output> {
        self.leaf().once("builtin", access, body)
    }

    /// Follows every earlier command of the queue, and is followed by every later one. It fails
    /// only if an event given to [`after`](Self::after) does.
    pub fn barrier(self) -> Result<M::Output> {
        let Spec { queue, ref after, name, .. } = self.spec;
        let name = name.unwrap_or("barrier");
        if self.spec.records(M::WAITS) {
            return Recorder::add(queue, name, Kind::Marker, after, None).map(M::output);
        }
        self.spec.check(M::WAITS)?;
        self.spec.finish(queue.enter_barrier(name, after)?, M::WAITS).map(M::output)
    }

    /// Runs the commands of `graph`, as one command that uses all the memory that they do.
    pub fn replay(mut self, graph: &'a Graph) -> Result<M::Output> {
        self.spec.kind = Kind::Kernel;
        self.spec.queue.forbid_recording("replay a graph")?;
        let task = graph.task(self.spec.queue);
        self.spec.portable = graph.suits_gpu();
        self.after(graph.dependencies()).submit("replay", task)
    }

    #[inline]
    fn portable(mut self) -> Self {
        self.spec.portable = true;
        self
    }

    #[inline]
    fn once<A: Access>(
        self,
        name: &str,
        access: A,
        body: impl for<'v> FnOnce(&Cx<'_>, A::View<'v>) -> Result<()> + Send + 'env,
    ) -> Result<M::Output> {
        // SAFETY: a task's body is called while its claims are held, and makes this one view.
        let body = move |cx: &Cx<'_>, access: &A| body(cx, unsafe { access.view() });
        self.submit(name, Body { access, body })
    }

    #[inline]
    fn viewing<A: Access>(
        self,
        name: &str,
        access: A,
        body: impl for<'v> Fn(&Cx<'_>, A::View<'v>) -> Result<()> + Send + Sync + 'env,
    ) -> Result<M::Output> {
        // SAFETY: a task's body is called while its claims are held, and makes this one view.
        self.reusable(name, access, move |cx, access| body(cx, unsafe { access.view() }))
    }

    /// Submits or records a body. It is called only while the claims of `access` are validated,
    /// backed by memory and held.
    #[inline]
    fn reusable<A: Declare>(
        self,
        name: &str,
        access: A,
        body: impl Fn(&Cx<'_>, &A) -> Result<()> + Send + Sync + 'env,
    ) -> Result<M::Output> {
        if !self.spec.records(M::WAITS) {
            return self.submit(name, Body { access, body });
        }
        self.spec.check_device()?;
        let step: Box<dyn Repeatable + 'env> = Box::new(Body { access, body });
        // SAFETY: a command that is neither run nor in a scope has `'env = 'static`.
        let step =
            unsafe { std::mem::transmute::<Box<dyn Repeatable + 'env>, Box<dyn Repeatable>>(step) };
        let Spec { queue, ref after, kind, .. } = self.spec;
        Recorder::add(queue, self.spec.name.unwrap_or(name), kind, after, Some(step)).map(M::output)
    }

    #[inline]
    fn submit(self, name: &str, task: impl Task + 'env) -> Result<M::Output> {
        let (mut claims, mut tracked) = (Claims::default(), Tracked::default());
        task.claims(&mut claims);
        let node = self.spec.enter(name, M::WAITS, &mut claims, &mut tracked)?;
        drop(claims);
        // SAFETY: the node is new. Where `'env` is not `'static`, `launch` or the scope waits until
        // it is done, and nothing unwinds before that.
        unsafe { node.install(task) };
        self.spec.launch(node, M::WAITS, &mut tracked).map(M::output)
    }
}

impl<'a> Spec<'a> {
    #[inline]
    fn new(queue: &'a Queue, scope: Option<&'a Members>) -> Self {
        Self {
            queue,
            scope,
            after: SmallVec::new(),
            name: None,
            kind: Kind::Kernel,
            portable: false,
        }
    }

    #[inline]
    fn records(&self, waits: bool) -> bool {
        !waits && self.scope.is_none() && self.queue.is_recording()
    }

    #[inline]
    fn check(&self, waits: bool) -> Result<()> {
        if waits {
            forbid_in_body()?;
            self.queue.forbid_recording("wait for a command")?;
        }
        self.queue.forbid_recording("take a body that runs only once: use single_task")?;
        self.after.iter().filter_map(|event| event.node()).try_for_each(|node| node.check_alive())
    }

    #[inline]
    fn check_device(&self) -> Result<()> {
        if self.queue.is_gpu() && !self.portable && self.kind != Kind::Host {
            return self.queue.device().require_cpu("queue");
        }
        Ok(())
    }

    /// Gives the command its place in the queue and in its memory's ledgers, or changes nothing.
    fn enter(
        &self,
        name: &str,
        waits: bool,
        claims: &mut Claims<'_>,
        tracked: &mut Tracked<Arc<Node>>,
    ) -> Result<Arc<Node>> {
        self.check_device()?;
        self.check(waits)?;
        claims.validate()?;
        self.queue.enter(self.name.unwrap_or(name), self.kind, claims, tracked)
    }

    fn launch(
        &self,
        node: Arc<Node>,
        waits: bool,
        tracked: &mut Tracked<Arc<Node>>,
    ) -> Result<Event> {
        if let Some(scope) = self.scope {
            scope.add(&node, &mut tracked.spent);
        }
        node.launch(&tracked.earlier, &self.after, waits);
        self.finish(node, waits)
    }

    #[inline]
    fn finish(&self, node: Arc<Node>, waits: bool) -> Result<Event> {
        if waits {
            scheduler::wait(&node, None)?;
            node.observe()?;
        }
        Ok(Event::new(node))
    }
}
