//! Weighted selection in a lane that there is no room to copy.
//!
//! One pass weighs each of many buckets of keys, which shows the buckets that hold wanted ranks.
//! Only those are copied, as many in a pass as fit. One that is too full by itself is split again.

use std::sync::{Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::method::STRETCH;
use super::partition::Weighted;
use super::place::{Wanted, place};
use crate::layout::pieces;

const BUCKETS: usize = 1 << 10;
/// Items read at a time.
const BLOCK: usize = 1 << 11;
const MOST_PARTS: usize = 32;

/// Fills some items from the one with this number.
pub type Read<'a> = dyn Fn(usize, &mut [Weighted]) -> Result<()> + Sync + 'a;

/// Gives `step` the number of each block's first item, and room for the block.
///
/// The lane is cut into parts by its length alone, and each has a state of its own.
pub fn scan<S: Send>(
    cx: &Cx<'_>,
    len: usize,
    start: impl Fn() -> Result<S> + Sync,
    step: impl Fn(&mut S, usize, &mut [Weighted]) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let part_len = len.div_ceil(MOST_PARTS).max(STRETCH);
    cx.map_chunks(len.div_ceil(part_len), |part| {
        let (mut state, mut items) = (start()?, cx.recycled(BLOCK)?);
        for block in pieces(part * part_len..len.min((part + 1) * part_len), BLOCK) {
            cx.check()?;
            step(&mut state, block.start, &mut items[..block.len()])?;
        }
        Ok(state)
    })
}

/// Replaces each of the ascending `ranks` among `items` with its key.
pub fn find_keys(cx: &Cx<'_>, items: &mut [Weighted], ranks: &mut [i64]) -> Result<()> {
    place(cx, items, Wanted::Ranks(ranks))?;
    let (mut ranks, mut taken) = (ranks.iter_mut().peekable(), 0);
    for items in items.chunks(STRETCH) {
        if ranks.peek().is_none() {
            break;
        }
        if items.len() == STRETCH {
            cx.check()?;
        }
        for item in items {
            taken += item.weight;
            while let Some(rank) = ranks.next_if(|rank| **rank < taken) {
                *rank = item.key;
            }
        }
    }
    Ok(())
}

/// What is known of some items.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Bucket {
    count: usize,
    weight: i64,
    lowest: i64,
    highest: i64,
}

impl Bucket {
    pub const EMPTY: Self = Self { count: 0, weight: 0, lowest: i64::MAX, highest: i64::MIN };

    #[inline(always)]
    pub fn of(&Weighted { key, weight }: &Weighted) -> Self {
        Self { count: 1, weight, lowest: key, highest: key }
    }

    #[inline(always)]
    pub fn and(self, more: Self) -> Self {
        Self {
            count: self.count + more.count,
            weight: self.weight.wrapping_add(more.weight),
            lowest: self.lowest.min(more.lowest),
            highest: self.highest.max(more.highest),
        }
    }

    fn is_tied(&self) -> bool {
        self.lowest == self.highest
    }

    /// The items that a copy takes. One stands for all that are tied.
    fn copied(&self) -> usize {
        if self.is_tied() { 1 } else { self.count }
    }
}

/// A lane that is read afresh for each pass.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub cx: &'a Cx<'a>,
    pub read: &'a Read<'a>,
    pub len: usize,
    /// The most items that may be copied at once.
    pub room: usize,
}

/// The items of a lane whose keys are within some bounds, in buckets of equal width.
pub struct Buckets<'a> {
    lane: Lane<'a>,
    lowest: i64,
    shift: u32,
    table: Scratch<Bucket>,
}

