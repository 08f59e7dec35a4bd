//! Runs one call's queries against the data, a task at a time.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::answers::{Quest, write_band};
use super::descent::Descent;
use super::gauge::Gauge;
use super::repeats::Repeats;
use super::screen::{Keys, Quantiser, Screen};
use super::seeker::{Goal, Seeker};
use crate::distance::Metric;
use crate::distance::careful::{SAFE, largest, total};
use crate::distance::fused;
use crate::distance::measure::{Careful, Entry};
use crate::distance::repair::Job;
use crate::distance::unit::largest_length;
use crate::layout::pieces;
use crate::pair::{
    GROUP, Grid, Kernel, NANOSECOND, Piece, STRIP, Sweep, Table, Task, Tile, Tiled, Worker,
};
use crate::simd::{Float, dispatch};
use crate::{Element, effort};

/// The queries in a band: enough to pay for packing the data again.
pub(super) const BAND: usize = 256;
/// The same, when the data is packed already.
const PACKED_BAND: usize = 96;
/// The most candidates that a band's seekers hold together.
const CANDIDATES: usize = 1 << 17;
/// Each span of the data has to find its own limits, so there are few.
const TASKS: usize = 8;
/// About what a query pays for each neighbour in each span, in multiply-adds of `f32`.
const NEIGHBOUR_COST: usize = 8192;
/// About how many keys cost as much as one careful distance.
const KEYS_PER_MEASURE: usize = 32;
/// The rows of data after which a screen is first judged.
const FIRST_STRETCH: usize = 2048;

/// One call's queries, data and goal.
pub(super) struct Hunt<'a, T> {
    pub(super) job: Job<'a, T>,
    /// The same with the data as `x`, if vectors are to run across the queries.
    pub(super) flipped: Option<Job<'a, T>>,
    pub(super) screen: Option<&'a Screen>,
    pub(super) descent: Option<&'a Descent<T>>,
    pub(super) repeats: Option<&'a Repeats>,
    pub(super) goal: Goal,
    /// What distances are multiplied by, so that the nearest is the least.
    pub(super) sign: f64,
    pub(super) magnitude: f64,
    pub(super) leave_one_out: bool,
}

/// One thread's state.
pub(super) struct Hunter<'a, T> {
    plain: Option<Worker<T>>,
    screened: Option<Worker<f32>>,
    careful: Careful<'a>,
    seekers: Vec<Seeker>,
}

/// The quantised form of a hunt.
struct Screened<'a, T> {
    queries: &'a Quantiser<'a, T>,
    sweep: Sweep<'a, f32>,
}

impl<T: Float> Quest for Hunt<'_, T> {
    fn cx(&self) -> &Cx<'_> {
        self.job.cx
    }

    fn sign(&self) -> f64 {
        self.sign
    }

    fn leaves_one_out(&self) -> bool {
        self.leave_one_out
    }

    fn grid(&self) -> Grid {
        let (sweep, k) = (self.job.sweep, self.goal.count().unwrap_or(0));
        let room = CANDIDATES / (2 * k + 64);
        let is_packed = self.screen.map_or(!sweep.packs(), Screen::is_packed);
        let band = if is_packed { PACKED_BAND } else { BAND };
        let grid = sweep.grid(band.min(room), TASKS).with_band_at_most(room);
        // Where keeping the neighbours costs more than the keys, the queries are cut, not the data.
        let (m, n) = grid.shape;
        let (keys, keeping) = (
            n.saturating_mul(sweep.pair_cost()),
            k.saturating_mul(NEIGHBOUR_COST + 4 * sweep.pair_cost()),
        );
        let spans = match self.descent.is_some() {
            true => 1,
            false => (keys / keeping.max(1)).clamp(1, grid.spans()),
        };
        // Each band reads the data anew, which costs about as much as a strip of queries does.
        let affordable = keys.saturating_add(keeping).saturating_mul(m) / keys.max(1) / (8 * STRIP);
        let tasks = effort::tasks(keeping.saturating_mul(m) / NANOSECOND);
        let tasks = tasks.min(TASKS).min(affordable.max(self.job.cx.threads()));
        let mut grid = Grid { span: n.div_ceil(spans).max(1).next_multiple_of(GROUP), ..grid };
        if spans == 1 {
            grid = grid.with_band_at_most(m.div_ceil(tasks));
        }
        grid
    }

    fn run<O: Send>(
        &self,
        grid: Grid,
        outputs: impl ExactSizeIterator<Item = O> + Send,
        take: impl Fn(&Task, &mut [Seeker], O) -> Result<()> + Sync,
    ) -> Result<()> {
        let Job { cx, sweep, .. } = &self.job;
        let quantisers = self.screen.map(|screen| {
            [Quantiser::of_queries(screen, sweep.x, self.sign), Quantiser::of_data(screen, sweep.y)]
        });
        let screened = (self.screen.zip(quantisers.as_ref()))
            .map(|(screen, both)| Screened { queries: &both[0], sweep: screen.sweep(cx, both) });
        let hunter = || self.hunter(grid.band);
        cx.for_each_with(grid.tasks().zip(outputs), hunter, |hunter, (task, output)| {
            self.seek(hunter, screened.as_ref(), &task)?;
            take(&task, &mut hunter.seekers[..task.rows.len()], output)
        })
    }
}

