//! The sinks that keep every value: a matrix, a symmetric matrix, or its condensed triangle.

use quernel_queue::{Cx, Result};
use smallvec::SmallVec;

use super::panels::MAX_LANES;
use super::sweep::BAND_BYTES;
use super::transpose::{mirror_lines, store_columns};
use super::{Compute, GROUP, Grid, Packed, Piece, Rows, Sweep, Table, Task, Worker};
use crate::layout::pieces;
use crate::packing::lanes;
use crate::simd::Float;

/// The rows in a band: enough to pay for bringing each block of `y` into the cache, and a
/// whole number of tiles of any height.
const BAND: usize = 60;
/// The most rows of `x` for which each task packs its own part of `y`.
const SHORT: usize = 192;
/// Enough tasks to keep the threads of a large machine level.
const TASKS: usize = 128;
/// The rows that a symmetric band writes its columns to between two checks for cancellation.
const MIRRORED_AT_ONCE: usize = 256;
/// The bytes of values that wait in the first-level cache to be transposed.
const TRANSPOSED_BYTES: usize = 16 << 10;

/// Hands `lines` to `take`, with no allocation if they are few.
#[inline(always)]
fn with_lines<'a, T: 'a, R>(
    lines: impl Iterator<Item = &'a mut [T]>,
    take: impl FnOnce(&mut [&'a mut [T]]) -> R,
) -> R {
    let mut all = SmallVec::<[_; GROUP]>::new();
    all.extend(lines);
    take(&mut all)
}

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
    if sweep.is_small() {
        let (task, worker) = (Task { rows: 0..m, columns: 0..n }, &mut sweep.worker(cx, m, false)?);
        return with_lines(out.chunks_mut(n), |lines| {
            fill(cx, sweep, worker, &task, compute, lines)
        });
    }
    // Each span gathers or prepares its band anew. No value depends on the cut.
    let tasks = cx.threads() * if sweep.x.room(1) > 0 && m > SHORT { 4 } else { 16 };
    let grid = sweep.grid(if m <= SHORT && n > 4 * m { SHORT } else { BAND }, tasks);
    let packed = pack_if_shared(cx, sweep, grid)?;
    let sweep = &packed.as_ref().map_or(*sweep, |packed| sweep.with_packed(packed.panels()));
    let worker = || sweep.worker(cx, grid.band, false);
    if grid.spans() == 1 {
        let bands = grid.tasks().zip(out.chunks_mut(grid.band * n));
        return cx.for_each_with(bands, worker, |worker, (task, band)| {
            with_lines(band.chunks_mut(n), |lines| fill(cx, sweep, worker, &task, compute, lines))
        });
    }
    // Few bands, so few rows: each task gets its own part of each of its rows.
    let (band, spans) = (grid.band.min(m), grid.spans());
    let mut parts = Vec::new();
    parts.resize_with(grid.tasks().len() * band, <&mut [T]>::default);
    for (i, row) in out.chunks_mut(n).enumerate() {
        let lines = parts[i / band * spans * band + i % band..].iter_mut().step_by(band);
        lines.zip(row.chunks_mut(grid.span)).for_each(|(line, part)| *line = part);
    }
    cx.for_each_with(grid.tasks().zip(parts.chunks_mut(band)), worker, |worker, (task, lines)| {
        fill(cx, sweep, worker, &task, compute, lines)
    })
}

/// Whether `n` rows are so few that vectors had better run across the rows of `x`.
#[inline]
pub fn suits_transposing<T: Float>(cx: &Cx<'_>, x: &Table<'_, T>, n: usize) -> bool {
    let lanes = lanes::<T>(cx.simd());
    // A wide panel leaves no vector idle, but transposing `x` can cost more than the result does.
    let most = if x.is_columnar() && x.width() > n { 2 * GROUP } else { 3 * lanes };
    let fits = n.saturating_mul(x.width()) <= BAND_BYTES / size_of::<T>();
    fits && n <= most && x.len() >= 2 * n && x.len() >= lanes
}

/// As [`matrix`] for a few rows of `x`, with a row of `out` for each row of `y`.
pub fn transposed_matrix<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    out: &mut [T],
) -> Result<()> {
    let m = sweep.x.len();
    let grid = sweep.spans(cx.threads() * 16);
    let block = sweep.with_block_at_most(TRANSPOSED_BYTES / size_of::<T>() / m).block();
    // Lines a whole number of pages apart would evict each other.
    let stride = block.min(sweep.y.len()).next_multiple_of(2 * MAX_LANES) + MAX_LANES;
    let (parts, worker) = (out.chunks_mut(grid.span * m), || sweep.worker_with(cx, m, m * stride));
    cx.for_each_with(grid.tasks().zip(parts), worker, |worker, (task, part)| {
        sweep.walk(cx, worker, &task, block, &mut |piece, values| {
            let (rows, count) = (&piece.rows, piece.columns.len());
            let lines = values[rows.start * stride..rows.end * stride].chunks_exact_mut(stride);
            with_lines(lines.map(|line| &mut line[..count]), |lines| compute(piece, lines))?;
            if rows.end == m {
                let part = &mut part[(piece.columns.start - task.columns.start) * m..];
                store_columns(cx.simd(), Rows::new(values, m, stride).leading(count), part);
            }
            Ok(())
        })
    })
}

