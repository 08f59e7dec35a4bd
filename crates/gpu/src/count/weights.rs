//! Weights as integers of 128 bits, whose sum does not depend on the order of its terms.
//!
//! A float is scaled by its bin's peak, which is the greatest exponent among the bin's weights.

use cubecl::prelude::*;

use crate::Item;
use crate::access::Operand;
use crate::number::{Wide, extended, is_negative, negated};
use crate::reduce::narrowed;

/// The 32-bit words in a sum.
pub(super) const LIMBS: u32 = 4;

/// What a peak adds to its exponent, so that zero stands for no weight.
const PEAK_BIAS: i32 = 2048;

/// Where the peak's digit goes in the high half of a sum, which leaves room for `2^32` of them.
const PEAK_DIGIT: i32 = 30;

#[cube]
pub(super) fn peak_of(weight: u64, #[comptime] item: Item) -> u32 {
    u32::cast_from(max(Wide::of(weight, item).exponent + PEAK_BIAS, 0i32))
}

#[cube]
fn unit_of(peak: u32) -> Wide {
    Wide::positive(i32::cast_from(peak) - PEAK_BIAS, 1u64 << 63)
}

#[cube]
fn signed(high: u64, low: u64, negative: bool) -> (u64, u64) {
    let opposite = negated(high) - u64::cast_from(low != 0);
    (select(negative, opposite, high), select(negative, negated(low), low))
}

/// The high and low halves. In a bin whose peak is infinite, they count -inf and +inf.
#[cube]
pub(super) fn fixed(weight: u64, peak: u32, #[comptime] item: Item) -> (u64, u64) {
    if item.is_float() {
        let (unit, value) = (unit_of(peak), Wide::of(weight, item));
        let scaled = value.scaled(PEAK_DIGIT - unit.exponent);
        let (high, low) = signed(scaled.whole_part(), scaled.fraction(), value.negative);
        (
            select(unit.is_infinite(), u64::cast_from(value.is_infinite() && value.negative), high),
            select(unit.is_infinite(), u64::cast_from(value.is_infinite() && !value.negative), low),
        )
    } else {
        (select(is_negative(weight, item), u64::MAX, 0u64), extended(weight, item))
    }
}

/// Stores each sum of weights of `item`, and flags an integer that the result cannot hold.
#[cube(launch)]
pub(super) fn store_sums(
    sums: &Array<u64>,
    peaks: &Array<u32>,
    out: &mut Operand,
    overflow: &mut Array<u32>,
    bins: u32,
    #[comptime] item: Item,
) {
    let result = comptime![out.elements.form.item];
    let bin = ABSOLUTE_POS;
    if bin < bins as usize {
        let (low, high) = (sums[2 * bin], sums[2 * bin + 1]);
        let negative = is_negative(high, Item::I64);
        if result.is_float() {
            let (whole, fraction) = signed(high, low, negative);
            let sum =
                Wide::sum(Wide::new(negative, 63i32, whole), Wide::new(negative, -1i32, fraction));
            let sum = if item.is_float() {
                let unit = unit_of(peaks[bin]);
                let clashes = unit.is_infinite() && high != 0 && low != 0;
                sum.scaled(unit.exponent - PEAK_DIGIT)
                    .with_sign(select(unit.is_infinite(), high != 0, negative))
                    .unless(unit.is_infinite(), unit.is_nan() || clashes)
            } else {
                sum.scaled(64i32)
            };
            out.set(bin as u32, sum.rounded(result));
        } else {
            let (bits, is_too_large) =
                narrowed(low, high, select(negative, u64::MAX, 0u64), result);
            out.set(bin as u32, bits);
            if is_too_large {
                overflow[0] = 1;
            }
        }
    }
}
