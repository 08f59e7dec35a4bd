//! Untracked arrays in host memory: the borrowed inputs and the results of blocking calls.

use quernel_kernels::{Element, Layout, Slice};

use crate::call::Output;
use crate::dtype::with_dtype;
use crate::{
    DType, Device, Error, Fault, Number, Queue, Result, Scalar, Scratch, Usm, UsmType, backend,
};

/// A strided array that borrows or owns plain memory. No queue tracks it.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let table = quernel::HostArray::new(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
/// let columns = quernel::astype(table.transpose(), quernel::DType::F64).run()?;
/// assert_eq!(columns.to_vec::<f64>()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
/// # Ok(()) }
/// ```
pub struct HostArray<'a> {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) memory: Memory<'a>,
}

pub(crate) enum Memory<'a> {
    Borrowed(&'a [u8]),
    /// Dense elements that need no allocation. Words align every element type.
    Inline([u64; INLINE_WORDS]),
    /// Dense elements, gathered where there is no device to ask for memory.
    #[cfg(any(feature = "ndarray", feature = "sprs"))]
    Words(Box<[u64]>),
    Pool(Scratch<u8>),
}

const INLINE_WORDS: usize = 2;

impl<'a> HostArray<'a> {
    /// Borrows `data` as a row-major array of this shape.
    #[inline(always)]
    pub fn new<T: Scalar>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        let layout = exact_layout(data.len(), shape)?;
        Ok(Self { dtype: T::DTYPE, layout, memory: Memory::Borrowed(bytemuck::cast_slice(data)) })
    }

    /// Borrows `data` as a vector.
    #[inline(always)]
    pub(crate) fn of_slice<T: Scalar>(data: &'a [T]) -> Self {
        let memory = Memory::Borrowed(bytemuck::cast_slice(data));
        Self { dtype: T::DTYPE, memory, layout: Layout::of_slice(data) }
    }

    /// Borrows `data` under any layout that stays within it.
    pub fn strided<T: Scalar>(data: &'a [T], layout: Layout) -> Result<Self> {
        Self::from_bytes(bytemuck::cast_slice(data), T::DTYPE, layout)
    }

    /// Borrows aligned bytes as elements of `dtype`, in the machine's byte order.
    #[inline(always)]
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, layout: Layout) -> Result<Self> {
        let len = check_memory(bytes.as_ptr().addr(), bytes.len(), dtype, &layout)?;
        Ok(Self { dtype, layout, memory: Memory::Borrowed(&bytes[..len]) })
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// Where the elements lie in [`bytes`](Self::bytes).
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The memory that holds the elements.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let dense = || self.layout.len() * self.dtype.size();
        match &self.memory {
            Memory::Borrowed(bytes) => bytes,
            Memory::Inline(words) => &bytemuck::bytes_of(words)[..dense()],
            #[cfg(any(feature = "ndarray", feature = "sprs"))]
            Memory::Words(words) => &bytemuck::cast_slice(words)[..dense()],
            Memory::Pool(bytes) => bytes,
        }
    }

    /// The memory and the layout, if this array owns the memory.
    #[inline(always)]
    pub(crate) fn parts_mut(&mut self) -> Option<(&mut [u8], &Layout)> {
        let dense = || self.layout.len() * self.dtype.size();
        let bytes = match &mut self.memory {
            Memory::Borrowed(_) => return None,
            Memory::Inline(words) => &mut bytemuck::bytes_of_mut(words)[..dense()],
            #[cfg(any(feature = "ndarray", feature = "sprs"))]
            Memory::Words(words) => &mut bytemuck::cast_slice_mut(words)[..dense()],
            Memory::Pool(bytes) => &mut **bytes,
        };
        Some((bytes, &self.layout))
    }

    /// The elements, if they are of type `T` and row-major.
    pub fn as_slice<T: Scalar<Stored = T> + Element>(&self) -> Result<&[T]> {
        check_dense::<T>(self.dtype, &self.layout)?;
        Ok(&elements(self.bytes())[self.layout.span()])
    }

    /// The only element. It may be read as any type that it [fits](DType::fits).
    #[inline(always)]
    pub fn item<T: Scalar>(&self) -> Result<T> {
        item_of(self.dtype, &self.layout, self.bytes())
    }

    /// The part that `slices` picks, with no copy.
    pub fn slice(&self, slices: &[Slice]) -> Result<HostArray<'_>> {
        Ok(self.with_layout(self.layout.slice(slices)?))
    }

    /// The axes in reverse order, with no copy.
    pub fn transpose(&self) -> HostArray<'_> {
        self.with_layout(self.layout.transposed())
    }

    /// The same array, borrowed.
    #[inline(always)]
    pub(crate) fn view(&self) -> HostArray<'_> {
        let memory = Memory::Borrowed(self.bytes());
        HostArray { dtype: self.dtype, memory, layout: self.layout.clone() }
    }

    #[inline(always)]
    pub(crate) fn with_layout(&self, layout: Layout) -> HostArray<'_> {
        HostArray { dtype: self.dtype, layout, memory: Memory::Borrowed(self.bytes()) }
    }

    pub(crate) fn to_row_major(&self, device: &Device) -> Result<HostArray<'static>> {
        let mut copy = HostArray::recycled(device, self.dtype, Layout::row_major(self.shape())?)?;
        device.direct(|cx| Output::Owned(&mut copy).copy_from(cx, self.into()))?;
        Ok(copy)
    }

    /// A dense array's elements as tracked memory. Only the type and the layout are of use afterwards.
    #[inline(always)]
    pub(crate) fn take_tracked(&mut self, queue: &Queue, kind: UsmType) -> Result<Usm<u8>> {
        if matches!(self.memory, Memory::Pool(_))
            && !queue.is_gpu()
            && let Memory::Pool(bytes) = std::mem::replace(&mut self.memory, Memory::Borrowed(&[]))
        {
            return Ok(backend::from_scratch(bytes, kind));
        }
        Usm::from_slice(queue.device(), self.bytes(), kind)
    }

    pub(crate) fn number_at(&self, position: usize) -> Number {
        Number::read(self.dtype, &self.bytes()[position * self.dtype.size()..])
    }
}

