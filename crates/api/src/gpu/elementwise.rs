//! Elementwise functions.

use quernel_kernels::Layout;
use quernel_kernels::map::Op;

use super::item_of;
use crate::call::Request;
use crate::{DType, HostArray, Result};

/// Where the first input is absent, it is the result.
pub(crate) fn apply(request: &mut Request<'_>, op: Op, working: DType) -> Result<()> {
    let working = item_of(working).expect("real inputs have a real common type");
    request.run_on_gpu(move |session, inputs, outputs| {
        let out = outputs[0].tensor();
        let given: Vec<_> = inputs.get(0).or(Some(out)).into_iter().chain(inputs.get(1)).collect();
        session.apply(op, working, &given, out)
    })
}

pub(crate) fn choose(request: &mut Request<'_>) -> Result<()> {
    request.run_on_gpu(|session, inputs, outputs| {
        session.choose(&inputs[2], [&inputs[0], &inputs[1]], outputs[0].tensor())
    })
}

/// `numbers` are the bounds that are not inputs, in the result's type.
pub(crate) fn clip(
    request: &mut Request<'_>,
    numbers: [Option<HostArray<'static>>; 2],
) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let out = outputs[0].tensor();
        let upload = |number: &HostArray<'_>| {
            session.upload(out.item(), number.bytes())?.with_layout(Layout::scalar())
        };
        let bound = |side: usize| {
            inputs
                .get(side + 1)
                .cloned()
                .map(Ok)
                .or_else(|| numbers[side].as_ref().map(upload))
                .transpose()
        };
        let (low, high) = (bound(0)?, bound(1)?);
        let given: Vec<_> = [&inputs[0]].into_iter().chain(&low).chain(&high).collect();
        session.apply(
            crate::functions::clipping(low.is_some(), high.is_some()),
            out.item(),
            &given,
            out,
        )
    })
}
