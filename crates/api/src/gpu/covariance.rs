//! Covariance and correlation matrices.

use quernel_gpu::Item;
use quernel_gpu::covariance::{Comoments, weigh};
use quernel_kernels::covariance::Statistic;

use super::restrided;
use crate::call::Request;
use crate::{DType, Fault, Layout, Result};

/// `layouts` give each input a row for each variable. `weighted_by` names the last weights given.
pub(crate) fn matrix(
    request: &mut Request<'_>,
    layouts: Vec<Layout>,
    weighted_by: Option<&'static str>,
    statistic: Statistic,
) -> Result<()> {
    if request.params().get::<DType>("dtype")?.is_some_and(DType::is_complex) {
        return Err(request.not_on_gpu("dtype", "a complex type"));
    }
    request.run_or_refuse_on_gpu(move |session, inputs, outputs| {
        let pieces =
            layouts.iter().enumerate().map(|(position, rows)| restrided(&inputs[position], rows));
        let (pieces, out) = (pieces.collect::<Result<Vec<_>>>()?, outputs[0].tensor());
        let download =
            |position| inputs.get(position).map(|input| session.download_floats(input)).transpose();
        let weighing = weigh(
            session,
            [download(2)?.as_deref(), download(3)?.as_deref()],
            pieces[0].shape()[1],
        )?;
        if let Some(name) = weighted_by.filter(|_| weighing.is_weightless()) {
            return Err(Fault::ZeroDivision.of(name, "the weights sum to zero"));
        } else if out.is_empty() {
            return Ok(());
        }
        let is_narrow = |item: Item| item.size() < 4 || item == Item::F32;
        let is_single = is_narrow(out.item()) && pieces.iter().all(|piece| is_narrow(piece.item()));
        // Weights may range too widely for `f32`, so they take `f64` where there is one.
        let is_single = is_single && (weighted_by.is_none() || !session.abilities().f64);
        let item = if is_single { Item::F32 } else { Item::F64 };
        Comoments::new(session, &pieces, &weighing, item)?.finish(session, statistic, out)
    })
}
