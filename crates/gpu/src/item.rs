//! The element types of tensors.

use cubecl::ir::{ElemType, FloatKind, IntKind, StorageType, UIntKind};

/// The element type of a [`Tensor`](crate::Tensor).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Item {
    /// One byte, which is true unless it is zero.
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
}

impl Item {
    /// The bytes in one element.
    pub fn size(self) -> usize {
        self.storage().size()
    }

    /// Whether it is floating point.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// CubeCL's name for how it lies in memory. WGSL has no integers narrower than 32 bits.
    pub fn storage(self) -> StorageType {
        StorageType::Scalar(match self {
            Self::Bool | Self::U8 => ElemType::UInt(UIntKind::U8),
            Self::I8 => ElemType::Int(IntKind::I8),
            Self::U16 => ElemType::UInt(UIntKind::U16),
            Self::I16 => ElemType::Int(IntKind::I16),
            Self::U32 => ElemType::UInt(UIntKind::U32),
            Self::I32 => ElemType::Int(IntKind::I32),
            Self::U64 => ElemType::UInt(UIntKind::U64),
            Self::I64 => ElemType::Int(IntKind::I64),
            Self::F16 => ElemType::Float(FloatKind::F16),
            Self::F32 => ElemType::Float(FloatKind::F32),
            Self::F64 => ElemType::Float(FloatKind::F64),
        })
    }
}
