//! Gathers short rows of any steps with one shuffle of bytes for as many as fit in a vector.

use super::strided::{BYTES_AHEAD, Side};
use crate::simd::*;

/// Fewer rows than this do not repay working out the shuffle, if they move whole and otherwise.
const MANY_WHOLE_ROWS: usize = 48;
const MANY_ROWS: usize = 8;
/// The bytes in the widest vector.
const VECTOR: usize = 64;

/// Copies a plane of elements of `size` bytes to a dense one, if this is the best way to.
#[inline]
pub fn rows(
    level: Level,
    size: usize,
    shape @ [rows, columns]: [usize; 2],
    from: &Side<&[u8], [isize; 2]>,
    to: &mut Side<&mut [u8], [isize; 2]>,
) -> bool {
    rows >= if matches!(from.steps[1], 0 | 1) { MANY_WHOLE_ROWS } else { MANY_ROWS }
        && (2 * size..=VECTOR).contains(&(columns * size))
        && to.steps == [columns as isize, 1]
        && from.steps[0] != from.steps[1].wrapping_mul(columns as isize)
        && dispatch!(level, simd => shuffle(simd, size, shape, *from, &mut to.memory[to.start * size..]))
}

#[inline(always)]
fn shuffle<S: Simd>(
    simd: S,
    size: usize,
    [rows, columns]: [usize; 2],
    from: Side<&[u8], [isize; 2]>,
    out: &mut [u8],
) -> bool {
    let (width, bytes) = (S::u8s::LEN, columns * size);
    let [down, along] = from.steps.map(|step| step.unsigned_abs() * size);
    let Some(spare) = width.checked_sub((columns - 1) * along + size) else { return false };
    let group =
        (width / bytes).min(spare.checked_div(down).map_or(width, |more| more + 1)).min(rows);
    // Rows that are dense or one value move as fast one by one.
    let least = if matches!(from.steps[1], 0 | 1) { 3 } else { 1 };
    if group < least || cfg!(target_arch = "x86_64") && width == 16 {
        return false;
    }
    let lowest = |step: isize, len: usize| if step < 0 { len - 1 } else { 0 };
    let corner = [lowest(from.steps[0], group), lowest(from.steps[1], columns)];
    let mut order = [0; VECTOR];
    for (row, order) in order.chunks_exact_mut(bytes).take(group).enumerate() {
        for (byte, place) in order.iter_mut().enumerate() {
            let column = byte >> size.ilog2();
            *place = (row.abs_diff(corner[0]) * down
                + column.abs_diff(corner[1]) * along
                + (byte & (size - 1))) as u8;
        }
    }
    let (shuffle, ahead) =
        (S::u8s::from_slice(simd, &order[..width]), from.steps[0].signum() * BYTES_AHEAD);
    let out = &mut out[..rows * bytes];
    for row in (0..rows).step_by(group) {
        // The last group overlaps the one before, and each store's excess is overwritten by the next.
        let row = row.min(rows - group);
        let (start, out) = (from.at(row + corner[0], corner[1]) * size, &mut out[row * bytes..]);
        match (from.memory.get(start..start + width), out.get_mut(..width)) {
            (Some(values), Some(out)) => {
                prefetch(simd, values, ahead as usize);
                S::u8s::from_slice(simd, values).swizzle_dyn(shuffle).store_slice(out);
            }
            _ => one_by_one(&from.memory[start..], &order[..group * bytes], out),
        }
    }
    true
}

/// For a group at the end of either side's memory.
#[inline(never)]
fn one_by_one(values: &[u8], order: &[u8], out: &mut [u8]) {
    for (out, &place) in out.iter_mut().zip(order) {
        *out = values[usize::from(place)];
    }
}
