//! A density estimate: its settings, and its value at any queries.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result};

use super::across::MANY_POINTS;
use super::bounds::Bounds;
use super::budget::Budget;
use super::images::add_images;
use super::mixture::{Mixture, Queries};
use super::points::{CHUNK, all_finite};
use super::powers::exponentials;
use super::scale::Scale;
use super::tile::STRETCH;
use super::weights::Weights;
use super::{Bandwidth, Kernel, Points};
use crate::Source;
use crate::simd::dispatch;

/// Everything that defines an estimate but its data and weights.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The kernels' width.
    pub bandwidth: Bandwidth,
    /// Their shape.
    pub kernel: Kernel,
    /// The relative error that each density may have. At 0 it has the type's usual accuracy.
    pub rtol: f64,
    /// The least and greatest coordinate, for each axis or for all.
    pub bounds: Option<Vec<[f64; 2]>>,
}

impl Settings {
    /// Checks the settings for data of this shape, scored at other points or `leave_one_out`.
    #[inline]
    pub fn check(&self, (len, width): (usize, usize), leave_one_out: bool) -> Result<()> {
        match (len, width) {
            (0, _) => return Err(Fault::Shape.of("data", "has no rows")),
            (_, 0) => return Err(Fault::Shape.of("data", "has no columns")),
            (1, _) if leave_one_out => {
                return Err(Fault::Shape.of("data", "needs two rows to leave one out"));
            }
            _ => self.bandwidth.check(len, width)?,
        }
        if !(0.0..f64::INFINITY).contains(&self.rtol) {
            return Err(Fault::Value
                .of("rtol", format!("must be finite and not negative, but is {:?}", self.rtol)));
        }
        self.bounds.as_ref().map_or(Ok(()), |pairs| Bounds::check(pairs, width))
    }
}

/// The density of some data, which it does not hold: every method is given the same again.
pub struct Estimate {
    pub(super) mixture: Mixture,
    pub(super) bounds: Option<Bounds>,
    pub(super) rtol: f64,
}

impl Estimate {
    /// The settings have passed [`Settings::check`], and there is a weight for each row, if any.
    pub fn new(
        cx: &Cx<'_>,
        data: Points<'_>,
        weights: Option<Source<'_, f64>>,
        settings: &Settings,
    ) -> Result<Self> {
        let Settings { bandwidth, kernel, rtol, bounds } = settings;
        let weights = Arc::new(Weights::new(cx, weights, data.len())?);
        let bounds = bounds.as_ref().and_then(|pairs| Bounds::new(pairs, data.width()));
        bounds.as_ref().map_or(Ok(()), |bounds| bounds.check_data(cx, &data))?;
        let spoilt = bandwidth.is_rule() && data.has_nan(cx)?;
        let scale = if spoilt {
            Scale::round(1.0, data.width())
        } else {
            Scale::new(cx, bandwidth, &data, &weights)?
        };
        let mut mixture = Mixture::new(cx, &data, *kernel, scale, weights)?;
        (mixture.reflected, mixture.spoilt) = (bounds.is_some(), spoilt.into());
        let estimate = Self { mixture, bounds, rtol: *rtol };
        match bandwidth {
            Bandwidth::Likelihood if !spoilt => {
                estimate.widened(cx, &data, estimate.likeliest(cx, data)?, *rtol)
            }
            _ => Ok(estimate),
        }
    }

    /// The estimate with `multiple` times the bandwidth, and another tolerance.
    pub(super) fn widened(
        &self,
        cx: &Cx<'_>,
        data: &Points<'_>,
        multiple: f64,
        rtol: f64,
    ) -> Result<Self> {
        let Mixture { kernel, scale, weights, reflected, .. } = &self.mixture;
        let mut mixture = Mixture::new(cx, data, *kernel, scale.times(multiple)?, weights.clone())?;
        mixture.reflected = *reflected;
        Ok(Self { mixture, bounds: self.bounds.clone(), rtol })
    }

    /// Fills `out` with the bandwidth as a row-major covariance matrix.
    pub fn covariance(&self, cx: &Cx<'_>, out: &mut [f64]) -> Result<()> {
        if self.mixture.spoilt.load(Ordering::Relaxed) {
            out.fill(f64::NAN);
            return Ok(());
        }
        self.mixture.scale.covariance(cx, out)
    }

