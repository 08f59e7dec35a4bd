//! The one error type of every quernel crate.

use std::sync::Arc;

/// The result of a quernel call or command.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or a command failed. Clones share their cause.
// Each variant holds one word at most, so that a `Result` is returned in registers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument was refused.
    #[error("{}: {}", .0.name, .0.cause)]
    Argument(Arc<Refusal>),
    /// Memory could not be had, from the system or within the pool's cap.
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for, or `usize::MAX` if that overflows.
        bytes: usize,
    },
    /// The command was cancelled.
    #[error("the command was cancelled")]
    Cancelled,
    /// One command named overlapping memory twice, and writes it.
    #[error("a command's arguments overlap, and it writes one of them")]
    Aliased,
    /// A host guard holds memory that the call needs.
    #[error("the memory is held by a host guard: drop the guard first")]
    HostBorrowed,
    /// A command's body tried to wait, which could deadlock.
    #[error("a command cannot wait, take a host guard or open a scope: submit the rest instead")]
    WaitInCommand,
    /// The queue is at its limit of pending commands.
    #[error("the queue is at its limit of pending commands")]
    Busy,
    /// The event was unfinished, the memory being written, or the GPU in use, when this process was forked.
    #[error("the work was still pending when this process was forked")]
    Forked,
    /// A write to frozen or read-only memory.
    #[error("the memory is read-only")]
    ReadOnly,
    /// A host guard on memory of the device kind, or a CPU's command on a GPU's such memory.
    #[error("device memory has no host view: copy it instead")]
    DeviceMemory,
    /// The call needs the only handle to an allocation.
    #[error("the allocation has other handles")]
    Shared,
    /// Borrowed memory or a recording queue was used after its scope.
    #[error("the scope that this belongs to has ended")]
    Expired,
    /// A body panicked, with this message.
    #[error("the command panicked: {0}")]
    Panicked(Arc<String>),
    /// A GPU's driver refused a kernel or a transfer, with this message.
    #[error("the GPU failed: {0}")]
    Driver(Arc<String>),
    /// The operating system refused something, such as a new thread.
    #[error(transparent)]
    System(Arc<std::io::Error>),
    /// A body's own error, from [`Error::custom`].
    #[error(transparent)]
    Custom(Arc<Box<dyn std::error::Error + Send + Sync>>),
}

const _: () = assert!(size_of::<Result<()>>() == 2 * size_of::<usize>());

/// Which argument was refused, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The argument's name.
    pub name: &'static str,
    /// The kind of mistake.
    pub fault: Fault,
    /// What was wrong with it.
    pub cause: String,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::System(Arc::new(error))
    }
}

/// The kind of mistake in an [`Error::Argument`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A value that makes no sense here.
    Value,
    /// A shape or length that does not fit.
    Shape,
    /// An axis that the array does not have.
    Axis,
    /// An index or range past the end.
    OutOfRange,
    /// A value of the wrong type, or an element type that the function does not take.
    Type,
    /// An operation that this kind of object does not offer.
    Unsupported,
    /// A result that its integer type cannot hold.
    Overflow,
    /// Weights that sum to zero.
    ZeroDivision,
    /// A name that nothing is registered under.
    Unknown,
}

impl Fault {
    /// Blames the argument `name`: `Fault::Value.of("bandwidth", "must be positive")`.
    #[cold]
    pub fn of(self, name: &'static str, cause: impl Into<String>) -> Error {
        Error::Argument(Arc::new(Refusal { name, fault: self, cause: cause.into() }))
    }
}

impl Error {
    /// Wraps a message or an error of your own, for a body to fail with.
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Custom(Arc::new(error.into()))
    }

    /// The argument and its mistake, if one was refused.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Argument(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// The kind of mistake, if an argument was refused.
    pub fn fault(&self) -> Option<Fault> {
        self.refusal().map(|refusal| refusal.fault)
    }
}
