//! What a built-in function's body reads and writes once its command runs.

use quernel_queue::backend::Recycle;
use std::any::TypeId;
use std::ops::Index;

use quernel_kernels::{Element, Layout, Source, View, map};

use crate::dtype::with_dtype;
use crate::host_array::{Memory, byte_len, elements, elements_mut, exact_layout};
use crate::{Array, Cx, DType, HostArray, Number, Result, Scalar, Scratch};

/// One input's memory.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The element type.
    pub dtype: DType,
    /// Where the elements lie.
    pub layout: &'a Layout,
    /// Aligned memory that holds them. That of a tracked array is empty until its command runs.
    pub bytes: &'a [u8],
}

impl<'a> From<&'a HostArray<'_>> for Input<'a> {
    #[inline(always)]
    fn from(host: &'a HostArray<'_>) -> Self {
        Self { dtype: host.dtype(), layout: host.layout(), bytes: host.bytes() }
    }
}

impl<'a> Input<'a> {
    /// A tracked array, as validation sees it.
    #[inline(always)]
    pub(super) fn unread(array: &'a Array) -> Self {
        Self { dtype: array.dtype(), layout: array.layout(), bytes: &[] }
    }

    /// The elements as stored. `T` has their size: their own type, or another for the same bits.
    #[inline]
    pub fn view<T: Element>(&self) -> View<'a, T> {
        assert_eq!(size_of::<T>(), self.dtype.size());
        View { data: elements(self.bytes), layout: self.layout }
    }

    /// The same memory under another layout.
    #[inline]
    pub fn with_layout(self, layout: &'a Layout) -> Self {
        Self { layout, ..self }
    }

    /// The element at index 0, of an input that has one.
    pub fn first(&self) -> Number {
        Number::read(self.dtype, &self.bytes[self.layout.offset() * self.dtype.size()..])
    }

    /// The elements, converted to `W` as they are read.
    #[inline]
    pub fn source<W: Element>(&self) -> Source<'a, W> {
        with_dtype!(self.dtype, T => Source::new(self.view::<T>()))
    }
}

/// The inputs in the signature's order. Indexing is for those that validation required.
pub(crate) struct Inputs<'a>(pub(super) &'a [Option<Input<'a>>]);

impl<'a> Inputs<'a> {
    /// An optional input.
    #[inline]
    pub fn get(&self, position: usize) -> Option<&Input<'a>> {
        self.0.get(position)?.as_ref()
    }
}

impl<'a> Index<usize> for Inputs<'a> {
    type Output = Input<'a>;

    #[inline]
    fn index(&self, position: usize) -> &Input<'a> {
        self.get(position).expect("validation requires this input")
    }
}

/// One result's memory. Its contents are stale, so the body writes every element.
#[allow(missing_docs)]
pub enum Output<'a> {
    /// Memory that the call was given, or the room for a small result.
    Lent { dtype: DType, layout: &'a Layout, bytes: &'a mut [u8] },
    /// Memory that the call hands to its caller. It is empty if the body has yet to find its shape.
    Owned(&'a mut HostArray<'static>),
}

impl Output<'_> {
    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self {
            Self::Lent { dtype, .. } => *dtype,
            Self::Owned(host) => host.dtype(),
        }
    }

    /// What the body has written.
    #[inline(always)]
    pub fn written(&self) -> Input<'_> {
        match self {
            Self::Lent { dtype, layout, bytes } => Input { dtype: *dtype, layout, bytes },
            Self::Owned(host) => (&**host).into(),
        }
    }

    /// The memory and its layout. `T` is the element type, or another for the same bits.
    #[inline]
    pub fn parts<T: Element>(&mut self) -> (&mut [T], &Layout) {
        assert_eq!(size_of::<T>(), self.dtype().size());
        let (bytes, layout) = self.untyped();
        (elements_mut(bytes), layout)
    }

    /// The memory as bytes, and its layout.
    #[inline(always)]
    pub fn untyped(&mut self) -> (&mut [u8], &Layout) {
        match self {
            Self::Lent { bytes, layout, .. } => (bytes, layout),
            Self::Owned(host) => host.parts_mut().expect("a result owns its memory"),
        }
    }

    /// The elements in row-major order.
    #[inline]
    pub fn slice<T: Element>(&mut self) -> &mut [T] {
        self.parts().0
    }

    /// Lets `write` fill the result as `W`, through a temporary if it has another type.
    #[inline]
    pub fn write_as<W: Element + Scalar>(
        &mut self,
        cx: &Cx<'_>,
        write: impl FnOnce(&mut [W]) -> Result<()>,
    ) -> Result<()> {
        if with_dtype!(self.dtype(), T => TypeId::of::<T>() == TypeId::of::<W>()) {
            return write(self.slice());
        }
        let layout = self.untyped().1.clone();
        let memory = Memory::Pool(cx.recycled(byte_len(W::DTYPE, layout.len())?)?);
        let mut working = HostArray { dtype: W::DTYPE, layout, memory };
        write(Output::Owned(&mut working).slice())?;
        self.copy_from(cx, (&working).into())
    }

    /// Converts and copies an input of the same shape.
    pub fn copy_from(&mut self, cx: &Cx<'_>, input: Input<'_>) -> Result<()> {
        with_dtype!(self.dtype(), T => {
            let (dest, layout) = self.parts::<T>();
            map::copy(cx, input.source::<T>(), dest, layout)
        })
    }

    /// Gives a value-shaped result its shape and memory.
    pub fn allocate(&mut self, cx: &Cx<'_>, shape: &[usize]) -> Result<&mut Self> {
        let layout = Layout::row_major(shape)?;
        let memory = cx.recycled(byte_len(self.dtype(), layout.len())?)?;
        self.replace(layout, memory);
        Ok(self)
    }

    /// Makes wholly written working memory a value-shaped result, with no copy.
    pub fn adopt<T: Element>(&mut self, memory: Scratch<T>, shape: &[usize]) -> Result<()> {
        assert_eq!(size_of::<T>(), self.dtype().size());
        self.replace(exact_layout(memory.len(), shape)?, memory.into_bytes());
        Ok(())
    }

    fn replace(&mut self, layout: Layout, memory: Scratch<u8>) {
        let Self::Owned(host) = self else { unreachable!("a value-shaped result is owned") };
        (host.layout, host.memory) = (layout, Memory::Pool(memory));
    }
}
