//! Reductions along axes.

use quernel_gpu::{Reduction, Tensor};
use quernel_kernels::Cast;
use quernel_kernels::reduce::{Axes, End};

use super::{Output, bits_of, restrided};
use crate::call::Request;
use crate::{DType, Error, Kind, Layout, Result};

/// The arguments that the reductions share, once they are valid.
pub(crate) struct Shared {
    pub axes: Axes,
    pub skip_nan: bool,
    /// Its place among the inputs, and its layout in the values' shape.
    pub mask: Option<(usize, Layout)>,
    pub has_weights: bool,
}

impl Shared {
    pub fn run(
        self,
        request: &mut Request<'_>,
        statistic: impl Fn(Reduction<'_>, &Tensor) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.run_for_all(request, move |reduction, outputs| {
            statistic(reduction, outputs[0].tensor())
        })
    }

    fn run_for_all(
        self,
        request: &mut Request<'_>,
        statistics: impl Fn(Reduction<'_>, &[Output]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if self.has_weights {
            return Err(request.not_on_gpu("weights", "weights"));
        }
        request.run_on_gpu(move |session, inputs, outputs| {
            let mask = self.mask.as_ref().map(|(place, layout)| restrided(&inputs[*place], layout));
            let mask = mask.transpose()?;
            let mut reduction = Reduction::new(session, &inputs[0], self.axes);
            (reduction.mask, reduction.skip_nan) = (mask.as_ref(), self.skip_nan);
            statistics(reduction, outputs)
        })
    }

    pub fn sum(self, request: &mut Request<'_>, dtype: DType, initial: Option<Cast>) -> Result<()> {
        if dtype.is_complex() || request.input(0)?.dtype.is_inexact() && dtype.is_integer() {
            return Err(unsuited(request, dtype));
        }
        let initial = initial.map(|initial| bits_of(initial, dtype));
        self.run(request, move |reduction, out| reduction.sum(initial, out))
    }

    pub fn mean(self, request: &mut Request<'_>, dtype: DType) -> Result<()> {
        check_real(request, dtype)?;
        self.run(request, |reduction, out| reduction.mean(out))
    }

    pub fn var(self, request: &mut Request<'_>, dtype: DType, ddof: f64, root: bool) -> Result<()> {
        check_real(request, dtype)?;
        if request.optional(request.signature().inputs.len() - 1).is_some() {
            return Err(request.not_on_gpu("mean", "a given mean"));
        }
        self.run(request, move |reduction, out| reduction.var(ddof, root, out))
    }

    pub fn describe(self, request: &mut Request<'_>, ddof: f64) -> Result<()> {
        self.run_for_all(request, move |reduction, outputs| {
            let [count, mean, var, min, max] = std::array::from_fn(|place| outputs[place].tensor());
            reduction.count(count)?;
            reduction.extremum(End::Least, None, min)?;
            reduction.extremum(End::Greatest, None, max)?;
            reduction.mean(mean)?;
            reduction.var(ddof, false, var)
        })
    }

    pub fn extremum(
        self,
        request: &mut Request<'_>,
        end: End,
        initial: Option<Cast>,
    ) -> Result<()> {
        let initial = initial.map(|initial| bits_of(initial, request.result_dtype()));
        self.run(request, move |reduction, out| reduction.extremum(end, initial, out))
    }
}

fn check_real(request: &Request<'_>, dtype: DType) -> Result<()> {
    if dtype.kind() == Kind::Float { Ok(()) } else { Err(unsuited(request, dtype)) }
}

fn unsuited(request: &Request<'_>, dtype: DType) -> Error {
    request.not_on_gpu("dtype", &format!("{dtype} as the type of this result"))
}
