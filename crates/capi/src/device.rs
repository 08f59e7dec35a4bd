//! Devices.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use quernel::Device;

use crate::pointer::{Handle, borrow, create, give, release, text};
use crate::status::{QuernelStatus, c_string};

/// Hardware that runs commands, with its workers and its pool of memory.
pub struct QuernelDevice {
    pub(crate) device: Device,
    name: CString,
    backend: CString,
}

impl Handle for QuernelDevice {}

impl From<Device> for QuernelDevice {
    fn from(device: Device) -> Self {
        Self { name: c_string(device.info().name), backend: c_string(device.backend()), device }
    }
}

/// What a device is. The text is valid until its handle is released.
#[repr(C)]
pub struct QuernelDeviceInfo {
    /// What the hardware calls itself.
    pub name: *const c_char,
    /// The kind of hardware, such as "cpu".
    pub backend: *const c_char,
    /// The number of workers.
    pub threads: usize,
}

/// The device that `filter` names: a backend, a number or both, as in "cpu", "gpu:1" or "0".
///
/// Counting up from "0" until the status is `QUERNEL_STATUS_UNKNOWN` lists every device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_device_select(
    filter: *const c_char,
    device: Option<&mut MaybeUninit<*mut QuernelDevice>>,
) -> QuernelStatus {
    // SAFETY: the caller's promise.
    create("device", device, || Ok(Device::select(unsafe { text("filter", filter) }?)?.into()))
}

/// A CPU device with `threads` workers of its own.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_device_new_cpu(
    threads: usize,
    device: Option<&mut MaybeUninit<*mut QuernelDevice>>,
) -> QuernelStatus {
    create("device", device, || Ok(Device::builder().threads(threads).build()?.into()))
}

/// Describes a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_device_info(
    device: *const QuernelDevice,
    info: Option<&mut MaybeUninit<QuernelDeviceInfo>>,
) -> QuernelStatus {
    give("info", info, || {
        // SAFETY: the caller's promise.
        let QuernelDevice { device, name, backend } = unsafe { borrow("device", device) }?;
        let (name, backend) = (name.as_ptr(), backend.as_ptr());
        Ok(QuernelDeviceInfo { name, backend, threads: device.threads() })
    })
}

/// Releases a handle, which may be NULL. The device lasts while its queues and arrays do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_device_release(device: *mut QuernelDevice) -> QuernelStatus {
    // SAFETY: the caller's promise.
    unsafe { release("device", device) }
}
