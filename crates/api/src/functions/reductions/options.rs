//! The options of the reductions' calls. Each marker type says which ones a function has.

use crate::{Call, DType, IntoOperand, Number};

/// Calls that reduce along axes: all of them, unless told otherwise.
pub trait AlongAxes {}
/// Calls that can leave values out.
pub trait Maskable {}
/// Calls whose result type can be chosen.
pub trait Typed {}
/// Calls that can start from a value.
pub trait Seeded {}
/// Calls whose values can have weights.
pub trait Weighable {}
/// Calls that give a variance.
pub trait Dispersed {}

macro_rules! markers {
    ($($(#[$doc:meta])* $marker:ident: $($option:ident),*;)*) => {$(
        $(#[$doc])*
        pub enum $marker {}

        $(impl $option for $marker {})*
    )*};
}

markers! {
    /// The options of a reduction that has none but its axes.
    AxesOptions: AlongAxes;
    /// The options of [`sum`](crate::sum) and [`nansum`](crate::nansum).
    SumOptions: AlongAxes, Maskable, Typed, Seeded;
    /// The options of [`mean`](crate::mean) and [`nanmean`](crate::nanmean).
    MeanOptions: AlongAxes, Maskable, Typed;
    /// The options of [`average`](crate::average).
    AverageOptions: AlongAxes, Weighable;
    /// The options of [`var`](crate::var), [`std`](crate::std()) and their `nan` forms.
    VarOptions: AlongAxes, Maskable, Typed, Weighable, Dispersed;
    /// The options of [`describe`](crate::describe).
    DescribeOptions: AlongAxes, Dispersed;
    /// The options of [`min`](crate::min), [`max`](crate::max) and their `nan` forms.
    ExtremumOptions: AlongAxes, Maskable, Seeded;
    /// The options of [`all`](crate::all) and [`any`](crate::any).
    TruthOptions: AlongAxes, Maskable;
}

impl<F: AlongAxes, R> Call<'_, F, R> {
    /// Reduces along this axis only. A negative one counts from the end.
    #[inline]
    pub fn axis(self, axis: isize) -> Self {
        self.param("axis", axis)
    }

    /// Reduces along these axes only.
    pub fn axes(self, axes: &[isize]) -> Self {
        self.param("axis", axes)
    }

    /// Keeps the reduced axes in the result, with length 1.
    #[inline]
    pub fn keepdims(self, keep: bool) -> Self {
        self.param("keepdims", keep)
    }
}

impl<'a, F: Maskable, R> Call<'a, F, R> {
    /// Counts only the values where these booleans, broadcast, are true: NumPy's `where`.
    pub fn only_where(self, mask: impl IntoOperand<'a>) -> Self {
        self.input("where", mask)
    }
}

impl<F: Typed, R> Call<'_, F, R> {
    /// Gives the result this element type.
    pub fn dtype(self, dtype: DType) -> Self {
        self.param("dtype", dtype)
    }
}

impl<F: Seeded, R> Call<'_, F, R> {
    /// Makes this value take part in every result.
    pub fn initial(self, value: impl Into<Number>) -> Self {
        self.param("initial", value.into())
    }
}

impl<'a, F: Weighable, R> Call<'a, F, R> {
    /// Weights the values. Their shape is that of the values, or of the reduced axes.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("weights", weights)
    }
}

impl<F: Dispersed, R> Call<'_, F, R> {
    /// Divides the squared deviations by their count less `ddof`. The default is 0.
    #[inline]
    pub fn ddof(self, ddof: impl Into<f64>) -> Self {
        self.param("ddof", ddof.into())
    }
}
