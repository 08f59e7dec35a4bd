//! Floating point in integer arithmetic, with 64 digits and no end to its range.

use cubecl::prelude::*;

use super::{is_nan, is_negative, magnitude, negated};
use crate::Item;

const TOP: u64 = 1 << 63;
const LOW_HALF: u64 = u32::MAX as u64;

/// The exponents that mark values with no digits of their own.
const ZERO: i32 = -(1 << 20);
const INFINITE: i32 = 1 << 20;
const NAN: i32 = 1 << 21;

/// `digits * 2^(exponent - 63)`, where the top digit is set unless the value is zero.
///
/// An inexact operation sets the last digit, so rounding its result to a float gives what one
/// correctly rounded operation on floats would.
#[derive(CubeType, Clone, Copy)]
pub(crate) struct Wide {
    pub negative: bool,
    pub exponent: i32,
    pub digits: u64,
}

/// The high and low halves of `a * b`.
#[cube]
pub(crate) fn full_product(a: u64, b: u64) -> (u64, u64) {
    let low = (a & LOW_HALF) * (b & LOW_HALF);
    let first = (a >> 32) * (b & LOW_HALF) + (low >> 32);
    let second = (a & LOW_HALF) * (b >> 32) + (first & LOW_HALF);
    ((a >> 32) * (b >> 32) + (first >> 32) + (second >> 32), (second << 32) | (low & LOW_HALF))
}

/// `digits >> places`, with the last digit set if any was lost.
#[cube]
fn shifted(digits: u64, places: i32) -> u64 {
    let places = u64::cast_from(u32::cast_from(min(places, 63i32)));
    let kept = digits >> places;
    kept | u64::cast_from((kept << places) != digits)
}

#[cube]
impl Wide {
    /// As the fields have it, for any `digits`.
    pub fn new(negative: bool, exponent: i32, digits: u64) -> Wide {
        let places = u64::leading_zeros(digits) & 63;
        Wide {
            negative,
            exponent: select(digits == 0, ZERO, exponent - i32::cast_from(places)),
            digits: digits << u64::cast_from(places),
        }
    }

    /// For `digits` whose top one is set. WGSL cannot count the zeros of a constant.
    pub fn positive(exponent: i32, digits: u64) -> Wide {
        Wide { negative: false.runtime(), exponent, digits }
    }

    pub fn one() -> Wide {
        Wide::positive(0i32, TOP)
    }

    /// An element's value.
    pub fn of(bits: u64, #[comptime] item: Item) -> Wide {
        let size = magnitude(bits, item);
        if item.is_float() {
            let places = comptime![u64::from(item.fraction_bits())];
            let field = max(size >> places, 1u64);
            let exponent =
                i32::cast_from(u32::cast_from(field)) + (63 - item.bias() - places as i32);
            Wide::new(is_negative(bits, item), exponent, size - ((field - 1) << places))
                .unless(size == item.infinity(), is_nan(bits, item))
        } else {
            Wide::new(is_negative(bits, item), 63i32, size)
        }
    }

    /// This value, unless it is to be infinite or, before that, NaN.
    pub fn unless(&self, infinite: bool, nan: bool) -> Wide {
        Wide {
            negative: self.negative,
            exponent: select(nan, NAN, select(infinite, INFINITE, self.exponent)),
            digits: select(infinite || nan, TOP, self.digits),
        }
    }

    pub fn pick(condition: bool, then: Wide, otherwise: Wide) -> Wide {
        Wide {
            negative: select(condition, then.negative, otherwise.negative),
            exponent: select(condition, then.exponent, otherwise.exponent),
            digits: select(condition, then.digits, otherwise.digits),
        }
    }

    pub fn is_zero(&self) -> bool {
        self.digits == 0
    }

    pub fn is_infinite(&self) -> bool {
        self.exponent == INFINITE
    }

    pub fn is_nan(&self) -> bool {
        self.exponent == NAN
    }

    pub fn is_smaller_than(&self, other: Wide) -> bool {
        self.exponent < other.exponent
            || (self.exponent == other.exponent && self.digits < other.digits)
    }

    pub fn with_sign(&self, negative: bool) -> Wide {
        Wide { negative, exponent: self.exponent, digits: self.digits }
    }

    /// This value times `2^exponent`.
    pub fn scaled(&self, exponent: i32) -> Wide {
        let is_fixed = self.is_zero() || self.exponent >= INFINITE;
        let exponent = self.exponent + select(is_fixed, 0i32, exponent);
        Wide { negative: self.negative, exponent, digits: self.digits }
    }

    /// The bits of the nearest float.
    pub fn rounded(&self, #[comptime] item: Item) -> u64 {
        let places = comptime![item.fraction_bits() as i32];
        let field = min(self.exponent + item.bias(), 2 * item.bias() + 1);
        // Two digits stay below the last place: the half, and whether there is any more.
        let kept = shifted(self.digits, max(1 - field, 0i32) + (61 - places));
        let nearest = (kept + 1 + ((kept >> 2) & 1)) >> 2;
        let base = u64::cast_from(u32::cast_from(max(field, 1i32) - 1)) << places as u64;
        let size = min(base + nearest, item.infinity());
        select(self.is_nan(), item.nan(), size | select(self.negative, item.sign(), 0u64))
    }

