//! One pass over the pairs for many multiples of a bandwidth.
//!
//! The distances from a row, or from one of its mirror images, to a stretch of points are found
//! once, and each candidate that reaches the nearest of them adds its terms. The points are in
//! spatial order, so a narrow candidate passes over most stretches.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::absorb::{add_compact, add_costs, least};
use super::budget::Budget;
use super::images::{Horizon, Images, MOST_IMAGES, Reach};
use super::rounding::Rounding;
use super::rung::{Form, Placed, Rung};
use super::terms::{Sum, Terms};
use super::tile::{QUAD, STRETCH, Tile};
use super::tiles::Tiles;
use super::{Estimate, Kernel, Points};
use crate::pair::{GROUP, Table};
use crate::reduce::Extended;
use crate::simd::{Float, Level, Simd, SimdBase, dispatch};
use crate::{Element, Layout, View};

/// The rows that one thread scores at a time.
const BAND: usize = 32;

/// The data in spatial order, and what each candidate's terms are.
struct Pass<'a> {
    estimate: &'a Estimate,
    data: Points<'a>,
    /// The terms that the distances and the weights are for.
    base: Terms,
    candidates: Vec<Terms>,
    horizons: Vec<Horizon>,
    placed: &'a [f64],
    tiles: Tiles<f64>,
}

/// The score of each of `multiples`, unless its rounding could show or something overflowed.
pub(super) fn scores(
    cx: &Cx<'_>,
    estimate: &Estimate,
    data: Points<'_>,
    multiples: &[f64],
    budget: Budget,
) -> Result<Vec<Option<f64>>> {
    let (mixture, len, width, count) =
        (&estimate.mixture, data.len(), data.width(), multiples.len());
    let (kernel, scale, weights) = (mixture.kernel, &mixture.scale, &*mixture.weights);
    let narrowest = multiples.iter().copied().fold(f64::INFINITY, f64::min);
    let log_count = (len as f64).ln();
    let (rung, placed, spread) = place(cx, estimate, data, (narrowest, budget))?;
    let images = if estimate.bounds.is_some() { MOST_IMAGES } else { 1 };
    let base = Terms::new(kernel, rung, (len.saturating_mul(images), width), budget.truncation);
    let layout = Layout::row_major(&[len, base.width])?;
    let table = Table::of_view("data", View::<f64> { data: &placed.values, layout: &layout })?;
    let Some(tiles) = Tiles::new(cx, &base, table, weights)?.filter(|_| placed.finite) else {
        return Ok(vec![None; count]);
    };
    // The distances are `f64` in any case, but their powers need not be.
    let narrow = Rung { single: true, raw: Some(rung.unit()), ..rung };
    let single = !kernel.is_compact()
        && multiples.iter().all(|multiple| Rung::suits(multiple * rung.unit(), true))
        && budget.admits_mean(Rounding::new(narrow, kernel, scale).at(0.0, log_count), 0.0);
    let widened =
        |&multiple: &f64| Terms { rung: Rung { single, ..rung }, ..base }.widened(multiple);
    let horizons = estimate.bounds.iter().flat_map(|bounds| {
        multiples.iter().map(|&multiple| Horizon::new(bounds, mixture, multiple, budget))
    });
    let (candidates, horizons) = (multiples.iter().map(widened).collect(), horizons.collect());
    let pass = Pass { estimate, data, base, candidates, horizons, placed: &placed.values, tiles };

    let mut order = cx.recycled::<usize>(len)?;
    pass.tiles.places.iter().enumerate().for_each(|(row, &place)| order[place] = row);
    let mut parts = cx.recycled::<Extended>(len.div_ceil(BAND) * count)?;
    let bands = order.chunks(BAND).zip(parts.chunks_mut(count));
    let memory = || Ok((cx.recycled(BAND * count)?, cx.recycled(BAND.min(len) * base.width)?));
    cx.for_each_with(bands, memory, |(sums, queries), (rows, parts)| {
        pass.sum_band(cx, rows, sums, queries)?;
        parts.fill(Extended::default());
        for (&row, sums) in rows.iter().zip(sums.chunks(count)) {
            let others = weights.log_total_without(row);
            for (part, sum) in parts.iter_mut().zip(sums) {
                *part = *part + weights.part_of_mean(row, sum.log() - others);
            }
        }
        Ok(())
    })?;

    let score = |(at, &multiple): (usize, &f64)| {
        let parts = parts[at..].iter().step_by(count);
        let mean = parts.fold(Extended::default(), |sum, &part| sum + part).to_f64();
        let score = mean - mixture.log_volume - width as f64 * multiple.ln();
        let depth = (-mean).max(0.0) + log_count - weights.total.ln();
        let rounding = Rounding::new(rung, kernel, scale).at(spread / (multiple * multiple), depth)
            + if single { Rounding::new(narrow, kernel, scale).at(0.0, depth) } else { 0.0 }
            + f64::EPSILON * mixture.log_volume.abs();
        let is_sure = score.is_finite() && budget.admits_mean(rounding, score);
        (is_sure || kernel.is_compact()).then_some(score)
    };
    Ok(multiples.iter().enumerate().map(score).collect())
}

