//! Complex values, reduced as real ones with one more axis: that of their two parts.

use quernel_queue::{Fault, Result};

use super::{Reduction, Results, Values};
use crate::{Dims, Layout, Strides};

/// `layout` with a last axis of two parts, which lie `apart` from each other.
fn with_parts(layout: &Layout, apart: isize) -> Result<Layout> {
    let shape: Dims = layout.shape().iter().copied().chain([2]).collect();
    let strides: Strides = layout
        .strides()
        .iter()
        .map(|stride| stride.wrapping_shl(apart as u32))
        .chain([apart])
        .collect();
    Layout::new(&shape, &strides, layout.offset() << apart)
}

impl Reduction<'_> {
    /// Hands `reduce` the real reduction whose results are those of the two parts, in turn.
    pub(super) fn by_parts(&self, reduce: impl FnOnce(&Reduction<'_>) -> Result<()>) -> Result<()> {
        let Values { bytes, layout, storage } = self.values;
        if layout.ndim() == Layout::MAX_DIMS {
            return Err(Fault::Shape.of("a", "complex values may have at most 63 dimensions"));
        }
        let shared = |values: Option<Values<'_>>| {
            values.map(|values| with_parts(values.layout, 0)).transpose()
        };
        let (parts, whole) = (with_parts(layout, 1)?, with_parts(layout, 0)?);
        let (mask, weights) = (shared(self.mask)?, shared(self.weights)?);
        reduce(&Reduction {
            values: Values { bytes, layout: &parts, storage: storage.part() },
            axes: self.axes.without(layout.ndim()),
            mask: self.mask.zip(mask.as_ref()).map(|(values, layout)| Values { layout, ..values }),
            weights: self
                .weights
                .zip(weights.as_ref())
                .map(|(values, layout)| Values { layout, ..values }),
            skip_nan: self.skip_nan,
            whole: self.skip_nan.then(|| Values { layout: &whole, ..self.values }.as_marks()),
        })
    }
}

impl Results<'_> {
    /// Complex results as twice as many real ones.
    pub(super) fn parts(self) -> Self {
        Self { storage: self.storage.part(), ..self }
    }
}
