//! Logarithms and powers. Vulkan's own are wrong in `f64`, and lose digits near 1 in `f32`.

use cubecl::prelude::*;

use super::float::{Real, by_type, constant, from_words, high, is_double, low, opaque};

/// `2^r` for `r` within a half of zero: its series, economised to degree 9.
#[allow(clippy::approx_constant, reason = "economising moves each coefficient a little")]
const EXP2: [f64; 10] = [
    1.000_000_000_000_013_5,
    0.693_147_180_559_95,
    0.240_226_506_956_403,
    0.055_504_108_664_447_68,
    0.009_618_129_193_942_167,
    0.001_333_355_823_017_062_7,
    1.540_343_374_622_419_6e-4,
    1.525_265_725_718_604e-5,
    1.325_964_625_027_045e-6,
    1.020_869_083_593_037e-7,
];

/// A polynomial in `x`, whose constant term comes first.
#[cube]
pub fn polynomial(x: Real, #[comptime] coefficients: Vec<f64>) -> Real {
    let last = comptime!(coefficients.len() - 1);
    let mut sum = constant(comptime!(coefficients[last]));
    #[unroll]
    for done in 0..last {
        let done = done.comptime();
        sum = fma(sum, x, constant(comptime!(coefficients[last - 1 - done])));
    }
    sum
}

/// `total + 2^power`, for a power up to 1024. The term is good to 2e-14 in `f64`.
#[cube(fast_math = FastMath::ReducedPrecision | FastMath::NotNaN | FastMath::NotInf)]
pub fn add_exp2(total: Real, power: Real) -> Real {
    if is_double().comptime() {
        // Negative numbers have the greater high words, and this one makes the scale zero.
        let least = comptime!(((-1023_f64).to_bits() >> 32) as u32);
        let power = from_words(min(high(power), least), low(power));
        // Adding this leaves the nearest whole number in the low word, with an exponent's bias.
        let magic = constant(comptime!(1.5 * 2_f64.powi(52) + 1023.0));
        let shifted = power + magic;
        let rest = power - (shifted - opaque(magic));
        fma(polynomial(rest, comptime!(EXP2.to_vec())), from_words(low(shifted) << 20, 0u32), total)
    } else {
        total + Real::powf(constant(2.0), power)
    }
}

/// `2^power`, for a power up to 1024.
#[cube]
pub fn exp2(power: Real) -> Real {
    add_exp2(constant(0.0), power)
}

/// `ln(2^shift x / y)` for positive, moderate `x` and `y`, with all its digits near zero too.
#[cube]
pub fn ln_ratio(x: Real, y: Real, shift: i32) -> Real {
    let bits = by_type(23, 20);
    let doublings = ((high(x) - high(y)) as i32 + by_type(1 << 22, 1 << 19)) >> bits;
    let near = from_words(high(y) + ((doublings as u32) << bits as u32), low(y));
    let s = (x - near) / (x + near);
    let double = is_double().comptime();
    let terms = comptime!((0..if double { 11 } else { 5 }).map(|k| 2.0 / f64::from(2 * k + 1)));
    let rest = s * polynomial(s * s, comptime!(terms.collect::<Vec<f64>>()));
    fma(Real::cast_from(doublings + shift), constant(std::f64::consts::LN_2), rest)
}

/// The binary logarithm of a positive, moderate value.
#[cube]
pub fn log2(value: Real) -> Real {
    ln_ratio(value, constant(1.0), 0i32) * constant(std::f64::consts::LOG2_E)
}

/// `value^power` for a positive, moderate value, to about `1 + |ln value|` roundings in its root.
#[cube(fast_math = FastMath::ReducedPrecision | FastMath::NotNaN | FastMath::NotInf)]
pub fn power(value: Real, power: Real) -> Real {
    if is_double().comptime() {
        exp2(min(log2(value) * power, constant(1024.0)))
    } else {
        Real::exp(Real::ln(value) * power)
    }
}
