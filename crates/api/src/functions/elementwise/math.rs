//! Arithmetic, comparisons and logic.

use quernel_kernels::map::{self, Op};

use super::{apply, common_shape, dest, ordered_output};
use crate::call::{Request, on_gpu};
use crate::functions::Builtin;
use crate::registry::Signature;
use crate::{Call, DType, Function, IntoOperand, Kind, Result};

/// Gives the type that a function computes in, from its inputs' common type.
type Rule = fn(DType) -> Option<DType>;

const ANY: Rule = Some;
const TRUTH: Rule = |_| Some(DType::Bool);
const NOT_BOOL: Rule = |dtype| (dtype != DType::Bool).then_some(dtype);
const BITS: Rule = |dtype| (!dtype.is_inexact()).then_some(dtype);
const NUMERIC: Rule = |dtype| Some(if dtype == DType::Bool { DType::I8 } else { dtype });
const REAL: Rule = |dtype| NUMERIC(dtype).filter(|dtype| !dtype.is_complex());
const QUOTIENT: Rule = |dtype| Some(if dtype.is_inexact() { dtype } else { DType::F64 });
const INEXACT: Rule =
    |dtype| Some(if dtype.is_inexact() { dtype } else { dtype.promote(DType::F16) });

fn result_dtype(op: Op, working: DType) -> DType {
    match op {
        Op::Abs => working.real(),
        _ if op.is_predicate() => DType::Bool,
        _ => working,
    }
}

fn run(request: &mut Request<'_>, op: Op, rule: Rule) -> Result<()> {
    let (first, second) = (request.input(0)?.dtype, request.optional(1).map(|input| input.dtype));
    let working = rule(first.promote(second.unwrap_or(first))).expect("the entry has this key");
    let (dtype, shape) = (request.result_dtype(), common_shape(request)?);
    if first == working && first == dtype && request.target_first_input(&shape) {
        on_gpu!(request, crate::gpu::elementwise::apply(request, op, working));
        return request.run(move |cx, inputs, outputs| {
            let second = inputs.get(1).copied();
            apply(cx, op, working, second.as_slice(), dest(&mut outputs[0]).updated())
        });
    }
    ordered_output(request, dtype, &shape)?;
    on_gpu!(request, crate::gpu::elementwise::apply(request, op, working));
    // Only `uint64` beside a signed type promotes from integers to a float, which would round them.
    let mixed = first.is_integer() && second.is_some_and(DType::is_integer) && working.is_inexact();
    request.run(move |cx, inputs, outputs| {
        let dest = dest(&mut outputs[0]);
        match (inputs[0], inputs.get(1).copied()) {
            (x, None) => apply(cx, op, working, &[x], dest),
            (a, Some(b)) if mixed && op.is_comparison() => {
                let signed_first = a.dtype.kind() == Kind::Signed;
                let (op, a, b) = if signed_first { (op, a, b) } else { (op.mirrored(), b, a) };
                map::compare_mixed(cx, op, a.source(), b.source(), dest)
            }
            (a, Some(b)) => apply(cx, op, working, &[a, b], dest),
        }
    })
}

