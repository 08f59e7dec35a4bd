//! An estimate that is evaluated once, by the direct sums where they suit it.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::direct::{Direct, MOST_ROWS, Outcome};
use super::{Bandwidth, Estimate, Kernel, Points, Settings};
use crate::packing::Matrix;
use crate::simd::Float;
use crate::{Element, Layout, Source, View, map};

/// Room for one result a query.
pub enum Densities<'a> {
    /// If the queries and the data were both given as `f32` too.
    Single(&'a mut [f32]),
    /// Otherwise.
    Double(&'a mut [f64]),
}

/// All but the queries.
struct Task<'a, 'c> {
    cx: &'a Cx<'c>,
    data: &'a Points<'a>,
    weights: Option<Source<'a, f64>>,
    settings: &'a Settings,
    log: bool,
}

/// Makes an [`Estimate`] and evaluates it.
pub fn estimate(
    cx: &Cx<'_>,
    x: Option<&Points<'_>>,
    (data, weights): &(Points<'_>, Option<Source<'_, f64>>),
    (settings, log): (&Settings, bool),
    out: Densities<'_>,
) -> Result<()> {
    let task = Task { cx, data, weights: *weights, settings, log };
    match out {
        Densities::Single(out) => task.in_singles(x, out),
        Densities::Double(out) => task.in_doubles(x, out),
    }
}

/// Whether summing differences at once beats the routes that prepare: products, tiles and lattices.
fn is_direct<T>(queries: usize, points: usize, width: usize) -> bool {
    let (fewer, more) = (queries.min(points), queries.max(points));
    match fewer {
        1..128 => return true,
        128..=MOST_ROWS => {}
        _ => return false,
    }
    // How many pairs there are for each row that would have to be prepared.
    let pairs = fewer as f64 * more as f64 / (fewer + more) as f64;
    match width {
        1 => points < 512 || pairs < (1600 / size_of::<T>()) as f64,
        2 => pairs < 1200.0,
        3..=5 => true,
        // Products are quicker, but only against many points.
        _ => queries > points && points < 1024 || pairs < 200.0 || more < 8192,
    }
}

impl Task<'_, '_> {
    fn in_singles(&self, x: Option<&Points<'_>>, out: &mut [f32]) -> Result<()> {
        if let Some(x) = x
            && let Some(sources) = x.narrow.zip(self.data.narrow)
        {
            match self.directly(x, sources, out)? {
                Outcome::Settled => return Ok(()),
                Outcome::Doubtful => return self.redo(x, out, Self::in_doubles),
                Outcome::Refused => {}
            }
        }
        let (mut wide, layout) = (self.cx.recycled(out.len())?, Layout::of_slice(out));
        self.prepared(x, &mut wide)?;
        map::copy(self.cx, Source::new(View::<f64> { data: &wide, layout: &layout }), out, &layout)
    }

    fn in_doubles(&self, x: Option<&Points<'_>>, out: &mut [f64]) -> Result<()> {
        let Some(given) = x else { return self.prepared(x, out) };
        match self.directly(given, (given.wide, self.data.wide), out)? {
            Outcome::Settled => Ok(()),
            Outcome::Doubtful => self.redo(given, out, Self::prepared),
            Outcome::Refused => self.prepared(x, out),
        }
    }

    fn prepared(&self, x: Option<&Points<'_>>, out: &mut [f64]) -> Result<()> {
        let Self { cx, data, weights, settings, log } = *self;
        Estimate::new(cx, *data, weights, settings)?.evaluate(cx, *data, x.copied(), log, out)
    }

    fn directly<T: Float>(
        &self,
        x: &Points<'_>,
        (queries, data): (Source<'_, T>, Source<'_, T>),
        out: &mut [T],
    ) -> Result<Outcome> {
        if let Settings { bandwidth: Bandwidth::Scalar(size), kernel, bounds, rtol } = self.settings
            && *kernel == Kernel::Gaussian
            && bounds.iter().flatten().flatten().all(|wall| wall.is_infinite())
            && self.weights.is_none()
            && x.rests.or(self.data.rests).is_none()
            && is_direct::<T>(x.len(), self.data.len(), x.width())
            && let Some(direct) = Direct::new(self.cx.simd(), *size, x.width(), *rtol, self.log)
        {
            let (queries, data) = (Matrix::new(queries), Matrix::new(data));
            if !direct.is_too_faint(self.cx, &queries, &data)? {
                return direct.evaluate(self.cx, &queries, &data, out);
            }
        }
        Ok(Outcome::Refused)
    }

    /// Finds the results that are NaN again, the `next` way.
    fn redo<T: Float>(
        &self,
        x: &Points<'_>,
        out: &mut [T],
        next: fn(&Self, Option<&Points<'_>>, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let (cx, width, step) = (self.cx, x.width(), x.step());
        cx.for_each(out.chunks_mut(step).enumerate(), |(chunk, out)| {
            let count = out.iter().filter(|value| value.is_nan()).count();
            if count == 0 {
                return Ok(());
            }
            let mut memory = cx.recycled::<f64>(count * (width + 1))?;
            let (results, rows) = memory.split_at_mut(count);
            let doubted = (chunk * step..).zip(&*out).filter(|(_, value)| value.is_nan());
            for ((query, _), row) in doubted.zip(rows.chunks_exact_mut(width)) {
                x.read(cx, query, row, &mut []);
            }
            let layout = Layout::row_major(&[count, width])?;
            let rows = Source::new(View::<f64> { data: rows, layout: &layout });
            next(self, Some(&Points::new(rows, None)), results)?;
            let doubted = out.iter_mut().filter(|value| value.is_nan());
            doubted.zip(&*results).for_each(|(out, result)| *out = result.cast());
            Ok(())
        })
    }
}
