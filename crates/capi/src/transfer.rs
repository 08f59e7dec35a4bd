//! The host's way to an array's elements: copies and mappings.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use quernel::{Array, Fault, HostRead, HostWrite, Layout, Queue, Result, Usm, UsmType};

use crate::array::QuernelArray;
use crate::pointer::{Handle, borrow, check_list, create, list, null, release};
use crate::status::{QuernelStatus, guard};

/// Refuses a copy before any part of it is submitted.
fn check_copy(array: &Array, bytes: usize) -> Result<()> {
    // A new queue has nothing to wait for, but fails where waiting is not allowed.
    Queue::new(array.queue().device()).wait()?;
    let (len, dtype) = (array.len(), array.dtype());
    if len.checked_mul(dtype.size()) != Some(bytes) {
        let cause = format!("is {bytes}, but the array has {len} elements of {dtype}");
        return Err(Fault::Shape.of("bytes", cause));
    }
    Ok(())
}

/// Waits for pending writes, and copies the elements out in row-major order.
///
/// `bytes` is the size of `data`, which must be exactly that of the elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_read(
    array: *const QuernelArray,
    data: *mut c_void,
    bytes: usize,
) -> QuernelStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let array = &unsafe { borrow("array", array) }?.0;
        check_copy(array, bytes)?;
        check_list("data", data.cast::<u8>(), bytes)?;
        let dense = array.contiguous()?;
        let (fetched, _guard);
        let from = if dense.usm_type() == UsmType::Device {
            fetched = dense.memory().to_vec()?;
            fetched.as_ptr()
        } else {
            _guard = dense.memory().host_read()?;
            dense.memory().as_ptr().cast_const()
        };
        // SAFETY: a row-major array fills `bytes` from there, the guard keeps writers out, and `data`
        // has room. It may be the very memory that the array wraps, so no reference is held.
        unsafe { ptr::copy(from, data.cast(), bytes) };
        Ok(())
    })
}

/// Copies elements in row-major order into an array, after the commands pending on it, and waits.
///
/// `bytes` is the size of `data`, which must be exactly that of the elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_write(
    array: *const QuernelArray,
    data: *const c_void,
    bytes: usize,
) -> QuernelStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        let array = &unsafe { borrow("array", array) }?.0;
        check_copy(array, bytes)?;
        // SAFETY: the caller's promise.
        let data = unsafe { list("data", data.cast(), bytes) }?;
        let (queue, layout) = (array.queue(), Layout::row_major(array.shape())?);
        let staged = Usm::<u8>::from_slice(queue.device(), data, array.usm_type())?;
        // Bytes can be copied on any device, whatever their element type.
        let event = match array.layout().is_row_major() {
            true => queue.command().copy(&staged, array.memory()),
            false => array.assign(Array::from_bytes(queue, &staged, array.dtype(), &layout)),
        };
        event?.wait()
    })
}

/// The host's hold on an array's memory. Commands that conflict with it are refused meanwhile.
pub enum QuernelMapping {
    Read(HostRead<u8>),
    Write(HostWrite<u8>),
}

impl Handle for QuernelMapping {}

/// Waits for pending commands, and lends an array's memory to the host with no copy.
///
/// `data` receives the address of the element at index 0, and the array's strides lead to the
/// others. It is valid until the mapping is released. Device memory cannot be mapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_array_map(
    array: *const QuernelArray,
    writable: bool,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    mapping: Option<&mut MaybeUninit<*mut QuernelMapping>>,
) -> QuernelStatus {
    create("mapping", mapping, || {
        let data = data.ok_or_else(|| null("data"))?.write(ptr::null_mut());
        // SAFETY: the caller's promise.
        let array = &unsafe { borrow("array", array) }?.0;
        let mut mapping = match writable {
            true => QuernelMapping::Write(array.memory().host_write()?),
            false => QuernelMapping::Read(array.memory().host_read()?),
        };
        let start = match &mut mapping {
            QuernelMapping::Read(bytes) => bytes.as_ptr().cast_mut(),
            QuernelMapping::Write(bytes) => bytes.as_mut_ptr(),
        };
        if !array.is_empty() {
            *data = start.wrapping_add(array.layout().offset() * array.dtype().size()).cast();
        }
        Ok(mapping)
    })
}

/// Ends a mapping, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_mapping_release(mapping: *mut QuernelMapping) -> QuernelStatus {
    // SAFETY: the caller's promise.
    unsafe { release("mapping", mapping) }
}
