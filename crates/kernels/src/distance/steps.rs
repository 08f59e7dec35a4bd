//! The fast form of each metric on real values.

use std::ops::RangeInclusive;

use super::booleans::{add_counts, count};
use crate::pair::Step;
use crate::simd::math::{Floats, exp, exp2_quick, ln, ln_normal, pow};
use crate::simd::{Bytes, Float, Select, Simd, SimdBase, SimdFloat, SimdInt, SimdMask};

/// Implements [`Step`], sparing each metric the signatures.
macro_rules! step {
    (
        $name:ty, sums: $count:literal $(, $constant:ident: $kind:ty = $value:expr)*;
        fn step($this:ident, $sums:pat, $x:pat, $y:pat, $weight:pat) $step:block
        $(fn pair($paired:pat, $xs:pat, $ys:pat) $pair:block)?
        $(fn merge($a:ident, $b:ident) $merge:block)?
        fn finish($own:ident, $totals:pat, $tags:pat) $finish:block
        $(fn trusted($me:ident) $trusted:block)?
    ) => {
        impl<T: Float> Step<T, $count> for $name {
            $(const $constant: $kind = $value;)*

            #[inline(always)]
            fn step<S: Simd, V: SimdFloat<S, Element = T>>(
                &$this, $sums: [V; $count], $x: V, $y: V, $weight: V,
            ) -> [V; $count] $step

            $(#[inline(always)]
            fn pair<S: Simd, V: SimdFloat<S, Element = T>>(
                &self, $paired: [V; $count], $xs: [V; 2], $ys: [V; 2],
            ) -> [V; $count] $pair)?

            $(#[inline(always)]
            fn merge<S: Simd, V: SimdFloat<S, Element = T>>(&self, $a: V, $b: V) -> V $merge)?

            #[inline(always)]
            fn finish<S: Simd, V: SimdFloat<S, Element = T>>(
                &$own, $totals: [V; $count], $tags: [V; 2],
            ) -> V $finish

            $(#[inline(always)]
            fn trusted(&$me) -> Option<RangeInclusive<T>> {
                Some($trusted)
            })?
        }
    };
}
pub(super) use step;

/// Magnitudes from `floor` to the largest finite one.
#[inline(always)]
pub(super) fn from<T: Float>(floor: f64) -> RangeInclusive<T> {
    crate::Element::cast(floor)..=T::max_value()
}

/// `value` where `sure`, else NaN, which has the pair redone carefully.
#[inline(always)]
pub(super) fn unless_unsure<S: Simd, V: Floats<S>>(sure: V::Mask, value: V) -> V {
    sure.select(value, value.constant(f64::NAN))
}

/// `scale Σ (x - y)²`, up to `most`, or with `root` its square root.
pub(super) struct Squares<const WEIGHTED: bool> {
    pub(super) scale: f64,
    pub(super) most: f64,
    pub(super) root: bool,
    pub(super) floor: f64,
}

impl<const WEIGHTED: bool> Squares<WEIGHTED> {
    #[inline(always)]
    fn value<S: Simd, V: Floats<S>>(&self, sum: V) -> V {
        let scaled = sum * sum.constant(self.scale);
        if self.root { scaled.sqrt() } else { scaled.at_most(sum.constant(self.most)) }
    }
}

step! {
    Squares<false>, sums: 1;
    fn step(self, [sum], x, y, _) { [(x - y).mul_add(x - y, sum)] }
    fn finish(self, [sum], _) { self.value(sum) }
    fn trusted(self) { from(self.floor) }
}

step! {
    Squares<true>, sums: 1, ROWS: usize = 4;
    fn step(self, [sum], x, y, weight) { [((x - y) * weight).mul_add(x - y, sum)] }
    fn finish(self, [sum], _) { self.value(sum) }
    fn trusted(self) { from(self.floor) }
}

/// `Σ w |x - y|`. Even a weight of 1 is multiplied in, which moves the sum off the adders.
pub(super) struct Absolute {
    pub(super) floor: f64,
}

