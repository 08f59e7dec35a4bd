//! Data that is prepared once and searched many times.

use std::any::Any;
use std::sync::Arc;

use super::searches::Prepared;
use crate::registry::Value;
use crate::{Array, Call, Function, IntoOperand, Matrix, Metric, Operand, Queue, Result};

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
    weights: Option<Array>,
    prepared: Value,
}

/// The options of an [`Index`] that is yet to be built.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let rows = [[1.0, 0.0], [0.0, 2.0]];
/// let index = quernel::Index::of(&rows).metric("l1").weights(&[5.0, 1.0]).build()?;
/// let (distances, _) = index.knn(&[[0.0, 0.0]], 2).run()?;
/// assert_eq!(distances.to_vec::<f64>()?, [2.0, 5.0]);
/// # Ok(()) }
/// ```
#[must_use = "nothing is prepared until it is built"]
pub struct IndexBuilder<'a, D> {
    data: D,
    metric: Value,
    weights: Option<Result<Operand<'a>>>,
    queue: Option<&'a Queue>,
}

impl<'a, D: IntoOperand<'a>> IndexBuilder<'a, D> {
    /// Measures by a [`Metric`], its name, or a [`Distance`](super::Distance).
    pub fn metric(self, metric: impl Into<Value>) -> Self {
        Self { metric: metric.into(), ..self }
    }

    /// Weights the coordinates by an array, which is copied.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        Self { weights: Some(weights.into_operand()), ..self }
    }

    /// Holds the data on `queue`, and not on the global one.
    pub fn on(self, queue: &'a Queue) -> Self {
        Self { queue: Some(queue), ..self }
    }

    /// Copies and prepares the data, and waits until that is done.
    pub fn build(self) -> Result<Index> {
        let queue = match self.queue {
            Some(queue) => queue,
            None => Queue::global()?,
        };
        let data = Matrix::copy_of(queue, self.data)?.freeze()?;
        let weights = self.weights.map(|weights| Array::copy_of(queue, weights?)?.freeze());
        let (weights, prepared) = (weights.transpose()?, Value::Object(Index::unprepared()));
        let index = Index { data, metric: self.metric, weights, prepared };
        index.knn_self(0).run()?;
        Ok(index)
    }
}

impl Index {
    /// Starts an index of `data`, which is Euclidean unless it is given a metric.
    pub fn of<'a, D: IntoOperand<'a>>(data: D) -> IndexBuilder<'a, D> {
        IndexBuilder { data, metric: Metric::default().into(), weights: None, queue: None }
    }

    /// Short for `Index::of(data).metric(metric).on(queue).build()`.
    pub fn new<'a>(
        queue: &'a Queue,
        data: impl IntoOperand<'a>,
        metric: impl Into<Value>,
    ) -> Result<Self> {
        Self::of(data).metric(metric).on(queue).build()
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
        let mut call = Call::of(function).input("data", &self.data);
        if let Some(weights) = &self.weights {
            call = call.input("w", weights);
        }
        call.param("metric", self.metric.clone()).param("index", self.prepared.clone())
    }
}
