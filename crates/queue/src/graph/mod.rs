//! Graphs: commands recorded once, with their order worked out, and replayed many times.

mod recorder;
mod replay;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use recorder::Recorder;
pub(crate) use replay::Replay;

use crate::command::Repeatable;
use crate::memory::{Allocation, Intent};
use crate::scheduler::{Kind, Task};
use crate::trace::Dot;
use crate::{Event, Queue};

/// Commands from [`Queue::record`], to [`replay`](Queue::replay) on whatever their buffers then hold.
///
/// A replay conflicts with other commands as one command would that used all of the graph's memory.
/// Within it, steps run in parallel, fail and poison their outputs as commands do.
#[derive(Clone)]
pub struct Graph(Arc<Plan>);

#[derive(Default)]
struct Plan {
    /// In the order of recording, so every edge points forward.
    steps: Vec<Step>,
    names: Vec<Box<str>>,
    /// The number of edges into each step.
    holds: Vec<u32>,
    /// The steps that have none.
    roots: Vec<u32>,
    /// All the memory of the steps, in disjoint ranges.
    memory: Vec<(Arc<Allocation>, Range<usize>, Intent)>,
    /// Events from outside the recording that steps were told to follow.
    dependencies: Vec<Event>,
    /// It was recorded on a GPU's queue, and so holds no closures but host tasks.
    suits_gpu: bool,
}

struct Step {
    /// `None` for a barrier.
    body: Option<Box<dyn Repeatable>>,
    kind: Kind,
    successors: SmallVec<[Edge; 2]>,
}

#[derive(Clone, Copy)]
struct Edge {
    step: u32,
    shares_failure: bool,
}

impl Graph {
    /// The number of recorded commands.
    pub fn len(&self) -> usize {
        self.0.steps.len()
    }

    /// Whether nothing was recorded.
    pub fn is_empty(&self) -> bool {
        self.0.steps.is_empty()
    }

    /// The graph in Graphviz's DOT language. Solid arrows are explicit dependencies; dashed ones
    /// come from memory, barriers or an in-order queue.
    pub fn to_dot(&self) -> String {
        let mut dot = Dot::new();
        for (id, (step, name)) in (0..).zip(self.0.steps.iter().zip(&self.0.names)) {
            dot.node(id, name, false);
            step.successors
                .iter()
                .for_each(|edge| dot.edge(id, edge.step.into(), edge.shares_failure));
        }
        dot.finish()
    }

    pub(crate) fn suits_gpu(&self) -> bool {
        self.0.suits_gpu
    }

    pub(crate) fn dependencies(&self) -> &[Event] {
        &self.0.dependencies
    }

    /// The task of one replay.
    pub(crate) fn task(&self, queue: &Queue) -> impl Task + 'static {
        replay::Launch { plan: self.0.clone(), tracer: queue.tracer() }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} commands)", self.len())
    }
}
