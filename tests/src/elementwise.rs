//! Elementwise functions and indexing, one number at a time in the widest type of its kind.

#[allow(missing_docs)]
pub mod checks;
#[allow(missing_docs)]
pub mod indexing;
#[allow(missing_docs)]
pub mod samples;
#[allow(missing_docs)]
pub mod shapes;

use half::f16;
use num_complex::Complex64;
use quernel::{DType, Kind};

/// One element. Booleans are whole numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// An integer.
    Whole(i128),
    /// A real number.
    Real(f64),
    /// A complex number.
    Complex(Complex64),
}

impl Value {
    /// Reads the little-endian element of `dtype` that `bytes` starts with.
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        let bits =
            bytes[..dtype.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let part = |skipped| Self::read(dtype.real(), &bytes[skipped..]).complex().re;
        match dtype {
            DType::Bool => Self::Whole((bits != 0).into()),
            DType::F16 => Self::Real(f16::from_bits(bits as u16).into()),
            DType::F32 => Self::Real(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Real(f64::from_bits(bits as u64)),
            DType::C64 | DType::C128 => {
                Self::Complex(Complex64::new(part(0), part(dtype.size() / 2)))
            }
            _ => Self::Whole(wrapped(bits as i128, dtype)),
        }
    }

    /// This value as a complex number.
    pub fn complex(self) -> Complex64 {
        match self {
            Self::Whole(value) => (value as f64).into(),
            Self::Real(value) => value.into(),
            Self::Complex(value) => value,
        }
    }
}

fn wrapped(value: i128, dtype: DType) -> i128 {
    let spare = 128 - 8 * dtype.size();
    match dtype.kind() {
        Kind::Bool => (value != 0).into(),
        Kind::Signed => value << spare >> spare,
        _ => ((value as u128) << spare >> spare) as i128,
    }
}

/// What the function `name` gives as a `result`. One that has one input ignores `b`.
///
/// Complex inputs are finite. This is `None` where the formulas here have no answer.
pub fn evaluate(name: &str, result: DType, a: Value, b: Value) -> Option<Value> {
    if let Some(truth) = predicate(name, a, b) {
        return Some(Value::Whole(truth.into()));
    }
    match (result.kind(), a, b) {
        (Kind::Complex, ..) => complex(name, a.complex(), b.complex()).map(Value::Complex),
        (Kind::Float, Value::Complex(a), _) => Some(Value::Real(a.norm())),
        (Kind::Float, ..) => Some(Value::Real(real(name, a.complex().re, b.complex().re))),
        (Kind::Bool, Value::Whole(a), _) if name == "invert" => Some(Value::Whole(1 - a)),
        (_, Value::Whole(a), Value::Whole(b)) => {
            Some(Value::Whole(wrapped(whole(name, a, b), result)))
        }
        _ => panic!("{name} gives no {result} for {a:?} and {b:?}"),
    }
}

fn predicate(name: &str, a: Value, b: Value) -> Option<bool> {
    let (x, y) = (a.complex(), b.complex());
    let order = match (a, b) {
        (Value::Whole(a), Value::Whole(b)) => Some(a.cmp(&b)),
        _ => (x.re, x.im).partial_cmp(&(y.re, y.im)),
    };
    let (first, second) = (x != Complex64::ZERO, y != Complex64::ZERO);
    Some(match name {
        "equal" => order.is_some_and(|order| order.is_eq()),
        "not_equal" => order.is_none_or(|order| order.is_ne()),
        "less" => order.is_some_and(|order| order.is_lt()),
        "less_equal" => order.is_some_and(|order| order.is_le()),
        "greater" => order.is_some_and(|order| order.is_gt()),
        "greater_equal" => order.is_some_and(|order| order.is_ge()),
        "isnan" => x.is_nan(),
        "isinf" => x.is_infinite(),
        "isfinite" => x.is_finite(),
        "logical_not" => !first,
        "logical_and" => first && second,
        "logical_or" => first || second,
        "logical_xor" => first != second,
        _ => return None,
    })
}

fn whole(name: &str, a: i128, b: i128) -> i128 {
    let floor = || if b < 0 { (-a).div_euclid(-b) } else { a.div_euclid(b) };
    match name {
        "positive" => a,
        "negative" => -a,
        "abs" => a.abs(),
        "square" => a.wrapping_mul(a),
        "invert" => !a,
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a.wrapping_mul(b),
        "floor_divide" | "remainder" if b == 0 => 0,
        "floor_divide" => floor(),
        "remainder" => a - floor() * b,
        "power" if b == 0 => 1,
        "power" => {
            whole("square", whole(name, a, b / 2), 0).wrapping_mul(if b % 2 == 1 { a } else { 1 })
        }
        "minimum" => a.min(b),
        "maximum" => a.max(b),
        "bitwise_and" => a & b,
        "bitwise_or" => a | b,
        "bitwise_xor" => a ^ b,
        _ => panic!("{name} is not a function of integers"),
    }
}

fn real(name: &str, a: f64, b: f64) -> f64 {
    let left = a % b;
    let across = left != 0.0 && (left < 0.0) != (b < 0.0);
    match name {
        "positive" => a,
        "negative" => -a,
        "abs" => a.abs(),
        "square" => a * a,
        "sqrt" => a.sqrt(),
        "exp" => a.exp(),
        "log" => a.ln(),
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "divide" => a / b,
        "floor_divide" if b == 0.0 => a / b,
        "floor_divide" => ((a - left) / b).round() - f64::from(across),
        "remainder" if across => left + b,
        "remainder" => left,
        "power" => a.powf(b),
        "minimum" | "maximum" if a.is_nan() || b.is_nan() => f64::NAN,
        "minimum" => a.min(b),
        "maximum" => a.max(b),
        _ => panic!("{name} is not a function of real numbers"),
    }
}

fn complex(name: &str, a: Complex64, b: Complex64) -> Option<Complex64> {
    let result = match name {
        _ if !a.is_finite() || !b.is_finite() => return None,
        "positive" => a,
        "negative" => -a,
        "square" => a * a,
        "sqrt" => a.sqrt(),
        "exp" => a.exp(),
        "log" => a.ln(),
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "divide" => a / b,
        // A large exponent magnifies the rounding of the angle without bound.
        "power" if b.norm() > 20.0 => return None,
        "power" => (b * a.ln()).exp(),
        "minimum" | "maximum" => {
            if ((a.re, a.im) < (b.re, b.im)) == (name == "minimum") {
                a
            } else {
                b
            }
        }
        _ => panic!("{name} is not a function of complex numbers"),
    };
    Some(result).filter(|result| result.norm() < 1e30)
}

/// The row-major numbers of the elements that `places` pick along `axes` of `shape`, as one axis.
pub fn picked(shape: &[usize], axes: std::ops::Range<usize>, places: &[usize]) -> Vec<usize> {
    let [before, len, after] = [&shape[..axes.start], &shape[axes.clone()], &shape[axes.end..]]
        .map(|part| part.iter().product());
    let starts =
        (0..before).flat_map(|outer| places.iter().map(move |place| (outer * len + place) * after));
    starts.flat_map(|start: usize| start..start + after).collect()
}
