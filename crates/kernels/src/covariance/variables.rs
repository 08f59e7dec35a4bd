//! The input as rows of real numbers, one row a variable, whatever its type and strides.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use quernel_queue::Result;

use crate::simd::{Level, dispatch};
use crate::{Element, Layout, Source, View};

/// The most variables that are gathered at a time.
pub(super) const GATHERED: usize = 32;

/// The side of the squares that are transposed in registers.
const SQUARE: usize = 16;

/// A 2-D input whose rows are variables and whose columns are observations.
#[derive(Clone, Copy)]
pub enum Samples<'a> {
    /// Any type that `f64` holds exactly.
    Real(Source<'a, f64>),
    /// Integers that are centred before they are converted.
    Signed(View<'a, i64>),
    /// The same, unsigned.
    Unsigned(View<'a, u64>),
    /// Single-precision complex numbers.
    ComplexSingle(View<'a, Complex<f32>>),
    /// Double-precision complex numbers.
    ComplexDouble(View<'a, Complex<f64>>),
}

#[derive(Clone, Copy)]
enum Reader<'a> {
    Real(Source<'a, f64>),
    /// The bits, and those to flip so that they are in order as unsigned numbers.
    Integer(Source<'a, u64>, u64),
}

/// Consecutive variables that lie in one memory.
struct Part<'a> {
    reader: Reader<'a>,
    len: usize,
    strides: [isize; 2],
    offset: usize,
}

impl Part<'_> {
    fn position(&self, row: usize, column: usize) -> usize {
        let [down, across] = self.strides;
        self.offset.wrapping_add_signed(row as isize * down + column as isize * across)
    }
}

/// Evenly spaced observations.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub first: usize,
    pub step: usize,
    pub len: usize,
}

impl From<Range<usize>> for Columns {
    fn from(range: Range<usize>) -> Self {
        Self { first: range.start, step: 1, len: range.len() }
    }
}

/// The real variables of one or more inputs with equally many observations.
pub struct Variables<'a> {
    parts: Vec<Part<'a>>,
    pub(super) observations: usize,
    pub(super) complex: bool,
    /// The observation that 64-bit integers are measured from.
    pub(super) anchor: usize,
}

impl<'a> Variables<'a> {
    /// The rows of each input in turn. There is at least one input.
    pub fn new(inputs: &[Samples<'a>]) -> Self {
        let (mut parts, mut imaginary, mut observations) = (Vec::new(), Vec::new(), 0);
        let complex = inputs.iter().any(|samples| {
            matches!(samples, Samples::ComplexSingle(_) | Samples::ComplexDouble(_))
        });
        for &samples in inputs {
            let (reader, layout, width) = samples.reals();
            let (len, offset) = (layout.shape()[0], layout.offset() * width);
            let strides = [0, 1].map(|axis| layout.strides()[axis].wrapping_mul(width as isize));
            parts.push(Part { reader, len, strides, offset });
            if width == 2 {
                imaginary.push(Part { reader, len, strides, offset: offset + 1 });
            } else if complex {
                let zero = Reader::Real(Source::new(View { data: &[0.0], layout }));
                imaginary.push(Part { reader: zero, len, strides: [0, 0], offset: 0 });
            }
            observations = layout.shape()[1];
        }
        parts.extend(imaginary);
        Self { parts, observations, complex, anchor: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len).sum()
    }

    /// The part that holds a variable, and its row there.
    fn find(&self, mut variable: usize) -> (&Part<'a>, usize) {
        for part in &self.parts {
            if variable < part.len {
                return (part, variable);
            }
            variable -= part.len;
        }
        unreachable!("there are that many variables")
    }

    /// Whether a variable's type keeps the squares of its deviations far inside the range of `f64`.
    pub(super) fn is_moderate(&self, variable: usize) -> bool {
        !matches!(self.find(variable).0.reader, Reader::Real(source) if source.native().is_some())
    }

    /// What [`read`](Self::read) subtracts from a variable, as a sum of two numbers.
    #[inline]
    pub(super) fn origin(&self, level: Level, variable: usize) -> [f64; 2] {
        let (part, row) = self.find(variable);
        let Reader::Integer(source, flip) = part.reader else { return [0.0; 2] };
        let mut bits = [0];
        source.gather(level, part.position(row, self.anchor), 1, &mut bits);
        let value = i128::from(bits[0] ^ flip) - i128::from(flip);
        [value as f64, (value - value as f64 as i128) as f64]
    }

    /// Hands `visit` the number and some values of each variable in `rows`.
    ///
    /// `staging` holds the `columns` of [`GATHERED`] variables, or of all.
    pub(super) fn read(
        &self,
        level: Level,
        rows: Range<usize>,
        columns: Columns,
        staging: &mut [f64],
        visit: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        let mut base = 0;
        for part in &self.parts {
            let own = rows.start.saturating_sub(base)..rows.end.saturating_sub(base).min(part.len);
            let strides = [part.strides[0], part.strides[1].wrapping_mul(columns.step as isize)];
            for top in own.clone().step_by(GATHERED) {
                let group = top..own.end.min(top + GATHERED);
                if let Reader::Real(source) = part.reader
                    && strides[1] == 1
                {
                    for row in group {
                        let start = part.position(row, columns.first);
                        visit(base + row, source.run(level, start, 1, columns.len, staging));
                    }
                    continue;
                }
                let start = part.position(top, columns.first);
                let layout = Layout::new(&[group.len(), columns.len], &strides, start)?;
                if let Reader::Real(source) = part.reader
                    && let Some(convert) = source.untyped().convert
                    && source.untyped().stored < size_of::<f64>()
                    && strides[0] == 1
                    && group.len().min(columns.len) >= SQUARE
                {
                    // Converting on the way would leave too few rows in hand to transpose.
                    let (line, rest) = staging.split_at_mut(columns.len);
                    let stored = as_stored(level, source.with_layout(&layout), rest);
                    for (row, values) in
                        group.clone().zip(stored.chunks(stored.len() / group.len()))
                    {
                        convert(level, values, cast_slice_mut(line));
                        visit(base + row, line);
                    }
                    continue;
                }
                let lines = &mut staging[..group.len() * columns.len];
                match part.reader {
                    Reader::Real(source) => {
                        source.with_layout(&layout).gather_flat(level, 0, lines)
                    }
                    Reader::Integer(source, _) => {
                        source.with_layout(&layout).gather_flat(level, 0, cast_slice_mut(lines));
                    }
                }
                for (row, line) in group.zip(lines.chunks_exact_mut(columns.len)) {
                    if let Reader::Integer(source, flip) = part.reader {
                        let mut origin = [0];
                        source.gather(level, part.position(row, self.anchor), 1, &mut origin);
                        dispatch!(level, _ => measure_from(origin[0] ^ flip, flip, line));
                    }
                    visit(base + row, line);
                }
            }
            base += part.len;
        }
        Ok(())
    }
}

impl<'a> Samples<'a> {
    /// The memory as real numbers, the layout, and how many of those numbers an element takes.
    fn reals(self) -> (Reader<'a>, &'a Layout, usize) {
        match self {
            Self::Real(source) => (Reader::Real(source), source.layout(), 1),
            Self::Signed(View { data, layout }) => {
                let source = Source::new(View::<u64> { data: cast_slice(data), layout });
                (Reader::Integer(source, 1 << 63), layout, 1)
            }
            Self::Unsigned(view) => (Reader::Integer(Source::new(view), 0), view.layout, 1),
            Self::ComplexSingle(View { data, layout }) => {
                let source = Source::new(View::<f32> { data: cast_slice(data), layout });
                (Reader::Real(source), layout, 2)
            }
            Self::ComplexDouble(View { data, layout }) => {
                let source = Source::new(View::<f64> { data: cast_slice(data), layout });
                (Reader::Real(source), layout, 2)
            }
        }
    }
}

/// The elements of a type narrower than `f64`, unconverted and in row-major order.
fn as_stored<'b>(level: Level, source: Source<'_, f64>, room: &'b mut [f64]) -> &'b [u8] {
    fn gather<T: Element>(level: Level, bytes: &[u8], layout: &Layout, out: &mut [u8]) {
        let source = Source::<T>::new(View::<T> { data: cast_slice(bytes), layout });
        source.gather_flat(level, 0, cast_slice_mut(out));
    }
    let (bytes, size, layout) = (source.untyped().bytes, source.untyped().stored, source.layout());
    let out = &mut cast_slice_mut(room)[..layout.len() * size];
    match size {
        1 => gather::<u8>(level, bytes, layout, out),
        2 => gather::<u16>(level, bytes, layout, out),
        _ => gather::<u32>(level, bytes, layout, out),
    }
    out
}

/// Replaces the bits of integers with their differences from `origin`, rounded once.
#[inline(always)]
fn measure_from(origin: u64, flip: u64, line: &mut [f64]) {
    for slot in line {
        let value = slot.to_bits() ^ flip;
        let distance = value.abs_diff(origin) as f64;
        *slot = if value < origin { -distance } else { distance };
    }
}
