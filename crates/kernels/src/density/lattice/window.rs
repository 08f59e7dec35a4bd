//! The nodes around a point, and the two passes over them: spreading and gathering.
//!
//! A grid always has three axes, of which the leading ones may be one node long. Along the last, a
//! window starts and ends on a whole line of nodes, so nearby points have the same window.

use std::f64::consts::LOG2_E;

use super::MOST_AXES;
use crate::simd::math::exp2_quick;
use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch, prefetch};

/// A number of nodes that fills whole vectors at every SIMD level.
pub(super) const LINE: usize = 8;
/// About the relative error that rounding leaves in one point's own term.
pub(super) const ROUNDING: f64 = 1e-13;
const LONGEST: usize = 64;
/// The points with one window that share a pass over it.
const TEAM: usize = 4;
/// How many points ahead their coordinates are asked for.
const AHEAD: usize = 8;

/// The shape of every window.
pub(super) struct Stencil {
    /// The axes that points have.
    pub width: usize,
    /// The distance between nodes. It has so few bits that every node's place is exact.
    pub spacing: f64,
    /// The nodes that a point needs along each axis.
    pub len: usize,
    /// The nodes that a window has along each of the three axes.
    pub shape: [usize; MOST_AXES],
    /// What turns a squared distance into a power of two.
    rate: f64,
    steps: [f64; LONGEST],
}

impl Stencil {
    /// Nodes at most `spacing` apart, out to at least `radius`, both counted in `unit`s.
    pub fn new(width: usize, unit: f64, spacing: f64, radius: f64) -> Option<Self> {
        let spacing = f64::from_bits((spacing * unit).to_bits() >> 45 << 45);
        let len = (2.0 * radius * unit / spacing).ceil() as usize;
        let mut shape = [1; MOST_AXES];
        shape[MOST_AXES - width..].fill(len);
        shape[MOST_AXES - 1] = (len + LINE - 1).next_multiple_of(LINE);
        let steps = std::array::from_fn(|node| node as f64 * spacing);
        (shape[MOST_AXES - 1] <= LONGEST).then_some(Self {
            width,
            spacing,
            len,
            shape,
            rate: -LOG2_E / (unit * unit),
            steps,
        })
    }

    /// The least distance of a node that is outside a point's window, allowing for rounding.
    pub fn radius(&self) -> f64 {
        (self.len as f64 / 2.0 - 0.01) * self.spacing
    }

    /// About the cycles that one pass over a window takes.
    pub fn cost(&self) -> f64 {
        let vectors = (self.shape[MOST_AXES - 1] / LINE) as f64;
        0.7 * (self.shape[0] * self.shape[1]) as f64 * vectors
            + 8.0 * self.width as f64 * vectors
            + 30.0
    }

    /// The number of the first node that a coordinate needs.
    #[inline(always)]
    pub fn first_node(&self, coordinate: f64) -> f64 {
        (coordinate / self.spacing - self.len as f64 / 2.0).ceil()
    }
}

/// A grid's place and shape.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// The number of its first node along each axis.
    pub first: [f64; MOST_AXES],
    pub shape: [usize; MOST_AXES],
}

impl Frame {
    /// The nodes from the first of a window to its last.
    pub fn span(&self, stencil: &Stencil) -> usize {
        ((stencil.shape[0] - 1) * self.shape[1] + stencil.shape[1] - 1) * self.shape[2]
            + stencil.shape[2]
    }
}

/// Some points whose windows lie in one grid.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub stencil: &'a Stencil,
    pub frame: Frame,
    /// Each point's number, and where its window starts.
    pub visits: &'a [[usize; 2]],
    /// The coordinates of every point. Each is followed by its weight, if `stride` leaves room.
    pub points: &'a [f64],
    pub stride: usize,
    /// The start that stands for the first node at hand.
    pub base: usize,
}

/// `g` at each node of a window, by axis.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Factors([[f64; LONGEST]; MOST_AXES]);