impl<'a, T: Float> Hunt<'a, T> {
    fn hunter(&self, band: usize) -> Result<Hunter<'a, T>> {
        let Job { cx, sweep, .. } = &self.job;
        let seekers = (0..band.min(sweep.x.len())).map(|_| Seeker::new(cx.simd(), self.goal));
        let (seekers, careful) = (seekers.collect(), self.job.careful()?);
        Ok(Hunter { plain: None, screened: None, careful, seekers })
    }

    /// Writes the nearest rows of a few `queries` from the start of the outputs.
    pub(super) fn answer_plainly(
        &self,
        hunter: &mut Option<Hunter<'a, T>>,
        queries: Range<usize>,
        (distances, indices): (&mut [T], &mut [i64]),
    ) -> Result<()> {
        let (k, columns) = (self.goal.count().unwrap_or(1), 0..self.job.sweep.y.len());
        let hunter = match hunter {
            Some(hunter) => hunter,
            None => hunter.insert(self.hunter(GROUP)?),
        };
        let bands = distances.chunks_mut(GROUP * k).zip(indices.chunks_mut(GROUP * k));
        pieces(queries, GROUP).zip(bands).try_for_each(|(rows, out)| {
            let task = Task { rows, columns: columns.clone() };
            self.seek_plainly(hunter, &task, 0)?;
            write_band(self, k, &task, &mut hunter.seekers, out);
            Ok(())
        })
    }

    /// Takes a task on the quickest route, and the queries that give up there on the plain route.
    fn seek(
        &self,
        hunter: &mut Hunter<'_, T>,
        screened: Option<&Screened<'_, T>>,
        task: &Task,
    ) -> Result<()> {
        if let Some(descent) = self.descent {
            self.seek_descending(hunter, descent, task)?;
        } else if let Some(screened) = screened {
            self.seek_screened(hunter, screened, task)?;
        } else {
            return self.seek_plainly(hunter, task, 0);
        }
        let mut next = 0;
        while let Some(first) = (next..task.rows.len()).find(|&i| hunter.seekers[i].gave_up()) {
            // A pass over the data costs as much as a few dozen queries, so it bridges such gaps.
            let is_near = |last: usize| (last + 1..task.rows.len().min(last + 32)).rev();
            let mut last = first;
            while let Some(further) = is_near(last).find(|&i| hunter.seekers[i].gave_up()) {
                last = further;
            }
            next = last + 1;
            let rows = task.rows.start + first..task.rows.start + next;
            self.seek_plainly(hunter, &Task { rows, columns: task.columns.clone() }, first)?;
        }
        Ok(())
    }

    pub(super) fn gauge(&self) -> Gauge {
        let never_negative = self.job.plan.formula.is_never_negative();
        let squares = self.job.plan.squared.then(|| T::max_value().cast::<f64>() / 2.0);
        Gauge { slack: self.job.plan.slack, quantised: None, squares, never_negative, rising: true }
    }

    /// How many pairs among so many `rows` a query may measure in vain, before the plain route
    /// would be quicker.
    fn patience(&self, rows: usize) -> usize {
        4 * self.goal.count().unwrap_or(4) + rows / KEYS_PER_MEASURE
    }

    fn seek_descending(
        &self,
        hunter: &mut Hunter<'_, T>,
        descent: &Descent<T>,
        task: &Task,
    ) -> Result<()> {
        let (Job { cx, sweep, plan, .. }, Hunter { careful, seekers, .. }) = (&self.job, hunter);
        let kernel = plan.kernel.as_deref().expect("a tree is built only for a kernel");
        let (mut spare, mut buffer) =
            (cx.recycled(sweep.x.spare())?, cx.recycled(sweep.x.room(task.rows.len()))?);
        let queries = sweep.x.rows(cx.simd(), task.rows.clone(), &mut spare, &mut buffer);
        for (i, seeker) in task.rows.clone().zip(seekers) {
            seeker.start(Gauge { rising: false, ..self.gauge() }, self.patience(sweep.y.len()))?;
            let (query, skipped) =
                (queries.row(i - task.rows.start), self.leave_one_out.then_some(i));
            descent.seek((cx.simd(), kernel), query, skipped, seeker, &mut |entries| {
                self.measure(careful, i, entries)
            })?;
        }
        Ok(())
    }

    /// Seeks by the plan's own values, with the seekers from `first`.
    fn seek_plainly(&self, hunter: &mut Hunter<'_, T>, task: &Task, first: usize) -> Result<()> {
        let Hunter { plain, careful, seekers, .. } = hunter;
        let (Job { cx, sweep, plan, x, .. }, metric) = (&self.job, self.job.plan.formula.metric);
        let worker = match plain {
            Some(worker) => worker,
            None => plain.insert(sweep.worker(cx, seekers.len(), true)?),
        };
        let seekers = &mut seekers[first..first + task.rows.len()];
        let mut row = cx.recycled(if self.magnitude > 0.0 { plan.formula.width } else { 0 })?;
        for (i, seeker) in task.rows.clone().zip(seekers.iter_mut()) {
            let mut gauge = self.gauge();
            if let Some(slack) = gauge.slack.as_mut().filter(|_| self.magnitude > 0.0) {
                x.table.read(cx.simd(), i, &mut row);
                let own = magnitude(metric, &mut row);
                let terms = if metric == Metric::InnerProduct {
                    own * self.magnitude
                } else {
                    own + self.magnitude
                };
                slack.absolute += 2.0 * slack.relative * terms.max(0.0);
            }
            seeker.start(gauge, usize::MAX)?;
        }
        let compute = |piece: &Piece<'_, T>, out: &mut [&mut [T]]| self.job.compute(piece, out);
        sweep.tiles(cx, worker, task, &compute, &mut |tile| {
            if self.sign < 0.0 {
                dispatch!(cx.simd(), _ => tile.values.iter_mut().for_each(#[inline(always)] |key| *key = -*key));
            }
            self.scan(&mut seekers[tile.rows.start - task.rows.start..], careful, tile)
        })?;
        self.finish(task.rows.clone(), seekers, careful)
    }

    fn seek_screened(
        &self,
        hunter: &mut Hunter<'_, T>,
        screened: &Screened<'_, T>,
        task: &Task,
    ) -> Result<()> {
        let (Hunter { screened: worker, careful, seekers, .. }, cx) = (hunter, self.job.cx);
        let worker = match worker {
            Some(worker) => worker,
            none => none.insert(screened.sweep.worker(cx, seekers.len(), true)?),
        };
        let seekers = &mut seekers[..task.rows.len()];

        let mut scratch = screened.queries.scratch(cx)?;
        for (i, seeker) in task.rows.clone().zip(seekers.iter_mut()) {
            let quantised = screened.queries.gauge(cx.simd(), i, &mut scratch);
            seeker.start(Gauge { quantised, squares: None, ..self.gauge() }, self.patience(0))?;
            if quantised.is_none() {
                seeker.give_up();
            }
        }
        let kernel = Tiled::new(Keys, None);
        let compute = |piece: &Piece<'_, f32>, out: &mut [&mut [f32]]| {
            kernel.run(cx.simd(), piece.x, piece.y, out);
            Ok(())
        };
        // The data comes in stretches, so that a screen that is too coarse for it is soon dropped.
        let mut left = task.columns.start;
        while left < task.columns.end {
            if seekers.iter().filter(|seeker| seeker.gave_up()).count() * 2 > seekers.len() {
                seekers.iter_mut().for_each(Seeker::give_up);
                return Ok(());
            }
            let columns =
                left..task.columns.end.min(left + (left - task.columns.start).max(FIRST_STRETCH));
            left = columns.end;
            seekers.iter_mut().for_each(|seeker| seeker.allow(columns.len() / KEYS_PER_MEASURE));
            let stretch = Task { rows: task.rows.clone(), columns };
            screened.sweep.tiles(cx, worker, &stretch, &compute, &mut |tile| {
                self.scan(&mut seekers[tile.rows.start - task.rows.start..], careful, tile)
            })?;
        }
        self.finish(task.rows.clone(), seekers, careful)
    }

    /// Feeds each row of `tile` to its seeker.
    fn scan<K: Float>(
        &self,
        seekers: &mut [Seeker],
        careful: &mut Careful<'_>,
        tile: Tile<'_, K>,
    ) -> Result<()> {
        let Tile { rows, columns, values, stride } = tile;
        for ((i, keys), seeker) in rows.zip(values.chunks_exact_mut(stride)).zip(seekers) {
            keys[columns.len()..].fill(K::nan());
            if let (Some(repeats), Goal::Nearest(k)) = (self.repeats, self.goal) {
                repeats.hide(self.job.cx.simd(), keys, columns.start, k);
            }
            if self.leave_one_out && columns.contains(&i) {
                keys[i - columns.start] = K::nan();
            }
            let measure = &mut |entries: &mut [Entry]| self.measure(careful, i, entries);
            seeker.scan(keys, columns.start, measure)?;
        }
        Ok(())
    }

    fn finish(
        &self,
        rows: Range<usize>,
        seekers: &mut [Seeker],
        careful: &mut Careful<'_>,
    ) -> Result<()> {
        rows.zip(seekers).try_for_each(|(i, seeker)| {
            seeker.finish(&mut |entries| self.measure(careful, i, entries))
        })
    }

    fn measure(&self, careful: &mut Careful<'_>, i: usize, entries: &mut [Entry]) -> Result<()> {
        careful.measure(i..i + 1, entries)?;
        entries
            .iter_mut()
            .for_each(|entry| entry.0 = self.sign * entry.0.cast::<T>().cast::<f64>());
        Ok(())
    }
}