    /// Fills `out` with the density at each row of `x`, or at each row of `data` given the others.
    pub fn evaluate(
        &self,
        cx: &Cx<'_>,
        data: Points<'_>,
        x: Option<Points<'_>>,
        log: bool,
        out: &mut [f64],
    ) -> Result<()> {
        let (mixture, weights, points) = (&self.mixture, &*self.mixture.weights, x.unwrap_or(data));
        if x.is_none() {
            weights.check_leave_one_out()?;
        }
        // Few points need no preparation, so a chunk of queries can stay in cache from start to end.
        let is_chunked = x.is_some() && data.len() < MANY_POINTS;
        let step = if is_chunked { points.step().max(STRETCH) } else { out.len().max(1) };
        let has_summed = AtomicBool::new(false);
        cx.for_each(out.chunks_mut(step).enumerate(), |(chunk, out)| {
            let x = x.map(|x| x.slice(chunk * step..chunk * step + out.len()));
            has_summed.fetch_or(self.fill(cx, data, x, log, out)? > 0, Ordering::Relaxed);
            Ok(())
        })?;

        let spoilt = mixture.spoilt.load(Ordering::Relaxed);
        // With no query to sum, nothing has looked at the data.
        if (spoilt || !has_summed.into_inner()) && !mixture.lasting && data.has_nan(cx)? {
            out.fill(f64::NAN);
        } else if spoilt {
            return Err(Fault::Value
                .of("bandwidth", "is so small that the data, counted in bandwidths, overflows"));
        }
        Ok(())
    }

    /// As [`evaluate`](Self::evaluate), unless the data is spoilt. Counts the queries that were summed.
    fn fill(
        &self,
        cx: &Cx<'_>,
        data: Points<'_>,
        x: Option<Points<'_>>,
        log: bool,
        out: &mut [f64],
    ) -> Result<usize> {
        let (mixture, weights, points) = (&self.mixture, &*self.mixture.weights, x.unwrap_or(data));
        let budget =
            Budget::new(self.rtol, data.narrow.and(points.narrow).is_some(), mixture.reflected);
        let (own, share) = (|row| row, |row| weights.share(row));
        let left_out = x.is_none().then_some((&own as _, &share as _));
        let queries = Queries { points, left_out, floors: None };
        let mut listed = cx.recycled(out.len())?;
        let count = self.screen(cx, &points, &mut listed, out)?;
        if let Some(bounds) = &self.bounds {
            let mut pending = cx.recycled(count)?;
            pending.copy_from_slice(&listed[..count]);
            mixture.log_sums(cx, (data, queries), budget, &mut pending, out)?;
            if !mixture.spoilt.load(Ordering::Relaxed) {
                add_images(
                    cx,
                    (bounds, mixture),
                    (data, queries),
                    budget,
                    (&listed[..count], out),
                )?;
            }
        } else {
            mixture.log_sums(cx, (data, queries), budget, &mut listed[..count], out)?;
        }
        let log_total = weights.total.ln();
        cx.for_each(out.chunks_mut(CHUNK).enumerate(), |(chunk, out)| {
            if x.is_some() {
                out.iter_mut().for_each(|out| *out -= log_total);
            } else {
                let rows = out.iter_mut().zip(chunk * CHUNK..);
                rows.for_each(|(out, row)| *out -= weights.log_total_without(row));
            }
            if !log {
                exponentials(cx.simd(), out);
            }
            Ok(())
        })?;
        Ok(count)
    }

    /// Settles the queries that are NaN, infinite or out of bounds. Lists the others, and counts them.
    fn screen(
        &self,
        cx: &Cx<'_>,
        points: &Points<'_>,
        listed: &mut [usize],
        out: &mut [f64],
    ) -> Result<usize> {
        let (walls, width, mut count) =
            (self.bounds.as_ref().map(|bounds| bounds.widened_for(points)), points.width(), 0);
        points.for_chunks(cx, &mut |first, rows| {
            let finite = dispatch!(cx.simd(), _ => all_finite(rows));
            if finite && walls.is_none() {
                let places = &mut listed[count..][..rows.len() / width];
                places.iter_mut().zip(first..).for_each(|(place, query)| *place = query);
                count += places.len();
                return Ok(());
            }
            for (query, row) in (first..).zip(rows.chunks_exact(width)) {
                if (finite || all_finite(row))
                    && !walls.as_ref().is_some_and(|walls| walls.excludes(row))
                {
                    listed[count] = query;
                    count += 1;
                } else {
                    out[query] = if row.iter().any(|value| value.is_nan()) {
                        f64::NAN
                    } else {
                        f64::NEG_INFINITY
                    };
                }
            }
            Ok(())
        })?;
        Ok(count)
    }
}
