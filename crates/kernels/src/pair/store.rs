//! The sinks that keep every value: a matrix, a symmetric matrix, or its condensed triangle.

use quernel_queue::{Cx, Result};
use smallvec::SmallVec;

use super::panels::{MAX_LANES, transposed_square};
use super::{Compute, GROUP, Grid, Packed, Rows, Sweep, Task, Worker};
use crate::simd::{Float, Simd, SimdBase, dispatch, prefetch};

/// The rows in a band: enough to pay for bringing each block of `y` into the cache.
const BAND: usize = 48;
/// The most rows of `x` for which each task packs its own part of `y`.
const SHORT: usize = 192;
/// Enough tasks to keep the threads of a large machine level.
const TASKS: usize = 128;

type Lines<'a, T> = SmallVec<[&'a mut [T]; 16]>;

/// Fills the row-major `out` with the value of every pair.
pub fn matrix<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    out: &mut [T],
) -> Result<()> {
    let (m, n) = (sweep.x.len(), sweep.y.len());
    if out.is_empty() {
        return Ok(());
    }
    let grid = sweep.grid(if m <= SHORT && n > 4 * m { SHORT } else { BAND }, TASKS);
    let packed = pack_if_shared(cx, sweep, grid)?;
    let sweep = &packed.as_ref().map_or(*sweep, |packed| sweep.with_packed(packed.panels()));
    let worker = || sweep.worker(cx, grid.band, false);
    if grid.spans() == 1 {
        let bands = grid.tasks().zip(out.chunks_mut(grid.band * n));
        return cx.for_each_with(bands, worker, |worker, (task, band)| {
            fill(cx, sweep, worker, &task, compute, &mut band.chunks_mut(n).collect::<Lines<_>>())
        });
    }
    // Few bands, so few rows: each task gets its own part of each of its rows.
    let mut parts: Vec<Vec<_>> = grid.tasks().map(|_| Vec::new()).collect();
    for (i, row) in out.chunks_mut(n).enumerate() {
        let band = &mut parts[i / grid.band * grid.spans()..];
        band.iter_mut().zip(row.chunks_mut(grid.span)).for_each(|(lines, part)| lines.push(part));
    }
    cx.for_each_with(grid.tasks().zip(&mut parts), worker, |worker, (task, lines)| {
        fill(cx, sweep, worker, &task, compute, lines)
    })
}

/// Fills `out` with the pairs `i < j` of a table with itself, row after row.
pub fn condensed<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    mut out: &mut [T],
) -> Result<()> {
    let mut lines =
        (0..sweep.y.len()).rev().map(|len| out.split_off_mut(..len).unwrap_or_default());
    triangle(cx, sweep, compute, &mut lines)
}

/// As [`matrix`] for a table with itself and a symmetric step, at half the work.
pub fn symmetric<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    out: &mut [T],
) -> Result<()> {
    let n = sweep.y.len();
    let mut lines = out.chunks_mut(n.max(1)).enumerate().map(|(i, row)| &mut row[i..]);
    triangle(cx, sweep, compute, &mut lines)?;
    mirror(cx, n, out)
}

fn pack_if_shared<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    grid: Grid,
) -> Result<Option<Packed<T>>> {
    (sweep.packs() && grid.bands() > 1).then(|| Packed::new(cx, &sweep.y)).transpose()
}

/// Computes `task` into `lines`, one for each of its rows, which end where its columns do.
fn fill<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    worker: &mut Worker<T>,
    task: &Task,
    compute: &Compute<'_, T>,
    lines: &mut [&mut [T]],
) -> Result<()> {
    sweep.pieces(cx, worker, task, &mut |piece| {
        let lines = &mut lines[piece.rows.start - task.rows.start..][..piece.rows.len()];
        let (remaining, count) = (task.columns.end - piece.columns.start, piece.columns.len());
        if lines[0].len() == count {
            return compute(piece, lines);
        }
        let parts = lines.iter_mut().map(|line| {
            let skipped = line.len() - remaining;
            &mut line[skipped..skipped + count]
        });
        compute(piece, &mut parts.collect::<Lines<_>>())
    })
}

