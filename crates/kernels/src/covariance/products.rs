//! The sums of products of deviations, in whichever form is cheaper.

use fearless_simd::f64x8;
use quernel_queue::backend::Room;
use quernel_queue::{Cx, Result};

use super::deviations::{Centres, Deviations};
use super::factors::Factors;
use super::squares::{LINE, Line, vector};
use super::triangle::Triangle;
use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch, prefetch};

/// How far along a row its memory is asked for, in bytes.
const AHEAD: usize = 512;

/// A symmetric matrix.
pub(super) enum Products {
    Stored(Triangle),
    Factored(Factors),
}

impl Products {
    /// Multiplies every pair of variables, and sets the `centres`' offsets and squares.
    ///
    /// There is at least one variable and one observation. If it `guesses`, it first sets the shifts.
    #[inline]
    pub fn new(
        cx: &Cx<'_>,
        deviations: &Deviations<'_>,
        centres: &mut [Centres],
        guesses: bool,
    ) -> Result<Self> {
        if Factors::suit(deviations.variables) {
            return Factors::new(cx, deviations, centres, guesses).map(Self::Factored);
        } else if guesses {
            deviations.guess_shifts(cx, centres)?;
        }
        Triangle::new(cx, deviations, centres).map(Self::Stored)
    }

    /// About the nanoseconds that it takes to write a square.
    #[inline]
    pub fn cost(&self) -> usize {
        match self {
            Self::Stored(_) => 16,
            Self::Factored(factors) => 14 + factors.depth,
        }
    }

    pub fn write(&self, level: Level, mut band: Band<'_>) {
        match self {
            Self::Stored(triangle) => dispatch!(level, simd => triangle.write(simd, &mut band)),
            Self::Factored(factors) => dispatch!(level, simd => factors.write(simd, &mut band)),
        }
    }
}

/// The rows of one panel of variables, as `factor` times the mean products about the means.
pub(super) struct Band<'a> {
    pub centres: &'a [Centres],
    /// The number of the panel.
    pub down: usize,
    /// The variables in all.
    pub len: usize,
    /// What turns a sum into a mean.
    pub share: f64,
    pub factor: f64,
    pub out: &'a mut [f64],
}

impl Band<'_> {
    /// Writes a square. The last overruns each row, so it must come before the first.
    #[inline(always)]
    pub fn write<S: Simd>(&mut self, simd: S, across: usize, mut sums: [f64x8<S>; LINE]) {
        let Self { centres, down, len, share, factor, .. } = *self;
        let (own, others) = (&centres[down].offset, vector(simd, &centres[across].offset));
        for i in 0..LINE {
            sums[i] = sums[i].mul_sub(share, others * own[i]) * factor;
        }
        let (out, mut at) = (&mut *self.out, across * LINE);
        if let Some(last) =
            out.len().checked_sub(LINE).filter(|&last| at + (LINE - 1) * len <= last)
        {
            for sum in &sums {
                // The bound changes nothing, but spares the checks.
                let out = &mut out[at.min(last)..][..LINE];
                prefetch(simd, bytemuck::cast_slice(out), AHEAD);
                sum.store_slice(out);
                at += len;
            }
            return;
        }
        let mut square = Room::<Line, LINE>::default();
        let square = square.stale();
        for i in 0..LINE {
            sums[i].store_slice(&mut square[i]);
        }
        for line in &*square {
            let Some(out) = out.get_mut(at..) else { return };
            match out.first_chunk_mut() {
                Some(out) => *out = *line,
                None => write_some(line, out),
            }
            at += len;
        }
    }
}

/// Fills `out`, which is shorter than the line, with no call.
#[inline(always)]
fn write_some(line: &Line, out: &mut [f64]) {
    let mut done = 0;
    for len in [4, 2, 1] {
        if out.len() & len != 0 {
            out[done..done + len].copy_from_slice(&line[done..done + len]);
            done += len;
        }
    }
}