    /// The magnitude rounded down, for one below `2^64`.
    pub fn whole_part(&self) -> u64 {
        let places = u32::cast_from(63 - clamp(self.exponent, 0i32, 63i32));
        select(self.exponent < 0, 0u64, self.digits >> u64::cast_from(places))
    }

    /// The first 64 digits after the point.
    pub fn fraction(&self) -> u64 {
        let up = self.exponent + 1;
        let places = u64::cast_from(u32::cast_from(i32::abs(up)) & 63);
        let digits = select(up < 0, self.digits >> places, self.digits << places);
        select(i32::abs(up) < 64, digits, 0u64)
    }

    /// The bits of the integer toward zero, or else of the nearest that `item` has. NaN gives 0.
    pub fn truncated(&self, #[comptime] item: Item) -> u64 {
        let limit = select(self.negative, item.sign(), item.mask() ^ item.sign());
        let size = select(self.exponent > 63, limit, min(self.whole_part(), limit));
        select(self.is_nan(), 0u64, select(self.negative, negated(size) & item.mask(), size))
    }

    pub fn sum(a: Wide, b: Wide) -> Wide {
        let swap = a.is_smaller_than(b);
        let large = Wide::pick(swap, b, a);
        let small = Wide::pick(swap, a, b);
        let aligned = shifted(small.digits, large.exponent - small.exponent);
        let opposed = a.negative != b.negative;
        let total = select(opposed, large.digits - aligned, large.digits + aligned);
        let carried = !opposed && total < aligned;
        let digits = select(carried, TOP | (total >> 1) | (total & 1), total);
        let negative = large.negative && (!opposed || digits != 0);
        Wide::new(negative, large.exponent + i32::cast_from(carried), digits)
            .unless(large.is_infinite(), large.is_nan() || (opposed && small.is_infinite()))
    }

    pub fn product(a: Wide, b: Wide) -> Wide {
        let (high, low) = full_product(a.digits, b.digits);
        let is_full = high >= TOP;
        let lost = u64::cast_from(select(is_full, low, low << 1) != 0);
        let digits = select(is_full, high, (high << 1) | (low >> 63)) | lost;
        let exponent = select(digits == 0, ZERO, a.exponent + b.exponent + i32::cast_from(is_full));
        let infinite = a.is_infinite() || b.is_infinite();
        Wide { negative: a.negative != b.negative, exponent, digits }
            .unless(infinite, a.is_nan() || b.is_nan() || (infinite && digits == 0))
    }

    /// For operands of at most `precision` digits. It is long enough to be rounded to that many.
    pub fn quotient(a: Wide, b: Wide, #[comptime] precision: u32) -> Wide {
        let step = comptime![u64::from(63 - precision)];
        let places = comptime![if step > 32 { step } else { 63 }];
        let divisor = max(b.digits >> (step + 1), 1u64);
        let mut left = a.digits >> (step + 1);
        let mut digits = 0u64;
        #[unroll]
        for round in 0..comptime![places.div_ceil(step)] {
            let width = comptime![step.min(places - round * step)];
            let next = (left << width) / divisor;
            left = (left << width) - next * divisor;
            digits = (digits << width) + next;
        }
        let digits = select(b.is_infinite(), 0u64, digits | u64::cast_from(left != 0));
        let undefined = (a.is_zero() && b.is_zero()) || (a.is_infinite() && b.is_infinite());
        Wide::new(a.negative != b.negative, a.exponent - b.exponent + (63 - places as i32), digits)
            .unless(a.is_infinite() || b.is_zero(), a.is_nan() || b.is_nan() || undefined)
    }

    /// What is left of `a` by truncated division. It is exact for operands of `precision` digits.
    pub fn modulo(a: Wide, b: Wide, #[comptime] precision: u32) -> Wide {
        let step = comptime![64 - precision as i32];
        let undefined = a.exponent >= INFINITE || b.is_zero() || b.is_nan();
        let is_kept = a.is_smaller_than(b);
        let divisor = max(b.digits >> step as u64, 1u64);
        let mut left = (a.digits >> step as u64) % divisor;
        let mut places = select(undefined || is_kept, 0i32, a.exponent - b.exponent);
        while places > 0 {
            left = (left << u64::cast_from(u32::cast_from(min(places, step)))) % divisor;
            places -= step;
        }
        Wide::pick(is_kept, a, Wide::new(a.negative, b.exponent + step, left))
            .unless(false, undefined)
    }

    /// The square root, long enough to be rounded to `precision` digits.
    pub fn root(&self, #[comptime] precision: u32) -> Wide {
        let mut rest = select((self.exponent & 1) == 1, self.digits, self.digits >> 1);
        let mut left = 0u64;
        let mut root = 0u64;
        for _ in 0..precision + 3 {
            left = (left << 2) | (rest >> 62);
            rest <<= 2;
            let trial = (root << 2) | 1;
            root = (root << 1) | u64::cast_from(left >= trial);
            left -= select(left >= trial, trial, 0u64);
        }
        let digits = root | u64::cast_from(left != 0);
        Wide::new(self.negative, (self.exponent >> 1) + (61 - precision as i32), digits)
            .unless(self.is_infinite(), self.is_nan() || (self.negative && !self.is_zero()))
    }
}