impl<'a> Buckets<'a> {
    /// Splits the keys from the lowest to the highest of `whole`.
    pub fn new(lane: Lane<'a>, whole: Bucket) -> Result<Self> {
        let (cx, lowest, span) = (lane.cx, whole.lowest, whole.highest.abs_diff(whole.lowest));
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(BUCKETS.ilog2());
        let empty = || {
            let mut table = cx.recycled(BUCKETS)?;
            table.fill(Bucket::EMPTY);
            Ok(table)
        };
        let mut tables = scan(cx, lane.len, empty, |table, first, items| {
            (lane.read)(first, items)?;
            for item in &*items {
                let offset = item.key.wrapping_sub(lowest).cast_unsigned();
                if offset <= span {
                    let bucket = &mut table[(offset >> shift) as usize];
                    *bucket = bucket.and(Bucket::of(item));
                }
            }
            Ok(())
        })?;
        let mut table = tables.pop().expect("a lane has items");
        for other in tables {
            table.iter_mut().zip(&*other).for_each(|(bucket, &more)| *bucket = bucket.and(more));
        }
        Ok(Self { lane, lowest, shift, table })
    }

    /// The ranks that the items take up.
    pub fn total(&self) -> i64 {
        self.table.iter().map(|bucket| bucket.weight).sum()
    }

    /// As [`find_keys`].
    pub fn find_keys(&self, ranks: &mut [i64]) -> Result<()> {
        // The ranks from `first` to `next` are in the batch, and are counted within it.
        let (mut batch, mut held) = (Vec::new(), (0, 0));
        let (mut first, mut next, mut before) = (0, 0, 0);
        for (number, &bucket) in self.table.iter().enumerate() {
            let end = next + ranks[next..].partition_point(|&rank| rank < before + bucket.weight);
            if end > next {
                if held.0 + bucket.copied() > self.lane.room {
                    self.find_in(&std::mem::take(&mut batch), &mut ranks[first..next])?;
                    (held, first) = ((0, 0), next);
                }
                ranks[next..end].iter_mut().for_each(|rank| *rank -= before - held.1);
                if bucket.copied() > self.lane.room {
                    Self::new(self.lane, bucket)?.find_keys(&mut ranks[next..end])?;
                    first = end;
                } else {
                    batch.push(number);
                    held = (held.0 + bucket.copied(), held.1 + bucket.weight);
                }
            }
            (next, before) = (end, before + bucket.weight);
        }
        self.find_in(&batch, &mut ranks[first..next])
    }

    /// Copies the buckets numbered `batch`, and finds `ranks` among their items.
    fn find_in(&self, batch: &[usize], ranks: &mut [i64]) -> Result<()> {
        let Lane { cx, read, len, .. } = self.lane;
        let buckets = || batch.iter().map(|&number| self.table[number]);
        let mut copy = cx.recycled(buckets().map(|bucket| bucket.copied()).sum())?;
        let (mut free, mut chosen) = (&mut copy[..], [None; BUCKETS + 1]);
        for (bucket, &number) in buckets().zip(batch) {
            if !bucket.is_tied() {
                chosen[number] = Some(bucket.highest);
            } else if let Some(item) = free.split_off_first_mut() {
                *item = Weighted { key: bucket.lowest, weight: bucket.weight };
            }
        }
        if !free.is_empty() {
            let free = Mutex::new(free);
            let collect = |(): &mut (), first, items: &mut [Weighted]| {
                read(first, items)?;
                let mut kept = 0;
                for at in 0..items.len() {
                    let item = items[at];
                    let number = item.key.wrapping_sub(self.lowest).cast_unsigned() >> self.shift;
                    let highest = chosen[number.min(BUCKETS as u64) as usize];
                    items[kept] = item;
                    kept += usize::from((self.lowest <= item.key) & (Some(item.key) <= highest));
                }
                let claimed =
                    free.lock().unwrap_or_else(PoisonError::into_inner).split_off_mut(..kept);
                claimed.into_iter().for_each(|room| room.copy_from_slice(&items[..kept]));
                Ok(())
            };
            scan(cx, len, || Ok(()), collect)?;
        }
        find_keys(cx, &mut copy, ranks)
    }
}
