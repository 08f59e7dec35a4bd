//! Which built-in functions have GPU entries.

use super::item_of;
use crate::{DType, Function};

/// Whether a function's CPU entry for these element types has a twin on the GPU.
pub(crate) fn has_entry(function: Function, first: DType, second: Option<DType>) -> bool {
    use Function::*;
    let real = std::iter::once(first).chain(second).all(|dtype| item_of(dtype).is_some());
    match function {
        // Copying and elementwise
        Astype => real,

        // Statistics and counts

        // Distances, density and covariance

        // The rest
        _ => false,
    }
}
