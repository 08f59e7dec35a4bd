//! The input as rows of real numbers, one row a variable, whatever its type and strides.

use std::iter::once;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;

use crate::packing::{Grid, Matrix};
use crate::reduce::Extended;
use crate::simd::{Level, dispatch};
use crate::{Source, View};

/// Integers whose mean is this near their origin lose to `f64` only a rounding of their deviations.
const NEAR: u64 = 1 << 51;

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

/// Consecutive variables that lie in one memory.
#[derive(Clone, Copy)]
struct Part<'a> {
    matrix: Matrix<'a, f64>,
    /// If they are to be centred as integers: their bits, and those to flip so that they are in
    /// order as unsigned numbers.
    integers: Option<(&'a [u64], u64)>,
}

impl Part<'_> {
    #[inline]
    fn block(&self, rows: Range<usize>, columns: Columns) -> Matrix<'_, f64> {
        let Matrix { source, strides: [down, across], .. } = self.matrix;
        let (start, shape) =
            (self.matrix.position(rows.start, columns.first), [rows.len(), columns.len]);
        let strides = [down, across.wrapping_mul(columns.step as isize)];
        Matrix { source, start, shape, strides, ..self.matrix }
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
    first: Part<'a>,
    others: Vec<Part<'a>>,
    pub(super) len: usize,
    pub(super) observations: usize,
    pub(super) complex: bool,
    /// The observation that shifts are measured from.
    pub(super) anchor: usize,
    /// What each variable of 64-bit integers is measured from. If there are none, that is zero.
    origins: Vec<i128>,
}

impl<'a> Variables<'a> {
    /// The rows of `first`, and then those of any `second`.
    #[inline]
    pub fn new(first: Samples<'a>, second: Option<Samples<'a>>) -> Self {
        let (part, complex) = first.part();
        let [len, observations] = part.matrix.shape;
        let mut variables = Self {
            first: part,
            others: Vec::new(),
            len,
            observations,
            complex,
            anchor: 0,
            origins: Vec::new(),
        };
        if complex || second.is_some() {
            variables.add_parts(second);
        }
        variables
    }

    /// Adds the `second` input's real parts, and then all the imaginary parts if there are any.
    fn add_parts(&mut self, second: Option<Samples<'a>>) {
        let inputs = [Some((self.first, self.complex)), second.map(Samples::part)];
        self.others.extend(inputs[1].map(|(part, _)| part));
        self.complex = inputs.iter().flatten().any(|&(_, is_complex)| is_complex);
        for (Part { matrix, .. }, is_complex) in
            inputs.into_iter().flatten().filter(|_| self.complex)
        {
            let zero = Source::new(View { data: &[0.0], layout: matrix.source.layout() });
            let matrix = match is_complex {
                true => Matrix { start: matrix.start + 1, ..matrix },
                false => Matrix::at(zero, 0, matrix.shape, [0, 0]),
            };
            self.others.push(Part { matrix, integers: None });
        }
        self.len = self.parts().map(|part| part.matrix.shape[0]).sum();
    }

    /// Sets the anchor, and measures integers from it if they are large there.
    #[inline]
    pub(super) fn anchor_at(&mut self, anchor: usize) {
        self.anchor = anchor;
        self.move_origins(|variables, i| {
            let (Part { matrix, integers }, row) = variables.find(i);
            integers.map_or(0, |(bits, flip)| {
                i128::from(bits[matrix.position(row, anchor)] ^ flip) - i128::from(flip)
            })
        });
    }

    /// Measures each variable of 64-bit integers from its `centre`, if that is far from its origin.
    /// Says whether one was.
    #[inline]
    pub(super) fn move_origins(&mut self, centre: impl Fn(&Self, usize) -> i128) -> bool {
        let mut moved = false;
        for i in 0..if self.parts().any(|part| part.integers.is_some()) { self.len } else { 0 } {
            let Some((_, flip)) = self.find(i).0.integers else { continue };
            let centre = centre(self, i).clamp(-i128::from(flip), i128::from(u64::MAX - flip));
            if centre.abs_diff(self.whole_origin(i)) >= NEAR.into() {
                self.origins.resize(self.len, 0);
                (self.origins[i], moved) = (centre, true);
            }
        }
        moved
    }

    /// Whether any variable is measured from an origin.
    #[inline]
    pub(super) fn has_origins(&self) -> bool {
        !self.origins.is_empty()
    }

