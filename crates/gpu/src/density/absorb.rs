//! The kernel for few dimensions: a unit holds its queries in registers, and the data streams by.

use cubecl::prelude::*;
use quernel_queue::Result;

use super::finish::Running;
use super::whiten::{Mapped, Planes};
use super::{Pass, Rung};
use crate::pair::float::{Precision, Real, constant, infinity, opaque};
use crate::pair::series::add_exp2;
use crate::{Tensor, with_client};

/// The most dimensions that it takes.
pub const WIDEST: usize = 32;
const UNITS: usize = 128;
/// The registers that a unit's queries may fill, and the bytes that a chunk of the data may.
const REGISTERS: usize = 64;
const STAGED_BYTES: usize = 20 << 10;

/// What the kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shape {
    rung: Rung,
    tracked: bool,
    width: usize,
    /// The queries of one unit.
    held: usize,
    /// The points that are staged at a time, in fours.
    quads: usize,
    /// Whether the compiler may regroup sums.
    regroups: bool,
}

impl Shape {
    /// The numbers that describe a point's place.
    fn coordinates(self) -> usize {
        self.width * if self.rung == Rung::Split { 2 } else { 1 }
    }
}

/// Sets the exponents of a staged quad of points, for each of a unit's queries.
#[cube]
fn exponents_of(
    exponents: &mut Array<Real>,
    held: &Array<Real>,
    staged: &SharedMemory<Vector<Real, Const<4>>>,
    quad: usize,
    #[comptime] shape: Shape,
) {
    let biases = staged[quad];
    #[unroll]
    for at in 0..4 * shape.held {
        exponents[at] = biases[at % 4];
    }
    #[unroll]
    for axis in 0..shape.width {
        let others = staged[(1 + axis) * shape.quads + quad];
        let is_split = comptime!(shape.rung == Rung::Split);
        let rests =
            if is_split { staged[(1 + shape.width + axis) * shape.quads + quad] } else { others };
        #[unroll]
        for at in 0..4 * shape.held {
            let place = at / 4 * shape.coordinates() + axis;
            let (own, other) = (held[place], others[at % 4]);
            if comptime!(shape.rung == Rung::Expanded) {
                exponents[at] = fma(own, other, exponents[at]);
            } else {
                let mut gap = own - other;
                if is_split {
                    let rest = held[place + shape.width] - rests[at % 4];
                    gap = if shape.regroups { opaque(gap) + opaque(rest) } else { gap + rest };
                }
                exponents[at] = fma(-gap, gap, exponents[at]);
            }
        }
    }
}

/// A cube sums one `segment` of the data for its queries. `skipped` is the data's first row.
#[cube(launch)]
fn absorb(
    _real: Precision,
    queries: &Mapped,
    data: &Array<Vector<Real, Const<4>>>,
    parts: &mut Array<Real>,
    stride: usize,
    segment: usize,
    skipped: usize,
    others: u32,
    #[comptime] shape: Shape,
) {
    let (unit, len) = (UNIT_POS as usize, queries.choice.len);
    let cubes = len.div_ceil(UNITS * shape.held);
    let (part, first) = (CUBE_POS / cubes, CUBE_POS % cubes * (UNITS * shape.held) + unit);
    if part * segment >= stride {
        terminate!();
    }
    let mut held = Array::<Real>::new(shape.held * shape.coordinates());
    let mut owns = Array::<u32>::new(shape.held);
    let mut chains = Array::<Real>::new(shape.held);
    let mut sums = Running::new(shape.held, shape.tracked);
    #[unroll]
    for query in 0..shape.held {
        #[unroll]
        for axis in 0..shape.width {
            let (own, place) = (
                queries.coordinate(first + query * UNITS, axis),
                query * shape.coordinates() + axis,
            );
            held[place] = if comptime!(shape.rung == Rung::Expanded) {
                own.high + own.high
            } else {
                own.high
            };
            if comptime!(shape.rung == Rung::Split) {
                held[place + shape.width] = own.low;
            }
        }
        owns[query] = select(
            others != 0,
            (queries.choice.row(first + query * UNITS) - skipped) as u32,
            u32::MAX,
        );
        chains[query] = constant(0.0);
    }

    let room = comptime!((1 + shape.coordinates()) * shape.quads);
    let mut staged = SharedMemory::<Vector<Real, Const<4>>>::new(room);
    let mut exponents = Array::<Real>::new(4 * shape.held);
    for start in range_stepped(part * segment, min((part + 1) * segment, stride), 4 * shape.quads) {
        for at in range_stepped(unit, room, UNITS) {
            staged[at] = data[at / shape.quads * (stride / 4) + start / 4 + at % shape.quads];
        }
        sync_cube();
        for quad in 0..shape.quads {
            exponents_of(&mut exponents, &held, &staged, quad, shape);
            #[unroll]
            for query in 0..shape.held {
                if shape.tracked {
                    let own = owns[query] - (start + 4 * quad) as u32;
                    if own < 4 {
                        #[unroll]
                        for lane in 0..4usize {
                            let at = 4 * query + lane;
                            exponents[at] = select(own == lane as u32, -infinity(), exponents[at]);
                        }
                    }
                    let front = max(exponents[4 * query], exponents[4 * query + 1]);
                    let back = max(exponents[4 * query + 2], exponents[4 * query + 3]);
                    sums.admit(query, max(front, back), &mut chains);
                }
                #[unroll]
                for lane in 0..4usize {
                    let exponent = exponents[4 * query + lane];
                    let power =
                        if shape.tracked { sums.below_top(query, exponent) } else { exponent };
                    chains[query] = add_exp2(chains[query], power);
                }
            }
        }
        #[unroll]
        for query in 0..shape.held {
            sums.carry(query, &mut chains);
        }
        sync_cube();
    }
    #[unroll]
    for query in 0..shape.held {
        sums.store(query, parts, part, first + query * UNITS, len);
    }
}

impl Pass<'_> {
    /// The queries' sums over each of some segments of the points.
    pub(super) fn absorb(&self, queries: &Planes, points: &Planes) -> Result<Tensor> {
        let (session, item, len) = (self.session, queries.values.item(), queries.chosen.len);
        let (rung, tracked, regroups) = (self.rung, self.tracked, !session.abilities().cuda);
        let mut shape =
            Shape { rung, tracked, width: queries.width(), held: 1, quads: 1, regroups };
        if len >= 8 * UNITS {
            let fitting = REGISTERS * 4 / (shape.coordinates() * item.size());
            shape.held = 1 << fitting.clamp(1, 8).ilog2();
        }
        let fitting = STAGED_BYTES / (4 * (1 + shape.coordinates()) * item.size());
        shape.quads = 1 << fitting.min(Planes::MULTIPLE / 4).ilog2();

        let (cubes, stride) = (len.div_ceil(UNITS * shape.held), points.stride());
        let wanted = (16 * session.abilities().processors).div_ceil(cubes);
        let segment = stride
            .div_ceil(wanted)
            .min(self.longest_segment(shape.width))
            .next_multiple_of(Planes::MULTIPLE);
        let parts = session.recycled(item, &[stride.div_ceil(segment), 2, len])?;
        let (cubes, units) =
            (session.cubes(cubes * parts.shape()[0]), CubeDim::new_1d(UNITS as u32));
        with_client!(session, client => absorb::launch(
                    client, cubes, units, item, queries.arg(), points.values.arg(), parts.arg(), stride, segment,
                    points.chosen.first, self.others.into(), shape,
        ));
        Ok(parts)
    }
}
