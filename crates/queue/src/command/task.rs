//! A body together with the memory that it names.

use std::sync::Arc;

use crate::failure::{Outcome, contain};
use crate::memory::{Claims, Declare};
use crate::scheduler::{Execution, Node, Task, perform};
use crate::{Cx, Result};

/// The task of a submitted command.
pub(super) struct Once<A, F>(Option<(A, F)>);

impl<A, F> Once<A, F> {
    #[inline]
    pub fn new(access: A, body: F) -> Self {
        Self(Some((access, body)))
    }
}

impl<A: Declare, F: FnOnce(&Cx<'_>, &A) -> Result<()> + Send> Task for Once<A, F> {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>) {
        if let Some((access, _)) = &self.0 {
            access.declare(claims);
        }
    }

    fn run(&mut self, _: &Arc<Node>, execution: &Execution<'_>) -> Option<Outcome> {
        let Some((access, body)) = self.0.take() else { return Some(Ok(())) };
        let (mut body, mut claims) = (Some(body), Claims::default());
        access.declare(&mut claims);
        let call = &mut |cx: &Cx<'_>| body.take().map_or(Ok(()), |body| body(cx, &access));
        let outcome = perform(execution, &mut claims.list, call);
        drop(claims);
        // A skipped body's captures and a foreign owner have destructors, which may panic.
        contain(|| drop(body));
        contain(|| drop(access));
        Some(outcome)
    }
}

/// A step of a graph, which runs once in each replay.
pub(crate) trait Repeatable: Send + Sync {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>);

    /// Runs or skips the body. Never unwinds.
    fn run(&self, execution: &Execution<'_>) -> Outcome;
}

pub(super) struct Reusable<A, F> {
    pub access: A,
    pub body: F,
}

impl<A: Declare, F: Fn(&Cx<'_>, &A) -> Result<()> + Send + Sync> Repeatable for Reusable<A, F> {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>) {
        self.access.declare(claims);
    }

    fn run(&self, execution: &Execution<'_>) -> Outcome {
        let mut claims = Claims::default();
        self.access.declare(&mut claims);
        perform(execution, &mut claims.list, &mut |cx| (self.body)(cx, &self.access))
    }
}
