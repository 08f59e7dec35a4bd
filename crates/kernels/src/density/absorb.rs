//! Adds the lines of a tile to their queries' sums, as kernels, while they are in cache.

use super::Kernel;
use super::kernel::QUARTER_SINE;
use super::powers::{FARTHEST, Powers};
use super::rung::{CHAIN, Form};
use super::terms::{Sum, Terms};
use super::tile::{QUAD, STRETCH, Tile, Total};
use crate::pair::GROUP;
use crate::simd::math::Floats;
use crate::simd::{
    ExtractToken, Float, Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch,
};

/// The most groups of points that one running sum takes in.
pub(super) const MOST_GROUPS: usize = 16;
/// No term exceeds 1. So under a reference of this many halvings none overflows, unseen as it is.
const SHALLOW: f64 = 96.0;

/// Up to [`MOST_GROUPS`] groups of points in panels, and their weights.
#[derive(Clone, Copy)]
pub(super) struct Block<'a, T> {
    pub lines: &'a [T],
    pub tags: &'a [T],
    /// The number of the first point.
    pub first: usize,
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
    let is_gaussian = terms.kernel == Kernel::Gaussian;
    for quad in who.chunks(QUAD) {
        let mut totals = [Total::new(Powers::new(level, 1.0, 0.0)); QUAD];
        let mut start = 0;
        while start < block.tags.len() {
            let (first, left) = (block.first + start, block.tags.len() - start);
            // Costs that need no look before they are summed need not leave the registers.
            let is_direct = is_gaussian
                && terms.rung.form != Form::Split
                && quad.iter().map(|&query| &sums[usize::from(query)]).all(|sum| {
                    is_shallow(sum)
                        && sum.reference > -FARTHEST
                        && sum.own.wrapping_sub(first) >= left
                });
            let len = match is_direct {
                true if terms.width <= CHAIN => left,
                // A few points are enough for a first reference.
                false if left > STRETCH && sums[usize::from(quad[0])].reference.is_infinite() => {
                    GROUP
                }
                _ => left.min(STRETCH),
            };
            let tags = &block.tags[start..][..len];
            let lines = &block.lines[start * terms.width..][..len * terms.width];
            start += len;
            if is_direct {
                for (total, &query) in totals.iter_mut().zip(quad) {
                    total.powers =
                        Powers::new(level, terms.slope, sums[usize::from(query)].reference);
                }
                tile.run(level, terms, (queries, quad), (lines, tags), &mut totals);
                continue;
            }
            let starts = if is_gaussian { tags } else { &[] };
            tile.measure(level, terms, (queries, quad), (lines, starts));
            dispatch!(level, simd => for ((&query, line), total) in quad.iter().zip(&mut tile.0).zip(&mut totals) {
                let sum = &mut sums[usize::from(query)];
                if let Some(own) = line.get_mut(sum.own.wrapping_sub(first)) {
                    *own = T::infinity();
                }
                add_line(simd, terms, (&mut line[..len], tags), &mut total.lanes, sum);
            });
        }
        dispatch!(level, simd => flush(simd, &totals, quad, sums));
    }
}

#[inline(always)]
fn is_shallow(sum: &Sum) -> bool {
    sum.reference + sum.base <= SHALLOW
}

#[inline(always)]
fn flush<S: Simd, T: Float>(simd: S, totals: &[Total<T>; QUAD], quad: &[u16], sums: &mut [Sum]) {
    for (&query, total) in quad.iter().zip(totals) {
        let total = T::Vector::<S>::from_slice(simd, &total.lanes[..T::Vector::<S>::LEN]);
        sums[usize::from(query)].add(total.reduce_sum().cast());
    }
}

/// The kernel of `terms`, known to be the Gaussian in `f32`.
#[inline(always)]
pub(super) fn kernel_in<T>(terms: &Terms) -> Kernel {
    if const { size_of::<T>() == 4 } { Kernel::Gaussian } else { terms.kernel }
}