step! {
    Absolute, sums: 1, ROWS: usize = 5;
    fn step(self, [sum], x, y, weight) { [(x - y).abs().mul_add(weight, sum)] }
    fn finish(self, [sum], _) { sum }
    fn trusted(self) { from(self.floor) }
}

/// `max |x - y|`.
pub(super) struct Largest;

step! {
    Largest, sums: 1, ROWS: usize = 5;
    fn step(self, [most], x, y, _) { [self.merge(most, (x - y).abs())] }
    // As integers, magnitudes keep their order and NaN is above them all.
    fn merge(a, b) {
        let (a, b) = (a.bitcast::<V::Bits>().cast_signed(), b.bitcast::<V::Bits>().cast_signed());
        a.max(b).bitcast()
    }
    fn finish(self, [most], _) { most }
}

/// `sum^(1/p)`.
#[inline(always)]
fn root<S: Simd, V: Floats<S>>(sum: V, p: f64) -> V {
    let log = ln(sum) * sum.constant(p.recip());
    // The rounding of the logarithm shows only in `f32`, and only far from 1.
    let is_far = log.abs().simd_gt(sum.constant(16.0)) & log.is_finite();
    if V::SINGLE && is_far.any_true() {
        return is_far.select(pow(sum, sum.constant(p.recip())), exp(log));
    }
    exp(log)
}

/// `(Σ |x - y|³)^(1/3)`.
pub(super) struct Cubes {
    pub(super) floor: f64,
}

step! {
    Cubes, sums: 1, ROWS: usize = 4;
    fn step(self, [sum], x, y, _) { [((x - y) * (x - y)).mul_add((x - y).abs(), sum)] }
    fn finish(self, [sum], _) { root(sum, 3.0) }
    fn trusted(self) { from(self.floor) }
}

/// `(Σ w |x - y|^p)^(1/p)`. With `SHORT`, `2p` is a whole number under 16.
pub(super) struct Power<const SHORT: bool> {
    pub(super) p: f64,
    pub(super) floor: f64,
}

step! {
    Power<true>, sums: 1, ROWS: usize = 1, NARROW_ROWS: usize = 2;
    fn step(self, [sum], x, y, weight) {
        let (gap, one, halves) = ((x - y).abs(), x.constant(1.0), (2.0 * self.p) as u32);
        let square = gap * gap;
        let mut power = if halves & 2 != 0 { gap } else { one };
        power *= if halves & 4 != 0 { square } else { one };
        if halves & 8 != 0 {
            power *= square * square;
        }
        if halves & 1 != 0 {
            power *= gap.sqrt();
        }
        [power.mul_add(weight, sum)]
    }
    fn finish(self, [sum], _) { root(sum, self.p) }
    fn trusted(self) { from(self.floor) }
}

step! {
    Power<false>, sums: 1, ROWS: usize = 1, NARROW_ROWS: usize = 2;
    fn step(self, [sum], x, y, weight) {
        let gap = (x - y).abs();
        let exponent = ln_normal(gap) * x.constant(self.p * std::f64::consts::LOG2_E);
        let power = exp2_quick(exponent.at_most(x.either(128.0, 1024.0)));
        // Zero, infinity and NaN are their own powers. A subnormal overflows, and so is redone.
        let (least, most) = (V::splat(x.token(), T::min_positive_value()), T::max_value());
        let is_normal = gap.simd_ge(least) & gap.simd_le(most);
        let odd = gap.simd_gt(T::zero()).select(x.constant(f64::INFINITY), gap);
        [is_normal.select(power, odd).mul_add(weight, sum)]
    }
    fn finish(self, [sum], _) { root(sum, self.p) }
    fn trusted(self) { from(self.floor) }
}

/// `Σ x y`, or with `cosine` one less that, within `[0, 2]`.
pub(super) struct Products {
    pub(super) cosine: bool,
    pub(super) floor: f64,
}

