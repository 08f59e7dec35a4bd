//! The rows of an input, sparse or dense, read as their non-zero entries.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use crate::distance::Points;
use crate::distance::points::{Exact, WHOLE_LIMIT};
use crate::distance::search::seeker::reserve;
use crate::pair::Table;
use crate::simd::{Float, Level};
use crate::sparse::{Compressed, Format, Pattern, sum};
use crate::{Element, Layout, Source, View};

/// The most rows, and about the most entries, that are read together.
const BATCH: (usize, usize) = (64, 512);
/// The values that one thread scans at a time.
const SCANNED: usize = 1 << 17;

/// A matrix with one point in each row.
#[derive(Clone, Copy)]
pub enum Rows<'a, T> {
    /// Every element is stored.
    Dense(Points<'a, T>),
    /// Only some are, and the rest are zero.
    Sparse(Entries<'a>),
}

/// A sparse matrix of any real type, as the caller gave it.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub(super) pattern: Pattern<'a>,
    pub(super) values: Source<'a, f64>,
    /// The same values, if they are 64-bit integers.
    integers: Option<Source<'a, i64>>,
    /// What the values' type makes of a sum of duplicates. Integers do not wrap.
    round: fn(f64) -> f64,
}

impl<'a> Entries<'a> {
    /// A matrix that has passed [`Pattern::check_shapes`].
    pub fn new<E: Element>(pattern: Pattern<'a>, values: View<'a, E>) -> Self {
        let is_integer = E::INTEGER_RANGE.is_some();
        Self {
            pattern,
            values: Source::new(values),
            integers: (is_integer && size_of::<E>() == 8).then(|| Source::new(values)),
            round: if is_integer { |sum| sum } else { |sum| sum.cast::<E>().cast() },
        }
    }

    /// Whether its rows can be read where they lie, and as `f64` without loss.
    pub(super) fn lies_in_rows(&self) -> bool {
        self.pattern.format == Format::Csr && self.integers.is_none()
    }
}

impl<T: Float> Rows<'_, T> {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Dense(points) => [points.table.len(), points.table.width()],
            Self::Sparse(entries) => entries.pattern.shape,
        }
    }

    /// A private copy of sparse rows, which checks them. Dense rows need none.
    pub(super) fn canonical(&self, cx: &Cx<'_>) -> Result<Option<Canonical>> {
        match self {
            Self::Dense(_) => Ok(None),
            Self::Sparse(entries) => Canonical::new(cx, entries).map(Some),
        }
    }

    /// A reader of these rows, given their [`canonical`](Self::canonical) copy.
    pub(super) fn side<'a>(&'a self, cx: &Cx<'_>, copy: &'a Option<Canonical>) -> Result<Side<'a>> {
        match (copy, self) {
            (Some(copy), _) => Ok(Side::Sparse(copy)),
            (None, Self::Dense(points)) => points.exact(cx).map(Side::Dense),
            (None, Self::Sparse(_)) => unreachable!("sparse rows have a copy"),
        }
    }

    /// A dense copy of sparse rows, for the metrics that need every coordinate.
    pub(super) fn filled(&self, cx: &Cx<'_>) -> Result<Option<Filled>> {
        self.canonical(cx)?.map(|copy| Filled::new(cx, &copy)).transpose()
    }

    /// These rows as dense points, given their [`filled`](Self::filled) copy.
    pub(super) fn points<'a>(&'a self, copy: &'a Option<Filled>) -> Result<Points<'a, T>> {
        match (copy, self) {
            (Some(copy), _) => copy.points(),
            (None, Self::Dense(points)) => Ok(*points),
            (None, Self::Sparse(_)) => unreachable!("sparse rows have a copy"),
        }
    }
}

/// Sparse rows that are sorted, and hold no duplicates and no zeros.
pub(super) struct Canonical {
    pub(super) reals: Compressed<f64>,
    /// The low 64 bits of the same entries, if they are integers that `f64` rounds.
    integers: Option<Compressed<i64>>,
    width: usize,
}

