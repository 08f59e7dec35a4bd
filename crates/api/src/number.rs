//! Plain numbers, which take their element type from the arrays that they meet.

use std::fmt;

use num_complex::Complex;
use quernel_kernels::{Cast, Element};

use crate::dtype::with_dtype;
use crate::{DType, Fault, Kind, Result};

/// A number with no width of its own, like a Python scalar in NumPy: `float32_array * 2.0` stays `float32`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A real number.
    Float(f64),
    /// A complex number.
    Complex(Complex<f64>),
}

impl Number {
    /// Its element type when it stands alone.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => [DType::I64, DType::U64]
                .into_iter()
                .find(|&dtype| self.fits(dtype))
                .unwrap_or(DType::F64),
            Self::Float(_) => DType::F64,
            Self::Complex(_) => DType::C128,
        }
    }

    /// Its element type beside an array of `other`.
    #[doc(hidden)]
    pub fn dtype_beside(self, other: DType) -> DType {
        match (self, other.kind()) {
            (Self::Int(_), Kind::Bool) => DType::I64,
            (Self::Float(_), kind) if kind < Kind::Float => DType::F64,
            (Self::Complex(_), Kind::Float) => other.promote(DType::C64),
            (Self::Complex(_), kind) if kind < Kind::Float => DType::C128,
            _ => other,
        }
    }

    /// False if `dtype` is an integer type whose range this number is outside.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let whole = match self {
            Self::Int(value) => value,
            Self::Float(value) if value.is_nan() => i128::MAX,
            Self::Float(value) => value as i128,
            _ => 0,
        };
        let bits = 8 * dtype.size();
        match dtype.kind() {
            Kind::Unsigned => (0..1 << bits).contains(&whole),
            Kind::Signed => (-1 << (bits - 1)..1 << (bits - 1)).contains(&whole),
            _ => true,
        }
    }

    /// Refuses to become a `dtype` that cannot hold it, blaming the argument `name`.
    pub(crate) fn check(self, name: &'static str, dtype: DType) -> Result<()> {
        match self {
            Self::Complex(_) if !dtype.is_complex() && dtype != DType::Bool => {
                Err(Fault::Type.of(name, format!("{self} is complex, and {dtype} is not")))
            }
            _ if self.fits(dtype) => Ok(()),
            Self::Float(value) if value.is_nan() => {
                Err(Fault::Value.of(name, format!("{dtype} has no NaN")))
            }
            _ => Err(Fault::Overflow.of(name, format!("{self} is out of bounds for {dtype}"))),
        }
    }

    /// Converts as `as` does.
    pub(crate) fn cast<T: Element>(self) -> T {
        T::narrow(match self {
            Self::Bool(value) => Cast::Unsigned(value.into()),
            Self::Int(value) => (value.try_into().map(Cast::Signed))
                .or_else(|_| value.try_into().map(Cast::Unsigned))
                .unwrap_or(Cast::Real(value as f64)),
            Self::Float(value) => Cast::Real(value),
            Self::Complex(value) => Cast::Complex(value),
        })
    }

    /// The element of `dtype` that `bytes` starts with.
    pub(crate) fn read(dtype: DType, bytes: &[u8]) -> Self {
        match with_dtype!(dtype, T => bytemuck::pod_read_unaligned::<T>(&bytes[..dtype.size()]).to_cast())
        {
            Cast::Unsigned(value) if dtype == DType::Bool => Self::Bool(value != 0),
            Cast::Unsigned(value) => value.into(),
            Cast::Signed(value) => value.into(),
            Cast::Real(value) => value.into(),
            Cast::Complex(value) => value.into(),
        }
    }
}

macro_rules! numbers_from {
    ($($kind:ident($wide:ty): $($ty:ty),*;)*) => {$($(
        impl From<$ty> for Number {
            #[inline]
            fn from(value: $ty) -> Self {
                Self::$kind(value as $wide)
            }
        }
    )*)*};
}

numbers_from! {
    Bool(bool): bool;
    Int(i128): i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize;
    Float(f64): f32, f64;
    Complex(Complex<f64>): Complex<f64>;
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(value) => value.fmt(f),
        }
    }
}
