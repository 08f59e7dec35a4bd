//! The least and greatest values. The state is the best score, and for a position the complement
//! of its number, or for a range the best score toward the other end.

use cubecl::prelude::*;
use quernel_kernels::map::Op;

use super::floats::greater;
use super::statistic::{Recipe, Settings, Statistic, Term, two_words};
use crate::Item;
use crate::number::{
    arithmetic, comparable, convert, from_key, is_finite, is_nan, key_of, magnitude,
};

impl Recipe {
    /// What turns a key into a score, which grows toward the end that is sought.
    fn flip(self) -> u64 {
        let is_least = matches!(self.statistic, Statistic::Least | Statistic::WhereLeast);
        if is_least { self.item.mask() } else { 0 }
    }
}

/// NaN has the best score. That and the score of nothing, zero, are both keys of NaN.
#[cube]
fn score(bits: u64, #[comptime] flip: u64, #[comptime] recipe: Recipe) -> u64 {
    let item = recipe.item;
    if recipe.statistic == Statistic::Peak {
        select(is_finite(bits, item), magnitude(bits, item), 0u64)
    } else {
        let key = if recipe.statistic.is_position() {
            comparable(bits, item)
        } else {
            key_of(bits, item)
        };
        select(is_nan(bits, item), item.mask(), key ^ flip)
    }
}

#[cube]
pub(super) fn summary(terms: &Sequence<Term>, #[comptime] recipe: Recipe) -> Sequence<u64> {
    let len = terms.len().comptime();
    let item = recipe.item;
    let mut best = 0u64;
    let mut second = 0u64;
    // Backwards, so that the first of equal scores stays.
    #[unroll]
    for place in 0..len {
        let term = terms.index(len - 1 - place);
        let points = select(term.valid, score(term.bits, recipe.flip(), recipe), 0u64);
        if recipe.statistic.is_position() {
            second = select(term.valid && points >= best, u64::cast_from(!term.index), second);
        } else if recipe.statistic == Statistic::Range {
            let opposite = select(term.valid, score(term.bits, item.mask(), recipe), 0u64);
            second = greater(second, opposite, item);
        }
        best = greater(best, points, item);
    }
    two_words(best, second)
}

#[cube]
pub(super) fn merged(
    a: &Sequence<u64>,
    b: &Sequence<u64>,
    #[comptime] recipe: Recipe,
) -> Sequence<u64> {
    let second = if recipe.statistic.is_position() {
        select(a[0] == b[0], max(a[1], b[1]), select(a[0] > b[0], a[1], b[1]))
    } else {
        max(a[1], b[1])
    };
    two_words(max(a[0], b[0]), second)
}

#[cube]
pub(super) fn finished(
    state: &Sequence<u64>,
    settings: &Settings,
    #[comptime] recipe: Recipe,
) -> (u64, bool) {
    let item = recipe.item;
    if recipe.statistic == Statistic::Peak {
        (state[0], false.runtime())
    } else if recipe.statistic.is_position() {
        (u64::cast_from(!u32::cast_from(state[1])), state[1] == 0)
    } else if recipe.statistic == Statistic::Range {
        range(state[0], state[1] ^ item.mask(), recipe)
    } else {
        let counts = recipe.has_initial && !(recipe.skip_nan && is_nan(settings.initial, item));
        let initial = select(counts, score(settings.initial, recipe.flip(), recipe), 0u64);
        let bits = from_key(max(state[0], initial) ^ recipe.flip(), item);
        (select(is_nan(bits, item), item.nan(), bits), false.runtime())
    }
}

#[cube]
fn range(high_key: u64, low_key: u64, #[comptime] recipe: Recipe) -> (u64, bool) {
    let item = recipe.item;
    if item.is_float() {
        let high = convert(from_key(high_key, item), item, recipe.working, recipe.strict);
        let low = convert(from_key(low_key, item), item, recipe.working, recipe.strict);
        let gap = arithmetic(high, low, Op::Subtract, recipe.working, recipe.strict);
        (convert(gap, recipe.working, item, recipe.strict), false.runtime())
    } else {
        let gap = high_key - low_key;
        (gap, item == Item::I64 && gap > i64::MAX as u64)
    }
}
