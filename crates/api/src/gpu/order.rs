//! Medians and quantiles.

use quernel_kernels::select;

use crate::Result;
use crate::call::Request;
use crate::functions::order::{Plan, check_range};

pub(crate) fn quantiles(request: &mut Request<'_>, plan: Plan) -> Result<()> {
    if plan.weights.is_some() {
        return Err(request.not_on_gpu("weights", "weights"));
    }
    request.run_on_gpu(move |session, inputs, outputs| {
        let mut q = Vec::from_iter(plan.q);
        if q.is_empty() {
            q = session.download_floats(&inputs[1])?;
            q.iter_mut().for_each(|q| *q /= plan.whole);
            check_range(&q, plan.whole)?;
        }
        let wanted = select::Request { q: &q, method: plan.method, skip_nan: plan.skip_nan };
        session.quantiles(&inputs[0], plan.axes, wanted, outputs[0].tensor())
    })
}
