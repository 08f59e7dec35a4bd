//! Options, result types and shapes, and the errors for bad ones.

use quernel::{Array, Complex, DType, Error, Fault, Queue, Result};

const TABLE: [[f32; 3]; 2] = [[1.0, 2.0, 3.0], [5.0, 8.0, 11.0]];

fn refusal<T>(result: Result<T>) -> (&'static str, Fault) {
    match result.err() {
        Some(Error::Argument(refusal)) => (refusal.name, refusal.fault),
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[test]
fn bad_arguments_are_named() {
    assert_eq!(refusal(quernel::sum(&TABLE).axis(2).run()), ("axis", Fault::Axis));
    assert_eq!(refusal(quernel::sum(&TABLE).axes(&[1, -1]).run()), ("axis", Fault::Value));
    assert_eq!(refusal(quernel::sum(&TABLE).only_where(&[true; 2]).run()), ("where", Fault::Shape));
    assert_eq!(refusal(quernel::sum(&TABLE).only_where(&[1; 3]).run()), ("where", Fault::Type));
    assert_eq!(
        refusal(quernel::max(&TABLE).only_where(&[true; 3]).run()),
        ("initial", Fault::Value)
    );
    assert_eq!(refusal(quernel::max(&[1_u8]).initial(-1).run()), ("initial", Fault::Overflow));
    assert_eq!(refusal(quernel::max(&[Complex::new(1.0, 0.0)]).run()), ("a", Fault::Type));
    assert_eq!(refusal(quernel::nanmean(&TABLE).dtype(DType::I32).run()), ("dtype", Fault::Type));
    assert_eq!(refusal(quernel::var(&TABLE).ddof(f64::NAN).run()), ("ddof", Fault::Value));
    assert_eq!(refusal(quernel::nanargmax(&[f32::NAN]).run()), ("a", Fault::Value));
}

#[test]
fn bad_weights_are_named() {
    assert_eq!(refusal(quernel::average(&TABLE).weights(&[1; 3]).run()), ("weights", Fault::Type));
    assert_eq!(
        refusal(quernel::average(&TABLE).weights(&[1; 3]).axis(0).run()),
        ("weights", Fault::Shape)
    );
    assert_eq!(
        refusal(quernel::average(&TABLE).weights(&[1, -1]).axis(0).run()),
        ("weights", Fault::ZeroDivision)
    );
    assert_eq!(
        refusal(quernel::var(&TABLE).weights(&[0, 0]).axis(0).run()),
        ("weights", Fault::ZeroDivision)
    );
    for bad in [-0.5, f64::NAN, f64::INFINITY] {
        assert_eq!(
            refusal(quernel::var(&TABLE).weights(&[1.0, bad]).axis(0).run()),
            ("weights", Fault::Value)
        );
        assert_eq!(
            refusal(quernel::var(&[f64::NAN, 1.0]).weights(&[1.0, bad]).run()),
            ("weights", Fault::Value)
        );
    }
}

#[test]
fn results_have_numpys_types_and_shapes() -> Result<()> {
    let described = |array: Array| (array.dtype(), array.shape().to_vec());
    assert_eq!(described(quernel::mean(&TABLE).run()?), (DType::F32, vec![]));
    assert_eq!(
        described(quernel::sum(&[[1_u8, 2]]).axis(-1).keepdims(true).run()?),
        (DType::U64, vec![1, 1])
    );
    assert_eq!(described(quernel::std(&[Complex::new(1.0_f32, 2.0)]).run()?), (DType::F32, vec![]));
    assert_eq!(
        described(quernel::average(&TABLE).weights(&[1, 2]).axis(0).run()?),
        (DType::F64, vec![3])
    );
    assert_eq!(
        described(quernel::var(&TABLE).axes(&[]).dtype(DType::F64).run()?),
        (DType::F64, vec![2, 3])
    );
    Ok(())
}

#[test]
fn a_wider_result_type_is_as_accurate_as_it_looks() -> Result<()> {
    let values = [16_777_216.0_f32, 1.0, 0.125].repeat(100);
    assert_eq!(quernel::sum(&values).dtype(DType::F64).item::<f64>()?, 1_677_721_712.5);
    assert_eq!(quernel::sum(&[1.9, 2.9]).dtype(DType::I32).item::<i32>()?, 3);
    assert!(quernel::sum(&[1, -1]).dtype(DType::Bool).item::<bool>()?);
    Ok(())
}

#[test]
fn variance_can_be_about_a_given_mean() -> Result<()> {
    let variances = quernel::var(&TABLE).axis(1).input("mean", &[[0.0], [8.0]]).run()?;
    assert_eq!(variances.to_vec::<f32>()?, [14.0 / 3.0, 6.0]);
    Ok(())
}

#[test]
fn a_complex_sum_can_start_from_a_complex_value() -> Result<()> {
    let start = Complex::new(1.0, -2.0);
    assert_eq!(
        quernel::sum(&[Complex::new(3.0, 4.0)]).initial(start).item::<Complex<f64>>()?,
        Complex::new(4.0, 2.0)
    );
    let real = quernel::sum(&[3.0, 4.0]).dtype(DType::C128).initial(start);
    assert_eq!(real.item::<Complex<f64>>()?, Complex::new(8.0, -2.0));
    Ok(())
}

#[test]
fn queued_calls_write_into_out() -> Result<()> {
    let queue = Queue::global()?;
    let (table, out) = (Array::copy_of(queue, &TABLE)?, Array::zeros(queue, &[3], DType::F64)?);
    quernel::max(&table).axis(0).out(&out).submit()?;
    assert_eq!(out.to_vec::<f64>()?, [5.0, 8.0, 11.0]);
    Ok(())
}

#[test]
fn describe_can_leave_out_nan() -> Result<()> {
    let found = quernel::describe(&[1.0, f64::NAN, 5.0]).skip_nan(true).ddof(1).run()?;
    assert_eq!(found.count.item::<i64>()?, 2);
    let rest =
        [found.mean, found.var, found.min, found.max].map(|result| result.item::<f64>().unwrap());
    assert_eq!(rest, [3.0, 8.0, 1.0, 5.0]);
    Ok(())
}

#[test]
fn column_major_values_give_column_major_results() -> Result<()> {
    let data: Vec<i32> = (0..24).collect();
    let rows = quernel::HostArray::new(&data, &[4, 3, 2])?;
    let sums = quernel::sum(rows.transpose()).axis(1).run()?;
    assert_eq!(sums.layout().strides(), [1, 2]);
    assert_eq!(sums.to_vec::<i64>()?, [6, 24, 42, 60, 9, 27, 45, 63]);
    Ok(())
}

#[test]
fn out_changes_no_bit_of_a_column_major_result() -> Result<()> {
    let data: Vec<f64> = (0..3000).map(|i| f64::from(i).sin()).collect();
    let rows = quernel::HostArray::new(&data, &[5, 200, 3])?;
    let want = quernel::var(rows.transpose()).axis(1).run()?.to_vec::<f64>()?;
    for waits in [true, false] {
        let out = quernel::astype(&[[0.0; 5]; 3], DType::F64).run()?;
        let call = quernel::var(rows.transpose()).axis(1).out(&out);
        if waits { call.run() } else { call.submit() }?;
        assert_eq!(out.to_vec::<f64>()?, want);
    }
    Ok(())
}
