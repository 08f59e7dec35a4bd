//! An estimate that is prepared once and used many times.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use quernel_kernels::density::Fitted;

use super::arguments::{Sample, points, rows_like};
use super::double_result;
use crate::call::Request;
use crate::functions::Builtin;
use crate::functions::distances::float_result;
use crate::options::KdeOptions;
use crate::registry::{Signature, Value};
use crate::{Call, DType, Fault, Function, IntoOperand, Queue, Result};

/// Where `kde_fit` leaves its work for the functions that follow.
type Model = OnceLock<Fitted>;

/// A density estimate with its own copy of the data, prepared for many evaluations.
///
/// Clones share it, and any number of threads may use it at once.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// use quernel::{KdeKernel, KernelDensity};
///
/// let fitted = KernelDensity::of(&[0.0, 2.0], 0.5).kernel(KdeKernel::Tophat).weights(&[3, 1]).fit()?;
/// assert!((fitted.density(&[0.1]).item::<f64>()? - 0.75).abs() < 1e-12);
/// assert_eq!(fitted.sample(100, 7).run()?.shape(), [100, 1]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct KernelDensity {
    model: Value,
    queue: Queue,
}

/// The options of a [`KernelDensity`], which are those of [`kde`](super::kde).
#[must_use = "nothing is prepared until it is fitted"]
pub struct KernelDensityBuilder<'a>(Call<'a, KdeOptions<false>>);

impl KernelDensity {
    /// Starts an estimate of `data` (n by d), with any bandwidth that [`kde`](super::kde) takes.
    pub fn of<'a>(
        data: impl IntoOperand<'a>,
        bandwidth: impl Into<Value>,
    ) -> KernelDensityBuilder<'a> {
        KernelDensityBuilder(
            Call::of(Function::KdeFit).input("data", data).param("bandwidth", bandwidth),
        )
    }

    /// An empty `model` for the registry's `kde_fit`, for language bindings.
    #[doc(hidden)]
    pub fn unfitted() -> Arc<dyn Any + Send + Sync> {
        Arc::new(Model::new())
    }

    /// The density at each row of `x`.
    pub fn density<'a>(&'a self, x: impl IntoOperand<'a>) -> Call<'a> {
        self.call(Function::KdeEvaluate).input("x", x)
    }

    /// Its logarithm, which stays accurate where the density itself underflows.
    pub fn log_density<'a>(&'a self, x: impl IntoOperand<'a>) -> Call<'a> {
        self.density(x).param("log", true)
    }

    /// `count` rows drawn from the density. The same `seed` gives the same first rows.
    pub fn sample(&self, count: usize, seed: u64) -> Call<'_> {
        self.call(Function::KdeSample).input("seed", seed as i64).param("count", count)
    }

    fn call(&self, function: Function) -> Call<'_> {
        Call::of(function).param("model", self.model.clone()).on(&self.queue)
    }
}

impl<'a> KernelDensityBuilder<'a> {
    /// One weight for each row of the data, in any unit.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        Self(self.0.weights(weights))
    }

    /// A [`KdeKernel`](super::KdeKernel) or its name. The default is the Gaussian.
    pub fn kernel(self, kernel: impl Into<Value>) -> Self {
        Self(self.0.kernel(kernel))
    }

    /// Allows each density this relative error, for speed.
    pub fn rtol(self, rtol: f64) -> Self {
        Self(self.0.rtol(rtol))
    }

    /// Reflects the estimate at `[low, high]`, given for each axis or once for all.
    pub fn bounds(self, bounds: &[[f64; 2]]) -> Self {
        Self(self.0.bounds(bounds))
    }

    /// Fits on this queue, which later calls use too unless they are given another.
    pub fn on(self, queue: &'a Queue) -> Self {
        Self(self.0.on(queue))
    }

    /// Copies and prepares the data, and waits until that is done.
    pub fn fit(self) -> Result<KernelDensity> {
        let model = Value::Object(KernelDensity::unfitted());
        let queue = self.0.param("model", model.clone()).run()?.queue().clone();
        Ok(KernelDensity { model, queue })
    }
}

fn model(request: &Request<'_>) -> Result<Arc<Model>> {
    let object = request.params().require::<&Arc<dyn Any + Send + Sync>>("model")?;
    object.clone().downcast().map_err(|_| Fault::Type.of("model", "is not that of a KernelDensity"))
}

fn fitted(model: &Model) -> Result<&Fitted> {
    model.get().ok_or_else(|| Fault::Value.of("model", "has not been fitted yet"))
}

/// Fills `model`. The result is how far a kernel reaches along each axis.
pub(crate) const KDE_FIT: Builtin = Builtin {
    signature: Signature {
        name: "kde_fit",
        inputs: &["data", "weights"],
        keyed: 1,
        params: &["bandwidth", "kernel", "rtol", "bounds", "model"],
    },
    result_dtype: double_result,
    body: |request| {
        let (sample, model) = (Sample::new(request, 0, None, false)?, model(request)?);
        request.output(DType::F64, &[sample.shape().1])?;
        request.run(move |cx, inputs, outputs| {
            let (data, weights) = sample.read(cx, inputs)?;
            let fitted = Fitted::new(cx, data, weights, &sample.settings)?;
            outputs[0].slice().copy_from_slice(fitted.sizes());
            model.set(fitted).map_err(|_| Fault::Value.of("model", "has been fitted already"))
        })
    },
};

pub(crate) const KDE_EVALUATE: Builtin = Builtin {
    signature: Signature {
        name: "kde_evaluate",
        inputs: &["x"],
        keyed: 1,
        params: &["model", "log"],
    },
    result_dtype: float_result,
    body: |request| {
        let (model, log) = (model(request)?, request.params().flag("log")?);
        let rows = rows_like(request.input(0)?, fitted(&model)?.sizes().len())?;
        let dtype = if fitted(&model)?.is_single() { request.result_dtype() } else { DType::F64 };
        request.output(dtype, &rows.shape()[..1])?;
        request.run(move |cx, inputs, outputs| {
            let x = points(cx, inputs[0].with_layout(&rows), dtype)?;
            outputs[0].write_as(cx, |out| fitted(&model)?.evaluate(cx, x, log, out))
        })
    },
};

pub(crate) const KDE_SAMPLE: Builtin = Builtin {
    signature: Signature {
        name: "kde_sample",
        inputs: &["seed"],
        keyed: 1,
        params: &["model", "count"],
    },
    result_dtype: |seed, _| seed.is_integer().then_some(DType::F64),
    body: |request| {
        let (model, seed) = (model(request)?, request.input(0)?);
        if seed.layout.len() != 1 {
            return Err(
                Fault::Shape.of("seed", format!("shape {:?} is not one element", seed.shape()))
            );
        }
        let dtype = if fitted(&model)?.is_single() { DType::F32 } else { DType::F64 };
        request
            .output(dtype, &[request.params().require("count")?, fitted(&model)?.sizes().len()])?;
        request.run(move |cx, inputs, outputs| {
            outputs[0].write_as(cx, |out| fitted(&model)?.sample(cx, inputs[0].first().cast(), out))
        })
    },
};
