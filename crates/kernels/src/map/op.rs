//! The elementwise functions, and those of their loops that all element types share.

use std::cmp::Ordering;

use bytemuck::Pod;
use quernel_queue::{Cx, Error, Fault, Result};

use super::axes::MAX_INPUTS;
use super::engine::{self, Body, Dest};
use super::sized::with_sized_type;
use super::tile::Tile;
use crate::view::Untyped;
use crate::{Bool, Cast, Element, Source};

/// An elementwise function, which computes what NumPy's of that name does.
///
/// Its inputs have one type, and so has its result, except that a [predicate](Self::is_predicate)
/// gives [`Bool`] and the `Abs` of a complex number is real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    Positive,
    Negative,
    Abs,
    Square,
    Reciprocal,
    Sqrt,
    Exp,
    Log,
    Invert,
    IsNan,
    IsInf,
    IsFinite,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Clip,
}

impl Op {
    /// Whether it compares two inputs.
    pub const fn is_comparison(self) -> bool {
        use Op::*;
        matches!(self, Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual)
    }

    /// Whether it gives booleans, whatever it takes.
    pub const fn is_predicate(self) -> bool {
        self.is_comparison() || matches!(self, Self::IsNan | Self::IsInf | Self::IsFinite)
    }

    /// The comparison that gives the same answer with its inputs exchanged.
    pub const fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessEqual => Self::GreaterEqual,
            Self::Greater => Self::Less,
            Self::GreaterEqual => Self::LessEqual,
            symmetric => symmetric,
        }
    }

    /// As [`Body::effort`], for real floats.
    fn effort(self) -> usize {
        match self {
            Self::Divide | Self::Reciprocal => 1,
            Self::Sqrt | Self::Exp | Self::Log => 4,
            Self::FloorDivide | Self::Remainder => 6,
            Self::Power => 16,
            _ => 0,
        }
    }

    #[cold]
    pub(super) fn undefined(self) -> Error {
        Fault::Type.of("x", format!("{self:?} is not defined for this element type"))
    }
}

/// An element type that [`apply`] computes in.
pub trait Arithmetic: Element {
    #[doc(hidden)]
    fn compute(op: Op, tile: Tile<'_>) -> Result<()>;
}

/// Stores `op` of `inputs`, which broadcast to the shape of `dest`.
#[inline]
pub fn apply<W: Arithmetic>(
    cx: &Cx<'_>,
    op: Op,
    inputs: &[Source<'_, W>],
    dest: Dest<'_>,
) -> Result<()> {
    let Some(first) = inputs.first() else { return run(cx, op, W::compute, &[], dest) };
    let all: [_; MAX_INPUTS] = std::array::from_fn(|i| inputs.get(i).unwrap_or(first).untyped());
    let mut untyped = &all[..inputs.len()];
    let mut op = op;
    if let (Op::Power, [.., exponent]) = (op, inputs)
        && exponent.layout().span().len() == 1
    {
        let mut only = [W::default()];
        exponent.gather(cx.simd(), exponent.layout().offset(), 1, &mut only);
        if let Some(simpler) = simple_power(only[0].to_cast()) {
            op = simpler;
            untyped = &all[..inputs.len() - 1];
        }
    }
    run(cx, op, W::compute, untyped, dest)
}

/// The function that NumPy, too, puts in place of a power with this one exponent.
fn simple_power(exponent: Cast) -> Option<Op> {
    match exponent {
        Cast::Real(2.0) | Cast::Signed(2) | Cast::Unsigned(2) => Some(Op::Square),
        Cast::Real(1.0) => Some(Op::Positive),
        Cast::Real(0.5) => Some(Op::Sqrt),
        Cast::Real(-1.0) => Some(Op::Reciprocal),
        _ => None,
    }
}

fn run(
    cx: &Cx<'_>,
    op: Op,
    compute: fn(Op, Tile<'_>) -> Result<()>,
    inputs: &[&Untyped<'_>],
    dest: Dest<'_>,
) -> Result<()> {
    let plain = |tile: Tile<'_>| compute(op, tile);
    let updating = |tile: Tile<'_>| tile.updating(&plain);
    let body = Body { compute: if dest.is_read { &updating } else { &plain }, effort: op.effort() };
    engine::run(cx, inputs, Some(body), dest)
}

/// Compares `a` with `b` exactly, which no common type of theirs could.
pub fn compare_mixed(
    cx: &Cx<'_>,
    op: Op,
    a: Source<'_, i64>,
    b: Source<'_, u64>,
    dest: Dest<'_>,
) -> Result<()> {
    let holds = |order| match op {
        Op::Equal => Ok(Ordering::is_eq(order)),
        Op::NotEqual => Ok(order.is_ne()),
        Op::Less => Ok(order.is_lt()),
        Op::LessEqual => Ok(order.is_le()),
        Op::Greater => Ok(order.is_gt()),
        Op::GreaterEqual => Ok(order.is_ge()),
        _ => Err(op.undefined()),
    };
    let (below, level, above) =
        (holds(Ordering::Less)?, holds(Ordering::Equal)?, holds(Ordering::Greater)?);
    let compare = move |a: i64, b: u64| {
        let (less, equal) = ((a < 0) | ((a as u64) < b), (a >= 0) & (a as u64 == b));
        Bool::from((less & below) | (equal & level) | (!less & !equal & above))
    };
    let body = |tile: Tile<'_>| {
        tile.binary(compare);
        Ok(())
    };
    engine::run(cx, &[a.untyped(), b.untyped()], Body::light(&body), dest)
}

/// Stores `x` where `condition` holds and `y` elsewhere: NumPy's `where`.
#[inline]
pub fn choose<W: Element>(
    cx: &Cx<'_>,
    condition: Source<'_, Bool>,
    [x, y]: [Source<'_, W>; 2],
    dest: Dest<'_>,
) -> Result<()> {
    engine::run(
        cx,
        &[condition.untyped(), x.untyped(), y.untyped()],
        Body::light(&choose_tile),
        dest,
    )
}

fn choose_tile(tile: Tile<'_>) -> Result<()> {
    fn pick<T>(condition: Bool, x: T, y: T) -> T {
        std::hint::select_unpredictable(condition.get(), x, y)
    }
    with_sized_type!(tile.out.len() / tile.inputs[0].len(), T => tile.ternary(pick::<T>));
    Ok(())
}

/// The functions that need only an order. A value that has no order, even with itself, propagates.
pub(super) fn ordered<T: Pod + PartialOrd>(op: Op, tile: Tile<'_>) -> Result<()> {
    let is_nan = |a: T| a.ne(&a);
    let minimum = |a: T, b: T| if (a <= b) | is_nan(a) { a } else { b };
    let maximum = |a: T, b: T| if (a >= b) | is_nan(a) { a } else { b };
    match op {
        Op::Less => tile.binary(|a: T, b: T| Bool::from(a < b)),
        Op::LessEqual => tile.binary(|a: T, b: T| Bool::from(a <= b)),
        Op::Greater | Op::GreaterEqual => ordered::<T>(op.mirrored(), tile.swapped())?,
        Op::Minimum => tile.binary(minimum),
        Op::Maximum => tile.binary(maximum),
        Op::Clip => tile.ternary(|x, low, high| minimum(maximum(x, low), high)),
        _ => return Err(op.undefined()),
    }
    Ok(())
}

/// `Equal` and `NotEqual`.
pub(super) fn equality<T: Pod + PartialEq>(op: Op, tile: Tile<'_>) {
    let wanted = op == Op::Equal;
    tile.binary(move |a: T, b: T| Bool::from((a == b) == wanted));
}
