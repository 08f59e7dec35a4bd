//! `peers LIB JOB` times one job the way that a user of that library would write it.

#![forbid(unsafe_code)]

mod limit;
mod with_faer;
mod with_ndarray;
mod with_sprs;

use std::ops::AddAssign;

use bytemuck::Pod;
use ndarray::{ArrayView2, ArrayViewD, Axis, IxDyn, NdFloat, ShapeBuilder};
use num_traits::{FromPrimitive, Signed};
use quernel_benches::{Csr, Dense, Job, Outcome, median_seconds};

trait Real: NdFloat + FromPrimitive + Signed + AddAssign + Pod + faer::traits::RealField {
    fn of(value: f64) -> Self {
        Self::from_f64(value).expect("floats convert")
    }
}

impl Real for f32 {}
impl Real for f64 {}

/// The call to time. It gives the first output in row-major order.
type Call<'a, T> = Box<dyn Fn() -> Vec<T> + 'a>;

/// A job whose inputs are dense.
struct Arguments<'a, T> {
    job: &'a Job,
    inputs: Vec<ArrayViewD<'a, T>>,
}

impl<'a, T: Real> Arguments<'a, T> {
    fn new(job: &'a Job, inputs: &'a [Dense]) -> Option<Self> {
        let view = |input: &'a Dense| {
            let strides: Option<Vec<_>> =
                input.strides.iter().map(|&s| s.try_into().ok()).collect();
            let shape = IxDyn(&input.shape).strides(IxDyn(&strides?));
            ArrayViewD::from_shape(shape, &input.data()[input.offset..]).ok()
        };
        Some(Self { job, inputs: inputs.iter().map(view).collect::<Option<_>>()? })
    }

    fn matrix(&self, index: usize) -> Option<ArrayView2<'a, T>> {
        self.inputs[index].clone().into_dimensionality().ok()
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.job.params.get(name)?.as_f64()
    }

    /// `Some(None)` stands for all axes, and `None` for a choice that ndarray does not offer.
    fn axis(&self) -> Option<Option<Axis>> {
        match self.job.params.get("axis") {
            Some(axis) => Some(Some(Axis(axis.as_u64()? as usize))),
            None => Some(None),
        }
    }

    /// The input of `cov`, with a variable in each row.
    fn variables(&self) -> Option<ArrayView2<'a, T>> {
        let by_column = self.job.params.get("rowvar").is_some_and(|rowvar| rowvar == false);
        self.matrix(0).map(|x| if by_column { x.reversed_axes() } else { x })
    }

    /// What a sum of `exp(-squared distance * scale)` is multiplied by, and that scale.
    fn gaussian(&self) -> Option<(T, T)> {
        let (twice_variance, data) = (2.0 * self.number("bandwidth")?.powi(2), self.matrix(1)?);
        let volume = (std::f64::consts::PI * twice_variance).powf(data.ncols() as f64 / 2.0);
        Some((T::of(1.0 / (volume * data.nrows() as f64)), T::of(1.0 / twice_variance)))
    }
}

fn metric(job: &Job) -> &str {
    job.params.get("metric").and_then(|metric| metric.as_str()).unwrap_or("euclidean")
}

fn time<T: Real>(job: &Job, dtype: &str, call: Option<Call<'_, T>>) -> Outcome {
    let Some(call) = call else { return job.skip() };
    let output = call();
    job.reply(median_seconds(job.budget, call), dtype, bytemuck::cast_slice(&output))
}

fn time_dense<T: Real>(lib: &str, job: &Job, inputs: &[Dense]) -> Outcome {
    let call = Arguments::<T>::new(job, inputs).and_then(|arguments| match lib {
        "faer" => with_faer::call(&arguments),
        _ => with_ndarray::call(&arguments),
    });
    time(job, &inputs[0].dtype, call)
}

fn main() -> Outcome {
    let lib = std::env::args().nth(1).ok_or("use benches/run to start this")?;
    let job = Job::from_arguments()?;
    if let Some(x) = Csr::load(&job.inputs[0])? {
        return match (lib.as_str(), Csr::load(&job.inputs[1])?, x.data.dtype.as_str()) {
            ("sprs", Some(y), "float32") => time(&job, "float32", with_sprs::call(&job, &x, &y)),
            _ => job.skip(),
        };
    }
    let arrays = job.inputs.iter().chain(job.params.values().filter(|value| value.is_object()));
    let inputs = arrays.map(Dense::load).collect::<Outcome<Vec<_>>>()?;
    let all_are = |dtype| inputs.iter().all(|input| input.dtype == dtype);
    match lib.as_str() {
        "limit" => limit::time(&job, &inputs),
        _ if all_are("float32") => time_dense::<f32>(&lib, &job, &inputs),
        _ if all_are("float64") => time_dense::<f64>(&lib, &job, &inputs),
        _ => job.skip(),
    }
}
