//! The logarithm of the weighted sum of kernels at each query, by the first route that can vouch for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::absorb::Terms;
use super::budget::Budget;
use super::dense::{self, Job};
use super::lattice::{Demand, Lattice};
use super::points::CHUNK;
use super::rung::{Form, Placed, Rounding, Rung, Survey};
use super::scale::Scale;
use super::tiles::Tiles;
use super::weights::Weights;
use super::{Kernel, Points, careful, descent};
use crate::pair::Table;
use crate::simd::Float;
use crate::{Layout, View};

/// Fewer points are not worth ordering.
const FEWEST_TILED: usize = 1024;
/// About the cycles that ordering takes for each point.
const TILING_COST: f64 = 800.0;
/// Fewer queries do not pay for the norms of the product form.
const FEWEST_PRODUCTS: usize = 24;
/// How many times its log density a query's exponents may be before their rounding shows in `f64`.
const SHALLOW: f64 = 200.0;

/// Where sums are wanted.
#[derive(Clone, Copy)]
pub(super) struct Queries<'a> {
    pub points: Points<'a>,
    /// For each, the row of the data that it leaves out if any, and that row's term there.
    pub own: &'a (dyn Fn(usize) -> usize + Sync),
    pub own_term: &'a (dyn Fn(usize) -> f64 + Sync),
    /// For each, the logarithm of another sum that it is added to, whose tolerance it may use.
    pub floor: &'a (dyn Fn(usize) -> f64 + Sync),
}

/// The data in one precision, as it has been prepared for each set of coordinates.
struct Prepared<T> {
    placed: [OnceLock<Placed<T>>; 3],
    tiles: [OnceLock<Option<Tiles<T>>>; 3],
}

impl<T> Default for Prepared<T> {
    fn default() -> Self {
        Self { placed: Default::default(), tiles: Default::default() }
    }
}

/// The kernels about some data, which every call is given anew.
pub(super) struct Mixture {
    pub kernel: Kernel,
    pub scale: Scale,
    pub weights: Arc<Weights>,
    pub survey: Survey,
    /// The logarithm of one kernel's integral.
    pub log_volume: f64,
    /// Whether there will be many calls, so that any preparation pays.
    pub lasting: bool,
    pub reflected: bool,
    /// Whether a coordinate of the data has turned out not to be finite. All sums are then void.
    pub spoilt: AtomicBool,
    singles: Prepared<f32>,
    doubles: Prepared<f64>,
    /// By whether the results are `f32`.
    lattices: [OnceLock<Option<Lattice>>; 2],
}

/// One evaluation.
struct Pass<'a, 'c> {
    cx: &'a Cx<'c>,
    mixture: &'a Mixture,
    data: Points<'a>,
    queries: Queries<'a>,
    budget: Budget,
}

/// A thread that loses a race builds the same value for nothing, but none ever waits for another.
fn cached<V>(cell: &OnceLock<V>, build: impl FnOnce() -> Result<V>) -> Result<&V> {
    match cell.get() {
        Some(value) => Ok(value),
        None => build().map(|value| cell.get_or_init(|| value)),
    }
}

impl Mixture {
    pub fn new(
        cx: &Cx<'_>,
        data: &Points<'_>,
        kernel: Kernel,
        scale: Scale,
        weights: Arc<Weights>,
    ) -> Result<Self> {
        Ok(Self {
            survey: Survey::new(cx, data, &scale)?,
            log_volume: kernel.log_volume(data.width()) + scale.log_volume(),
            kernel,
            scale,
            weights,
            lasting: false,
            reflected: false,
            spoilt: AtomicBool::new(false),
            singles: Prepared::default(),
            doubles: Prepared::default(),
            lattices: Default::default(),
        })
    }

    /// Sets `out[i]` for each query `i` that `pending` lists, in rising order. They are finite.
    pub fn log_sums(
        &self,
        cx: &Cx<'_>,
        (data, queries): (Points<'_>, Queries<'_>),
        budget: Budget,
        mut pending: &mut [usize],
        out: &mut [f64],
    ) -> Result<()> {
        let pass = Pass { cx, mixture: self, data, queries, budget };
        let plain = Rung::new(&self.scale, false, Form::Difference, true);
        if !pending.is_empty()
            && let Some(lattice) = pass.lattice(plain, pending.len())?
        {
            let placed = pass.place::<f64>(plain, pending)?;
            let mut logs = cx.recycled(pending.len())?;
            let terms = |at: usize| ((queries.own_term)(pending[at]), (queries.floor)(pending[at]));
            lattice.sum(cx, &placed, &terms, &mut logs)?;
            let norms = pass.norms(plain, &placed)?;
            pending = pass.settle(plain, (&logs, norms.as_deref()), pending, out)?;
        }
        let exact = data.narrow.is_some() && queries.points.narrow.is_some();
        let ladder = [
            Rung::new(&self.scale, true, Form::Product, exact),
            Rung::new(&self.scale, true, Form::Difference, exact),
            Rung::new(&self.scale, false, Form::Product, true),
            plain,
            Rung::new(&self.scale, false, Form::Split, true),
        ];
        for rung in ladder {
            if pending.is_empty() || self.spoilt.load(Ordering::Relaxed) {
                break;
            } else if !pass.suits(rung, pending.len()) {
                continue;
            }
            pending = match (rung.single, data.narrow) {
                (true, narrow) => pass.climb(rung, &self.singles, narrow, pending, out)?,
                (false, _) => pass.climb(rung, &self.doubles, Some(data.wide), pending, out)?,
            };
            if rung.is_last() && !self.spoilt.load(Ordering::Relaxed) {
                return careful::log_sums(cx, self, (data, queries), pending, out);
            }
        }
        Ok(())
    }

