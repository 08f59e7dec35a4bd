//! The covariance of data that arrives in pieces.
//!
//! The state is a 1-D array, so any language can keep it, send it elsewhere, and merge it there. Its
//! element type, `f64` or `Complex<f64>`, is that of the results.

use bytemuck::cast_slice_mut;
use quernel_kernels::covariance::{Comoments, Statistic, state};
use quernel_queue::backend::Recycle;

use super::plan::{INPUTS, Plan, ddof, result_dtype};
use super::write_matrix;
use crate::call::{Argument, Input, Output, Request};
use crate::functions::Builtin;
use crate::options::CovOptions;
use crate::registry::{Signature, missing};
use crate::{Array, Call, Complex, Cx, DType, Fault, Function, IntoOperand, Result, Scratch};

/// The running means and covariances of some variables whose observations arrive in pieces.
///
/// Accumulators that saw different pieces merge into what one would have seen of them all, as
/// accurately as [`cov`](crate::cov). The first piece fixes the number of variables, and whether
/// they are complex.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let mut running = quernel::Covariance::new().rowvar(false);
/// running.update(&[[0.0, 4.0], [1.0, 2.0]])?;
/// running.update(&[[2.0, 0.0]])?;
/// assert_eq!(running.cov(1).run()?.to_vec::<f64>()?, [1.0, -2.0, -2.0, 4.0]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Covariance {
    rowvar: bool,
    state: Option<Array>,
}

impl Default for Covariance {
    fn default() -> Self {
        Self::new()
    }
}

impl Covariance {
    /// For pieces whose rows are variables.
    pub fn new() -> Self {
        Self { rowvar: true, state: None }
    }

    /// Whether rows are variables from now on, or columns are.
    #[must_use]
    pub fn rowvar(self, rowvar: bool) -> Self {
        Self { rowvar, ..self }
    }

    /// Takes in a piece. An [`Array`] is queued, and borrowed data is waited for.
    pub fn update<'a>(&mut self, piece: impl IntoOperand<'a>) -> Result<()> {
        let piece = piece.into_operand()?;
        let queued = piece.array().is_some();
        let call = self.piece(piece);
        self.merge_state(&if queued { call.submit() } else { call.run() }?)
    }

    /// Takes in a piece with a frequency for each observation, as [`update_with`](Self::update_with).
    pub fn update_weighted<'a>(
        &mut self,
        piece: impl IntoOperand<'a>,
        fweights: impl IntoOperand<'a>,
    ) -> Result<()> {
        self.update_with(piece, |call| call.fweights(fweights))
    }

    /// Takes in a piece with any weights: `running.update_with(piece, |call| call.aweights(weights))`.
    ///
    /// This waits, so that bad weights are refused here and leave the accumulator as it was.
    pub fn update_with<'a>(
        &mut self,
        piece: impl IntoOperand<'a>,
        options: impl FnOnce(Call<'a, CovOptions>) -> Call<'a, CovOptions>,
    ) -> Result<()> {
        self.merge_state(&options(self.piece(piece)).run()?)
    }

    fn piece<'a>(&self, piece: impl IntoOperand<'a>) -> Call<'a, CovOptions> {
        Call::<CovOptions>::of(Function::Comoments).input("m", piece).rowvar(self.rowvar)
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
        variables(Argument { name: "state", dtype: state.dtype(), layout: state.layout() })?;
        let merge = |own| {
            Call::<()>::of(Function::MergeComoments)
                .input("state", own)
                .input("other", state)
                .submit()
        };
        self.state = Some(self.state.as_ref().map_or_else(|| Ok(state.clone()), merge)?);
        Ok(())
    }

    /// How many observations there were, or the sum of their weights, as `f64`.
    pub fn count(&self) -> Call<'_> {
        self.finish("count")
    }

    /// Each variable's mean.
    pub fn mean(&self) -> Call<'_> {
        self.finish("mean")
    }

    /// The covariance matrix, with `ddof` degrees of freedom taken away.
    pub fn cov(&self, ddof: impl Into<f64>) -> Call<'_> {
        self.finish("cov").param("ddof", ddof.into())
    }

    /// The correlation matrix.
    pub fn corrcoef(&self) -> Call<'_> {
        self.finish("corrcoef")
    }

    fn finish(&self, statistic: &'static str) -> Call<'_> {
        static NOTHING: [f64; state::words(0)] = [0.0; _];
        let call = Call::of(Function::FinishComoments).param("statistic", statistic);
        match &self.state {
            Some(state) => call.input("state", state),
            None => call.input("state", &NOTHING),
        }
    }
}

/// The `f64` in one element of a state.
fn parts(dtype: DType) -> usize {
    1 + usize::from(dtype.is_complex())
}