/// Declares a typed function and its entries for each line. The `Function` and `Op` follow the name.
macro_rules! elementwise {
    ($inputs:tt; $($(#[$doc:meta])* $name:ident $builtin:ident $function:ident: $op:ident $rule:ident;)*) => {
        $(elementwise!(@one $inputs $(#[$doc])* $name $builtin $function $op $rule);)*
    };
    (@one [$($input:ident),*] $(#[$doc:meta])* $name:ident $builtin:ident $function:ident $op:ident $rule:ident) => {
        $(#[$doc])*
        pub fn $name<'a>($($input: impl IntoOperand<'a>),*) -> Call<'a> {
            Call::of(Function::$function)$(.input(stringify!($input), $input))*
        }

        pub(crate) const $builtin: Builtin = {
            const INPUTS: &[&str] = &[$(stringify!($input)),*];
            Builtin {
                signature: Signature { name: stringify!($name), inputs: INPUTS, keyed: INPUTS.len(), params: &[] },
                result_dtype: |first, second| {
                    let common = if INPUTS.len() == 2 { first.promote(second?) } else { first };
                    $rule(common).map(|working| result_dtype(Op::$op, working))
                },
                body: |request| run(request, Op::$op, $rule),
            }
        };
    };
}

elementwise! {
    [x];
    /// `+x`: a copy.
    positive POSITIVE Positive: Positive NOT_BOOL;
    /// `-x`. Integers wrap.
    negative NEGATIVE Negative: Negative NOT_BOOL;
    /// The magnitude of `x`, which is real for complex `x`.
    abs ABS Abs: Abs ANY;
    /// `x * x`.
    square SQUARE Square: Square NUMERIC;
    /// The square root of `x`: NaN for a negative real number.
    sqrt SQRT Sqrt: Sqrt INEXACT;
    /// `e` to the power `x`.
    exp EXP Exp: Exp INEXACT;
    /// The natural logarithm of `x`.
    log LOG Log: Log INEXACT;
    /// The bits of `x` flipped, or for booleans its negation.
    invert INVERT Invert: Invert BITS;
    /// Whether `x` is zero.
    logical_not LOGICAL_NOT LogicalNot: Invert TRUTH;
    /// Whether `x` is NaN.
    isnan ISNAN Isnan: IsNan ANY;
    /// Whether `x` is infinite.
    isinf ISINF Isinf: IsInf ANY;
    /// Whether `x` is neither infinite nor NaN.
    isfinite ISFINITE Isfinite: IsFinite ANY;
}

elementwise! {
    [x1, x2];
    /// `x1 + x2`. Integers wrap.
    add ADD Add: Add ANY;
    /// `x1 - x2`. Integers wrap.
    subtract SUBTRACT Subtract: Subtract NOT_BOOL;
    /// `x1 * x2`. Integers wrap.
    multiply MULTIPLY Multiply: Multiply ANY;
    /// `x1 / x2`, which is `float64` for integers.
    divide DIVIDE Divide: Divide QUOTIENT;
    /// `x1 / x2`, rounded down. An integer divided by zero gives zero.
    floor_divide FLOOR_DIVIDE FloorDivide: FloorDivide REAL;
    /// What [`floor_divide`] leaves, which has the sign of `x2`.
    remainder REMAINDER Remainder: Remainder REAL;
    /// `x1` to the power `x2`. For integers, a negative `x2` is an error.
    power POWER Power: Power NUMERIC;
    /// The lesser of `x1` and `x2`, or NaN if either is.
    minimum MINIMUM Minimum: Minimum ANY;
    /// The greater of `x1` and `x2`, or NaN if either is.
    maximum MAXIMUM Maximum: Maximum ANY;
    /// `x1 == x2`.
    equal EQUAL Equal: Equal ANY;
    /// `x1 != x2`.
    not_equal NOT_EQUAL NotEqual: NotEqual ANY;
    /// `x1 < x2`.
    less LESS Less: Less ANY;
    /// `x1 <= x2`.
    less_equal LESS_EQUAL LessEqual: LessEqual ANY;
    /// `x1 > x2`.
    greater GREATER Greater: Greater ANY;
    /// `x1 >= x2`.
    greater_equal GREATER_EQUAL GreaterEqual: GreaterEqual ANY;
    /// `x1 & x2`, for booleans and integers.
    bitwise_and BITWISE_AND BitwiseAnd: And BITS;
    /// `x1 | x2`, for booleans and integers.
    bitwise_or BITWISE_OR BitwiseOr: Or BITS;
    /// `x1 ^ x2`, for booleans and integers.
    bitwise_xor BITWISE_XOR BitwiseXor: Xor BITS;
    /// Whether both are non-zero.
    logical_and LOGICAL_AND LogicalAnd: And TRUTH;
    /// Whether either is non-zero.
    logical_or LOGICAL_OR LogicalOr: Or TRUTH;
    /// Whether exactly one is non-zero.
    logical_xor LOGICAL_XOR LogicalXor: Xor TRUTH;
}
