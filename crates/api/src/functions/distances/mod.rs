//! Distances between the rows of matrices, and nearest-neighbour search.

mod arguments;
mod index;
mod matrices;
mod searches;

pub use arguments::{CustomMetric, Distance, Measured, Metric};
pub(super) use arguments::{check_width, float_result, rows, table, with_float};
pub use index::Index;

/// The vector types that a [`CustomMetric`] is written with.
pub mod simd {
    pub use quernel_kernels::simd::math::{Floats, exp, ln, pow};
    pub use quernel_kernels::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};
}

pub(super) use matrices::{CDIST, PDIST, SQUAREFORM};
pub use matrices::{Squareform, cdist, pdist, squareform};
pub(super) use searches::{KNN, RADIUS};
pub use searches::{knn, knn_self, radius, radius_self};
