//! Run-time element types, and NumPy's rules for mixing them.

use std::fmt;
use std::str::FromStr;

use bytemuck::NoUninit;
use half::f16;
use num_complex::Complex;
use quernel_kernels::{Bool, Element};

use crate::{Error, Fault, Result};

/// The family that a [`DType`] belongs to. A later kind can stand in for an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// True or false.
    Bool,
    /// Unsigned integers.
    Unsigned,
    /// Signed integers.
    Signed,
    /// Real floating point.
    Float,
    /// Complex floating point.
    Complex,
}

/// A Rust type that an [`Array`](crate::Array) can hold.
pub trait Scalar: NoUninit + Send + Sync + sealed::Sealed {
    /// Its run-time tag.
    const DTYPE: DType;
    /// How it lies in memory: itself, except that `bool` is stored as [`Bool`].
    type Stored: Element + Scalar + From<Self> + Into<Self>;
}

mod sealed {
    pub trait Sealed {}
}

// `$d` is a literal `$`, which the inner macro needs.
macro_rules! dtypes {
    ($d:tt $($tag:ident $name:literal $kind:ident $ty:ty as $path:ty,)*) => {
        /// The element type of an array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum DType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $tag,)*
        }

        impl DType {
            /// Every element type, narrowest first.
            pub const ALL: &[Self] = &[$(Self::$tag),*];

            /// NumPy's name for it.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$tag => $name,)* }
            }

            /// Its family.
            #[inline]
            pub const fn kind(self) -> Kind {
                match self { $(Self::$tag => Kind::$kind,)* }
            }

            /// The bytes in one element.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$tag => size_of::<$ty>(),)* }
            }
        }

        $(
            impl sealed::Sealed for $ty {}

            impl Scalar for $ty {
                const DTYPE: DType = DType::$tag;
                type Stored = Self;
            }
        )*

        /// Evaluates `$body` with `$T` naming the Rust type of `$dtype`.
        macro_rules! with_dtype {
            ($d dtype:expr, $d T:ident => $d body:expr) => {
                match $d dtype {
                    $($crate::DType::$tag => {
                        type $d T = $path;
                        $d body
                    })*
                }
            };
        }
        pub(crate) use with_dtype;
    };
}

dtypes! { $
    Bool "bool" Bool Bool as quernel_kernels::Bool,
    U8 "uint8" Unsigned u8 as u8,
    I8 "int8" Signed i8 as i8,
    U16 "uint16" Unsigned u16 as u16,
    I16 "int16" Signed i16 as i16,
    U32 "uint32" Unsigned u32 as u32,
    I32 "int32" Signed i32 as i32,
    U64 "uint64" Unsigned u64 as u64,
    I64 "int64" Signed i64 as i64,
    F16 "float16" Float f16 as half::f16,
    F32 "float32" Float f32 as f32,
    F64 "float64" Float f64 as f64,
    C64 "complex64" Complex Complex<f32> as num_complex::Complex<f32>,
    C128 "complex128" Complex Complex<f64> as num_complex::Complex<f64>,
}

impl sealed::Sealed for bool {}

impl Scalar for bool {
    const DTYPE: DType = DType::Bool;
    type Stored = Bool;
}

impl DType {
    /// Whether this is a signed or unsigned integer type.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether this is a real or complex floating-point type.
    #[inline]
    pub const fn is_inexact(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Complex)
    }

    /// Whether this is a complex type.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// The type of a complex type's parts. Any other type is its own.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The alignment that elements need, in bytes.
    #[inline]
    pub const fn align(self) -> usize {
        self.real().size()
    }

    /// Whether NumPy calls the conversion to `other` safe.
    pub fn fits(self, other: Self) -> bool {
        let (size, room) = (self.real().size(), other.real().size());
        match (self.kind(), other.kind()) {
            (Kind::Bool, _) => true,
            (from, to) if from > to => false,
            (Kind::Unsigned, Kind::Signed) => size < room,
            (Kind::Unsigned | Kind::Signed, Kind::Float | Kind::Complex) => {
                size < room || room == 8
            }
            _ => size <= room,
        }
    }

    /// The narrowest type that both fit, as `numpy.promote_types`.
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let common = Self::ALL.iter().find(|&&wide| self.fits(wide) && other.fits(wide));
        common.copied().unwrap_or(Self::C128)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or_else(|| {
            Fault::Type.of("dtype", format!("{name:?} is not one of {}", listed(Self::ALL)))
        })
    }
}

/// "a, b, c", for the errors that say what exists.
pub(crate) fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
