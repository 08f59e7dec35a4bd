//! Vector `exp`, `ln` and `pow`, for `f32` and `f64` at every SIMD level.
//!
//! [`exp`], [`ln`] and [`pow`] take any input, treat special values as C does, and are within two
//! units in the last place. [`exp2_quick`] and [`ln_normal`] are their cheaper relatives for hot
//! loops that know their range. All of them hold whether or not `mul_add` is fused.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::{Bunch, Float, Simd, SimdBase, SimdFloat};
use crate::Element;

/// A vector of [`Float`]s at level `S`.
pub trait Floats<S: Simd>: SimdFloat<S, Element: Float> {
    /// Whether the elements are `f32`.
    const SINGLE: bool = size_of::<Self::Element>() == 4;

    /// `value` in every lane.
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.token(), value.cast())
    }

    /// `single` or `double` in every lane, by the element type.
    #[inline(always)]
    fn either(self, single: f64, double: f64) -> Self {
        self.constant(if Self::SINGLE { single } else { double })
    }

    /// The greater of each lane and `floor`. NaN stays NaN.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        choose(floor.simd_gt(self), floor, self)
    }

    /// The lesser of each lane and `ceiling`. NaN stays NaN.
    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        choose(ceiling.simd_lt(self), ceiling, self)
    }

    /// The polynomial with these coefficients, lowest power first.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        Bunch::of(self).polynomial(coefficients).only()
    }
}

impl<S: Simd, V: SimdFloat<S, Element: Float>> Floats<S> for V {}

type Two<S, V, const N: usize> = (Bunch<S, V, N>, Bunch<S, V, N>);

/// `yes` in the lanes of `mask`, and `no` in the others.
#[inline(always)]
fn choose<S: Simd, V: SimdBase<S>>(mask: V::Mask, yes: V, no: V) -> V {
    super::Select::select(mask, yes, no)
}

#[inline(always)]
fn bits<S: Simd, V: Floats<S>>(x: V) -> V::Bits {
    x.bitcast()
}

#[inline(always)]
fn from_bits<S: Simd, V: Floats<S>>(bits: V::Bits) -> V {
    super::Bytes::bitcast(bits)
}

#[inline(always)]
fn fraction_bits<S: Simd, V: Floats<S>>() -> u32 {
    if V::SINGLE { 23 } else { 52 }
}

/// Adding this rounds to a whole number and leaves its biased exponent in the lowest bits.
#[inline(always)]
pub(crate) const fn rounder_of(single: bool) -> f64 {
    if single { (3 << 22) as f64 + 127.0 } else { (3_u64 << 51) as f64 + 1023.0 }
}

#[inline(always)]
fn rounder<S: Simd, V: Floats<S>>(like: V) -> V {
    like.constant(rounder_of(V::SINGLE))
}

/// `2^n`, given `n + rounder`.
#[inline(always)]
pub(crate) fn power_of_two<S: Simd, V: Floats<S>>(rounded: V) -> V {
    from_bits(bits(rounded) << fraction_bits::<S, V>())
}

/// `ln 2` as a short head, whose product with any exponent is exact, and the rest.
#[inline(always)]
fn ln_2<S: Simd, V: Floats<S>, const N: usize>(like: Bunch<S, V, N>) -> Two<S, V, N> {
    const SINGLE_HEAD: f64 = 45_426.0 / 65_536.0;
    const DOUBLE_HEAD: f64 = 2_977_044_471.0 / 4_294_967_296.0;
    let rest = like.either(LN_2 - SINGLE_HEAD, 1.908_214_929_270_587_7e-10);
    (like.either(SINGLE_HEAD, DOUBLE_HEAD), rest)
}

// These are for `f32` and for `f64`, and are interpolated at Chebyshev nodes.

