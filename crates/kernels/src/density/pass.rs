//! Takes each query by the first route that can vouch for its sum.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::budget::Budget;
use super::dense::{self, Job};
use super::lattice::{Demand, Lattice};
use super::mixture::{Mixture, Prepared, Queries};
use super::rounding::Rounding;
use super::rung::{Form, Placed, Rung};
use super::terms::Terms;
use super::tiles::Tiles;
use super::{Kernel, Points, across, careful, descent};
use crate::pair::Table;
use crate::simd::Float;
use crate::{Layout, Source, View};

/// About the cycles that ordering takes for each point.
const TILING_COST: f64 = 800.0;
/// Fewer queries do not pay for the norms of the product form.
const FEWEST_PRODUCTS: usize = 24;
/// On the last rung, the error that the exponents' rounding may cause for each unit of log density.
const LAST_ROUNDING: f64 = 3e-13;
/// The queries that are vouched for together, by the worst of them.
const BATCH: usize = 256;

/// One evaluation.
pub(super) struct Pass<'a, 'c> {
    pub cx: &'a Cx<'c>,
    pub mixture: &'a Mixture,
    pub data: Points<'a>,
    pub queries: Queries<'a>,
    pub budget: Budget,
}

/// A thread that loses a race builds the same value for nothing, but none ever waits for another.
fn cached<V>(cell: &OnceLock<V>, build: impl FnOnce() -> Result<V>) -> Result<&V> {
    match cell.get() {
        Some(value) => Ok(value),
        None => build().map(|value| cell.get_or_init(|| value)),
    }
}

/// About the cycles that one term takes.
fn term_cost(width: usize, single: bool) -> f64 {
    if single { (width as f64 + 7.0) / 32.0 } else { (width as f64 + 9.0) / 16.0 }
}

impl Pass<'_, '_> {
    /// As [`Mixture::log_sums`].
    pub fn log_sums(&self, mut pending: &mut [usize], out: &mut [f64]) -> Result<()> {
        let Self { cx, mixture, data, queries, .. } = *self;
        let is_double = data.rests.is_none() && queries.points.rests.is_none();
        let plain = Rung::new(&mixture.scale, false, Form::Difference, is_double);
        if !pending.is_empty()
            && let Some(lattice) = self.lattice(plain, pending.len())?
        {
            let placed = self.place::<f64>(plain, pending)?;
            let mut logs = cx.recycled(pending.len())?;
            let terms = |at: usize| {
                (
                    queries.left_out.map_or(0.0, |(_, term)| term(pending[at])),
                    queries.floor(pending[at]),
                )
            };
            lattice.sum(cx, &placed, &terms, &mut logs)?;
            let norms = self.norms(plain, &placed)?;
            pending = self.settle(plain, (&logs, norms.as_deref()), pending, out)?;
        }
        let is_single = data.narrow.is_some() && queries.points.narrow.is_some();
        let product = Form::product(cx.simd());
        let ladder = [
            Rung::new(&mixture.scale, true, product, is_single),
            Rung::new(&mixture.scale, true, Form::Difference, is_single),
            Rung::new(&mixture.scale, false, product, is_double),
            plain,
            Rung::new(&mixture.scale, false, Form::Split, true),
        ];
        for rung in ladder {
            if pending.is_empty() || mixture.spoilt.load(Ordering::Relaxed) {
                break;
            } else if !self.suits(rung, pending.len()) {
                continue;
            }
            pending = match rung.single {
                true => self.climb(rung, &mixture.singles, data.narrow, pending, out)?,
                false => self.climb(rung, &mixture.doubles, Some(data.wide), pending, out)?,
            };
            if rung.is_last() && !mixture.spoilt.load(Ordering::Relaxed) {
                return careful::log_sums(cx, mixture, (data, queries), pending, out);
            }
        }
        Ok(())
    }

    fn suits(&self, rung: Rung, count: usize) -> bool {
        let (mixture, shape) = (self.mixture, (self.data.len(), self.data.width()));
        let is_plain = !rung.single && !rung.form.is_product();
        let pays = !rung.form.is_product()
            || count >= FEWEST_PRODUCTS
                && shape.1 > 2
                && !self.is_across(count)
                && !self.is_tiled(rung, count);
        (is_plain || mixture.kernel == Kernel::Gaussian)
            && pays
            && mixture.is_accurate(rung, self.budget)
    }

    fn is_across(&self, count: usize) -> bool {
        self.queries.left_out.is_none()
            && across::suits(count, (self.data.len(), self.data.width()))
    }

    fn is_tiled(&self, rung: Rung, count: usize) -> bool {
        let cost = count as f64 * term_cost(self.data.width(), rung.single);
        self.mixture.prunes(&self.data, 1.0, self.budget)
            && (self.mixture.lasting || cost > TILING_COST)
    }

