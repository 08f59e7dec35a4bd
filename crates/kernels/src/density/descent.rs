//! Walks the tiles with a party of nearby queries, and skips for each the branches that cannot matter.
//!
//! A branch is skipped if even all the weight, at its nearest corner, would be a negligible share of
//! the sum so far. Each query first visits its nearest tile, so that this sum starts large.

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Kernel;
use super::absorb::{MOST_GROUPS, absorb};
use super::dense::Job;
use super::rung::Form;
use super::terms::{NOBODY, Sum, Terms};
use super::tile::Tile;
use super::tiles::{Summary, Tiles};
use crate::pair::{self, GROUP, Table};
use crate::simd::{Float, Simd, SimdBase, SimdFloat, SimdMask, dispatch};
use crate::{Layout, View};

/// The most points in a branch that is not worth looking into.
pub(super) const LEAF: usize = 2 * GROUP;
/// The most dimensions in which boxes are worth their cost.
pub(super) const MOST_AXES: usize = 12;

/// Fills the job's sums. Each may be off by `tolerance` times itself or its `floor`, a logarithm.
pub(super) fn sum<T: Float>(
    cx: &Cx<'_>,
    Job { terms, queries, own, out }: Job<'_, T>,
    tiles: &Tiles<T>,
    (tolerance, floor): (f64, &(dyn Fn(usize) -> f64 + Sync)),
) -> Result<()> {
    let (len, width, parts, queries) = (out.len(), terms.width, terms.rung.parts(), &*queries);
    let layout = Layout::row_major(&[len, width])?;
    let table = Table::<T>::of_view("x", View { data: queries, layout: &layout })?;
    let tree = if len > GROUP { pair::Tree::new(cx, &table)? } else { None };
    let query_at = |place: usize| tree.as_ref().map_or(place, |tree| tree.order()[place]);
    let mut logs = cx.recycled::<f64>(len)?;
    let walk = |rows: &mut Scratch<T>, (index, logs): (usize, &mut [f64])| {
        let mut party = Party {
            cx,
            terms: &terms,
            tiles,
            rows,
            tile: Tile::new(),
            columns: [[0.0; GROUP]; MOST_AXES],
            len: logs.len(),
            sums: [terms.sum(NOBODY, 0.0); GROUP],
            floors: [0.0; GROUP],
            reaches: [0.0; GROUP],
            near: [0.0; GROUP],
            far: [0.0; GROUP],
            homes: [usize::MAX; GROUP],
            nats: (tiles.summary(0).weight / tolerance).ln(),
            tolerance,
        };
        for lane in 0..party.len {
            let query = query_at(index * GROUP + lane);
            let row = &queries[query * width..][..width];
            party.rows[lane * width..][..width].copy_from_slice(row);
            for (column, value) in party.columns.iter_mut().zip(row.iter().step_by(parts)) {
                column[lane] = value.cast();
            }
            party.sums[lane].own = tiles.places.get(own(query)).copied().unwrap_or(NOBODY);
            party.floors[lane] = floor(query);
            party.update_reach(lane);
        }
        let everyone = u64::MAX >> (GROUP - party.len);
        if !terms.kernel.is_compact() {
            party.go_home(0, everyone);
        }
        party.visit(0, everyone)?;
        logs.iter_mut().zip(&party.sums).for_each(|(log, sum)| *log = sum.log());
        Ok(())
    };
    cx.for_each_with(logs.chunks_mut(GROUP).enumerate(), || cx.recycled(GROUP * width), walk)?;
    logs.iter().enumerate().for_each(|(place, &log)| out[query_at(place)] = log);
    Ok(())
}

/// Up to [`GROUP`] queries. A set of them is a bit mask.
struct Party<'a, 'c, T> {
    cx: &'a Cx<'c>,
    terms: &'a Terms,
    tiles: &'a Tiles<T>,
    rows: &'a mut [T],
    tile: Tile<T>,
    columns: [[f64; GROUP]; MOST_AXES],
    len: usize,
    sums: [Sum; GROUP],
    floors: [f64; GROUP],
    /// The squared distance from which points do not matter.
    reaches: [f64; GROUP],
    /// The squared distances to the nearest and the farthest corner of the last box measured.
    near: [f64; GROUP],
    far: [f64; GROUP],
    /// The first point of the leaf that was visited first.
    homes: [usize; GROUP],
    /// The logarithm of all the weight over the tolerance.
    nats: f64,
    tolerance: f64,
}