/// Fills one line for each row with its last values, from the diagonal or just after it.
fn triangle<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    lines: &mut (dyn Iterator<Item = &mut [T]> + Send),
) -> Result<()> {
    let n = sweep.y.len();
    let grid = sweep.grid(BAND.min(n / 16), TASKS).with_one_span();
    let packed = pack_if_shared(cx, sweep, grid)?;
    let sweep = &packed.as_ref().map_or(*sweep, |packed| sweep.with_packed(packed.panels()));
    let bands = grid.tasks().map(|task| (lines.take(task.rows.len()).collect(), task.rows));
    let worker = || sweep.worker(cx, grid.band, true);
    cx.for_each_with(bands, worker, |worker, (mut lines, rows): (Vec<&mut [T]>, _)| {
        // Lines start at different columns, so those near the diagonal pass through a tile.
        let (top, level) = (rows.start, n.min(rows.end.next_multiple_of(GROUP)));
        let ragged = Task { rows: rows.clone(), columns: top / GROUP * GROUP..level };
        sweep.tiles(cx, worker, &ragged, compute, &mut |tile| {
            for (i, values) in tile.rows.zip(tile.values.chunks(tile.stride)) {
                let (line, columns) = (&mut lines[i - top], &tile.columns);
                let start = n - line.len();
                let first = start.max(columns.start);
                if first < columns.end {
                    let values = &values[first - columns.start..columns.len()];
                    line[first - start..columns.end - start].copy_from_slice(values);
                }
            }
            Ok(())
        })?;
        fill(cx, sweep, worker, &Task { rows, columns: level..n }, compute, &mut lines)
    })
}

/// Copies the upper triangle of the `n` by `n` matrix `out` to the lower.
pub fn mirror<T: Float>(cx: &Cx<'_>, n: usize, out: &mut [T]) -> Result<()> {
    // Left of its band's diagonal square, a row is written; right of it, only read.
    let (mut lower, mut upper) = (Vec::with_capacity(n), Vec::with_capacity(n));
    for (band, rows) in out.chunks_mut((GROUP * n).max(1)).enumerate() {
        let left = band * GROUP;
        for i in 0..rows.len() / n {
            for j in 0..i {
                rows[i * n + left + j] = rows[j * n + left + i];
            }
        }
        for (before, after) in rows.chunks_mut(n).map(|row| row.split_at_mut(left)) {
            lower.push(before);
            upper.push(&*after);
        }
    }
    cx.for_each(lower.chunks_mut(GROUP).skip(1).rev(), |band| {
        dispatch!(cx.simd(), simd => mirror_band(simd, &upper, band));
        Ok(())
    })
}

#[inline(always)]
fn mirror_band<S: Simd, T: Float>(simd: S, upper: &[&[T]], band: &mut [&mut [T]]) {
    let (lanes, top) = (T::Vector::<S>::LEN, band[0].len());
    let mut staged = [T::zero(); MAX_LANES * GROUP];
    for left in (0..top).step_by(lanes) {
        // Each row is a stream of its own, and they are too many for the hardware to follow.
        for (j, row) in upper.iter().enumerate().take(top).skip(left + 2 * lanes).take(lanes) {
            let part: &[u8] = bytemuck::cast_slice(&row[top - j / GROUP * GROUP..]);
            (0..=GROUP * size_of::<T>()).step_by(64).for_each(
                #[inline(always)]
                |ahead| prefetch(simd, part, ahead),
            );
        }
        for (row, staged) in upper[left..left + lanes].iter().zip(staged.chunks_exact_mut(GROUP)) {
            let part = &row[top - left / GROUP * GROUP..];
            match part.get(..GROUP) {
                Some(whole) => staged.copy_from_slice(whole),
                None => staged[..part.len()].copy_from_slice(part),
            }
        }
        for (index, lines) in band.chunks_mut(lanes).enumerate() {
            let square =
                transposed_square(simd, Rows::new(&staged, lanes, GROUP), 0, index * lanes);
            for (line, vector) in lines.iter_mut().zip(square) {
                prefetch(simd, bytemuck::cast_slice(&line[left..]), 192);
                vector.store_slice(&mut line[left..left + lanes]);
            }
        }
    }
}
