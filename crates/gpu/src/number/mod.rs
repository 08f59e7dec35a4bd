//! Elements of every type, held as their bits in the low end of a `u64`.
//!
//! Vulkan lets a driver flush subnormals, reorder sums, assume that nothing is NaN, and round
//! divisions and functions loosely. Whatever must be exact is therefore done on bits, and the
//! floating-point unit is used where it is known to be right. `strict` says that it always is.

mod conversion;
mod powers;
mod real;
mod wide;

pub(crate) use conversion::{convert, nonzero};
use cubecl::prelude::*;
pub(crate) use real::{Real, arithmetic, bits_of, opaque, real_of, two_sum, work_in};
pub(crate) use wide::{Wide, full_product};

use crate::Item;

impl Item {
    pub(crate) fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The float type that it is computed in.
    pub(crate) fn working(self) -> Self {
        if matches!(self, Self::F16 | Self::F32) { Self::F32 } else { Self::F64 }
    }

    /// Every bit that an element has.
    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The sign bit, or zero for a type with none.
    pub(crate) fn sign(self) -> u64 {
        u64::from(self.is_float() || self.is_signed_integer()) << (self.bits() - 1)
    }

    /// The bits of a float below its exponent.
    pub(crate) fn fraction_bits(self) -> u32 {
        match self {
            Self::F16 => half::f16::MANTISSA_DIGITS - 1,
            Self::F32 => f32::MANTISSA_DIGITS - 1,
            _ => f64::MANTISSA_DIGITS - 1,
        }
    }

    /// What a float adds to its exponent.
    pub(crate) fn bias(self) -> i32 {
        (self.infinity() >> (self.fraction_bits() + 1)) as i32
    }

    /// The bits of the normal float `2^exponent`.
    pub(crate) fn power_of_two(self, exponent: i32) -> u64 {
        ((self.bias() + exponent) as u64) << self.fraction_bits()
    }

    pub(crate) fn infinity(self) -> u64 {
        (self.mask() >> 1) >> self.fraction_bits() << self.fraction_bits()
    }

    pub(crate) fn nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction_bits() - 1)
    }
}

/// `bits`, even if they are a constant. CUDA reinterprets through a reference.
#[cube]
#[allow(clippy::identity_op)]
fn variable(bits: u64) -> u64 {
    bits | 0
}

/// Whether the sign bit is set.
#[cube]
pub(crate) fn is_negative(bits: u64, #[comptime] item: Item) -> bool {
    (bits & item.sign()) != 0
}

/// The bits of a float's absolute value, or an integer's absolute value as an unsigned one.
#[cube]
pub(crate) fn magnitude(bits: u64, #[comptime] item: Item) -> u64 {
    if item.is_float() {
        bits & (item.mask() >> 1)
    } else {
        select(is_negative(bits, item), negated(bits) & item.mask(), bits)
    }
}

/// Two's complement, which is undefined for a signed type in CUDA C.
#[cube]
pub(crate) fn negated(bits: u64) -> u64 {
    (bits ^ u64::MAX) + 1
}

/// An integer, with its sign extended to 64 bits.
#[cube]
pub(crate) fn extended(bits: u64, #[comptime] item: Item) -> u64 {
    (bits ^ item.sign()) - item.sign()
}

#[cube]
pub(crate) fn is_nan(bits: u64, #[comptime] item: Item) -> bool {
    if item.is_float() { magnitude(bits, item) > item.infinity() } else { false.runtime() }
}

#[cube]
pub(crate) fn is_finite(bits: u64, #[comptime] item: Item) -> bool {
    if item.is_float() { magnitude(bits, item) < item.infinity() } else { true.runtime() }
}

/// An unsigned number of the element's width, in the order of the elements. -0 comes before 0, and
/// NaN at either end.
#[cube]
pub(crate) fn key_of(bits: u64, #[comptime] item: Item) -> u64 {
    if item.is_float() {
        bits ^ select(is_negative(bits, item), item.mask(), item.sign())
    } else {
        bits ^ item.sign()
    }
}

/// Undoes [`key_of`].
#[cube]
pub(crate) fn from_key(key: u64, #[comptime] item: Item) -> u64 {
    if item.is_float() {
        key ^ select(is_negative(key, item), item.sign(), item.mask())
    } else {
        key ^ item.sign()
    }
}

/// As [`key_of`], but the two zeros are level.
#[cube]
pub(crate) fn comparable(bits: u64, #[comptime] item: Item) -> u64 {
    key_of(select(nonzero(bits, item), bits, 0u64), item)
}
