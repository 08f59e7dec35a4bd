//! Blocking on a command, from outside any body.
//!
//! A waiter runs only the ready leaves that its command is waiting for. Helping with anything else
//! could bury the waiter's frame under a task that needs it.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::{Node, spin};
use crate::Result;
use crate::protocol::Phase;

/// How many commands a waiter looks at. Helping only saves a wake-up: workers do the rest.
const MAX_ANCESTORS: usize = 64;

/// Blocks until `node` is done, or says false at `deadline`. A timed wait runs no command.
#[inline]
pub(crate) fn wait(node: &Arc<Node>, deadline: Option<Instant>) -> Result<bool> {
    if node.life.is_done() { Ok(true) } else { wait_cold(node, deadline) }
}

fn wait_cold(node: &Arc<Node>, deadline: Option<Instant>) -> Result<bool> {
    node.check_alive()?;
    let mut patience = node.queue.runtime.settings.linger / 2;
    match deadline {
        Some(deadline) => {
            patience = patience.min(deadline.saturating_duration_since(Instant::now()))
        }
        None => help(node),
    }
    let (runtime, is_done) = (&node.queue.runtime, || node.life.is_done());
    if is_done() {
        return Ok(true);
    }
    runtime.pace.hurry();
    let workers_were_free = !runtime.crew.is_saturated();
    spin(patience, || is_done() || node.meter.is_under_way());
    // Once the command shares a loop, this core is of more use to a helper. Yielding to it is far
    // cheaper than sleeping, unless the core would go to some other long kernel.
    let step_aside = || {
        std::thread::yield_now();
        is_done() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
    };
    Ok(is_done()
        || runtime.pace.while_parked(|| {
            if workers_were_free && node.meter.is_under_way() {
                spin(2 * patience, step_aside);
            }
            is_done() || node.life.park(deadline)
        }))
}

/// Runs those of `node` and its ancestors that are ready leaves, the most distant first.
pub(crate) fn help(node: &Arc<Node>) {
    let mut line: SmallVec<[Arc<Node>; 8]> = smallvec::smallvec![node.clone()];
    let mut searched = 0;
    while let Some(later) = line.get(searched).cloned() {
        searched += 1;
        if later.life.phase() == Phase::Waiting {
            let earlier = later.ancestors.get().into_iter().flat_map(|ancestors| ancestors.iter());
            line.extend(earlier.take(MAX_ANCESTORS - line.len()).filter_map(|weak| weak.upgrade()));
        }
    }
    line.iter().rev().for_each(Node::try_run_as_guest);
}
