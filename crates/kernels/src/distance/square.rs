//! Conversions between a symmetric matrix and its condensed upper triangle.

use quernel_queue::{Cx, Fault, Result};

use crate::{Element, Source};

/// The rows of an `n` by `n` matrix that one thread converts at a time.
fn band(n: usize) -> usize {
    ((1 << 17) / n.max(1)).clamp(16, 256)
}

/// Where the pairs of row `i` start in the condensed form for `n` points.
fn start(i: usize, n: usize) -> usize {
    i * (2 * n - i - 1) / 2
}

/// Fills `out` with the symmetric `n` by `n` matrix whose upper triangle is the 1-D `condensed`.
pub fn expand<E: Element>(
    cx: &Cx<'_>,
    condensed: Source<'_, E>,
    n: usize,
    out: &mut [E],
) -> Result<()> {
    let (level, band) = (cx.simd(), band(n));
    let bands = out.chunks_mut((band * n).max(1)).enumerate();
    cx.for_each(bands, |(index, out)| {
        let (rows, mut buffer) = (index * band..index * band + out.len() / n, [E::default(); 256]);
        for (i, line) in rows.clone().zip(out.chunks_exact_mut(n)) {
            line[i] = E::default();
            condensed.gather_flat(level, start(i, n), &mut line[i + 1..]);
        }
        for j in 0..rows.end - 1 {
            let first = rows.start.max(j + 1);
            let at = start(j, n) + first - j - 1;
            let column = condensed.flat(level, at..at + rows.end - first, &mut buffer);
            let cells = out[(first - rows.start) * n + j..].iter_mut().step_by(n);
            cells.zip(column).for_each(|(cell, &value)| *cell = value);
        }
        Ok(())
    })
}

/// Fills `out` with what lies above the diagonal of the square matrix `square`, row after row.
pub fn condense<E: Element>(cx: &Cx<'_>, square: Source<'_, E>, mut out: &mut [E]) -> Result<()> {
    let n = square.layout().shape()[0];
    let bands = (0..n).step_by(band(n)).map(|top| {
        let rows = top..n.min(top + band(n));
        (out.split_off_mut(..start(rows.end, n) - start(top, n)).unwrap_or_default(), rows)
    });
    cx.for_each(bands, |(out, rows)| {
        for i in rows.clone() {
            let line = &mut out[start(i, n) - start(rows.start, n)..][..n - i - 1];
            square.gather_flat(cx.simd(), i * n + i + 1, line);
        }
        Ok(())
    })
}

/// Checks that the square matrix `square` is symmetric, with zeros on its diagonal.
pub fn check_square(cx: &Cx<'_>, square: Source<'_, f64>) -> Result<()> {
    const SIDE: usize = 64;
    let (level, n) = (cx.simd(), square.layout().shape()[0]);
    let faults = cx.map_chunks(n.div_ceil(SIDE), |band| {
        let (top, height) = (band * SIDE, SIDE.min(n - band * SIDE));
        let (mut above, mut below) = ([[0.0; SIDE]; SIDE], [0.0; SIDE]);
        for left in (top..n).step_by(SIDE) {
            cx.check()?;
            let width = SIDE.min(n - left);
            for (i, row) in (top..top + height).zip(&mut above) {
                square.gather_flat(level, i * n + left, &mut row[..width]);
            }
            for j in left..left + width {
                square.gather_flat(level, j * n + top, &mut below[..height]);
                let is_wrong = |&i: &usize| {
                    let (value, twin): (f64, f64) = (above[i - top][j - left], below[i - top]);
                    !(value == twin || value.is_nan() && twin.is_nan()) || i == j && value != 0.0
                };
                if let Some(i) = (top..top + height).find(is_wrong) {
                    return Ok(Some((i, j)));
                }
            }
        }
        Ok(None)
    })?;
    match faults.into_iter().flatten().next() {
        Some((i, j)) if i == j => Err(Fault::Value.of("x", format!("[{i}, {i}] is not zero"))),
        Some((i, j)) => Err(Fault::Value.of("x", format!("[{i}, {j}] differs from [{j}, {i}]"))),
        None => Ok(()),
    }
}
