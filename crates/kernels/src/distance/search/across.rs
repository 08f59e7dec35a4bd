//! The nearest of a few rows, for many queries: vectors run across the queries.
//!
//! Each lane keeps its least keys in order, so nothing is reduced across lanes. A key holds its row
//! in its last bits, and a few spare places hold the rows that are then too close to rule out. A
//! query that has more of those is left to a seeker.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Result, Scratch};

use super::hunt::Hunt;
use super::seeker::reserve;
use crate::distance::measure::{Careful, Entry};
use crate::distance::plan::Plan;
use crate::distance::repair::Job;
use crate::layout::pieces;
use crate::pair::{GROUP, MAX_LANES, NANOSECOND, Piece, STRIP, Table, Task, Tile};
use crate::simd::math::Floats;
use crate::simd::{Bytes, Float, Select, Simd, SimdBase, SimdFloat, SimdInt, dispatch};
use crate::{Element, effort};

/// The fewest queries that fill enough of a vector.
const LEAST_QUERIES: usize = 6;
/// The most rows of data, whose numbers take bits from the keys.
const MOST_ROWS: usize = 8192;
/// The most values of data, which each thread holds at once.
const MOST_VALUES: usize = 1 << 19;
/// The bytes of keys that sink past a place in the time that a seeker takes for a query, and for
/// each of its neighbours.
const SEEKER_COST: (usize, usize) = (1 << 17, 1 << 13);
/// The bytes of places that stay in the first-level cache.
const CACHED: usize = 16 << 10;
/// About how many neighbours are measured at a time.
const MEASURED: usize = 256;
/// What a neighbour costs beyond its coordinates, in multiply-adds of `f32`.
const NEIGHBOUR_COST: usize = 1024;

/// The places that each query has for its `k` nearest of `len` rows.
fn places<T>(k: usize, len: usize) -> usize {
    // In `f32`, few bits are left to tell the keys apart.
    len.min(k + if size_of::<T>() == 4 { 2 + k / 16 + len / 4096 } else { 1 + k / 8 })
}

/// Whether this route suits the `k` nearest rows of the prepared `data`, for so many `queries`.
pub(super) fn suits<T: Float>(
    plan: &Plan<T>,
    queries: usize,
    data: &Table<'_, T>,
    k: usize,
) -> bool {
    // Exact keys tie often, and can spare no bits: only their first place is kept.
    let can_rank = plan.kernel.is_some() && (k == 1 || plan.slack.is_some());
    let len = data.len();
    let fits = len <= MOST_ROWS && len.saturating_mul(data.width()) <= MOST_VALUES;
    let is_quick = || {
        // Idle lanes cost as much as busy ones.
        let sinking = (len * places::<T>(k, len) + len * data.width() / 4) * size_of::<T>();
        let (idle, seeking) = (64 / size_of::<T>() / queries, SEEKER_COST.0 + k * SEEKER_COST.1);
        sinking * idle.max(1) <= seeking
    };
    can_rank && fits && plan.formula.is_never_negative() && queries >= LEAST_QUERIES && is_quick()
}

/// Fills a row of `distances` and of `indices` with each query's `k` nearest.
///
/// The `flipped` job has the queries as its `y`.
pub(super) fn nearest<T: Float>(
    hunt: &Hunt<'_, T>,
    flipped: &Job<'_, T>,
    k: usize,
    (distances, indices): (&mut [T], &mut [i64]),
) -> Result<()> {
    let (cx, len, queries) = (flipped.cx, flipped.sweep.x.len(), flipped.sweep.y.len());
    let is_exact = flipped.plan.slack.is_none();
    let places = if is_exact { 2 } else { places::<T>(k, len) };
    let sweep = &flipped.sweep.with_block_at_most(CACHED / size_of::<T>() / places.max(16));
    let pair_cost = sweep.pair_cost();
    let cost =
        len * (pair_cost + places * size_of::<T>() / 4) + k * (NEIGHBOUR_COST + 4 * pair_cost);
    let tasks = effort::tasks(cost.saturating_mul(queries) / NANOSECOND).min(8 * cx.threads());
    let unit =
        if queries > GROUP * (2 * tasks).min(tasks + 8) { GROUP } else { 64 / size_of::<T>() };
    let band = queries.div_ceil(tasks).next_multiple_of(unit);
    let state = || {
        let words = cx.recycled(places * sweep.block().min(band).next_multiple_of(MAX_LANES))?;
        let (careful, mut entries) = (hunt.job.careful()?, Vec::new());
        reserve(&mut entries, (band * k).min(MEASURED.max(k)) + places)?;
        let row_mask = len.next_power_of_two() as u64 - 1;
        let lanes = Lanes { hunt, careful, words, entries, k, places, row_mask, is_exact };
        Ok((lanes, sweep.worker(cx, len, true)?, None, false))
    };
    let compute = |piece: &Piece<'_, T>, out: &mut [&mut [T]]| flipped.compute(piece, out);
    let bands = distances.chunks_mut(band * k).zip(indices.chunks_mut(band * k)).enumerate();
    cx.for_each_with(bands, state, |(lanes, worker, hunter, is_tied), (number, out)| {
        let ((distances, indices), first) = (out, number * band);
        let columns = first..first + indices.len() / k;
        // The queries that are left to seekers, in runs.
        let mut left: Vec<Range<usize>> = Vec::new();
        if *is_tied {
            left.push(columns.clone());
        } else {
            let task = Task { rows: 0..len, columns: columns.clone() };
            sweep.tiles(cx, worker, &task, &compute, &mut |tile| {
                lanes.rank(&tile);
                if tile.rows.end < len {
                    return Ok(());
                }
                let at = (tile.columns.start - first) * k;
                lanes.conclude(tile.columns, (&mut distances[at..], &mut indices[at..]), &mut left)
            })?;
            *is_tied = 2 * left.iter().map(Range::len).sum::<usize>() > columns.len();
        }
        left.into_iter().try_for_each(|run| {
            let at = (run.start - first) * k;
            hunt.answer_plainly(hunter, run, (&mut distances[at..], &mut indices[at..]))
        })
    })
}

