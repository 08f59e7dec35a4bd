//! A few rows as a dense table of the columns that they use.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::{f64x8, mask64x8};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::fold::LANES;
use super::rows::Side;
use crate::distance::Metric;
use crate::pair::Table;
use crate::simd::{Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch};
use crate::sparse::Compressed;
use crate::{Layout, map};

/// The most rows.
const MOST_ROWS: usize = 256;
/// The most values in the table: of sparse rows, and of dense ones.
const MOST_VALUES: (usize, usize) = (1 << 18, 1 << 22);
/// The width that is always worth a slot for each column, and how much more each entry pays for.
const WORTH_MAPPING: (usize, usize) = (1 << 18, 64);
/// The values of dense rows that are worth a task.
const SHARED: usize = 1 << 16;
/// The most vectors that one running sum takes in.
const CHAIN: usize = 256;
/// Products of magnitudes between these, and of their differences, neither underflow nor overflow.
const TAME: [f64; 2] = [1e-100, 1e100];

/// What a row's own sum holds, and so what a shared column adds to a pair's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sum {
    /// `x²`, and `x y`.
    Products,
    /// The same, with the inverse length as each row's tag.
    Angles,
    /// `|x|`, and `|x - y| - |x| - |y|`.
    Gaps,
}

impl Sum {
    pub(super) fn of(metric: Metric) -> Option<Self> {
        match metric {
            Metric::Euclidean | Metric::SqEuclidean => Some(Self::Products),
            Metric::Cosine => Some(Self::Angles),
            Metric::Cityblock => Some(Self::Gaps),
            _ => None,
        }
    }
}

pub(super) struct Lookup {
    pub(super) sum: Sum,
    /// For sparse rows, each column's place in the table from 1, or 0 if no row holds it.
    slots: Option<Scratch<u16>>,
    /// For each place, `stride` values of which the first are the rows'.
    table: Scratch<f64>,
    stride: usize,
    /// Each row's own sum or inverse length, padded with NaN.
    pub(super) tags: Scratch<f64>,
    /// The most roundings in an own sum, and in the steps from the sums to a distance.
    pub(super) roundings: usize,
}

impl Lookup {
    /// Whether rows of this shape are few enough to try.
    pub(super) fn may_hold([len, width]: [usize; 2]) -> bool {
        len <= MOST_ROWS && width > 0
    }

    /// The table of `rows` for so many `lookups`, if it is small and their values are tame.
    pub(super) fn new(
        cx: &Cx<'_>,
        rows: &Side<'_>,
        sum: Sum,
        lookups: usize,
    ) -> Result<Option<Self>> {
        match rows {
            _ if rows.rounds() => Ok(None),
            Side::Dense(rows) => Self::of_dense(cx, &rows.table, sum),
            Side::Sparse(sparse) => Self::of_sparse(cx, &sparse.reals, rows.width(), sum, lookups),
        }
    }

    fn of_dense(cx: &Cx<'_>, rows: &Table<'_, f64>, sum: Sum) -> Result<Option<Self>> {
        let (len, width) = (rows.len(), rows.width());
        if width > MOST_VALUES.1 / len {
            return Ok(None);
        }
        let mut tags = padded_tags(cx, len)?;
        let (group, are_tame) = (SHARED.div_ceil(width), AtomicBool::new(true));
        let groups = tags[..len].chunks_mut(group).enumerate();
        cx.for_each_with(
            groups,
            || cx.recycled(width + LANES),
            |values, (number, tags)| {
                for (row, own) in (number * group..).zip(tags) {
                    rows.read(cx.simd(), row, &mut values[..width]);
                    match tag(cx.simd(), sum, values, width) {
                        Some(tag) => *own = tag,
                        None => are_tame.store(false, Relaxed),
                    }
                }
                Ok(())
            },
        )?;
        if !are_tame.into_inner() {
            return Ok(None);
        }
        // Rows that fill no vector are read with those of the next place, whose lanes go unused.
        let mut table = cx.recycled::<f64>(width * len + LANES)?;
        table[width * len..].fill(0.0);
        map::copy(cx, *rows.source(), &mut table, &Layout::column_major(rows.layout().shape())?)?;
        Ok(Some(Self { sum, slots: None, table, stride: len, tags, roundings: roundings(width) }))
    }

    fn of_sparse(
        cx: &Cx<'_>,
        rows: &Compressed<f64>,
        width: usize,
        sum: Sum,
        lookups: usize,
    ) -> Result<Option<Self>> {
        let len = rows.lines();
        let stride = if len < LANES { len } else { len.next_multiple_of(LANES) };
        let most = (MOST_VALUES.0 / stride).min(u16::MAX.into());
        if width > WORTH_MAPPING.0 + WORTH_MAPPING.1 * (lookups + rows.indices.len()) {
            return Ok(None);
        }
        let mut memory = cx.scratch::<u16>(width)?;
        let (slots, mut places, mut longest) = (&mut memory[..], 1, 0);
        for row in 0..len {
            let columns = &rows.indices[rows.entries(row)];
            longest = longest.max(columns.len());
            if places > most || longest > most {
                return Ok(None);
            }
            for &column in columns {
                let is_new = slots[column] == 0;
                slots[column] |= places as u16 * u16::from(is_new);
                places += usize::from(is_new);
            }
        }
        if places > most {
            return Ok(None);
        }
        let mut table = cx.scratch::<f64>(places * stride + LANES)?;
        let (mut tags, mut values) = (padded_tags(cx, len)?, cx.recycled::<f64>(longest + LANES)?);
        for (row, own) in tags[..len].iter_mut().enumerate() {
            cx.check()?;
            let (table, entries) = (&mut table[row..], rows.entries(row));
            values[..entries.len()].copy_from_slice(&rows.values[entries.clone()]);
            for (&column, &value) in rows.indices[entries.clone()].iter().zip(&*values) {
                table[usize::from(slots[column]) * stride] = value;
            }
            let Some(tag) = tag(cx.simd(), sum, &values, entries.len()) else { return Ok(None) };
            *own = tag;
        }
        Ok(Some(Self {
            sum,
            slots: Some(memory),
            table,
            stride,
            tags,
            roundings: roundings(longest),
        }))
    }

