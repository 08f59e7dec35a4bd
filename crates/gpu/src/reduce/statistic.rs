//! A statistic is a state of a few words, which is all zeros for no terms and can be merged.

use cubecl::prelude::*;

use super::{extremes, integers, products, spread, total};
use crate::Item;

/// What a reduction finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Statistic {
    Sum,
    Mean,
    Variance,
    Deviation,
    /// Of the values times their factors, in floating point.
    Dot,
    /// As `Dot`, with no end to the range. It keeps each anchor that `Dot` can be trusted for.
    WideDot,
    WholeSum,
    WholeDot,
    /// How many values there are.
    Count,
    Nonzero,
    Any,
    All,
    Least,
    Greatest,
    WhereLeast,
    WhereGreatest,
    Range,
    /// The greatest finite magnitude.
    Peak,
}

impl Statistic {
    pub(super) fn is_position(self) -> bool {
        matches!(self, Self::WhereLeast | Self::WhereGreatest)
    }
}

/// All that a reduction's kernels are compiled for, besides the layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub statistic: Statistic,
    pub item: Item,
    /// The type of the factors, if the second source has those and not a mask.
    pub factor: Option<Item>,
    /// The float type that it computes in, if any.
    pub working: Item,
    pub result: Item,
    pub skip_nan: bool,
    /// Whether each lane has an anchor. Floats are scaled to it, and integers counted from it.
    pub anchored: bool,
    pub has_initial: bool,
    pub strict: bool,
}

/// The modules that implement the statistics.
#[derive(Clone, Copy)]
enum Family {
    Total,
    Spread,
    Products,
    Integers,
    Extremes,
}

impl Recipe {
    fn family(self) -> Family {
        use Statistic::*;
        match self.statistic {
            Sum | Mean | Dot => Family::Total,
            Variance | Deviation => Family::Spread,
            WideDot => Family::Products,
            WholeSum | WholeDot | Count | Nonzero | Any | All => Family::Integers,
            Least | Greatest | WhereLeast | WhereGreatest | Range | Peak => Family::Extremes,
        }
    }

    /// The length of its state.
    pub(super) fn words(self) -> usize {
        match self.family() {
            Family::Spread => 6,
            Family::Total => 4,
            Family::Products | Family::Integers => 3,
            Family::Extremes => 2,
        }
    }
}

/// The numbers that only finishing needs.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Settings {
    /// Bits of the result's type.
    pub initial: u64,
    /// `ddof` is the first less the second, which has the bits of the working type.
    pub ddof_whole: i64,
    pub ddof_rest: u64,
}

#[derive(CubeType, Clone, Copy)]
pub(super) struct Term {
    pub bits: u64,
    pub factor: u64,
    /// Its number in the lane.
    pub index: u32,
    /// Whether it takes part.
    pub valid: bool,
}

/// The state of a power of two of terms.
#[cube]
pub(super) fn summary(
    terms: &Sequence<Term>,
    anchor: u64,
    #[comptime] recipe: Recipe,
) -> Sequence<u64> {
    match recipe.family() {
        Family::Total => total::summary(terms, anchor, recipe),
        Family::Spread => spread::summary(terms, anchor, recipe),
        Family::Products => products::summary(terms, recipe),
        Family::Integers => integers::summary(terms, recipe),
        Family::Extremes => extremes::summary(terms, recipe),
    }
}

#[cube]
pub(super) fn merged(
    a: &Sequence<u64>,
    b: &Sequence<u64>,
    #[comptime] recipe: Recipe,
) -> Sequence<u64> {
    match recipe.family() {
        Family::Total => total::merged(a, b),
        Family::Spread => spread::merged(a, b),
        Family::Products => products::merged(a, b),
        Family::Integers => integers::merged(a, b),
        Family::Extremes => extremes::merged(a, b, recipe),
    }
}

/// The result's bits, and whether there is trouble: a float in doubt, or else no result.
#[cube]
pub(super) fn finished(
    state: &Sequence<u64>,
    anchor: u64,
    settings: &Settings,
    #[comptime] recipe: Recipe,
) -> (u64, bool) {
    match recipe.family() {
        Family::Total => total::finished(state, anchor, settings, recipe),
        Family::Spread => spread::finished(state, anchor, settings, recipe),
        Family::Products => products::finished(state, anchor, recipe),
        Family::Integers => integers::finished(state, settings, recipe),
        Family::Extremes => extremes::finished(state, settings, recipe),
    }
}

#[cube]
pub(super) fn two_words(first: u64, second: u64) -> Sequence<u64> {
    let mut words = Sequence::<u64>::new();
    words.push(first);
    words.push(second);
    words
}

#[cube]
pub(super) fn three_words(first: u64, second: u64, third: u64) -> Sequence<u64> {
    let mut words = two_words(first, second);
    words.push(third);
    words
}