fn lanes_of(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = set.trailing_zeros() as usize;
        set &= set.wrapping_sub(1);
        (lane < GROUP).then_some(lane)
    })
}

fn subset(set: u64, keep: impl Fn(usize) -> bool) -> u64 {
    lanes_of(set).fold(0, |kept, lane| kept | u64::from(keep(lane)) << lane)
}

impl<T: Float> Party<'_, '_, T> {
    /// Sums, for each of `set`, the leaf that it comes to by always taking the nearer child.
    fn go_home(&mut self, index: usize, set: u64) {
        let branch = self.tiles.branches[index];
        if set == 0 {
            return;
        } else if branch.points().len() <= LEAF {
            lanes_of(set).for_each(|lane| self.homes[lane] = branch.points().start);
            return self.absorb(index, set);
        }
        self.measure(branch.second_child);
        let second = self.near;
        self.measure(index + 1);
        let first = subset(set, |lane| self.near[lane] <= second[lane]);
        self.go_home(index + 1, first);
        self.go_home(branch.second_child, set & !first);
    }

    fn visit(&mut self, index: usize, mut set: u64) -> Result<()> {
        let (branch, points) = (self.tiles.branches[index], self.tiles.branches[index].points());
        let (touching, covering) = self.measure(index);
        set &= touching;
        let summary = self.tiles.summary(index);
        if set & covering != 0 && self.is_smooth(summary) {
            for lane in lanes_of(set & covering) {
                let apart =
                    !points.contains(&self.sums[lane].own) && !points.contains(&self.homes[lane]);
                set ^= u64::from(apart && self.add_whole(summary, lane)) << lane;
            }
        }
        if set == 0 {
            return Ok(());
        } else if points.len() <= LEAF {
            self.absorb(index, subset(set, |lane| self.homes[lane] != points.start));
            return Ok(());
        }
        if points.len() <= MOST_GROUPS * GROUP {
            self.cx.check()?;
            let is_needed =
                set & !covering == 0 && subset(set, |lane| points.contains(&self.homes[lane])) == 0;
            if is_needed && !self.is_smooth(Summary { scatter: summary.scatter / 16.0, ..summary })
            {
                self.absorb(index, set);
                return Ok(());
            }
        }
        let mut children = [index + 1, branch.second_child];
        let leader = set.trailing_zeros() as usize;
        if self.square_to_mean(self.tiles.summary(children[1]), leader)
            < self.square_to_mean(self.tiles.summary(children[0]), leader)
        {
            children.reverse();
        }
        children.into_iter().try_for_each(|child| self.visit(child, set))
    }

    /// Finds the queries that reach some of a branch's box, and those that reach all of it.
    fn measure(&mut self, index: usize) -> (u64, u64) {
        #[inline(always)]
        fn run<S: Simd, T>(simd: S, party: &mut Party<'_, '_, T>, axes: &[[f64; 3]]) -> (u64, u64) {
            let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
            let (mut touching, mut covering) = (0, 0);
            for at in (0..party.len.min(GROUP).div_ceil(lanes)).map(|vector| vector * lanes) {
                let (mut near, mut far) = (zero, zero);
                for (&[low, high, _], column) in axes.iter().zip(&party.columns) {
                    let x = S::f64s::from_slice(simd, &column[at..][..lanes]);
                    let (below, above) = (-(x - low), x - high);
                    let (least, most) = (below.max(above).max(zero), below.min(above));
                    (near, far) = (least.mul_add(least, near), most.mul_add(most, far));
                }
                near.store_slice(&mut party.near[at..][..lanes]);
                far.store_slice(&mut party.far[at..][..lanes]);
                let reach = S::f64s::from_slice(simd, &party.reaches[at..][..lanes]);
                touching |= near.simd_lt(reach).to_bitmask() << at;
                covering |= far.simd_lt(reach).to_bitmask() << at;
            }
            (touching, covering)
        }
        let axes = self.tiles.summary(index).axes;
        dispatch!(self.cx.simd(), simd => run(simd, self, axes))
    }

