//! The options of the reductions' calls.

use crate::options::{AlongAxes, Dispersed, Maskable, Seeded, Typed, Weighable};
use crate::{Call, DType, IntoOperand, Number};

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
