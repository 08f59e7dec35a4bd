//! Picks a way to select by the lanes' length, and runs the two that copy their lanes.

use std::hint::select_unpredictable;
use std::ops::Range;

use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result};

use super::key::{Coding, Key, Keys, load};
use super::lanes::{Bits, Lanes};
use super::method::{Position, Request, STRETCH, Targets};
use super::network::{TILE_BYTES, leaf_len, sort_columns, tile_len};
use super::place::place;
use super::results::{Batch, Format, Results};
use crate::layout::pieces;
use crate::simd::*;

/// The longest lane that is sorted by a network, side by side with its neighbours.
const LONGEST_COLUMN: usize = 192;
/// Bytes in a tile of rows, which stays in the second-level cache.
pub const ROW_TILE: usize = 128 << 10;
/// The most keys of a whole array that are kept on the stack.
const STACKED: usize = 2048;
/// Values in a task of short lanes.
pub const TASK: usize = 1 << 15;

/// Unweighted quantiles of every lane. Results are written lane by lane.
pub struct Job<'a, K> {
    pub cx: &'a Cx<'a>,
    pub lanes: Lanes<'a, K>,
    /// Values in each lane.
    pub len: usize,
    pub request: Request<'a>,
    pub format: Format,
}

/// Splits `out` into tasks of `lanes` lanes, whose results take `lane_bytes` each.
pub fn tasks(
    out: &mut [u8],
    lanes: usize,
    lane_bytes: usize,
) -> impl ExactSizeIterator<Item = (Range<usize>, &mut [u8])> {
    let chunks = out.chunks_mut(lanes.saturating_mul(lane_bytes)).enumerate();
    chunks.map(move |(task, out)| (task * lanes..task * lanes + out.len() / lane_bytes, out))
}

/// Whether `count` lanes of `len` values are sorted sooner side by side than one by one.
fn suits_columns<K: Key>(count: usize, len: usize) -> bool {
    let bands = len.div_ceil(8);
    let steps = || bands * (2 * bands.next_power_of_two().ilog2() as usize + 1);
    // Both sides are about the nanoseconds taken.
    len <= LONGEST_COLUMN && (count >= K::LINE || 16 * steps() <= count * (60 + len))
}

