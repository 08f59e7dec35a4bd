//! Arrays: new ones, the caller's memory, and views.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use quernel::{Array, DType, Fault, Layout, Result, Usm, UsmType};

use crate::codes::{Coded, QuernelDType, QuernelUsmType};
use crate::pointer::{Handle, borrow, check_list, create, give, list, null, release};
use crate::queue::{Context, QuernelQueue};
use crate::status::{QuernelStatus, guard};

/// An N-d array with any strides, in memory that queues track.
pub struct QuernelArray(pub(crate) Array);

impl Handle for QuernelArray {}

/// What an array is. The lists are valid until its handle is released.
#[repr(C)]
pub struct QuernelArrayInfo {
    /// The element type.
    pub dtype: QuernelDType,
    /// The kind of its memory.
    pub usm_type: QuernelUsmType,
    /// The number of axes.
    pub ndim: usize,
    /// The length of each axis.
    pub shape: *const usize,
    /// The step along each axis, in elements.
    pub strides: *const isize,
    /// The number of elements.
    pub len: usize,
}

/// The layout whose lowest position is 0. It is row-major if `strides` is null.
///
/// # Safety
///
/// `shape` and `strides` are each null, or point to `ndim` elements.
unsafe fn layout(ndim: usize, shape: *const usize, strides: *const isize) -> Result<Layout> {
    if ndim > Layout::MAX_DIMS {
        let cause = format!("is {ndim}, and the limit is {}", Layout::MAX_DIMS);
        return Err(Fault::Shape.of("ndim", cause));
    }
    // SAFETY: the caller's promise.
    let shape = unsafe { list("shape", shape, ndim) }?;
    if strides.is_null() {
        return Layout::row_major(shape);
    }
    // SAFETY: the caller's promise.
    Layout::from_strides(shape, unsafe { list("strides", strides, ndim) }?)
}

/// A new row-major array of zeros, in unified shared memory on the queue's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_new(
    queue: *const QuernelQueue,
    dtype: QuernelDType,
    ndim: usize,
    shape: *const usize,
    usm_type: QuernelUsmType,
    array: Option<&mut MaybeUninit<*mut QuernelArray>>,
) -> QuernelStatus {
    create("array", array, || {
        // SAFETY: the caller's promise.
        let (queue, layout) =
            unsafe { (&borrow("queue", queue)?.0, layout(ndim, shape, std::ptr::null())?) };
        let (dtype, usm_type) =
            (DType::from_code("dtype", dtype)?, UsmType::from_code("usm_type", usm_type)?);
        Array::zeros((queue, usm_type), layout.shape(), dtype).map(QuernelArray)
    })
}

/// Memory of the caller's. Fields left at zero give a writable row-major array with no callback.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct QuernelBuffer {
    /// The element at index 0, aligned for its type.
    pub data: *mut c_void,
    /// The element type.
    pub dtype: QuernelDType,
    /// The number of axes.
    pub ndim: usize,
    /// The length of each axis.
    pub shape: *const usize,
    /// The step along each axis in elements, which may be negative or zero. NULL is row-major.
    pub strides: *const isize,
    /// Whether writes are refused.
    pub read_only: bool,
    /// Called once with `context`, on any thread, when no handle or command has the memory any
    /// more, or at once if wrapping fails. It must not throw or wait for a command.
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// What `release` is given.
    pub context: *mut c_void,
}

/// Tells the caller when the library is done with its memory.
struct Loan(Option<unsafe extern "C" fn(*mut c_void)>, Context);

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(release) = self.0 {
            // SAFETY: the promise of whoever filled in the buffer.
            unsafe { release(self.1.pointer()) };
        }
    }
}

/// An array over the caller's memory, with no copy.
///
/// It takes all of the memory from the lowest element to the highest, which must last until every
/// handle to it is released and every command on it has ended. While a command is pending, do not
/// write what it uses or read what it writes. Queues order the commands on one array and its views,
/// but not those on two wrappings of the same memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_wrap(
    queue: *const QuernelQueue,
    buffer: *const QuernelBuffer,
    array: *mut *mut QuernelArray,
) -> QuernelStatus {
    // SAFETY: the caller's promise.
    let (buffer, array) =
        unsafe { (buffer.as_ref().copied(), array.cast::<MaybeUninit<_>>().as_mut()) };
    // The callback may free either argument, so this holds it back until they are done with.
    let loan = buffer.map(|buffer| Arc::new(Loan(buffer.release, Context(buffer.context))));
    create("array", array, || {
        let (buffer, loan) = buffer.zip(loan.clone()).ok_or_else(|| null("buffer"))?;
        // SAFETY: the caller's promise.
        let (queue, layout) = unsafe {
            (&borrow("queue", queue)?.0, layout(buffer.ndim, buffer.shape, buffer.strides)?)
        };
        let (dtype, first) = (DType::from_code("dtype", buffer.dtype)?, buffer.data.cast::<u8>());
        let bytes = layout.span().end.saturating_mul(dtype.size());
        check_list("data", first, bytes)?;
        let start = first.wrapping_sub(layout.offset() * dtype.size());
        // SAFETY: these are the bytes from the lowest element to the highest, which the caller lends.
        // Memory that comes from C is opaque to the compiler, and so counts as initialised.
        let memory = unsafe {
            Usm::from_foreign(start, bytes, buffer.read_only, UsmType::Host, Box::new(loan))
        };
        Array::from_bytes(queue, &memory, dtype, &layout).map(QuernelArray)
    })
}

/// Another array over some of the memory of `array`: a slice, a transpose or a new shape.
///
/// Its first element is `offset` elements from that of `array`. `strides` may be NULL for row-major.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_view(
    array: *const QuernelArray,
    offset: isize,
    ndim: usize,
    shape: *const usize,
    strides: *const isize,
    view: Option<&mut MaybeUninit<*mut QuernelArray>>,
) -> QuernelStatus {
    create("view", view, || {
        // SAFETY: the caller's promise.
        let (array, wanted) =
            unsafe { (&borrow("array", array)?.0, layout(ndim, shape, strides)?) };
        let first = array.layout().offset().checked_add_signed(offset).ok_or_else(|| {
            Fault::OutOfRange.of("offset", format!("{offset} is before the array's memory"))
        })?;
        let layout = Layout::new(wanted.shape(), wanted.strides(), first)?;
        Array::from_bytes(array.queue(), array.memory(), array.dtype(), &layout).map(QuernelArray)
    })
}

/// Describes an array. This never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_info(
    array: *const QuernelArray,
    info: Option<&mut MaybeUninit<QuernelArrayInfo>>,
) -> QuernelStatus {
    give("info", info, || {
        // SAFETY: the caller's promise.
        let array = &unsafe { borrow("array", array) }?.0;
        Ok(QuernelArrayInfo {
            dtype: array.dtype().code(),
            usm_type: array.usm_type().code(),
            ndim: array.ndim(),
            shape: array.shape().as_ptr(),
            strides: array.layout().strides().as_ptr(),
            len: array.len(),
        })
    })
}

/// Waits for the writes to an array that have been submitted so far, and reports why if one failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_wait(array: *const QuernelArray) -> QuernelStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { borrow("array", array) }?.0.wait())
}

/// Releases a handle, which may be NULL. The memory lasts while a view, event or command has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_release(array: *mut QuernelArray) -> QuernelStatus {
    // SAFETY: the caller's promise.
    unsafe { release("array", array) }
}
