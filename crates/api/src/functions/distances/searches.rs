//! Exact nearest-neighbour and radius search.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use quernel_kernels::distance::{Distance, Matches, Measurable, Search, Sides, sparse};

use super::arguments::{Asked, check_width, float_result, points, rows, with_float};
use crate::call::{Inputs, Output, Request, on_gpu};
use crate::functions::Builtin;
use crate::options::MetricOptions;
use crate::registry::Signature;
use crate::{Array, Call, Cx, DType, Fault, Function, IntoOperand, Result};

const INPUTS: &[&str] = &["x", "data", "w", "V", "VI"];

/// The `k` rows of `data` nearest to each row of `x`: their distances and their `i64` indices.
///
/// Both results are m by `k`, nearest first. Ties go to the lowest index, and NaN ranks last.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let (distances, indices) = quernel::knn(&[[2.5]], &[[0.0], [2.0], [4.0]], 2).run()?;
/// assert_eq!(distances.to_vec::<f64>()?, [0.5, 1.5]);
/// assert_eq!(indices.to_vec::<i64>()?, [1, 2]);
/// # Ok(()) }
/// ```
pub fn knn<'a>(
    x: impl IntoOperand<'a>,
    data: impl IntoOperand<'a>,
    k: usize,
) -> Call<'a, MetricOptions, (Array, Array)> {
    knn_self(data, k).input("x", x)
}

/// As [`knn`], for each row of `data` among the others.
pub fn knn_self<'a>(
    data: impl IntoOperand<'a>,
    k: usize,
) -> Call<'a, MetricOptions, (Array, Array)> {
    Call::of(Function::Knn).input("data", data).param("k", k)
}

pub(in crate::functions) const KNN: Builtin = Builtin {
    signature: Signature {
        name: "knn",
        inputs: INPUTS,
        keyed: 2,
        params: &["k", "metric", "p", "index"],
    },
    result_dtype: float_result,
    body: |request| {
        let (query, dtype) = (Query::new(request)?, request.result_dtype());
        let k = query.declare_nearest(request)?;
        on_gpu!(request, crate::gpu::distances::knn(request, query.asked, [None; 2]));
        request.run(move |cx, inputs, outputs| {
            let (distances, indices) = outputs.split_at_mut(1);
            with_float!(dtype, T => query.run::<T>(cx, inputs, |search, sides| {
                T::knn(cx, search, sides, k, (distances[0].slice(), indices[0].slice()))
            }))
        })
    },
};

/// The rows of `data` at a distance of `r` or less from each row of `x`, in CSR form.
///
/// The results are `indptr`, `indices` and `distances`: the matches of row `i` lie at
/// `indptr[i]..indptr[i + 1]` of the other two, in rising order of index.
pub fn radius<'a>(
    x: impl IntoOperand<'a>,
    data: impl IntoOperand<'a>,
    r: f64,
) -> Call<'a, MetricOptions, (Array, Array, Array)> {
    radius_self(data, r).input("x", x)
}

/// As [`radius`], for each row of `data` among the others.
pub fn radius_self<'a>(
    data: impl IntoOperand<'a>,
    r: f64,
) -> Call<'a, MetricOptions, (Array, Array, Array)> {
    Call::of(Function::Radius).input("data", data).param("r", r)
}

pub(in crate::functions) const RADIUS: Builtin = Builtin {
    signature: Signature {
        name: "radius",
        inputs: INPUTS,
        keyed: 2,
        params: &["r", "metric", "p", "index"],
    },
    result_dtype: float_result,
    body: |request| {
        let (query, dtype) = (Query::new(request)?, request.result_dtype());
        let r = query.declare_within(request)?;
        request.run(move |cx, inputs, outputs| {
            with_float!(dtype, T => query.run::<T>(cx, inputs, |search, sides| {
                write_matches(cx, &T::radius(cx, search, sides, r)?, outputs)
            }))
        })
    },
};

