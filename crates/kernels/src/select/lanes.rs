//! Reads tiles of a strided array. A *lane* is the values that one set of results is made of.

use std::ops::Range;

use half::f16;
use quernel_queue::backend::Room;

use super::key::{Class, Coding, Key, Keys, store};
use super::place::scattered;
use crate::map::strided::{Side, copy_plane};
use crate::reduce::Group;
use crate::simd::*;
use crate::view::Untyped;
use crate::{Bool, Element, Layout, Source, View};

/// Columns whose positions are listed at a time.
const TABLE: usize = 64;
/// Runs shorter than this are not worth a call each.
const SHORT_RUN: usize = 8;

type Pick<K> = fn(bytes: &[u8], base: usize, offsets: &[usize], out: &mut [K]);

/// How a type of fewer than 32 bits is stored.
#[derive(Clone, Copy)]
pub enum Coarse {
    Bool,
    U8,
    I8,
    U16,
    I16,
}

/// An array whose elements are read as their bits, extended to the width of `K`.
#[derive(Clone, Copy)]
pub struct Bits<'a, K> {
    pub source: Source<'a, K>,
    pub coding: Coding<K>,
    pub coarse: Option<Coarse>,
    pub bytes: &'a [u8],
    pick: Pick<K>,
}

impl<'a, K: Key> Bits<'a, K> {
    #[inline(always)]
    fn new<Stored: Element>(
        bytes: &'a [u8],
        layout: &'a Layout,
        class: Class,
        coarse: Option<Coarse>,
    ) -> Self {
        fn pick<T: Element, K: Key>(bytes: &[u8], base: usize, offsets: &[usize], out: &mut [K]) {
            let data: &[T] = bytemuck::cast_slice(bytes);
            for (out, offset) in out.iter_mut().zip(offsets) {
                *out = data[base.wrapping_add(*offset)].cast();
            }
        }
        let source = Source::new(View { data: bytemuck::cast_slice::<_, Stored>(bytes), layout });
        Self { source, coding: Coding::new(class), coarse, bytes, pick: pick::<Stored, K> }
    }

    /// Fills `out` from the positions `base + offsets[i]`.
    #[inline(always)]
    pub fn pick(&self, base: usize, offsets: &[usize], out: &mut [K]) {
        (self.pick)(self.bytes, base, offsets, out);
    }

    /// The size of an element in memory.
    pub fn stored(&self) -> usize {
        self.source.untyped().stored
    }
}

/// An array of any real type, ready to be put in order.
#[derive(Clone, Copy)]
pub struct Values<'a>(pub(super) Width<'a>);

#[derive(Clone, Copy)]
pub enum Width<'a> {
    Narrow(Bits<'a, i32>),
    Wide(Bits<'a, i64>),
}

macro_rules! values_from {
    ($($ty:ty: $class:ident as $stored:ty, $width:ident, $coarse:expr;)*) => {$(
        impl<'a> From<View<'a, $ty>> for Values<'a> {
            #[inline(always)]
            fn from(view: View<'a, $ty>) -> Self {
                let bytes = bytemuck::cast_slice(view.data);
                Self(Width::$width(Bits::new::<$stored>(bytes, view.layout, Class::$class, $coarse)))
            }
        }
    )*};
}

values_from! {
    Bool: Signed as Bool, Narrow, Some(Coarse::Bool);
    i8: Signed as i8, Narrow, Some(Coarse::I8);
    u8: Signed as u8, Narrow, Some(Coarse::U8);
    i16: Signed as i16, Narrow, Some(Coarse::I16);
    u16: Signed as u16, Narrow, Some(Coarse::U16);
    f16: F16 as i16, Narrow, Some(Coarse::I16);
    i32: Signed as i32, Narrow, None;
    u32: Unsigned as i32, Narrow, None;
    f32: F32 as i32, Narrow, None;
    i64: Signed as i64, Wide, None;
    u64: Unsigned as i64, Wide, None;
    f64: F64 as i64, Wide, None;
}

