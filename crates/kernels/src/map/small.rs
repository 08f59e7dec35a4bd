//! The short cut for one task of dense arrays and single values, which costs less than its plan.

use bytemuck::cast_slice_mut;
use quernel_queue::{Cx, Result};

use super::engine::{Body, Dest};
use super::plan::{MAX_INPUTS, TASK_BYTES};
use super::tile::{STAGED_WORDS, Tile};
use crate::view::Untyped;

#[inline]
pub fn applies(inputs: &[Untyped<'_>], dest: &Dest<'_>) -> bool {
    let len = dest.layout.len();
    let is_ready = |input: &Untyped<'_>| match input.layout.len() {
        1 => true,
        own => {
            let is_dense = own == len && input.convert.is_none() && input.layout.is_row_major();
            is_dense && len * input.stored <= TASK_BYTES
        }
    };
    len.saturating_mul(dest.size) <= TASK_BYTES
        && dest.layout.is_row_major()
        && inputs.iter().all(is_ready)
}

pub fn run(
    cx: &Cx<'_>,
    inputs: &[Untyped<'_>],
    body: Option<Body<'_>>,
    dest: Dest<'_>,
) -> Result<()> {
    let (level, len, size) = (cx.simd(), dest.layout.len(), dest.size);
    let out = &mut dest.bytes[dest.layout.offset() * size..][..len * size];
    let is_single = |input: &Untyped<'_>| input.layout.len() == 1;
    let Some(body) = body else {
        inputs[0].gather(level, inputs[0].layout.offset(), (!is_single(&inputs[0])).into(), out);
        return Ok(());
    };
    let widest_single =
        inputs.iter().filter(|input| is_single(input)).map(|input| input.working).max();
    let step = widest_single.map_or(len, |widest| len.min(8 * STAGED_WORDS / widest));
    let mut repeated = [const { None }; MAX_INPUTS];
    for (input, repeated) in inputs.iter().zip(&mut repeated).filter(|(input, _)| is_single(input))
    {
        let room: &mut [u8] = cast_slice_mut(repeated.insert([0_u64; STAGED_WORDS]));
        input.gather(level, input.layout.offset(), 0, &mut room[..step * input.working]);
    }
    let (mut out, mut first) = (out, 0);
    while first < len {
        let count = step.min(len - first);
        let mut runs: [&[u8]; MAX_INPUTS] = Default::default();
        for ((run, input), repeated) in runs.iter_mut().zip(inputs).zip(&repeated) {
            let bytes = match repeated {
                Some(words) => bytemuck::cast_slice(words),
                None => &input.bytes[(input.layout.offset() + first) * input.stored..],
            };
            *run = &bytes[..count * input.working];
        }
        let (piece, rest) = out.split_at_mut(count * size);
        body(Tile { level, inputs: runs, out: piece })?;
        (out, first) = (rest, first + count);
    }
    Ok(())
}
