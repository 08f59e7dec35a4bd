//! Numbers held as two `f64`: nearly all of the value, and the rest.

use crate::reduce::{Extended, two_sum};

/// The product of two `f64`, without loss.
#[inline(always)]
pub(super) fn product(a: f64, b: f64) -> [f64; 2] {
    [a * b, a.mul_add(b, -a * b)]
}

/// `total - a b`. Where that cancels, the rest may no longer be small.
#[inline(always)]
pub(super) fn less_product(total: [f64; 2], a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    let [high, dropped] = product(a[0], b[0]);
    let (sum, lost) = two_sum(total[0], -high);
    [sum, total[1] + lost - (dropped + a[0] * b[1] + a[1] * b[0])]
}

#[inline(always)]
pub(super) fn quotient([high, low]: [f64; 2], [divisor, rest]: [f64; 2]) -> [f64; 2] {
    let quotient = high / divisor;
    [quotient, (quotient.mul_add(-divisor, high) + low - quotient * rest) / divisor]
}

/// The square root of a positive number.
#[inline]
pub(super) fn root([high, low]: [f64; 2]) -> [f64; 2] {
    let root = high.sqrt();
    [root, 0.5 * (root.mul_add(-root, high) + low) / root]
}

#[inline]
pub(super) fn parts(value: Extended) -> [f64; 2] {
    [value.to_f64(), (value + (-value.to_f64()).into()).to_f64()]
}