/// Writes the results that [`Query::declare_within`] declared.
pub(crate) fn write_matches<T: Measurable>(
    cx: &Cx<'_>,
    matches: &Matches<T>,
    outputs: &mut [Output<'_>],
) -> Result<()> {
    let [indptr, indices, distances] = outputs else { unreachable!("three are declared") };
    let shape = [matches.count()];
    let (indices, distances) = (indices.allocate(cx, &shape)?, distances.allocate(cx, &shape)?);
    matches.write(cx, indptr.slice(), indices.slice(), distances.slice())
}

/// An [`Index`](super::Index)'s prepared data in each working type and form, made on first use.
#[derive(Default)]
pub(super) struct Prepared {
    dense: (OnceLock<Search<f32>>, OnceLock<Search<f64>>),
    sparse: (OnceLock<sparse::Search<f32>>, OnceLock<sparse::Search<f64>>),
}

impl Prepared {
    fn slot<S: 'static>(&self) -> Option<&OnceLock<S>> {
        let slots = [&self.dense.0 as &dyn Any, &self.dense.1, &self.sparse.0, &self.sparse.1];
        slots.into_iter().find_map(|slot| slot.downcast_ref())
    }
}

/// What knn and radius both validate.
pub(crate) struct Query {
    pub asked: Asked,
    index: Option<Arc<Prepared>>,
    /// The number of queries, and of the rows that each may find.
    count: usize,
    candidates: usize,
}

impl Query {
    fn new(request: &Request<'_>) -> Result<Self> {
        let data = request.input(1)?;
        let shape = rows(data)?;
        Self::of(request, request.optional(0).map(|x| check_width(x, data)).transpose()?, shape)
    }

    /// For this many `queries`, or else a self-join, on data of `n` rows.
    pub fn of(
        request: &Request<'_>,
        queries: Option<usize>,
        (n, width): (usize, usize),
    ) -> Result<Self> {
        let (count, candidates) = queries.map_or((n, n.saturating_sub(1)), |count| (count, n));
        let index = request.params().get::<&Arc<dyn Any + Send + Sync>>("index")?;
        let index = index.map(|index| index.clone().downcast()).transpose();
        let index = index.map_err(|_| Fault::Type.of("index", "only an Index sets this"))?;
        Ok(Self { asked: Asked::new(request, 2, width)?, index, count, candidates })
    }

    /// Checks and returns `k`, and declares the results of knn.
    pub fn declare_nearest(&self, request: &mut Request<'_>) -> Result<usize> {
        let k: usize = request.params().require("k")?;
        if k > self.candidates {
            let cause =
                format!("is {k}, but there are only {} rows to choose from", self.candidates);
            return Err(Fault::Value.of("k", cause));
        }
        request.output(request.result_dtype(), &[self.count, k])?;
        request.output(DType::I64, &[self.count, k])?;
        Ok(k)
    }

    /// Checks and returns `r`, and declares the results of radius.
    pub fn declare_within(&self, request: &mut Request<'_>) -> Result<f64> {
        let r: f64 = request.params().require("r")?;
        if r.is_nan() {
            return Err(Fault::Value.of("r", "must not be NaN"));
        }
        request.output(DType::I64, &[self.count + 1])?;
        request.unshaped_output(DType::I64);
        request.unshaped_output(request.result_dtype());
        Ok(r)
    }

    /// Hands the readied data to `answer` with the queries.
    fn run<'a, T: Measurable>(
        &self,
        cx: &Cx<'_>,
        inputs: &Inputs<'a>,
        answer: impl FnOnce(&Search<T>, Sides<'a, T>) -> Result<()>,
    ) -> Result<()> {
        let (x, data) = (inputs.get(0).map(points).transpose()?, points(&inputs[1])?);
        let ready = |distance: &Distance, queries| T::search(cx, data, distance, queries);
        self.with_search((cx, inputs), ready, |search| answer(search, (x, data)))
    }

    /// Readies the data, unless an index has, and hands it to `answer`.
    pub fn with_search<S: 'static>(
        &self,
        (cx, inputs): (&Cx<'_>, &Inputs<'_>),
        ready: impl Fn(&Distance, Option<usize>) -> Result<S>,
        answer: impl FnOnce(&S) -> Result<()>,
    ) -> Result<()> {
        let ready = |queries| ready(&*self.asked.read(cx, inputs)?, queries);
        let Some(slot) = self.index.as_deref().and_then(Prepared::slot) else {
            return answer(&ready(Some(self.count))?);
        };
        // Two calls may both prepare the data, since a command must never wait for another.
        let search = match slot.get() {
            Some(search) => search,
            None => ready(None).map(|search| slot.get_or_init(|| search))?,
        };
        answer(search)
    }
}
