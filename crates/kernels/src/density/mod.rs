//! Kernel density estimation.
//!
//! ```text
//! Estimate: bounds (mirror images of the queries), normalisation
//!   Mixture: ln of the weighted sum of kernels at each query, by the first route that can vouch for it
//!     lattice      Gaussian, up to 3 dimensions: linear in the points and the queries
//!     descent      spatial tiles: skips those that cannot matter, sums others whole
//!     dense        every pair
//! ```
//!
//! The last two add terms with one register tile (`absorb`), in the cheapest arithmetic (a `Rung`)
//! whose rounding is within the budget. A query that turns out to need more goes on to the next,
//! and after the last to a `careful` sum.

mod absorb;
mod bandwidth;
mod bounds;
mod budget;
mod careful;
mod dense;
mod descent;
mod estimate;
mod fitted;
mod kernel;
mod lattice;
mod mixture;
mod points;
mod powers;
mod rung;
mod scale;
mod scores;
mod tiles;
mod weights;

pub use bandwidth::Bandwidth;
pub use estimate::{Estimate, Settings};
pub use fitted::Fitted;
pub use kernel::Kernel;
pub use points::Points;
