//! Gaussian sums in up to three dimensions, in time linear in the points and the queries.
//!
//! In bandwidths, `exp(-(x - y)² / 2)` is a multiple of the integral over `t` of `g(x - t) g(t - y)`,
//! where `g(u) = exp(-u²)`. The trapezoid rule with nodes `δ` apart gets that integral to a relative
//! `2 exp(-π² / 2δ²)`, wherever `x` and `y` are. So the points are spread onto a lattice once, and
//! each query gathers from it.
//!
//! Both use only the nodes within some `R`. That loses at most `√2 exp(-R²)` of a point's weight for
//! each axis of each window. A query whose sum is too small to bear this gets no answer here.
//!
//! Space is cut in halves until each region's lattice is small beside its points, so outliers and
//! distant clusters cost little.

mod grid;
mod window;

use std::f64::consts::{FRAC_PI_2, PI};

use grid::Grid;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};
use window::Stencil;

use super::points::CHUNK;
use super::powers::logarithms;
use super::weights::Weights;
use crate::pair::Table;

pub(super) const MOST_AXES: usize = 3;
/// The sum, in mean weights, down to which queries are to be answered.
const LEAST_SUM: f64 = 0.1;
/// Fewer points are summed directly.
const FEWEST: usize = 512;
const DEEPEST: usize = 64;
/// The most nodes for each point, and beyond those in all.
const NODES_EACH: f64 = 32.0;
const SPARE_NODES: f64 = (1 << 18) as f64;
/// How many terms a direct sum takes for each point that an even spread would put in a window.
const CROWDING: f64 = 8.0;

/// What a lattice is wanted for.
pub(super) struct Demand {
    pub points: usize,
    pub queries: usize,
    pub width: usize,
    /// The bandwidth.
    pub unit: f64,
    pub tolerance: f64,
    /// Whether there will be many queries outside the data's box.
    pub reflected: bool,
    /// The cycles that a term of a direct sum takes.
    pub term_cost: f64,
}

impl Demand {
    fn stencil(&self) -> Option<Stencil> {
        let axes = self.width as f64;
        let spacing = PI / (2.0 * (5.0 * axes / self.tolerance).ln()).sqrt();
        let radius = (6.0 * axes * self.points as f64 / (self.tolerance * LEAST_SUM)).ln().sqrt();
        Stencil::new(self.width, self.unit, spacing, radius)
    }

    /// Whether a lattice beats direct sums of about `terms` terms each.
    fn pays(&self, stencil: &Stencil, terms: f64) -> bool {
        let (points, queries) = (self.points as f64, self.queries as f64);
        (points + queries) * stencil.cost() < queries * terms * self.term_cost
    }

    /// Whether a lattice could pay, wherever the points lie.
    pub fn is_promising(&self) -> bool {
        let fits = self.width <= MOST_AXES && self.points >= FEWEST;
        fits && self.stencil().is_some_and(|stencil| self.pays(&stencil, self.points as f64 / 2.0))
    }
}

enum Region {
    /// Too few points for a lattice.
    Sparse,
    Grid(usize),
    Halves {
        axis: usize,
        cut: f64,
        halves: Box<[Region; 2]>,
    },
}

pub(super) struct Lattice {
    stencil: Stencil,
    root: Region,
    grids: Vec<Grid>,
    tolerance: f64,
    /// What turns a gathered value into a sum of kernels.
    factor: f64,
    /// The most that any sum lacks for the nodes outside the windows.
    loss: f64,
    /// The relative error of the trapezoid rule.
    aliasing: f64,
    /// The nodes that a grid has beyond its points' windows.
    margin: usize,
}

