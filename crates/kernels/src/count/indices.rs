//! Counts of whole numbers, which are their own bins.

use std::iter::once;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quernel_queue::{Cx, Error, Fault, Result};

use super::MAX_BINS;
use super::block::{BLOCK, Binner, Buffers, STRETCH, Stages, Stream, Work};
use super::sieve::{HOT, hot_bin};
use super::tally::{CHUNK, Job, SHORT_ROW, light_part_len, merge, terms_of};
use super::weights::{Allocate, Counts, Summand};
use crate::layout::pieces;
use crate::simd::{Level, dispatch};
use crate::{Element, Layout, Source};

/// The values that a guess at the greatest is made from.
const SAMPLE: usize = 256;

/// Whole numbers, read as unsigned ones. A negative value then is greater than any other.
#[derive(Clone, Copy)]
pub enum Indices<'a> {
    /// Of 32 bits or fewer.
    Narrow {
        /// The values.
        source: Source<'a, u32>,
        /// Whether the top bit makes one negative.
        signed: bool,
    },
    /// Of 64 bits.
    Wide {
        /// The values.
        source: Source<'a, u64>,
        /// Whether the top bit makes one negative.
        signed: bool,
    },
}

#[inline(always)]
fn greatest<T: Copy + Ord + Default>(values: &[T]) -> T {
    let mut greatest = T::default();
    for &value in values {
        greatest = greatest.max(value);
    }
    greatest
}

#[inline(always)]
fn clip<T: Element + Ord>(values: &[T], size: T, bins: &mut [u32]) {
    for (bin, &value) in bins.iter_mut().zip(values) {
        *bin = value.min(size).cast();
    }
}

impl Indices<'_> {
    fn layout(&self) -> &Layout {
        match self {
            Self::Narrow { source, .. } => source.layout(),
            Self::Wide { source, .. } => source.layout(),
        }
    }

    /// The greatest value of a block, and each value or `size`, whichever is less.
    fn read<'a>(
        &'a self,
        level: Level,
        range: Range<usize>,
        size: u32,
        work: Work<'a>,
    ) -> Result<(u64, &'a [u32])> {
        let bins = &mut work.bins[..range.len()];
        match self {
            Self::Narrow { source, signed } => {
                let values = source.flat(level, range, work.spare);
                let greatest = dispatch!(level, _ => greatest(values));
                if *signed && greatest.cast_signed() < 0 {
                    return Err(negative(greatest.cast_signed().into()));
                }
                if greatest <= size {
                    return Ok((greatest.into(), values));
                }
                dispatch!(level, _ => clip(values, size, bins));
                Ok((greatest.into(), bins))
            }
            Self::Wide { source, signed } => {
                let values = source.flat(level, range, work.values);
                let greatest = dispatch!(level, _ => {
                    clip(values, size.into(), bins);
                    greatest(values)
                });
                if *signed && greatest.cast_signed() < 0 {
                    return Err(negative(greatest.cast_signed()));
                }
                Ok((greatest, bins))
            }
        }
    }

    /// The bins that the values numbered `ranges` need.
    #[inline(never)]
    fn needed(&self, cx: &Cx<'_>, ranges: &mut dyn Iterator<Item = Range<usize>>) -> Result<usize> {
        let (mut buffers, mut needed) = (Buffers::default(), 0);
        let mut work = buffers.split::<u64>().work;
        for range in ranges {
            let (greatest, _) = self.read(cx.simd(), range, u32::MAX, work.reborrow())?;
            needed = needed.max(bins_through(greatest)?);
        }
        Ok(needed)
    }
}

/// The bins from 0 to `greatest`.
#[inline]
fn bins_through(greatest: u64) -> Result<usize> {
    if greatest >= MAX_BINS as u64 {
        let cause = format!("the value {greatest} needs more than the limit of {MAX_BINS} bins");
        return Err(Fault::Value.of("x", cause));
    }
    Ok(greatest as usize + 1)
}

fn negative(value: i64) -> Error {
    Fault::Value.of("x", format!("must have no negative elements, and has {value}"))
}

/// Values past the last bin are dropped, or if `greatest` is kept, end the count.
struct Clipped<'a> {
    x: Indices<'a>,
    size: u32,
    greatest: Option<AtomicU64>,
}

impl Binner for Clipped<'_> {
    fn bins<'a>(&'a self, level: Level, range: Range<usize>, work: Work<'a>) -> Result<&'a [u32]> {
        let (greatest, bins) = self.x.read(level, range, self.size, work)?;
        if let Some(so_far) = &self.greatest {
            if greatest > so_far.load(Relaxed) {
                so_far.fetch_max(greatest, Relaxed);
            }
            if so_far.load(Relaxed) >= self.size.into() {
                return Err(Fault::OutOfRange.of("x", "a value is past the guessed bins"));
            }
        }
        Ok(bins)
    }

    fn stream(&self) -> Stream<'_> {
        match &self.x {
            Indices::Narrow { source, .. } => Stream::of(source),
            Indices::Wide { source, .. } => Stream::of(source),
        }
    }
}