/// The data on the first `f64` rung that suits the narrowest multiple, and its mean squared distance
/// from the centre if rounding depends on that.
fn place(
    cx: &Cx<'_>,
    Estimate { mixture, bounds, .. }: &Estimate,
    data: Points<'_>,
    (narrowest, budget): (f64, Budget),
) -> Result<(Rung, Placed<f64>, f64)> {
    let (scale, weights) = (&mixture.scale, &*mixture.weights);
    let place = |rung| Placed::<f64>::new(cx, (&data, None), rung, (scale, &mixture.survey.centre));
    // Mirror images have rests.
    let plain = Rung::new(scale, false, Form::Difference, data.rests.is_none() && bounds.is_none());
    if plain.is_last() {
        return Ok((plain, place(plain)?, 0.0));
    } else if mixture.kernel != Kernel::Tophat {
        let placed = place(plain)?;
        let norms = placed.values.chunks(data.width()).map(|row| row.iter().map(|u| u * u).sum());
        let parts = norms.enumerate().map(|(row, norm)| weights.part_of_mean(row, norm).to_f64());
        let (spread, rounding) = (parts.sum::<f64>(), Rounding::new(plain, mixture.kernel, scale));
        let depth = (data.len() as f64).ln();
        if budget.admits_mean(rounding.at(spread / (narrowest * narrowest), depth), 0.0) {
            return Ok((plain, placed, spread));
        }
    }
    let split = Rung::new(scale, false, Form::Split, true);
    Ok((split, place(split)?, 0.0))
}

