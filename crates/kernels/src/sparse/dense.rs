//! Conversions between sparse and dense matrices.

use quernel_queue::{Cx, Result};

use super::Compressed;
use super::pattern::CHUNK;
use crate::{Bool, Element, Source};

/// The elements that are converted at a time.
const BLOCK: usize = 1024;

/// The lines of `width` that one thread takes at a time.
fn band(width: usize) -> usize {
    (8 * CHUNK / width.max(8)).max(1)
}

impl<E: Element> Compressed<E> {
    /// The elements of the 2-D `source` that are true in `truths`, with a line for each row.
    pub fn from_dense(
        cx: &Cx<'_>,
        source: Source<'_, E>,
        truths: Source<'_, Bool>,
    ) -> Result<Self> {
        let (level, shape) = (cx.simd(), source.layout().shape());
        let (lines, width, band) = (shape[0], shape[1], band(shape[1]));
        let blocks = || (0..width).step_by(BLOCK).map(|left| (left, BLOCK.min(width - left)));
        let mut offsets = cx.scratch::<usize>(lines + 1)?;
        cx.for_each(offsets[1..].chunks_mut(band).enumerate(), |(number, counts)| {
            let mut buffer = [Bool::default(); BLOCK];
            for (line, count) in (number * band..).zip(counts) {
                for (left, len) in blocks() {
                    let first = line * width + left;
                    let truths = truths.flat(level, first..first + len, &mut buffer);
                    *count += usize::from(truths.iter().map(|is| u16::from(is.get())).sum::<u16>());
                }
            }
            Ok(())
        })?;
        (0..lines).for_each(|line| offsets[line + 1] += offsets[line]);

        // Zeroed, so that a source that changes between the passes leaves nothing stale.
        let (mut indices, mut values) = (cx.scratch(offsets[lines])?, cx.scratch(offsets[lines])?);
        let mut rest = (&mut indices[..], &mut values[..]);
        let bands = (0..lines).step_by(band).map(|top| {
            let count = offsets[lines.min(top + band)] - offsets[top];
            let indices = rest.0.split_off_mut(..count).unwrap_or_default();
            (top, indices, rest.1.split_off_mut(..count).unwrap_or_default())
        });
        cx.for_each(bands, |(top, indices, values): (_, &mut [usize], &mut [E])| {
            let (mut buffers, mut at) = (([Bool::default(); BLOCK], [E::default(); BLOCK]), 0);
            for line in (top..lines).take(band).filter(|&line| offsets[line] < offsets[line + 1]) {
                for (left, len) in blocks() {
                    let range = line * width + left..line * width + left + len;
                    let truths = truths.flat(level, range.clone(), &mut buffers.0);
                    let elements = source.flat(level, range, &mut buffers.1);
                    for (column, (is, &value)) in (left..).zip(truths.iter().zip(elements)) {
                        if at < indices.len() {
                            (indices[at], values[at]) = (column, value);
                            at += usize::from(is.get());
                        }
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { offsets, indices, values })
    }

    /// Fills the row-major `out` with a row for each line.
    pub fn to_dense(&self, cx: &Cx<'_>, out: &mut [E]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let width = out.len() / self.lines();
        cx.for_each(out.chunks_mut(band(width) * width).enumerate(), |(number, rows)| {
            for (line, row) in (number * band(width)..).zip(rows.chunks_exact_mut(width)) {
                row.fill(E::default());
                self.entries(line).for_each(|at| row[self.indices[at]] = self.values[at]);
            }
            Ok(())
        })
    }
}
