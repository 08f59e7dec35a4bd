//! Moments of data that arrives in pieces.
//!
//! The state is an `f64` array with one more axis than the result, so any language can keep it,
//! send it elsewhere, and merge it there.

use quernel_kernels::reduce::Moments as State;

use super::arguments::{Checked, WEIGHTED, builtin};
use super::variances::ddof;
use crate::call::{Argument, Request};
use crate::functions::Builtin;
use crate::registry::Signature;
use crate::{Array, Call, DType, Fault, Function, IntoOperand, Operand, Result};

/// The running count, mean and variance of real data that arrives in pieces.
///
/// Accumulators that saw different pieces merge into what one would have seen of them all, as
/// accurately as [`var`](crate::var).
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let (mut ours, mut theirs) = (quernel::Moments::along(&[0]), quernel::Moments::along(&[0]));
/// ours.update(&[[1.0, 10.0], [2.0, 10.0]])?;
/// theirs.update(&[[6.0, 10.0]])?;
/// ours.merge(&theirs)?;
/// assert_eq!(ours.mean().run()?.to_vec::<f64>()?, [3.0, 10.0]);
/// assert_eq!(ours.var(1).run()?.to_vec::<f64>()?, [7.0, 0.0]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Moments {
    axes: Option<Vec<isize>>,
    skip_nan: bool,
    state: Option<Array>,
}

impl Moments {
    /// Reduces every axis of each piece.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reduces these axes of each piece. The others have the same lengths in every piece.
    pub fn along(axes: &[isize]) -> Self {
        Self { axes: Some(axes.to_vec()), ..Self::default() }
    }

    /// Leaves out NaN from now on.
    #[must_use]
    pub fn skip_nan(self, skip_nan: bool) -> Self {
        Self { skip_nan, ..self }
    }

    /// Takes in a piece. An [`Array`] is queued, and borrowed data is waited for.
    pub fn update<'a>(&mut self, piece: impl IntoOperand<'a>) -> Result<()> {
        self.take(piece.into_operand()?, None)
    }

    /// Takes in a piece with frequency weights, in its shape or that of the reduced axes.
    ///
    /// This waits, so that bad weights are refused here and leave the accumulator as it was.
    pub fn update_weighted<'a>(
        &mut self,
        piece: impl IntoOperand<'a>,
        weights: impl IntoOperand<'a>,
    ) -> Result<()> {
        self.take(piece.into_operand()?, Some(weights.into_operand()?))
    }

    fn take<'a>(&mut self, piece: Operand<'a>, weights: Option<Operand<'a>>) -> Result<()> {
        let queued = piece.array().is_some() && weights.is_none();
        let mut call = Call::<(), Array>::of(Function::Moments)
            .input("a", piece)
            .param("skip_nan", self.skip_nan);
        if let Some(weights) = weights {
            call = call.input("weights", weights);
        }
        if let Some(axes) = &self.axes {
            call = call.param("axis", axes.as_slice());
        }
        self.merge_state(&if queued { call.submit() } else { call.run() }?)
    }

    /// Takes in all that `other` has seen.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        other.state.as_ref().map_or(Ok(()), |state| self.merge_state(state))
    }

    /// What has been seen, to store or to send. There is none before the first piece.
    pub fn state(&self) -> Option<&Array> {
        self.state.as_ref()
    }

    /// Takes in another accumulator's [`state`](Self::state).
    pub fn merge_state(&mut self, state: &Array) -> Result<()> {
        result_shape(Argument { name: "state", dtype: state.dtype(), layout: state.layout() })?;
        self.state = Some(match &self.state {
            Some(own) => Call::<(), Array>::of(Function::MergeMoments)
                .input("state", own)
                .input("other", state)
                .submit()?,
            None => state.clone(),
        });
        Ok(())
    }

    /// How many values there were, or the sum of their weights, as `f64`.
    pub fn count(&self) -> Call<'_> {
        self.finish("count")
    }

    /// The mean, as `f64`.
    pub fn mean(&self) -> Call<'_> {
        self.finish("mean")
    }

    /// The variance with `count - ddof` degrees of freedom, as `f64`.
    pub fn var(&self, ddof: impl Into<f64>) -> Call<'_> {
        self.finish("var").param("ddof", ddof.into())
    }

    /// The standard deviation with `count - ddof` degrees of freedom, as `f64`.
    pub fn std(&self, ddof: impl Into<f64>) -> Call<'_> {
        self.finish("std").param("ddof", ddof.into())
    }

    fn finish(&self, statistic: &'static str) -> Call<'_> {
        let call = Call::of(Function::FinishMoments).param("statistic", statistic);
        match &self.state {
            Some(state) => call.input("state", state),
            None => call.input("state", &[0.0; State::WORDS]),
        }
    }
}

