//! NumPy's rules for which axis of each input holds the variables.

use quernel_kernels::covariance::{Comoments, Samples, Variables, Weights};
use smallvec::SmallVec;

use crate::call::{Argument, Input, Inputs, Request};
use crate::{Cx, DType, Fault, Layout, Params, Result};

pub(super) const INPUTS: &[&str] = &["m", "y", "fweights", "aweights"];

pub(super) fn result_dtype(m: DType, y: Option<DType>) -> Option<DType> {
    Some(if m.is_complex() || y.is_some_and(DType::is_complex) { DType::C128 } else { DType::F64 })
}

#[inline]
pub(super) fn ddof(params: &Params) -> Result<f64> {
    let ddof = params.get("ddof")?.unwrap_or(if params.flag("bias")? { 0.0 } else { 1.0_f64 });
    if ddof.fract() != 0.0 {
        return Err(Fault::Value.of("ddof", format!("must be an integer, but is {ddof}")));
    }
    Ok(ddof)
}

/// Checked inputs.
pub(super) struct Plan {
    /// The first input and any second, with a row for each variable.
    pub layouts: SmallVec<[Layout; 2]>,
    pub variables: usize,
    pub complex: bool,
    /// The last kind of weight that was given.
    pub weighted_by: Option<&'static str>,
}

impl Plan {
    #[inline]
    pub fn new(request: &Request<'_>) -> Result<Self> {
        let rowvar = request.params().get("rowvar")?.unwrap_or(true);
        let first = request.input(0)?;
        let mut layouts: SmallVec<[_; 2]> = smallvec::smallvec![by_rows(first, rowvar)?];
        let (mut variables, observations) = (layouts[0].shape()[0], layouts[0].shape()[1]);
        if let Some(y) = request.optional(1) {
            // NumPy takes a single row for one variable whatever `rowvar` says.
            let layout = by_rows(y, rowvar || y.shape() == [1, observations])?;
            if variables > 0 {
                if layout.shape()[1] != observations {
                    let cause = format!(
                        "has {} observations, but {} has {observations}",
                        layout.shape()[1],
                        first.name
                    );
                    return Err(Fault::Shape.of("y", cause));
                }
                variables = variables.saturating_add(layout.shape()[0]);
                layouts.push(layout);
            }
        }
        let mut weighted_by = None;
        for weights in [2, 3].into_iter().filter_map(|position| request.optional(position)) {
            if weights.dtype.is_complex() {
                return Err(Fault::Type.of(weights.name, "must be real"));
            }
            if weights.shape() != [observations] {
                let cause = format!(
                    "has shape {:?}, but there are {observations} observations",
                    weights.shape()
                );
                return Err(Fault::Shape.of(weights.name, cause));
            }
            weighted_by = Some(weights.name);
        }
        Ok(Self { layouts, variables, complex: request.result_dtype().is_complex(), weighted_by })
    }

    pub fn comoments(&self, cx: &Cx<'_>, inputs: &Inputs<'_>) -> Result<Comoments> {
        let rows = |position: usize| samples(inputs[position].with_layout(&self.layouts[position]));
        let mut variables = Variables::new(rows(0), (self.layouts.len() > 1).then(|| rows(1)));
        let [frequencies, reliabilities] = [inputs.get(2), inputs.get(3)];
        let weights = Weights {
            frequencies: frequencies.map(Input::source),
            reliabilities: reliabilities.map(Input::source),
        };
        Comoments::new(cx, &mut variables, &weights)
    }
}

/// A 2-D input whose rows are variables, in the form that loses none of its digits.
#[inline]
fn samples(input: Input<'_>) -> Samples<'_> {
    match input.dtype {
        DType::I64 => Samples::Signed(input.view()),
        DType::U64 => Samples::Unsigned(input.view()),
        DType::C64 => Samples::ComplexSingle(input.view()),
        DType::C128 => Samples::ComplexDouble(input.view()),
        _ => Samples::Real(input.source()),
    }
}

#[inline]
fn by_rows(input: Argument<'_>, rowvar: bool) -> Result<Layout> {
    let (shape, strides) = match (input.shape(), input.layout.strides()) {
        ([], _) => ([1, 1], [0, 0]),
        (&[len], &[step]) => ([1, len], [0, step]),
        (&[rows, columns], &[down, across]) if rowvar => ([rows, columns], [down, across]),
        (&[rows, columns], &[down, across]) => ([columns, rows], [across, down]),
        (shape, _) => {
            return Err(Fault::Shape
                .of(input.name, format!("has shape {shape:?}, which is more than 2 dimensions")));
        }
    };
    Layout::new(&shape, &strides, input.layout.offset())
}
