//! Reading and writing by indices and by masks.

use proptest::prelude::*;
use quernel::{Array, DType, Fault, HostArray, Layout, OutOfBounds, Queue, Slice};
use quernel_tests::elementwise::indexing::{check_indices, check_mask, indexed};
use quernel_tests::{config, device_per_level};

const DTYPES: &[DType] = &[DType::U8, DType::I16, DType::F32, DType::I64, DType::C64, DType::C128];

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn indices_pick_what_the_reference_does(indexed in indexed(DTYPES), seed: u64, few: bool) {
        check_indices(device_per_level(), indexed, seed, few);
    }

    #[test]
    fn a_mask_picks_what_the_reference_does(indexed in indexed(DTYPES), seed: u64, repeated: bool) {
        check_mask(device_per_level(), indexed, seed, repeated);
    }
}

#[test]
fn a_few_columns_are_taken_from_many_rows() -> quernel::Result<()> {
    let values: Vec<i64> = (0..9000).collect();
    for (steps, first) in [([9, 1], 0), ([-9, 1], 8991), ([1, 1000], 0)] {
        let table = || HostArray::strided(&values, Layout::new(&[1000, 9], &steps, first)?);
        for count in [1, 3, 255, 256] {
            let columns: Vec<i64> = (0..count).map(|number| number * 7 % 9).collect();
            let place =
                |row, column| first as i64 + row * steps[0] as i64 + column * steps[1] as i64;
            let row = |row| columns.iter().map(move |&column| place(row, column));
            let taken = quernel::take(table()?, &columns).axis(1).run()?.to_vec::<i64>()?;
            assert_eq!(taken, (0..1000).flat_map(row).collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn an_index_out_of_bounds_is_refused_wrapped_or_clipped() -> quernel::Result<()> {
    let (x, indices) = ([10, 20, 30], [-4, -1, 7]);
    let error = quernel::take(&x, &indices).run().unwrap_err();
    assert_eq!(error.to_string(), "indices: index -4 is out of bounds for size 3");
    let with = |mode| quernel::take(&x, &indices).mode(mode).run()?.to_vec::<i32>();
    assert_eq!(with(OutOfBounds::Wrap)?, [30, 30, 20]);
    assert_eq!(with(OutOfBounds::Clip)?, [10, 10, 30]);
    let fault = |result: quernel::Result<Array>| result.unwrap_err().fault();
    assert_eq!(fault(quernel::take(&x, &[u64::MAX]).run()), Some(Fault::OutOfRange));
    assert_eq!(
        fault(quernel::take(&x[..0], &[0]).mode(OutOfBounds::Wrap).run()),
        Some(Fault::OutOfRange)
    );
    assert_eq!(fault(quernel::take(&x, &[0.0]).run()), Some(Fault::Type));
    assert_eq!(fault(quernel::select_mask(&x, &[true]).run()), Some(Fault::OutOfRange));
    assert_eq!(fault(quernel::ravel_index(&[1], &[3], 3).run()), Some(Fault::OutOfRange));
    assert_eq!(quernel::ravel_index(&[1, 2], -1, 3).run()?.to_vec::<i64>()?, [5, 8]);
    Ok(())
}

#[test]
fn a_value_that_overlaps_its_target_is_read_first() -> quernel::Result<()> {
    let x = Array::copy_of(Queue::global()?, &[0_i64, 1, 2, 3])?;
    quernel::assign_at(&x, &x.slice(&[Slice::step(-1)])?, &x).run()?;
    assert_eq!(x.to_vec::<i64>()?, [3, 2, 1, 0]);
    let too_few = quernel::assign_mask(&x, &[true; 4], &[1, 2]).run();
    assert_eq!(too_few.unwrap_err().fault(), Some(Fault::Shape));
    Ok(())
}

#[test]
fn the_last_value_stays_among_many_repeated_indices() -> quernel::Result<()> {
    let len = 700_001;
    let indices: Vec<i64> =
        (0..30_000).map(|i| (i % 9_000) * 7_919 % len - len * (i % 2)).collect();
    let values: Vec<f64> = (1..=30_000).map(f64::from).collect();
    let mut expected = vec![0.0; len as usize];
    indices
        .iter()
        .zip(&values)
        .for_each(|(i, &value)| expected[i.rem_euclid(len) as usize] = value);
    let target = quernel::Array::copy_of(quernel::Queue::global()?, &vec![0.0; len as usize])?;
    quernel::assign_at(&target, &indices, &values).run()?;
    assert!(target.to_vec::<f64>()? == expected);
    Ok(())
}
