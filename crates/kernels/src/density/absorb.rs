//! The tile: distances from a few queries to a stretch of points, summed as kernels while in cache.
//!
//! The Gaussian and the exponential are `exp(-cost)`, where a point's weight is part of its cost.
//! Each sum is kept relative to a cost near its least, so no term that matters underflows.

use std::f64::consts::{LN_2, LOG2_E};

use bytemuck::{Pod, Zeroable};

use super::Kernel;
use super::kernel::QUARTER_SINE;
use super::powers::add_power;
use super::rung::{CHAIN, Form, Rung};
use super::weights::Weights;
use crate::Element;
use crate::pair::{GROUP, Rows, transposed_square, vectors};
use crate::simd::math::Floats;
use crate::simd::{
    ExtractToken, Float, Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch,
};

/// The most panels of [`GROUP`] points that one running sum takes in.
pub(super) const MOST_PANELS: usize = 16;
/// A query's `own` if it leaves no point out.
pub(super) const NOBODY: usize = usize::MAX;
/// The queries in a tile.
const QUAD: usize = 4;
/// The points in a tile.
const STRETCH: usize = 8 * GROUP;
/// The most lanes in a vector.
const LANES: usize = 16;
/// How far, as a power of two, a term may exceed the reference before that is lowered.
const HEADROOM: f64 = 6.0;

/// What a term is, in one rung's coordinates.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub kernel: Kernel,
    pub rung: Rung,
    /// The numbers in a row.
    pub width: usize,
    /// The nats in one unit of cost.
    pub nats: f64,
    /// How far under the reference, as a power of two, a term is left out.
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
        let negligible = (shape.0 as f64 / tolerance).log2();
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
        // Zero times a value is NaN unless that is finite.
        let mut flaws = zero;
        for first in (0..len.next_multiple_of(GROUP)).step_by(lanes) {
            let panel = &mut lines.as_chunks_mut::<GROUP>().0[first / GROUP * width..][..width];
            for (column, panel) in (0..).step_by(lanes).zip(panel.chunks_mut(lanes)) {
                let square = transposed_square(simd, rows, first, column);
                for (k, vector) in square.iter().enumerate().take(lanes) {
                    if let Some(line) = panel.get_mut(k) {
                        vector.store_slice(&mut line[first % GROUP / lanes * lanes..][..lanes]);
                        flaws += *vector * zero;
                    }
                }
            }
        }
        flaws.is_finite().all_true()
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
    tile: &mut Tile<T>,
) {
    let width = terms.width;
    let (lines, tags) = (block.lines.as_chunks().0, block.tags.as_chunks().0);
    let row = |query: u16| &queries[usize::from(query) * width..][..width];
    for group in who.chunks(QUAD) {
        let (mut totals, whole) =
            (Totals([[T::zero(); LANES]; QUAD]), <&[u16; QUAD]>::try_from(group));
        for (stretch, tags) in tags.chunks(STRETCH / GROUP).enumerate() {
            let lines = &lines[stretch * (STRETCH / GROUP) * width..][..tags.len() * width];
            if let Ok(quad) = whole {
                measure(level, terms, quad.map(row), (lines, tags), &mut tile.0);
            } else {
                for (&query, line) in group.iter().zip(&mut tile.0) {
                    measure(level, terms, [row(query)], (lines, tags), std::array::from_mut(line));
                }
            }
            let first = block.first + stretch * STRETCH;
            let is_last = (stretch + 1) * STRETCH >= block.tags.len();
            dispatch!(level, simd => for ((&query, line), total) in group.iter().zip(&mut tile.0).zip(&mut totals.0) {
                let sum = &mut sums[usize::from(query)];
                if let Some(own) = line.get_mut(sum.own.wrapping_sub(first)) {
                    *own = T::infinity();
                }
                add_line(simd, terms, (&mut line[..tags.len() * GROUP], tags.as_flattened()), total, sum, is_last);
            });
        }
    }
}

/// Each query's squared distances to a stretch of points. The Gaussian's include the weights.
#[repr(align(64))]
pub(super) struct Tile<T>([[T; STRETCH]; QUAD]);

impl<T: Float> Tile<T> {
    #[inline]
    pub fn new() -> Self {
        Self([[T::zero(); STRETCH]; QUAD])
    }
}

/// Each query's terms that are not in its [`Sum`] yet, as a vector.
#[repr(align(64))]
struct Totals<T>([[T; LANES]; QUAD]);

/// A value for each query and each vector of points.
type Costs<V, const ROWS: usize> = [[V; 4]; ROWS];