/// `(e^r - 1 - r) / r^2`, for `r` within `ln 2 / 2` of 0.
const EXP_SERIES: [&[f64]; 2] = [
    &[
        0.5,
        0.166_665_768_946_066,
        0.041_666_554_498_413_7,
        0.008_363_194_882_419_041,
        0.001_392_620_336_163_433_7,
    ],
    &[
        0.500_000_000_000_000_1,
        0.166_666_666_666_666_69,
        0.041_666_666_666_624_04,
        0.008_333_333_333_330_055,
        0.001_388_888_891_725_875_9,
        0.000_198_412_698_630_882_55,
        2.480_152_122_598_643_2e-5,
        2.755_726_840_619_079_5e-6,
        2.762_012_171_738_193_3e-7,
        2.510_041_108_201_490_3e-8,
    ],
];
/// `(2 atanh s - 2s) / s^3` in powers of `s^2`, for `s` within `3 - 2√2` of 0.
const ATANH_SERIES: [&[f64]; 2] = [
    &[0.666_666_850_447_858_8, 0.399_887_784_336_514_4, 0.295_800_461_683_121_96],
    &[
        0.666_666_666_666_667,
        0.399_999_999_998_994_5,
        0.285_714_286_260_014_27,
        0.222_222_111_305_607_26,
        0.181_828_894_337_575_15,
        0.153_317_113_466_729_97,
        0.146_165_764_216_443_87,
    ],
];
/// The same less its first term, over `s^2`.
const ATANH_REST: [&[f64]; 2] = [
    &[0.400_000_150_554_520_3, 0.285_622_362_226_063_24, 0.230_482_324_661_656_27],
    &[
        0.4,
        0.285_714_285_714_293_64,
        0.222_222_222_216_559_07,
        0.181_818_183_353_876,
        0.153_845_949_630_741_36,
        0.133_348_046_636_243_36,
        0.117_062_371_488_163_72,
        0.117_231_701_607_990_75,
    ],
];

/// `2^f` on `[-1/2, 1/2]`, interpolated at Chebyshev nodes and exact at 0.
const EXP2_SINGLE: [f64; 6] =
    [1.0, LN_2, 0.240_223_490_4, 0.055_503_810_14, 0.009_666_368_515, 0.001_338_130_254];
const EXP2_DOUBLE: [f64; 10] = [
    1.0,
    LN_2,
    0.240_226_506_958_129_9,
    0.055_504_108_664_760_424,
    0.009_618_129_159_402_558,
    0.001_333_355_817_904_311_2,
    1.540_345_585_245_383_8e-4,
    1.525_268_684_626_772e-5,
    1.325_522_487_866_881_7e-6,
    1.020_312_106_339_172_9e-7,
];

/// `2^x` for `x` under the largest exponent, to a relative 4e-7 (`f32`) or 4e-14 (`f64`).
///
/// No result is subnormal: below an exponent of -125 (`f32`) or -1021 (`f64`), minus infinity
/// included, the result stays at that power of two. NaN gives NaN.
#[inline(always)]
pub fn exp2_quick<S: Simd, V: Floats<S>>(x: V) -> V {
    let x = x.at_least(x.either(-125.0, -1021.0));
    let rounded = x + rounder(x);
    let f = x - (rounded - rounder(x));
    let near_one = if V::SINGLE { f.polynomial(&EXP2_SINGLE) } else { f.polynomial(&EXP2_DOUBLE) };
    near_one * power_of_two(rounded)
}

/// `2^(n + f)` as two factors for a multiply-add, given `n + rounder` and `f` within a half of 0.
#[inline(always)]
pub(crate) fn exp2_factors<S: Simd, V: Floats<S>>(f: V, rounded: V) -> (V, V) {
    let series: &[f64] = if V::SINGLE { &EXP2_SINGLE } else { &EXP2_DOUBLE };
    if V::SINGLE {
        return (f.polynomial(series), power_of_two(rounded));
    }
    // Taking the terms in pairs halves the chain of dependent operations.
    let (square, mut near_one) = (f * f, f.polynomial(&series[series.len() - 2..]));
    for pair in (0..series.len() / 2 - 1).rev() {
        near_one = near_one.mul_add(square, f.polynomial(&series[2 * pair..][..2]));
    }
    (near_one, power_of_two(rounded))
}

/// `e^x`.
#[inline(always)]
pub fn exp<S: Simd, V: Floats<S>>(x: V) -> V {
    exp_of_sum(x, x.constant(0.0))
}

/// Past this magnitude, `e^x` is zero or infinite.
#[inline(always)]
fn exp_limit<S: Simd, V: Floats<S>>(like: V) -> V {
    like.either(110.0, 760.0)
}