step! {
    Products, sums: 1;
    fn step(self, [sum], x, y, _) { [x.mul_add(y, sum)] }
    fn finish(self, [sum], _) {
        if self.cosine { (sum.constant(1.0) - sum).at_most(sum.constant(2.0)) } else { sum }
    }
    fn trusted(self) { from(self.floor) }
}

/// `Σ w |x - y| / (|x| + |y|)`.
pub(super) struct Canberra;

step! {
    Canberra, sums: 1, ROWS: usize = 3;
    fn step(self, [sum], x, y, weight) {
        // Doubling makes the numerator overflow whenever the denominator does.
        let (gap, size) = (((x + x) - (y + y)).abs(), x.abs() + y.abs());
        [size.simd_ne(x.constant(0.0)).select((gap / size).mul_add(weight, sum), sum)]
    }
    fn finish(self, [sum], _) { sum * sum.constant(0.5) }
    fn trusted(self) { from(0.0) }
}

/// `Σ w |x - y| / Σ w |x + y|`.
pub(super) struct BrayCurtis {
    pub(super) floor: f64,
}

step! {
    BrayCurtis, sums: 2, ROWS: usize = 2;
    fn step(self, [apart, size], x, y, weight) {
        [(x - y).abs().mul_add(weight, apart), (x + y).abs().mul_add(weight, size)]
    }
    fn finish(self, [apart, size], _) {
        let least = apart.at_most(size);
        let underflowed = least.simd_lt(size.constant(self.floor)) & least.simd_gt(T::zero());
        unless_unsure(size.is_finite() & !underflowed, apart / size)
    }
    fn trusted(self) { T::min_positive_value()..=T::max_value() }
}

/// The weight of the coordinates that differ, over the `total` weight.
pub(super) struct Mismatches {
    pub(super) total: f64,
    /// Multiplying by this moves the sum off the adders, which the comparisons need.
    pub(super) one: f64,
}

step! {
    Mismatches, sums: 1, ROWS: usize = 4;
    fn step(self, [sum], x, y, weight) {
        let (differs, one) = (x.simd_ne(y), x.constant(self.one));
        // Only AVX-512 masks an operation for free.
        match size_of::<V::Array>() {
            64 => [differs.select(weight.mul_add(one, sum), sum)],
            _ => [differs.select(weight, x.constant(0.0)).mul_add(one, sum)],
        }
    }
    fn finish(self, [sum], _) { sum / sum.constant(self.total) }
}

/// The share of the coordinates that differ, without weights. Its sum holds an integer.
pub(super) struct Unequal {
    pub(super) width: f64,
}

step! {
    Unequal, sums: 1, ROWS: usize = 5;
    fn step(self, [sum], x, y, weight) {
        let (differs, zero) = (x.simd_ne(y), x.constant(0.0));
        // Only AVX-512 masks an addition for free, and only of what the compiler cannot see is 1.
        // Elsewhere a comparison is minus one already.
        if size_of::<V::Array>() == 64 {
            let one = weight.bitcast::<V::Bits>() >> (8 * size_of::<T>() as u32 - 3);
            return [differs.select(add_counts(sum, one.bitcast()), sum)];
        }
        let minus_one = differs.select((!zero.bitcast::<V::Bits>()).bitcast::<V>(), zero);
        [(sum.bitcast::<V::Bits>() - minus_one.bitcast::<V::Bits>()).bitcast()]
    }
    fn merge(a, b) { add_counts(a, b) }
    fn finish(self, [sum], _) { count(sum) / sum.constant(self.width) }
}

