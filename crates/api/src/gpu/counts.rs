//! Counts of whole numbers.

use crate::Result;
use crate::call::Request;

pub(crate) fn bincount(request: &mut Request<'_>, least: usize) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        session.bincount(&inputs[0], inputs.get(1), least).map(|totals| outputs[0].adopt(totals))
    })
}

pub(crate) fn dense_bincount(
    request: &mut Request<'_>,
    weighted: bool,
    binary: bool,
) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let weights = inputs.get(1).filter(|_| weighted);
        session.dense_bincount(&inputs[0], weights, binary, outputs[0].tensor())
    })
}