impl Lattice {
    /// Spreads `data`, if that pays and it is all finite.
    pub fn new(
        cx: &Cx<'_>,
        demand: &Demand,
        data: Table<'_, f64>,
        weights: &Weights,
    ) -> Result<Option<Self>> {
        let Some(stencil) = demand.stencil() else { return Ok(None) };
        let (width, axes, spacing) =
            (demand.width, demand.width as f64, stencil.spacing / demand.unit);
        let mut points = cx.recycled::<f64>(data.len().saturating_mul(width + 1))?;
        let step = CHUNK / width;
        cx.for_each_with(
            points.chunks_mut(step * (width + 1)).enumerate(),
            || cx.recycled(data.room(step.min(data.len()))),
            |buffer, (chunk, out)| {
                let first = chunk * step;
                let rows =
                    data.rows(cx.simd(), first..first + out.len() / (width + 1), &mut [], buffer);
                for (at, point) in out.chunks_exact_mut(width + 1).enumerate() {
                    let row = rows.row(at);
                    for (k, value) in point.iter_mut().enumerate() {
                        *value = row.get(k).copied().unwrap_or_else(|| weights.share(first + at));
                    }
                }
                Ok(())
            },
        )?;
        let mut lattice = Self {
            root: Region::Sparse,
            grids: Vec::new(),
            tolerance: demand.tolerance,
            factor: (spacing / FRAC_PI_2.sqrt()).powi(width as i32),
            loss: 3.0 * axes * (-(stencil.radius() / demand.unit).powi(2)).exp() * weights.total,
            aliasing: 2.2 * axes * (-PI * PI / (2.0 * spacing * spacing)).exp(),
            margin: if width < MOST_AXES || demand.reflected {
                stencil.len + 1
            } else {
                stencil.len / 3
            },
            stencil,
        };
        lattice.root = lattice.cover(cx, demand, points, 0)?;
        Ok((!lattice.grids.is_empty()).then_some(lattice))
    }

    /// The region of `points`, each of which is its coordinates and then its weight.
    fn cover(
        &mut self,
        cx: &Cx<'_>,
        demand: &Demand,
        points: Scratch<f64>,
        depth: usize,
    ) -> Result<Region> {
        let (width, stencil) = (demand.width, &self.stencil);
        let count = points.len() / (width + 1);
        if count < FEWEST || depth == DEEPEST {
            return Ok(Region::Sparse);
        }
        let Some(bounds) = bounding_box(cx, &points, width)? else { return Ok(Region::Sparse) };
        let (bounds, window) = (&bounds[..width], stencil.len as f64 * stencil.spacing);
        let windows = |axis: usize| (bounds[axis][1] - bounds[axis][0]) / window;
        let neighbours =
            (0..width).fold(count as f64, |count, axis| count / windows(axis).max(1.0));
        let most_nodes = count as f64 * (NODES_EACH + SPARE_NODES / demand.points as f64);
        if demand.pays(stencil, (CROWDING * neighbours).min(count as f64))
            && let Some(mut grid) = Grid::around(stencil, bounds, self.margin, most_nodes)
        {
            grid.offset = self.grids.last().map_or(0, Grid::end);
            grid.spread(cx, stencil, &points, demand.tolerance)?;
            self.grids.push(grid);
            return Ok(Region::Grid(self.grids.len() - 1));
        }
        let axis = (0..width).max_by(|&a, &b| windows(a).total_cmp(&windows(b))).unwrap_or(0);
        if windows(axis) < 4.0 {
            return Ok(Region::Sparse);
        }
        // Each half also takes the points whose windows meet those of its queries.
        let cut = bounds[axis][0] / 2.0 + bounds[axis][1] / 2.0;
        let low = filtered(cx, &points, width, |point| point[axis] - cut <= window)?;
        let high = filtered(cx, &points, width, |point| cut - point[axis] <= window)?;
        if low.len() == points.len() || high.len() == points.len() {
            return Ok(Region::Sparse);
        }
        drop(points);
        let halves =
            [self.cover(cx, demand, low, depth + 1)?, self.cover(cx, demand, high, depth + 1)?];
        Ok(Region::Halves { axis, cut, halves: Box::new(halves) })
    }