/// Adds the terms of one line of a tile to `pending`, which `sum` has yet to take in.
#[inline(always)]
fn add_line<S: Simd, T: Float>(
    simd: S,
    terms: &Terms,
    (line, tags): (&mut [T], &[T]),
    pending: &mut [T],
    sum: &mut Sum,
) {
    let (lanes, kernel) = (T::Vector::<S>::LEN, kernel_in::<T>(terms));
    let mut total = T::Vector::<S>::from_slice(simd, &pending[..lanes]);
    if kernel == Kernel::Exponential {
        for (place, tags) in line.chunks_exact_mut(lanes).zip(tags.chunks_exact(lanes)) {
            let distance = T::Vector::<S>::from_slice(simd, place).sqrt();
            (distance + T::Vector::<S>::from_slice(simd, tags)).store_slice(place);
        }
    }
    total = match kernel.is_compact() {
        true => add_compact::<S, T>(terms, line, tags, total),
        false => add_costs::<S, T>(terms, line, sum, total),
    };
    total.store_slice(&mut pending[..lanes]);
}

/// The least of `costs` in each lane.
#[inline(always)]
pub(super) fn least<S: Simd, T: Float>(simd: S, costs: &[T]) -> T::Vector<S> {
    let lanes = T::Vector::<S>::LEN;
    let mut lows = [T::Vector::<S>::splat(simd, T::infinity()); 4];
    for four in costs.chunks_exact(4 * lanes) {
        for (v, low) in lows.iter_mut().enumerate() {
            *low = T::Vector::<S>::from_slice(simd, &four[v * lanes..][..lanes]).min(*low);
        }
    }
    lows[0].min(lows[1]).min(lows[2].min(lows[3]))
}

/// `total` plus the terms with these `costs`. It is what `sum` has yet to take in, and both change
/// their reference if a term needs that.
#[inline(always)]
pub(super) fn add_costs<S: Simd, T: Float>(
    terms: &Terms,
    costs: &[T],
    sum: &mut Sum,
    mut total: T::Vector<S>,
) -> T::Vector<S> {
    let (simd, lanes) = (total.token(), T::Vector::<S>::LEN);
    let (zero, slope) = (total.constant(0.0), total.constant(terms.slope));
    if !is_shallow(sum) {
        let least = least::<S, T>(simd, costs) * slope;
        if least.simd_lt(zero.constant(sum.reference)).any_true() {
            sum.add(std::mem::replace(&mut total, zero).reduce_sum().cast());
            sum.lower(least.reduce_min().cast());
        }
        let gap = least - zero.constant(sum.reference);
        if !gap.simd_lt(zero.constant(terms.negligible)).any_true() {
            return total;
        }
    }
    let (reference, mut totals) = (zero.constant(sum.reference), [zero; 4]);
    if sum.reference.abs() < FARTHEST {
        let powers = Powers::new(simd.level(), terms.slope, sum.reference);
        for four in costs.chunks_exact(4 * lanes) {
            for (v, total) in totals.iter_mut().enumerate() {
                *total =
                    powers.add(*total, SimdBase::from_slice(simd, &four[v * lanes..][..lanes]));
            }
        }
    } else {
        let powers = Powers::new(simd.level(), 1.0, 0.0);
        for costs in costs.chunks_exact(lanes) {
            let gap = T::Vector::<S>::from_slice(simd, costs) * slope - reference;
            totals[0] = powers.add(totals[0], gap);
        }
    }
    total + ((totals[0] + totals[1]) + (totals[2] + totals[3]))
}

/// `total` plus a compact kernel's terms at these squared distances.
#[inline(always)]
pub(super) fn add_compact<S: Simd, T: Float>(
    terms: &Terms,
    squares: &[T],
    shares: &[T],
    mut total: T::Vector<S>,
) -> T::Vector<S> {
    let (simd, lanes) = (total.token(), T::Vector::<S>::LEN);
    for (squares, shares) in squares.chunks_exact(lanes).zip(shares.chunks_exact(lanes)) {
        let value = compact(terms, T::Vector::<S>::from_slice(simd, squares));
        total = value.mul_add(T::Vector::<S>::from_slice(simd, shares), total);
    }
    total
}

/// A compact kernel at these squared distances.
#[inline(always)]
pub(super) fn compact<S: Simd, V: Floats<S>>(terms: &Terms, square: V) -> V {
    let unit = terms.unit;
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
