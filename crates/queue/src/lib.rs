//! SYCL-style devices, queues, events and unified shared memory.

mod cx;
mod device;
mod error;
mod simd;

pub use cx::{Cx, Scratch};
pub use device::{Device, DeviceBuilder};
pub use error::{Error, Fault, Result};
pub use fearless_simd;
pub use simd::{SimdLevel, baseline_simd};
