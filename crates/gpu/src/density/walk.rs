//! The kernel for any number of dimensions: a unit walks through a segment for one query.

use cubecl::prelude::*;
use quernel_kernels::Layout;
use quernel_queue::Result;

use super::finish::Running;
use super::whiten::{Mapped, Planes};
use super::{Pass, Rung};
use crate::pair::cells::{Part, Sink};
use crate::pair::float::{Precision, Real, by_type, constant, is_finite, opaque, two_to};
use crate::pair::rows::Table;
use crate::pair::series::exp2;
use crate::pair::steps::{Step, Work};
use crate::{Tensor, with_client};

/// The fewest points in a segment.
const LEAST_SEGMENT: usize = 8;

/// Unless it is `careful`, it reads the squared distances from `squares`, which has a row for each point.
#[cube(launch)]
fn walk(
    _real: Precision,
    queries: &Mapped,
    points: &Mapped,
    squares: &Array<Real>,
    parts: &mut Array<Real>,
    segment: usize,
    others: u32,
    #[comptime] careful: bool,
) {
    let len = queries.choice.len;
    let (query, part) = (ABSOLUTE_POS % len, ABSOLUTE_POS / len);
    if part >= points.choice.len.div_ceil(segment) {
        terminate!();
    }
    let own = queries.choice.row(query) - points.choice.first;
    let mut sums = Running::new(1usize, true);
    let mut chains = Array::<Real>::new(1usize);
    chains[0] = constant(0.0);
    for point in part * segment..min((part + 1) * segment, points.choice.len) {
        let mut exponent = points.ends(point);
        if careful {
            for axis in 0..queries.width {
                let gap = queries.coordinate(query, axis).minus(points.coordinate(point, axis));
                exponent.set(exponent.minus(gap.times(gap)));
            }
        } else {
            exponent.high -= squares[point * len + query];
        }
        if is_finite(exponent.high) && (others == 0 || point != own) {
            // The rest of a huge exponent is no longer small, and no longer matters.
            let is_exact = Real::abs(exponent.high) < two_to(by_type(20, 48));
            sums.admit(0usize, exponent.high, &mut chains);
            let power = opaque(sums.below_top(0usize, exponent.high));
            chains[0] += exp2(power + select(is_exact, exponent.low, constant(0.0)));
            sums.carry(0usize, &mut chains);
        }
    }
    sums.store(0usize, parts, part, query, len);
}

/// The coordinates of some points, as rows for the pair engine.
fn table(planes: &Planes) -> Result<Table> {
    let layout = Layout::new(
        &[planes.chosen.len, planes.width()],
        &[1, planes.stride() as isize],
        planes.stride(),
    )?;
    planes.values.with_layout(layout).map(Table::dense)
}

impl Pass<'_> {
    /// The queries' sums over each of some segments of the points.
    pub(super) fn walk(&self, queries: &Planes, points: &Planes) -> Result<Tensor> {
        let (session, item, width) = (self.session, queries.values.item(), queries.width());
        let (len, count, careful) =
            (queries.chosen.len, points.chosen.len, self.rung == Rung::Careful);
        let squares = session.recycled(item, &[if careful { 0 } else { count }, len])?;
        if !careful {
            let marks = session.recycled(crate::Item::U32, &[1])?;
            let sink = Sink {
                values: &squares,
                offset: 0,
                part: Part::All,
                marks: &marks,
                trusted: Sink::ANY,
            };
            session.sweep(
                &table(points)?,
                &table(queries)?,
                &Work::new(Step::Squares, item, width),
                sink,
            );
        }
        let wanted = (session.abilities().processors << 12).div_ceil(len).min(1 << 13);
        let segment = count.div_ceil(wanted).max(LEAST_SEGMENT).min(self.longest_segment(width));
        let parts = session.recycled(item, &[count.div_ceil(segment), 2, len])?;
        let (cubes, units) = session.units(parts.len() / 2);
        with_client!(session, client => walk::launch(
                    client, cubes, units, item, queries.arg(), points.arg(), squares.arg(), parts.arg(), segment,
                    self.others.into(), careful,
        ));
        Ok(parts)
    }
}
