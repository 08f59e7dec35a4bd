//! A list of commands from which the finished ones are swept now and then.

use std::sync::Arc;
use std::time::Instant;

use crate::Result;
use crate::scheduler::{self, Kind, Node};

/// The least length at which a sweep is made.
const FIRST_SWEEP: usize = 8;

/// Commands in the order they were submitted.
///
/// Dropping one may run user code, so swept ones are handed out, to be dropped outside the lock.
#[derive(Default)]
pub(crate) struct Pending {
    nodes: Vec<Arc<Node>>,
    next_sweep: usize,
}

impl Pending {
    #[inline]
    pub fn push(&mut self, node: Arc<Node>, spent: &mut Vec<Arc<Node>>) {
        if self.nodes.len() >= self.next_sweep {
            self.sweep(spent);
        }
        self.nodes.push(node);
    }

    pub fn sweep(&mut self, spent: &mut Vec<Arc<Node>>) {
        spent.reserve(self.nodes.len().min(FIRST_SWEEP));
        spent.extend(self.nodes.extract_if(.., |node| node.life.is_done()));
        self.next_sweep = FIRST_SWEEP.max(2 * self.nodes.len());
        self.nodes.shrink_to(self.next_sweep.max(1024));
    }

    #[inline]
    pub fn last(&self) -> Option<&Arc<Node>> {
        self.nodes.last()
    }

    /// The last barrier, which stands for all before it, and the commands after it.
    pub fn since_barrier(&self) -> Vec<Arc<Node>> {
        let barrier = self.nodes.iter().rposition(|node| node.kind == Kind::Marker);
        self.nodes[barrier.unwrap_or(0)..].to_vec()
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
