//! The check of any elementwise function against the reference.

use proptest::prelude::*;
use quernel::{Array, DType, Device, Layout, Queue, Result, call, registry};

use super::samples::{Sample, mix, same, values};
use super::{Value, evaluate};
use crate::layouts::layouts;

pub const NAMES: [&str; 33] = [
    "positive",
    "negative",
    "abs",
    "square",
    "sqrt",
    "exp",
    "log",
    "invert",
    "logical_not",
    "isnan",
    "isinf",
    "isfinite",
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "power",
    "minimum",
    "maximum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "logical_and",
    "logical_or",
    "logical_xor",
];

pub fn compute(device: &Device, name: &str, inputs: &[Sample]) -> Array {
    let (queue, names) = (Queue::new(device), registry::signature(name).unwrap().inputs);
    let given = names
        .iter()
        .zip(inputs)
        .fold(call(name), |call, (name, input)| call.input(name, input.host()));
    given.on(&queue).run().unwrap().remove(0)
}

fn is_close(dtype: DType, found: Value, expected: Value) -> bool {
    let (tolerance, tiny, largest) = match dtype {
        DType::F16 => (1e-3, 1e-7, 65_519.0),
        DType::F32 | DType::C64 => (3e-7, 1e-44, f32::MAX.into()),
        DType::F64 => (5e-16, 1e-322, f64::MAX),
        DType::C128 => (1e-12, 1e-300, f64::MAX),
        _ => return found == expected,
    };
    let overflowed = expected.complex().re.abs() > largest
        && found == Value::Real(expected.complex().re * f64::INFINITY);
    let bound = tolerance * expected.complex().norm() + tiny;
    same(found, expected)
        || overflowed
        || (bound.is_finite() && (found.complex() - expected.complex()).norm() <= bound)
}

pub fn agrees(devices: &[Device], name: &str, dtypes: &[DType], layouts: [Layout; 2], seed: u64) {
    let mut inputs: Vec<_> = (dtypes.iter().zip(layouts).zip([seed, seed ^ 0xabcd_0000]))
        .map(|((&dtype, layout), seed)| Sample::new(dtype, layout, seed))
        .collect();
    if name == "power" {
        let exponents = inputs.remove(1).not_negative();
        inputs.push(exponents);
    }
    let results: Vec<_> = devices.iter().map(|device| compute(device, name, &inputs)).collect();
    let (dtype, shape) = (results[0].dtype(), results[0].shape());
    let pairs = inputs[0].values(shape).into_iter().zip(inputs[inputs.len() - 1].values(shape));
    let expected: Vec<_> = pairs.map(|(a, b)| (a, b, evaluate(name, dtype, a, b))).collect();
    for result in &results {
        for (found, &(a, b, expected)) in values(result).into_iter().zip(&expected) {
            let is_right = expected.is_none_or(|expected| is_close(dtype, found, expected));
            assert!(is_right, "{name}{dtypes:?} of {a:?}, {b:?} is {found:?}, not {expected:?}");
        }
    }
}

/// Layouts that broadcast to `shape`, with axes dropped or cut to one element.
pub fn broadcasting(shape: &[usize]) -> impl Strategy<Value = Layout> + use<> {
    let shape = shape.to_vec();
    (prop::collection::vec(0..5, shape.len()), 0..=4 * shape.len()).prop_flat_map(
        move |(cuts, dropped)| {
            let cut = shape.iter().zip(cuts).map(|(&len, cut)| if cut == 0 { 1 } else { len });
            layouts(&cut.skip(dropped.saturating_sub(3 * shape.len())).collect::<Vec<_>>(), true)
        },
    )
}

/// Asserts that `floor_divide` is exact while the `digits` of `dtype` hold every whole number.
pub fn large_quotients_are_floored(queue: &Queue, dtype: DType, digits: u32) -> Result<()> {
    let dividends = (0..4000).map(|i| {
        let whole = (mix(1, i) >> (64 - digits) << (i % 2)) as i64;
        if i % 4 < 2 { whole } else { -whole }
    });
    let dividends: Vec<i64> = dividends.collect();
    let a = Array::from_vec(queue, dividends.clone(), &[4000])?.astype(dtype)?;
    let floors = quernel::floor_divide(&a, 3.75).run()?.astype(DType::I64)?.to_vec::<i64>()?;
    for (a, floor) in dividends.into_iter().zip(floors) {
        assert_eq!(floor, (4 * a).div_euclid(15), "{a}");
    }
    Ok(())
}
