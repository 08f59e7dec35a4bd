//! The few nearest of a few rows, for many queries: vectors run across the queries.
//!
//! Each lane keeps its `k + 1` least keys in order, so nothing is reduced across lanes. A query
//! whose last key is too close to the others to rule its row out gives up.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::gauge::Gauge;
use super::seeker::{Seeker, reserve};
use crate::Element;
use crate::distance::measure::{Careful, Entry};
use crate::distance::plan::Plan;
use crate::distance::repair::Job;
use crate::pair::{GROUP, Piece, STRIP, Table, Task, Tile, Worker};
use crate::simd::math::Floats;
use crate::simd::{Float, Select, Simd, SimdBase, dispatch};

/// The fewest queries that fill the vectors.
const LEAST_QUERIES: usize = 128;
/// The most neighbours, and the most rows of data times those, before a seeker is quicker.
const MOST_KEPT: (usize, usize) = (8, 2048);
/// The most values of data, which each thread holds at once.
const MOST_VALUES: usize = 1 << 19;

/// Whether this route suits the `k` nearest rows of the prepared `data`, for so many `queries`.
pub(super) fn suits<T: Float>(
    plan: &Plan<T>,
    queries: usize,
    data: &Table<'_, T>,
    k: usize,
) -> bool {
    // Exact keys tie often, and only the first place keeps its ties in order.
    let can_rank = plan.kernel.is_some() && (k == 1 || plan.slack.is_some());
    let is_small = k <= MOST_KEPT.0 && data.len() <= MOST_KEPT.1 / k;
    let fits = data.len().saturating_mul(data.width()) <= MOST_VALUES;
    can_rank && is_small && fits && plan.formula.is_never_negative() && queries >= LEAST_QUERIES
}

/// One thread's working memory.
pub(super) struct Across<T> {
    worker: Worker<T>,
    k: usize,
    /// The queries that each place has room for.
    room: usize,
    /// For each place, each query's key. Then the same for their rows.
    places: [Scratch<T>; 2],
    /// The first `k` places, measured.
    entries: Vec<Entry>,
}

impl<T: Float> Across<T> {
    /// For up to `band` queries at a time. The `flipped` job has them as its `y`.
    pub(super) fn new(cx: &Cx<'_>, flipped: &Job<'_, T>, band: usize, k: usize) -> Result<Self> {
        // Places a whole number of pages apart would evict each other.
        let (room, mut entries) = (band.next_multiple_of(GROUP) + 16, Vec::new());
        reserve(&mut entries, k * band)?;
        let worker = flipped.sweep.worker(cx, flipped.sweep.x.len(), true)?;
        let places = [cx.recycled((k + 1) * room)?, cx.recycled((k + 1) * room)?];
        Ok(Self { worker, k, room, places, entries })
    }

    /// Has the seeker of each query in `task` finish, or give up.
    pub(super) fn seek(
        &mut self,
        (flipped, careful): (&Job<'_, T>, &mut Careful<'_>),
        task: &Task,
        gauge: Gauge,
        seekers: &mut [Seeker],
    ) -> Result<()> {
        let (k, room, count, cx) = (self.k, self.room, task.rows.len(), flipped.cx);
        let Self { worker, places: [keys, rows], entries, .. } = self;
        keys.fill(T::infinity());
        rows.fill(T::zero());
        let pairs = Task { rows: task.columns.clone(), columns: task.rows.clone() };
        let compute = |piece: &Piece<'_, T>, out: &mut [&mut [T]]| flipped.compute(piece, out);
        flipped.sweep.tiles(cx, worker, &pairs, &compute, &mut |tile| {
            let at = tile.columns.start - task.rows.start;
            dispatch!(cx.simd(), simd => rank(simd, &tile, [&mut keys[at..], &mut rows[at..]], (k, room)));
            Ok(())
        })?;

        entries.clear();
        for (keys, rows) in keys.chunks(room).zip(rows.chunks(room)).take(k) {
            let (start, place) = (entries.len(), keys[..count].iter().zip(rows));
            entries.extend(place.map(|(key, row)| (key.cast::<f64>(), row.cast::<i32>() as usize)));
            if gauge.slack.is_some() {
                careful.measure(task.rows.clone(), &mut entries[start..])?;
            }
        }
        let (last, next) = keys[(k - 1) * room..].split_at(room);
        for (i, seeker) in seekers[..count].iter_mut().enumerate() {
            let nearest = (0..k).map(|place| entries[place * count + i]);
            let farthest =
                seeker.conclude(nearest.map(|(one, row)| (one.cast::<T>().cast(), row)))?;
            let beyond = next[i].cast::<f64>().min(T::max_value().cast());
            if last[i] == T::infinity() || gauge.slack.is_some() && gauge.reach(farthest) >= beyond
            {
                seeker.give_up();
            }
        }
        Ok(())
    }
}

/// Sinks each key of `tile` to its place among its column's least. Ties for the first go to the
/// earlier row.
#[inline(always)]
fn rank<S: Simd, T: Float>(
    simd: S,
    tile: &Tile<'_, T>,
    [keys, rows]: [&mut [T]; 2],
    (k, room): (usize, usize),
) {
    let (lanes, never) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::infinity()));
    let (values, stride, height) = (&*tile.values, tile.stride, tile.rows.len());
    let mut numbers = [never; STRIP];
    for (row, number) in (tile.rows.start as i32..).zip(&mut numbers) {
        *number = SimdBase::splat(simd, row.cast());
    }
    for at in (0..tile.columns.len()).step_by(lanes) {
        let (mut sinking, mut of) = ([never; STRIP], numbers);
        for i in 0..STRIP {
            if i < height {
                // NaN becomes infinity.
                sinking[i] =
                    never.at_most(SimdBase::from_slice(simd, &values[i * stride + at..][..lanes]));
            }
        }
        for place in 0..k {
            let cells =
                [&mut keys[place * room + at..][..lanes], &mut rows[place * room + at..][..lanes]];
            let mut key = T::Vector::<S>::from_slice(simd, cells[0]);
            let mut row = T::Vector::<S>::from_slice(simd, cells[1]);
            for i in 0..STRIP {
                let wins = sinking[i].simd_lt(key);
                (row, of[i]) = (wins.select(of[i], row), wins.select(row, of[i]));
                (key, sinking[i]) = (key.min(sinking[i]), key.max(sinking[i]));
            }
            key.store_slice(cells[0]);
            row.store_slice(cells[1]);
        }
        let cells = &mut keys[k * room + at..][..lanes];
        let mut next = T::Vector::<S>::from_slice(simd, cells);
        for key in sinking {
            next = next.min(key);
        }
        next.store_slice(cells);
    }
}