/// `((1 + t) ln(1 + t) - t) / t²` on `[0, 1]`, interpolated at Chebyshev nodes.
const CURVE_SINGLE: [f64; 7] = [
    0.499_999_804,
    -0.166_647_333,
    0.083_011_637,
    -0.047_912_721,
    0.026_474_256,
    -0.010_821_587,
    0.002_190_418,
];
const CURVE_DOUBLE: [f64; 16] = [
    0.49999999999999345,
    -0.16666666666330332,
    0.08333333304501968,
    -0.049999990160873024,
    0.03333315562707769,
    -0.023807565240705715,
    0.017842813393896494,
    -0.013815388091948013,
    0.010836638796949242,
    -0.008323797627962615,
    0.005934968173806779,
    -0.0036665665418237816,
    0.0018145517953236272,
    -0.0006556647670713078,
    0.00015098244679172712,
    -1.6443065283810396e-05,
];

/// The Jensen-Shannon distance between rows that sum to 1.
pub(super) struct JensenShannon;

step! {
    JensenShannon, sums: 1, ROWS: usize = 1, NARROW_ROWS: usize = 2;
    fn step(self, [sum], x, y, _) {
        // The term is (1 + t) ln(1 + t) + (1 - t) ln(1 - t). Both halves see exactly the same t, so
        // their linear parts cancel cleanly.
        let (one, size) = (x.constant(1.0), x + y);
        let down = one - (x - y).abs() / size.at_least(V::splat(x.token(), T::min_positive_value()));
        let t = one - down;
        let curve = t.polynomial(if V::SINGLE { &CURVE_SINGLE } else { &CURVE_DOUBLE });
        [(t * t).mul_add(curve, down.mul_add(ln_normal(down), t)).mul_add(size, sum)]
    }
    fn finish(self, [sum], _) { (sum * sum.constant(0.25)).at_least(sum.constant(0.0)).sqrt() }
}

/// `Σ x ln(x / y)`.
pub(super) struct RelativeEntropy {
    pub(super) floor: f64,
}

step! {
    RelativeEntropy, sums: 1, ROWS: usize = 1, NARROW_ROWS: usize = 2;
    fn step(self, [sum], x, y, _) {
        let (zero, one) = (x.constant(0.0), x.constant(1.0));
        let ratio = x / (y + zero);
        // A ratio that vanishes must keep its sign, since a negative one has no logarithm.
        let vanished = (x * y).simd_lt(zero).select(-one, zero);
        let ratio = ratio.abs().simd_lt(T::min_positive_value()).select(vanished, ratio);
        // Near 1, the rounding of the ratio is large beside its logarithm, and can be recovered.
        let near = (ratio - one).abs().simd_lt(x.constant(0.5));
        let term = x.mul_add(ln(ratio), near.select((one - ratio).mul_add(y, x - y), zero));
        [(x.simd_eq(zero) & y.simd_eq(y)).select(sum, sum + term)]
    }
    fn finish(self, [sum], _) { sum }
    fn trusted(self) { from(self.floor) }
}

/// The Euclidean distance over the coordinates that both rows have, scaled to the `width`.
pub(super) struct PresentSquares {
    pub(super) width: f64,
    pub(super) floor: f64,
}

step! {
    PresentSquares, sums: 2, ROWS: usize = 2;
    fn step(self, [sum, count], x, y, _) {
        let present = x.simd_eq(x) & y.simd_eq(y);
        let more = (x - y).mul_add(x - y, sum);
        [present.select(more, sum), present.select(count + T::one(), count)]
    }
    fn finish(self, [sum, count], _) { (sum * (sum.constant(self.width) / count)).sqrt() }
    fn trusted(self) { from(self.floor) }
}

/// The Euclidean distance between rounded images of the rows, or with `arc` the angle of that
/// chord. Each tag is the least distance that its row's rounding leaves accurate.
pub(super) struct Images {
    pub(super) arc: bool,
    pub(super) floor: f64,
}

step! {
    Images, sums: 1, TAGGED: bool = true;
    fn step(self, [sum], x, y, _) { [(x - y).mul_add(x - y, sum)] }
    fn finish(self, [sum], [x, y]) {
        let chord = sum.sqrt();
        let value = if self.arc { super::sphere::arc(chord) } else { chord };
        unless_unsure(chord.simd_ge(x + y), value)
    }
    fn trusted(self) { from(self.floor) }
}
