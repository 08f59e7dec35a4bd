//! Rust's operators on arrays. Each queues its function and returns at once.
//!
//! An operator gives a `Result`, and takes one beside an array, so `((&a + &b) * &c)?` needs one `?`.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use crate::{Array, Complex, IntoOperand, Result};

macro_rules! binary_operators {
    ($($trait:ident $method:ident $function:ident;)*) => {$(
        binary_operators!(@impl $trait $method $function: ['a, R: IntoOperand<'a>] &'a Array, R);
        binary_operators!(@impl $trait $method $function: ['a, R: IntoOperand<'a>] Array, R);
        // One type of each kind, so that a literal on the left needs no suffix.
        binary_operators!(@left $trait $method $function: i64, f64, Complex<f64>, Result<Array>);
    )*};
    (@left $trait:ident $method:ident $function:ident: $($left:ty),*) => {$(
        binary_operators!(@impl $trait $method $function: [] $left, &Array);
        binary_operators!(@impl $trait $method $function: [] $left, Array);
    )*};
    (@impl $trait:ident $method:ident $function:ident: [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Array>;

            #[inline]
            fn $method(self, right: $right) -> Result<Array> {
                super::$function(self, right).submit()
            }
        }
    };
}

binary_operators! {
    Add add add;
    Sub sub subtract;
    Mul mul multiply;
    Div div divide;
    Rem rem remainder;
    BitAnd bitand bitwise_and;
    BitOr bitor bitwise_or;
    BitXor bitxor bitwise_xor;
}

macro_rules! unary_operators {
    ($($trait:ident $method:ident $function:ident for $array:ty;)*) => {$(
        impl $trait for $array {
            type Output = Result<Array>;

            #[inline]
            fn $method(self) -> Result<Array> {
                super::$function(self).submit()
            }
        }
    )*};
}

unary_operators! {
    Neg neg negative for &Array;
    Neg neg negative for Array;
    Not not invert for &Array;
    Not not invert for Array;
}
