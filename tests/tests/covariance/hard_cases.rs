use quernel::{Array, Call, Covariance, DType, Fault, HostArray, Queue, corrcoef, cov};

fn values<F>(call: Call<'_, F>) -> Vec<f64> {
    call.run().unwrap().to_vec().unwrap()
}

#[test]
fn a_large_offset_loses_nothing() {
    let x: Vec<f64> = (0..1000).map(|at| 1e9 + f64::from(at % 4)).collect();
    assert!((values(cov(&x).ddof(0))[0] - 1.25).abs() < 1e-15);
    assert_eq!(values(cov(&[1_i64 << 62, (1 << 62) + 1]).ddof(0)), [0.25]);
    assert_eq!(values(cov(&[i64::MIN, i64::MAX]).ddof(0)), [2_f64.powi(126)]);
    assert_eq!(values(cov(&[u64::MAX, u64::MAX - 2]).ddof(0)), [1.0]);
}

#[test]
fn correlations_survive_covariances_that_do_not() {
    let rows = [[-1e308, 1e308, 0.0], [5e-324, -5e-324, 0.0]];
    let got = values(corrcoef(&rows));
    assert!(got.iter().zip([1.0, -1.0, -1.0, 1.0]).all(|(got, want)| (got - want).abs() < 1e-15));
    let got = values(cov(&rows));
    assert_eq!((got[0], got[3]), (f64::INFINITY, 0.0));
    assert!((got[1] / (1e308 * 5e-324) + 1.0).abs() < 1e-15);
}

#[test]
fn repeated_values_do_not_drift_over_many_observations() {
    let x: Vec<f64> = (0..3_000_000).map(|at| if at % 2 == 0 { 0.1 } else { -0.1 }).collect();
    let weights = vec![0.3; x.len()];
    for call in [cov(&x), cov(&x).aweights(&weights)] {
        assert!((values(call.ddof(0))[0] / (0.1 * 0.1) - 1.0).abs() < 1e-13);
    }
}

#[test]
fn one_bad_value_spoils_its_own_variable_alone() {
    for bad in [f64::NAN, f64::INFINITY] {
        for place in (0..70).chain([503, 504, 1099]) {
            let mut rows: Vec<f64> = (0..2200).map(|at| f64::from(at % 2)).collect();
            rows[place] = bad;
            let got = values(cov(HostArray::new(&rows, &[2, 1100])).ddof(0));
            assert!(got[..3].iter().all(|value| value.is_nan()), "{got:?}");
            assert!((got[3] - 0.25).abs() < 1e-15);
        }
    }
}

#[test]
fn shapes_follow_numpy() {
    let shape_of = |shape: &[usize]| {
        let got = cov(Array::ones(Queue::global().unwrap(), shape, DType::F32)).run().unwrap();
        assert_eq!(got.dtype(), DType::F64);
        (got.shape().to_vec(), got.to_vec::<f64>().unwrap().iter().all(|value| value.is_nan()))
    };
    assert_eq!(shape_of(&[5]), (vec![], false));
    assert_eq!(shape_of(&[]), (vec![], true));
    assert_eq!(shape_of(&[0, 2]).0, [0, 0]);
    assert_eq!(shape_of(&[2, 0]), (vec![2, 2], true));
    assert_eq!(shape_of(&[2, 1]), (vec![2, 2], true));
}

#[test]
fn bad_arguments_are_named() {
    let x = [1.0, 2.0, 4.0];
    let refused = |call: Call<'_, _>, fault, text: &str| {
        let error = call.run().unwrap_err();
        assert!(error.fault() == Some(fault) && error.to_string().starts_with(text), "{error}");
    };
    refused(cov(HostArray::new(&x, &[1, 1, 3])), Fault::Shape, "m: has shape");
    refused(cov(&x).y(&[1.0, 2.0]), Fault::Shape, "y: has 2 observations");
    refused(cov(&x).fweights(&[1, 2]), Fault::Shape, "fweights: has shape");
    refused(cov(&x).fweights(&[1.0, 2.5, 1.0]), Fault::Type, "fweights: must be integers, but [1]");
    refused(cov(&x).fweights(&[1, 2, -1]), Fault::Value, "fweights");
    refused(cov(&x).aweights(&[1.0, f64::NAN, 1.0]), Fault::Value, "aweights");
    refused(cov(&x).aweights(&[0, 0, 0]), Fault::ZeroDivision, "aweights");
    refused(cov(&x).param("ddof", 0.5), Fault::Value, "ddof");
    refused(cov(&x).dtype(DType::I32), Fault::Type, "dtype");
}

#[test]
fn an_accumulator_refuses_what_does_not_fit_and_goes_on() {
    let mut running = Covariance::new().rowvar(false);
    assert_eq!(values(running.count()), [0.0]);
    running.update(&[[1.0, 10.0], [3.0, 30.0]]).unwrap();
    assert!(running.update(&[[1.0, 2.0, 3.0]]).is_err());
    assert!(running.update_with(&[[1.0, 2.0]], |call| call.aweights(&[-1.0])).is_err());
    let junk = Array::ones(Queue::global().unwrap(), &[11], DType::F64).unwrap();
    assert!(running.merge_state(&junk).is_err());
    assert_eq!(values(running.count()), [2.0]);
    assert_eq!(values(running.mean()), [2.0, 20.0]);
}
