//! Runs a body over every tile of a [`Plan`], for maps that transpose or whose destination has gaps.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};
use smallvec::SmallVec;

use super::axes::{Axes, MAX_INPUTS};
use super::engine::{Body, Dest};
use super::plan::{Block, Plan};
use super::strided::{Side, copy_box};
use super::tile::Tile;
use crate::layout::{is_dense, row_major_strides};
use crate::view::Untyped;
use crate::{Dims, Offsets, Strides};

/// A row of this many bytes is worth a call of the body.
const LONG_ROW: usize = 256;

/// Stores `body` of the inputs, or with no body copies the first.
#[inline(never)]
pub fn run(
    cx: &Cx<'_>,
    inputs: &[&Untyped<'_>],
    body: Option<Body<'_>>,
    axes: &Axes,
    dest: Dest<'_>,
) -> Result<()> {
    let (plan, size, widest) = (&Plan::new(axes), dest.size, axes.widest);
    let buffer_bytes = (plan.tile.iter().product::<usize>() * widest).next_multiple_of(64);
    let turned = plan.shared_across.filter(|_| !dest.is_read);
    let input_strides = std::array::from_fn(|input| turn(turned, &plan.strides[input + 1]));
    let map = Map {
        turned,
        input_strides,
        cx,
        plan,
        inputs,
        body,
        size,
        widest,
        is_read: dest.is_read,
        buffer_bytes,
    };

    let mut rest = Window { start: 0, bytes: dest.bytes };
    let mut band = Vec::new();
    // A task that ends part-way along the axes inside `across` owns one stretch per index of it.
    let striped = plan.across.filter(|&axis| plan.task[axis + 1..] != plan.whole.shape[axis + 1..]);
    let tasks = (0..plan.whole.count(&plan.task)).map(move |number| {
        let task = plan.piece(&plan.whole, &plan.task, number);
        let Some(axis) = striped else {
            let window = rest.take(plan.dest_span(task.starts[0], &task.shape), size);
            return (task, SmallVec::from_buf([window]));
        };
        let span = |index: usize, shape: &[usize]| {
            let start = task.starts[0] + index * plan.strides[0][axis] as usize;
            plan.dest_span(start, &shape[axis + 1..])
        };
        if task.starts[0] >= rest.start {
            band.clear();
            band.extend((0..task.shape[axis]).map(|i| rest.take(span(i, &plan.whole.shape), size)));
        }
        let stripes = band.iter_mut().enumerate();
        let windows = stripes.map(|(i, row)| row.take(span(i, &task.shape), size)).collect();
        (task, windows)
    });
    cx.for_each_with(
        tasks,
        || Ok(Buffers::default()),
        |buffers, (task, mut windows)| {
            (0..task.count(&plan.tile)).try_for_each(|number| {
                // Only a transposing task is long enough to need this.
                plan.across.map_or(Ok(()), |_| cx.check())?;
                map.tile(&plan.piece(&task, &plan.tile, number), &mut windows, buffers)
            })
        },
    )
}

/// `values` with that of `axis`, if any, and the last exchanged.
fn turn<T: Copy>(axis: Option<usize>, values: &[T]) -> SmallVec<[T; 4]> {
    let mut turned = SmallVec::from_slice(values);
    if let Some(axis) = axis {
        turned.swap(axis, values.len() - 1);
    }
    turned
}

/// The part of the destination from position `start` on that one task may write.
struct Window<'a> {
    start: usize,
    bytes: &'a mut [u8],
}

impl<'a> Window<'a> {
    /// Splits off `span`, and keeps what follows it.
    fn take(&mut self, span: Range<usize>, size: usize) -> Self {
        let from_span = &mut std::mem::take(&mut self.bytes)[(span.start - self.start) * size..];
        let (bytes, rest) = from_span.split_at_mut(span.len() * size);
        *self = Self { start: span.end, bytes: rest };
        Self { start: span.start, bytes }
    }
}

/// Room for a tile, allocated on first use.
#[derive(Default)]
struct Buffer {
    memory: Option<Scratch<u8>>,
    /// The first position and length of the tile that it holds. Broadcast inputs repeat theirs.
    holds: Option<(usize, Dims)>,
}

#[derive(Default)]
struct Buffers {
    inputs: [Buffer; MAX_INPUTS],
    staging: Buffer,
    result: Buffer,
}

