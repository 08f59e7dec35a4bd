//! Distances between rows, and the searches that rank by them.
//!
//! A [`Distance`] is what the user asks for, and a [`Formula`] is that request checked and reduced
//! to its simplest form. Each formula is written twice: as steps on the pair engine, which are fast
//! and know when they may be wrong, and once carefully in `f64`. The careful form redoes doubtful
//! values, and decides every search.

mod booleans;
mod bounds;
mod bulk;
mod careful;
mod custom;
mod entry;
mod estimate;
mod formula;
mod fused;
mod matrix;
mod measure;
mod metric;
mod native;
mod plan;
mod points;
mod prepare;
mod repair;
mod search;
mod shift;
pub mod sparse;
mod sphere;
mod square;
mod steps;
mod unit;
mod whiten;
mod winograd;

pub use custom::CustomMetric;
pub use entry::{Measurable, Sides};
pub use formula::Formula;
pub use metric::{Distance, Metric};
pub use points::Points;
pub use search::{Matches, Search};
pub use square::{check_square, condense, expand};
pub use whiten::Factor;