/// `e^(x + tail)` for a tiny `tail`.
#[inline(always)]
fn exp_of_sum<S: Simd, V: Floats<S>>(x: V, tail: V) -> V {
    let x = x.at_least(-exp_limit(x)).at_most(exp_limit(x));
    let (near_one, rounded) = exp_split(Bunch::of(x), Bunch::of(tail));
    let (near_one, rounded) = (near_one.only(), rounded.only());
    let n = rounded - rounder(x);
    // Two factors, since 2^n itself may be out of range when the result is not.
    let half = n.mul_add(x.constant(0.5), rounder(x));
    let other = n - (half - rounder(x)) + rounder(x);
    near_one * power_of_two(half) * power_of_two(other)
}

/// `e^(x + tail)` as `2^n` times a number near 1: that number, and `n + rounder`.
#[inline(always)]
fn exp_split<S: Simd, V: Floats<S>, const N: usize>(
    x: Bunch<S, V, N>,
    tail: Bunch<S, V, N>,
) -> Two<S, V, N> {
    let rounder = x.constant(rounder_of(V::SINGLE));
    let rounded = x.mul_add(x.constant(LOG2_E), rounder);
    let (n, (head, rest)) = (rounded - rounder, ln_2(x));
    let r = n.mul_add(-head, x) + n.mul_add(-rest, tail);
    let series = r.polynomial(EXP_SERIES[usize::from(!V::SINGLE)]);
    ((r * r).mul_add(series, r) + x.constant(1.0), rounded)
}

/// The bits of [`exp_of_sum`], or `None` if any result is near the end of the normal numbers.
#[inline(always)]
pub(crate) fn usual_exp<S: Simd, V: Floats<S>, const N: usize>(
    x: Bunch<S, V, N>,
    tail: Bunch<S, V, N>,
) -> Option<Bunch<S, V, N>> {
    if !x.all(
        #[inline(always)]
        |x| x.abs().simd_lt(x.either(86.0, 707.0)),
    ) {
        return None;
    }
    let (near_one, rounded) = exp_split(x, tail);
    Some(
        near_one
            * rounded.map(
                #[inline(always)]
                |_, rounded| power_of_two(rounded),
            ),
    )
}

/// A positive normal `x` as `(n, f)`, where `x = 2^n (1 + f)` and `1 + f` is within `√2` of 1.
#[inline(always)]
fn split<S: Simd, V: Floats<S>>(x: V) -> (V, V) {
    let (one, shift) = (x.constant(1.0), fraction_bits::<S, V>());
    let biased = (bits(x) + (bits(one) - bits(x.constant(FRAC_1_SQRT_2)))) >> shift;
    let whole = x.either((1 << 23) as f64, (1_u64 << 52) as f64);
    let n = from_bits::<S, V>(biased | bits(whole)) - (whole + x.either(127.0, 1023.0));
    (n, from_bits::<S, V>(bits(x) + bits(one) - (biased << shift)) - one)
}

/// As [`split`], or `None` unless every `x` is positive, normal and finite.
#[inline(always)]
fn usual_split<S: Simd, V: Floats<S>, const N: usize>(x: Bunch<S, V, N>) -> Option<Two<S, V, N>> {
    let (least, infinity) = (least_normal(x.0[0]), x.0[0].constant(f64::INFINITY));
    if !x.all(
        #[inline(always)]
        |x| x.simd_ge(least) & x.simd_lt(infinity),
    ) {
        return None;
    }
    Some((
        x.map(
            #[inline(always)]
            |_, x| split(x).0,
        ),
        x.map(
            #[inline(always)]
            |_, x| split(x).1,
        ),
    ))
}