/// A size of `row` that bounds the terms of a metric whose terms cancel. Overwrites the row.
pub(super) fn magnitude(metric: Metric, row: &mut [f64]) -> f64 {
    let square = fused::squared_length(row);
    if metric == Metric::InnerProduct && SAFE.contains(&square) {
        return square.sqrt();
    }
    // A row with such values has no finite distance, except where they do not count.
    row.iter_mut().for_each(|value| *value = if value.is_finite() { value.abs() } else { 0.0 });
    let unit = largest(row).max(f64::MIN_POSITIVE);
    if metric != Metric::InnerProduct {
        return total(row);
    }
    let scale = unit.recip();
    row.iter_mut().for_each(|value| *value = (*value * scale).powi(2));
    total(row).sqrt() * unit
}

/// The largest [`magnitude`] among the rows of `data`, or 0 for a metric that needs none.
pub(super) fn largest_magnitude<T: Float>(
    cx: &Cx<'_>,
    metric: Metric,
    data: &Table<'_, T>,
) -> Result<f64> {
    if !matches!(metric, Metric::InnerProduct | Metric::KlDivergence) || data.width() == 0 {
        return Ok(0.0);
    }
    let (level, step) = (cx.simd(), ((1 << 17) / data.width().max(1)).max(1));
    let largest = cx.map_chunks(data.len().div_ceil(step), |chunk| {
        let range = chunk * step..data.len().min((chunk + 1) * step);
        let (mut wide, mut buffer) =
            (cx.recycled(data.width())?, cx.recycled(data.room(range.len()))?);
        let rows = data.rows(level, range.clone(), &mut [], &mut buffer);
        let mut careful = |j| {
            data.widened().read(level, j, &mut wide);
            magnitude(metric, &mut wide)
        };
        if metric != Metric::InnerProduct {
            return Ok(range.map(careful).fold(0.0, f64::max));
        }
        Ok(dispatch!(level, simd => largest_length(simd, rows, &mut |at| careful(range.start + at))))
    })?;
    Ok(largest.into_iter().fold(0.0, f64::max))
}
