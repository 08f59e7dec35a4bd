use quernel::{Array, Complex, DType, Error, Fault, UsmType, f16};

use crate::{blame, counting, queue};

#[test]
fn every_dtype_and_kind_of_memory_is_filled_and_read_back() {
    for (&dtype, kind) in
        DType::ALL.iter().zip([UsmType::Host, UsmType::Shared, UsmType::Device].into_iter().cycle())
    {
        let (zeros, ones) = (
            Array::zeros((queue(), kind), &[3, 5], dtype).unwrap(),
            Array::ones((queue(), kind), &[7], dtype).unwrap(),
        );
        assert_eq!((ones.dtype(), ones.usm_type(), zeros.usm_type()), (dtype, kind, kind));
        assert_eq!(zeros.to_vec::<Complex<f64>>().unwrap(), [Complex::ZERO; 15]);
        assert_eq!(ones.to_vec::<Complex<f64>>().unwrap(), [Complex::ONE; 7]);
        assert_eq!(matches!(ones.host_view(), Err(Error::DeviceMemory)), kind == UsmType::Device);
    }
}

#[test]
fn ranges_are_exact() {
    let big = 1i64 << 62;
    let arange = |start: i64, stop: i64, step: i64| {
        Array::arange(queue(), start, stop, step, DType::I64).unwrap().to_vec::<i64>().unwrap()
    };
    assert_eq!(arange(big, big + 5, 2), [big, big + 2, big + 4]);
    assert_eq!(arange(3, -3, -2), [3, 1, -1]);
    assert_eq!((arange(3, 3, -1), arange(3, 0, 1)), (vec![], vec![]));
    assert_eq!(arange(0, 200_000, 1), (0..200_000).collect::<Vec<_>>());
    assert_eq!(
        Array::arange(queue(), 0, 1, 0.25, DType::F32).unwrap().to_vec::<f32>().unwrap(),
        [0.0, 0.25, 0.5, 0.75]
    );

    let linspace = |start, stop, num, end| {
        Array::linspace(queue(), start, stop, num, end, DType::F64)
            .unwrap()
            .to_vec::<f64>()
            .unwrap()
    };
    assert_eq!(linspace(0.0, 0.7, 8, true)[7], 0.7);
    assert_eq!(linspace(0.0, 1.0, 4, false), [0.0, 0.25, 0.5, 0.75]);
    assert_eq!((linspace(2.0, 3.0, 1, true), linspace(2.0, 3.0, 0, true)), (vec![2.0], vec![]));
    assert_eq!(linspace(-f64::MAX, f64::MAX, 3, true), [-f64::MAX, 0.0, f64::MAX]);
}

#[test]
fn impossible_arrays_are_refused() {
    assert_eq!(blame(Array::from_vec(queue(), vec![1u8; 5], &[2, 3])), ("shape", Fault::Shape));
    assert_eq!(
        blame(Array::zeros(queue(), &[1 << 40, 1 << 40], DType::U8)),
        ("shape", Fault::Shape)
    );
    assert_eq!(blame(Array::zeros(queue(), &[1; 65], DType::U8)), ("shape", Fault::Shape));
    assert!(matches!(
        Array::zeros(queue(), &[1 << 61], DType::C128),
        Err(Error::OutOfMemory { .. })
    ));
    let huge = Array::ones(queue(), &[1 << 55], DType::F64);
    assert!(matches!(huge.and_then(|array| array.wait()), Err(Error::OutOfMemory { .. })));
    assert_eq!(blame(Array::full(queue(), &[2], 300, DType::U8)), ("value", Fault::Overflow));
    assert_eq!(blame(Array::arange(queue(), 0, 5, 0, DType::I64)), ("step", Fault::ZeroDivision));
    assert_eq!(blame(Array::arange(queue(), 0, f64::NAN, 1, DType::F64)), ("stop", Fault::Value));
    assert_eq!(blame(counting(&[2]).to_vec::<i32>()), ("array", Fault::Type));
    assert_eq!(blame(counting(&[2]).item::<i64>()), ("array", Fault::Shape));
}

#[test]
fn a_vec_goes_in_and_out_with_no_copy() {
    let (numbers, flags) = (vec![1.5f32; 1000], vec![true; 1000]);
    let addresses = (numbers.as_ptr(), flags.as_ptr());
    let numbers = Array::from_vec(queue(), numbers, &[10, 100]).unwrap().into_vec::<f32>().unwrap();
    let flags = Array::from_vec(queue(), flags, &[1000]).unwrap().into_vec::<bool>().unwrap();
    assert_eq!((numbers.as_ptr(), flags.as_ptr()), addresses);
}

#[test]
fn half_precision_is_rounded_once() {
    // Through the nearest f32 this would land on the tie, and then round down to even.
    let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    let rounded: f16 = quernel::astype(just_over_a_tie, DType::F16).item().unwrap();
    assert_eq!(rounded.to_f64(), 1.0 + 2f64.powi(-10));
}

#[test]
fn a_frozen_array_is_read_but_not_written() {
    let frozen = counting(&[4]).freeze().unwrap();
    assert_eq!(frozen.astype(DType::F32).unwrap().to_vec::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(blame(frozen.assign(1)), ("out", Fault::Value));
}
