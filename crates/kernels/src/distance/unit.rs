//! Scales rows to unit length in the working type, for the cosine and correlation distances.
//!
//! Rows are scaled as they lie, or once they are packed. Both forms add the same terms in the same
//! order, so a row comes out the same on either side of a pair, and at a distance of 0 from its copy.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::ExtractToken;

use super::careful::SAFE;
use super::prepare::{Widened, batch};
use super::{Formula, Metric};
use crate::Element;
use crate::layout::pieces;
use crate::pair::{MAX_LANES, Prepare, Rows, Table, store_lanes};
use crate::simd::math::Floats;
use crate::simd::{Float, Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch, prefetch};

/// The most vectors that one running sum takes in.
const CHAIN: usize = 32;
/// The most rows that are scaled together as they lie.
const TOGETHER: usize = 4;

type Mask<S, T> = <<T as Float>::Vector<S> as SimdBase<S>>::Mask;

/// The preparation for a formula without weights.
pub(super) struct Unit {
    is_centred: bool,
    /// For the rows whose scale is too extreme for the working type.
    careful: Widened,
}

impl Unit {
    pub(super) fn new(formula: Arc<Formula>) -> Self {
        let is_centred = formula.metric == Metric::Correlation;
        Self { is_centred, careful: Widened::Normalised(formula) }
    }
}

impl<T: Float> Prepare<T> for Unit {
    fn batch(&self, raw: usize) -> usize {
        batch(raw)
    }

    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [T],
    ) {
        let (width, batch) = (raw.width(), batch(raw.width()));
        let (spare, staging) = spare.split_at_mut(2 * width);
        for (rows, out) in pieces(rows, batch).zip(out.chunks_mut(batch * width)) {
            let lying = raw.rows(level, rows.clone(), &mut [], bytemuck::cast_slice_mut(staging));
            let mut extreme =
                dispatch!(level, simd => scale_rows(simd, self.is_centred, lying, out));
            while extreme != 0 {
                let at = extreme.trailing_zeros() as usize;
                let (i, out) = (rows.start + at, &mut out[at * width..][..width]);
                let flat = if self.is_centred { lying.row(at)[0] } else { T::zero() };
                // Rows with no direction are common as padding.
                match lying.row(at).iter().all(|&value| value == flat) {
                    true => out.fill(T::nan()),
                    false => self.careful.prepare(level, raw, i..i + 1, spare, out),
                }
                extreme &= extreme - 1;
            }
        }
    }

    fn takes_panels(&self) -> bool {
        true
    }

    fn prepare_panel(&self, level: Level, panel: &mut [T], room: usize) -> u64 {
        dispatch!(level, simd => scale_panel(simd, self.is_centred, panel, room))
    }
}

/// The squared lengths that have lost nothing to underflow or overflow in `T`.
#[inline(always)]
fn ordinary<T>() -> Range<f64> {
    if size_of::<T>() == 4 { 1e-24..1e30 } else { SAFE }
}

/// Some rows, each with its own lane in the results.
trait Form<S: Simd, T: Float> {
    /// The first coordinate, and the width.
    fn start(&self) -> (T::Vector<S>, usize);

    /// The sum of the [`term`]s of each row.
    ///
    /// Each position in a vector's worth of coordinates has its own chains, the first of which starts
    /// with the coordinates that fill no vector. The positions are then added in pairs.
    fn total<const SQUARES: bool>(&self, means: [T::Vector<S>; 2]) -> T::Vector<S>;
}

/// Adds `value` less both `means`, or its square, to `sum`.
#[inline(always)]
fn term<S: Simd, V: Floats<S>, const SQUARES: bool>(sum: V, value: V, means: [V; 2]) -> V {
    let gap = value - means[0] - means[1];
    if SQUARES { gap.mul_add(gap, sum) } else { sum + gap }
}

/// The two parts of the mean and the factor to unit length, and whether the scale is too extreme.
#[inline(always)]
fn scaling<S: Simd, T: Float>(
    form: &impl Form<S, T>,
    is_centred: bool,
) -> ([T::Vector<S>; 3], Mask<S, T>) {
    let (first, width) = form.start();
    let (zero, one) = (first.constant(0.0), first.constant(1.0));
    let mut means = [zero; 2];
    if is_centred {
        // What rounding leaves of the mean is taken out in a second round.
        let share = first.constant((width as f64).recip());
        means[0] = first + form.total::<false>([first, zero]) * share;
        means[1] = form.total::<false>(means) * share;
    }
    let square = form.total::<true>(means);
    let (least, most) = (one.constant(ordinary::<T>().start), one.constant(ordinary::<T>().end));
    ([means[0], means[1], one / square.sqrt()], !(square.simd_ge(least) & square.simd_lt(most)))
}

