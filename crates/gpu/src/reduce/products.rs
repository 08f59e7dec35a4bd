//! Sums of products that leave the range of their type. The state is a [`Wide`].

use cubecl::prelude::*;

use super::statistic::{Recipe, Term, three_words};
use crate::Item;
use crate::number::{Real, Wide, convert, is_finite, magnitude, nonzero, real_of};

/// Whether a sum of products may have overflowed, or lost digits to underflow.
#[cube]
pub(crate) fn is_doubtful(bits: u64, #[comptime] item: Item) -> bool {
    !is_finite(bits, item) || magnitude(bits, item) < item.least_safe_sum()
}

/// An element as a factor. One that the driver may flush becomes NaN, which puts its sums in doubt.
#[cube]
pub(crate) fn factor_of(
    bits: u64,
    #[comptime] item: Item,
    #[comptime] working: Item,
    #[comptime] strict: bool,
) -> Real {
    let bits = convert(bits, item, working, strict);
    if strict {
        real_of(bits)
    } else {
        let is_subnormal = nonzero(bits, working) && (bits & working.infinity()) == 0;
        real_of(select(is_subnormal, working.nan(), bits))
    }
}

#[cube]
fn words_of(sum: Wide) -> Sequence<u64> {
    let exponent = u64::cast_from(u32::reinterpret(sum.exponent));
    three_words(u64::cast_from(sum.negative), exponent, sum.digits)
}

#[cube]
fn sum_in(words: &Sequence<u64>) -> Wide {
    Wide::new(words[0] != 0, i32::reinterpret(u32::cast_from(words[1])), words[2])
}

/// Of one term.
#[cube]
pub(super) fn summary(terms: &Sequence<Term>, #[comptime] recipe: Recipe) -> Sequence<u64> {
    let term = terms.index(0usize);
    words_of(Wide::product(
        Wide::of(select(term.valid, term.bits, 0u64), recipe.item),
        Wide::of(select(term.valid, term.factor, 0u64), recipe.factor.unwrap()),
    ))
}

#[cube]
pub(super) fn merged(a: &Sequence<u64>, b: &Sequence<u64>) -> Sequence<u64> {
    words_of(Wide::sum(sum_in(a), sum_in(b)))
}

#[cube]
pub(super) fn finished(
    state: &Sequence<u64>,
    anchor: u64,
    #[comptime] recipe: Recipe,
) -> (u64, bool) {
    let bits = sum_in(state).rounded(recipe.result);
    (select(is_doubtful(anchor, recipe.result), bits, anchor), false.runtime())
}
