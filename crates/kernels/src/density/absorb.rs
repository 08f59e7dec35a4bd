//! The fused tile: distances from a few queries to a panel of points, summed as kernels in registers.
//!
//! The Gaussian and the exponential are `exp(-cost)`, where a point's weight is part of its cost.
//! Each sum is kept relative to a cost near its least, so no term that matters underflows.

use std::f64::consts::{LN_2, LOG2_E};

use bytemuck::{Pod, Zeroable};

use super::Kernel;
use super::kernel::QUARTER_SINE;
use super::rung::{CHAIN, Form, Rung};
use super::weights::Weights;
use crate::Element;
use crate::pair::{GROUP, Rows, transposed_square, vectors};
use crate::simd::math::{Floats, exp2_quick};
use crate::simd::{
    ExtractToken, Float, Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch,
};

/// The most panels of [`GROUP`] points that one running sum takes in.
pub(super) const MOST_PANELS: usize = 16;
/// A query's `own` if it leaves no point out.
pub(super) const NOBODY: usize = usize::MAX;
/// The queries in a tile.
const QUAD: usize = 4;
/// How many nats a term may exceed the reference by before that is lowered.
const HEADROOM: f64 = 4.0;

/// What a term is, in one rung's coordinates.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub kernel: Kernel,
    pub rung: Rung,
    /// The numbers in a row.
    pub width: usize,
    /// The nats in one unit of cost.
    pub nats: f64,
    /// How many nats under the reference a term is left out.
    negligible: f64,
}

impl Terms {
    /// For sums of `shape.0` points that may leave out a share `tolerance`.
    pub fn new(kernel: Kernel, rung: Rung, shape: (usize, usize), tolerance: f64) -> Self {
        let nats = match (kernel, rung.form) {
            (_, Form::Product) => LN_2,
            (Kernel::Gaussian, _) => 0.5 / (rung.unit() * rung.unit()),
            _ => 1.0 / rung.unit(),
        };
        let negligible = (shape.0 as f64 / tolerance).ln();
        Self { kernel, rung, width: shape.1 * rung.parts(), nats, negligible }
    }

    /// The share of a squared bandwidth that is taken to lie on a compact kernel's edge, and so outside.
    pub fn edge(&self) -> f64 {
        if self.rung.raw.is_some() { 0.0 } else { 8.0 * f64::EPSILON }
    }

    /// Fills `tags` with the weights of `rows` as the tile takes them, and then with no weight.
    pub fn tag<T: Float>(
        &self,
        weights: &Weights,
        rows: impl ExactSizeIterator<Item = usize>,
        tags: &mut [T],
    ) {
        let (tags, padding) = tags.split_at_mut(rows.len());
        let (given, factor, plain, absent) = match self.kernel.is_compact() {
            true => (&weights.shares, 1.0, T::one(), T::zero()),
            false => (&weights.logs, -1.0 / self.nats, T::zero(), T::infinity()),
        };
        match given {
            Some(given) => {
                tags.iter_mut().zip(rows).for_each(|(tag, row)| *tag = (given[row] * factor).cast())
            }
            None => tags.fill(plain),
        }
        padding.fill(absent);
    }

    /// An empty sum that leaves out the point numbered `own`.
    pub fn sum<T: Float>(&self, own: usize) -> Sum {
        let reference = if self.kernel.is_compact() { 0.0 } else { T::max_value().cast() };
        Sum { reference, total: 0.0, lost: 0.0, own }
    }

    /// The logarithm of a sum whose costs all lack `base`.
    #[inline]
    pub fn log<T: Float>(&self, sum: &Sum, base: f64) -> f64 {
        match sum.reference == T::max_value().cast::<f64>() {
            true => f64::NEG_INFINITY,
            false => sum.total.ln() - (sum.reference + base) * self.nats,
        }
    }
}

/// One query's sum so far: `total` times the term whose cost is `reference`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sum {
    pub reference: f64,
    pub total: f64,
    lost: f64,
    pub own: usize,
}

