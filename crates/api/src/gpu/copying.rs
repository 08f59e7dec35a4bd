//! Copies and conversions.

use crate::Result;
use crate::call::Request;

pub(crate) fn astype(request: &mut Request<'_>) -> Result<()> {
    request.run_on_gpu(|session, inputs, outputs| session.copy(&inputs[0], outputs[0].tensor()))
}