impl HostArray<'static> {
    /// One number as a 0-d array.
    pub(crate) fn scalar(number: Number, dtype: DType) -> Self {
        let mut words = [0; INLINE_WORDS];
        with_dtype!(dtype, T => bytemuck::cast_slice_mut::<u64, T>(&mut words)[0] = number.cast());
        Self { dtype, layout: Layout::scalar(), memory: Memory::Inline(words) }
    }

    /// A 0-d array that holds zero.
    #[inline(always)]
    pub(crate) fn zero(dtype: DType) -> Self {
        Self { dtype, layout: Layout::scalar(), memory: Memory::Inline([0; INLINE_WORDS]) }
    }

    /// An array of a dense `layout` with stale contents, for a kernel that writes every element.
    #[inline(always)]
    pub(crate) fn recycled(device: &Device, dtype: DType, layout: Layout) -> Result<Self> {
        let memory = match byte_len(dtype, layout.len())? {
            bytes if bytes <= 8 * INLINE_WORDS => Memory::Inline([0; INLINE_WORDS]),
            bytes => Memory::Pool(backend::recycled(device, bytes)?),
        };
        Ok(Self { dtype, layout, memory })
    }

    /// Takes out the layout and the memory, if that is a device's, and leaves no elements.
    #[doc(hidden)]
    #[inline]
    pub fn take_pooled(&mut self) -> Option<(Layout, Scratch<u8>)> {
        let Memory::Pool(_) = self.memory else { return None };
        match std::mem::replace(self, Self::empty(self.dtype)) {
            Self { layout, memory: Memory::Pool(memory), .. } => Some((layout, memory)),
            _ => None,
        }
    }

    /// No elements.
    #[inline]
    pub(crate) fn empty(dtype: DType) -> Self {
        Self {
            dtype,
            layout: Layout::of_slice::<u8>(&[]),
            memory: Memory::Inline([0; INLINE_WORDS]),
        }
    }

    /// A row-major copy of `elements`.
    #[cfg(any(feature = "ndarray", feature = "sprs"))]
    pub(crate) fn collect<T: Scalar>(
        elements: impl Iterator<Item = T>,
        shape: &[usize],
    ) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        let bytes = byte_len(T::DTYPE, layout.len())?;
        let mut words = bytemuck::try_zeroed_vec::<u64>(bytes.div_ceil(8))
            .map_err(|()| Error::OutOfMemory { bytes })?;
        let slots =
            self::elements_mut::<T::Stored>(&mut bytemuck::cast_slice_mut(&mut words)[..bytes]);
        slots.iter_mut().zip(elements).for_each(|(slot, element)| *slot = element.into());
        Ok(Self { dtype: T::DTYPE, layout, memory: Memory::Words(words.into()) })
    }
}

