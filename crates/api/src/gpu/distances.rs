//! Distances and nearest neighbours, dense or sparse.

use quernel_gpu::Session;
use quernel_gpu::distance::{self, Points, Sparse};
use quernel_kernels::distance::Formula;

use super::Inputs;
use crate::call::{Request, SparseArgument};
use crate::functions::distances::arguments::Asked;
use crate::{Metric, Result};

/// The input at `position`, if it is given.
fn points<'a>(
    names: &[&'static str],
    inputs: &'a Inputs,
    position: usize,
    sparse: Option<SparseArgument>,
) -> Option<Points<'a>> {
    let sparse =
        sparse.map(|SparseArgument { format, shape, inputs: [_, indices, indptr], .. }| Sparse {
            format,
            shape,
            indptr: &inputs[indptr],
            indices: &inputs[indices],
        });
    Some(Points { name: names[position], values: inputs.get(position)?, sparse })
}

fn check(request: &Request<'_>, asked: &Asked) -> Result<()> {
    match asked.distance.metric() {
        None => Err(request.not_on_gpu("metric", "a custom metric")),
        Some(Metric::Mahalanobis) => Err(request.not_on_gpu("metric", "mahalanobis")),
        Some(_) => Ok(()),
    }
}

fn formula(session: &Session<'_>, inputs: &Inputs, asked: &Asked) -> Result<Formula> {
    let download =
        |position| inputs.get(position).map(|input| Ok(session.download_floats(input)?.into()));
    Ok(Formula::new(&*asked.with_values(|position| download(position).transpose())?, asked.width))
}

/// `cdist` with two sides, and `pdist` with one. Each is sparse or not.
pub(crate) fn matrix(
    request: &mut Request<'_>,
    asked: Asked,
    sides: &[Option<SparseArgument>],
) -> Result<()> {
    check(request, &asked)?;
    let (names, first, second) = (request.signature().inputs, sides[0], sides.get(1).copied());
    request.run_or_refuse_on_gpu(move |session, inputs, outputs| {
        let x = points(names, inputs, 0, first).expect("validation requires this input");
        let y = second.and_then(|sparse| points(names, inputs, 1, sparse));
        distance::distances(session, x, y, formula(session, inputs, &asked)?, outputs[0].tensor())
    })
}

pub(crate) fn knn(
    request: &mut Request<'_>,
    asked: Asked,
    [x, data]: [Option<SparseArgument>; 2],
) -> Result<()> {
    check(request, &asked)?;
    let names = request.signature().inputs;
    request.run_or_refuse_on_gpu(move |session, inputs, outputs| {
        let data = points(names, inputs, 1, data).expect("validation requires this input");
        let results = [outputs[0].tensor(), outputs[1].tensor()];
        distance::knn(
            session,
            points(names, inputs, 0, x),
            data,
            formula(session, inputs, &asked)?,
            results,
        )
    })
}