pub fn dense_bincount<W: Summand>(
    cx: &Cx<'_>,
    x: Indices<'_>,
    size: usize,
    weights: &W,
    out: &mut [W::Total],
) -> Result<()> {
    let (&width, outer) = x.layout().shape().split_last().expect("x has an axis");
    let binner = Clipped { x, size: size as u32, greatest: None };
    Job { binner: &binner, rows: outer.iter().product(), width, size }.run(cx, weights, out)
}

/// How often each number below the length of `out` occurs in all of `source`.
pub fn occurrences(cx: &Cx<'_>, source: Source<'_, u32>, out: &mut [i64]) -> Result<()> {
    let (x, size) = (Indices::Narrow { source, signed: false }, out.len());
    let binner = Clipped { x, size: size as u32, greatest: None };
    Job { binner: &binner, rows: 1, width: x.layout().len(), size }.run(cx, &Counts::default(), out)
}

/// Reads a short `x` once, for both its greatest value and its bins. Gives any result left to fill.
// Not inlined, so that its buffers are off the stack by then.
#[inline(never)]
fn of_few<'a, W: Summand>(
    cx: &Cx<'_>,
    x: Indices<'_>,
    minlength: usize,
    weights: &W,
    result: &'a mut dyn Allocate<W::Total>,
) -> Result<Option<&'a mut [W::Total]>> {
    let (mut buffers, all) = (Buffers::default(), 0..x.layout().len());
    let Stages { work, weights: terms, .. } = buffers.split();
    let (greatest, bins) = x.read(cx.simd(), all.clone(), u32::MAX, work)?;
    let out = result.allocate(cx, minlength.max(bins_through(greatest)?))?;
    if out.len() >= CHUNK || hot_bin(cx.simd(), bins, HOT).is_some() {
        return Ok(Some(out));
    }
    out.fill(W::Total::default());
    Ok((!weights.add_few(bins, terms_of(cx, weights, all, terms), out)).then_some(out))
}

pub fn bincount<W: Summand>(
    cx: &Cx<'_>,
    x: Indices<'_>,
    minlength: usize,
    weights: &W,
    result: &mut dyn Allocate<W::Total>,
) -> Result<()> {
    let width = x.layout().len();
    let is_past = |error: &Error| error.fault() == Some(Fault::OutOfRange);
    if (1..=SHORT_ROW).contains(&width) {
        return match of_few(cx, x, minlength, weights, result)? {
            Some(out) => dense_bincount(cx, x, out.len(), weights, out),
            None => Ok(()),
        };
    }
    // Finding the greatest value first would read everything twice, so guess it.
    let is_long = width >= 16 * CHUNK;
    let seen = match is_long {
        true => {
            let sample = (0..SAMPLE).map(|i| i * (width / SAMPLE)).chain([width - 1]);
            x.needed(cx, &mut sample.map(|i| i..i + 1))?
        }
        false if minlength > 0 && width > 0 => x.needed(cx, &mut once(0..STRETCH))?,
        false => MAX_BINS,
    };
    let size = if seen <= minlength { minlength } else { (seen + seen / 8 + 16).min(MAX_BINS) };
    let binner = Clipped { x, size: size as u32, greatest: Some(AtomicU64::new(0)) };
    let job = Job { binner: &binner, rows: 1, width, size };
    if is_long && job.parts::<W>() > 1 {
        match job.tables(cx, weights, 0) {
            Err(error) if is_past(&error) => {}
            tables => {
                let greatest =
                    binner.greatest.as_ref().map_or(0, |greatest| greatest.load(Relaxed));
                let (tables, out) =
                    (tables?, result.allocate(cx, minlength.max(greatest as usize + 1))?);
                return if merge(cx, weights, &tables, out)? {
                    Ok(())
                } else {
                    weights.recover(cx, job, out)
                };
            }
        }
    } else if seen <= minlength {
        // Most callers who give a length know it.
        match job.run(cx, weights, result.allocate(cx, minlength)?) {
            Err(error) if is_past(&error) => {}
            done => return done,
        }
    }
    let size = AtomicU64::new(minlength as u64);
    let len = light_part_len(width);
    cx.for_chunks(width.div_ceil(len), |part| {
        let range = part * len..width.min((part + 1) * len);
        size.fetch_max(x.needed(cx, &mut pieces(range, BLOCK))? as u64, Relaxed);
        Ok(())
    })?;
    let size = size.into_inner() as usize;
    dense_bincount(cx, x, size, weights, result.allocate(cx, size)?)
}