/// Some lanes, or some elements of each lane.
type Walk<'a> = (&'a Group, Range<usize>);

/// An array as numbered lanes of equal length.
pub struct Lanes<'a, K> {
    pub level: Level,
    pub bits: &'a Bits<'a, K>,
    pub kept: &'a Group,
    pub reduced: &'a Group,
    pub origin: usize,
}

/// How far apart a group's neighbours lie. Repeats and lone elements count as farthest.
fn spacing(group: &Group) -> usize {
    let stride = if group.line_len() == 1 { 0 } else { group.line_stride(0) };
    stride.unsigned_abs().wrapping_sub(1)
}

impl<K: Key> Lanes<'_, K> {
    /// Whether neighbouring lanes share cache lines, so that they are best read together.
    pub fn are_interleaved(&self) -> bool {
        spacing(self.kept) < spacing(self.reduced)
    }

    /// A lane's `elements`, if they are stored side by side and at full width.
    pub fn in_place(&self, lane: usize, elements: Range<usize>) -> Option<&[K]> {
        let data = self.bits.source.native().filter(|_| self.reduced.strides(0) == [1])?;
        Some(&data[self.kept.position(0, self.origin, lane)..][elements])
    }

    /// Writes each lane's `elements` in a row of `tile`, and anything in the rest of their last line.
    pub fn read_rows(
        &self,
        lanes: Range<usize>,
        elements: Range<usize>,
        tile: &mut [K],
        pitch: usize,
    ) {
        self.read((self.kept, lanes), (self.reduced, elements), tile, pitch);
    }

    /// Writes each lane down a column of `tile`.
    pub fn read_columns(&self, lanes: Range<usize>, tile: &mut [K], pitch: usize) {
        self.read((self.reduced, 0..self.reduced.count()), (self.kept, lanes), tile, pitch);
    }

    /// Writes `count` elements from all over each lane in a row of `tile`.
    pub fn read_sample(&self, lanes: Range<usize>, count: usize, tile: &mut [K], pitch: usize) {
        let mut elements = scattered(self.reduced.count(), count);
        let mut table = [0; TABLE];
        for first in (0..count).step_by(TABLE) {
            let table = &mut table[..TABLE.min(count - first)];
            for (offset, element) in table.iter_mut().zip(&mut elements) {
                *offset = self.reduced.position(0, 0, element);
            }
            self.read_listed((self.kept, lanes.clone()), table, &mut tile[first..], pitch);
        }
    }

    fn read(&self, rows: Walk<'_>, (across, columns): Walk<'_>, tile: &mut [K], pitch: usize) {
        let stride = across.line_stride(0);
        let has_runs = across.line_len().min(columns.len()) >= SHORT_RUN;
        if has_runs && (rows.1.len() == 1 || spacing(across) <= spacing(rows.0)) {
            let Untyped { bytes: memory, stored, convert, .. } = *self.bits.source.untyped();
            if let ([_], [_], None) = (rows.0.shape(), across.shape(), convert) {
                let start = across.position(
                    0,
                    rows.0.position(0, self.origin, rows.1.start),
                    columns.start,
                );
                let from = Side { memory, start, steps: [rows.0.line_stride(0), stride] };
                let to = Side {
                    memory: bytemuck::cast_slice_mut(tile),
                    start: 0,
                    steps: [pitch as isize, 1],
                };
                return copy_plane(self.level, stored, [rows.1.len(), columns.len()], from, to);
            }
            let bases = rows.0.offsets(0, self.origin, rows.1);
            if let [_] = across.shape() {
                let skipped = columns.start as isize * stride;
                for (base, row) in bases.zip(tile.chunks_mut(pitch)) {
                    let (start, run) =
                        (base.wrapping_add_signed(skipped), &mut row[..columns.len()]);
                    self.bits.source.gather(self.level, start, stride, run);
                }
                return;
            }
            for (base, mut row) in bases.zip(tile.chunks_mut(pitch)) {
                for (start, len) in across.lines(0, base, columns.clone()) {
                    self.bits.source.gather(self.level, start, stride, &mut row[..len]);
                    row = &mut row[len..];
                }
            }
            return;
        }
        let (mut table, mut listed, mut done) = (Room::<usize, TABLE>::default(), 0, 0);
        let table = table.stale();
        for (mut start, mut len) in across.lines(0, 0, columns.clone()) {
            while len > 0 {
                let count = len.min(TABLE - listed);
                for offset in &mut table[listed..][..count] {
                    (*offset, start) = (start, start.wrapping_add_signed(stride));
                }
                (len, listed) = (len - count, listed + count);
                if listed == TABLE || done + listed == columns.len() {
                    self.read_listed(rows.clone(), &table[..listed], &mut tile[done..], pitch);
                    (done, listed) = (done + listed, 0);
                }
            }
        }
    }

    /// Writes the elements at `table`'s offsets from each row.
    fn read_listed(&self, (down, rows): Walk<'_>, table: &[usize], tile: &mut [K], pitch: usize) {
        let (stride, mut done) = (down.line_stride(0), 0);
        for (start, len) in down.lines(0, self.origin, rows) {
            let tile = &mut tile[done * pitch..];
            done += len;
            if let Some(data) = self.bits.source.native()
                && stride == 1
                && len > 2
                && transpose(self.level, data, start..start + len, table, tile, pitch).is_some()
            {
                continue;
            }
            for row in 0..len {
                let base = start.wrapping_add_signed(row as isize * stride);
                self.bits.pick(base, table, &mut tile[row * pitch..]);
            }
        }
    }
}