impl Sum {
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        let value = value + self.lost;
        let total = self.total + value;
        (self.total, self.lost) = (total, value - (total - self.total));
    }

    /// Makes `cost` the reference, if it is less.
    #[inline]
    pub fn lower(&mut self, cost: f64, nats: f64) {
        if cost < self.reference {
            let ratio =
                if self.total == 0.0 { 0.0 } else { ((cost - self.reference) * nats).exp() };
            (self.reference, self.total, self.lost) = (cost, self.total * ratio, self.lost * ratio);
        }
    }
}

/// Up to [`MOST_PANELS`] panels. A panel has a line of [`GROUP`] values for each number of a row.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T> {
    pub lines: &'a [T],
    pub tags: &'a [T],
    /// The number of the first point.
    pub first: usize,
}

/// Transposes `rows` into panels, padded with copies of the last. Says whether all are finite.
pub(super) fn pack<T: Float>(level: Level, rows: Rows<'_, T>, lines: &mut [T]) -> bool {
    #[inline(always)]
    fn run<S: Simd, T: Float>(simd: S, rows: Rows<'_, T>, lines: &mut [T]) -> bool {
        let ((len, width), lanes) = (rows.shape(), T::Vector::<S>::LEN);
        let zero = T::Vector::<S>::splat(simd, T::zero());
        let mut finite = zero.simd_eq(zero);
        for first in (0..len.next_multiple_of(GROUP)).step_by(lanes) {
            let panel = &mut lines.as_chunks_mut::<GROUP>().0[first / GROUP * width..][..width];
            for (column, panel) in (0..).step_by(lanes).zip(panel.chunks_mut(lanes)) {
                let square = transposed_square(simd, rows, first, column);
                for (k, vector) in square.iter().enumerate().take(lanes) {
                    if let Some(line) = panel.get_mut(k) {
                        vector.store_slice(&mut line[first % GROUP / lanes * lanes..][..lanes]);
                        finite &= vector.is_finite();
                    }
                }
            }
        }
        finite.all_true()
    }
    dispatch!(level, simd => run(simd, rows, lines))
}

/// Adds the terms of `block` to the sums of the queries that `who` lists.
pub(super) fn absorb<T: Float>(
    level: Level,
    terms: &Terms,
    queries: &[T],
    sums: &mut [Sum],
    who: &[u16],
    block: Block<'_, T>,
) {
    let tile = Tile { terms, queries, block };
    if const { size_of::<T>() == 4 } || terms.kernel == Kernel::Gaussian {
        tile.all::<true>(level, sums, who);
    } else {
        tile.all::<false>(level, sums, who);
    }
}

#[derive(Clone, Copy)]
struct Tile<'a, T> {
    terms: &'a Terms,
    queries: &'a [T],
    block: Block<'a, T>,
}

/// A value for each query and each vector of points.
type Costs<V, const ROWS: usize> = [[V; 4]; ROWS];