/// Fills a tile. It is compiled apart from the sums, so that it has every register.
#[inline(always)]
fn measure<T: Float, const ROWS: usize>(
    level: Level,
    terms: &Terms,
    rows: [&[T]; ROWS],
    (lines, tags): (&[[T; GROUP]], &[[T; GROUP]]),
    tile: &mut [[T; STRETCH]; ROWS],
) {
    #[inline(always)]
    fn run<S: Simd, T: Float, const ROWS: usize>(
        simd: S,
        (terms, form): (&Terms, Form),
        rows: [&[T]; ROWS],
        (lines, tags): (&[[T; GROUP]], &[[T; GROUP]]),
        tile: &mut [[T; STRETCH]; ROWS],
    ) {
        let (lanes, zeros, width) =
            (T::Vector::<S>::LEN, [T::Vector::<S>::splat(simd, T::zero()); 4], terms.width);
        for from in (0..width).step_by(CHAIN) {
            let (len, mut rows) = (CHAIN.min(width - from), rows);
            for row in &mut rows {
                *row = &row[from..][..len];
            }
            let is_weighted = from == 0 && terms.kernel == Kernel::Gaussian;
            for (panel, tags) in tags.iter().enumerate().take(STRETCH / GROUP) {
                let lines = &lines[panel * width + from..][..len];
                for left in
                    (0..GROUP / lanes / vectors::<S>()).map(|strip| strip * lanes * vectors::<S>())
                {
                    let start = if is_weighted { load::<S, T>(simd, tags, left) } else { zeros };
                    let mut costs = chain::<S, T, ROWS>(form, rows, lines, left, [start; ROWS]);
                    if from > 0 {
                        for (costs, line) in costs.iter_mut().zip(&*tile) {
                            let earlier = load::<S, T>(simd, &line.as_chunks().0[panel], left);
                            for v in 0..vectors::<S>() {
                                costs[v] += earlier[v];
                            }
                        }
                    }
                    for (costs, line) in costs.iter().zip(&mut *tile) {
                        for (v, cost) in costs.iter().enumerate().take(vectors::<S>()) {
                            cost.store_slice(
                                &mut line[panel * GROUP + left + v * lanes..][..lanes],
                            );
                        }
                    }
                }
            }
        }
    }
    let points = (lines, tags);
    match terms.rung.form {
        Form::Product => {
            dispatch!(level, simd => run(simd, (terms, Form::Product), rows, points, tile))
        }
        Form::Split if const { size_of::<T>() == 8 } => {
            dispatch!(level, simd => run(simd, (terms, Form::Split), rows, points, tile))
        }
        _ => dispatch!(level, simd => run(simd, (terms, Form::Difference), rows, points, tile)),
    }
}

/// Adds the terms of one line of a tile to `pending`, and at the `last` that to `sum`.
#[inline(always)]
fn add_line<S: Simd, T: Float>(
    simd: S,
    terms: &Terms,
    (line, tags): (&mut [T], &[T]),
    pending: &mut [T; LANES],
    sum: &mut Sum,
    last: bool,
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let kernel = if const { size_of::<T>() == 4 } { Kernel::Gaussian } else { terms.kernel };
    let mut total = T::Vector::<S>::from_slice(simd, &pending[..lanes]);
    if kernel != Kernel::Gaussian {
        for (place, tags) in line.chunks_exact_mut(lanes).zip(tags.chunks_exact(lanes)) {
            let (square, tags) =
                (T::Vector::<S>::from_slice(simd, place), T::Vector::<S>::from_slice(simd, tags));
            if kernel.is_compact() {
                total = compact(terms, square).mul_add(tags, total);
            } else {
                (square.sqrt() + tags).store_slice(place);
            }
        }
    }
    if !kernel.is_compact() {
        let mut lows = [zero.constant(f64::INFINITY); 4];
        for four in line.chunks_exact(4 * lanes) {
            for (v, low) in lows.iter_mut().enumerate() {
                *low = low.min(T::Vector::<S>::from_slice(simd, &four[v * lanes..][..lanes]));
            }
        }
        let least = lows[0].min(lows[1]).min(lows[2].min(lows[3]));
        let (gap, slope) =
            (least - zero.constant(sum.reference), zero.constant(terms.nats * LOG2_E));
        if (gap * slope).simd_lt(zero.constant(-HEADROOM)).any_true() {
            sum.add(std::mem::replace(&mut total, zero).reduce_sum().cast());
            sum.lower(least.reduce_min().cast(), terms.nats);
        }
        if !(gap * slope).simd_gt(zero.constant(terms.negligible)).all_true() {
            let reference = zero.constant(sum.reference);
            total += match terms.rung.form {
                Form::Product => powers::<S, T>(line, reference, None),
                _ => powers::<S, T>(line, reference, Some(slope)),
            };
        }
    }
    match last {
        true => sum.add(total.reduce_sum().cast()),
        false => total.store_slice(&mut pending[..lanes]),
    }
}

/// The sum of `2^((reference - cost) slope)` over the costs, still spread over the lanes.
#[inline(always)]
fn powers<S: Simd, T: Float>(
    costs: &[T],
    reference: T::Vector<S>,
    slope: Option<T::Vector<S>>,
) -> T::Vector<S> {
    let (simd, lanes) = (reference.token(), T::Vector::<S>::LEN);
    let mut totals = [reference.constant(0.0); 2];
    for four in costs.chunks_exact(4 * lanes) {
        for v in 0..4 {
            let gap = reference - T::Vector::<S>::from_slice(simd, &four[v * lanes..][..lanes]);
            totals[v % 2] =
                add_power(totals[v % 2], if let Some(slope) = slope { gap * slope } else { gap });
        }
    }
    totals[0] + totals[1]
}

#[inline(always)]
fn load<S: Simd, T: Float>(simd: S, line: &[T; GROUP], left: usize) -> [T::Vector<S>; 4] {
    let (lanes, mut loaded) = (T::Vector::<S>::LEN, [T::Vector::<S>::splat(simd, T::zero()); 4]);
    for (v, vector) in loaded.iter_mut().enumerate().take(vectors::<S>()) {
        *vector = SimdBase::from_slice(simd, &line[left + v * lanes..][..lanes]);
    }
    loaded
}

/// `costs` plus the squared distances, or in [`Form::Product`] the products.
#[inline(always)]
fn chain<S: Simd, T: Float, const ROWS: usize>(
    form: Form,
    mut x: [&[T]; ROWS],
    lines: &[[T; GROUP]],
    left: usize,
    mut costs: Costs<T::Vector<S>, ROWS>,
) -> Costs<T::Vector<S>, ROWS> {
    let (simd, across) = (costs[0][0].token(), vectors::<S>());
    for row in &mut x {
        *row = &row[..lines.len()];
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
    } else if form == Form::Difference {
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
