//! Capturing commands, and ordering them by the same rules as a queue.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Edge, Graph, Plan, Step};
use crate::command::Repeatable;
use crate::failure::Failure;
use crate::memory::{Allocation, Claims, Hazards, Intent, Tracked, User};
use crate::protocol::lock;
use crate::scheduler::{Kind, Node};
use crate::{Error, Event, Fault, Queue, Result};

/// Steps are numbered in 32 bits.
const MAX_STEPS: usize = u32::MAX as usize - 2;

/// A step, by its number.
impl User for u32 {
    fn is_spent(&self) -> bool {
        false
    }

    fn is(&self, other: &Self) -> bool {
        self == other
    }
}

/// A graph in the making.
pub(crate) struct Recorder {
    plan: Plan,
    /// By the allocation's address.
    hazards: HashMap<usize, (Arc<Allocation>, Hazards<u32>)>,
    /// The events given out for steps, by their node's address.
    events: HashMap<usize, (Event, u32)>,
    /// What those events say to anyone who waits for them.
    refusal: Arc<Failure>,
    last_barrier: Option<u32>,
}

impl Queue {
    /// Records the commands that `body` submits to the queue it is lent. None of them runs.
    ///
    /// That queue takes every verb whose body can run many times, so not `kernel` or `host_task`:
    /// use `single_task`, after `on_host` if it blocks. The events that it returns serve only to
    /// order other recorded commands.
    pub fn record<R>(&self, body: impl FnOnce(&Queue) -> Result<R>) -> Result<(Graph, R)> {
        let cause = "a recorded command does not run: wait for a replay of its graph";
        let refusal = Failure::new(Fault::Unsupported.of("event", cause), None);
        let plan = Plan { suits_gpu: self.is_gpu(), ..Plan::default() };
        let (hazards, events) = Default::default();
        let queue = self.recording(Recorder { plan, hazards, events, refusal, last_barrier: None });
        let value = body(&queue);
        let recorder = queue.recorder().and_then(|recorder| lock(recorder).take());
        Ok((recorder.ok_or(Error::Expired)?.finish(), value?))
    }
}

impl Recorder {
    /// Adds a step to the recording of `queue`. One with no body is a barrier.
    pub fn add(
        queue: &Queue,
        name: &str,
        kind: Kind,
        after: &[&Event],
        body: Option<Box<dyn Repeatable>>,
    ) -> Result<Event> {
        let mut claims = Claims::default();
        body.iter().for_each(|body| body.claims(&mut claims));
        claims.validate()?;
        let shared = &queue.live()?.shared;
        let mut recorder = lock(queue.recorder().ok_or(Error::Expired)?);
        let recorder = recorder.as_mut().ok_or(Error::Expired)?;
        if recorder.plan.steps.len() == MAX_STEPS {
            return Err(Fault::Overflow.of("graph", format!("holds at most {MAX_STEPS} commands")));
        }
        let step = recorder.plan.steps.len() as u32;
        let mut earlier = recorder.conflicts(step, &claims);
        drop(claims);
        match (queue.is_in_order(), &body) {
            (true, _) => earlier.extend(step.checked_sub(1).map(|last| (last, false))),
            (false, Some(_)) => earlier.extend(recorder.last_barrier.map(|gate| (gate, false))),
            (false, None) => {
                let since = recorder.last_barrier.replace(step).unwrap_or(0);
                earlier.extend((since..step).map(|step| (step, false)));
            }
        }
        for &event in after {
            match event.node().and_then(|node| recorder.events.get(&Arc::as_ptr(node).addr())) {
                Some(&(_, step)) => earlier.push((step, true)),
                None => recorder.plan.dependencies.push(event.clone()),
            }
        }
        recorder.plan.push(name, Step { body, kind, successors: Default::default() }, earlier);
        let node = Node::failed(shared, recorder.refusal.clone());
        let (address, event) = (Arc::as_ptr(&node).addr(), Event::new(node));
        recorder.events.insert(address, (event.clone(), step));
        Ok(event)
    }

    /// Records the claims of `step`, and finds the steps that they put it behind.
    fn conflicts(&mut self, step: u32, claims: &Claims<'_>) -> Vec<(u32, bool)> {
        let mut tracked = Tracked::default();
        for claim in &claims.list {
            let entry = self.hazards.entry(Arc::as_ptr(claim.allocation).addr());
            let (_, hazards) =
                entry.or_insert_with(|| (claim.allocation.clone(), Hazards::default()));
            hazards.record(&claim.range, claim.writes(), &step, &mut tracked);
        }
        tracked.earlier.into_iter().map(|step| (step, false)).collect()
    }

    fn finish(mut self) -> Graph {
        let memory = &mut self.plan.memory;
        for (allocation, hazards) in self.hazards.into_values() {
            let first = memory.len();
            for (range, written) in hazards.ranges() {
                let intent = if written { Intent::Write } else { Intent::Read };
                match memory[first..].last_mut() {
                    Some((_, later, same)) if later.start == range.end && *same == intent => {
                        later.start = range.start;
                    }
                    _ => memory.push((allocation.clone(), range, intent)),
                }
            }
        }
        Graph(Arc::new(self.plan))
    }
}

impl Plan {
    /// Appends a step behind `earlier` ones, each with whether it passes its failure on.
    fn push(&mut self, name: &str, new: Step, mut earlier: Vec<(u32, bool)>) {
        let step = self.steps.len() as u32;
        earlier.sort_unstable_by_key(|&(step, shares_failure)| (step, !shares_failure));
        earlier.dedup_by_key(|(step, _)| *step);
        for &(from, shares_failure) in &earlier {
            self.steps[from as usize].successors.push(Edge { step, shares_failure });
        }
        if earlier.is_empty() {
            self.roots.push(step);
        }
        self.holds.push(earlier.len() as u32);
        self.names.push(name.into());
        self.steps.push(new);
    }
}
