//! Fast, exact statistics, distances and density on a SYCL-style queue runtime.

#![forbid(unsafe_code)]

mod array;
mod call;
mod dtype;
mod functions;
#[cfg(feature = "gpu")]
pub mod gpu;
mod host_array;
mod matrix;
#[cfg(feature = "ndarray")]
mod ndarray_interop;
#[cfg(feature = "npy")]
mod npy;
mod number;
pub mod options;
mod print;
pub mod registry;

pub use array::{Array, HostView, Placement};
pub use call::{Arrays, Call, IntoOperand, Operand, Results, Submitted, call};
#[doc(hidden)]
pub use call::{
    Callee, HostResults, Input, Invocation, Out, Output, ResultRoom, SparseSlots, Vacancy, Waiter,
};
pub use dtype::{DType, Kind, Scalar};
pub use functions::*;
pub use half::f16;
pub use host_array::HostArray;
pub use matrix::{Format, Matrix, SparseParts};
pub use num_complex::Complex;
pub use number::Number;
pub use quernel_kernels::{Bool, Layout, Slice};
pub use quernel_queue::*;
// Shadows the glob, so that users of this crate cannot reach recycled memory.
#[expect(hidden_glob_reexports)]
use quernel_queue::backend;
pub use registry::Params;
