//! One tile's dense inputs and result, and the loops over them.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::Level;
use quernel_queue::backend::Room;
use quernel_queue::{Result, dispatch};

use super::axes::MAX_INPUTS;
use super::strided::request;
use crate::Element;
use crate::convert::convert;

/// The room on the stack for a piece of a run.
const STAGED_BYTES: usize = 2048;

/// Dense runs of equal length. Inputs that a function does not have are empty.
pub struct Tile<'a> {
    pub level: Level,
    pub inputs: [&'a [u8]; MAX_INPUTS],
    pub out: &'a mut [u8],
}

impl<'a> Tile<'a> {
    #[inline(always)]
    pub fn input<T: Pod>(&self, input: usize) -> &'a [T] {
        cast_slice(self.inputs[input])
    }

    /// The same tile with its first two inputs exchanged.
    pub fn swapped(mut self) -> Self {
        self.inputs.swap(0, 1);
        self
    }

    /// The same tile with its one input as the second too.
    pub fn doubled(mut self) -> Self {
        self.inputs[1] = self.inputs[0];
        self
    }

    pub fn copy(self) {
        self.out.copy_from_slice(self.inputs[0]);
    }

    #[inline(always)]
    pub fn unary<A: Pod, O: Pod>(self, f: impl Fn(A) -> O) {
        let (a, out) = (self.input(0), cast_slice_mut(self.out));
        dispatch!(self.level, _ => unary(a, out, f));
    }

    #[inline(always)]
    pub fn binary<A: Pod, B: Pod, O: Pod>(self, f: impl Fn(A, B) -> O) {
        let (a, b, out) = (self.input(0), self.input(1), cast_slice_mut(self.out));
        dispatch!(self.level, _ => binary(a, b, out, f));
    }

    #[inline(always)]
    pub fn ternary<A: Pod, T: Pod>(self, f: impl Fn(A, T, T) -> T) {
        let (a, b, c) = (self.input(0), self.input(1), self.input(2));
        let out = cast_slice_mut(self.out);
        dispatch!(self.level, _ => ternary(a, b, c, out, f));
    }

    /// Runs `quick` on every pair, and then `careful` on those that are not `usual`.
    #[inline(always)]
    pub fn guarded<T: Pod>(
        self,
        usual: impl Fn(T, T) -> bool,
        quick: impl Fn(T, T) -> T,
        careful: impl Fn(T, T) -> T,
    ) {
        let (a, b, out) = (self.input(0), self.input(1), cast_slice_mut(self.out));
        if !dispatch!(self.level, _ => binary_checked(a, b, out, &usual, quick)) {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                if !usual(a, b) {
                    *out = careful(a, b);
                }
            }
        }
    }

    /// As [`unary`](Self::unary), for a function that no SIMD level speeds up.
    pub fn scalar_unary<T: Pod>(self, f: impl Fn(T) -> T) {
        unary(self.input(0), cast_slice_mut(self.out), f);
    }

    /// As [`binary`](Self::binary), for a function that no SIMD level speeds up.
    pub fn scalar_binary<T: Pod>(self, f: impl Fn(T, T) -> T) {
        binary(self.input(0), self.input(1), cast_slice_mut(self.out), f);
    }

    /// Has `compute` take what `out` holds as one more input, before the others.
    pub fn updating(self, compute: &dyn Fn(Tile<'_>) -> Result<()>) -> Result<()> {
        let mut staged = Room::<u8, STAGED_BYTES>::default();
        let staged = staged.stale();
        let mut rest = self.out;
        for block in 0..rest.len().div_ceil(staged.len()) {
            let out;
            (out, rest) = rest.split_at_mut(staged.len().min(rest.len()));
            // Memory would otherwise stand idle while this piece is computed.
            request(out, out.len());
            let range = block * staged.len()..block * staged.len() + out.len();
            let [second, third, _] = self.inputs.map(|run| run.get(range.clone()).unwrap_or(&[]));
            let first = &mut staged[..out.len()];
            first.copy_from_slice(out);
            compute(Tile { level: self.level, inputs: [first, second, third], out })?;
        }
        Ok(())
    }

    /// Has `compute` work on the inputs widened from `T` to `W`.
    ///
    /// It writes booleans if `predicate`, and otherwise `W`, which is narrowed to `T`.
    pub fn widened<T: Element, W: Element>(
        self,
        predicate: bool,
        compute: &dyn Fn(Tile<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut staged = Room::<[u8; STAGED_BYTES], { MAX_INPUTS + 1 }>::default();
        let [wide_out, wide_inputs @ ..] = staged.stale().each_mut();
        let (level, step) = (self.level, wide_out.len() / size_of::<W>());
        let (mut wide_inputs, size) = (wide_inputs, size_of::<T>());
        let out_size = if predicate { 1 } else { size };
        for (block, out) in self.out.chunks_mut(step * out_size).enumerate() {
            let len = out.len() / out_size;
            let mut inputs: [&[u8]; MAX_INPUTS] = Default::default();
            let runs = self.inputs.iter().take_while(|run| !run.is_empty());
            for ((input, wide), run) in inputs.iter_mut().zip(&mut wide_inputs).zip(runs) {
                let wide = &mut wide[..len * size_of::<W>()];
                convert::<T, W>(level, &run[block * step * size..][..len * size], wide);
                *input = wide;
            }
            if predicate {
                compute(Tile { level, inputs, out })?;
            } else {
                let wide_out = &mut wide_out[..len * size_of::<W>()];
                compute(Tile { level, inputs, out: wide_out })?;
                convert::<W, T>(level, wide_out, out);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn unary<A: Copy, O>(a: &[A], out: &mut [O], f: impl Fn(A) -> O) {
    assert!(a.len() == out.len());
    for i in 0..out.len() {
        out[i] = f(a[i]);
    }
}

#[inline(always)]
fn binary<A: Copy, B: Copy, O>(a: &[A], b: &[B], out: &mut [O], f: impl Fn(A, B) -> O) {
    assert!(a.len() == out.len() && b.len() == out.len());
    for i in 0..out.len() {
        out[i] = f(a[i], b[i]);
    }
}

#[inline(always)]
fn ternary<A: Copy, T: Copy>(a: &[A], b: &[T], c: &[T], out: &mut [T], f: impl Fn(A, T, T) -> T) {
    assert!(a.len() == out.len() && b.len() == out.len() && c.len() == out.len());
    for i in 0..out.len() {
        out[i] = f(a[i], b[i], c[i]);
    }
}

/// As [`binary`], and whether every pair was `usual`.
#[inline(always)]
fn binary_checked<T: Copy>(
    a: &[T],
    b: &[T],
    out: &mut [T],
    usual: impl Fn(T, T) -> bool,
    f: impl Fn(T, T) -> T,
) -> bool {
    assert!(a.len() == out.len() && b.len() == out.len());
    let mut all_usual = true;
    for i in 0..out.len() {
        all_usual &= usual(a[i], b[i]);
        out[i] = f(a[i], b[i]);
    }
    all_usual
}
