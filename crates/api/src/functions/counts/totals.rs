//! Chooses how weights are summed, from their type and the result's.

use quernel_kernels::count::{Counts, RealWeights, Weights, WholeWeights};
use quernel_kernels::{Element, Layout, Source, View};
use quernel_queue::backend::Recycle;

use crate::call::{Argument, Input, Output};
use crate::{Complex, Cx, DType, Fault, Kind, Result};

/// A kernel with all of its arguments but the weights.
pub(super) trait Tally {
    fn tally<W: Weights>(&self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<()>;
}

pub(super) fn check_weights(values: Argument<'_>, weights: Option<Argument<'_>>) -> Result<()> {
    match weights.map(|weights| weights.shape()) {
        Some(shape) if shape != values.shape() => {
            let (name, wanted) = (values.name, values.shape());
            Err(Fault::Shape.of(
                "weights",
                format!("must have the same shape as {name}, {wanted:?}, and have {shape:?}"),
            ))
        }
        _ => Ok(()),
    }
}

/// Fills `output` with the sums of `weights`, or with counts.
pub(super) fn totals(
    cx: &Cx<'_>,
    kernel: &impl Tally,
    weights: Option<Input<'_>>,
    output: &mut Output<'_>,
) -> Result<()> {
    let (dtype, bits) = (output.dtype(), 8 * output.dtype().size());
    let Some(weights) = weights else {
        return output.write_as(cx, |out| kernel.tally(cx, &Counts::default(), out));
    };
    let limits = match dtype.kind() {
        Kind::Bool | Kind::Unsigned => 0..=(1 << bits) - 1,
        Kind::Signed => -1 << (bits - 1)..=(1 << (bits - 1)) - 1,
        Kind::Float => {
            return output
                .write_as(cx, |out| kernel.tally(cx, &RealWeights::new(weights.source()), out));
        }
        Kind::Complex => {
            return output.write_as(cx, |out| complex_totals(cx, kernel, weights, out));
        }
    };
    let weights = WholeWeights::new(weights.source(), weights.dtype.kind() == Kind::Signed, limits);
    output.write_as(cx, |out| kernel.tally(cx, &weights, out))
}

fn complex_totals(
    cx: &Cx<'_>,
    kernel: &impl Tally,
    weights: Input<'_>,
    out: &mut [Complex<f64>],
) -> Result<()> {
    fn parts<'a, T: Element>(weights: Input<'a>, layout: &'a Layout) -> Source<'a, f64>
    where
        Complex<T>: Element,
    {
        Source::new(View::<T> {
            data: bytemuck::cast_slice(weights.view::<Complex<T>>().data),
            layout,
        })
    }

    let strides: Vec<_> =
        weights.layout.strides().iter().map(|stride| stride.wrapping_mul(2)).collect();
    let mut sums = cx.recycled(out.len())?;
    for part in 0..2 {
        let layout =
            &Layout::new(weights.layout.shape(), &strides, 2 * weights.layout.offset() + part)?;
        let source = if weights.dtype == DType::C64 {
            parts::<f32>(weights, layout)
        } else {
            parts::<f64>(weights, layout)
        };
        kernel.tally(cx, &RealWeights::new(source), &mut sums)?;
        let pairs = bytemuck::cast_slice_mut::<_, [f64; 2]>(out);
        pairs.iter_mut().zip(&*sums).for_each(|(pair, &sum)| pair[part] = sum);
    }
    Ok(())
}