/// The only element that `bytes` holds under `layout`.
#[inline(always)]
pub(crate) fn item_of<T: Scalar>(dtype: DType, layout: &Layout, bytes: &[u8]) -> Result<T> {
    check_item::<T>(dtype, layout)?;
    Ok(match dtype == T::DTYPE {
        true => elements::<T::Stored>(bytes)[layout.offset()],
        false => Number::read(dtype, &bytes[layout.offset() * dtype.size()..]).cast(),
    }
    .into())
}

/// Checked bytes as elements. Empty memory may have any address.
#[inline]
pub(crate) fn elements<T: Element>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// As [`elements`], for writing.
#[inline]
pub(crate) fn elements_mut<T: Element>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

/// The bytes in a dense array.
#[inline]
pub(crate) fn byte_len(dtype: DType, len: usize) -> Result<usize> {
    match len.checked_mul(dtype.size()) {
        Some(bytes) => Ok(bytes),
        None => Err(Error::OutOfMemory { bytes: usize::MAX }),
    }
}

/// The row-major layout of `shape`, which must hold exactly `len` elements.
#[inline(always)]
pub(crate) fn exact_layout(len: usize, shape: &[usize]) -> Result<Layout> {
    let count = Layout::count(shape)?;
    if count != len {
        let cause = format!("{shape:?} takes {count} elements, and there are {len}");
        return Err(Fault::Shape.of("shape", cause));
    }
    Layout::row_major(shape)
}

/// Checks that `len` bytes at `address` can hold the array, and returns how many it needs.
#[inline(always)]
pub(crate) fn check_memory(
    address: usize,
    len: usize,
    dtype: DType,
    layout: &Layout,
) -> Result<usize> {
    let needed = layout.span().end.saturating_mul(dtype.size());
    if needed > len {
        return Err(Fault::OutOfRange.of("layout", format!("it reaches byte {needed} of {len}")));
    }
    if needed > 0 && address & (dtype.align() - 1) != 0 {
        return Err(Fault::Value.of("data", format!("it is not aligned for {dtype}")));
    }
    Ok(needed)
}

pub(crate) fn check_dtype<T: Scalar>(dtype: DType) -> Result<()> {
    if dtype != T::DTYPE {
        return Err(Fault::Type.of("array", format!("it holds {dtype}, not {}", T::DTYPE)));
    }
    Ok(())
}

pub(crate) fn check_dense<T: Scalar>(dtype: DType, layout: &Layout) -> Result<()> {
    check_dtype::<T>(dtype)?;
    if !layout.is_row_major() {
        return Err(Fault::Unsupported.of("array", "it is not dense and row-major: copy it first"));
    }
    Ok(())
}

#[inline]
pub(crate) fn check_fits<T: Scalar>(dtype: DType) -> Result<()> {
    if dtype != T::DTYPE && !dtype.fits(T::DTYPE) {
        return Err(Fault::Type
            .of("array", format!("its {dtype} elements do not fit {}: use astype", T::DTYPE)));
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn check_item<T: Scalar>(dtype: DType, layout: &Layout) -> Result<()> {
    if layout.len() != 1 {
        return Err(
            Fault::Shape.of("array", format!("shape {:?} is not one element", layout.shape()))
        );
    }
    check_fits::<T>(dtype)
}