impl<T: Float> Tile<'_, T> {
    #[inline]
    fn all<const GAUSSIAN: bool>(self, level: Level, sums: &mut [Sum], who: &[u16]) {
        let (quads, rest) = who.as_chunks::<QUAD>();
        dispatch!(level, simd => for quad in quads {
            self.run::<_, QUAD, GAUSSIAN>(simd, sums, quad);
        });
        if !rest.is_empty() {
            dispatch!(level, simd => for &one in rest {
                self.run::<_, 1, GAUSSIAN>(simd, sums, &[one]);
            });
        }
    }

    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const GAUSSIAN: bool>(
        self,
        simd: S,
        sums: &mut [Sum],
        who: &[u16; ROWS],
    ) {
        let (Self { terms, block, .. }, zero) = (self, T::Vector::<S>::splat(simd, T::zero()));
        let (lanes, across, width) = (T::Vector::<S>::LEN, vectors::<S>(), terms.width);
        let (mut rows, mut owns, mut owning) = ([self.queries; ROWS], [0; ROWS], 0_u32);
        for r in 0..ROWS {
            rows[r] = &self.queries[usize::from(who[r]) * width..][..width];
            owns[r] = sums[usize::from(who[r])].own.wrapping_sub(block.first);
            owning |= 1 << (owns[r] / GROUP).min(MOST_PANELS);
        }
        let (slope, cost_unit) = (zero.constant(terms.nats * LOG2_E), 1.0 / terms.nats);
        let (negligible, headroom) =
            (zero.constant(terms.negligible * cost_unit), zero.constant(-HEADROOM * cost_unit));
        let (lines, tags) = (block.lines.as_chunks::<GROUP>().0, block.tags.as_chunks::<GROUP>().0);
        let (mut at, mut lowered_at) = (0, usize::MAX);
        while at < block.tags.len() {
            let (mut references, mut totals, mut least) = ([zero; ROWS], [zero; ROWS], None);
            for r in 0..ROWS {
                references[r] = zero.constant(sums[usize::from(who[r])].reference);
            }
            while at < block.tags.len() {
                let (panel, left) = (at / GROUP, at % GROUP / (across * lanes) * (across * lanes));
                let weights = load::<S, T>(simd, &tags[panel], left);
                let start = if GAUSSIAN { weights } else { [zero; 4] };
                let mut costs = squares::<S, T, ROWS>(
                    terms.rung.form,
                    &rows,
                    &lines[panel * width..][..width],
                    left,
                    start,
                );
                if owning >> panel & 1 == 1 {
                    leave_out::<S, T, ROWS>(&mut costs, owns, at);
                }
                if !GAUSSIAN && terms.kernel.is_compact() {
                    for r in 0..ROWS {
                        for v in 0..across {
                            totals[r] = compact(terms, costs[r][v]).mul_add(weights[v], totals[r]);
                        }
                    }
                    at += across * lanes;
                    continue;
                }
                let (mut lows, mut gap) = ([zero; ROWS], zero);
                for r in 0..ROWS {
                    for v in 0..across {
                        if !GAUSSIAN {
                            costs[r][v] = costs[r][v].sqrt() + weights[v];
                        }
                        lows[r] = if v == 0 { costs[r][v] } else { lows[r].min(costs[r][v]) };
                    }
                    gap = if r == 0 {
                        lows[r] - references[r]
                    } else {
                        gap.min(lows[r] - references[r])
                    };
                }
                if gap.simd_lt(headroom).any_true() && at != lowered_at {
                    least = Some(lows);
                    break;
                }
                at += across * lanes;
                if gap.simd_gt(negligible).all_true() {
                    continue;
                }
                for r in 0..ROWS {
                    for v in 0..across {
                        let mut exponent = references[r] - costs[r][v];
                        if !GAUSSIAN || terms.rung.form != Form::Product {
                            exponent *= slope;
                        }
                        totals[r] += exp2_quick(exponent);
                    }
                }
            }
            for r in 0..ROWS {
                sums[usize::from(who[r])].add(totals[r].reduce_sum().cast());
            }
            if let Some(least) = least {
                let mut lowest = [0.0; ROWS];
                for r in 0..ROWS {
                    lowest[r] = least[r].reduce_min().cast();
                }
                for r in 0..ROWS {
                    sums[usize::from(who[r])].lower(lowest[r], terms.nats);
                }
                lowered_at = at;
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd, T: Float>(simd: S, line: &[T; GROUP], left: usize) -> [T::Vector<S>; 4] {
    let (lanes, mut loaded) = (T::Vector::<S>::LEN, [T::Vector::<S>::splat(simd, T::zero()); 4]);
    for (v, vector) in loaded.iter_mut().enumerate().take(vectors::<S>()) {
        *vector = SimdBase::from_slice(simd, &line[left + v * lanes..][..lanes]);
    }
    loaded
}

/// `start` plus the squared distances, or in [`Form::Product`] the products, a [`CHAIN`] at a time.
#[inline(always)]
fn squares<S: Simd, T: Float, const ROWS: usize>(
    form: Form,
    rows: &[&[T]; ROWS],
    panel: &[[T; GROUP]],
    left: usize,
    start: [T::Vector<S>; 4],
) -> Costs<T::Vector<S>, ROWS> {
    if panel.len() <= CHAIN {
        return chain::<S, T, ROWS>(form, (rows, 0), panel, left, [start; ROWS]);
    }
    let (mut costs, zeros) = ([start; ROWS], [[start[0].constant(0.0); 4]; ROWS]);
    for (index, lines) in panel.chunks(CHAIN).enumerate() {
        let more = chain::<S, T, ROWS>(form, (rows, index * CHAIN), lines, left, zeros);
        for r in 0..ROWS {
            for v in 0..vectors::<S>() {
                costs[r][v] += more[r][v];
            }
        }
    }
    costs
}

#[inline(always)]
fn chain<S: Simd, T: Float, const ROWS: usize>(
    form: Form,
    (rows, from): (&[&[T]; ROWS], usize),
    lines: &[[T; GROUP]],
    left: usize,
    mut costs: Costs<T::Vector<S>, ROWS>,
) -> Costs<T::Vector<S>, ROWS> {
    let (simd, across, mut x) = (costs[0][0].token(), vectors::<S>(), *rows);
    for row in &mut x {
        *row = &row[from..][..lines.len()];
    }
    if form == Form::Product {
        for (k, line) in lines.iter().enumerate() {
            let y = load::<S, T>(simd, line, left);
            for r in 0..ROWS {
                for v in 0..across {
                    costs[r][v] = y[v].mul_add(x[r][k], costs[r][v]);
                }
            }
        }
    } else if const { size_of::<T>() == 4 } || form == Form::Difference {
        for (k, line) in lines.iter().enumerate() {
            let y = load::<S, T>(simd, line, left);
            for r in 0..ROWS {
                for v in 0..across {
                    let gap = y[v] - x[r][k];
                    costs[r][v] = gap.mul_add(gap, costs[r][v]);
                }
            }
        }
    } else {
        for (k, [high, low]) in lines.as_chunks().0.iter().enumerate() {
            let (high, low) = (load::<S, T>(simd, high, left), load::<S, T>(simd, low, left));
            for r in 0..ROWS {
                for v in 0..across {
                    let gap = (high[v] - x[r][2 * k]) + (low[v] - x[r][2 * k + 1]);
                    costs[r][v] = gap.mul_add(gap, costs[r][v]);
                }
            }
        }
    }
    costs
}

/// Moves each query's own point to infinity, if it is among those from `at`.
#[inline(always)]
fn leave_out<S: Simd, T: Float, const ROWS: usize>(
    costs: &mut Costs<T::Vector<S>, ROWS>,
    owns: [usize; ROWS],
    at: usize,
) {
    for r in 0..ROWS {
        let place = owns[r].wrapping_sub(at);
        let bits = if place < GROUP { 1_u64 << place } else { 0 };
        for v in 0..vectors::<S>() {
            let cost = costs[r][v];
            let own = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(
                cost.token(),
                bits >> (v * T::Vector::<S>::LEN),
            );
            costs[r][v] = own.select(cost.constant(f64::INFINITY), cost);
        }
    }
}

/// A compact kernel at these squared distances.
#[inline(always)]
fn compact<S: Simd, V: Floats<S>>(terms: &Terms, square: V) -> V {
    let unit = terms.rung.unit();
    let room = square.constant(unit * unit) - square;
    let value = match terms.kernel {
        Kernel::Tophat => square.constant(1.0),
        Kernel::Epanechnikov => room * square.constant(1.0 / (unit * unit)),
        kernel => {
            let rest = (square.constant(unit) - square.sqrt()) * square.constant(1.0 / unit);
            if kernel == Kernel::Linear {
                rest
            } else {
                rest * (rest * rest).polynomial(&QUARTER_SINE)
            }
        }
    };
    room.simd_gt(square.constant(terms.edge())).select(value, square.constant(0.0))
}
