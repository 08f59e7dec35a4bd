//! Looking functions up, and calling them.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use quernel::registry::{self, Entry};
use quernel::{Array, Arrays, Backend, DType, Event, Fault, Queue, Result};

use crate::argument::{Bound, QuernelArg};
use crate::codes::{Coded, QuernelDType};
use crate::device::QuernelDevice;
use crate::event::{QuernelEvent, submit_after};
use crate::pointer::{Handle, borrow, give, list, text};
use crate::queue::QuernelQueue;
use crate::status::{QuernelStatus, c_string};

/// One function for given element types on one backend. It lasts as long as the process.
pub struct QuernelEntry(Entry);

impl Handle for QuernelEntry {}

/// Validates `args`, submits the work to run after `depends`, and gives its event without waiting.
///
/// `entry` is the one that was looked up with this pointer. The inputs must have its element
/// types, and the queue its backend.
pub type QuernelKernel = unsafe extern "C" fn(
    entry: *const QuernelEntry,
    queue: *const QuernelQueue,
    args: *const QuernelArg,
    arg_count: usize,
    depends: *const *mut QuernelEvent,
    depend_count: usize,
    event: *mut *mut QuernelEvent,
) -> QuernelStatus;

/// What a look-up gives. It can be copied and kept, and needs no release.
#[repr(C)]
pub struct QuernelFunction {
    /// The element type of the first result, unless a parameter asks for another.
    pub result_dtype: QuernelDType,
    /// The function pointer.
    pub kernel: QuernelKernel,
    /// Its first argument.
    pub entry: *const QuernelEntry,
}

/// The one handle to an entry. No C program can change the registry, so a key keeps its entry.
fn intern(entry: Entry) -> *const QuernelEntry {
    type Key = (&'static str, Vec<DType>, Backend);
    static HANDLES: Mutex<BTreeMap<Key, AtomicPtr<QuernelEntry>>> = Mutex::new(BTreeMap::new());
    let mut handles = HANDLES.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (entry.signature().name, entry.dtypes(), entry.backend());
    handles.entry(key).or_insert_with(|| QuernelEntry(entry).into_handle().into()).load(Relaxed)
}

/// The name of function number `index`, in alphabetical order, or NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn quernel_function_name(index: usize) -> *const c_char {
    static NAMES: LazyLock<Vec<CString>> =
        LazyLock::new(|| registry::names().into_iter().map(c_string).collect());
    NAMES.get(index).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Finds a function for the device's backend, by its name and the types of its keyed inputs.
///
/// Those are its first one or two inputs, less any that will be left out. An unknown name is
/// `QUERNEL_STATUS_UNKNOWN`, and types that it does not take are `QUERNEL_STATUS_TYPE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_lookup(
    device: *const QuernelDevice,
    name: *const c_char,
    dtypes: *const QuernelDType,
    dtype_count: usize,
    function: Option<&mut MaybeUninit<QuernelFunction>>,
) -> QuernelStatus {
    give("function", function, || {
        // SAFETY: the caller's promise.
        let (device, name, codes) = unsafe {
            (borrow("device", device)?, text("name", name)?, list("dtypes", dtypes, dtype_count)?)
        };
        let dtypes = codes.iter().map(|&code| DType::from_code("dtypes", code));
        let entry =
            registry::lookup(name, &dtypes.collect::<Result<Vec<_>>>()?, device.device.backend())?;
        Ok(QuernelFunction {
            result_dtype: entry.result_dtype().code(),
            kernel,
            entry: intern(entry),
        })
    })
}

unsafe extern "C" fn kernel(
    entry: *const QuernelEntry,
    queue: *const QuernelQueue,
    args: *const QuernelArg,
    arg_count: usize,
    depends: *const *mut QuernelEvent,
    depend_count: usize,
    event: *mut *mut QuernelEvent,
) -> QuernelStatus {
    let submit = |depends: &[Event]| {
        // SAFETY: the caller's promise.
        let (entry, queue) = unsafe { (&borrow("entry", entry)?.0, &borrow("queue", queue)?.0) };
        let backend = queue.device().backend();
        if backend != entry.backend() {
            let cause = format!("it is on {backend}, but the entry is {entry:?}");
            return Err(Fault::Value.of("queue", cause));
        }
        // SAFETY: the caller's promise.
        let bound = unsafe { Bound::new(entry.signature(), args, arg_count) }?;
        call(entry, queue, bound, depends)
    };
    // SAFETY: the caller's promise.
    unsafe { submit_after(depends, depend_count, event, submit) }
}

/// Looks a function up for the types of its arguments and the queue's backend, and calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_submit(
    name: *const c_char,
    queue: *const QuernelQueue,
    args: *const QuernelArg,
    arg_count: usize,
    depends: *const *mut QuernelEvent,
    depend_count: usize,
    event: *mut *mut QuernelEvent,
) -> QuernelStatus {
    let submit = |depends: &[Event]| {
        // SAFETY: the caller's promise.
        let (name, queue) = unsafe { (text("name", name)?, &borrow("queue", queue)?.0) };
        let signature = registry::signature(name)?;
        // SAFETY: the caller's promise.
        let bound = unsafe { Bound::new(signature, args, arg_count) }?;
        let keyed = bound.inputs[..signature.keyed].iter().flatten();
        let dtypes: Vec<_> = keyed.map(Array::dtype).collect();
        if dtypes.is_empty() {
            let cause = format!("{name} needs its arrays, which are {:?}", signature.inputs);
            return Err(Fault::Type.of("args", cause));
        }
        call(&registry::lookup(name, &dtypes, queue.device().backend())?, queue, bound, depends)
    };
    // SAFETY: the caller's promise.
    unsafe { submit_after(depends, depend_count, event, submit) }
}

fn call(entry: &Entry, queue: &Queue, bound: Bound, depends: &[Event]) -> Result<QuernelEvent> {
    let mut arrays = Arrays::new(entry, queue, bound.inputs)?;
    if let Some(out) = &bound.out {
        arrays = arrays.with_out(out)?;
    }
    arrays.submit(entry, &bound.params, depends).map(QuernelEvent::Call)
}