impl<K: Key> Job<'_, K> {
    pub fn run(&self, out: &mut [u8]) -> Result<()> {
        let count = self.lanes.kept.count();
        if suits_columns::<K>(count, self.len) {
            self.by_columns(out)
        } else if self.suits_brackets() {
            self.by_brackets(out)
        } else {
            self.by_whole_lanes(0, out)
        }
    }

    /// Writes the results of the lanes from `first`, by a way that looks at no sample.
    pub fn by_whole_lanes(&self, first: usize, out: &mut [u8]) -> Result<()> {
        // The threads' copies together take no more than the input does, or else a tile each.
        let count = out.len() / self.lane_bytes();
        let (mut group, threads) = (self.row_group().min(count), self.cx.threads());
        let affordable = count / (size_of::<K>() / self.lanes.bits.stored());
        if group * threads.min(count.div_ceil(group)) > affordable {
            group = group.min((affordable / threads).max(ROW_TILE / size_of::<K>() / self.len));
        }
        match self.countable() {
            Some(coarse) if group < 2 || !self.lanes.are_interleaved() => {
                self.by_counts(coarse, first, out)
            }
            _ => self.by_rows(group.max(1), first, out),
        }
    }

    pub fn lane_bytes(&self) -> usize {
        self.request.q.len() * self.format.size
    }

    pub fn results<'o>(&self, out: &'o mut [u8], batch: &'o mut Batch<K>) -> Results<'o, K> {
        Results::new(self.lanes.level, self.lanes.bits.coding, self.format, out, batch)
    }

    /// How many lanes to read at once as rows.
    pub fn row_group(&self) -> usize {
        let fitting = ROW_TILE / size_of::<K>() / self.len;
        let group = match self.lanes.are_interleaved() {
            true => (fitting / K::LINE).clamp(2, 4) * K::LINE,
            false => (fitting / 8).max(1),
        };
        group.min(self.lanes.kept.count())
    }

    /// A whole number of groups that is worth a task.
    pub fn task_lanes(&self, group: usize) -> usize {
        (TASK / (self.len + self.request.q.len()) / group).max(1) * group
    }

    fn by_columns(&self, out: &mut [u8]) -> Result<()> {
        let (cx, len) = (self.cx, self.len);
        let group = (tile_len::<K>() / K::LINE / (len + 1)).min(32) * K::LINE;
        let select = |lanes: Range<usize>, out: &mut [u8]| {
            let (mut tile, mut batch) =
                (Room::<u8, { TILE_BYTES + 64 }>::default(), Batch::default());
            let tile = bytemuck::cast_slice_mut(tile.stale());
            let mut targets = Targets::new(cx, self.request, len)?;
            let mut results = self.results(out, &mut batch);
            for lanes in pieces(lanes, group) {
                self.select_columns(lanes, tile, &mut targets, &mut results)?;
            }
            results.flush();
            Ok(())
        };
        match self.lanes.kept.count() {
            count if count <= group && self.request.q.len() < len => select(0..count, out),
            _ => cx
                .for_each(tasks(out, self.task_lanes(group), self.lane_bytes()), |(lanes, out)| {
                    select(lanes, out)
                }),
        }
    }

    fn select_columns(
        &self,
        lanes: Range<usize>,
        tile: &mut [K],
        targets: &mut Targets<'_>,
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let (level, coding, len) = (self.lanes.level, self.lanes.bits.coding, self.len);
        let (count, width) = (lanes.len(), lanes.len().next_multiple_of(K::LINE));
        self.lanes.read_columns(lanes, tile, width);
        if count < width {
            tile.chunks_mut(width).take(len).for_each(|row| row[count..].fill(K::default()));
        }
        let has_nan = coding.encode_all(level, &mut tile[..len * width]) > 0;
        if !has_nan && self.request.q.len() == 1 {
            targets.aim(self.cx, len)?;
            for at in targets.positions() {
                sort_columns(level, tile, len, width, at.low..at.high() + 1);
                let row = |rank: usize| &tile[rank * width..][..count];
                results.extend(row(at.low), row(at.high()), at.fraction);
            }
            return Ok(());
        }
        sort_columns(level, tile, len, width, 0..len);
        // The row of padding has done its work, and now holds each column's count of NaNs.
        let (tile, nans) = tile[..(len + 1) * width].split_at_mut(len * width);
        dispatch!(level, simd => count_above(simd, tile, coding.top, nans));
        if self.request.q.len() == 1 && count > 2 * len {
            return self.one_of_each_column(tile, &nans[..count], targets, results);
        }
        for (column, &nans) in nans[..count].iter().enumerate() {
            if self.request.q.len() > TASK {
                self.cx.check()?;
            }
            match self.request.ranked(len, nans.into() as usize) {
                0 => results.push_nans(self.request.q.len()),
                ranked => {
                    targets.aim(self.cx, ranked)?;
                    results.gather(&tile[column..], width, targets.positions());
                }
            }
        }
        Ok(())
    }

    /// Adds the one result of each of many sorted columns, with no branch on how many `nans` it has.
    fn one_of_each_column(
        &self,
        tile: &[K],
        nans: &[K],
        targets: &mut Targets<'_>,
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let (len, mut room) = (self.len, Room::<Position, { LONGEST_COLUMN + 1 }>::default());
        let (positions, width) = (&mut room.stale()[..=len], tile.len() / len);
        for (nans, at) in positions.iter_mut().enumerate() {
            *at = match self.request.ranked(len, nans) {
                // The last key is then a NaN.
                0 => Position { low: len - 1, fraction: 0.0 },
                ranked => targets.aim(self.cx, ranked).map(|()| targets.positions()[0])?,
            };
        }
        let Coding { top, nan, .. } = self.lanes.bits.coding;
        results.add_each(nans.iter().enumerate().map(|(column, &nans)| {
            let at = positions[nans.into() as usize];
            let (low, high) = (tile[at.low * width + column], tile[at.high() * width + column]);
            (select_unpredictable(low > top, nan, low), high, at.fraction)
        }));
        Ok(())
    }

    fn by_rows(&self, group: usize, first: usize, out: &mut [u8]) -> Result<()> {
        let (cx, keys) = (self.cx, self.len.next_multiple_of(K::LINE).saturating_mul(group));
        cx.for_each_with(
            tasks(out, self.task_lanes(group), self.lane_bytes()),
            || Ok((cx.recycled(keys)?, Targets::new(cx, self.request, self.len)?)),
            |(tile, targets), (lanes, out)| {
                let mut batch = Batch::default();
                let mut results = self.results(out, &mut batch);
                for lanes in pieces(first + lanes.start..first + lanes.end, group) {
                    self.select_rows(lanes, tile, targets, &mut results)?;
                }
                results.flush();
                Ok(())
            },
        )
    }

    /// Copies whole lanes as keys, and selects in each.
    fn select_rows(
        &self,
        lanes: Range<usize>,
        tile: &mut [K],
        targets: &mut Targets<'_>,
        results: &mut Results<'_, K>,
    ) -> Result<()> {
        let (cx, len, pitch) = (self.cx, self.len, self.len.next_multiple_of(K::LINE));
        let encode = |keys: &mut [K]| self.lanes.bits.coding.encode_all(self.lanes.level, keys);
        if lanes.len() == 1 && len > STRETCH {
            let mut nans = vec![0; len.div_ceil(STRETCH)];
            let chunks = tile[..len].chunks_mut(STRETCH).zip(&mut nans).enumerate();
            cx.for_each(chunks, |(chunk, (keys, nans))| {
                let elements = chunk * STRETCH..chunk * STRETCH + keys.len();
                self.lanes.read_rows(lanes.clone(), elements, keys, pitch);
                *nans = encode(keys);
                Ok(())
            })?;
            let ranked = self.request.ranked(len, nans.iter().sum());
            return select_row(cx, &mut tile[..len], ranked, targets, results);
        }
        for elements in pieces(0..len, STRETCH / 8) {
            if elements.start > 0 {
                cx.check()?;
            }
            self.lanes.read_rows(
                lanes.clone(),
                elements.clone(),
                &mut tile[elements.start..],
                pitch,
            );
        }
        for row in tile.chunks_mut(pitch).take(lanes.len()) {
            let nans = row[..len].chunks_mut(STRETCH).map(encode).sum();
            select_row(cx, &mut row[..len], self.request.ranked(len, nans), targets, results)?;
        }
        Ok(())
    }
}