/// Adds the sums of one more chain to the `totals`, and returns those.
#[inline(always)]
fn carry<S: Simd, V: Floats<S>>(totals: &mut [f64; MAX_LANES], mut sums: V) -> V {
    for (total, sum) in totals.iter_mut().zip(sums.as_mut_slice()) {
        *total += sum.cast::<f64>();
        *sum = total.cast();
    }
    sums
}

/// The rows that are scaled together as they lie.
#[inline(always)]
const fn together<S: Simd, T: Float>() -> usize {
    if T::Vector::<S>::LEN < TOGETHER { 2 } else { TOGETHER }
}

/// A few rows as they lie. Those past the last repeat it.
struct Lying<'a, S: Simd, T: Float> {
    rows: [&'a [T]; TOGETHER],
    /// The coordinates that fill no vector, and which lanes hold them.
    rests: ([T::Vector<S>; TOGETHER], Mask<S, T>),
}

impl<'a, S: Simd, T: Float> Lying<'a, S, T> {
    #[inline(always)]
    fn new(simd: S, all: Rows<'a, T>, first: usize) -> Self {
        let ((len, width), lanes) = (all.shape(), T::Vector::<S>::LEN);
        let (mut rows, mut rests) =
            ([all.row(first); TOGETHER], [SimdBase::splat(simd, T::zero()); TOGETHER]);
        for j in 0..together::<S, T>() {
            let index = (first + j).min(len - 1);
            (rows[j], rests[j]) = (all.row(index), all.vector(simd, index, width / lanes * lanes));
        }
        Self { rows, rests: (rests, SimdMask::from_bitmask(simd, (1 << (width % lanes)) - 1)) }
    }
}

/// Each of the first lanes of `vector`, in every lane.
#[inline(always)]
fn spread<S: Simd, V: Floats<S>>(vector: V) -> [V; TOGETHER] {
    let mut each = [vector; TOGETHER];
    for (j, each) in each.iter_mut().enumerate() {
        *each = V::splat(vector.token(), vector[j % V::LEN]);
    }
    each
}

impl<S: Simd, T: Float> Form<S, T> for Lying<'_, S, T> {
    #[inline(always)]
    fn start(&self) -> (T::Vector<S>, usize) {
        let mut firsts = self.rests.0[0];
        for j in 0..together::<S, T>() {
            firsts[j] = self.rows[j][0];
        }
        (firsts, self.rows[0].len())
    }

    #[inline(always)]
    fn total<const SQUARES: bool>(&self, means: [T::Vector<S>; 2]) -> T::Vector<S> {
        let ((mut sums, held), lanes, count) =
            (self.rests, T::Vector::<S>::LEN, together::<S, T>());
        let (simd, zero, width) = (means[0].token(), means[0].constant(0.0), self.rows[0].len());
        let means = [spread(means[0]), spread(means[1])];
        for j in 0..count {
            let rest = term::<S, _, SQUARES>(zero, sums[j], [means[0][j], means[1][j]]);
            sums[j] = held.select(rest, zero);
        }
        let (mut totals, mut at) = ([0.0; MAX_LANES], 0);
        loop {
            let end = width.min(at + CHAIN * lanes);
            while at + lanes <= end {
                for j in 0..count {
                    let values = SimdBase::from_slice(simd, &self.rows[j][at..at + lanes]);
                    sums[j] = term::<S, _, SQUARES>(sums[j], values, [means[0][j], means[1][j]]);
                }
                at += lanes;
            }
            let mut sum = in_pairs(sums[0], sums[1]);
            if count > 2 {
                sum = in_pairs(sum, in_pairs(sums[2], sums[3]));
            }
            for _ in 0..(lanes / count).ilog2() {
                sum = in_pairs(sum, sum);
            }
            if width / lanes > CHAIN {
                sum = carry(&mut totals, sum);
            }
            if at + lanes > width {
                return sum;
            }
            sums = [zero; TOGETHER];
        }
    }
}

/// The sums of neighbouring lanes of `a`, and then of `b`.
#[inline(always)]
pub(super) fn in_pairs<S: Simd, V: Floats<S>>(a: V, b: V) -> V {
    let (even, odd) = a.deinterleave(b);
    even + odd
}

