//! What the floating-point statistics share.

use cubecl::prelude::*;

use super::statistic::{Recipe, Term, two_words};
use crate::Item;
use crate::number::{Real, Wide, bits_of, convert, magnitude, real_of};

/// Digits that cover the number of terms, which is below `2^32`.
pub(super) const COUNT_DIGITS: i32 = 32;

impl Item {
    /// The digits of a float, and two to spare.
    pub(super) fn safe_digits(self) -> i32 {
        self.fraction_bits() as i32 + 3
    }

    /// The bits of the least factor whose products are far from subnormal.
    pub(crate) fn least_safe_factor(self) -> u64 {
        self.power_of_two((1 - self.bias() + self.safe_digits()) / 2)
    }

    /// The bits of the least sum that can lose every subnormal term and still be accurate.
    pub(super) fn least_safe_sum(self) -> u64 {
        self.power_of_two(1 - self.bias() + COUNT_DIGITS + self.safe_digits())
    }
}

/// How many terms take part, and their greatest magnitude: the start of each float state.
#[cube]
pub(super) fn census(terms: &Sequence<Term>, #[comptime] item: Item) -> Sequence<u64> {
    let mut count = 0u32;
    let mut peak = 0u64;
    #[unroll]
    for place in 0..terms.len().comptime() {
        let term = terms.index(place);
        count += u32::cast_from(term.valid);
        peak = greater(peak, select(term.valid, magnitude(term.bits, item), 0u64), item);
    }
    two_words(u64::cast_from(count), peak)
}

/// `max`, in one instruction where the type is narrow enough.
#[cube]
pub(super) fn greater(a: u64, b: u64, #[comptime] item: Item) -> u64 {
    if item.size() == 8 {
        max(a, b)
    } else {
        u64::cast_from(max(u32::cast_from(a), u32::cast_from(b)))
    }
}

/// A count, which is below `2^32`.
#[cube]
pub(super) fn counted(count: u64) -> Real {
    Real::cast_from(u32::cast_from(count))
}

/// The power of two that a lane's values are divided by.
#[cube]
pub(super) fn scale(anchor: u64, #[comptime] recipe: Recipe) -> i32 {
    if recipe.anchored && recipe.item.is_float() {
        select(anchor == 0, 0i32, Wide::of(anchor, recipe.item).exponent)
    } else {
        0i32.runtime()
    }
}

/// A value in the working type, measured by the lane's anchor.
#[cube]
pub(super) fn value(bits: u64, anchor: u64, #[comptime] recipe: Recipe) -> Real {
    real_of(if !recipe.anchored {
        convert(bits, recipe.item, recipe.working, recipe.strict)
    } else if recipe.item.is_float() {
        Wide::of(bits, recipe.item).scaled(-scale(anchor, recipe)).rounded(recipe.working)
    } else {
        convert(bits - anchor, Item::U64, recipe.working, recipe.strict)
    })
}

/// `value * 2^exponent` as the result's type.
#[cube]
pub(super) fn unscaled(value: Real, exponent: i32, #[comptime] recipe: Recipe) -> u64 {
    if recipe.anchored {
        Wide::of(bits_of(value), recipe.working).scaled(exponent).rounded(recipe.result)
    } else {
        convert(bits_of(value), recipe.working, recipe.result, recipe.strict)
    }
}

/// The sum of a power of two of values, added as a tree.
#[cube]
pub(super) fn pairwise(values: &Sequence<Real>) -> Real {
    let count = values.len().comptime();
    let mut sums = Sequence::<Real>::new();
    #[unroll]
    for node in 0..2 * count - 1 {
        if node < count {
            sums.push(values[node]);
        } else {
            sums.push(sums[2 * (node - count)] + sums[2 * (node - count) + 1]);
        }
    }
    sums[2 * count - 2]
}
