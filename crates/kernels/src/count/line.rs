//! Ranks among nearly even edges, by arithmetic.

use quernel_queue::{Cx, Result};

use super::Edges;
use super::block::{BLOCK, STRETCH, fetch_half};
use super::keys::Key;
use super::locate::Cut;
use super::tally::CHUNK;
use crate::Element;
use crate::simd::*;

/// A fit needs every threshold's position to be within this of its number.
const TOLERANCE: f64 = 0.25;
/// The fraction that positions outside the edges are cut off at, which is past any blur.
const OUTSIDE: f64 = 0.75;

/// A map that takes each edge to about its number, and never decreases.
///
/// The whole part of a value's position is then the last edge that it reaches. How far rounding
/// blurs this is measured on the thresholds themselves.
#[derive(Clone, Copy)]
pub(super) struct Line<F> {
    origin: F,
    scale: F,
    /// With this added, a value that reaches an edge lies at its number or past it.
    lift: F,
    /// No value that is short of an edge then lies further past its number than this.
    blur: F,
    /// The position of whatever reaches the last edge.
    end: F,
    /// The last threshold. It is compared with, as a histogram's last bin holds both its edges.
    limit: F,
}

/// How far past an edge's number the values beside it lie.
#[derive(Clone, Copy)]
struct Misfit<F> {
    /// The most for a value that is short of the edge.
    short: F,
    /// The least for a value that reaches it.
    reached: F,
}

impl<F: Float> Misfit<F> {
    #[inline(always)]
    fn and(self, more: Self) -> Self {
        Self {
            short: if self.short > more.short { self.short } else { more.short },
            reached: if self.reached < more.reached { self.reached } else { more.reached },
        }
    }

    fn is_tolerable(self) -> bool {
        self.short <= TOLERANCE.cast::<F>() && self.reached >= (-TOLERANCE).cast::<F>()
    }
}

impl<F: Float> Line<F> {
    pub fn fit<K: Key>(cx: &Cx<'_>, edges: &Edges, thresholds: &[K]) -> Result<Option<Self>> {
        let (last, first) = (thresholds.len() - 1, edges.get(0));
        let origin = first.to_f64().cast::<F>();
        let scale = (last as f64 / edges.get(last).minus(first)).cast::<F>();
        let end = (last as f64 + OUTSIDE).cast::<F>();
        let limit = thresholds[last].cast::<F>();
        let is_exact = end.cast::<f64>() == last as f64 + OUTSIDE
            && thresholds[last].previous().is_some_and(|short| short.cast::<F>() < limit);
        // NaN passes the limit, and must not land in a bin beyond it.
        let drops_nan = !K::INEXACT || thresholds.len() == edges.count();
        if !(is_exact && drops_nan && origin.is_finite() && scale.is_normal()) {
            return Ok(None);
        }
        let none = Misfit { short: -F::one(), reached: TOLERANCE.cast() };
        let measure = |first: usize, count: usize| {
            let (mut misfit, mut number) = (none, (first as u64).cast::<F>());
            for &threshold in thresholds[first..last].iter().take(count) {
                let past = |key: K| (key.cast::<F>() - origin) * scale - number;
                let short = threshold.previous().map_or(none.short, past);
                misfit = misfit.and(Misfit { short, reached: past(threshold) });
                number += F::one();
            }
            misfit
        };
        // Uneven edges mostly show it at once.
        if !(1..4).all(|quarter| measure(quarter * last / 4, 1).is_tolerable()) {
            return Ok(None);
        }
        let misfit = match last.div_ceil(CHUNK) {
            1 => measure(0, CHUNK),
            chunks => {
                let misfits = cx.map_chunks(chunks, |chunk| Ok(measure(chunk * CHUNK, CHUNK)))?;
                misfits.into_iter().fold(none, Misfit::and)
            }
        };
        // Unless the lift is zero, a position is not rounded as it was when it was measured.
        let rounding = if misfit.reached.is_zero() { F::zero() } else { end * F::epsilon() };
        let lift = rounding - misfit.reached;
        let line = Self { origin, scale, lift, blur: misfit.short + lift + rounding, end, limit };
        Ok((misfit.is_tolerable() && line.blur < OUTSIDE.cast::<F>()).then_some(line))
    }

