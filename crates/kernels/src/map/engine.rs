//! What a map computes, where its results go, and the way that it takes.

use quernel_queue::backend::Room;
use quernel_queue::{Cx, Fault, Result};

use super::axes::{Axes, MAX_INPUTS};
use super::tile::Tile;
use super::{blocked, dense};
use crate::view::Untyped;
use crate::{Element, Layout};

/// The most results that are not worth ordering their axes.
const SMALL: usize = 256;

/// What a map computes.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    /// Computes a dense run of results from a dense run of each input.
    pub compute: &'a (dyn Fn(Tile<'_>) -> Result<()> + Sync),
    /// How many times as long that takes as to move the results.
    pub effort: usize,
}

impl<'a> Body<'a> {
    /// One that keeps up with the cache.
    #[inline(always)]
    pub fn light(compute: &'a (dyn Fn(Tile<'_>) -> Result<()> + Sync)) -> Option<Self> {
        Some(Self { compute, effort: 0 })
    }
}

/// Where a map's results go.
pub struct Dest<'a> {
    pub(super) bytes: &'a mut [u8],
    pub(super) size: usize,
    pub(super) layout: &'a Layout,
    /// Whether the body updates what is there.
    pub(super) is_read: bool,
}

impl<'a> Dest<'a> {
    /// The places of `data` that `layout` names, which [is distinct](Layout::is_distinct).
    #[inline]
    pub fn new<T: Element>(data: &'a mut [T], layout: &'a Layout) -> Self {
        Self::of_size(bytemuck::cast_slice_mut(data), size_of::<T>(), layout)
    }

    /// As [`new`](Self::new), for aligned elements of `size` bytes.
    #[inline]
    pub fn of_size(bytes: &'a mut [u8], size: usize, layout: &'a Layout) -> Self {
        Self { bytes, size, layout, is_read: false }
    }

    /// Has [`apply`](super::apply) take the elements that are there as its first input.
    #[must_use]
    pub fn updated(self) -> Self {
        Self { is_read: true, ..self }
    }
}

/// Stores `body` of the inputs, which broadcast to the destination's shape. With no body, copies the first.
pub fn run(
    cx: &Cx<'_>,
    inputs: &[&Untyped<'_>],
    body: Option<Body<'_>>,
    dest: Dest<'_>,
) -> Result<()> {
    let (layout, len) = (dest.layout, dest.layout.len());
    let is_alike = |input: &&Untyped<'_>| {
        let own = input.layout;
        own.shape().iter().eq(layout.shape())
            && (own.is_row_major() && layout.is_row_major()
                || own.strides().iter().eq(layout.strides()))
            && (body.is_none() || input.convert.is_none())
    };
    let is_one_run = len > 0
        && inputs.iter().all(is_alike)
        && layout.span() == (layout.offset()..layout.offset() + len)
        && len.saturating_mul(dense::work(inputs, body, dest.size)) < 2 * dense::LEAST_WORK;
    if !is_one_run {
        let is_small = (1..=SMALL).contains(&len) && layout.is_row_major();
        let is_line = |input: &&Untyped<'_>| {
            let own = input.layout;
            own.ndim() == 0
                || own.shape().iter().eq(layout.shape()) && (own.ndim() == 1 || own.is_row_major())
        };
        return match is_small && inputs.iter().all(is_line) {
            true => run_small(cx, inputs, body, dest),
            false => run_by_axes(cx, inputs, body, dest),
        };
    }
    let out = &mut dest.bytes[layout.offset() * dest.size..][..len * dest.size];
    let run = |input: usize| match inputs.get(input) {
        Some(input) => &input.bytes[input.layout.offset() * input.stored..][..len * input.stored],
        None => &[],
    };
    match body {
        Some(body) => {
            (body.compute)(Tile { level: cx.simd(), inputs: [run(0), run(1), run(2)], out })
        }
        None => {
            inputs[0].gather(cx.simd(), inputs[0].layout.offset(), 1, out);
            Ok(())
        }
    }
}

/// For a few row-major results, of inputs that are each one value or evenly spaced ones.
#[inline(never)]
fn run_small(
    cx: &Cx<'_>,
    inputs: &[&Untyped<'_>],
    body: Option<Body<'_>>,
    dest: Dest<'_>,
) -> Result<()> {
    let (level, len) = (cx.simd(), dest.layout.len());
    let out = &mut dest.bytes[dest.layout.offset() * dest.size..][..len * dest.size];
    let step = |layout: &Layout| match *layout.strides() {
        [] => 0,
        [step] => step,
        _ => 1,
    };
    let Some(body) = body else {
        inputs[0].gather(level, inputs[0].layout.offset(), step(inputs[0].layout), out);
        return Ok(());
    };
    let (mut rooms, mut runs) =
        (Room::<[u8; SMALL * 16], MAX_INPUTS>::default(), [&[][..]; MAX_INPUTS]);
    for ((input, room), run) in inputs.iter().zip(rooms.stale()).zip(&mut runs) {
        let (start, step, bytes) = (input.layout.offset(), step(input.layout), len * input.working);
        *run = if step == 1 && input.convert.is_none() {
            &input.bytes[start * input.stored..][..bytes]
        } else {
            input.gather(level, start, step, &mut room[..bytes]);
            &room[..bytes]
        };
    }
    (body.compute)(Tile { level, inputs: runs, out })
}

#[inline(never)]
fn run_by_axes(
    cx: &Cx<'_>,
    inputs: &[&Untyped<'_>],
    body: Option<Body<'_>>,
    dest: Dest<'_>,
) -> Result<()> {
    let Dest { layout, size, is_read, .. } = dest;
    if let Some(input) = inputs.iter().find(|input| !broadcasts(input.layout, layout)) {
        let (from, to) = (input.layout.shape(), layout.shape());
        return Err(Fault::Shape.of("out", format!("shape {from:?} cannot be broadcast to {to:?}")));
    }
    if layout.is_empty() {
        return Ok(());
    }
    let mut axes = Axes::default();
    axes.fill(layout, size, inputs);
    // Distinct places that fill their span are dense, in some order.
    let span = layout.span();
    if span.len() > layout.len() || layout.len() > axes.tile() && axes.across().is_some() {
        return blocked::run(cx, inputs, body, &axes, dest);
    }
    let out = &mut dest.bytes[span.start * size..span.end * size];
    dense::run(cx, inputs, body, &axes, (out, size, is_read))
}

fn broadcasts(from: &Layout, to: &Layout) -> bool {
    let mut axes = from.shape().iter().rev().zip(to.shape().iter().rev());
    from.ndim() <= to.ndim() && axes.all(|(&from, &to)| from == to || from == 1)
}
