//! The C interface of quernel, which `include/quernel.h` declares.
//!
//! It converts arguments and results, and nothing else. Every `unsafe` function here has the same
//! contract: each pointer is null, or else is valid for the use that the function describes. Null
//! pointers and live handles of the wrong kind are refused.

#![allow(unsafe_code)]

mod argument;
mod array;
mod codes;
mod device;
mod event;
mod pointer;
mod queue;
mod registry;
mod status;
mod transfer;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn quernel_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
