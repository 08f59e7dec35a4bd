//! Element types and the conversions between them.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use half::f16;
use num_complex::Complex;

use crate::convert::{half_to_single, single_to_half};

/// A boolean stored as one byte. Any byte is valid, and non-zero means true.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl Bool {
    /// The truth value.
    #[inline(always)]
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline(always)]
    fn from(value: Bool) -> Self {
        value.get()
    }
}

impl PartialEq for Bool {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// The widest value of each kind. Every conversion passes through it, and inlining removes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cast {
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer or a boolean.
    Unsigned(u64),
    /// A real number.
    Real(f64),
    /// A complex number.
    Complex(Complex<f64>),
}

/// A type that arrays can hold.
pub trait Element: Pod + Default + Debug + PartialEq + Send + Sync {
    /// Whether this is a real or complex floating-point type.
    const INEXACT: bool = false;
    /// An integer type's lowest and highest values, rounded.
    const INTEGER_RANGE: Option<(f64, f64)> = None;

    /// This value, without loss.
    fn to_cast(self) -> Cast;

    /// Converts as `as` does: integers wrap, floats saturate. An imaginary part is dropped.
    fn narrow(value: Cast) -> Self;

    /// Converts to another element type.
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        U::narrow(self.to_cast())
    }
}

macro_rules! primitive_elements {
    ($($kind:ident: $($ty:ty),*;)*) => {$($(
        impl Element for $ty {
            const INEXACT: bool = matches!(Cast::$kind(0 as _), Cast::Real(_));
            const INTEGER_RANGE: Option<(f64, f64)> =
                if Self::INEXACT { None } else { Some((Self::MIN as f64, Self::MAX as f64)) };

            #[inline(always)]
            fn to_cast(self) -> Cast {
                Cast::$kind(self.into())
            }

            #[inline(always)]
            fn narrow(value: Cast) -> Self {
                match value {
                    Cast::Signed(value) => value as Self,
                    Cast::Unsigned(value) => value as Self,
                    Cast::Real(re) | Cast::Complex(Complex { re, .. }) => re as Self,
                }
            }
        }
    )*)*};
}

primitive_elements! {
    Signed: i8, i16, i32, i64;
    Unsigned: u8, u16, u32, u64;
    Real: f32, f64;
}

impl Element for Bool {
    #[inline(always)]
    fn to_cast(self) -> Cast {
        Cast::Unsigned(self.get().into())
    }

    #[inline(always)]
    fn narrow(value: Cast) -> Self {
        Self::from(match value {
            Cast::Signed(value) => value != 0,
            Cast::Unsigned(value) => value != 0,
            Cast::Real(value) => value != 0.0,
            Cast::Complex(value) => value.re != 0.0 || value.im != 0.0,
        })
    }
}

impl Element for f16 {
    const INEXACT: bool = true;

    #[inline(always)]
    fn to_cast(self) -> Cast {
        Cast::Real(half_to_single(self).into())
    }

    #[inline(always)]
    fn narrow(value: Cast) -> Self {
        // Rounding to odd first keeps the two roundings from differing from a single one.
        let exact = f64::narrow(value);
        let near = exact as f32;
        let inexact = (f64::from(near) != exact) & near.is_finite();
        let overshot = inexact & (f64::from(near).abs() > exact.abs());
        single_to_half(f32::from_bits((near.to_bits() - u32::from(overshot)) | u32::from(inexact)))
    }
}

macro_rules! complex_elements {
    ($($part:ty),*) => {$(
        impl Element for Complex<$part> {
            const INEXACT: bool = true;

            #[inline(always)]
            fn to_cast(self) -> Cast {
                Cast::Complex(Complex::new(self.re.into(), self.im.into()))
            }

            #[inline(always)]
            fn narrow(value: Cast) -> Self {
                match value {
                    Cast::Complex(value) => Self::new(value.re as $part, value.im as $part),
                    real => Self::new(<$part>::narrow(real), 0.0),
                }
            }
        }
    )*};
}

complex_elements!(f32, f64);
