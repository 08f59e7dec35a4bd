//! Distances between rows, dense or sparse, and the nearest rows.
//!
//! A `Plan` readies the rows and picks a step of the pair engine. The engine marks the values
//! that overflow, underflow or cancellation may have spoilt, and a `careful` kernel redoes those.

mod careful;
mod expansion;
mod nearest;
mod plan;
mod prepare;
mod sparse;
mod sphere;

use plan::Plan;
use quernel_kernels::distance::Formula;
use quernel_queue::Result;
pub use sparse::Sparse;
pub(crate) use sparse::check_exact;

use crate::pair::cells::Part;
use crate::{Session, Tensor};

/// A matrix of any type with a point in each row.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    /// The argument that errors blame.
    pub name: &'static str,
    /// The matrix, or the entries of a sparse one.
    pub values: &'a Tensor,
    /// Where those entries lie.
    pub sparse: Option<Sparse<'a>>,
}

/// Fills `out` with the distance from each row of `x` to each of `y`, or else to each later one of `x`.
pub fn distances(
    session: &Session<'_>,
    x: Points<'_>,
    y: Option<Points<'_>>,
    mut formula: Formula,
    out: &Tensor,
) -> Result<()> {
    let mut plan =
        Plan::new(session, x, y, &mut formula, 0..1 + usize::from(y.is_some()), out.item())?;
    if out.is_empty() {
        return Ok(());
    }
    plan.expand(session)?;
    for band in plan.x.bands(plan.band(session)) {
        let (part, skipped) = match y {
            Some(_) => (Part::All, band.first * plan.y.len),
            None => (Part::Condensed, 0),
        };
        plan.fill(session, &band, (out, out.offset() + skipped), part)?;
    }
    Ok(())
}

/// Fills `distances` and `indices`, both m by k, with the rows of `data` nearest to each of `x`,
/// or else to each of its own among the others.
pub fn knn(
    session: &Session<'_>,
    x: Option<Points<'_>>,
    data: Points<'_>,
    mut formula: Formula,
    [distances, indices]: [&Tensor; 2],
) -> Result<()> {
    let (item, last) = (distances.item(), usize::from(x.is_some()));
    let plan =
        Plan::new(session, x.unwrap_or(data), x.map(|_| data), &mut formula, last..last + 1, item)?;
    if distances.is_empty() {
        return Ok(());
    }
    let len = plan.band(session).min(session.room(item) / plan.y.len).clamp(1, plan.x.len);
    let matrix = session.recycled(item, &[len, plan.y.len])?;
    let search = nearest::Search { formula: &formula, others: x.is_none(), distances, indices };
    for band in plan.x.bands(len) {
        plan.fill(session, &band, (&matrix, 0), Part::All)?;
        search.choose(session, &band, &matrix)?;
    }
    Ok(())
}
