//! The short cut for one task whose result is dense, which costs less than its plan.

use bytemuck::cast_slice_mut;
use fearless_simd::Level;
use quernel_queue::{Cx, Result};

use super::engine::{Body, Dest};
use super::plan::{MAX_INPUTS, TASK_BYTES};
use super::tile::{STAGED_WORDS, Tile};
use crate::Layout;
use crate::view::Untyped;

/// The most elements of an input that is gathered or converted.
const GATHERED: usize = 2048;

#[inline(always)]
fn is_single(input: &Untyped<'_>) -> bool {
    input.layout.len() == 1
}

/// Whether an input can be read in place, in the order of the dense `dest`.
#[inline(always)]
fn is_ready(input: &Untyped<'_>, dest: &Layout) -> bool {
    let own = input.layout;
    let in_order = match dest.is_row_major() {
        true => own.is_row_major(),
        false => own.strides().iter().eq(dest.strides()),
    };
    own.len() == dest.len() && in_order && input.convert.is_none()
}

#[inline(always)]
pub fn applies(inputs: &[&Untyped<'_>], dest: &Dest<'_>) -> bool {
    let (layout, len) = (dest.layout, dest.layout.len());
    let can_gather = layout.is_row_major() && len <= GATHERED;
    let suits = |input: &&Untyped<'_>| {
        can_gather
            || is_single(input)
            || is_ready(input, layout) && len * input.stored <= TASK_BYTES
    };
    // Distinct places that fill their span are dense, in some order.
    len.saturating_mul(dest.size) <= TASK_BYTES
        && layout.span() == (layout.offset()..layout.offset() + len)
        && inputs.iter().all(suits)
}

#[inline(always)]
pub fn run(
    cx: &Cx<'_>,
    inputs: &[&Untyped<'_>],
    body: Option<Body<'_>>,
    dest: Dest<'_>,
) -> Result<()> {
    let Dest { bytes, size, layout, .. } = dest;
    let out = &mut bytes[layout.offset() * size..][..layout.len() * size];
    let mut tile = Tile { level: cx.simd(), inputs: Default::default(), out };
    let mut all_ready = true;
    for (run, input) in tile.inputs.iter_mut().zip(inputs) {
        let start = input.layout.offset() * input.stored;
        match is_ready(input, layout) {
            true => *run = &input.bytes[start..][..layout.len() * input.stored],
            false => all_ready = false,
        }
    }
    match body {
        Some(body) if all_ready => return body(tile),
        Some(body) => return run_staged(inputs, body, (layout, size), tile),
        None if all_ready => tile.copy(),
        None => gather(tile.level, inputs[0], layout, 0, tile.out)?,
    }
    Ok(())
}

/// Fills `out` with the elements of `input`, broadcast to `dest`, that are numbered from `first`.
fn gather(
    level: Level,
    input: &Untyped<'_>,
    dest: &Layout,
    first: usize,
    out: &mut [u8],
) -> Result<()> {
    if is_single(input) {
        input.gather(level, input.layout.offset(), 0, out);
    } else if input.layout.len() == dest.len() {
        input.gather_flat(level, first, out);
    } else {
        let layout = &input.layout.broadcast("out", dest.shape())?;
        Untyped { layout, ..*input }.gather_flat(level, first, out);
    }
    Ok(())
}

/// Runs `body` in pieces. The inputs that `whole` lacks pass through the stack.
#[inline(never)]
fn run_staged(
    inputs: &[&Untyped<'_>],
    body: Body<'_>,
    (dest, size): (&Layout, usize),
    whole: Tile<'_>,
) -> Result<()> {
    let Tile { level, inputs: ready, mut out } = whole;
    let staged = inputs.iter().zip(ready).filter(|(_, run)| run.is_empty());
    let bytes = staged.map(|(input, _)| input.working).sum::<usize>().next_power_of_two();
    let mut words = [0_u64; 2 * STAGED_WORDS];
    // A multiple of 8, which keeps each input's room aligned.
    let (step, mut first) = (size_of_val(&words) >> bytes.ilog2(), 0);
    while first < dest.len() {
        let count = step.min(dest.len() - first);
        let mut rest: &mut [u8] = cast_slice_mut(&mut words);
        let mut runs: [&[u8]; MAX_INPUTS] = Default::default();
        for ((run, input), ready) in runs.iter_mut().zip(inputs).zip(ready) {
            if !ready.is_empty() {
                *run = &ready[first * input.stored..][..count * input.stored];
                continue;
            }
            let room;
            (room, rest) = rest.split_at_mut(step * input.working);
            let room = &mut room[..count * input.working];
            if first == 0 || !is_single(input) {
                gather(level, input, dest, first, room)?;
            }
            *run = room;
        }
        let piece;
        (piece, out) = out.split_at_mut(count * size);
        body(Tile { level, inputs: runs, out: piece })?;
        first += count;
    }
    Ok(())
}
