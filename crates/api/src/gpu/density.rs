//! Gaussian kernel density estimates.

use quernel_gpu::density::Estimate;
use quernel_kernels::density::{Bandwidth, Kernel, Settings};

use super::restrided;
use crate::call::Request;
use crate::{Layout, Result};

/// `x` and `data` are the layouts that have a row for each point. Any `rtol` is met, since no term is left out.
pub(crate) fn kde(
    request: &mut Request<'_>,
    x: Option<Layout>,
    data: Layout,
    settings: Settings,
    log: bool,
) -> Result<()> {
    let Settings { bandwidth, kernel, bounds, .. } = settings;
    if kernel != Kernel::Gaussian {
        return Err(request.not_on_gpu("kernel", "any kernel but the Gaussian"));
    } else if bounds.iter().flatten().flatten().any(|wall| wall.is_finite()) {
        return Err(request.not_on_gpu("bounds", "finite bounds"));
    } else if bandwidth == Bandwidth::Likelihood {
        return Err(request.not_on_gpu("bandwidth", "the likelihood rule"));
    }
    request.run_or_refuse_on_gpu(move |session, inputs, outputs| {
        let x = x.as_ref().map(|rows| restrided(&inputs[0], rows)).transpose()?;
        let estimate = Estimate {
            data: &restrided(&inputs[1], &data)?,
            weights: inputs.get(2),
            bandwidth: &bandwidth,
            log,
        };
        estimate.evaluate(session, x.as_ref(), outputs[0].tensor())
    })
}
