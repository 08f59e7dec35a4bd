//! One implementation of one function, for given element types on one backend.

use std::fmt;

use crate::call::Request;
use crate::dtype::listed;
use crate::{Arrays, Backend, DType, Event, Params, Queue, Result};

/// What every entry points to. It validates its arguments, asks `arrays` for its results, submits
/// its work after `depends`, and returns the event of the last command without waiting.
pub type KernelFn =
    fn(queue: &Queue, arrays: &mut Arrays, params: &Params, depends: &[Event]) -> Result<Event>;

/// The names that a function is called with.
#[derive(Debug, PartialEq, Eq)]
pub struct Signature {
    /// The function's name.
    pub name: &'static str,
    /// Its array arguments, optional ones too.
    pub inputs: &'static [&'static str],
    /// How many of the first inputs, 1 or 2, choose the entry by their element types.
    pub keyed: usize,
    /// Its other arguments.
    pub params: &'static [&'static str],
}

/// The element types that choose an entry: those of the keyed inputs that are given.
pub(super) type Key = (DType, Option<DType>);

/// A function pointer, the element types that it takes and the one that it gives.
#[derive(Clone, Copy)]
pub struct Entry {
    pub(super) signature: &'static Signature,
    pub(super) key: Key,
    pub(super) backend: Backend,
    pub(super) result: DType,
    pub(super) kernel: KernelFn,
    /// A built-in's own code, which a blocking call can run on borrowed data.
    pub(crate) body: Option<fn(&mut Request<'_>) -> Result<()>>,
}

impl Entry {
    /// A CPU entry for inputs of type `first`, and of type `second` if two are keyed.
    pub fn new(
        signature: &'static Signature,
        first: DType,
        second: Option<DType>,
        result: DType,
        kernel: KernelFn,
    ) -> Self {
        Self { signature, key: (first, second), backend: Backend::Cpu, result, kernel, body: None }
    }

    /// The same entry for another kind of device.
    #[must_use]
    pub fn on(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// The same key and result type with another function pointer.
    #[must_use]
    pub fn with_kernel(self, kernel: KernelFn) -> Self {
        Self { kernel, body: None, ..self }
    }

    /// The function's name and arguments.
    pub fn signature(&self) -> &'static Signature {
        self.signature
    }

    /// The element types of the keyed inputs.
    pub fn dtypes(&self) -> Vec<DType> {
        std::iter::once(self.key.0).chain(self.key.1).collect()
    }

    /// The kind of device that it runs on.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The element type of the first result, unless a parameter asks for another.
    pub fn result_dtype(&self) -> DType {
        self.result
    }

    /// The function pointer.
    pub fn kernel(&self) -> KernelFn {
        self.kernel
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}({}) -> {} on {}",
            self.signature.name,
            listed(self.dtypes()),
            self.result,
            self.backend
        )
    }
}
