//! A list of commands from which the finished ones are swept now and then.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crate::Result;
use crate::scheduler::{self, Kind, Node};

/// The least length at which a sweep is made.
const FIRST_SWEEP: usize = 8192;

/// A node is reused only with this many after it, by when its events and hazards are mostly gone.
const COOLING: usize = 8;

/// How many nodes are added when the oldest is still in use. The slack keeps the submitter off the
/// cache lines that a worker is writing.
const GROWTH: usize = 64;

/// Commands in the order they were submitted.
///
/// Dropping one may run user code, so swept ones are handed out, to be dropped outside the lock.
#[derive(Default)]
pub(crate) struct Pending {
    nodes: VecDeque<Arc<Node>>,
    next_sweep: usize,
    /// How many more nodes to add before one is reused.
    growing: usize,
}

impl Pending {
    #[inline]
    pub fn push(&mut self, node: Arc<Node>, spent: &mut Vec<Arc<Node>>) {
        if self.nodes.len() >= self.next_sweep {
            self.sweep(spent);
        }
        self.nodes.push_back(node);
    }

    /// Takes the oldest node for a new command, if it is finished with. A steady stream of commands
    /// then goes round the same nodes, and neither allocates nor sweeps.
    #[inline]
    pub fn reuse(&mut self, kind: Kind, spent: &mut Vec<Arc<Node>>) -> Option<Arc<Node>> {
        if self.growing > 0 {
            self.growing -= 1;
            return None;
        }
        self.nodes.get(COOLING)?.prefetch();
        if let Some(mut oldest) = self.nodes.pop_front_if(|oldest| oldest.life.is_done()) {
            if oldest.renew(kind) {
                return Some(oldest);
            }
            spent.push(oldest);
        }
        self.growing = GROWTH;
        None
    }

    pub fn sweep(&mut self, spent: &mut Vec<Arc<Node>>) {
        let mut nodes = Vec::from(std::mem::take(&mut self.nodes));
        spent.extend(nodes.extract_if(.., |node| node.life.is_done()));
        self.next_sweep = FIRST_SWEEP.max(2 * nodes.len());
        nodes.shrink_to(self.next_sweep);
        self.nodes = nodes.into();
    }

    #[inline]
    pub fn last(&self) -> Option<&Arc<Node>> {
        self.nodes.back()
    }

    /// The last barrier, which stands for all before it, and the commands after it.
    pub fn since_barrier(&self) -> Vec<Arc<Node>> {
        let barrier = self.nodes.iter().rposition(|node| node.kind == Kind::Marker);
        self.nodes.range(barrier.unwrap_or(0)..).cloned().collect()
    }

    pub fn unfinished(&self) -> Vec<Arc<Node>> {
        self.nodes.iter().filter(|node| !node.life.is_done()).cloned().collect()
    }

    pub fn count_unfinished(&self) -> usize {
        self.nodes.iter().filter(|node| node.kind != Kind::Marker && !node.life.is_done()).count()
    }
}

/// Blocks until all of `nodes` are done, or says false at `deadline`.
///
/// The newest is likely to end last, so this parks once.
pub(crate) fn wait_for(nodes: Vec<Arc<Node>>, deadline: Option<Instant>) -> Result<bool> {
    nodes
        .into_iter()
        .rev()
        .try_fold(true, |done, node| Ok(done && scheduler::wait(&node, deadline)?))
}