/// One thread's ranking of a block of queries.
struct Lanes<'a, T> {
    hunt: &'a Hunt<'a, T>,
    careful: Careful<'a>,
    /// For each [`MAX_LANES`] queries, their keys at each place. Exact keys have their rows as a
    /// second place.
    words: Scratch<T>,
    entries: Vec<Entry>,
    k: usize,
    places: usize,
    row_mask: u64,
    is_exact: bool,
}

impl<T: Float> Lanes<'_, T> {
    fn rank(&mut self, tile: &Tile<'_, T>) {
        let (places, row_mask, is_exact) = (self.places, self.row_mask, self.is_exact);
        let words = &mut self.words[..tile.columns.len().next_multiple_of(MAX_LANES) * places];
        let counts = |row| !self.hunt.repeats.is_some_and(|repeats| repeats.is_spare(row, self.k));
        let counted = tile.rows.clone().rfold(0, |bits, row| bits << 1 | u32::from(counts(row)));
        dispatch!(self.hunt.job.cx.simd(), simd => rank(simd, (tile, counted), words, places, row_mask, is_exact));
    }

    /// Writes the neighbours of the ranked `queries`, or adds those that it cannot to `left`.
    fn conclude(
        &mut self,
        queries: Range<usize>,
        (distances, indices): (&mut [T], &mut [i64]),
        left: &mut Vec<Range<usize>>,
    ) -> Result<()> {
        let Self { hunt, careful, words, entries, .. } = self;
        let (k, places, row_mask, words) = (self.k, self.places, self.row_mask, &words[..]);
        let (gauge, len) = (hunt.gauge(), hunt.job.sweep.y.len());
        let first = queries.start;
        let own = move |i: usize| {
            let (group, lane) = ((i - first) / MAX_LANES, (i - first) % MAX_LANES);
            let words = words[group * places * MAX_LANES..].as_chunks::<MAX_LANES>().0;
            let words = &words[..places];
            move |place: usize| words[place][lane]
        };
        // The least that the key can have been, and its row.
        let split =
            move |word: T| (of_bits::<T>(bits(word) & !row_mask), (bits(word) & row_mask) as usize);
        let never = split(T::max_value()).0;
        let mut give_up = |i: usize| match left.last_mut() {
            // A pass over the data costs as much as several queries, so it bridges such gaps.
            Some(run) if i < run.end + 4 => run.end = i + 1,
            _ => left.push(i..i + 1),
        };
        if self.is_exact {
            for (i, (distance, index)) in queries.clone().zip(distances.iter_mut().zip(indices)) {
                (*distance, *index) = (own(i)(0), bits(own(i)(1)) as i64);
                if *distance == T::max_value() {
                    give_up(i);
                }
            }
            return Ok(());
        }
        let mut rows = distances.chunks_exact_mut(k).zip(indices.chunks_exact_mut(k));
        for some in pieces(queries.clone(), (MEASURED / k).max(1)) {
            entries.resize(some.len() * k + places - k, (0.0, 0));
            let (nearest, spare) = entries.split_at_mut(some.len() * k);
            for (i, nearest) in some.clone().zip(nearest.chunks_exact_mut(k)) {
                let word = own(i);
                for (place, entry) in nearest.iter_mut().enumerate() {
                    entry.1 = split(word(place)).1;
                }
            }
            careful.measure(some.clone(), nearest)?;
            for ((i, nearest), (distances, indices)) in
                some.zip(nearest.chunks_exact(k)).zip(&mut rows)
            {
                let word = own(i);
                if split(word(k - 1)).0 >= never {
                    give_up(i);
                    continue;
                }
                for (place, &entry) in nearest.iter().enumerate() {
                    insert((&mut distances[..=place], &mut indices[..=place]), entry);
                }
                let limit = gauge.reach(distances[k - 1].cast());
                let close = (k..places).take_while(|&at| split(word(at)).0.cast::<f64>() <= limit);
                let close = close.count();
                if k + close == places && places < len || distances[k - 1].is_nan() {
                    give_up(i);
                } else if close > 0 {
                    for (place, entry) in (k..).zip(&mut spare[..close]) {
                        entry.1 = split(word(place)).1;
                    }
                    careful.measure(i..i + 1, &mut spare[..close])?;
                    for &(distance, row) in &spare[..close] {
                        if (distance.cast::<T>(), row as i64) < (distances[k - 1], indices[k - 1]) {
                            insert((distances, indices), (distance, row));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// Replaces the last of some neighbours in order, and moves it to its place.
#[inline(always)]
fn insert<T: Float>((distances, indices): (&mut [T], &mut [i64]), (distance, row): Entry) {
    let (distance, row, mut at) = (distance.cast::<T>(), row as i64, distances.len() - 1);
    while at > 0
        && (distance < distances[at - 1])
            | (distance == distances[at - 1]) & (row < indices[at - 1])
    {
        (distances[at], indices[at]) = (distances[at - 1], indices[at - 1]);
        at -= 1;
    }
    (distances[at], indices[at]) = (distance, row);
}

#[inline(always)]
fn bits<T: Float>(word: T) -> u64 {
    if size_of::<T>() == 4 { bytemuck::cast::<T, u32>(word).into() } else { bytemuck::cast(word) }
}

#[inline(always)]
fn of_bits<T: Float>(bits: u64) -> T {
    if size_of::<T>() == 4 { bytemuck::cast(bits as u32) } else { bytemuck::cast(bits) }
}

/// The lesser and the greater of two finite words that are not negative.
#[inline(always)]
fn in_order<S: Simd, V: Floats<S>>(a: V, b: V) -> (V, V) {
    // They sort as integers too, for which there are more pipes where there is an instruction.
    if size_of::<V::Array>() < if V::SINGLE { 32 } else { 64 } {
        return (a.min(b), a.max(b));
    }
    let (a, b) = (a.bitcast::<V::Bits>().cast_signed(), b.bitcast::<V::Bits>().cast_signed());
    (a.min(b).bitcast(), a.max(b).bitcast())
}

/// Sinks each key of `tile` to its place among its column's least. Ties go to the earlier row.
///
/// `counted` has a bit for each of its rows that can be a neighbour.
#[inline(always)]
fn rank<S: Simd, T: Float>(
    simd: S,
    (tile, counted): (&Tile<'_, T>, u32),
    words: &mut [T],
    places: usize,
    row_mask: u64,
    is_exact: bool,
) {
    let (lanes, never) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::max_value()));
    let (values, stride, height) = (&*tile.values, tile.stride, tile.rows.len());
    if tile.rows.start == 0 {
        words.fill(T::max_value());
    }
    let key_mask = T::Vector::<S>::splat(simd, of_bits(!row_mask)).abs().to_bits();
    let mut numbers = [never; STRIP];
    for (row, number) in (tile.rows.start as u64..).zip(&mut numbers) {
        *number = SimdBase::splat(simd, of_bits(row));
    }
    for at in (0..tile.columns.len()).step_by(lanes) {
        let words = &mut words[at / MAX_LANES * places * MAX_LANES..][..places * MAX_LANES];
        let mut lines = words.chunks_exact_mut(MAX_LANES);
        let mut sinking = [never; STRIP];
        for i in 0..STRIP {
            if counted >> i & 1 == 1 {
                // NaN becomes the largest number, as infinity does.
                let keys = SimdBase::from_slice(simd, &values[i * stride + at..][..lanes]);
                sinking[i] = never.at_most(keys);
            }
        }
        let lane = at % MAX_LANES / lanes * lanes;
        if is_exact && let (Some(keys), Some(rows)) = (lines.next(), lines.next()) {
            let (keys, rows) = (&mut keys[lane..][..lanes], &mut rows[lane..][..lanes]);
            let mut key = T::Vector::<S>::from_slice(simd, keys);
            let mut row = T::Vector::<S>::from_slice(simd, rows);
            for i in 0..STRIP {
                (row, key) = (sinking[i].simd_lt(key).select(numbers[i], row), key.min(sinking[i]));
            }
            key.store_slice(keys);
            row.store_slice(rows);
            continue;
        }
        for i in 0..STRIP {
            if i < height {
                sinking[i] = (sinking[i].to_bits() & key_mask | numbers[i].to_bits()).bitcast();
            }
        }
        for line in lines.take(tile.rows.end) {
            let cells = &mut line[lane..][..lanes];
            let mut word = T::Vector::<S>::from_slice(simd, cells);
            for sinking in &mut sinking {
                (word, *sinking) = in_order(word, *sinking);
            }
            word.store_slice(cells);
        }
    }
}
