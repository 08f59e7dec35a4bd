//! The numbers that stand for Rust's enums. C can pass any value, so they are plain integers.

use quernel::{DType, Fault, Priority, Result, UsmType};

/// An element type: one of the `QUERNEL_DTYPE_` constants.
pub type QuernelDType = u32;
/// One byte, which is true unless it is zero.
pub const QUERNEL_DTYPE_BOOL: QuernelDType = 1;
pub const QUERNEL_DTYPE_U8: QuernelDType = 2;
pub const QUERNEL_DTYPE_I8: QuernelDType = 3;
pub const QUERNEL_DTYPE_U16: QuernelDType = 4;
pub const QUERNEL_DTYPE_I16: QuernelDType = 5;
pub const QUERNEL_DTYPE_U32: QuernelDType = 6;
pub const QUERNEL_DTYPE_I32: QuernelDType = 7;
pub const QUERNEL_DTYPE_U64: QuernelDType = 8;
pub const QUERNEL_DTYPE_I64: QuernelDType = 9;
pub const QUERNEL_DTYPE_F16: QuernelDType = 10;
pub const QUERNEL_DTYPE_F32: QuernelDType = 11;
pub const QUERNEL_DTYPE_F64: QuernelDType = 12;
/// Two floats: the real part, then the imaginary one.
pub const QUERNEL_DTYPE_C64: QuernelDType = 13;
/// Two doubles.
pub const QUERNEL_DTYPE_C128: QuernelDType = 14;

/// A kind of unified shared memory: one of the `QUERNEL_USM_` constants.
pub type QuernelUsmType = u32;
/// Memory for both the host and commands.
pub const QUERNEL_USM_SHARED: QuernelUsmType = 0;
/// The host's memory, which commands can reach.
pub const QUERNEL_USM_HOST: QuernelUsmType = 1;
/// Memory for commands alone, which can be copied but not mapped.
pub const QUERNEL_USM_DEVICE: QuernelUsmType = 2;

/// How urgent a queue's commands are: one of the `QUERNEL_PRIORITY_` constants.
pub type QuernelPriority = u32;
pub const QUERNEL_PRIORITY_NORMAL: QuernelPriority = 0;
pub const QUERNEL_PRIORITY_LOW: QuernelPriority = 1;
pub const QUERNEL_PRIORITY_HIGH: QuernelPriority = 2;

/// An enum that has a number in C.
pub(crate) trait Coded: Copy + PartialEq + 'static {
    fn codes() -> &'static [(u32, Self)];

    fn from_code(name: &'static str, code: u32) -> Result<Self> {
        let found = Self::codes().iter().find(|&&(known, _)| known == code);
        found
            .map(|&(_, value)| value)
            .ok_or_else(|| Fault::Value.of(name, format!("{code} is not one of its constants")))
    }

    fn code(self) -> u32 {
        Self::codes().iter().find(|&&(_, known)| known == self).expect("each has a code").0
    }
}

impl Coded for DType {
    fn codes() -> &'static [(u32, Self)] {
        // The length makes a new element type an error here, until it has a code.
        const CODES: [(u32, DType); DType::ALL.len()] = [
            (QUERNEL_DTYPE_BOOL, DType::Bool),
            (QUERNEL_DTYPE_U8, DType::U8),
            (QUERNEL_DTYPE_I8, DType::I8),
            (QUERNEL_DTYPE_U16, DType::U16),
            (QUERNEL_DTYPE_I16, DType::I16),
            (QUERNEL_DTYPE_U32, DType::U32),
            (QUERNEL_DTYPE_I32, DType::I32),
            (QUERNEL_DTYPE_U64, DType::U64),
            (QUERNEL_DTYPE_I64, DType::I64),
            (QUERNEL_DTYPE_F16, DType::F16),
            (QUERNEL_DTYPE_F32, DType::F32),
            (QUERNEL_DTYPE_F64, DType::F64),
            (QUERNEL_DTYPE_C64, DType::C64),
            (QUERNEL_DTYPE_C128, DType::C128),
        ];
        &CODES
    }
}

impl Coded for UsmType {
    fn codes() -> &'static [(u32, Self)] {
        &[
            (QUERNEL_USM_SHARED, Self::Shared),
            (QUERNEL_USM_HOST, Self::Host),
            (QUERNEL_USM_DEVICE, Self::Device),
        ]
    }
}

impl Coded for Priority {
    fn codes() -> &'static [(u32, Self)] {
        &[
            (QUERNEL_PRIORITY_NORMAL, Self::Normal),
            (QUERNEL_PRIORITY_LOW, Self::Low),
            (QUERNEL_PRIORITY_HIGH, Self::High),
        ]
    }
}

/// The bytes in one element, or 0 if `dtype` is not an element type.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_dtype_size(dtype: QuernelDType) -> usize {
    DType::from_code("dtype", dtype).map_or(0, DType::size)
}
