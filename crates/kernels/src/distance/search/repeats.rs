//! Rows that repeat earlier ones. Ties go to the lowest index, so a row with enough copies before
//! it is nobody's neighbour, and need not be measured to show that.

use std::collections::HashMap;

use bytemuck::cast_slice;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use crate::pair::Table;
use crate::simd::{Float, Level, dispatch};

/// The fewest rows of data, and queries, that pay for counting. Fewer rows need this many pairs.
const WORTH_COUNTING: (usize, usize) = (2048, 32);
const MANY_PAIRS: usize = 1 << 19;
/// The rows that are sampled, and how many of them must repeat.
const SAMPLE: (usize, usize) = (96, 8);
/// The most distinct rows that are remembered.
const REMEMBERED: usize = 1 << 12;

/// For each row, how many copies of it are known to come before it.
pub(super) struct Repeats(Scratch<u16>);

impl Repeats {
    /// Counts the copies in the raw `data`, if a sample shows many and there are enough `queries`.
    pub(super) fn new<T: Float>(
        cx: &Cx<'_>,
        data: &Table<'_, T>,
        queries: Option<usize>,
    ) -> Result<Option<Self>> {
        let len = data.len();
        let count = queries.unwrap_or(usize::MAX);
        if count < WORTH_COUNTING.1
            || len < WORTH_COUNTING.0 && len.saturating_mul(count) < MANY_PAIRS
        {
            return Ok(None);
        }
        let (level, mut rooms) =
            (cx.simd(), [cx.recycled(data.room(1))?, cx.recycled(data.room(1))?]);
        let mut hash = |i: usize| digest(data.rows(level, i..i + 1, &mut [], &mut rooms[0]).row(0));
        // Each digest's first row, and how many like it have come.
        let mut seen: HashMap<u64, Option<(usize, u16)>> = HashMap::with_capacity(SAMPLE.0);
        // An irregular stride keeps the sample from falling in step with the data.
        let (sampled, stride) = (SAMPLE.0.min(len), (len / SAMPLE.0).max(1));
        seen.extend((0..sampled).map(|at| (hash(at * stride + at * at % 17 % stride), None)));
        if sampled - seen.len() < SAMPLE.1 {
            return Ok(None);
        }
        let (mut copies, [own, other]) = (cx.scratch::<u16>(len)?, &mut rooms);
        for (i, copies) in copies.iter_mut().enumerate() {
            cx.check()?;
            let row = data.rows(level, i..i + 1, &mut [], own).row(0);
            let known = match seen.len() < REMEMBERED {
                true => Some(seen.entry(digest(row)).or_default()),
                false => seen.get_mut(&digest(row)),
            };
            let Some((first, count)) = known.map(|known| known.get_or_insert((i, 0))) else {
                continue;
            };
            let original = data.rows(level, *first..*first + 1, &mut [], other).row(0);
            if cast_slice::<T, u8>(row) == cast_slice::<T, u8>(original) {
                *copies = std::mem::replace(count, count.saturating_add(1));
            }
        }
        Ok(Some(Self(copies)))
    }

    /// Whether `row` has `k` copies before it, and so is not among the `k` nearest of another table's row.
    pub(super) fn is_spare(&self, row: usize, k: usize) -> bool {
        usize::from(self.0[row]) >= k
    }

    /// Gives a key of NaN to those of the rows from `first` that cannot be among `k` nearest.
    pub(super) fn hide<K: Float>(&self, level: Level, keys: &mut [K], first: usize, k: usize) {
        // One of the copies may be the query itself.
        let most = u16::try_from(k).unwrap_or(u16::MAX);
        dispatch!(level, _ => for (key, &copies) in keys.iter_mut().zip(&self.0[first..]) {
            *key = if copies > most { K::nan() } else { *key };
        });
    }
}

/// A hash of a row's bits. Rows that collide are only left uncounted.
fn digest<T: Float>(row: &[T]) -> u64 {
    let (mut place, mut sum) = (0_u32, 0_u64);
    for &word in cast_slice::<T, u32>(row) {
        place = place.wrapping_add(0x9e37_79b9);
        let factors = [word ^ place, word.rotate_left(15).wrapping_add(place)];
        sum = sum.wrapping_add(u64::from(factors[0]) * u64::from(factors[1]));
    }
    sum
}