    /// Whether the sums at a typical point would be accurate on this rung.
    pub fn is_accurate(&self, rung: Rung, budget: Budget) -> bool {
        let Survey { spread, depth, .. } = self.survey;
        // Deeper than this the points are sparse, and the log density grows with the depth.
        let crowded = if rung.form == Form::Product {
            depth
        } else {
            depth.min(self.weights.effective_count.ln())
        };
        let rounding = Rounding::new(rung, self.kernel, &self.scale).at(1.5 * spread, crowded);
        // Nothing short of exact distances settles which side of a tophat's edge a point is on.
        rung.is_last()
            || self.kernel != Kernel::Tophat && budget.admits(rounding, depth + self.log_volume)
    }
}

impl Pass<'_, '_> {
    /// About the cycles that one term takes.
    fn term_cost(&self, single: bool) -> f64 {
        let width = self.data.width() as f64;
        if single { (width + 8.0) / 30.0 } else { (width + 14.0) / 15.0 }
    }

    fn suits(&self, rung: Rung, count: usize) -> bool {
        let is_plain = !rung.single && rung.form != Form::Product;
        let pays = rung.form != Form::Product
            || count >= FEWEST_PRODUCTS && self.data.width() > 2 && !self.is_tiled(rung, count);
        (is_plain || self.mixture.kernel == Kernel::Gaussian)
            && pays
            && self.mixture.is_accurate(rung, self.budget)
    }

    fn is_tiled(&self, rung: Rung, count: usize) -> bool {
        let (Mixture { kernel, survey, lasting, .. }, data) = (self.mixture, &self.data);
        if data.len() < FEWEST_TILED || data.width() > descent::MOST_AXES {
            return false;
        }
        let reach = kernel.reach((data.len() as f64 / self.budget.truncation).ln());
        let sums_whole = kernel.is_compact() || *kernel == Kernel::Exponential && data.width() == 1;
        let prunes = sums_whole && data.width() <= 3 || 3.0 * survey.spread > reach;
        prunes && (*lasting || count as f64 * self.term_cost(rung.single) > TILING_COST)
    }

    fn lattice(&self, rung: Rung, count: usize) -> Result<Option<&Lattice>> {
        let (mixture, points) = (self.mixture, self.data.len());
        let demand = Demand {
            points,
            queries: if mixture.lasting { points } else { count },
            width: self.data.width(),
            unit: rung.unit(),
            tolerance: self.budget.truncation,
            reflected: mixture.reflected,
            term_cost: self.term_cost(self.budget.single),
        };
        let cell = &mixture.lattices[usize::from(self.budget.single)];
        if mixture.kernel != Kernel::Gaussian || cell.get().is_none() && !demand.is_promising() {
            return Ok(None);
        }
        let spread = |data: Table<'_, f64>| Lattice::new(self.cx, &demand, data, &mixture.weights);
        Ok(cached(cell, || self.with_data(rung, &mixture.doubles, Some(self.data.wide), spread))?
            .as_ref())
    }