/// Writes the run at each of `table`'s offsets down a column. It reads whole vectors, and gives up
/// if one would pass the end of `data`.
#[inline(never)]
fn transpose<K: Key>(
    level: Level,
    data: &[K],
    run: Range<usize>,
    table: &[usize],
    tile: &mut [K],
    pitch: usize,
) -> Option<()> {
    dispatch!(level, simd => transpose_with(simd, data, run, table, tile, pitch))
}

#[inline(always)]
fn transpose_with<K: Key, S: Simd>(
    simd: S,
    data: &[K],
    run: Range<usize>,
    table: &[usize],
    tile: &mut [K],
    pitch: usize,
) -> Option<()> {
    let lanes = Keys::<K, S>::LEN;
    let last_load = data.len().checked_sub(lanes)?;
    // The next table most likely starts as far on as this one reaches.
    let reach = table[table.len() - 1].wrapping_sub(table[0]);
    let ahead = reach.wrapping_add(reach / (TABLE - 1)).wrapping_mul(size_of::<K>());
    let ahead = if table.len() == TABLE { ahead.max(4096) } else { 4096 };
    for (block, offsets) in table.chunks(lanes).enumerate() {
        let mut padded = [offsets[0]; 16];
        let offsets = if offsets.len() == lanes {
            offsets
        } else {
            padded[..offsets.len()].copy_from_slice(offsets);
            &padded[..lanes]
        };
        let mut first = run.start;
        while first < run.end {
            let mut square = [Keys::<K, S>::splat(simd, K::default()); 16];
            for (vector, offset) in square.iter_mut().zip(&offsets[..lanes]) {
                let at = Some(first.wrapping_add(*offset)).filter(|&at| at <= last_load)?;
                prefetch(simd, bytemuck::cast_slice(&data[at..]), ahead);
                *vector = Keys::<K, S>::from_slice(simd, &data[at..at + lanes]);
            }
            shuffle::transpose(&mut square, lanes, lanes);
            let corner = (first - run.start) * pitch + block * lanes;
            for (row, &vector) in square[..lanes].iter().enumerate() {
                if first + row < run.end {
                    store::<K, S>(vector, tile, corner + row * pitch);
                }
            }
            first += lanes;
        }
    }
    Some(())
}
