//! The products of variables with few observations, computed as their rows are asked for.
//!
//! Each is then computed twice, which costs less than to store a triangle and mirror it.

use fearless_simd::f64x8;
use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result, Scratch};

use super::Variables;
use super::deviations::{Centres, Deviations};
use super::products::Band;
use super::squares::{LINE, Line, Square, WIDEST, multiply, vector};
use crate::simd::{Simd, SimdBase, SimdFloat, dispatch};
use crate::workspace::Workspace;

/// The panels that are prepared at a time.
const PANELS: usize = 16;
/// The most observations, which one running sum takes in.
const DEEPEST: usize = 128;

/// The deviations, in panels.
pub(super) struct Factors {
    lines: Scratch<Line>,
    pub depth: usize,
}

impl Factors {
    #[inline]
    pub fn suit(variables: &Variables<'_>) -> bool {
        // A triangle's fixed cost counts for more where there are few squares to save.
        let panels = variables.len.div_ceil(LINE).min(DEEPEST);
        variables.observations <= DEEPEST.min(14 + 240 / (panels * panels))
    }

    /// Sets the `centres`' offsets and squares, and first their shifts if those are to be guessed.
    pub fn new(
        cx: &Cx<'_>,
        deviations: &Deviations<'_>,
        centres: &mut [Centres],
        guesses: bool,
    ) -> Result<Self> {
        let &Variables { len, observations: depth, anchor, .. } = deviations.variables;
        let (level, share, pitch) = (cx.simd(), deviations.share, depth | 1);
        let staged = deviations.variables.staging(PANELS.min(centres.len()) * depth);
        let mut lines = cx.recycled::<Line>(centres.len().saturating_mul(pitch))?;
        let mut staging = Workspace::<Line>::new();
        let staging = staging.take(cx, staged)?;
        for (group, centres) in centres.chunks_mut(PANELS).enumerate() {
            cx.check()?;
            let (top, panels) = (group * PANELS * LINE, &mut lines[group * PANELS * pitch..]);
            let block = (top..len.min(top + PANELS * LINE), (0..depth).into());
            deviations.pack(level, block, staging.as_flattened_mut(), (panels, pitch));
            dispatch!(level, simd => for (at, centres) in centres.iter_mut().enumerate() {
                let (panel, mut squares) = (&mut panels[at * pitch..][..depth], f64x8::splat(simd, 0.0));
                if guesses {
                    deviations.guess(simd, &panel[anchor], (panel, 1), share, centres);
                }
                (deviations.deviate(simd, None, (centres, 0), panel) * share).store_slice(&mut centres.offset);
                for line in &*panel {
                    squares = vector(simd, line).mul_add(vector(simd, line), squares);
                }
                (squares * share).store_slice(&mut centres.square);
            });
        }
        Ok(Self { lines, depth })
    }

    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, band: &mut Band<'_>) {
        let (panels, pitch) = (band.centres.len(), self.depth | 1);
        let own = &self.lines[band.down * pitch..][..self.depth];
        let mut strip = Room::<Square, WIDEST>::default();
        let strip = strip.stale();
        let last = (panels - 1) / WIDEST * WIDEST;
        for turn in 0..=last / WIDEST {
            let left = if turn == 0 { last } else { (turn - 1) * WIDEST };
            let squares = &mut strip[..WIDEST.min(panels - left)];
            multiply(simd, own, (&self.lines[left * pitch..], pitch), false, squares);
            for (at, square) in squares.iter().enumerate().rev() {
                let mut sums = [f64x8::splat(simd, 0.0); LINE];
                for i in 0..LINE {
                    sums[i] = vector(simd, &square[i]);
                }
                band.write(simd, left + at, sums);
            }
        }
    }
}
