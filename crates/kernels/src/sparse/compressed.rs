//! A private sparse matrix whose lines are sorted and hold no duplicates.

use std::ops::Range;

use bytemuck::cast_slice;
use num_complex::Complex;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch, baseline_simd};

use super::pattern::{CHUNK, runs};
use super::{Format, Pattern};
use crate::simd::prefetch;
use crate::{Cast, Element, Source};

/// The mean entries of a line, in each strip of a transposition, that pay for finding them.
const WORTH_FINDING: usize = 4;
/// How many entries ahead their new places are fetched.
const AHEAD: usize = 8;

/// Combines the values that are stored for one cell, or finds that their type cannot.
pub type Merge<'a, E> = dyn Fn(&[E]) -> Option<E> + Sync + 'a;

/// The [`Merge`] that adds without loss and rounds once. For booleans it is "or".
pub fn sum<E: Element>(values: &[E]) -> Option<E> {
    let (mut whole, mut real, mut lost) = (0, Complex::<f64>::ZERO, Complex::<f64>::ZERO);
    for value in values {
        whole += match value.to_cast() {
            Cast::Signed(value) => value.into(),
            Cast::Unsigned(value) => value.into(),
            _ => 0_i128,
        };
        let term: Complex<f64> = value.cast();
        let total = real + term;
        lost += real - (total - (total - real)) + (term - (total - real));
        real = total;
    }
    if E::INEXACT {
        let [re, im] = [lost.re, lost.im].map(|lost| if lost.is_finite() { lost } else { 0.0 });
        return Some((real + Complex::new(re, im)).cast());
    }
    let wide = match E::default().to_cast() {
        Cast::Signed(_) => Cast::Signed(whole.try_into().ok()?),
        _ => Cast::Unsigned(whole.try_into().ok()?),
    };
    Some(E::narrow(wide)).filter(|sum| E::INTEGER_RANGE.is_none() || sum.to_cast() == wide)
}

/// A sparse matrix in canonical form. It may store zeros.
pub struct Compressed<E> {
    /// Where each line's entries start, and the last line's end.
    pub offsets: Scratch<usize>,
    /// Where each entry lies along its line, rising within the line.
    pub indices: Scratch<usize>,
    /// Each entry's value.
    pub values: Scratch<E>,
}

/// A run of lines on its way to canonical form, in the room that its raw entries take.
struct Run<'a, E> {
    lines: Range<usize>,
    lens: &'a mut [usize],
    indices: &'a mut [usize],
    values: &'a mut [E],
}

impl<E: Element> Compressed<E> {
    /// A checked copy in `format` of a matrix that has passed [`Pattern::check_shapes`].
    pub fn new(
        cx: &Cx<'_>,
        pattern: &Pattern<'_>,
        source: Source<'_, E>,
        merge: &Merge<'_, E>,
        format: Format,
    ) -> Result<Self> {
        let offsets = pattern.offsets(cx)?;
        let (lines, count) = (offsets.len() - 1, offsets[offsets.len() - 1]);
        let (mut indices, mut values) = (cx.recycled(count)?, cx.recycled(count)?);
        let mut lens = cx.recycled(lines)?;
        let mut left = (&mut lens[..], &mut indices[..], &mut values[..]);
        let runs = runs(&offsets).into_iter().map(|lines| {
            let count = offsets[lines.end] - offsets[lines.start];
            Run {
                lens: left.0.split_off_mut(..lines.len()).unwrap_or_default(),
                indices: left.1.split_off_mut(..count).unwrap_or_default(),
                values: left.2.split_off_mut(..count).unwrap_or_default(),
                lines,
            }
        });
        let copied = cx.for_each(runs, |run| {
            let first = offsets[run.lines.start];
            pattern.read(cx, &offsets, first, run.indices)?;
            source.gather_flat(cx.simd(), first, run.values);
            run.tidy(cx, pattern, &offsets, merge)
        });
        // The first bad index is reported, whichever a thread happened to meet.
        copied.or_else(|error| pattern.check(cx).and(Err(error)))?;
        let mut matrix = Self { offsets, indices, values };
        if lens.iter().sum::<usize>() < count {
            matrix.retain(cx, |line, place, _| place < lens[line])?;
        }
        match format == pattern.format {
            true => Ok(matrix),
            false => matrix.transposed(cx, format.orient(pattern.shape)[0]),
        }
    }

