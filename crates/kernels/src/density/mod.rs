//! Kernel density estimation.
//!
//! ```text
//! direct: a plain Gaussian with one input short. It prepares nothing, and passes on what it doubts
//! Estimate: bounds (mirror images of the queries), normalisation
//!   Mixture: ln of the weighted sum of kernels at each query, by the first route that can vouch for it
//!     lattice      Gaussian, up to 3 dimensions: linear in the points and the queries
//!     across       few points: many queries at once, across the lanes
//!     descent      spatial tiles: skips those that cannot matter, sums others whole
//!     dense        every pair
//! ```
//!
//! The last three find distances with one register `tile`, in the cheapest arithmetic (a `Rung`)
//! whose rounding is within the budget. A query that turns out to need more goes on to the next,
//! and after the last to a `careful` sum. To score bandwidths, a `joint` pass shares each distance.

mod absorb;
mod across;
mod bandwidth;
mod bounds;
mod budget;
mod careful;
mod dense;
mod descent;
mod direct;
mod estimate;
mod factor;
mod fitted;
mod images;
mod joint;
mod kernel;
mod lattice;
mod mixture;
mod once;
mod pass;
mod points;
mod powers;
mod rounding;
mod rung;
mod scale;
mod scores;
mod survey;
mod terms;
mod tile;
mod tiles;
mod twofold;
mod volume;
mod weights;

pub use bandwidth::Bandwidth;
pub use estimate::{Estimate, Settings};
pub use fitted::Fitted;
pub use kernel::Kernel;
pub use once::{Densities, estimate};
pub use points::Points;
pub use weights::Weights;
