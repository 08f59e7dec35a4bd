//! The arguments that every statistic takes.

use super::engine::Job;
use super::statistics::Counting;
use super::stored::{Class, Storage};
use super::{Axes, Values};
use crate::view::Untyped;

/// Values to reduce along some axes. Each statistic writes one result for each kept position.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    /// The values.
    pub values: Values<'a>,
    /// The axes that go.
    pub axes: Axes,
    /// Booleans in the values' shape that say which of them count.
    pub mask: Option<Values<'a>>,
    /// Real weights in the values' shape, for means and variances.
    pub weights: Option<Values<'a>>,
    /// Whether NaNs are left out.
    pub skip_nan: bool,
    /// For the parts of complex values, marks those with NaN in neither.
    pub(super) whole: Option<Untyped<'a>>,
}

impl<'a> Reduction<'a> {
    /// Reduces all of `values`, unweighted, along `axes`.
    #[inline(always)]
    pub fn new(values: impl Into<Values<'a>>, axes: Axes) -> Self {
        Self {
            values: values.into(),
            axes,
            mask: None,
            weights: None,
            skip_nan: false,
            whole: None,
        }
    }

    /// The job of reducing `values`, which are these values as some working type.
    #[inline(always)]
    pub(super) fn job(&self, values: Untyped<'a>) -> Job<'_> {
        Job { values, is_weighted: false, reduction: self }
    }

    /// How a mean or a variance counts its values. A mask acts as weights of 0 and 1.
    #[inline(always)]
    pub(super) fn counting(&self) -> Counting {
        let skip_nan = self.skip_nan && self.values.storage.class == Class::Float;
        Counting::of(skip_nan, self.weights.is_some() || (self.mask.is_some() && !skip_nan))
    }

    /// As [`job`](Self::job), with any weights that `counting` calls for.
    #[inline(always)]
    pub(super) fn counted_job(&self, values: Untyped<'a>, counting: Counting) -> Job<'_> {
        Job { values, is_weighted: counting == Counting::Weighted, reduction: self }
    }

    /// The values as floats that are precise enough for results of type `result`.
    #[inline(always)]
    pub(super) fn floats(&self, counting: Counting, result: &Storage) -> Untyped<'a> {
        let storage = self.values.storage;
        let single =
            storage.class == Class::Float && result.size <= 4 && counting != Counting::Weighted;
        if single { self.values.as_lanes() } else { self.values.as_f64() }
    }

    /// How many values go into each result, masked or not.
    #[inline(always)]
    pub(super) fn reduced_len(&self) -> usize {
        self.axes.reduced_len(self.values.layout.shape())
    }
}
