//! Sums and means of floats. The state is the census, the sum, and what rounding took from it.

use cubecl::prelude::*;

use super::floats::{census, counted, pairwise, scale, unscaled, value};
use super::products::{factor_of, is_doubtful};
use super::statistic::{Recipe, Settings, Statistic, Term, two_words};
use crate::number::{Real, Wide, bits_of, is_finite, is_nan, opaque, real_of, two_sum};

#[cube]
pub(super) fn summary(
    terms: &Sequence<Term>,
    anchor: u64,
    #[comptime] recipe: Recipe,
) -> Sequence<u64> {
    let mut values = Sequence::<Real>::new();
    #[unroll]
    for place in 0..terms.len().comptime() {
        let term = terms.index(place);
        let addend = if recipe.statistic == Statistic::Dot {
            factor_of(term.bits, recipe.item, recipe.working, recipe.strict)
                * factor_of(term.factor, recipe.factor.unwrap(), recipe.working, recipe.strict)
        } else {
            value(term.bits, anchor, recipe)
        };
        values.push(select(term.valid, addend, Real::from_int(0)));
    }
    let census = census(terms, recipe.item);
    state(census[0], census[1], opaque(pairwise(&values)), real_of(0u64))
}

#[cube]
fn state(count: u64, peak: u64, sum: Real, lost: Real) -> Sequence<u64> {
    let mut words = two_words(count, peak);
    words.push(bits_of(sum));
    words.push(bits_of(lost));
    words
}

#[cube]
pub(super) fn merged(a: &Sequence<u64>, b: &Sequence<u64>) -> Sequence<u64> {
    let (sum, lost) = two_sum(real_of(a[2]), real_of(b[2]));
    state(a[0] + b[0], max(a[1], b[1]), sum, real_of(a[3]) + real_of(b[3]) + lost)
}

#[cube]
pub(super) fn finished(
    state: &Sequence<u64>,
    anchor: u64,
    settings: &Settings,
    #[comptime] recipe: Recipe,
) -> (u64, bool) {
    let working = recipe.working;
    let (count, peak) = (state[0], state[1]);
    let is_mean = recipe.statistic == Statistic::Mean;
    let sum = opaque(real_of(state[2]) + real_of(state[3]));
    let is_bounded = is_finite(state[2], working) && is_finite(bits_of(sum), working);
    let total = if is_mean { sum / counted(count) } else { sum };
    let total = select(is_bounded, total, real_of(state[2]));
    let bits = if recipe.has_initial {
        let total = Wide::of(bits_of(total), working).scaled(scale(anchor, recipe));
        Wide::sum(total, Wide::of(settings.initial, recipe.result)).rounded(recipe.result)
    } else {
        unscaled(total, scale(anchor, recipe), recipe)
    };
    if recipe.statistic == Statistic::Dot {
        (bits, count != 0 && (!is_bounded || is_doubtful(bits, working)))
    } else {
        let has_nan = is_nan(peak, recipe.item);
        // Finite terms can overflow against an infinite one.
        let is_explained = has_nan || (!is_finite(peak, recipe.item) && !is_nan(state[2], working));
        let is_tiny = peak != 0 && peak < working.least_safe_sum();
        let is_undefined = has_nan || (is_mean && count == 0);
        (select(is_undefined, recipe.result.nan(), bits), (!is_bounded && !is_explained) || is_tiny)
    }
}