impl Pass<'_> {
    /// Fills the sums of each of `rows`, which are neighbours, for each candidate.
    fn sum_band(
        &self,
        cx: &Cx<'_>,
        rows: &[usize],
        sums: &mut Scratch<Sum>,
        queries: &mut Scratch<f64>,
    ) -> Result<()> {
        let (count, width) = (self.candidates.len(), self.base.width);
        let starts = sums.chunks_mut(count).zip(queries.chunks_mut(width));
        for (&row, (sums, query)) in rows.iter().zip(starts) {
            sums.fill(self.base.sum(self.tiles.places[row], 0.0));
            query.copy_from_slice(&self.placed[row * width..][..width]);
        }
        let everyone: [usize; BAND] = std::array::from_fn(|at| at);
        self.sweep(cx, queries, &everyone[..rows.len()], sums)?;

        let Estimate { mixture, bounds: Some(bounds), .. } = self.estimate else { return Ok(()) };
        let mut images = Images::new(cx, bounds, &mixture.scale)?;
        for (at, &row) in rows.iter().enumerate() {
            let each = self.horizons.iter().zip(&sums[at * count..]);
            let reach = each.map(|(horizon, sum)| horizon.reach(sum.log()));
            images.push_all(cx, &self.data, (row, at), reach.fold(Reach::default(), Reach::max))?;
            if images.is_full() || at + 1 == rows.len() {
                let (layout, frame) =
                    (images.layout()?, (&mixture.scale, &mixture.survey.centre[..]));
                let placed =
                    Placed::new(cx, (&images.points(&layout, 0.0)?, None), self.base.rung, frame)?;
                self.sweep(cx, &placed.values, &images.owners, sums)?;
                images.clear();
            }
        }
        Ok(())
    }

    /// Adds every point's terms at each of `queries` to the sums of its owner.
    fn sweep(
        &self,
        cx: &Cx<'_>,
        queries: &[f64],
        owners: &[usize],
        sums: &mut [Sum],
    ) -> Result<()> {
        let (len, count, width) = (self.data.len(), self.candidates.len(), self.base.width);
        let (level, stretches, home) = (cx.simd(), len.div_ceil(STRETCH), sums[0].own / STRETCH);
        let (mut tile, mut singles, mut doubles) =
            (Tile::new(), Lines::<f32>::new(), Lines::<f64>::new());
        // The nearest points come first, so that the sums start large.
        for first in (home..home + stretches).map(|stretch| stretch % stretches * STRETCH) {
            let points = first..len.min(first + STRETCH);
            let (block, real) = (self.tiles.block(points.clone()), points.len());
            let panels = &block.lines[..block.tags.len() * width];
            for (queries, owners) in queries.chunks(QUAD * width).zip(owners.chunks(QUAD)) {
                cx.check()?;
                tile.measure(
                    level,
                    &self.base,
                    (queries, &[0, 1, 2, 3][..owners.len()]),
                    (panels, &[]),
                );
                for (line, owner) in tile.0.iter_mut().zip(owners) {
                    let sums = &mut sums[owner * count..][..count];
                    let line = &mut line[..real.next_multiple_of(GROUP)];
                    line[real..].fill(f64::INFINITY);
                    if let Some(own) = line.get_mut(sums[0].own.wrapping_sub(first)) {
                        *own = f64::INFINITY;
                    }
                    match self.candidates[0].rung.single {
                        true => singles.add(level, self, (line, block.tags), sums),
                        false => doubles.add(level, self, (line, block.tags), sums),
                    }
                }
            }
        }
        Ok(())
    }
}

/// A line's costs without the weights, and with them as one candidate takes them.
#[repr(align(64))]
struct Lines<T>([T; STRETCH], [T; STRETCH]);

impl<T: Float> Lines<T> {
    fn new() -> Self {
        Self([T::zero(); STRETCH], [T::zero(); STRETCH])
    }

    /// Adds the terms at these squared distances to each candidate's sum.
    fn add(&mut self, level: Level, pass: &Pass<'_>, line: (&[f64], &[f64]), sums: &mut [Sum]) {
        dispatch!(level, simd => self.add_at(simd, pass, line, sums))
    }

    #[inline(always)]
    fn add_at<S: Simd>(
        &mut self,
        simd: S,
        pass: &Pass<'_>,
        (squares, tags): (&[f64], &[f64]),
        sums: &mut [Sum],
    ) {
        let (kernel, nearest) = (pass.base.kernel, least::<S, f64>(simd, squares).reduce_min());
        let candidates = pass.candidates.iter().zip(sums);
        if const { size_of::<T>() == 8 } && kernel.is_compact() {
            for (terms, sum) in candidates.filter(|(terms, _)| nearest < terms.unit * terms.unit) {
                let zero = S::f64s::splat(simd, 0.0);
                sum.add(add_compact::<S, f64>(terms, squares, tags, zero).reduce_sum());
            }
            return;
        }
        let (plain, weighed) = (&mut self.0[..squares.len()], &mut self.1[..squares.len()]);
        let is_root = kernel == Kernel::Exponential;
        for (cost, &square) in plain.iter_mut().zip(squares) {
            *cost = if is_root { square.sqrt() } else { square }.cast();
        }
        let nearest = if is_root { nearest.sqrt() } else { nearest };
        let is_weighted = pass.estimate.mixture.weights.shares.is_some();
        for (terms, sum) in candidates {
            if nearest * terms.slope - sum.reference > terms.negligible {
                continue;
            } else if is_weighted {
                let ratio = pass.base.slope / terms.slope;
                for ((out, &cost), tag) in weighed.iter_mut().zip(&*plain).zip(tags) {
                    *out = cost + (tag * ratio).cast::<T>();
                }
            }
            let costs = if is_weighted { &*weighed } else { &*plain };
            let zero = T::Vector::<S>::splat(simd, T::zero());
            let total = add_costs::<S, T>(terms, costs, sum, zero);
            sum.add(total.reduce_sum().cast());
        }
    }
}