    /// What is subtracted from a variable as it is read.
    pub(super) fn whole_origin(&self, variable: usize) -> i128 {
        self.origins.get(variable).copied().unwrap_or(0)
    }

    #[inline]
    fn parts(&self) -> impl Iterator<Item = &Part<'a>> {
        once(&self.first).chain(&self.others)
    }

    /// The part that holds a variable, and its row there.
    #[inline]
    fn find(&self, mut variable: usize) -> (&Part<'a>, usize) {
        for part in self.parts() {
            if variable < part.matrix.shape[0] {
                return (part, variable);
            }
            variable -= part.matrix.shape[0];
        }
        unreachable!("there are that many variables")
    }

    /// Whether a variable's type keeps the squares of its deviations far inside the range of `f64`.
    pub(super) fn is_moderate(&self, variable: usize) -> bool {
        self.find(variable).0.matrix.source.native().is_none()
    }

    /// [`whole_origin`](Self::whole_origin), as a float with no rounding.
    pub(super) fn origin(&self, variable: usize) -> Extended {
        let value = self.whole_origin(variable);
        Extended::sum_of(value as f64, (value - value as f64 as i128) as f64)
    }

    /// Whether each observation's values lie together.
    #[inline]
    pub(super) fn is_columnar(&self) -> bool {
        self.others.is_empty() && !self.has_origins() && self.first.matrix.is_columnar
    }

    /// How much staging [`grid`](Self::grid) needs for a block of consecutive observations of this size.
    #[inline]
    pub(super) fn staging(&self, size: usize) -> usize {
        if self.others.is_empty() && !self.has_origins() && self.first.matrix.is_in_place() {
            0
        } else {
            size
        }
    }

    /// Some values of the variables in `rows`: in place if possible, else in `staging`.
    #[inline]
    pub(super) fn grid<'b>(
        &'b self,
        level: Level,
        rows: Range<usize>,
        columns: Columns,
        staging: &'b mut [f64],
    ) -> Grid<'b, f64> {
        let (part, top) = self.find(rows.start);
        if top + rows.len() <= part.matrix.shape[0]
            && (part.integers.is_none() || !self.has_origins())
        {
            return part.block(top..top + rows.len(), columns).grid(level, staging);
        }
        let shape = [rows.len(), columns.len];
        self.read(level, rows, columns, staging);
        Grid::dense(staging, shape, false)
    }

    /// Copies them to `out`, one variable after another.
    pub(super) fn read(
        &self,
        level: Level,
        mut rows: Range<usize>,
        columns: Columns,
        mut out: &mut [f64],
    ) {
        while !rows.is_empty() {
            let (part, top) = self.find(rows.start);
            let count = rows.len().min(part.matrix.shape[0] - top);
            let (block, lines) =
                (part.block(top..top + count, columns), out.split_at_mut(count * columns.len));
            if let Some((data, flip)) = part.integers.filter(|_| self.has_origins()) {
                let bits = Source::<u64>::new(View { data, layout: block.source.layout() });
                Matrix::at(bits, block.start, block.shape, block.strides)
                    .read(level, cast_slice_mut(lines.0));
                for (origin, line) in
                    self.origins[rows.start..].iter().zip(lines.0.chunks_exact_mut(columns.len))
                {
                    let origin = (origin + i128::from(flip)) as u64;
                    dispatch!(level, _ => measure_from(origin, flip, line));
                }
            } else {
                block.read(level, lines.0);
            }
            (rows.start, out) = (rows.start + count, lines.1);
        }
    }
}

impl<'a> Samples<'a> {
    /// The real parts, and whether each is followed by an imaginary one.
    #[inline]
    fn part(self) -> (Part<'a>, bool) {
        let (source, integers, width) = match self {
            Self::Real(source) => (source, None, 1),
            Self::Signed(view) => (Source::new(view), Some((cast_slice(view.data), 1 << 63)), 1),
            Self::Unsigned(view) => (Source::new(view), Some((view.data, 0)), 1),
            Self::ComplexSingle(View { data, layout }) => {
                (Source::new(View::<f32> { data: cast_slice(data), layout }), None, 2)
            }
            Self::ComplexDouble(View { data, layout }) => {
                (Source::new(View::<f64> { data: cast_slice(data), layout }), None, 2)
            }
        };
        let matrix = Matrix::new(source);
        let strides = matrix.strides.map(|stride| stride.wrapping_mul(width as isize));
        (
            Part { matrix: Matrix { start: matrix.start * width, strides, ..matrix }, integers },
            width == 2,
        )
    }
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
