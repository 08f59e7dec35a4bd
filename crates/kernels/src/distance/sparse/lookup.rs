//! A few rows as a dense table of the columns that they use.

use fearless_simd::{f64x8, mask64x8};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::fold::LANES;
use super::rows::Side;
use crate::distance::Metric;
use crate::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch};

/// The most rows.
const MOST_ROWS: usize = 256;
/// The most values in the table: in general, and for dense rows that fill no more than a vector.
const MOST_VALUES: (usize, usize) = (1 << 18, 1 << 22);
/// The width that is always worth a slot for each column, and how much more each entry pays for.
const WORTH_MAPPING: (usize, usize) = (1 << 18, 64);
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
        let (len, width, level) = (rows.len(), rows.width(), cx.simd());
        // Rows that fill no vector are read with those of the next place, whose lanes go unused.
        let stride = if len < LANES { len } else { len.next_multiple_of(LANES) };
        let mut most = MOST_VALUES.0 / stride;
        let (mut slots, mut places, mut longest) = (None, width, width);
        if rows.rounds() {
            return Ok(None);
        } else if let Side::Sparse(rows) = rows {
            most = most.min(u16::MAX.into());
            let all = &rows.reals.indices;
            if width > WORTH_MAPPING.0 + WORTH_MAPPING.1 * (lookups + all.len()) {
                return Ok(None);
            }
            let slots = &mut slots.insert(cx.scratch::<u16>(width)?)[..];
            (places, longest) = (1, 0);
            for row in 0..len {
                let columns = &all[rows.reals.entries(row)];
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
        } else if len <= LANES {
            most = MOST_VALUES.1 / stride;
        }
        if places > most {
            return Ok(None);
        }
        let mut table = cx.scratch::<f64>(places * stride + LANES)?;
        let mut tags = cx.recycled::<f64>(len.next_multiple_of(LANES))?;
        let mut values = cx.recycled::<f64>(longest + LANES)?;
        tags[len..].fill(f64::NAN);
        for (row, tag) in tags[..len].iter_mut().enumerate() {
            cx.check()?;
            let (table, values) = (&mut table[row..], &mut values[..]);
            let count = match rows {
                Side::Sparse(rows) => {
                    let (entries, slots) =
                        (rows.reals.entries(row), slots.as_deref().unwrap_or_default());
                    values[..entries.len()].copy_from_slice(&rows.reals.values[entries.clone()]);
                    for (&column, &value) in
                        rows.reals.indices[entries.clone()].iter().zip(&*values)
                    {
                        table[usize::from(slots[column]) * stride] = value;
                    }
                    entries.len()
                }
                Side::Dense(rows) => {
                    rows.table.read(level, row, &mut values[..width]);
                    let cells = table.chunks_mut(stride).zip(&values[..width]);
                    cells.for_each(|(cells, &value)| cells[0] = value);
                    width
                }
            };
            let own = dispatch!(level, simd => match is_tame(&values[..count]) {
                true => Some(own_sum(simd, sum, values, count)),
                false => None,
            });
            let Some(own) = own else { return Ok(None) };
            *tag = if sum == Sum::Angles { 1.0 / own.sqrt() } else { own };
        }
        let roundings = (longest / LANES).min(CHAIN) + longest / LANES / CHAIN + 12;
        Ok(Some(Self { sum, slots, table, stride, tags, roundings }))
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