    /// The number of lines.
    #[inline]
    pub fn lines(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The numbers of a line's entries.
    #[inline]
    pub fn entries(&self, line: usize) -> Range<usize> {
        self.offsets[line]..self.offsets[line + 1]
    }

    /// Keeps the entries that `keep` picks, given their line, their place in it and their number.
    pub(crate) fn retain(
        &mut self,
        cx: &Cx<'_>,
        keep: impl Fn(usize, usize, usize) -> bool,
    ) -> Result<()> {
        let (indices, values) = (&mut self.indices[..], &mut self.values[..]);
        let (mut start, mut kept) = (0, 0);
        for (line, end) in self.offsets[1..].iter_mut().enumerate() {
            cx.check()?;
            for at in start..*end {
                (indices[kept], values[kept]) = (indices[at], values[at]);
                kept += usize::from(keep(line, at - start, at));
            }
            start = std::mem::replace(end, kept);
        }
        self.indices.truncate(kept);
        self.values.truncate(kept);
        Ok(())
    }

    /// The same matrix, compressed along the other axis, which has this many `lines`.
    fn transposed(&self, cx: &Cx<'_>, lines: usize) -> Result<Self> {
        let count = self.indices.len();
        let (mut indices, mut values) = (cx.recycled(count)?, cx.recycled(count)?);
        let mut offsets = cx.scratch::<usize>(lines + 1)?;
        let next = &mut offsets[1..];
        for run in self.indices.chunks(CHUNK) {
            cx.check()?;
            run.iter().for_each(|&index| next[index] += 1);
        }
        let mut start = 0;
        for slot in next.iter_mut() {
            start += std::mem::replace(slot, start);
        }
        // Each thread's strip of new lines has to find its part of every old one.
        let strips = (count / self.lines().max(1) / WORTH_FINDING).min(cx.threads());
        let strips = strips.min(count / CHUNK).max(1);
        let (mut rest, mut done) = ((next, &mut indices[..], &mut values[..]), (0, 0));
        let parts = (1..strips + 1).map(|strip| {
            let (first, base) = done;
            let share = if strip < strips { count / strips * strip } else { usize::MAX };
            let len = rest.0.partition_point(|&start| start < share);
            done = (first + len, rest.0.get(len).map_or(count, |&start| start));
            let next = rest.0.split_off_mut(..len).unwrap_or_default();
            let indices = rest.1.split_off_mut(..done.1 - base).unwrap_or_default();
            (
                (first, base),
                next,
                indices,
                rest.2.split_off_mut(..done.1 - base).unwrap_or_default(),
            )
        });
        cx.for_each(parts, |((first, base), next, indices, values)| {
            let (old_indices, old_values) = (&self.indices[..], &self.values[..]);
            for line in 0..if next.is_empty() { 0 } else { self.lines() } {
                if line % 64 == 0 {
                    cx.check()?;
                }
                let entries = self.entries(line);
                let (along, held) = (&old_indices[entries.clone()], &old_values[entries]);
                let skipped = if first > 0 { along.partition_point(|&at| at < first) } else { 0 };
                for (number, (&index, &value)) in along.iter().zip(held).enumerate().skip(skipped) {
                    // Each new line is a stream of its own, too many for the hardware to follow.
                    if let Some(&later) =
                        along.get(number + AHEAD).and_then(|&at| next.get(at - first))
                    {
                        let at = later - base + AHEAD / 2;
                        prefetch(baseline_simd(), cast_slice(indices), at * size_of::<usize>());
                        prefetch(baseline_simd(), cast_slice(values), at * size_of::<E>());
                    }
                    let Some(at) = next.get_mut(index - first) else { break };
                    (indices[*at - base], values[*at - base]) = (line, value);
                    *at += 1;
                }
            }
            Ok(())
        })?;
        Ok(Self { offsets, indices, values })
    }
}

impl<E: Element> Run<'_, E> {
    /// Sorts each line and merges its duplicates, which may leave a gap after it.
    fn tidy(
        self,
        cx: &Cx<'_>,
        pattern: &Pattern<'_>,
        offsets: &[usize],
        merge: &Merge<'_, E>,
    ) -> Result<()> {
        let (first, mut room) = (offsets[self.lines.start], None);
        let (count, [_, extent]) = (self.indices.len(), pattern.format.orient(pattern.shape));
        for (line, len) in self.lines.zip(self.lens) {
            let entries = offsets[line] - first..offsets[line + 1] - first;
            let (indices, values) = (&mut self.indices[entries.clone()], &mut self.values[entries]);
            *len = indices.len();
            if indices.windows(2).fold(true, |rising, pair| rising & (pair[0] < pair[1])) {
                continue;
            }
            let (order, sorted) = match &mut room {
                Some(room) => room,
                None => room.insert((cx.recycled::<usize>(count)?, cx.recycled::<E>(count)?)),
            };
            let (order, sorted) = (&mut order[..*len], &mut sorted[..*len]);
            sort(indices, extent, order);
            sorted.iter_mut().zip(&*order).for_each(|(value, &at)| *value = values[at]);
            let (mut start, mut kept) = (0, 0);
            while let Some(&index) = indices.get(start) {
                let end = start + indices[start..].iter().take_while(|&&at| at == index).count();
                let merged =
                    if end == start + 1 { Some(sorted[start]) } else { merge(&sorted[start..end]) };
                values[kept] = merged.ok_or_else(|| {
                    let cell = pattern.format.orient([line, index]);
                    let cause = format!("the sum of the entries at {cell:?} overflows their type");
                    Fault::Overflow.of(pattern.name, cause)
                })?;
                indices[kept] = index;
                (start, kept) = (end, kept + 1);
            }
            *len = kept;
        }
        Ok(())
    }
}

/// Sorts `indices`, all under `extent`, and sets `order` to where each came from. Ties keep theirs.
fn sort(indices: &mut [usize], extent: usize, order: &mut [usize]) {
    let bits = indices.len().next_power_of_two().ilog2();
    if extent.leading_zeros() < bits {
        order.iter_mut().enumerate().for_each(|(at, from)| *from = at);
        order.sort_unstable_by_key(|&at| (indices[at], at));
        return indices.sort_unstable();
    }
    // Plain words sort several times faster than pairs.
    indices.iter_mut().enumerate().for_each(|(at, index)| *index = *index << bits | at);
    indices.sort_unstable();
    for (index, from) in indices.iter_mut().zip(order) {
        (*index, *from) = (*index >> bits, *index & ((1 << bits) - 1));
    }
}
