//! Reading and writing by indices and by masks.

use std::ops::Range;

use super::restrided;
use crate::call::Request;
use crate::functions::{check_selected, replacing};
use crate::{Layout, OutOfBounds, Result};

fn len_along(shape: &[usize], axes: &Range<usize>) -> usize {
    shape[axes.clone()].iter().product()
}

pub(crate) fn take(request: &mut Request<'_>, axes: Range<usize>, mode: OutOfBounds) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let places = session.places(&inputs[1], len_along(inputs[0].shape(), &axes), mode)?;
        session.take(&inputs[0], &axes, &places, outputs[0].tensor());
        Ok(())
    })
}

/// `value` is the first input's layout, in the shape of what is picked.
pub(crate) fn assign_at(
    request: &mut Request<'_>,
    axes: Range<usize>,
    mode: OutOfBounds,
    value: Layout,
) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let target = outputs[0].tensor();
        let places = session.places(&inputs[1], len_along(target.shape(), &axes), mode)?;
        session.put(target, &axes, &places, &restrided(&inputs[0], &value)?)
    })
}

pub(crate) fn select_mask(request: &mut Request<'_>, axes: Range<usize>) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let places = session.selected(&inputs[1])?;
        let shape = replacing(inputs[0].shape(), &axes, &[places.count()]);
        session.taken(&inputs[0], &axes, &places, &shape).map(|taken| outputs[0].adopt(taken))
    })
}

/// `value` has one part for each that the mask selects.
pub(crate) fn assign_mask(
    request: &mut Request<'_>,
    axes: Range<usize>,
    value: Layout,
) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let places = session.selected(&inputs[1])?;
        check_selected(value.shape()[axes.start], places.count())?;
        session.put(outputs[0].tensor(), &axes, &places, &restrided(&inputs[0], &value)?)
    })
}

/// `value` and `mask` broadcast to the target.
pub(crate) fn blend(request: &mut Request<'_>, value: Layout, mask: Layout) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        let (value, target) = (restrided(&inputs[0], &value)?, outputs[0].tensor());
        session.choose(&restrided(&inputs[1], &mask)?, [&value, target], target)
    })
}

pub(crate) fn nonzero(request: &mut Request<'_>) -> Result<()> {
    request.run_on_gpu(|session, inputs, outputs| {
        let places = session.selected(&inputs[0])?;
        session.unravelled(&places, inputs[0].shape()).map(|indices| outputs[0].adopt(indices))
    })
}

pub(crate) fn ravel_index(request: &mut Request<'_>, size: usize) -> Result<()> {
    request.run_on_gpu(move |session, inputs, outputs| {
        session.ravel_index(&inputs[0], &inputs[1], size, outputs[0].tensor())
    })
}
