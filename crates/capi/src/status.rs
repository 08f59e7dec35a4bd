//! Errors and panics as a status and a message.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use quernel::{Error, Fault, Result};

/// How a call ended. Later versions may add causes.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuernelStatus {
    /// It succeeded.
    Ok = 0,
    /// A value that makes no sense here, such as a null pointer.
    Value = 1,
    /// A shape or length that does not fit.
    Shape = 2,
    /// An axis that the array does not have.
    Axis = 3,
    /// An index or range past the end.
    OutOfRange = 4,
    /// An element type, argument or kind of handle that is not taken here, or a missing argument.
    Type = 5,
    /// An operation that this kind of object does not offer, such as mapping device memory.
    Unsupported = 6,
    /// A result that its integer type cannot hold.
    Overflow = 7,
    /// Weights that sum to zero.
    ZeroDivision = 8,
    /// No function or device has this name.
    Unknown = 9,
    /// Memory could not be had.
    OutOfMemory = 10,
    /// The command was cancelled.
    Cancelled = 11,
    /// The queue is at its limit of pending commands.
    Busy = 12,
    /// The memory is mapped.
    Mapped = 13,
    /// A write to read-only memory.
    ReadOnly = 14,
    /// A host task tried to wait, which could deadlock.
    WaitInCommand = 15,
    /// The work was still pending when this process was forked.
    Forked = 16,
    /// A fault in the library, which was contained.
    Panicked = 17,
    /// Any other cause, such as a failed host task or a refusal by the system.
    Failed = 18,
}

impl From<&Error> for QuernelStatus {
    fn from(error: &Error) -> Self {
        match error {
            Error::Argument(refusal) => match refusal.fault {
                Fault::Shape => Self::Shape,
                Fault::Axis => Self::Axis,
                Fault::OutOfRange => Self::OutOfRange,
                Fault::Type => Self::Type,
                Fault::Unsupported => Self::Unsupported,
                Fault::Overflow => Self::Overflow,
                Fault::ZeroDivision => Self::ZeroDivision,
                Fault::Unknown => Self::Unknown,
                _ => Self::Value,
            },
            Error::Aliased => Self::Value,
            Error::DeviceMemory => Self::Unsupported,
            Error::OutOfMemory { .. } => Self::OutOfMemory,
            Error::Cancelled => Self::Cancelled,
            Error::Busy => Self::Busy,
            Error::HostBorrowed => Self::Mapped,
            Error::ReadOnly => Self::ReadOnly,
            Error::WaitInCommand => Self::WaitInCommand,
            Error::Forked => Self::Forked,
            Error::Panicked(_) => Self::Panicked,
            _ => Self::Failed,
        }
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// The message of this thread's last failure, or "". It lasts until the thread fails again or ends.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_last_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of an exported function, so that neither an error nor a panic leaves it.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> QuernelStatus {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panicked(&*payload))) {
        Ok(()) => QuernelStatus::Ok,
        Err(error) => report(&error),
    }
}

fn panicked(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    Error::Panicked(
        text.or(payload.downcast_ref().copied()).unwrap_or("no message").to_owned().into(),
    )
}

fn report(error: &Error) -> QuernelStatus {
    // A thread that is exiting may have no storage left, and gets the status alone.
    _ = MESSAGE.try_with(|message| message.replace(c_string(error)));
    error.into()
}

pub(crate) fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        let message = || MESSAGE.with_borrow(|message| message.to_str().unwrap().to_owned());
        assert_eq!(guard(|| panic!("plain")), QuernelStatus::Panicked);
        assert!(message().ends_with("plain"));
        assert_eq!(guard(|| panic!("row {}\0", message().len().min(3))), QuernelStatus::Panicked);
        assert!(message().ends_with("row 3\\0"));
    }
}
