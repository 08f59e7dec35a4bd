//! SIMD kernels over typed, strided views. They know nothing of dtype tags, names or events.
//!
//! Every kernel takes the running command's [`Cx`](quernel_queue::Cx), reads [`View`]s or
//! [`Source`]s, and writes every element of a row-major output slice.

mod convert;
pub mod correlate;
pub mod count;
pub mod covariance;
pub mod density;
pub mod distance;
mod effort;
mod element;
mod layout;
pub mod map;
mod packing;
pub mod pair;
mod parts;
pub mod ramp;
pub mod reduce;
mod reshape;
pub mod select;
pub mod simd;
pub mod sparse;
mod view;
mod workspace;

pub use element::{Bool, Cast, Element};
pub use layout::{Dims, Layout, Offsets, Strides};
pub use reshape::{Slice, broadcast_shapes, wrap_axis, wrap_index};
pub use view::{Source, View};