    /// Writes the rank of each of at most [`BLOCK`] values, as `cut` has it.
    pub fn rank<K: Key>(
        &self,
        level: Level,
        thresholds: &[K],
        values: &[K],
        cut: Cut,
        out: &mut [u32],
    ) {
        let ((stretches, rest), (whole, rest_out)) = (values.as_chunks(), out.as_chunks_mut());
        let mut doubts = self.estimate(level, stretches, cut, whole);
        while doubts != 0 {
            let at = doubts.trailing_zeros() as usize;
            correct(level, thresholds, &stretches[at], cut, &mut whole[at]);
            doubts &= doubts - 1;
        }
        if let [first, ..] = *rest {
            let (mut values, mut ranks) = ([[first; STRETCH]], [[0; STRETCH]]);
            values[0][..rest.len()].copy_from_slice(rest);
            let doubts = self.estimate(level, &values, cut, &mut ranks);
            rest_out.copy_from_slice(&ranks[0][..rest.len()]);
            if doubts != 0 {
                correct(level, thresholds, rest, cut, rest_out);
            }
        }
    }

    /// Writes ranks of which some may be one too high. A bit is set for each stretch where they may.
    #[inline(never)]
    fn estimate<K: Key>(
        &self,
        level: Level,
        values: &[[K; STRETCH]],
        cut: Cut,
        out: &mut [[u32; STRETCH]],
    ) -> u32 {
        const { assert!(BLOCK / STRETCH <= u32::BITS as usize) };
        dispatch!(level, simd => self.estimate_with(simd, values, cut, out))
    }

    #[inline(always)]
    fn estimate_with<K: Key, S: Simd>(
        self,
        simd: S,
        values: &[[K; STRETCH]],
        cut: Cut,
        out: &mut [[u32; STRETCH]],
    ) -> u32 {
        let low_bits = (shift::<F>().cast::<f32>().to_bits()) * u32::from(size_of::<F>() == 4);
        let (offset, mut doubts) = (1_u32.wrapping_sub(low_bits).wrapping_sub(cut.skipped), 0);
        for (stretch, (values, out)) in values.iter().zip(out).enumerate() {
            fetch_half(values);
            let mut least = F::Vector::<S>::splat(simd, F::one());
            for group in 0..STRETCH / S::u32s::LEN {
                let at = group * S::u32s::LEN;
                let mut edges = self.last_edges(simd, &values[at..], &mut least);
                if const { size_of::<F>() == 8 } {
                    let more = self.last_edges(simd, &values[at + S::f64s::LEN..], &mut least);
                    let is_little = cfg!(target_endian = "little");
                    edges = if is_little { edges.unzip_low(more) } else { edges.unzip_high(more) };
                }
                (edges + offset).min(cut.most).store_slice(&mut out[at..at + S::u32s::LEN]);
            }
            doubts |= u32::from(least.simd_le(self.blur).any_true()) << stretch;
        }
        doubts
    }

    /// The bits of [`shift`] plus the last edge that each of a vector of values seems to reach.
    ///
    /// Lowers `least` to how far past that edge it is.
    #[inline(always)]
    fn last_edges<K: Key, S: Simd>(
        &self,
        simd: S,
        values: &[K],
        least: &mut F::Vector<S>,
    ) -> S::u32s {
        let values = F::Vector::<S>::from_fn(
            simd,
            #[inline(always)]
            |lane| values[lane].cast(),
        );
        let position = (values - self.origin).mul_add(self.scale, self.lift);
        let inside = position.max((OUTSIDE - 1.0).cast::<F>()).min(self.end - F::one());
        let position = values.simd_lt(self.limit).select(inside, SimdBase::splat(simd, self.end));
        let whole = position.floor();
        *least = least.min(position - whole);
        S::u32s::from_slice(simd, bytemuck::cast_slice((whole + shift::<F>()).as_slice()))
    }
}

/// Lowers the estimates of at most a stretch that are one too high.
#[inline(never)]
fn correct<K: Key>(level: Level, thresholds: &[K], values: &[K], cut: Cut, out: &mut [u32]) {
    let (mut reached, lowest) = ([K::default(); STRETCH], cut.of(0));
    for (reached, out) in reached.iter_mut().zip(&*out) {
        let edge = out.wrapping_add(cut.skipped).wrapping_sub(1) as usize;
        *reached = thresholds[edge.min(thresholds.len() - 1)];
    }
    dispatch!(level, _ => lower(&reached, values, lowest, cut.most, out));
}

#[inline(always)]
fn lower<K: Key>(reached: &[K], values: &[K], lowest: u32, most: u32, out: &mut [u32]) {
    for ((out, value), reached) in out.iter_mut().zip(values).zip(reached) {
        *out = out.wrapping_sub(u32::from((*out != lowest) & (value < reached))).min(most);
    }
}

/// Adding this leaves a whole number in the low bits.
#[inline(always)]
fn shift<F: Float>() -> F {
    1.5.cast::<F>() / F::epsilon()
}