    fn absorb(&mut self, index: usize, set: u64) {
        let (mut who, count) = ([0; GROUP], set.count_ones() as usize);
        who.iter_mut().zip(lanes_of(set)).for_each(|(slot, lane)| *slot = lane as u16);
        let block = self.tiles.block(self.tiles.branches[index].points());
        absorb(
            self.cx.simd(),
            self.terms,
            self.rows,
            &mut self.sums,
            &who[..count],
            block,
            &mut self.tile,
        );
        if !self.terms.kernel.is_compact() {
            who[..count].iter().for_each(|&lane| self.update_reach(lane.into()));
        }
    }

    #[inline]
    fn update_reach(&mut self, lane: usize) {
        let sum = &self.sums[lane];
        // The exponent alone is a lower bound on the logarithm.
        let power = if sum.total > 0.0 {
            ((sum.total.to_bits() >> 52) as i64 - 1023) as f64
        } else {
            f64::NEG_INFINITY
        };
        let known = ((power - sum.reference) * LN_2).max(self.floors[lane]);
        self.reaches[lane] = self.terms.kernel.reach(self.nats - known) * self.terms.unit.powi(2);
    }

    fn square_to_mean(&self, summary: Summary<'_>, lane: usize) -> f64 {
        let gaps = summary
            .axes
            .iter()
            .zip(&self.columns)
            .map(|(axis, column)| column[lane] - axis[0] - axis[2]);
        gaps.map(|gap| gap * gap).sum()
    }

    /// Whether a branch could be small enough for [`add_whole`](Self::add_whole).
    fn is_smooth(&self, summary: Summary<'_>) -> bool {
        match self.terms.kernel {
            Kernel::Tophat => true,
            _ if self.terms.rung.form == Form::Split => false,
            Kernel::Gaussian => false,
            Kernel::Epanechnikov => true,
            Kernel::Linear if summary.axes.len() == 1 => true,
            _ => summary.scatter <= 2.0 * self.tolerance * summary.weight * self.terms.unit.powi(2),
        }
    }

    /// Adds a branch that lies within reach as one term at its mean, if that is accurate.
    ///
    /// The first-order errors cancel about the mean, so the rest is at most half the scatter times
    /// the kernel's greatest curvature over the box.
    fn add_whole(&mut self, summary: Summary<'_>, lane: usize) -> bool {
        let (unit, weight) = (self.terms.unit, summary.weight);
        if self.terms.kernel == Kernel::Tophat {
            let is_inside =
                unit * unit - self.far[lane] > self.terms.edge() + 8.0 * f64::EPSILON * unit * unit;
            self.sums[lane].add(if is_inside { weight } else { 0.0 });
            return is_inside;
        }
        let (square, scatter) =
            (self.square_to_mean(summary, lane) / (unit * unit), summary.scatter / (unit * unit));
        if self.terms.kernel == Kernel::Epanechnikov {
            let value = weight * (1.0 - square) - scatter;
            // A branch at the very edge would be lost to cancellation.
            let is_clear = value >= weight / 64.0;
            self.sums[lane].add(if is_clear { value } else { 0.0 });
            return is_clear;
        }
        let (near, far, distance) =
            (self.near[lane].sqrt() / unit, self.far[lane].sqrt() / unit, square.sqrt());
        // The curvature is a share of the least value in the box.
        let curvature = match self.terms.kernel {
            Kernel::Linear if summary.axes.len() == 1 && near > 0.0 && far < 63.0 / 64.0 => 0.0,
            Kernel::Linear => 1.0 / near / (1.0 - far),
            Kernel::Cosine => FRAC_PI_2 * FRAC_PI_2 / (1.0 - far),
            _ => (1.0 / near).max(1.0) / (1.0 - (far - near)).max(0.0),
        };
        let is_accurate = curvature >= 0.0 && 0.5 * scatter * curvature < self.tolerance * weight;
        if is_accurate {
            let sum = &mut self.sums[lane];
            match self.terms.kernel {
                Kernel::Linear => sum.add(weight * (1.0 - distance)),
                Kernel::Cosine => sum.add(weight * (FRAC_PI_2 * (1.0 - distance)).sin()),
                _ => {
                    let halvings = distance * LOG2_E - weight.log2();
                    sum.lower(halvings);
                    sum.add((sum.reference - halvings).exp2());
                    self.update_reach(lane);
                }
            }
        }
        is_accurate
    }
}