fn state_len(dtype: DType, variables: usize) -> usize {
    state::words(variables.saturating_mul(parts(dtype))).div_ceil(parts(dtype))
}

/// The number of variables that a state describes.
fn variables(given: Argument<'_>) -> Result<usize> {
    let (dtype, parts) = (given.dtype, parts(given.dtype));
    let variables = state::variables(given.layout.len() * parts) / parts;
    if state_dtype(dtype, None).is_none() || given.shape() != [state_len(dtype, variables)] {
        let cause =
            format!("{dtype} values of shape {:?} are not a state of comoments", given.shape());
        return Err(Fault::Shape.of(given.name, cause));
    }
    Ok(variables)
}

fn state_dtype(state: DType, _: Option<DType>) -> Option<DType> {
    matches!(state, DType::F64 | DType::C128).then_some(state)
}

fn read_words(cx: &Cx<'_>, state: &Input<'_>) -> Result<Scratch<f64>> {
    let mut words = cx.recycled(state.layout.len() * parts(state.dtype))?;
    match state.dtype {
        DType::F64 => state.source().gather_flat(cx.simd(), 0, &mut words),
        _ => state.source::<Complex<f64>>().gather_flat(cx.simd(), 0, cast_slice_mut(&mut words)),
    }
    Ok(words)
}

fn words_of<'a>(output: &'a mut Output<'_>) -> &'a mut [f64] {
    match output.dtype() {
        DType::F64 => output.slice(),
        _ => cast_slice_mut(output.slice::<Complex<f64>>()),
    }
}

pub(crate) const COMOMENTS: Builtin = Builtin {
    signature: Signature { name: "comoments", inputs: INPUTS, keyed: 2, params: &["rowvar"] },
    result_dtype,
    body: |request| {
        let (plan, dtype) = (Plan::new(request)?, request.result_dtype());
        request.output(dtype, &[state_len(dtype, plan.variables)])?;
        request.run(move |cx, inputs, outputs| {
            plan.comoments(cx, inputs)?.store(cx, words_of(&mut outputs[0]))
        })
    },
};

pub(crate) const MERGE_COMOMENTS: Builtin = Builtin {
    signature: Signature {
        name: "merge_comoments",
        inputs: &["state", "other"],
        keyed: 1,
        params: &[],
    },
    result_dtype: state_dtype,
    body: |request| {
        let (own, other) = (request.input(0)?, request.input(1)?);
        let (ours, theirs) = (variables(own)?, variables(other)?);
        if (ours, own.dtype) != (theirs, other.dtype) {
            let cause = format!(
                "{theirs} {} variables cannot be merged into {ours} {} ones",
                other.dtype, own.dtype
            );
            return Err(Fault::Shape.of("other", cause));
        }
        request.output(own.dtype, own.shape())?;
        request.run(|cx, inputs, outputs| {
            state::merge(
                cx,
                &read_words(cx, &inputs[0])?,
                &read_words(cx, &inputs[1])?,
                words_of(&mut outputs[0]),
            )
        })
    },
};

pub(crate) const FINISH_COMOMENTS: Builtin = Builtin {
    signature: Signature {
        name: "finish_comoments",
        inputs: &["state"],
        keyed: 1,
        params: &["statistic", "ddof"],
    },
    result_dtype: state_dtype,
    body: finish,
};

#[derive(Clone, Copy)]
enum Wanted {
    Count,
    Mean,
    Matrix(Statistic),
}

fn finish(request: &mut Request<'_>) -> Result<()> {
    let (len, dtype) = (variables(request.input(0)?)?, request.result_dtype());
    let choices = [
        ("count", Wanted::Count),
        ("mean", Wanted::Mean),
        ("cov", Wanted::Matrix(Statistic::Covariance { ddof: ddof(request.params())? })),
        ("corrcoef", Wanted::Matrix(Statistic::Correlation)),
    ];
    let wanted =
        request.params().choice("statistic", &choices)?.ok_or_else(|| missing("statistic"))?;
    match wanted {
        Wanted::Count => request.output(DType::F64, &[]),
        Wanted::Mean => request.output(dtype, &[len]),
        Wanted::Matrix(_) => request.output(dtype, &[len, len]),
    }?;
    request.run(move |cx, inputs, outputs| {
        let (words, out) = (read_words(cx, &inputs[0])?, &mut outputs[0]);
        let restore = || Comoments::restore(cx, &words, dtype.is_complex());
        match wanted {
            Wanted::Count => out.slice()[0] = state::count(&words),
            Wanted::Mean => restore()?.means(words_of(out)),
            Wanted::Matrix(statistic) => {
                write_matrix(cx, &restore()?, (statistic, dtype.is_complex()), out)?
            }
        }
        Ok(())
    })
}