    #[inline(always)]
    fn grid_at(&self, query: &[f64]) -> Option<&Grid> {
        let mut region = &self.root;
        loop {
            match region {
                Region::Sparse => return None,
                Region::Grid(index) => return Some(&self.grids[*index]),
                Region::Halves { axis, cut, halves } => {
                    region = &halves[usize::from(query[*axis] >= *cut)]
                }
            }
        }
    }

    /// Fills `out` with the logarithm of each query's sum, or NaN where that would not be accurate.
    ///
    /// `terms` gives the term that a query leaves out, and the
    /// logarithm of a sum whose tolerance it may use too.
    pub fn sum(
        &self,
        cx: &Cx<'_>,
        queries: &[f64],
        terms: &(dyn Fn(usize) -> (f64, f64) + Sync),
        out: &mut [f64],
    ) -> Result<()> {
        let (width, stencil) = (self.stencil.width, &self.stencil);
        let query = |index: usize| &queries[index * width..][..width];
        grid::gather(
            cx,
            &self.grids,
            stencil,
            queries,
            #[inline(always)]
            |index| {
                let grid = self.grid_at(query(index))?;
                Some(grid.offset + grid.locate(stencil, query(index))?)
            },
            out,
        )?;
        cx.for_each(out.chunks_mut(CHUNK).enumerate(), |(chunk, out)| {
            for (index, out) in (chunk * CHUNK..).zip(&mut *out) {
                // A query beyond so wide a margin shares no node with any point.
                if out.is_nan() && self.margin > stencil.len && self.grid_at(query(index)).is_some()
                {
                    *out = 0.0;
                }
                let ((own, floor), all) = (terms(index), *out * self.factor);
                let error = self.aliasing * all
                    + self.loss
                    + if own > 0.0 { window::ROUNDING * own } else { 0.0 };
                let sum = (all - own).max(0.0);
                let is_sure = error <= self.tolerance * sum
                    || floor.is_finite() && error <= self.tolerance * (sum + floor.exp());
                *out = if is_sure { sum } else { f64::NAN };
            }
            logarithms(cx.simd(), out);
            Ok(())
        })
    }
}

/// Each axis's least and greatest coordinate, if all are finite.
fn bounding_box(
    cx: &Cx<'_>,
    points: &[f64],
    width: usize,
) -> Result<Option<[[f64; 2]; MOST_AXES]>> {
    const EMPTY: [[f64; 2]; MOST_AXES] = [[f64::INFINITY, f64::NEG_INFINITY]; MOST_AXES];
    let step = CHUNK * (width + 1);
    let boxes = cx.map_chunks(points.len().div_ceil(step), |chunk| {
        let (points, mut bounds) =
            (&points[chunk * step..points.len().min((chunk + 1) * step)], EMPTY);
        for (axis, [low, high]) in bounds.iter_mut().enumerate().take(width) {
            for value in points.chunks_exact(width + 1).map(|point| point[axis]) {
                (*low, *high) = (
                    if value < *low { value } else { *low },
                    if value > *high { value } else { *high },
                );
            }
        }
        Ok(super::points::all_finite(points).then_some(bounds))
    })?;
    Ok(boxes.into_iter().try_fold(EMPTY, |all, part| {
        let part = part?;
        Some(std::array::from_fn(|axis| {
            [all[axis][0].min(part[axis][0]), all[axis][1].max(part[axis][1])]
        }))
    }))
}

fn filtered(
    cx: &Cx<'_>,
    points: &[f64],
    width: usize,
    keep: impl Fn(&[f64]) -> bool,
) -> Result<Scratch<f64>> {
    let count = points.chunks_exact(width + 1).filter(|point| keep(point)).count();
    let mut kept = cx.recycled(count * (width + 1))?;
    let mut places = kept.chunks_exact_mut(width + 1);
    for chunk in points.chunks(CHUNK * (width + 1)) {
        cx.check()?;
        for (point, place) in
            chunk.chunks_exact(width + 1).filter(|point| keep(point)).zip(&mut places)
        {
            place.copy_from_slice(point);
        }
    }
    Ok(kept)
}
