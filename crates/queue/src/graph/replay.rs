//! One run of a graph.
//!
//! Its steps go through the ordinary ready queues, but need no node, lock or allocation. Each ready
//! or running step holds the [`Replay`], so whoever lets go of it last knows that all have ended.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

use super::Plan;
use crate::cx::Seat;
use crate::failure::{Failure, Outcome, contain};
use crate::memory::Claims;
use crate::protocol::lock;
use crate::scheduler::{Execution, Job, Kind, Node, Task};
use crate::trace::{Record, Tracer};

/// The task of the command that stands for a whole replay.
pub(super) struct Launch {
    pub plan: Arc<Plan>,
    pub tracer: Option<Tracer>,
}

impl Task for Launch {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>) {
        for (allocation, range, intent) in &self.plan.memory {
            claims.add(allocation, range.clone(), *intent);
        }
    }

    fn run(self, node: &Arc<Node>, execution: &Execution<'_>) -> Option<Outcome> {
        let Self { plan, tracer } = self;
        let records = tracer.map(|tracer| plan.records(&tracer));
        let replay = Arc::new(Replay {
            node: node.clone(),
            holds: plan.holds.iter().map(|&holds| holds.into()).collect(),
            plan,
            records,
            skipped: execution.inherited.cloned(),
            first_failure: OnceLock::new(),
            any_inherited: false.into(),
            inherited: Mutex::default(),
        });
        let mut next = None;
        replay.plan.roots.iter().for_each(|&root| replay.ready(root, &mut next, execution.cx.seat));
        match next {
            Some(step) => replay.run_chain(step, execution.cx.seat),
            None => replay.let_go(),
        }
        None
    }
}

impl Plan {
    fn records(&self, tracer: &Tracer) -> Vec<Arc<Record>> {
        let records = Vec::from_iter(self.names.iter().map(|name| Record::new(name, Some(tracer))));
        let mut earlier = vec![Vec::new(); records.len()];
        for (index, (step, record)) in self.steps.iter().zip(&records).enumerate() {
            record.submitted(std::mem::take(&mut earlier[index]).into_iter());
            for edge in &step.successors {
                earlier[edge.step as usize].push((&**record, edge.shares_failure));
            }
        }
        records
    }
}

pub(crate) struct Replay {
    node: Arc<Node>,
    plan: Arc<Plan>,
    /// The unfinished predecessors of each step.
    holds: Box<[AtomicU32]>,
    records: Option<Vec<Arc<Record>>>,
    /// The failure of a dependency of the whole replay, for which every step is skipped.
    skipped: Option<Arc<Failure>>,
    first_failure: OnceLock<Arc<Failure>>,
    any_inherited: AtomicBool,
    /// The failures that explicit edges have brought to steps.
    inherited: Mutex<HashMap<u32, Arc<Failure>>>,
}

impl Replay {
    /// Runs a ready step, then loops into one successor after another.
    pub fn run_chain(self: Arc<Self>, first: u32, seat: Seat) {
        let queue = &self.node.queue;
        let (mut next, mut streak) = (Some(first), 0u32);
        while let Some(step) = next.take() {
            if streak > 0 && !queue.runtime.may_continue(queue.priority, streak) {
                self.publish(step);
                break;
            }
            streak = streak.wrapping_add(1);
            let failure = self.run(step, seat).err();
            for edge in &self.plan.steps[step as usize].successors {
                if let Some(failure) = failure.as_ref().filter(|_| edge.shares_failure) {
                    lock(&self.inherited).entry(edge.step).or_insert_with(|| failure.clone());
                    self.any_inherited.store(true, Relaxed);
                }
                // The last predecessor has nobody to tell.
                let holds = &self.holds[edge.step as usize];
                if holds.load(Acquire) == 1 || holds.fetch_sub(1, AcqRel) == 1 {
                    self.ready(edge.step, &mut next, seat);
                }
            }
        }
        self.let_go();
    }

    #[inline]
    fn run(&self, index: u32, seat: Seat) -> Outcome {
        let step = &self.plan.steps[index as usize];
        let record = self.records.as_ref().map(|records| &records[index as usize]);
        record.into_iter().for_each(|record| record.started());
        let by_edge =
            self.any_inherited.load(Relaxed).then(|| lock(&self.inherited).remove(&index));
        let inherited = self.skipped.as_ref().or(by_edge.as_ref().and_then(Option::as_ref));
        let outcome = match &step.body {
            Some(body) => body.run(&self.node.execution(step.kind, seat, inherited)),
            None => inherited.cloned().map_or(Ok(()), Err),
        };
        record.into_iter().for_each(|record| record.ended(outcome.as_ref().err()));
        if let Err(failure) = &outcome {
            self.first_failure.get_or_init(|| failure.clone());
        }
        outcome
    }

    /// Keeps a step as this thread's `next`, or else publishes it.
    #[inline]
    fn ready(self: &Arc<Self>, step: u32, next: &mut Option<u32>, seat: Seat) {
        let for_workers = self.plan.steps[step as usize].kind != Kind::Host;
        if next.is_none() && for_workers && seat != Seat::Guest {
            *next = Some(step)
        } else {
            self.publish(step)
        }
    }

    fn publish(self: &Arc<Self>, step: u32) {
        let (queue, kind) = (&self.node.queue, self.plan.steps[step as usize].kind);
        queue.runtime.publish(Job::Step(self.clone(), step), kind, queue.priority);
    }

    /// Completes the replay's command, if no other step is left.
    fn let_go(self: Arc<Self>) {
        if let Some(Self { node, plan, first_failure, .. }) = Arc::into_inner(self) {
            // The graph may have been dropped, and its bodies and memory go before the end is published.
            contain(|| drop(plan));
            node.complete(first_failure.into_inner().map_or(Ok(()), Err), false);
        }
    }
}
