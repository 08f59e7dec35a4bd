//! Exponentials, logarithms and powers in integer arithmetic.

use cubecl::prelude::*;

use super::{Wide, full_product, negated};

/// One, in fixed point with 63 digits after the point.
const ONE: u64 = 1 << 63;
/// The first 64 digits of each constant.
const LN_2: u64 = 0xb172_17f7_d1cf_79ac;
const LOG2_E: u64 = 0xb8aa_3b29_5c17_f0bc;
const SQRT_2: u64 = 0xb504_f333_f9de_6484;

/// An exponent of this many digits leaves the range of every float.
const SATURATED_DIGITS: i32 = 12;

/// The first `terms` of the sum of `x^k / k!`, or else of `x^k / (2k + 1)`. `x` has 64 digits after
/// the point, and the sum has 63.
#[cube]
fn series(x: u64, #[comptime] terms: u64, #[comptime] factorials: bool) -> u64 {
    let mut total = 0u64;
    #[unroll]
    for step in 0..terms {
        let power = comptime![terms - 1 - step];
        let divisor = comptime![if factorials { (1..=power).product() } else { 2 * power + 1 }];
        let (scaled, _) = full_product(total, x);
        total = scaled + ONE / divisor;
    }
    total
}

#[cube]
fn exp2(x: Wide, #[comptime] precision: u32) -> Wide {
    let is_saturated = x.exponent >= SATURATED_DIGITS;
    let fraction = select(is_saturated, 0u64, x.fraction());
    let whole = i32::cast_from(u32::cast_from(x.whole_part()));
    let whole = select(is_saturated, 1i32 << SATURATED_DIGITS, whole);
    let floor = select(x.negative, -whole - i32::cast_from(fraction != 0), whole);
    let (natural, _) = full_product(select(x.negative, negated(fraction), fraction), LN_2);
    let digits = series(natural, comptime![if precision > 32 { 19u64 } else { 11u64 }], true);
    Wide::positive(floor, digits).unless(false, x.is_nan())
}

/// Of the magnitude of `x`.
#[cube]
fn log2(x: Wide, #[comptime] precision: u32) -> Wide {
    // With m within a factor of sqrt 2 of 1, ln m = 2 atanh((m - 1) / (m + 1)).
    let is_high = x.digits >= SQRT_2;
    let whole = x.exponent + i32::cast_from(is_high);
    let m = x.digits >> 2;
    let one = select(is_high, ONE >> 1, ONE >> 2);
    let ratio = Wide::quotient(
        Wide::new(is_high, 0i32, select(is_high, one - m, m - one)),
        Wide::new(false, 0i32, m + one),
        precision + 2,
    );
    let square = Wide::product(ratio, ratio).fraction();
    let digits = series(square, comptime![if precision > 32 { 13u64 } else { 7u64 }], false);
    let natural = Wide::product(ratio, Wide::positive(1i32, digits));
    let logarithm = Wide::sum(
        Wide::new(whole < 0, 63i32, u64::cast_from(u32::cast_from(i32::abs(whole)))),
        Wide::product(natural, Wide::positive(0i32, LOG2_E)),
    );
    logarithm.unless(x.is_zero() || x.is_infinite(), x.is_nan())
}

/// This and the two below are accurate for operands and a result of `precision` digits.
#[cube]
pub(super) fn exp(x: Wide, #[comptime] precision: u32) -> Wide {
    exp2(Wide::product(x, Wide::positive(0i32, LOG2_E)), precision)
}

#[cube]
pub(super) fn ln(x: Wide, #[comptime] precision: u32) -> Wide {
    Wide::product(log2(x, precision), Wide::positive(-1i32, LN_2))
        .unless(false, x.negative && !x.is_zero())
}

/// With the special cases of C's `pow`.
#[cube]
pub(super) fn pow(x: Wide, y: Wide, #[comptime] precision: u32) -> Wide {
    let is_whole = y.is_zero() || (y.exponent >= 0 && y.fraction() == 0);
    let is_odd = is_whole && y.exponent < 64 && (y.whole_part() & 1) == 1;
    let is_unit = x.exponent == 0 && x.digits == ONE && !(x.negative && y.is_nan());
    let is_complex = x.negative && !is_whole && !x.is_zero() && !x.is_infinite();
    let size = exp2(Wide::product(y, log2(x, precision)), precision);
    Wide::pick(y.is_zero() || is_unit, Wide::one(), size)
        .with_sign(x.negative && is_odd)
        .unless(false, is_complex)
}
