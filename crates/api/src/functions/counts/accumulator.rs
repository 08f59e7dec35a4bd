//! A histogram of data that arrives in pieces.

use quernel_kernels::{Element, Layout, count, map};
use quernel_queue::backend::Recycle;

use super::bins::check_edges;
use super::histogram::normalise;
use super::{histogram, histogram_bin_edges};
use crate::call::{Argument, Input};
use crate::functions::Builtin;
use crate::registry::Signature;
use crate::{Array, Call, Cx, DType, Fault, Function, IntoOperand, Result};

/// Counts pieces of data in fixed bins. Histograms over the same edges merge, in any order.
///
/// Counts are exact, and sums of weights do not drift however many pieces there are.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let mut first = quernel::Histogram::even(2, 0.0, 1.0)?;
/// let mut second = first.clone();
/// first.update(&[0.1, 0.7])?;
/// second.update(&[0.9_f32])?;
/// first.merge(&second)?;
/// assert_eq!(first.counts().run()?.to_vec::<i64>()?, [1, 2]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Histogram {
    edges: Array,
    /// As `merge_histograms` gives it. It is replaced and never changed, so clones may share it.
    state: Array,
}

impl Histogram {
    /// An empty histogram between these ascending edges.
    pub fn new<'a>(edges: impl IntoOperand<'a>) -> Result<Self> {
        let (state, edges) = histogram(&[0.0; 0]).edges(edges).run()?;
        Ok(Self { edges, state })
    }

    /// An empty histogram with even bins.
    pub fn even(bins: usize, low: f64, high: f64) -> Result<Self> {
        Self::new(histogram_bin_edges(&[0.0; 0]).bins(bins).range(low, high).run())
    }

    /// Counts all of `piece`. An [`Array`] is queued, and borrowed data is waited for.
    pub fn update<'a>(&mut self, piece: impl IntoOperand<'a>) -> Result<()> {
        let piece = piece.into_operand()?;
        let queued = piece.array().is_some();
        let call = histogram(piece).edges(self.edges.clone());
        if !queued {
            return self.merge_state(&call.run()?.0);
        }
        self.state = self.merging(&call.submit()?.0).submit()?;
        Ok(())
    }

    /// Adds a real weight for each value of `piece`.
    ///
    /// This waits, so that a sum that overflows is refused here and leaves the histogram as it was.
    pub fn update_weighted<'a>(
        &mut self,
        piece: impl IntoOperand<'a>,
        weights: impl IntoOperand<'a>,
    ) -> Result<()> {
        let call = histogram(piece).edges(self.edges.clone()).weights(weights).param("widen", true);
        self.merge_state(&call.run()?.0)
    }

    /// Adds all that `other`, which has the same edges, has counted.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let call = self
            .merging(&other.state)
            .input("edges", &self.edges)
            .input("other_edges", &other.edges);
        self.state = call.run()?;
        Ok(())
    }

    /// What has been counted, to store or to send. It does not hold the edges.
    pub fn state(&self) -> &Array {
        &self.state
    }

    /// Adds the [`state`](Self::state) of another histogram over the same edges.
    pub fn merge_state(&mut self, state: &Array) -> Result<()> {
        self.state = self.merging(state).run()?;
        Ok(())
    }

    /// The edges of the bins.
    pub fn edges(&self) -> &Array {
        &self.edges
    }

    /// Each bin's total: `i64` until a floating-point weight is added, and then `f64`.
    pub fn counts(&self) -> Call<'_> {
        Call::of(Function::FinishHistogram).input("state", &self.state)
    }

    /// Each bin's total over its width and over the sum of all.
    pub fn density(&self) -> Call<'_> {
        self.counts().input("edges", &self.edges)
    }

    fn merging<'a>(&'a self, other: &'a Array) -> Call<'a> {
        Call::of(Function::MergeHistograms).input("state", &self.state).input("other", other)
    }
}

