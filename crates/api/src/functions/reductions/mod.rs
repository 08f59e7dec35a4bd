//! Sums, means, variances, extremes and counts along any axes.

mod accumulator;
pub(super) mod arguments;
mod extremes;
mod options;
mod sums;
mod variances;

pub use accumulator::*;
pub use extremes::*;
pub use sums::*;
pub use variances::*;

/// Declares a typed function and its registry entry, which share a name.
macro_rules! reduction {
    ($(
        $(#[$doc:meta])*
        $name:ident, $variant:ident, $builtin:ident: $options:ty = $inputs:expr, $params:expr, $result:expr, $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<'a>(a: impl $crate::IntoOperand<'a>) -> $crate::Call<'a, $options> {
            $crate::Call::of($crate::Function::$variant).input("a", a)
        }

        pub(crate) const $builtin: $crate::functions::Builtin =
            super::arguments::builtin(stringify!($name), $inputs, $params, $result, $body);
    )*};
}
use reduction;
