//! Fills a dense destination from its start to its end, where no large input is transposed.
//!
//! One axis is *cut*. A *slab* is one index of it with all of the axes after it, and a tile or a task
//! is a number of slabs.

use quernel_queue::backend::{Room, write_uncached};
use quernel_queue::{Cx, Result, baseline_simd};

use super::axes::{Axes, Axis, MAX_INPUTS, OPERANDS, TILE_BYTES};
use super::engine::Body;
use super::strided::{Side, copy_box, copy_plane};
use super::tile::Tile;
use crate::parts::for_parts;
use crate::simd::{Level, prefetch};
use crate::view::Untyped;
use crate::{Dims, Strides};

/// Work is measured in bytes moved through the L2 cache. This much is worth a task.
pub const LEAST_WORK: usize = 320 << 10;
const MOST_WORK: usize = 2 << 20;
/// A row of this many bytes is better read where it is than gathered with its neighbours.
const LONG_ROW: usize = 1024;
/// Operands of more bytes than this leave no result in the last cache.
const CACHED_BYTES: usize = 56 << 20;
/// A tile of a result that passes the caches by. Reads and writes overlap only if they alternate often.
const UNCACHED_TILE_BYTES: usize = 2 << 10;
/// How far ahead of such a result its inputs are fetched.
const FETCHED_AHEAD: usize = 3 * UNCACHED_TILE_BYTES;