/// The bins of a state: totals, or a row of rounded totals and one of their rounding errors.
fn bins(state: Argument<'_>) -> Result<usize> {
    match *state.shape() {
        [bins] => Ok(bins),
        [2, bins] if state.dtype == DType::F64 => Ok(bins),
        _ => Err(Fault::Shape.of(
            state.name,
            format!("the shape {:?} is not that of a histogram's state", state.shape()),
        )),
    }
}

/// Copies `input` to the start of `out`.
fn read<T: Element>(cx: &Cx<'_>, input: Input<'_>, out: &mut [T]) -> Result<()> {
    map::copy(
        cx,
        input.source(),
        &mut out[..input.layout.len()],
        &Layout::row_major(input.layout.shape())?,
    )
}

/// Adds two states. If their edges are given, those must be equal.
pub(in crate::functions) const MERGE_HISTOGRAMS: Builtin = Builtin {
    signature: Signature {
        name: "merge_histograms",
        inputs: &["state", "other", "edges", "other_edges"],
        keyed: 2,
        params: &[],
    },
    result_dtype: |state, other| match (state, other?) {
        (DType::I64, DType::I64) => Some(DType::I64),
        (DType::I64 | DType::F64, DType::I64 | DType::F64) => Some(DType::F64),
        _ => None,
    },
    body: |request| {
        let different = || Fault::Value.of("other", "its bins are different");
        let (size, dtype) = (bins(request.input(0)?)?, request.result_dtype());
        if bins(request.input(1)?)? != size {
            return Err(different());
        }
        (2..4)
            .filter_map(|position| request.optional(position))
            .try_for_each(|edges| check_edges(edges).map(drop))?;
        request.output(dtype, &[2, size][usize::from(dtype == DType::I64)..])?;
        request.run(move |cx, inputs, outputs| {
            let edges = |position| {
                inputs
                    .get(position)
                    .map(|edges| count::Edges::given(cx, super::keys(edges)))
                    .transpose()
            };
            if edges(2)? != edges(3)? {
                return Err(different());
            }
            if dtype == DType::I64 {
                let (counts, mut other) = (outputs[0].slice(), cx.recycled(size)?);
                read(cx, inputs[0], counts)?;
                read(cx, inputs[1], &mut other)?;
                return count::merge_counts(cx, counts, &other);
            }
            let (state, mut other) = (outputs[0].slice(), cx.recycled(inputs[1].layout.len())?);
            state[size..].fill(0.0);
            read(cx, inputs[0], state)?;
            read(cx, inputs[1], &mut other)?;
            let (sums, errors) = state.split_at_mut(size);
            other
                .chunks(size.max(1))
                .try_for_each(|terms| count::merge_sums(cx, sums, errors, terms))
        })
    },
};

/// The totals of a state, or given its edges, their density.
pub(in crate::functions) const FINISH_HISTOGRAM: Builtin = Builtin {
    signature: Signature {
        name: "finish_histogram",
        inputs: &["state", "edges"],
        keyed: 1,
        params: &[],
    },
    result_dtype: |state, _| matches!(state, DType::I64 | DType::F64).then_some(state),
    body: |request| {
        let (state, edges) = (request.input(0)?, request.optional(1).map(check_edges).transpose()?);
        let size = bins(state)?;
        if edges.is_some_and(|edges| edges.saturating_sub(1) != size) {
            return Err(Fault::Shape.of("edges", format!("they are not those of {size} bins")));
        }
        let stride = state.layout.strides()[state.shape().len() - 1];
        let totals = Layout::new(&[size], &[stride], state.layout.offset())?;
        request.output(if edges.is_some() { DType::F64 } else { state.dtype }, &[size])?;
        request.run(move |cx, inputs, outputs| {
            outputs[0].copy_from(cx, inputs[0].with_layout(&totals))?;
            let Some(edges) = inputs.get(1) else { return Ok(()) };
            normalise(cx, &[&count::Edges::given(cx, super::keys(edges))?], &mut outputs[0])
        })
    },
};