#[inline(always)]
fn least_normal<S: Simd, V: Floats<S>>(like: V) -> V {
    like.either(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
}

/// As [`split`], for subnormal `x` too.
#[inline(always)]
fn split_any<S: Simd, V: Floats<S>>(x: V) -> Two<S, V, 1> {
    let tiny = x.simd_lt(least_normal(x));
    let (n, f) = split(choose(tiny, x * x.constant((1_u64 << 60) as f64), x));
    (Bunch::of(choose(tiny, n - x.constant(60.0), n)), Bunch::of(f))
}

/// `ln(2^n (1 + f))`, by `ln(1 + f) = 2 atanh s` with `s = f / (2 + f)`.
#[inline(always)]
fn ln_of_split<S: Simd, V: Floats<S>, const N: usize>((n, f): Two<S, V, N>) -> Bunch<S, V, N> {
    let s = f / (f + f.constant(2.0));
    let square = s * s;
    let series = square.polynomial(ATANH_SERIES[usize::from(!V::SINGLE)]);
    // 2s = f - sf keeps the rounding of s out of the leading term.
    let (head, rest) = ln_2(f);
    n.mul_add(head, s.mul_add(square.mul_sub(series, f), n * rest) + f)
}

/// `ln x` for positive, normal, finite `x`. Zero gives a finite number.
#[inline(always)]
pub fn ln_normal<S: Simd, V: Floats<S>>(x: V) -> V {
    let (n, f) = split(x);
    ln_of_split((Bunch::of(n), Bunch::of(f))).only()
}

/// `ln x`.
#[inline(always)]
pub fn ln<S: Simd, V: Floats<S>>(x: V) -> V {
    with_special_logs(x, ln_of_split(split_any(x)).only())
}

/// The bits of [`ln`], or `None` if any lane is a special case.
#[inline(always)]
pub(crate) fn usual_ln<S: Simd, V: Floats<S>, const N: usize>(
    x: Bunch<S, V, N>,
) -> Option<Bunch<S, V, N>> {
    Some(ln_of_split(usual_split(x)?))
}

/// `log` where `x` is positive and finite, and the logarithm of `x` elsewhere.
#[inline(always)]
fn with_special_logs<S: Simd, V: Floats<S>>(x: V, log: V) -> V {
    let (zero, infinity) = (x.constant(0.0), x.constant(f64::INFINITY));
    let not_positive = choose(x.simd_eq(zero), -infinity, x.constant(f64::NAN));
    choose(x.simd_gt(zero), choose(x.simd_lt(infinity), log, x), not_positive)
}

/// `a b`, and very nearly what its rounding lost.
#[inline(always)]
fn product<S: Simd, V: Floats<S>, const N: usize>(
    a: Bunch<S, V, N>,
    b: Bunch<S, V, N>,
) -> Two<S, V, N> {
    #[cfg(target_arch = "x86_64")]
    let fused = a.0[0].token().level().as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    let fused = cfg!(target_arch = "aarch64");
    if fused {
        return (a * b, a.mul_sub(b, a * b));
    }
    let dropped = fraction_bits::<S, V>() / 2 + 1;
    let head = |_, x: V| from_bits(bits(x) >> dropped << dropped);
    let (a_head, b_head) = (a.map(head), b.map(head));
    let (a_rest, b_rest, rounded) = (a - a_head, b - b_head, a * b);
    let lost = a_rest.mul_add(b_head, a_head.mul_add(b_rest, a_head.mul_sub(b_head, rounded)));
    (rounded, a_rest.mul_add(b_rest, lost))
}

/// `large + small`, and what its rounding lost. `large` may also be zero.
#[inline(always)]
fn sum<S: Simd, V: Floats<S>, const N: usize>(
    large: Bunch<S, V, N>,
    small: Bunch<S, V, N>,
) -> Two<S, V, N> {
    let rounded = large + small;
    (rounded, small - (rounded - large))
}

/// `ln(2^n (1 + f))`, as two parts that hold a dozen more bits together.
#[inline(always)]
fn ln_extended<S: Simd, V: Floats<S>, const N: usize>((n, f): Two<S, V, N>) -> Two<S, V, N> {
    let (divisor, divisor_tail) = sum(f.constant(2.0), f);
    let reciprocal = f.constant(1.0) / divisor;
    let s = f * reciprocal;
    let (back, back_tail) = product(s, divisor);
    let s_tail = (f - back - s.mul_add(divisor_tail, back_tail)) * reciprocal;

    let (square, square_tail) = product(s, s);
    let (cube, cube_tail) = product(square, s);
    let two_thirds = f.constant(2.0 / 3.0);
    let two_thirds_tail = f.either(-1.986_821_492_513_021e-8, 3.700_743_415_417_188e-17);
    let (cubic, cubic_tail) = product(cube, two_thirds);
    let cubic_tail = square_tail.mul_add(s, cube_tail).mul_add(two_thirds, cubic_tail);
    let series = square.polynomial(ATANH_REST[usize::from(!V::SINGLE)]);
    let higher = cube * square.mul_add(series, two_thirds_tail);
    let slope = square.polynomial(&[2.0, 2.0, 2.0]);

    let (head, rest) = ln_2(f);
    let (near, near_tail) = sum(s + s, cubic);
    let (total, total_tail) = sum(n * head, near);
    sum(
        total,
        n.mul_add(rest, s_tail.mul_add(slope, cubic_tail) + (near_tail + higher)) + total_tail,
    )
}

/// As [`ln_extended`], with only five more bits.
#[inline(always)]
fn ln_widened<S: Simd, V: Floats<S>, const N: usize>((n, f): Two<S, V, N>) -> Two<S, V, N> {
    // 2s = f - f^2 / 2 + s f^2 / 2, where only the last term is rounded.
    let s = f / (f + f.constant(2.0));
    let (square, (second, lost)) = (s * s, product(f * f.constant(-0.5), f));
    let cubic = square.mul_sub(square.polynomial(ATANH_SERIES[usize::from(!V::SINGLE)]), second);
    let (head, rest) = ln_2(f);
    let (near, near_tail) = sum(f, second);
    let (total, total_tail) = sum(n * head, near);
    sum(total, s.mul_add(cubic, n.mul_add(rest, near_tail + lost + total_tail)))
}

/// `ln(2^n (1 + f))` in two parts, with the bits that its product with `y` needs in each lane.
#[inline(always)]
fn ln_for<S: Simd, V: Floats<S>, const N: usize>(
    parts: Two<S, V, N>,
    y: Bunch<S, V, N>,
) -> Two<S, V, N> {
    let most = y.0[0].constant(8.0);
    let has_small = !y.all(
        #[inline(always)]
        |y| !y.abs().simd_le(most),
    );
    let (log, tail) = if has_small { ln_widened(parts) } else { parts };
    if y.all(
        #[inline(always)]
        |y| y.abs().simd_le(most),
    ) {
        return (log, tail);
    }
    let (exact, exact_tail) = ln_extended(parts);
    (
        log.map(
            #[inline(always)]
            |i, own| choose(y.0[i].abs().simd_le(most), own, exact.0[i]),
        ),
        tail.map(
            #[inline(always)]
            |i, own| choose(y.0[i].abs().simd_le(most), own, exact_tail.0[i]),
        ),
    )
}

/// The bits of [`pow`], or `None` if any lane is a special case.
#[inline(always)]
pub(crate) fn usual_pow<S: Simd, V: Floats<S>, const N: usize>(
    x: Bunch<S, V, N>,
    y: Bunch<S, V, N>,
) -> Option<Bunch<S, V, N>> {
    let (log, log_tail) = ln_for(usual_split(x)?, y);
    let (exponent, lost) = product(log, y);
    usual_exp(exponent, log_tail.mul_add(y, lost))
}

/// `x^y`.
#[inline(always)]
pub fn pow<S: Simd, V: Floats<S>>(x: V, y: V) -> V {
    let (zero, one, size) = (x.constant(0.0), x.constant(1.0), x.abs());
    let (log, log_tail) = ln_for(split_any(size), Bunch::of(y));
    let (exponent, lost) = product(Bunch::of(with_special_logs(size, log.only())), Bunch::of(y));
    let (exponent, lost, log_tail) = (exponent.only(), lost.only(), log_tail.only());
    let in_range = exponent.abs().simd_lt(exp_limit(x));
    let result = exp_of_sum(exponent, choose(in_range, log_tail.mul_add(y, lost), zero));
    let result = choose(y.simd_eq(zero) | (size.simd_eq(one) & y.simd_eq(y)), one, result);

    let half = y * x.constant(0.5);
    let whole = y.trunc().simd_eq(y);
    let result = choose(whole & half.trunc().simd_ne(half), result.copysign(x), result);
    let negative = x.simd_lt(zero) & x.simd_gt(x.constant(f64::NEG_INFINITY));
    choose(x.simd_eq(one), one, choose(negative & !whole, x.constant(f64::NAN), result))
}
