//! Exact sums and counts. The state is an integer of 192 bits, low word first.

use cubecl::prelude::*;

use super::statistic::{Recipe, Settings, Statistic, Term, three_words};
use crate::Item;
use crate::number::{extended, full_product, is_negative, magnitude, negated, nonzero};

/// The words above a number's own, which repeat its sign.
#[cube]
fn padding(negative: bool) -> u64 {
    select(negative, u64::MAX, 0u64)
}

/// An element of any integer type.
#[cube]
fn widened(bits: u64, #[comptime] item: Item) -> Sequence<u64> {
    let high = padding(is_negative(bits, item));
    three_words(extended(bits, item), high, high)
}

#[cube]
fn product(a: u64, b: u64, #[comptime] first: Item, #[comptime] second: Item) -> Sequence<u64> {
    let (high, low) = full_product(magnitude(a, first), magnitude(b, second));
    let negative = is_negative(a, first) != is_negative(b, second) && (high | low) != 0;
    let high = select(negative, negated(high) - u64::cast_from(low != 0), high);
    three_words(select(negative, negated(low), low), high, padding(negative))
}

#[cube]
pub(super) fn summary(terms: &Sequence<Term>, #[comptime] recipe: Recipe) -> Sequence<u64> {
    let len = terms.len().comptime();
    let item = recipe.item;
    let is_sum = recipe.statistic == Statistic::WholeSum;
    if recipe.statistic == Statistic::WholeDot || (is_sum && item.size() == 8) {
        let mut sums = Sequence::<Sequence<u64>>::new();
        #[unroll]
        for place in 0..len {
            let term = terms.index(place);
            let bits = select(term.valid, term.bits, 0u64);
            let addend = if is_sum {
                widened(bits, item)
            } else {
                product(bits, term.factor, item, recipe.factor.unwrap())
            };
            sums.push(if place == 0 { addend } else { merged(sums.index(place - 1), &addend) });
        }
        sums.index(len - 1).clone()
    } else {
        let mut sum = 0u64;
        #[unroll]
        for place in 0..len {
            let term = terms.index(place);
            let addend = match recipe.statistic {
                Statistic::WholeSum => extended(term.bits, item),
                Statistic::Count => u64::cast_from(term.valid),
                Statistic::All => u64::cast_from(!nonzero(term.bits, item)),
                _ => u64::cast_from(nonzero(term.bits, item)),
            };
            sum += select(term.valid, addend, 0u64);
        }
        widened(sum, Item::I64)
    }
}

#[cube]
pub(super) fn merged(a: &Sequence<u64>, b: &Sequence<u64>) -> Sequence<u64> {
    let low = a[0] + b[0];
    let partial = a[1] + b[1];
    let middle = partial + u64::cast_from(low < b[0]);
    let carry = u64::cast_from(partial < b[1] || middle < partial);
    three_words(low, middle, a[2] + b[2] + carry)
}

/// The low bits of an integer, and whether it is more than `item` can hold.
#[cube]
pub(crate) fn narrowed(low: u64, middle: u64, high: u64, #[comptime] item: Item) -> (u64, bool) {
    let bits = low & item.mask();
    let again = widened(bits, item);
    (bits, again[0] != low || again[1] != middle || again[2] != high)
}

#[cube]
pub(super) fn finished(
    state: &Sequence<u64>,
    settings: &Settings,
    #[comptime] recipe: Recipe,
) -> (u64, bool) {
    if recipe.result == Item::Bool {
        let is_zero = (state[0] | state[1] | state[2] | settings.initial) == 0;
        (u64::cast_from(is_zero == (recipe.statistic == Statistic::All)), false.runtime())
    } else {
        let sum = merged(state, &widened(settings.initial, recipe.result));
        narrowed(sum[0], sum[1], sum[2], recipe.result)
    }
}