/// Selects among a lane's keys, of which `ranked` count.
#[inline]
fn select_row<K: Key>(
    cx: &Cx<'_>,
    keys: &mut [K],
    ranked: usize,
    targets: &mut Targets<'_>,
    results: &mut Results<'_, K>,
) -> Result<()> {
    if ranked == 0 {
        results.push_nans(targets.positions().len());
        return Ok(());
    }
    targets.aim(cx, ranked)?;
    place(cx, keys, targets.wanted(cx)?)?;
    for positions in targets.positions().chunks(STRETCH) {
        if positions.len() == STRETCH {
            cx.check()?;
        }
        results.gather(keys, 1, positions);
    }
    Ok(())
}

/// Selects among all the elements of a short array, with none of a [`Job`]'s planning.
pub fn select_whole<K: Key>(
    cx: &Cx<'_>,
    bits: &Bits<'_, K>,
    request: Request<'_>,
    format: Format,
    out: &mut [u8],
) -> Result<()> {
    let (level, len) = (cx.simd(), bits.source.layout().len());
    let (mut room, mut longer, mut batch) = (Room::<K, STACKED>::default(), None, Batch::default());
    // Padding with the highest key spares the sort a copy, and the encoding a scalar tail.
    let padded = len.next_multiple_of(K::LINE).max(leaf_len::<K>(level));
    let keys = match room.stale().get_mut(..padded) {
        Some(keys) => keys,
        None => &mut longer.insert(cx.recycled(padded)?)[..],
    };
    let (lines, whole) = (len.next_multiple_of(K::LINE), len / K::LINE * K::LINE);
    keys[whole..lines].fill(bits.coding.decode(K::HIGHEST));
    keys[lines..].fill(K::HIGHEST);
    let copy = bytemuck::cast_slice_mut(&mut keys[..len]);
    bits.source.untyped().gather_all(level, bits.source.layout().is_packed(), copy);
    let nans = bits.coding.encode_all(level, &mut keys[..lines]).saturating_sub(lines - len);
    let ranked = request.ranked(len, nans);
    let mut results = Results::new(level, bits.coding, format, out, &mut batch);
    select_row(cx, keys, ranked, &mut Targets::new(cx, request, len)?, &mut results)?;
    results.flush();
    Ok(())
}

/// Counts the keys above `limit` in each column of a tile as wide as `counts`.
#[inline(always)]
fn count_above<K: Key, S: Simd>(simd: S, tile: &[K], limit: K, counts: &mut [K]) {
    let (width, lanes) = (counts.len(), Keys::<K, S>::LEN);
    for (block, counts) in counts.chunks_exact_mut(lanes).enumerate() {
        let mut above = Counter::<K, S>::new(simd);
        for row in tile.chunks_exact(width) {
            above.add(load(simd, row, block * lanes).simd_gt(limit));
        }
        counts.copy_from_slice(above.lanes());
    }
}
