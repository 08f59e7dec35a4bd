//! Kernel density estimation.

use quernel_kernels::density;

use super::Builtin;
use super::distances::{check_width, float_result, rows, table, with_float};
use crate::registry::Signature;
use crate::{Call, Function, IntoOperand};

/// The Gaussian kernel density of `data` (n by d) at each row of `x` (m by d).
///
/// `bandwidth` is the Gaussian's standard deviation.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let log_density: f64 = quernel::kde(&[[40.0]], &[[0.0]], 1.0).log(true).item()?;
/// assert!((log_density + 800.918_938_533).abs() < 1e-9);
/// # Ok(()) }
/// ```
pub fn kde<'a>(
    x: impl IntoOperand<'a>,
    data: impl IntoOperand<'a>,
    bandwidth: f64,
) -> Call<'a, Kde> {
    kde_leave_one_out(data, bandwidth).input("x", x)
}

/// As [`kde`], at each row of `data` given the others: its leave-one-out score.
pub fn kde_leave_one_out<'a>(data: impl IntoOperand<'a>, bandwidth: f64) -> Call<'a, Kde> {
    Call::of(Function::Kde).input("data", data).param("bandwidth", bandwidth)
}

/// The options of [`kde`].
pub struct Kde;

impl Call<'_, Kde> {
    /// Gives the logarithm, which stays accurate where the density itself underflows.
    pub fn log(self, log: bool) -> Self {
        self.param("log", log)
    }
}

pub(super) const KDE: Builtin = Builtin {
    signature: Signature {
        name: "kde",
        inputs: &["x", "data"],
        keyed: 2,
        params: &["bandwidth", "log"],
    },
    result_dtype: float_result,
    body: |request| {
        let (x, data, params) = (request.optional(0), request.input(1)?, request.params());
        let settings =
            density::Kde { bandwidth: params.require("bandwidth")?, log: params.flag("log")? };
        settings.check(rows(data)?.0, x.is_none())?;
        let dtype = request.result_dtype();
        request.output(dtype, &[check_width(x.unwrap_or(data), data)?])?;
        request.run(move |cx, inputs, outputs| {
            with_float!(dtype, T => {
                let x = inputs.get(0).map(table).transpose()?;
                density::kde::<T>(cx, x, table(&inputs[1])?, settings, outputs[0].slice())
            })
        })
    },
};
