//! Sizes past 32 bits. They need 9 GB: `cargo test --release --test limits -- --ignored`.

use std::sync::{Mutex, PoisonError};

use quernel::{Array, Queue, Result, Slice, s};

/// Both at once would need the sum of their memory.
static TURN: Mutex<()> = Mutex::new(());

#[test]
#[ignore = "needs 4.3 GB"]
fn an_array_past_2_to_the_32_elements() -> Result<()> {
    const COLUMNS: usize = 1 << 16;
    const LEN: usize = (1 << 32) + COLUMNS;
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut values, len) = (vec![1u8; LEN], LEN as i64);
    (values[LEN - 3], values[LEN - 2]) = (0, 9);
    let x = Array::from_vec(Queue::global()?, values, &[LEN])?;

    assert_eq!(quernel::sum(&x).item::<u64>()?, LEN as u64 + 7);
    assert_eq!(quernel::count_nonzero(&x).item::<i64>()?, len - 1);
    assert_eq!(quernel::argmax(&x).item::<i64>()?, len - 2);
    assert_eq!(quernel::argmin(&x).item::<i64>()?, len - 3);
    let variance = (65.0 - 49.0 / LEN as f64) / LEN as f64;
    assert!((quernel::var(&x).item::<f64>()? / variance - 1.0).abs() < 1e-13);
    assert_eq!(quernel::median(&x).item::<f64>()?, 1.0);
    let counts = quernel::bincount(&x).run()?.to_vec::<i64>()?;
    assert_eq!(counts, [1, len - 2, 0, 0, 0, 0, 0, 0, 0, 1]);
    let (counts, _) = quernel::histogram(&x).bins(2).run()?;
    assert_eq!(counts.to_vec::<i64>()?, [len - 1, 1]);
    assert_eq!(quernel::take(&x, &[len - 2, 0, -3]).run()?.to_vec::<u8>()?, [9, 1, 0]);

    let sums = quernel::sum(x.reshape(&[-1, COLUMNS as isize])).axis(0).run()?;
    assert_eq!(sums.to_vec::<u64>()?[COLUMNS - 3..], [65_536, 65_545, 65_537]);
    let ends = x.slice(s![..-1])?.slice(s![Slice::step(-(1 << 32))])?;
    assert_eq!(ends.to_vec::<u8>()?, [9, 1]);
    Ok(())
}

#[test]
#[ignore = "needs 8.7 GB"]
fn results_past_2_to_the_31_elements() -> Result<()> {
    const SIDE: usize = 46_400;
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let queue = Queue::global()?;

    let bytes = Vec::from_iter((0..SIDE).map(|i| (i % 101) as u8));
    let column = Array::from_vec(queue, bytes.clone(), &[SIDE, 1])?;
    let sums = quernel::add(&column, column.transpose()).run()?;
    assert!(sums.len() > 1 << 31);
    for (row, a) in sums.usm::<u8>()?.host_read()?.chunks(SIDE).zip(&bytes) {
        assert!(row.iter().zip(&bytes).fold(true, |all, (&sum, b)| all & (sum == a + b)));
    }
    drop(sums);

    let places = Vec::from_iter((0..SIDE).map(|i| i as f32));
    let points = Array::from_vec(queue, places.clone(), &[SIDE, 1])?;
    let distances = quernel::cdist(&points, &points).metric("cityblock").run()?;
    assert_eq!(distances.shape(), [SIDE, SIDE]);
    for (row, a) in distances.usm::<f32>()?.host_read()?.chunks(SIDE).zip(&places) {
        assert!(row.iter().zip(&places).fold(true, |all, (&d, b)| all & (d == (a - b).abs())));
    }
    Ok(())
}
