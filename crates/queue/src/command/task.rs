//! A body together with the memory that it names.

use std::sync::Arc;

use crate::failure::{Outcome, contain};
use crate::memory::{Claims, Declare};
use crate::scheduler::{Execution, Node, Task, perform};
use crate::{Cx, Result};

/// The task of a command, or if it can be called again, a step of a graph.
pub(super) struct Body<A, F> {
    pub access: A,
    pub body: F,
}

impl<A: Declare, F: FnOnce(&Cx<'_>, &A) -> Result<()> + Send> Task for Body<A, F> {
    #[inline]
    fn claims<'a>(&'a self, claims: &mut Claims<'a>) {
        self.access.declare(claims);
    }

    #[inline]
    fn run(self, _: &Arc<Node>, execution: &Execution<'_>) -> Option<Outcome> {
        let Self { access, body } = self;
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

impl<A: Declare, F: Fn(&Cx<'_>, &A) -> Result<()> + Send + Sync> Repeatable for Body<A, F> {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>) {
        self.access.declare(claims);
    }

    fn run(&self, execution: &Execution<'_>) -> Outcome {
        let mut claims = Claims::default();
        self.access.declare(&mut claims);
        perform(execution, &mut claims.list, &mut |cx| (self.body)(cx, &self.access))
    }
}
