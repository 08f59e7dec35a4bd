//! The functions that take sparse matrices.

mod conversions;
mod distances;

pub(super) use conversions::{CHECK_SPARSE, TO_DENSE, TO_SPARSE};
pub(super) use distances::{SPARSE_CDIST, SPARSE_KNN, SPARSE_PDIST, SPARSE_RADIUS};