    /// Lends the data in a rung's coordinates.
    fn with_data<T: Float, R>(
        &self,
        rung: Rung,
        prepared: &Prepared<T>,
        given: Option<Table<'_, T>>,
        read: impl FnOnce(Table<'_, T>) -> Result<R>,
    ) -> Result<R> {
        if let (Some(_), Some(given)) = (rung.raw, given) {
            return read(given);
        }
        let Mixture { scale, survey, spoilt, .. } = self.mixture;
        let place = || Placed::new(self.cx, (&self.data, None), rung, (scale, &survey.centre));
        let placed = cached(&prepared.placed[rung.slot()], place)?;
        spoilt.fetch_or(!placed.finite, Ordering::Relaxed);
        let layout = Layout::row_major(&[self.data.len(), self.data.width() * rung.parts()])?;
        read(Table::of_view("data", View { data: &placed.values, layout: &layout })?)
    }

    fn place<T: Float>(&self, rung: Rung, pending: &[usize]) -> Result<Scratch<T>> {
        let Mixture { scale, survey, .. } = self.mixture;
        Ok(Placed::new(
            self.cx,
            (&self.queries.points, Some(pending)),
            rung,
            (scale, &survey.centre),
        )?
        .values)
    }

    /// The data's centre in a rung's coordinates.
    fn centre(&self, rung: Rung) -> Vec<f64> {
        self.mixture
            .survey
            .centre
            .iter()
            .map(|&value| if rung.raw.is_some() { value } else { 0.0 })
            .collect()
    }

    /// Each query's squared distance from the centre in bandwidths, if rounding depends on it.
    fn norms<T: Float>(&self, rung: Rung, placed: &[T]) -> Result<Option<Scratch<f64>>> {
        if rung.is_last()
            || !Rounding::new(rung, self.mixture.kernel, &self.mixture.scale).needs_norms()
        {
            return Ok(None);
        }
        let (centre, rate) = (self.centre(rung), rung.unit().powi(-2));
        let mut norms = self.cx.recycled(placed.len() / centre.len())?;
        for (norm, row) in norms.iter_mut().zip(placed.chunks_exact(centre.len())) {
            *norm = row
                .iter()
                .zip(&centre)
                .map(|(value, centre)| (value.cast::<f64>() - centre).powi(2))
                .sum::<f64>()
                * rate;
        }
        Ok(Some(norms))
    }

    /// Sums the pending queries on one rung, and returns those that need a higher one.
    fn climb<'p, T: Float>(
        &self,
        rung: Rung,
        prepared: &Prepared<T>,
        given: Option<Table<'_, T>>,
        pending: &'p mut [usize],
        out: &mut [f64],
    ) -> Result<&'p mut [usize]> {
        let (Self { cx, mixture, data, queries, .. }, weights) = (self, &*self.mixture.weights);
        // Terms within a tile, whole branches and summed branches each take a third.
        let tolerance = self.budget.truncation / 3.0;
        let terms = Terms::new(mixture.kernel, rung, (data.len(), data.width()), tolerance);
        let (mut placed, mut logs) = (self.place::<T>(rung, pending)?, cx.recycled(pending.len())?);
        let norms = self.norms(rung, &placed)?;
        let job = Job {
            terms,
            queries: &mut placed,
            own: &|at| (queries.own)(pending[at]),
            out: &mut logs,
        };
        let finite = if self.is_tiled(rung, pending.len()) {
            let order = || {
                self.with_data(rung, prepared, given, |data| Tiles::new(cx, &terms, data, weights))
            };
            let tiles = cached(&prepared.tiles[rung.slot()], order)?.as_ref();
            let floor = |at: usize| (queries.floor)(pending[at]);
            tiles
                .map(|tiles| descent::sum(cx, job, tiles, (tolerance, &floor)))
                .transpose()?
                .is_some()
        } else {
            self.with_data(rung, prepared, given, |data| {
                dense::sum(cx, job, data, weights, &self.centre(rung))
            })?
        };
        mixture.spoilt.fetch_or(!finite, Ordering::Relaxed);
        self.settle(rung, (&logs, norms.as_deref()), pending, out)
    }

    /// Stores the sums that are sure to be accurate, and returns the other queries.
    fn settle<'p>(
        &self,
        rung: Rung,
        (logs, norms): (&[f64], Option<&[f64]>),
        pending: &'p mut [usize],
        out: &mut [f64],
    ) -> Result<&'p mut [usize]> {
        let Mixture { kernel, scale, weights, log_volume, .. } = self.mixture;
        let (rounding, is_last) = (Rounding::new(rung, *kernel, scale), rung.is_last());
        let (log_count, normaliser) =
            ((self.data.len() as f64).ln(), weights.total.ln() + log_volume);
        let mut left = 0;
        for (at, &log) in logs.iter().enumerate() {
            if at % CHUNK == 0 {
                self.cx.check()?;
            }
            let (query, norm) = (pending[at], norms.map_or(0.0, |norms| norms[at]));
            let is_sure = is_last && log.is_finite() && log_count - log < SHALLOW || {
                let floor = (self.queries.floor)(query);
                let depth = (log_count - log.max(floor)).max(0.0);
                let is_zero =
                    log == f64::NEG_INFINITY && (kernel.is_compact() || floor.is_finite());
                let density = if is_zero { 0.0 } else { log - normaliser };
                let is_accurate = match is_last {
                    true => {
                        is_zero || kernel.is_compact() || depth < SHALLOW * density.abs().max(1.0)
                    }
                    false => self.budget.admits(rounding.at(norm, depth), density),
                };
                (log.is_finite() || is_zero) && is_accurate
            };
            out[query] = log;
            pending[left] = query;
            left += usize::from(!is_sure);
        }
        Ok(&mut pending[..left])
    }
}
