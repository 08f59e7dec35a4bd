//! Variances. The state is the census, the mean and the squared deviations from it.
//!
//! Each of those two is a float and what rounding took from it, and states merge by Chan's formula.

use cubecl::prelude::*;

use super::floats::{COUNT_DIGITS, census, counted, pairwise, scale, unscaled, value};
use super::statistic::{Recipe, Settings, Statistic, Term, two_words};
use crate::Item;
use crate::number::{Real, bits_of, is_finite, opaque, real_of, two_sum};

/// The greatest magnitude up to which `f64` has every integer.
const EXACT_INTEGERS: u64 = 1 << f64::MANTISSA_DIGITS;

#[derive(CubeType, Clone, Copy)]
struct Moments {
    count: u64,
    peak: u64,
    mean: Real,
    mean_lost: Real,
    squares: Real,
    squares_lost: Real,
}

#[cube]
impl Moments {
    /// `then` if `condition` holds, and else `otherwise`.
    fn pick(condition: bool, then: &Sequence<u64>, otherwise: &Sequence<u64>) -> Moments {
        Moments {
            count: select(condition, then[0], otherwise[0]),
            peak: select(condition, then[1], otherwise[1]),
            mean: select(condition, real_of(then[2]), real_of(otherwise[2])),
            mean_lost: select(condition, real_of(then[3]), real_of(otherwise[3])),
            squares: select(condition, real_of(then[4]), real_of(otherwise[4])),
            squares_lost: select(condition, real_of(then[5]), real_of(otherwise[5])),
        }
    }

    fn words(&self) -> Sequence<u64> {
        let mut words = two_words(self.count, self.peak);
        words.push(bits_of(self.mean));
        words.push(bits_of(self.mean_lost));
        words.push(bits_of(self.squares));
        words.push(bits_of(self.squares_lost));
        words
    }
}

#[cube]
pub(super) fn summary(
    terms: &Sequence<Term>,
    anchor: u64,
    #[comptime] recipe: Recipe,
) -> Sequence<u64> {
    let len = terms.len().comptime();
    let zero = real_of(0u64);
    let mut values = Sequence::<Real>::new();
    let mut pivot = zero;
    #[unroll]
    for place in 0..len {
        values.push(value(terms.index(place).bits, anchor, recipe));
        pivot = select(terms.index(place).valid, values[place], pivot);
    }
    let mut gaps = Sequence::<Real>::new();
    #[unroll]
    for place in 0..len {
        gaps.push(select(terms.index(place).valid, opaque(values[place] - pivot), zero));
    }
    let census = census(terms, recipe.item);
    let centre = opaque(pairwise(&gaps) / counted(max(census[0], 1u64)));
    let mut squares = Sequence::<Real>::new();
    #[unroll]
    for place in 0..len {
        let deviation = select(terms.index(place).valid, gaps[place] - centre, zero);
        squares.push(deviation * deviation);
    }
    let (mean, mean_lost) = two_sum(pivot, centre);
    let squares = opaque(pairwise(&squares));
    Moments { count: census[0], peak: census[1], mean, mean_lost, squares, squares_lost: zero }
        .words()
}

#[cube]
pub(super) fn merged(a: &Sequence<u64>, b: &Sequence<u64>) -> Sequence<u64> {
    // A step from the mean of the larger part is short, and so is its error.
    let large = Moments::pick(a[0] >= b[0], a, b);
    let small = Moments::pick(a[0] >= b[0], b, a);
    let count = large.count + small.count;
    let gap = opaque(small.mean - large.mean) + opaque(small.mean_lost - large.mean_lost);
    let step = gap * (counted(small.count) / counted(max(count, 1u64)));
    let (mean, mean_lost) = two_sum(large.mean, opaque(large.mean_lost + step));
    let (within, first_lost) = two_sum(large.squares, small.squares);
    let (squares, second_lost) = two_sum(within, opaque(gap * step * counted(large.count)));
    let squares_lost = large.squares_lost + small.squares_lost + (first_lost + second_lost);
    let peak = max(large.peak, small.peak);
    Moments { count, peak, mean, mean_lost, squares, squares_lost }.words()
}

/// The bits of the least variance that subnormal squares cannot spoil, and of the least peak whose
/// values have a variance of either that or zero.
fn least_safe(item: Item) -> (u64, u64) {
    let variance = 1 - item.bias() + item.safe_digits();
    let peak = (variance + COUNT_DIGITS) / 2 + item.safe_digits();
    (item.power_of_two(variance), item.power_of_two(peak))
}

#[cube]
pub(super) fn finished(
    state: &Sequence<u64>,
    anchor: u64,
    settings: &Settings,
    #[comptime] recipe: Recipe,
) -> (u64, bool) {
    let (count, peak) = (state[0], state[1]);
    let whole_freedom = Real::cast_from(i64::cast_from(count) - settings.ddof_whole);
    let freedom = whole_freedom + real_of(settings.ddof_rest);
    let variance = (real_of(state[4]) + real_of(state[5])) / freedom;
    let bits = if recipe.statistic == Statistic::Deviation {
        unscaled(Real::sqrt(variance), scale(anchor, recipe), recipe)
    } else {
        unscaled(variance, 2 * scale(anchor, recipe), recipe)
    };
    let is_defined = count != 0 && freedom > Real::from_int(0) && is_finite(peak, recipe.item);
    let is_doubtful = if recipe.item.is_float() {
        let least = comptime![least_safe(recipe.working)];
        !is_finite(state[4], recipe.working)
            || !is_finite(bits_of(variance), recipe.working)
            || (bits_of(variance) < least.0 && peak != 0 && peak < least.1)
    } else {
        peak > EXACT_INTEGERS
    };
    (select(is_defined, bits, recipe.result.nan()), is_defined && is_doubtful)
}
