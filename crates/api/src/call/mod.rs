//! The one road from a call to an event.
//!
//! An [`Invocation`] collects arguments and looks up the entry. A submitted call hands
//! [`Arrays`] to the entry's function pointer. A built-in then validates through a [`Request`] and
//! gives it the body to run. For a blocking call of a built-in, the [`Callee`] makes that request
//! itself, so that the same validation and body read borrowed memory in place.

mod arrays;
mod builder;
mod callee;
mod invocation;
mod io;
mod operand;
mod out;
mod request;
mod results;
mod sparse;

pub use arrays::{Arrays, Submitted};
pub use builder::{Call, Results, call};
pub use callee::{Callee, Waiter};
pub(crate) use invocation::check_device;
pub use invocation::{Invocation, Vacancy};
pub(crate) use io::Inputs;
pub use io::{Input, Output};
pub use operand::{IntoOperand, Operand};
pub use out::Out;
pub(crate) use request::{Argument, Request, launch};
pub use results::{HostResults, ResultRoom};
pub use sparse::SparseSlots;
pub(crate) use sparse::{SparseArgument, not_dense, take_apart};

use crate::{Array, Fault, Result};

/// Ends a built-in's body with `$launch` if the request is for a GPU, once it has been validated.
macro_rules! on_gpu {
    ($request:ident, $launch:expr) => {
        #[cfg(feature = "gpu")]
        if $request.is_on_gpu() {
            return $launch;
        }
    };
}
pub(crate) use on_gpu;

/// The results of an entry that should have made `N`.
pub(crate) fn exactly<const N: usize>(arrays: Vec<Array>) -> Result<[Array; N]> {
    let made = arrays.len();
    arrays
        .try_into()
        .map_err(|_| Fault::Value.of("function", format!("its entry made {made} results, not {N}")))
}
