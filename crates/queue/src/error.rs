//! The one error type of every quernel crate.

use std::sync::Arc;

/// The result of a quernel call or command.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or a command failed. Clones share their cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument was refused.
    #[error("{name}: {cause}")]
    Argument {
        /// The argument's name.
        name: &'static str,
        /// The kind of mistake.
        fault: Fault,
        /// What was wrong with it.
        cause: Arc<str>,
    },
    /// Memory could not be had, from the system or within the pool's cap.
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for, or `usize::MAX` if that overflows.
        bytes: usize,
    },
    /// The command was cancelled.
    #[error("the command was cancelled")]
    Cancelled,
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
    pub fn of(self, name: &'static str, cause: impl Into<Arc<str>>) -> Error {
        Error::Argument { name, fault: self, cause: cause.into() }
    }
}

impl Error {
    /// The kind of mistake, if an argument was refused.
    pub fn fault(&self) -> Option<Fault> {
        match self {
            Self::Argument { fault, .. } => Some(*fault),
            _ => None,
        }
    }
}