    /// Copies the entries whose columns it holds to `hits`, as where those start in the table.
    ///
    /// Sets `before` to the hits before each entry, and then to all of them.
    pub(super) fn find(
        &self,
        (columns, values): (&[usize], &[f64]),
        hits: (&mut [u32], &mut [f64]),
        before: &mut [u32],
    ) {
        let (len, stride, mut count) = (columns.len(), self.stride as u32, 0);
        let (starts, kept) = (&mut hits.0[..len], &mut hits.1[..len]);
        let entries = columns.iter().zip(values).zip(&mut *before);
        if let Some(slots) = self.slots.as_deref() {
            for ((&column, &value), before) in entries {
                let slot = u32::from(slots[column]);
                (starts[count], kept[count], *before) = (slot * stride, value, count as u32);
                count += usize::from(slot > 0);
            }
        } else {
            for ((&column, &value), before) in entries {
                (starts[count], kept[count], *before) =
                    (column as u32 * stride, value, count as u32);
                count += 1;
            }
        }
        before[len] = count as u32;
    }

    /// Sets `line` to the sums of a row's `hits` with each of its own rows.
    #[inline(always)]
    pub(super) fn fold<S: Simd>(&self, simd: S, hits: (&[u32], &[f64]), line: &mut [f64]) {
        let (table, is_gaps, mut left) = (&self.table[..], self.sum == Sum::Gaps, 0);
        macro_rules! strips {
            ($($across:literal)*) => {$(while left + $across * LANES <= line.len() {
                let (table, line) = (&table[left..], &mut line[left..]);
                match is_gaps {
                    true => fold_strip::<S, $across, true>(simd, table, hits, line),
                    false => fold_strip::<S, $across, false>(simd, table, hits, line),
                }
                left += $across * LANES;
            })*};
        }
        strips!(4 2 1);
    }
}

/// Room for the tags of `len` rows.
fn padded_tags(cx: &Cx<'_>, len: usize) -> Result<Scratch<f64>> {
    let mut tags = cx.recycled::<f64>(len.next_multiple_of(LANES))?;
    tags[len..].fill(f64::NAN);
    Ok(tags)
}

/// The tag of the first `len` of `values`, which go on for a vector more, if they are tame.
fn tag(level: Level, sum: Sum, values: &[f64], len: usize) -> Option<f64> {
    let own = dispatch!(level, simd => match is_tame(&values[..len]) {
        true => Some(own_sum(simd, sum, values, len)),
        false => None,
    })?;
    Some(if sum == Sum::Angles { 1.0 / own.sqrt() } else { own })
}

/// [`Lookup::roundings`], for rows of at most `longest` values.
fn roundings(longest: usize) -> usize {
    (longest / LANES).min(CHAIN) + longest / LANES / CHAIN + 12
}

#[inline(always)]
fn fold_strip<S: Simd, const ACROSS: usize, const GAPS: bool>(
    simd: S,
    table: &[f64],
    (starts, values): (&[u32], &[f64]),
    line: &mut [f64],
) {
    let mut sums = [f64x8::splat(simd, 0.0); ACROSS];
    for (&start, &value) in starts.iter().zip(values) {
        let (x, start) = (f64x8::splat(simd, value), start as usize);
        let column = &table[start..start + ACROSS * LANES];
        for v in 0..ACROSS {
            let y = f64x8::from_slice(simd, &column[v * LANES..][..LANES]);
            sums[v] = match GAPS {
                true => sums[v] + ((x - y).abs() - (x.abs() + y.abs())),
                false => x.mul_add(y, sums[v]),
            };
        }
    }
    for v in 0..ACROSS {
        sums[v].store_slice(&mut line[v * LANES..][..LANES]);
    }
}

/// The own sum of the first `len` of `values`, which go on for a vector more.
#[inline(always)]
pub(super) fn own_sum<S: Simd>(simd: S, sum: Sum, values: &[f64], len: usize) -> f64 {
    let (zero, whole) = (f64x8::splat(simd, 0.0), len / LANES * LANES);
    let is_gaps = mask64x8::splat(simd, sum == Sum::Gaps);
    let last = f64x8::from_slice(simd, &values[whole..whole + LANES]);
    let last = mask64x8::from_bitmask(simd, (1 << (len - whole)) - 1).select(last, zero);
    let mut total = is_gaps.select(last.abs(), last * last);
    for chain in values[..whole].chunks(CHAIN * LANES) {
        let mut sum = zero;
        for values in chain.chunks_exact(LANES) {
            let x = f64x8::from_slice(simd, values);
            sum += is_gaps.select(x.abs(), x * x);
        }
        total += sum;
    }
    total.reduce_sum()
}

/// Whether each of `values` is zero or of [`TAME`] magnitude.
#[inline(always)]
pub(super) fn is_tame(values: &[f64]) -> bool {
    let mut is_tame = true;
    for value in values {
        is_tame &= (value.abs() >= TAME[0]) & (value.abs() <= TAME[1]) | (*value == 0.0);
    }
    is_tame
}
