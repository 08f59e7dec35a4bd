//! Correlation and convolution.

use quernel_kernels::correlate::Pairing;

use crate::Result;
use crate::call::Request;

pub(crate) fn correlate(request: &mut Request<'_>, pairing: Pairing) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        session.correlate(&inputs[0], &inputs[1], pairing, outputs[0].tensor())
    })
}
