//! Distances between all pairs, as a matrix or condensed.

use quernel_queue::{Cx, Result};

use super::engine::{BAND, Engine, Plan};
use super::few;
use super::rows::{Rows, Side};
use crate::Element;
use crate::distance::{Distance, Measurable, Metric};
use crate::pair::{Grid, Task, store};
use crate::simd::{Float, dispatch};

/// The most rows of the data in a task.
const SPAN: usize = 1 << 14;
/// The entries and pairs below which a task is not worth another thread.
const TASK: usize = 1 << 15;
/// About how many distances are stored transposed in the time that an entry is arranged.
const PAIRS_PER_ENTRY: usize = 8;
/// The mean entries in a row from which copying a pair's distance beats computing it again.
const WORTH_MIRRORING: usize = 16;

/// Whether the distance involves even the coordinates where both rows are zero.
pub(super) fn needs_dense(distance: &Distance) -> bool {
    matches!(distance.metric(), None | Some(Metric::Mahalanobis | Metric::Haversine))
}

/// The distance from each row of `x` to each row of `y`.
///
/// The widths agree, and `distance` has passed [`Distance::check`].
pub fn cdist<T: Measurable>(
    cx: &Cx<'_>,
    x: Rows<'_, T>,
    y: Rows<'_, T>,
    distance: &Distance,
    out: &mut [T],
) -> Result<()> {
    if needs_dense(distance) {
        let copies = [x.filled(cx)?, y.filled(cx)?];
        return T::cdist(cx, &x.points(&copies[0])?, &y.points(&copies[1])?, distance, out);
    }
    if few::cdist(cx, [&x, &y], distance, out)? {
        return Ok(());
    }
    let copies = [x.canonical(cx)?, y.canonical(cx)?];
    if out.is_empty() {
        return Ok(());
    }
    let (x, y) = (x.side(cx, &copies[0])?, y.side(cx, &copies[1])?);
    let (m, n, symmetric) = (x.len(), y.len(), distance.metric() != Some(Metric::KlDivergence));
    // Dense rows fill the panels' vectors, and a few rows are quicker to arrange than many.
    let spares_entries = y.stored().saturating_sub(x.stored()) > out.len() / PAIRS_PER_ENTRY;
    let is_less = m <= 256 && 4 * m <= n || spares_entries;
    let swapped = symmetric && !y.is_dense() && (x.is_dense() || is_less);
    let [x, y] = if swapped { [y, x] } else { [x, y] };
    let plan = Plan::new::<T>(cx, distance, &[x, y])?;
    let engine = Engine::new(cx, &plan, x, y);
    let is_same = matches!(&copies, [Some(x), Some(y)] if x.equals(y));
    if symmetric && is_same && x.stored() >= WORTH_MIRRORING * n {
        fill(&engine, &mut out.chunks_mut(n).enumerate().map(|(i, row)| &mut row[i..]), false)?;
        return store::mirror(cx, n, out);
    }
    fill(&engine, &mut out.chunks_mut(n), swapped)
}

/// The distance between each pair of rows `i < j` of `x`, in row-major order.
///
/// `distance` has passed [`Distance::check`].
pub fn pdist<T: Measurable>(
    cx: &Cx<'_>,
    x: Rows<'_, T>,
    distance: &Distance,
    mut out: &mut [T],
) -> Result<()> {
    if needs_dense(distance) {
        return T::pdist(cx, &x.points(&x.filled(cx)?)?, distance, out);
    }
    let copy = x.canonical(cx)?;
    if out.is_empty() {
        return Ok(());
    }
    let x = x.side(cx, &copy)?;
    let plan = Plan::new::<T>(cx, distance, &[x])?;
    let mut lines = (0..x.len()).rev().map(|len| out.split_off_mut(..len).unwrap_or_default());
    fill(&Engine::new(cx, &plan, x, x), &mut lines, false)
}

/// The rows of `x` that make a task against `y`.
pub(super) fn band(x: &Side<'_>, y: &Side<'_>) -> usize {
    (TASK / (8 * x.stored() / x.len().max(1) + y.len() + 64)).max(1).next_multiple_of(BAND)
}

/// Fills one line for each row of `x` with its last distances, or if `swapped` for each row of `y`.
fn fill<T: Float>(
    engine: &Engine<'_>,
    lines: &mut (dyn Iterator<Item = &mut [T]> + Send),
    swapped: bool,
) -> Result<()> {
    let (cx, m, n, band) = (engine.cx, engine.x.len(), engine.y.len(), band(&engine.x, &engine.y));
    let grid = match swapped {
        true => Grid { shape: (n, m), band: SPAN, span: band },
        false => Grid { shape: (m, n), band, span: SPAN },
    };
    let mut rests: Vec<&mut [T]> = Vec::new();
    let tasks = grid.tasks().map(|task| {
        if task.columns.start == 0 {
            rests = lines.take(task.rows.len()).collect();
        }
        let after = grid.shape.1 - task.columns.end;
        let parts =
            rests.iter_mut().map(|rest| rest.split_off_mut(..rest.len().saturating_sub(after)));
        (task, parts.flatten().collect::<Vec<_>>())
    });
    cx.for_each_with(
        tasks,
        || engine.worker(),
        |worker, (Task { rows, columns }, mut parts)| {
            let [queries, data] = if swapped { [columns, rows] } else { [rows, columns] };
            for top in queries.clone().step_by(BAND) {
                let (members, skipped) = (top..queries.end.min(top + BAND), top - queries.start);
                let mut firsts = [data.start; BAND];
                if !swapped {
                    let lens = parts[skipped..].iter().map(|part| part.len());
                    firsts.iter_mut().zip(lens).for_each(|(first, len)| *first = data.end - len);
                }
                if firsts[0] == data.end {
                    break;
                }
                engine.load(worker, members)?;
                engine.sweep(
                    worker,
                    firsts[0]..data.end,
                    &|member| firsts[member],
                    &mut |member, left, line| {
                        if swapped {
                            for (part, distance) in parts[left - data.start..].iter_mut().zip(line)
                            {
                                part[skipped + member] = distance.cast();
                            }
                        } else if let Some(line) = line.get(firsts[member].saturating_sub(left)..) {
                            narrow(
                                cx,
                                line,
                                &mut parts[skipped + member][left.saturating_sub(firsts[member])..],
                            );
                        }
                        Ok(())
                    },
                )?;
            }
            Ok(())
        },
    )
}

fn narrow<T: Float>(cx: &Cx<'_>, line: &[f64], out: &mut [T]) {
    dispatch!(cx.simd(), _ => {
        for (out, distance) in out.iter_mut().zip(line) {
            *out = distance.cast();
        }
    });
}