    fn lattice(&self, rung: Rung, count: usize) -> Result<Option<&Lattice>> {
        let (mixture, data, budget) = (self.mixture, &self.data, self.budget);
        let demand = Demand {
            points: data.len(),
            queries: if mixture.lasting { data.len() } else { count },
            width: data.width(),
            unit: rung.unit(),
            tolerance: budget.truncation,
            reflected: mixture.reflected,
            term_cost: term_cost(data.width(), budget.single),
        };
        let cell = &mixture.lattices[rung.slot()][usize::from(budget.single)];
        if mixture.kernel != Kernel::Gaussian || cell.get().is_none() && !demand.is_promising() {
            return Ok(None);
        }
        let spread = |data: Source<'_, f64>| {
            Lattice::new(self.cx, &demand, Table::new("data", data, data)?, &mixture.weights)
        };
        Ok(cached(cell, || self.with_data(rung, &mixture.doubles, Some(data.wide), spread))?
            .as_ref())
    }

    /// Lends the data in a rung's coordinates.
    fn with_data<T: Float, R>(
        &self,
        rung: Rung,
        prepared: &Prepared<T>,
        given: Option<Source<'_, T>>,
        read: impl FnOnce(Source<'_, T>) -> Result<R>,
    ) -> Result<R> {
        if let Some(given) = given.filter(|_| rung.slot() == 0) {
            return read(given);
        }
        let Mixture { scale, survey, spoilt, .. } = self.mixture;
        let place = || Placed::new(self.cx, (&self.data, None), rung, (scale, &survey.centre));
        let placed = cached(&prepared.placed[rung.slot()], place)?;
        spoilt.fetch_or(!placed.finite, Ordering::Relaxed);
        let layout = Layout::row_major(&[self.data.len(), self.data.width() * rung.parts()])?;
        read(Source::new(View::<T> { data: &placed.values, layout: &layout }))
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
        given: Option<Source<'_, T>>,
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
            own: &|at| queries.own(pending[at]),
            out: &mut logs,
        };
        let finite = if self.is_tiled(rung, pending.len()) {
            let order = || {
                self.with_data(rung, prepared, given, |data| {
                    Tiles::new(cx, &terms, Table::new("data", data, self.data.wide)?, weights)
                })
            };
            let tiles = cached(&prepared.tiles[rung.slot()], order)?.as_ref();
            let floor = |at: usize| queries.floor(pending[at]);
            tiles
                .map(|tiles| descent::sum(cx, job, tiles, (tolerance, &floor)))
                .transpose()?
                .is_some()
        } else {
            self.with_data(rung, prepared, given, |data| match self.is_across(pending.len()) {
                true => across::sum(cx, job, data, weights),
                false => dense::sum(cx, job, data, weights, &self.centre(rung)),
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
        let is_accurate = |norm: f64, depth: f64, density: f64| {
            self.budget.admits(rounding.at(norm, depth), density)
                || is_last && rounding.per_nat() * depth < LAST_ROUNDING * density.abs().max(1.0)
                || is_last && kernel.is_compact()
        };
        let is_sure = |query: usize, log: f64, norm: f64| {
            let floor = self.queries.floor(query);
            let depth = (log_count - log.max(floor)).max(0.0);
            match log == f64::NEG_INFINITY {
                true if is_last => kernel.is_compact() || floor.is_finite(),
                true => (kernel.is_compact() || floor.is_finite()) && is_accurate(norm, depth, 0.0),
                false => log.is_finite() && is_accurate(norm, depth, log - normaliser),
            }
        };
        // The bits of magnitudes are in their order, and those of NaN come last.
        let largest = |values: &[f64], from: f64| {
            f64::from_bits(
                values.iter().fold(0, |top, value| top.max((from - value).abs().to_bits())),
            )
        };
        let mut left = 0;
        for (first, logs) in (0..).step_by(BATCH).zip(logs.chunks(BATCH)) {
            self.cx.check()?;
            let norms = norms.map_or(&[][..], |norms| &norms[first..first + logs.len()]);
            let depth = largest(logs, log_count);
            let hardest = self.budget.hardest(depth, log_count - normaliser);
            let all_sure = depth.is_finite() && is_accurate(largest(norms, 0.0), hardest, 0.0);
            for (at, &log) in logs.iter().enumerate() {
                let query = pending[first + at];
                out[query] = log - log_volume;
                if !all_sure && !is_sure(query, log, norms.get(at).copied().unwrap_or(0.0)) {
                    pending[left] = query;
                    left += 1;
                }
            }
        }
        Ok(&mut pending[..left])
    }
}
