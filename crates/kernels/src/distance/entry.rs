//! The entry points, one copy for each working type, so that no caller compiles the kernels again.

use quernel_queue::{Cx, Result};

use super::{Distance, Matches, Points, Search, matrix};
use crate::simd::Float;

/// The queries, or `None` for each row of the data among the others, and the data.
pub type Sides<'a, T> = (Option<Points<'a, T>>, Points<'a, T>);

/// A type that distances are computed in.
///
/// Every function expects rows of one width, and a distance that has passed [`Distance::check`].
pub trait Measurable: Float {
    /// The distance from each row of `x` to each row of `y`.
    fn cdist(
        cx: &Cx<'_>,
        x: &Points<'_, Self>,
        y: &Points<'_, Self>,
        distance: &Distance,
        out: &mut [Self],
    ) -> Result<()>;

    /// The distance between each pair of rows `i < j` of `x`, in row-major order.
    fn pdist(
        cx: &Cx<'_>,
        x: &Points<'_, Self>,
        distance: &Distance,
        out: &mut [Self],
    ) -> Result<()>;

    /// Readies `data` for one search with this many `queries`, or with `None` for many searches.
    fn search(
        cx: &Cx<'_>,
        data: Points<'_, Self>,
        distance: &Distance,
        queries: Option<usize>,
    ) -> Result<Search<Self>>;

    /// The distances and indices of each query's `k` nearest rows. There must be that many.
    fn knn(
        cx: &Cx<'_>,
        search: &Search<Self>,
        sides: Sides<'_, Self>,
        k: usize,
        out: (&mut [Self], &mut [i64]),
    ) -> Result<()>;

    /// The rows within `r` of each query.
    fn radius(
        cx: &Cx<'_>,
        search: &Search<Self>,
        sides: Sides<'_, Self>,
        r: f64,
    ) -> Result<Matches<Self>>;
}

macro_rules! measurable {
    ($($ty:ty),*) => {$(
        impl Measurable for $ty {
            #[inline(never)]
            fn cdist(
                cx: &Cx<'_>, x: &Points<'_, Self>, y: &Points<'_, Self>, distance: &Distance,
                out: &mut [Self],
            ) -> Result<()> {
                matrix::cdist(cx, x, y, distance, out)
            }

            #[inline(never)]
            fn pdist(
                cx: &Cx<'_>, x: &Points<'_, Self>, distance: &Distance, out: &mut [Self],
            ) -> Result<()> {
                matrix::pdist(cx, x, distance, out)
            }

            #[inline(never)]
            fn search(
                cx: &Cx<'_>, data: Points<'_, Self>, distance: &Distance, queries: Option<usize>,
            ) -> Result<Search<Self>> {
                Search::new(cx, data, distance, queries)
            }

            #[inline(never)]
            fn knn(
                cx: &Cx<'_>, search: &Search<Self>, sides: Sides<'_, Self>, k: usize,
                out: (&mut [Self], &mut [i64]),
            ) -> Result<()> {
                search.knn(cx, sides, k, out)
            }

            #[inline(never)]
            fn radius(
                cx: &Cx<'_>, search: &Search<Self>, sides: Sides<'_, Self>, r: f64,
            ) -> Result<Matches<Self>> {
                search.radius(cx, sides, r)
            }
        }
    )*};
}

measurable!(f32, f64);
