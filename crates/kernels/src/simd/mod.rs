//! What the hot loops share: the two floating-point working types and their vectors.

mod bunch;
mod counter;
pub mod math;
mod pipes;
mod prefetch;
pub(crate) mod shuffle;

pub use fearless_simd::{Level, prelude::*};
pub use quernel_queue::dispatch;

pub(crate) use self::bunch::Bunch;
pub(crate) use self::counter::Counter;
pub(crate) use self::pipes::has_spare_adders;
pub(crate) use self::prefetch::prefetch;

use crate::Element;

/// `f32` or `f64`, with its native-width vector at each SIMD level.
pub trait Float: Element + SimdFloatElement + num_traits::Float + num_traits::FloatConst {
    /// The widest vector of this type at level `S`.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// As many as fill four vectors at the highest level.
    type Line: bytemuck::Pod;
}

impl Float for f32 {
    type Vector<S: Simd> = S::f32s;
    type Line = [f32; 64];
}

impl Float for f64 {
    type Vector<S: Simd> = S::f64s;
    type Line = [f64; 32];
}