/// What one element of a map costs.
#[inline(always)]
pub fn work(inputs: &[&Untyped<'_>], body: Option<Body<'_>>, size: usize) -> usize {
    let read = inputs.iter().map(|input| input.stored.max(input.working)).sum::<usize>();
    read + size * (1 + body.map_or(0, |body| body.effort))
}

/// Stores `body` of the inputs in `out`, or with no body copies the first.
#[inline(always)]
pub fn run(
    cx: &Cx<'_>,
    inputs: &[&Untyped<'_>],
    body: Option<Body<'_>>,
    axes: &Axes,
    (out, size, is_read): (&mut [u8], usize, bool),
) -> Result<()> {
    let (list, len) = (&axes.list[..], out.len() >> size.ilog2());
    let read =
        |input: &&Untyped<'_>| input.layout.len().min(input.layout.span().len()) * input.stored;
    let uncached = out.len() > CACHED_BYTES / 8
        && !is_read
        && inputs.iter().map(read).fold(out.len(), usize::saturating_add) > CACHED_BYTES;
    let tile = if uncached { axes.tile().min(UNCACHED_TILE_BYTES / size) } else { axes.tile() };

    let (mut cut, mut slab) = (list.len() - 1, 1);
    let by_rows = matches!(list, [.., outer, row] if row.len * axes.widest >= LONG_ROW
    && (1..=inputs.len()).any(|operand| {
        row.steps[operand] == 1 && outer.steps[operand] != 0 && !row.leads_to(outer, operand)
    }));
    while cut > 0 && !by_rows && slab * list[cut].len <= tile {
        (slab, cut) = (slab * list[cut].len, cut - 1);
    }
    let is_dense: [_; MAX_INPUTS] = std::array::from_fn(|input| {
        list[cut..].iter().all(|axis| axis.steps[input + 1] == axis.steps[0])
    });
    let needs_room = inputs
        .iter()
        .zip(is_dense)
        .any(|(input, dense)| !dense || body.is_some() && input.convert.is_some());
    let step = match (needs_room || uncached) && len > tile {
        // Whole cache lines, if a tile has that many slabs.
        true => Some(tile / slab / 64 * 64).filter(|&step| step > 0).unwrap_or(tile / slab),
        false => usize::MAX,
    };
    let level = cx.simd();
    let map = Map {
        level,
        inputs,
        body,
        starts: axes.starts,
        list,
        cut,
        slab,
        step,
        size,
        is_dense,
        uncached,
    };

    let is_gathered = |&input: &usize| !is_dense[input] && inputs[input].layout.len() > tile;
    let gathering = (0..inputs.len()).filter(is_gathered).count() * 2 * axes.widest;
    let work = len.saturating_mul(work(inputs, body, size) + gathering);
    if work < 2 * LEAST_WORK {
        return map.task(0, out);
    }
    // No bit of a result depends on these cuts, so they may suit the device.
    let tasks = (work / LEAST_WORK).min(cx.threads()).max(work.div_ceil(MOST_WORK));
    let slabs = (len / slab).div_ceil(tasks.next_multiple_of(cx.threads().min(2)));
    let slabs = if slab < 64 { slabs.next_multiple_of(64) } else { slabs };
    for_parts(cx, out, slabs * slab * size, |first, out| map.task(first / size / slab, out))
}

struct Map<'a> {
    level: Level,
    inputs: &'a [&'a Untyped<'a>],
    body: Option<Body<'a>>,
    starts: [usize; OPERANDS],
    list: &'a [Axis],
    cut: usize,
    /// The elements in a slab, the most slabs in a tile, and the size of a result.
    slab: usize,
    step: usize,
    size: usize,
    /// Whether the tiles of each input are dense.
    is_dense: [bool; MAX_INPUTS],
    uncached: bool,
}

/// The start and the slabs of a tile.
type Piece = (usize, usize);

impl Map<'_> {
    /// Fills `out` from slab number `first`.
    #[inline(never)]
    fn task(&self, first: usize, out: &mut [u8]) -> Result<()> {
        let mut room = Room::<[u8; TILE_BYTES], OPERANDS>::default();
        let [staging, rooms @ ..] = room.stale();
        let mut tiles = Tiles { rooms, staging, held: [(0, 0); MAX_INPUTS] };
        let len = out.len() >> self.size.ilog2();
        if self.uncached {
            return self.uncached_task(first, len, &mut tiles, out);
        }
        let mut rest = out;
        self.each_tile(first, len, |starts, slabs| {
            let out;
            (out, rest) = std::mem::take(&mut rest).split_at_mut(slabs * self.slab * self.size);
            self.tile(starts, slabs, &mut tiles, out)
        })
    }

    #[inline(never)]
    fn uncached_task(
        &self,
        first: usize,
        len: usize,
        tiles: &mut Tiles<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        let mut room = Room::<u8, UNCACHED_TILE_BYTES>::default();
        let room = room.stale();
        let (row, shift) = (self.list[self.list.len() - 1], self.size.ilog2());
        // The bytes from one element to the next, of the inputs that go evenly through a tile.
        let pitches = [0, 1].map(|input| match (self.inputs.get(input), row.steps[input + 1]) {
            (Some(source), step @ -4..=4) if self.is_dense[input] || self.slab == 1 => {
                step * source.stored as isize
            }
            _ => 0,
        });
        write_uncached(out, |out| {
            self.each_tile(first, len, |starts, slabs| {
                let result = &mut room[..slabs * self.slab * self.size];
                self.tile(starts, slabs, tiles, result)?;
                // The inputs' later tiles are fetched meanwhile, each at its own pace.
                let streams = [0, 1].map(|input| {
                    let source = self.inputs.get(input).unwrap_or(&self.inputs[0]);
                    (source.bytes, starts[input + 1] * source.stored, pitches[input])
                });
                out.append(result, |done| {
                    for (bytes, start, pitch) in streams {
                        let offset = ((FETCHED_AHEAD + done) as isize * pitch) >> shift;
                        let (start, mut at) = (start.wrapping_add_signed(offset), 0);
                        while at < (64 * pitch.unsigned_abs()) >> shift {
                            prefetch(baseline_simd(), bytes, start.wrapping_add(at));
                            at += 64;
                        }
                    }
                });
                Ok(())
            })
        })
    }

    /// Shows `visit` the operands' starts and the slabs of each tile of `len` elements from slab `first`.
    #[inline(always)]
    fn each_tile(
        &self,
        first: usize,
        mut len: usize,
        mut visit: impl FnMut(&[usize; OPERANDS], usize) -> Result<()>,
    ) -> Result<()> {
        let (outer, along) = (&self.list[..self.cut], &self.list[self.cut]);
        let advance = |starts: &mut [usize; OPERANDS], axis: &Axis, by: usize| {
            for (start, step) in starts.iter_mut().zip(axis.steps) {
                *start = start.wrapping_add_signed((by as isize).wrapping_mul(step));
            }
        };
        let (mut line, mut index) =
            if first == 0 { (0, 0) } else { (first / along.len, first % along.len) };
        while len > 0 {
            let (mut starts, mut rest) = (self.starts, line);
            if let [outermost, others @ ..] = outer {
                for axis in others.iter().rev() {
                    advance(&mut starts, axis, rest % axis.len);
                    rest /= axis.len;
                }
                advance(&mut starts, outermost, rest);
            }
            advance(&mut starts, along, index);
            while index < along.len && len > 0 {
                let mut slabs = self.step.min(along.len - index);
                if slabs * self.slab > len {
                    slabs = len / self.slab;
                }
                visit(&starts, slabs)?;
                advance(&mut starts, along, slabs);
                (index, len) = (index + slabs, len - slabs * self.slab);
            }
            (line, index) = (line + 1, 0);
        }
        Ok(())
    }

    #[inline(always)]
    fn tile(
        &self,
        starts: &[usize; OPERANDS],
        slabs: usize,
        tiles: &mut Tiles<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        let Some(body) = self.body else {
            self.load(0, (starts[1], slabs), tiles.staging, out);
            return Ok(());
        };
        let (len, mut inputs) = (slabs * self.slab, [&[][..]; MAX_INPUTS]);
        for (input, (room, source)) in tiles.rooms.iter_mut().zip(self.inputs).enumerate() {
            let (start, held) = (starts[input + 1], &mut tiles.held[input]);
            if self.is_dense[input] && source.convert.is_none() {
                inputs[input] = &source.bytes[start * source.stored..][..len * source.stored];
                continue;
            }
            let run = &mut room[..len * source.working];
            if held.0 != start || held.1 < slabs {
                *held = (start, slabs);
                self.load(input, *held, tiles.staging, run);
            }
            inputs[input] = run;
        }
        (body.compute)(Tile { level: self.level, inputs, out })
    }

    /// Fills `out` with a tile of an input, in its working type.
    #[inline(never)]
    fn load(&self, input: usize, (start, slabs): Piece, staging: &mut [u8], out: &mut [u8]) {
        let Untyped { bytes, stored, convert, .. } = *self.inputs[input];
        let len = slabs * self.slab * stored;
        match (convert, self.is_dense[input]) {
            (None, true) => out.copy_from_slice(&bytes[start * stored..][..len]),
            (None, false) => self.gather(input, (start, slabs), out),
            (Some(convert), true) => convert(self.level, &bytes[start * stored..][..len], out),
            (Some(convert), false) => {
                self.gather(input, (start, slabs), &mut staging[..len]);
                convert(self.level, &staging[..len], out);
            }
        }
    }

    fn gather(&self, input: usize, (start, slabs): Piece, out: &mut [u8]) {
        let Untyped { bytes: memory, stored, .. } = *self.inputs[input];
        let step = |axis: &Axis| axis.steps[input + 1];
        let (shape, steps) = match &self.list[self.cut..] {
            [only] => ([1, slabs], [0, step(only)]),
            [cut, row] => ([slabs, row.len], [step(cut), step(row)]),
            axes => {
                let (mut shape, steps): (Dims, Strides) =
                    axes.iter().map(|axis| (axis.len, step(axis))).unzip();
                shape[0] = slabs;
                let from = Side { memory, start, steps: Some(&steps[..]) };
                return copy_box(
                    self.level,
                    stored,
                    &shape,
                    from,
                    Side { memory: out, start: 0, steps: None },
                );
            }
        };
        let to = Side { memory: out, start: 0, steps: [shape[1] as isize, 1] };
        copy_plane(self.level, stored, shape, Side { memory, start, steps }, to);
    }
}

/// A task's room for the inputs that are not read in place.
struct Tiles<'a> {
    rooms: &'a mut [[u8; TILE_BYTES]; MAX_INPUTS],
    staging: &'a mut [u8],
    /// What each room holds. A broadcast input repeats its tiles.
    held: [Piece; MAX_INPUTS],
}