impl Canonical {
    fn new(cx: &Cx<'_>, entries: &Entries<'_>) -> Result<Self> {
        let Entries { pattern, values, integers, round } = *entries;
        let merge = |values: &[f64]| sum(values).map(round);
        let mut reals = Compressed::new(cx, &pattern, values, &merge, Format::Csr)?;
        let any = |values: &[f64], is: fn(f64) -> bool| {
            values.iter().fold(false, |any, &one| any | is(one))
        };
        let has_duplicates = reals.values.len() < values.layout().len();
        let may_round = || has_duplicates || any(&reals.values, |value| value.abs() >= WHOLE_LIMIT);
        let wrap = |values: &[i64]| values.iter().copied().reduce(i64::wrapping_add);
        let integers = integers.filter(|_| may_round());
        let integers =
            integers.map(|whole| Compressed::new(cx, &pattern, whole, &wrap, Format::Csr));
        let mut integers = integers.transpose()?.filter(|whole| *whole.offsets == *reals.offsets);
        if let Some(whole) = &integers {
            // A sum of rounded values may be far from the rounded sum.
            let pairs = reals.values.iter_mut().zip(whole.values.iter());
            pairs.for_each(|(real, &whole)| *real += rounded_away(whole, *real));
            integers = integers.filter(|_| any(&reals.values, |value| value.abs() >= WHOLE_LIMIT));
        }
        let chunks = reals.values.chunks(SCANNED);
        let has_zeros = AtomicBool::new(false);
        cx.for_each(chunks, |chunk| {
            has_zeros.fetch_or(any(chunk, |value| value == 0.0), Relaxed);
            Ok(())
        })?;
        if has_zeros.into_inner() {
            let mut kept = cx.recycled::<u8>(reals.values.len())?;
            kept.iter_mut()
                .zip(reals.values.iter())
                .for_each(|(is, &one)| *is = (one != 0.0).into());
            reals.retain(cx, |_, _, at| kept[at] != 0)?;
            integers.iter_mut().try_for_each(|whole| whole.retain(cx, |_, _, at| kept[at] != 0))?;
        }
        Ok(Self { reals, integers, width: pattern.shape[1] })
    }

    /// Where each row's entries start, and the last row's end.
    pub(super) fn offsets(&self) -> &[usize] {
        &self.reals.offsets
    }

    /// Whether both are known to hold the same rows.
    pub(super) fn equals(&self, other: &Self) -> bool {
        let (a, b) = (&self.reals, &other.reals);
        let is_plain = self.integers.is_none() && other.integers.is_none();
        is_plain && *a.offsets == *b.offsets && *a.indices == *b.indices && *a.values == *b.values
    }
}

/// What `rounded` lacks of the integer whose low 64 bits are `whole`.
fn rounded_away(whole: i64, rounded: f64) -> f64 {
    whole.wrapping_sub(rounded as i128 as i64) as f64
}

/// A dense copy of sparse rows.
pub(super) struct Filled {
    layout: Layout,
    reals: Scratch<f64>,
    integers: Option<Scratch<i64>>,
}

impl Filled {
    fn new(cx: &Cx<'_>, rows: &Canonical) -> Result<Self> {
        fn fill<E: Element>(cx: &Cx<'_>, rows: &Compressed<E>, len: usize) -> Result<Scratch<E>> {
            let mut elements = cx.recycled(len)?;
            rows.to_dense(cx, &mut elements).map(|()| elements)
        }
        let layout = Layout::row_major(&[rows.reals.lines(), rows.width])?;
        let integers = rows.integers.as_ref().map(|whole| fill(cx, whole, layout.len()));
        Ok(Self {
            reals: fill(cx, &rows.reals, layout.len())?,
            integers: integers.transpose()?,
            layout,
        })
    }

    fn points<T: Float>(&self) -> Result<Points<'_, T>> {
        let layout = &self.layout;
        let integers = self.integers.as_deref().map(|data| Source::new(View { data, layout }));
        Ok(Points::new(Table::of_view("x", View { data: &self.reals[..], layout })?, integers))
    }
}

/// The non-zero entries of a row by rising column, or of several rows one after another.
#[derive(Default)]
pub(super) struct Row {
    pub(super) columns: Vec<usize>,
    pub(super) values: Vec<f64>,
    /// What `f64` rounds away from each value. It is empty unless the side [rounds](Side::rounds).
    pub(super) rests: Vec<f64>,
}

