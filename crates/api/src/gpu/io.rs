//! What a built-in function's body reads and writes on a GPU.

use std::ops::Index;

use quernel_gpu::{Item, Tensor};
use quernel_kernels::{Cast, Element};

use crate::dtype::with_dtype;
use crate::{DType, Layout, Result};

/// The GPU's name for an element type, if it has that type.
pub(crate) fn item_of(dtype: DType) -> Option<Item> {
    Some(match dtype {
        DType::Bool => Item::Bool,
        DType::U8 => Item::U8,
        DType::I8 => Item::I8,
        DType::U16 => Item::U16,
        DType::I16 => Item::I16,
        DType::U32 => Item::U32,
        DType::I32 => Item::I32,
        DType::U64 => Item::U64,
        DType::I64 => Item::I64,
        DType::F16 => Item::F16,
        DType::F32 => Item::F32,
        DType::F64 => Item::F64,
        DType::C64 | DType::C128 => return None,
    })
}

/// The inputs in the signature's order. Indexing is for those that validation required.
pub(crate) struct Inputs(Vec<Option<Tensor>>);

impl Inputs {
    pub fn new(tensors: Vec<Option<Tensor>>) -> Self {
        Self(tensors)
    }

    /// An optional input.
    pub fn get(&self, position: usize) -> Option<&Tensor> {
        self.0.get(position)?.as_ref()
    }
}

impl Index<usize> for Inputs {
    type Output = Tensor;

    fn index(&self, position: usize) -> &Tensor {
        self.get(position).expect("validation requires this input")
    }
}

/// One result. Its contents are stale, so the body writes every element.
pub(crate) struct Output(Option<Tensor>);

impl Output {
    pub fn new(tensor: Option<Tensor>) -> Self {
        Self(tensor)
    }

    /// Where it goes, which need not be the start of a buffer.
    pub fn tensor(&self) -> &Tensor {
        self.0.as_ref().expect("the body has given this result its shape")
    }

    /// Makes a wholly written tensor, which nothing else holds, a value-shaped result.
    pub fn adopt(&mut self, tensor: Tensor) {
        assert!(self.0.replace(tensor).is_none(), "this result has its shape already");
    }
}

/// An input under a layout that validation made from its own, with the same first element.
pub(crate) fn restrided(input: &Tensor, layout: &Layout) -> Result<Tensor> {
    input.with_layout(Layout::new(layout.shape(), layout.strides(), input.offset())?)
}

/// A real number as an element of `dtype`, in the low bits.
pub(crate) fn bits_of(value: Cast, dtype: DType) -> u64 {
    let mut bytes = [0; size_of::<u64>()];
    with_dtype!(dtype, T => bytes[..dtype.size()].copy_from_slice(bytemuck::bytes_of(&T::narrow(value))));
    u64::from_le_bytes(bytes)
}
