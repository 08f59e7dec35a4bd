//! What each elementwise function makes of one element of each input.

use std::hash::{Hash, Hasher};

use cubecl::prelude::*;
use quernel_kernels::map::Op;

use crate::Item;
use crate::number::{
    Real, Wide, arithmetic, bits_of, comparable, convert, extended, is_finite, is_nan, is_negative,
    magnitude, negated, nonzero, real_of, work_in,
};
use crate::pair::float::{by_type, two_to};

/// An elementwise function, and the types that it sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Formula {
    /// `None` picks the first input where the third is true, and the second elsewhere.
    pub op: Option<Op>,
    /// What each input is converted to. The first two differ only for `i64` against `u64`.
    pub items: [Item; 3],
    pub strict: bool,
}

impl Hash for Formula {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.op.map(|op| op as u8), self.items, self.strict).hash(state);
    }
}

impl Formula {
    pub fn result(self) -> Item {
        if self.op.is_some_and(Op::is_predicate) { Item::Bool } else { self.items[0] }
    }

    /// Whether its code is so long that a unit should have one copy of it.
    pub fn is_long(self) -> bool {
        use Op::*;
        let is_emulated =
            !self.strict && matches!(self.op, Some(Divide | Sqrt | Exp | Log | Power));
        self.items[0].is_float()
            && (is_emulated || matches!(self.op, Some(FloorDivide | Remainder)))
    }
}

#[cube]
pub(super) fn evaluate(a: u64, b: u64, c: u64, #[comptime] formula: Formula) -> u64 {
    let item = formula.items[0];
    let op = formula.op.unwrap_or(Op::Positive);
    if formula.op.is_none() {
        select(c != 0, a, b)
    } else if op == Op::Positive {
        a
    } else if op.is_predicate() {
        u64::cast_from(predicate(a, b, op, item, formula.items[1]))
    } else if op == Op::Minimum || op == Op::Maximum {
        extreme(a, b, op == Op::Maximum, item)
    } else if op == Op::Clip {
        extreme(extreme(a, b, true, item), c, false, item)
    } else if item.is_float() {
        let working = item.working();
        work_in(working);
        let x = convert(a, item, working, formula.strict);
        let y = convert(b, item, working, formula.strict);
        convert(real(x, y, op, working, formula.strict), working, item, formula.strict)
    } else if item == Item::Bool {
        // Adding is "or".
        if op == Op::Invert { a ^ 1 } else { min(whole(a, b, op, item), 1u64) }
    } else {
        whole(a, b, op, item) & item.mask()
    }
}

#[cube]
fn predicate(
    a: u64,
    b: u64,
    #[comptime] op: Op,
    #[comptime] first: Item,
    #[comptime] second: Item,
) -> bool {
    let ordered = !is_nan(a, first) && !is_nan(b, second);
    let mut less = comparable(a, first) < comparable(b, second);
    let mut equal = comparable(a, first) == comparable(b, second);
    if first != second {
        less = is_negative(a, first) || (!is_negative(b, second) && a < b);
        equal = a == b && !is_negative(a, first) && !is_negative(b, second);
    }
    match op {
        Op::IsNan => is_nan(a, first),
        Op::IsInf => !is_finite(a, first) && !is_nan(a, first),
        Op::IsFinite => is_finite(a, first),
        Op::Equal => ordered && equal,
        Op::NotEqual => !(ordered && equal),
        Op::Less => ordered && less,
        Op::LessEqual => ordered && (less || equal),
        Op::Greater => ordered && !(less || equal),
        _ => ordered && !less,
    }
}

/// The lesser or greater, or NaN if either is.
#[cube]
fn extreme(a: u64, b: u64, #[comptime] greater: bool, #[comptime] item: Item) -> u64 {
    let op = comptime![if greater { Op::GreaterEqual } else { Op::LessEqual }];
    select(predicate(a, b, op, item, item) || is_nan(a, item), a, b)
}

#[cube]
fn real(
    a: u64,
    b: u64,
    #[comptime] op: Op,
    #[comptime] item: Item,
    #[comptime] strict: bool,
) -> u64 {
    match op {
        Op::Negative => a ^ item.sign(),
        Op::Abs => magnitude(a, item),
        Op::Square => arithmetic(a, a, Op::Multiply, item, strict),
        Op::FloorDivide | Op::Remainder => real_division(a, b, op == Op::FloorDivide, item, strict),
        _ => arithmetic(a, b, op, item, strict),
    }
}

/// The floor of the quotient, or else what it leaves, which has the divisor's sign.
#[cube]
fn real_division(
    a: u64,
    b: u64,
    #[comptime] floor: bool,
    #[comptime] item: Item,
    #[comptime] strict: bool,
) -> u64 {
    let precision = item.fraction_bits() + 1;
    let left = Wide::modulo(Wide::of(a, item), Wide::of(b, item), precision).rounded(item);
    let overshot = nonzero(left, item) && is_negative(left ^ b, item);
    if floor {
        let near = arithmetic(a, b, Op::Divide, item, strict);
        // Rounding lifted the quotient to a whole number if its fraction is over a half.
        let twice = arithmetic(left, left, Op::Add, item, strict);
        let is_over_half = (magnitude(twice, item) > magnitude(b, item)) != overshot;
        let floored = Real::floor(real_of(near));
        let is_whole = floored >= real_of(near);
        let counts_ones = Real::abs(floored) < two_to(by_type(24, 53));
        let whole = bits_of(floored - Real::cast_from(is_whole && counts_ones && is_over_half));
        let signed = magnitude(whole, item) | ((a ^ b) & item.sign());
        select(
            is_finite(near, item),
            signed,
            select(is_finite(a, item) || !nonzero(b, item), near, left),
        )
    } else {
        let lifted = select(overshot, arithmetic(left, b, Op::Add, item, strict), left);
        magnitude(lifted, item) | (b & item.sign())
    }
}

/// The result may have stray high bits.
#[cube]
fn whole(a: u64, b: u64, #[comptime] op: Op, #[comptime] item: Item) -> u64 {
    match op {
        Op::Negative => negated(a),
        Op::Abs => magnitude(a, item),
        Op::Square => a * a,
        Op::Invert => a ^ u64::MAX,
        Op::Add => a + b,
        Op::Subtract => a - b,
        Op::Multiply => a * b,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Power => whole_power(a, b),
        _ => whole_division(a, b, op == Op::FloorDivide, item),
    }
}

#[cube]
fn whole_power(a: u64, b: u64) -> u64 {
    let mut result = 1u64;
    let mut square = a;
    let mut rest = b;
    while rest != 0 {
        result *= select((rest & 1) == 1, square, 1u64);
        square *= square;
        rest >>= 1;
    }
    result
}

/// As [`real_division`]. A divisor of 0 gives 0.
#[cube]
fn whole_division(a: u64, b: u64, #[comptime] floor: bool, #[comptime] item: Item) -> u64 {
    let dividend = magnitude(a, item);
    let divisor = max(magnitude(b, item), 1u64);
    let size = if item.size() == 8 {
        dividend / divisor
    } else {
        u64::cast_from(u32::cast_from(dividend) / u32::cast_from(divisor))
    };
    let rounded_up = size + u64::cast_from(size * divisor != dividend);
    let quotient = select(is_negative(a ^ b, item), negated(rounded_up), size);
    let result = if floor { quotient } else { extended(a, item) - quotient * extended(b, item) };
    select(b == 0, 0u64, result)
}