/// As [`matrix`] for a table with itself and a symmetric step, at half the work.
pub fn symmetric<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    out: &mut [T],
) -> Result<()> {
    let n = sweep.y.len();
    let packed = sweep.packs().then(|| Packed::new(cx, &sweep.y)).transpose()?;
    let sweep = &packed.as_ref().map_or(*sweep, |packed| sweep.with_packed(packed.panels()));
    // A band takes what is left of its own rows, and its own columns of every later row.
    let mut rests: Vec<_> = out.chunks_mut(n.max(1)).collect();
    let bands = (0..n).step_by(GROUP).map(|top| {
        let (own, later) = rests[top..].split_at_mut(GROUP.min(n - top));
        let lines: Vec<_> = own.iter_mut().map(std::mem::take).collect();
        let below = later.iter_mut().map(|rest| rest.split_off_mut(..GROUP).unwrap_or_default());
        (top..top + lines.len(), lines, below.collect::<Vec<_>>())
    });
    let worker = || sweep.worker(cx, GROUP, false);
    cx.for_each_with(bands, worker, |worker, (rows, mut lines, mut below)| {
        let task = Task { columns: rows.start..n, rows };
        sweep.pieces(cx, worker, &task, &mut |piece| {
            compute_into(&task, piece, compute, &mut lines)?;
            let (start, end) = (piece.columns.start.max(task.rows.end), piece.columns.end);
            if piece.rows.end == task.rows.end {
                // The first band to write a row faults its page in, so a piece can take long.
                for part in pieces(start..end, MIRRORED_AT_ONCE) {
                    cx.check()?;
                    let fresh = std::array::from_fn(|i| &lines[i][part.start - task.rows.start..]);
                    let to = &mut below[part.start - task.rows.end..part.end - task.rows.end];
                    mirror_lines(cx.simd(), &fresh, to, 0);
                }
            }
            Ok(())
        })
    })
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
    sweep.pieces(cx, worker, task, &mut |piece| compute_into(task, piece, compute, lines))
}

/// As [`fill`], for one piece of the task.
fn compute_into<T: Float>(
    task: &Task,
    piece: &Piece<'_, T>,
    compute: &Compute<'_, T>,
    lines: &mut [&mut [T]],
) -> Result<()> {
    let lines = &mut lines[piece.rows.start - task.rows.start..][..piece.rows.len()];
    let (remaining, count) = (task.columns.end - piece.columns.start, piece.columns.len());
    if lines[0].len() == count {
        return compute(piece, lines);
    }
    let parts = lines.iter_mut().map(|line| {
        let skipped = line.len() - remaining;
        &mut line[skipped..skipped + count]
    });
    with_lines(parts, |lines| compute(piece, lines))
}

/// Fills `out` with the pairs `i < j` of a table with itself, row after row.
pub fn condensed<T: Float>(
    cx: &Cx<'_>,
    sweep: &Sweep<'_, T>,
    compute: &Compute<'_, T>,
    mut out: &mut [T],
) -> Result<()> {
    let n = sweep.y.len();
    let grid = sweep.grid(BAND.min(n / 16), TASKS).with_one_span();
    let packed = pack_if_shared(cx, sweep, grid)?;
    let sweep = &packed.as_ref().map_or(*sweep, |packed| sweep.with_packed(packed.panels()));
    let mut line = |i| out.split_off_mut(..n - i - 1).unwrap_or_default();
    let bands = grid.tasks().map(|task| (task.rows.clone().map(&mut line).collect(), task.rows));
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
        let top = band[0].len();
        for left in (0..top).step_by(GROUP) {
            cx.check()?;
            mirror_lines(
                cx.simd(),
                &std::array::from_fn(|j| &upper[left + j][top - left..]),
                band,
                left,
            );
        }
        Ok(())
    })
}