/// Sets the length of `items`, or fails.
#[inline]
pub(super) fn resize<E: Clone + Default>(items: &mut Vec<E>, len: usize) -> Result<()> {
    reserve(items, len.saturating_sub(items.len()))?;
    items.resize(len, E::default());
    Ok(())
}

/// One input of a call.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a call has two")]
pub(super) enum Side<'a> {
    Dense(Exact<'a>),
    Sparse(&'a Canonical),
}

impl Side<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Dense(exact) => exact.table.len(),
            Self::Sparse(rows) => rows.reals.lines(),
        }
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Dense(exact) => exact.table.width(),
            Self::Sparse(rows) => rows.width,
        }
    }

    /// The most non-zero entries that it can have.
    pub(super) fn stored(&self) -> usize {
        match self {
            Self::Dense(exact) => exact.table.layout().len(),
            Self::Sparse(rows) => rows.reals.values.len(),
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        matches!(self, Self::Dense(_))
    }

    /// Whether some value is no `f64`.
    pub(super) fn rounds(&self) -> bool {
        match self {
            Self::Dense(exact) => exact.rounds(),
            Self::Sparse(rows) => rows.integers.is_some(),
        }
    }

    /// Reads row `index`.
    pub(super) fn read(&self, level: Level, index: usize, row: &mut Row) -> Result<()> {
        let Row { columns, values, rests } = row;
        let len = match self {
            Self::Dense(exact) => exact.table.width(),
            Self::Sparse(rows) => rows.reals.entries(index).len(),
        };
        resize(columns, len)?;
        resize(values, len)?;
        resize(rests, if self.rounds() { len } else { 0 })?;
        match self {
            Self::Sparse(Canonical { reals, integers, .. }) => {
                let entries = reals.entries(index);
                columns.copy_from_slice(&reals.indices[entries.clone()]);
                values.copy_from_slice(&reals.values[entries.clone()]);
                let whole = integers.iter().flat_map(|whole| &whole.values[entries.clone()]);
                for ((rest, &value), &whole) in rests.iter_mut().zip(&*values).zip(whole) {
                    *rest = rounded_away(whole, value);
                }
            }
            Self::Dense(exact) if len > 0 => {
                exact.read(level, index, values, rests);
                columns.iter_mut().enumerate().for_each(|(at, column)| *column = at);
                row.drop_zeros(&mut [len]);
            }
            Self::Dense(_) => {}
        }
        Ok(())
    }

    /// Reads the first of `rows`, and more while they are short, one after another into `batch`.
    ///
    /// `ends` gets where each ends. Nothing may [round](Self::rounds).
    pub(super) fn read_some(
        &self,
        level: Level,
        rows: Range<usize>,
        (batch, ends): (&mut Row, &mut Vec<usize>),
    ) -> Result<()> {
        ends.clear();
        let Self::Sparse(Canonical { reals, .. }) = self else {
            self.read(level, rows.start, batch)?;
            ends.push(batch.values.len());
            return Ok(());
        };
        let (start, offsets) =
            (reals.offsets[rows.start], &reals.offsets[rows.start + 1..=rows.end]);
        let offsets = &offsets[..offsets.len().min(BATCH.0)];
        let count = offsets.partition_point(|&end| end - start <= BATCH.1).max(1);
        ends.extend(offsets[..count].iter().map(|end| end - start));
        let entries = start..offsets[count - 1];
        resize(&mut batch.columns, entries.len())?;
        resize(&mut batch.values, entries.len())?;
        batch.columns.copy_from_slice(&reals.indices[entries.clone()]);
        batch.values.copy_from_slice(&reals.values[entries]);
        Ok(())
    }
}

impl Row {
    /// `ends` are those of the rows that it holds, and move with them.
    pub(super) fn drop_zeros(&mut self, ends: &mut [usize]) {
        let Self { columns, values, rests } = self;
        if !values.iter().fold(false, |any, &value| any | (value == 0.0)) {
            return;
        }
        let (mut start, mut kept) = (0, 0);
        for end in ends {
            for at in start..*end {
                (columns[kept], values[kept]) = (columns[at], values[at]);
                if at < rests.len() {
                    rests[kept] = rests[at];
                }
                kept += usize::from(values[at] != 0.0);
            }
            start = std::mem::replace(end, kept);
        }
        columns.truncate(kept);
        values.truncate(kept);
        rests.truncate(kept);
    }
}