struct Map<'a> {
    cx: &'a Cx<'a>,
    plan: &'a Plan,
    inputs: &'a [&'a Untyped<'a>],
    /// The axis that changes places with the last while a tile is read and computed.
    turned: Option<usize>,
    input_strides: [Strides; MAX_INPUTS],
    body: Option<Body<'a>>,
    size: usize,
    widest: usize,
    is_read: bool,
    buffer_bytes: usize,
}

impl Map<'_> {
    fn tile(&self, tile: &Block, windows: &mut [Window<'_>], buffers: &mut Buffers) -> Result<()> {
        if self.suits_rows(tile, windows.len()) {
            return self.by_rows(tile, windows, buffers);
        }
        let (level, bytes) = (self.cx.simd(), tile.len() * self.size);
        let Buffers { inputs, staging, result } = buffers;
        let strides = &self.plan.strides[0];
        let mut compute = |out: &mut [u8]| match self.body {
            None => self.load(0, tile, staging, out),
            Some(Body { compute: body, .. }) => {
                let read = Block { starts: tile.starts, shape: turn(self.turned, &tile.shape) };
                let mut runs: [&[u8]; MAX_INPUTS] = Default::default();
                for (input, buffer) in inputs[..self.inputs.len()].iter_mut().enumerate() {
                    runs[input] = self.run(input, &read, staging, buffer)?;
                }
                if self.turned.is_none() {
                    return body(Tile { level, inputs: runs, out });
                }
                let memory = &mut self.room(staging)?[..bytes];
                body(Tile { level, inputs: runs, out: memory })?;
                let steps = turn(self.turned, &row_major_strides(&read.shape));
                let from = Side { memory: &*memory, start: 0, steps: Some(&steps[..]) };
                copy_box(
                    level,
                    self.size,
                    &tile.shape,
                    from,
                    Side { memory: out, start: 0, steps: None },
                );
                Ok(())
            }
        };
        if let [window] = windows
            && is_dense(&tile.shape, strides)
        {
            return compute(
                &mut window.bytes[(tile.starts[0] - window.start) * self.size..][..bytes],
            );
        }
        if let ([window], [source @ Untyped { convert: None, .. }], None) =
            (&mut *windows, self.inputs, self.body)
        {
            let steps = Some(&self.plan.strides[1][..]);
            let from = Side { memory: source.bytes, start: tile.starts[1], steps };
            let start = tile.starts[0] - window.start;
            let to = Side { memory: &mut *window.bytes, start, steps: Some(&strides[..]) };
            copy_box(level, self.size, &tile.shape, from, to);
            return Ok(());
        }
        let result = &mut self.room(result)?[..bytes];
        let axis = self.plan.across.filter(|_| windows.len() > 1).map_or(0, |axis| axis + 1);
        let start = tile.starts[0] - windows[0].start;
        let (shape, steps, part) =
            (&tile.shape[axis..], Some(&strides[axis..]), bytes / windows.len());
        if self.is_read {
            for (memory, window) in result.chunks_mut(part).zip(&*windows) {
                let from = Side { memory: &*window.bytes, start, steps };
                copy_box(level, self.size, shape, from, Side { memory, start: 0, steps: None });
            }
        }
        compute(result)?;
        for (memory, window) in result.chunks(part).zip(windows) {
            let to = Side { memory: &mut *window.bytes, start, steps };
            copy_box(level, self.size, shape, Side { memory, start: 0, steps: None }, to);
        }
        Ok(())
    }

    /// Whether a tile's rows are better worked on one at a time, where they lie, than gathered.
    fn suits_rows(&self, tile: &Block, windows: usize) -> bool {
        let strides = &self.plan.strides[0];
        let is_plain_copy = self.body.is_none() && self.inputs[0].convert.is_none();
        self.turned.is_none()
            && strides.last() == Some(&1)
            && tile.shape.last().is_some_and(|columns| columns * self.widest >= LONG_ROW)
            && (windows > 1 || !is_plain_copy && !is_dense(&tile.shape, strides))
    }

    fn by_rows(
        &self,
        tile: &Block,
        windows: &mut [Window<'_>],
        buffers: &mut Buffers,
    ) -> Result<()> {
        let (level, Buffers { inputs, staging, .. }) = (self.cx.simd(), buffers);
        let (&columns, outer) = tile.shape.split_last().expect("there is an axis");
        let (rows, last) = (tile.len() / columns, outer.len());
        let offsets = |operand: usize| {
            Offsets::new(outer, &self.plan.strides[operand][..last], tile.starts[operand], 0..rows)
        };
        // Each input's memory, the size of its elements there, and where its rows start unless they adjoin.
        let mut sources = SmallVec::<[_; MAX_INPUTS]>::new();
        for (input, (source, buffer)) in self.inputs.iter().zip(inputs).enumerate() {
            let is_usable = source.convert.is_none() || self.body.is_none();
            sources.push(match self.plan.strides[input + 1][last] {
                1 if is_usable => (source.bytes, source.stored, Some(offsets(input + 1))),
                _ if self.body.is_some() => {
                    (self.run(input, tile, staging, buffer)?, source.working, None)
                }
                _ => {
                    let run = &mut self.room(buffer)?[..tile.len() * source.stored];
                    self.gather(input, tile, run);
                    (&*run, source.stored, None)
                }
            });
        }
        let (mut starts, mut row, per_window) = (offsets(0), 0, rows / windows.len());
        for window in windows {
            for start in starts.by_ref().take(per_window) {
                let mut inputs: [&[u8]; MAX_INPUTS] = Default::default();
                for (run, (bytes, size, starts)) in inputs.iter_mut().zip(&mut sources) {
                    let start = starts.as_mut().and_then(Iterator::next).unwrap_or(row * columns);
                    *run = &bytes[start * *size..][..columns * *size];
                }
                let out =
                    &mut window.bytes[(start - window.start) * self.size..][..columns * self.size];
                match (self.body, self.inputs.first().and_then(|input| input.convert)) {
                    (Some(body), _) => (body.compute)(Tile { level, inputs, out })?,
                    (None, Some(convert)) => convert(level, inputs[0], out),
                    (None, None) => out.copy_from_slice(inputs[0]),
                }
                row += 1;
            }
        }
        Ok(())
    }

    /// Fills `memory` with a tile of an input, as it is stored.
    fn gather(&self, input: usize, tile: &Block, memory: &mut [u8]) {
        let (source, steps) = (self.inputs[input], Some(&self.input_strides[input][..]));
        let from = Side { memory: source.bytes, start: tile.starts[input + 1], steps };
        copy_box(
            self.cx.simd(),
            source.stored,
            &tile.shape,
            from,
            Side { memory, start: 0, steps: None },
        );
    }

    fn room<'b>(&self, buffer: &'b mut Buffer) -> Result<&'b mut [u8]> {
        Ok(match &mut buffer.memory {
            Some(memory) => memory,
            empty => empty.insert(self.cx.recycled(self.buffer_bytes)?),
        })
    }

    /// A tile of an input as it is stored, if it is dense there.
    fn in_place(&self, input: usize, tile: &Block) -> Option<&[u8]> {
        let Untyped { bytes, stored, .. } = *self.inputs[input];
        is_dense(&tile.shape, &self.input_strides[input])
            .then(|| &bytes[tile.starts[input + 1] * stored..][..tile.len() * stored])
    }

    /// A tile of an input as a dense run of its working type.
    fn run<'b>(
        &'b self,
        input: usize,
        tile: &Block,
        staging: &mut Buffer,
        buffer: &'b mut Buffer,
    ) -> Result<&'b [u8]> {
        let source = &self.inputs[input];
        if let (None, Some(run)) = (source.convert, self.in_place(input, tile)) {
            return Ok(run);
        }
        let wanted = Some((tile.starts[input + 1], tile.shape.clone()));
        let stale = buffer.holds != wanted;
        buffer.holds = wanted;
        let run = &mut self.room(buffer)?[..tile.len() * source.working];
        if stale {
            self.load(input, tile, staging, run)?;
        }
        Ok(run)
    }

    /// Fills `out` with a tile of an input, in its working type.
    fn load(&self, input: usize, tile: &Block, staging: &mut Buffer, out: &mut [u8]) -> Result<()> {
        let (level, source) = (self.cx.simd(), &self.inputs[input]);
        match (source.convert, self.in_place(input, tile)) {
            (None, Some(run)) => out.copy_from_slice(run),
            (None, None) => self.gather(input, tile, out),
            (Some(convert), Some(run)) => convert(level, run, out),
            (Some(convert), None) => {
                let run = &mut self.room(staging)?[..tile.len() * source.stored];
                self.gather(input, tile, run);
                convert(level, run, out);
            }
        }
        Ok(())
    }
}
