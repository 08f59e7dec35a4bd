//! quernel's GPU device. Its kernels are written once, on CubeCL, for CUDA and for Vulkan.
//!
//! Linking this crate adds the machine's GPUs to [`Device::all`](quernel_queue::Device::all). A
//! kernel takes the running command's [`Session`], reads [`Tensor`]s, and writes every element of
//! its results.

mod access;
mod card;
mod correlate;
mod count;
pub mod covariance;
pub mod density;
pub mod distance;
mod driver;
mod item;
mod map;
mod number;
mod pair;
mod pool;
mod reduce;
mod select;
mod session;
mod tensor;

pub use card::Card;
pub use cubecl;
pub use driver::{Abilities, Client};
pub use item::Item;
pub use map::{Places, Ramp};
pub use reduce::Reduction;
pub use session::Session;
pub use tensor::Tensor;
