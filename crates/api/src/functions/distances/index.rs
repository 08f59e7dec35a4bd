//! Data that is prepared once and searched many times.

use std::any::Any;
use std::sync::Arc;

use super::searches::Prepared;
use crate::registry::Value;
use crate::{Array, Call, Function, IntoOperand, Matrix, Queue, Result};

/// A frozen copy of some rows, dense or sparse, prepared for many searches under one metric.
///
/// It gives the same answers as [`knn`](super::knn) and [`radius`](super::radius). Clones share
/// the data, and any number of threads may search at once.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// use quernel::{Index, Metric, Queue};
///
/// let index = Index::new(Queue::global()?, &[[1.0, 0.0], [0.0, 1.0]], Metric::Cosine)?;
/// let (_, nearest) = index.knn(&[[0.2, 5.0]], 1).run()?;
/// assert_eq!(nearest.to_vec::<i64>()?, [1]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Index {
    data: Matrix,
    metric: Value,
    prepared: Value,
}

impl Index {
    /// Copies and prepares `data` for a [`Metric`](super::Metric), its name, or a
    /// [`Distance`](super::Distance), and waits until that is done.
    pub fn new<'a>(
        queue: &'a Queue,
        data: impl IntoOperand<'a>,
        metric: impl Into<Value>,
    ) -> Result<Self> {
        let data = Matrix::copy_of(queue, data)?.freeze()?;
        let prepared = Value::Object(Self::unprepared());
        let index = Self { data, metric: metric.into(), prepared };
        index.knn_self(0).run()?;
        Ok(index)
    }

    /// A value for the parameter `index`, for language bindings. Each call that is given it must
    /// have the same data and metric.
    #[doc(hidden)]
    pub fn unprepared() -> Arc<dyn Any + Send + Sync> {
        Arc::new(Prepared::default())
    }

    /// The rows that it searches.
    pub fn data(&self) -> &Matrix {
        &self.data
    }

    /// As [`knn`](super::knn).
    pub fn knn<'a>(&'a self, x: impl IntoOperand<'a>, k: usize) -> Call<'a, (), (Array, Array)> {
        self.knn_self(k).input("x", x)
    }

    /// As [`knn_self`](super::knn_self).
    pub fn knn_self(&self, k: usize) -> Call<'_, (), (Array, Array)> {
        self.call(Function::Knn).param("k", k)
    }

    /// As [`radius`](super::radius).
    pub fn radius<'a>(
        &'a self,
        x: impl IntoOperand<'a>,
        r: f64,
    ) -> Call<'a, (), (Array, Array, Array)> {
        self.radius_self(r).input("x", x)
    }

    /// As [`radius_self`](super::radius_self).
    pub fn radius_self(&self, r: f64) -> Call<'_, (), (Array, Array, Array)> {
        self.call(Function::Radius).param("r", r)
    }

    fn call<R>(&self, function: Function) -> Call<'_, (), R> {
        let call = Call::of(function).input("data", &self.data);
        call.param("metric", self.metric.clone()).param("index", self.prepared.clone())
    }
}
