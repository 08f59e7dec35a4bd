//! Copies and conversions.

use quernel_gpu::Ramp;

use super::restrided;
use crate::call::Request;
use crate::{Layout, Number, Result};

pub(crate) fn astype(request: &mut Request<'_>) -> Result<()> {
    request.run_on_gpu(|session, inputs, outputs| session.copy(&inputs[0], outputs[0].tensor()))
}

/// `layout` is the value's, broadcast to the target.
pub(crate) fn assign(request: &mut Request<'_>, layout: Layout) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        session.copy(&restrided(&inputs[0], &layout)?, outputs[0].tensor())
    })
}

pub(crate) fn arange(
    request: &mut Request<'_>,
    whole: bool,
    step: Number,
    last: Option<f64>,
) -> Result<()> {
    let ramp = if whole { Ramp::Whole(step.cast()) } else { Ramp::Real(step.cast(), last) };
    request.run_on_gpu(move |session, inputs, outputs| {
        session.ramp(&inputs[0], ramp, outputs[0].tensor())
    })
}
