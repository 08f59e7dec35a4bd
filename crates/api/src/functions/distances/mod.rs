//! Distances between the rows of matrices, and nearest-neighbour search.

pub(crate) mod arguments;
mod index;
mod matrices;
mod searches;

pub(super) use arguments::{
    Asked, check_same_width, float_result, matrix_dtype, points, rows, with_float,
};
pub use arguments::{CustomMetric, Distance, Metric};
pub use index::{Index, IndexBuilder};

/// The vector types that a [`CustomMetric`] is written with.
pub mod simd {
    pub use quernel_kernels::simd::math::{Floats, exp, ln, pow};
    pub use quernel_kernels::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};
}

pub(super) use matrices::{CDIST, PDIST, SQUAREFORM, pairs};
pub use matrices::{cdist, pdist, squareform};
pub(super) use searches::{KNN, Query, RADIUS, write_matches};
pub use searches::{knn, knn_self, radius, radius_self};