/// The shape of the results that a state holds the moments of.
fn result_shape(state: Argument<'_>) -> Result<&[usize]> {
    match state.shape() {
        [results @ .., State::WORDS] if state.dtype == DType::F64 => Ok(results),
        shape => Err(Fault::Shape.of(
            state.name,
            format!("{} values of shape {shape:?} are not a state of moments", state.dtype),
        )),
    }
}

fn state_dtype(state: DType, _: Option<DType>) -> Option<DType> {
    (state == DType::F64).then_some(state)
}

pub(crate) const MOMENTS: Builtin = builtin(
    "moments",
    WEIGHTED,
    &["axis", "keepdims", "skip_nan"],
    |a, weights| (!a.is_complex() && !weights.is_some_and(DType::is_complex)).then_some(DType::F64),
    |request| {
        let skip_nan = request.params().flag("skip_nan")?;
        let checked = Checked::new(request, WEIGHTED, skip_nan)?.by_rows_if(true);
        let mut shape = checked.result_shape(request)?;
        shape.push(State::WORDS);
        request.output(DType::F64, &shape)?;
        checked.run(request, |cx, reduction, _, outputs| {
            reduction.moments(cx, bytemuck::cast_slice_mut(outputs[0].slice::<f64>()))
        })
    },
);

pub(crate) const MERGE_MOMENTS: Builtin = Builtin {
    signature: Signature {
        name: "merge_moments",
        inputs: &["state", "other"],
        keyed: 1,
        params: &[],
    },
    result_dtype: state_dtype,
    body: |request| {
        let (state, other) = (request.input(0)?, request.input(1)?);
        let (ours, theirs) = (result_shape(state)?, result_shape(other)?);
        if ours != theirs {
            let cause = format!(
                "moments of shape {theirs:?} cannot be merged into those of shape {ours:?}"
            );
            return Err(Fault::Shape.of("other", cause));
        }
        request.output(DType::F64, state.shape())?;
        request.run(|cx, inputs, outputs| {
            let out = bytemuck::cast_slice_mut(outputs[0].slice::<f64>());
            State::merge_all(cx, [0, 1].map(|place| inputs[place].source()), out)
        })
    },
};

type Statistic = fn(&State, f64) -> f64;

const STATISTICS: &[(&str, Statistic)] = &[
    ("count", |state, _| state.count()),
    ("mean", |state, _| state.mean()),
    ("var", State::var),
    ("std", State::std),
];

pub(crate) const FINISH_MOMENTS: Builtin = Builtin {
    signature: Signature {
        name: "finish_moments",
        inputs: &["state"],
        keyed: 1,
        params: &["statistic", "ddof"],
    },
    result_dtype: state_dtype,
    body: finish_moments,
};

fn finish_moments(request: &mut Request<'_>) -> Result<()> {
    let statistic = request
        .params()
        .choice("statistic", STATISTICS)?
        .ok_or_else(|| crate::registry::missing("statistic"))?;
    let ddof = ddof(request)?;
    request.output(DType::F64, result_shape(request.input(0)?)?)?;
    request.run(move |cx, inputs, outputs| {
        State::finish_all(
            cx,
            inputs[0].source(),
            &|state| statistic(state, ddof),
            outputs[0].slice(),
        )
    })
}