/// Writes the scaled `rows` to `out`. Returns a bit for each that is too extreme.
#[inline(always)]
fn scale_rows<S: Simd, T: Float>(
    simd: S,
    is_centred: bool,
    rows: Rows<'_, T>,
    out: &mut [T],
) -> u64 {
    let ((len, width), lanes, count) = (rows.shape(), T::Vector::<S>::LEN, together::<S, T>());
    let (ahead, mut extremes) = (rows.bytes_ahead(count), 0);
    for first in (0..len).step_by(count) {
        let some = Lying::new(simd, rows, first);
        let ([mean, rest, scale], extreme) = scaling::<S, T>(&some, is_centred);
        extremes |= (extreme.to_bitmask() & ((1 << count.min(len - first)) - 1)) << first;
        let (mean, rest, scale, mut starts) =
            (spread(mean), spread(rest), spread(scale), [0; TOGETHER]);
        for j in 0..count {
            // This runs over into the next row, which is yet to be written.
            starts[j] = (first + j).min(len - 1) * width;
            let last = (some.rests.0[j] - mean[j] - rest[j]) * scale[j];
            store_lanes(last.as_slice(), &mut out[starts[j] + width / lanes * lanes..]);
            prefetch(
                simd,
                bytemuck::cast_slice(some.rows[j]),
                ahead.wrapping_add(size_of_val(some.rows[j]) - 1),
            );
        }
        let mut at = 0;
        while at + lanes <= width {
            for j in 0..count {
                let values = &some.rows[j][at..at + lanes];
                prefetch(simd, bytemuck::cast_slice(values), ahead);
                let scaled =
                    (T::Vector::<S>::from_slice(simd, values) - mean[j] - rest[j]) * scale[j];
                scaled.store_slice(&mut out[starts[j] + at..][..lanes]);
            }
            at += lanes;
        }
    }
    extremes
}

/// A vector's worth of the rows of a panel: coordinate `k` of each starts at `k * room`.
struct Packed<'a, S, T> {
    simd: S,
    data: &'a [T],
    room: usize,
    width: usize,
}

impl<S: Simd, T: Float> Packed<'_, S, T> {
    #[inline(always)]
    fn coordinate(&self, k: usize) -> T::Vector<S> {
        SimdBase::from_slice(self.simd, &self.data[k * self.room..][..T::Vector::<S>::LEN])
    }
}

impl<S: Simd, T: Float> Form<S, T> for Packed<'_, S, T> {
    #[inline(always)]
    fn start(&self) -> (T::Vector<S>, usize) {
        (self.coordinate(0), self.width)
    }

    #[inline(always)]
    fn total<const SQUARES: bool>(&self, means: [T::Vector<S>; 2]) -> T::Vector<S> {
        let (lanes, zero) = (T::Vector::<S>::LEN, means[0].constant(0.0));
        let (whole, mut sums) = (self.width / lanes * lanes, [zero; MAX_LANES]);
        for (at, sum) in sums[..lanes].iter_mut().enumerate() {
            if whole + at < self.width {
                *sum = term::<S, _, SQUARES>(zero, self.coordinate(whole + at), means);
            }
        }
        let (mut totals, mut start) = ([0.0; MAX_LANES], 0);
        loop {
            let end = whole.min(start + CHAIN * lanes);
            while start < end {
                for (at, sum) in sums[..lanes].iter_mut().enumerate() {
                    *sum = term::<S, _, SQUARES>(*sum, self.coordinate(start + at), means);
                }
                start += lanes;
            }
            macro_rules! halve {
                ($($half:literal)*) => {$(for at in 0..if lanes > $half { $half } else { 0 } {
                    sums[at] = sums[2 * at] + sums[2 * at + 1];
                })*};
            }
            halve!(8 4 2 1);
            let sum = if whole > CHAIN * lanes { carry(&mut totals, sums[0]) } else { sums[0] };
            if start == whole {
                return sum;
            }
            sums = [zero; MAX_LANES];
        }
    }
}

/// Scales the `room` rows of `panel`. Returns a bit for each that is too extreme.
#[inline(always)]
fn scale_panel<S: Simd, T: Float>(simd: S, is_centred: bool, panel: &mut [T], room: usize) -> u64 {
    let (lanes, width, mut extremes) = (T::Vector::<S>::LEN, panel.len() >> room.ilog2(), 0);
    for first in (0..room).step_by(lanes) {
        let rows = Packed { simd, data: &panel[first..], room, width };
        let ([mean, rest, scale], extreme) = scaling::<S, T>(&rows, is_centred);
        extremes |= extreme.to_bitmask() << first;
        for k in 0..width {
            let values = &mut panel[k * room + first..][..lanes];
            ((T::Vector::<S>::from_slice(simd, values) - mean - rest) * scale).store_slice(values);
        }
    }
    extremes
}

/// The largest length among `rows`. Those whose scale is too extreme are left to `careful`.
#[inline(always)]
pub(super) fn largest_length<S: Simd, T: Float>(
    simd: S,
    rows: Rows<'_, T>,
    careful: &mut dyn FnMut(usize) -> f64,
) -> f64 {
    let (len, zero) = (rows.shape().0, T::Vector::<S>::splat(simd, T::zero()));
    let (mut square, mut extreme) = (0.0_f64, 0.0_f64);
    for some in pieces(0..len, together::<S, T>()) {
        let squares = Lying::new(simd, rows, some.start).total::<true>([zero; 2]);
        for (i, own) in some.zip(squares.as_slice()) {
            match own.cast() {
                own if ordinary::<T>().contains(&own) => square = square.max(own),
                _ => extreme = extreme.max(careful(i)),
            }
        }
    }
    square.sqrt().max(extreme)
}