impl Batch<'_> {
    /// Adds each point's weight to its window.
    pub fn spread(self, level: Level, nodes: &mut [f64]) {
        dispatch!(level, simd => {
            let (mut factors, mut done) = ([Factors([[1.0; LONGEST]; MOST_AXES]); TEAM], 0);
            while done < self.visits.len() {
                let nodes = &mut nodes[self.visits[done][1] - self.base..];
                let count = self.team(simd, done, &mut factors);
                match count {
                    1 => self.add_to::<_, 1>(simd, &factors, nodes),
                    _ => self.add_to::<_, TEAM>(simd, &factors, nodes),
                }
                done += count;
            }
        });
    }

    /// Fills `out` with each point's sum over its window.
    pub fn gather(self, level: Level, nodes: &[f64], out: &mut [f64]) {
        dispatch!(level, simd => {
            let (mut factors, mut done) = ([Factors([[1.0; LONGEST]; MOST_AXES]); TEAM], 0);
            while done < self.visits.len() {
                let nodes = &nodes[self.visits[done][1] - self.base..];
                let count = self.team(simd, done, &mut factors);
                match count {
                    1 => out[done] = self.sum_over::<_, 1>(simd, &factors, nodes)[0],
                    _ => out[done..done + TEAM].copy_from_slice(&self.sum_over::<_, TEAM>(simd, &factors, nodes)),
                }
                done += count;
            }
        });
    }

    /// Sets the factors of the next [`TEAM`] points if they share a window, or else of the next one.
    #[inline(always)]
    fn team<S: Simd>(&self, simd: S, done: usize, factors: &mut [Factors; TEAM]) -> usize {
        let (stencil, lanes, start) = (self.stencil, S::f64s::LEN, self.visits[done][1]);
        let is_team = stencil.width > 1
            && matches!(self.visits[done..], [_, [_, a], [_, b], [_, c], ..] if (a == start) & (b == start) & (c == start));
        let count = if is_team { TEAM } else { 1 };
        for (place, Factors(factors)) in (done..done + count).zip(factors) {
            if let Some([later, _]) = self.visits.get(place + AHEAD) {
                prefetch(
                    simd,
                    bytemuck::cast_slice(self.points),
                    later * self.stride * size_of::<f64>(),
                );
            }
            let point = &self.points[self.visits[place][0] * self.stride..][..self.stride];
            for (axis, &coordinate) in (MOST_AXES - stencil.width..MOST_AXES).zip(point) {
                let (mut node, mut weight) = (stencil.first_node(coordinate), 1.0);
                if axis == MOST_AXES - 1 {
                    // A grid starts on a whole line.
                    node = (node / LINE as f64).floor() * LINE as f64;
                    weight = point.get(stencil.width).copied().unwrap_or(1.0);
                }
                let offset = coordinate - node * stencil.spacing;
                let pairs =
                    stencil.steps.chunks_exact(lanes).zip(factors[axis].chunks_exact_mut(lanes));
                for (steps, out) in pairs.take(stencil.shape[axis].div_ceil(lanes)) {
                    let gap = S::f64s::from_slice(simd, steps) - offset;
                    (exp2_quick(gap * stencil.rate * gap) * weight).store_slice(out);
                }
            }
        }
        count
    }

    #[inline(always)]
    fn add_to<S: Simd, const COUNT: usize>(
        &self,
        simd: S,
        factors: &[Factors; TEAM],
        nodes: &mut [f64],
    ) {
        let ([planes, rows, columns], lanes) =
            (self.stencil.shape.map(|len| len.min(LONGEST)), S::f64s::LEN);
        let [_, height, length] = self.frame.shape;
        for plane in 0..planes {
            for column in (0..columns / lanes).map(|vector| vector * lanes) {
                let along = along::<S, COUNT>(simd, factors, plane, column);
                let mut at = plane * height * length + column;
                for row in 0..rows {
                    let line = &mut nodes[at..at + lanes];
                    let mut sum = S::f64s::from_slice(simd, line);
                    for point in 0..COUNT {
                        sum = along[point].mul_add(factors[point].0[1][row], sum);
                    }
                    sum.store_slice(line);
                    at += length;
                }
            }
        }
    }

    #[inline(always)]
    fn sum_over<S: Simd, const COUNT: usize>(
        &self,
        simd: S,
        factors: &[Factors; TEAM],
        nodes: &[f64],
    ) -> [f64; COUNT] {
        let ([planes, rows, columns], lanes) =
            (self.stencil.shape.map(|len| len.min(LONGEST)), S::f64s::LEN);
        let ([_, height, length], zero) = (self.frame.shape, S::f64s::splat(simd, 0.0));
        let mut totals = [zero; COUNT];
        for plane in 0..planes {
            for column in (0..columns / lanes).map(|vector| vector * lanes) {
                let (mut sums, mut at) = ([zero; COUNT], plane * height * length + column);
                for row in 0..rows {
                    let line = S::f64s::from_slice(simd, &nodes[at..at + lanes]);
                    for point in 0..COUNT {
                        sums[point] = line.mul_add(factors[point].0[1][row], sums[point]);
                    }
                    at += length;
                }
                let along = along::<S, COUNT>(simd, factors, plane, column);
                for point in 0..COUNT {
                    totals[point] = sums[point].mul_add(along[point], totals[point]);
                }
            }
        }
        let mut out = [0.0; COUNT];
        for point in 0..COUNT {
            out[point] = totals[point].reduce_sum();
        }
        out
    }
}

/// Each point's factors of the first and the last axis, for one vector of one plane.
#[inline(always)]
fn along<S: Simd, const COUNT: usize>(
    simd: S,
    factors: &[Factors; TEAM],
    plane: usize,
    column: usize,
) -> [S::f64s; COUNT] {
    let mut along = [S::f64s::splat(simd, 0.0); COUNT];
    for (vector, Factors([first, _, last])) in along.iter_mut().zip(factors) {
        *vector = S::f64s::from_slice(simd, &last[column..][..S::f64s::LEN]) * first[plane];
    }
    along
}
