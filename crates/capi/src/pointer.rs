//! The pointers that cross the boundary: handles, lists, text, and places for results.

use std::any::TypeId;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use quernel::{Error, Fault, Result};

use crate::status::{QuernelStatus, guard};

/// What a handle points to. The tag comes first, so that it can be read whatever `T` really is.
#[repr(C)]
struct Tagged<T> {
    tag: TypeId,
    value: T,
}

/// A type that C sees only through pointers, and may use from any thread.
pub(crate) trait Handle: Send + Sync + Sized + 'static {
    fn into_handle(self) -> *mut Self {
        Box::into_raw(Box::new(Tagged { tag: TypeId::of::<Self>(), value: self })).cast()
    }
}

pub(crate) fn null(name: &'static str) -> Error {
    Fault::Value.of(name, "it is NULL")
}

/// The value behind a handle.
///
/// # Safety
///
/// `handle` is null, or a handle of any kind that stays unreleased for `'a`.
pub(crate) unsafe fn borrow<'a, T: Handle>(name: &'static str, handle: *const T) -> Result<&'a T> {
    // SAFETY: every live handle points to a `Tagged`, which starts with its tag.
    if *unsafe { handle.cast::<TypeId>().as_ref() }.ok_or_else(|| null(name))? != TypeId::of::<T>()
    {
        return Err(Fault::Type.of(name, "it is a handle of another kind"));
    }
    // SAFETY: the tag says that this is a `Tagged<T>`.
    Ok(unsafe { &(*handle.cast::<Tagged<T>>()).value })
}

/// Frees a handle. Null is left alone, as by `free`.
///
/// # Safety
///
/// `handle` is null, or a live handle of any kind that is not used again if this succeeds.
pub(crate) unsafe fn release<T: Handle>(name: &'static str, handle: *mut T) -> QuernelStatus {
    guard(|| {
        if !handle.is_null() {
            // SAFETY: `borrow` checks that it came from `T::into_handle`, and the caller gives it up.
            unsafe {
                borrow(name, handle)?;
                drop(Box::from_raw(handle.cast::<Tagged<T>>()));
            }
        }
        Ok(())
    })
}

/// The body of a function whose last argument receives a value.
pub(crate) fn give<T>(
    name: &'static str,
    place: Option<&mut MaybeUninit<T>>,
    make: impl FnOnce() -> Result<T>,
) -> QuernelStatus {
    guard(|| {
        let place = place.ok_or_else(|| null(name))?;
        place.write(make()?);
        Ok(())
    })
}

/// The body of a function whose last argument receives a new handle, or null if it fails.
pub(crate) fn create<T: Handle>(
    name: &'static str,
    mut place: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> QuernelStatus {
    if let Some(place) = &mut place {
        place.write(ptr::null_mut());
    }
    give(name, place, || make().map(T::into_handle))
}

/// Refuses what cannot be the address of `len` elements.
pub(crate) fn check_list<T>(name: &'static str, start: *const T, len: usize) -> Result<()> {
    match len.checked_mul(size_of::<T>()).map(isize::try_from) {
        Some(Ok(0)) => Ok(()),
        _ if start.is_null() => Err(null(name)),
        Some(Ok(_)) if start.is_aligned() => Ok(()),
        Some(Ok(_)) => Err(Fault::Value.of(name, "it is not aligned")),
        _ => Err(Fault::Value.of(name, format!("a length of {len} is too large"))),
    }
}

/// A list, which may be null if it is empty.
///
/// # Safety
///
/// `start` is null, or points to `len` elements that do not change during `'a`.
pub(crate) unsafe fn list<'a, T>(
    name: &'static str,
    start: *const T,
    len: usize,
) -> Result<&'a [T]> {
    check_list(name, start, len)?;
    // SAFETY: the caller's promise, and the checks.
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } })
}

/// UTF-8 text.
///
/// # Safety
///
/// `start` is null, or points to a C string that does not change during `'a`.
pub(crate) unsafe fn text<'a>(name: &'static str, start: *const c_char) -> Result<&'a str> {
    if start.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(start) };
    text.to_str().map_err(|_| Fault::Value.of(name, format!("{text:?} is not UTF-8")))
}
