//! What can be passed where a function takes an array.

use std::borrow::Cow;

use quernel_kernels::Layout;

use crate::{Array, DType, HostArray, Invocation, Number, Result, Scalar};

/// An array argument.
pub enum Operand<'a> {
    /// Tracked memory on a queue.
    Array(Cow<'a, Array>),
    /// Plain memory. A blocking call reads it in place, and a submitted one copies it first.
    Host(HostArray<'a>),
    /// A plain number, which takes its element type from the other keyed input.
    Number(Number),
}

impl Operand<'_> {
    /// The element type. A number's is the one that it has alone.
    #[inline(always)]
    pub fn dtype(&self) -> DType {
        match self {
            Self::Array(array) => array.dtype(),
            Self::Host(host) => host.dtype(),
            Self::Number(number) => number.dtype(),
        }
    }

    /// Where its elements lie.
    #[inline(always)]
    pub fn layout(&self) -> &Layout {
        static SCALAR: Layout = Layout::scalar();
        match self {
            Self::Array(array) => array.layout(),
            Self::Host(host) => host.layout(),
            Self::Number(_) => &SCALAR,
        }
    }

    /// The array, if it is a tracked one.
    #[inline]
    pub fn array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }
}

/// Anything that a function takes as an array: an [`Array`], a [`HostArray`], a slice, a `Vec`, a
/// fixed-size array or one of rows, a number, an ndarray array, or a `Result` of one of these.
///
/// So is a dense [`Matrix`](crate::Matrix). The distance functions take sparse ones too.
pub trait IntoOperand<'a>: Sized {
    /// Borrows or wraps it.
    fn into_operand(self) -> Result<Operand<'a>>;

    /// Makes it an argument of `call`. A sparse matrix becomes several.
    #[doc(hidden)]
    #[inline]
    fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
        call.set_input(name, self.into_operand()?)
    }
}

impl<'a, T: IntoOperand<'a>> IntoOperand<'a> for Result<T> {
    #[inline]
    fn into_operand(self) -> Result<Operand<'a>> {
        self?.into_operand()
    }

    #[inline]
    fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
        self?.bind(call, name)
    }
}

macro_rules! into_operand {
    ($([$($generics:tt)*] $ty:ty: |$value:ident| $operand:expr;)*) => {$(
        impl<'a, $($generics)*> IntoOperand<'a> for $ty {
            #[inline(always)]
            fn into_operand(self) -> Result<Operand<'a>> {
                let $value = self;
                Ok($operand)
            }

            #[inline(always)]
            fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
                let ($value, vacancy) = (self, call.vacancy(call.input_position(name)?));
                vacancy.fill($operand);
                Ok(())
            }
        }
    )*};
}

into_operand! {
    [] Operand<'a>: |operand| operand;
    [] &'a Array: |array| Operand::Array(Cow::Borrowed(array));
    [] Array: |array| Operand::Array(Cow::Owned(array));
    [] HostArray<'a>: |host| Operand::Host(host);
    [] &'a HostArray<'_>: |host| Operand::Host(host.view());
    [T: Into<Number>] T: |number| Operand::Number(number.into());
    [T: Scalar] &'a [T]: |data| Operand::Host(HostArray::of_slice(data));
    [T: Scalar] &'a Vec<T>: |data| Operand::Host(HostArray::of_slice(data));
    [T: Scalar, const N: usize] &'a [T; N]: |data| Operand::Host(HostArray::of_slice(data));
    [T: Scalar, const N: usize] &'a [[T; N]]: |rows| Operand::Host(HostArray::new(rows.as_flattened(), &[rows.len(), N])?);
    [T: Scalar, const N: usize] &'a Vec<[T; N]>: |rows| rows.as_slice().into_operand()?;
    [T: Scalar, const N: usize, const M: usize] &'a [[T; N]; M]: |rows| rows.as_slice().into_operand()?;
}
