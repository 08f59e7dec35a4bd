//! Calls of the built-in functions, each checked against a plain loop.

use std::f64::consts::TAU;

use quernel::{Array, Format, Matrix, Queue, Result, Slice, s};

use crate::dice::Dice;
use crate::server::{POINTS, Server, WIDTH};

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs().max(1.0), "{found} != {expected}");
}

pub fn rows(dice: &mut Dice, bits: usize) -> Vec<[f64; WIDTH]> {
    let count = dice.size(bits);
    dice.values(count * WIDTH).as_chunks().0.to_vec()
}

/// The squared distances from `row` to each of the server's points.
fn squares<'a>(server: &'a Server, row: &'a [f64; WIDTH]) -> impl Iterator<Item = f64> + 'a {
    server.points.iter().map(move |point| point.iter().zip(row).map(|(a, b)| (a - b).powi(2)).sum())
}

/// Checks the squared distances from each of `x` to the server's points.
pub fn check_distances(server: &Server, x: &[[f64; WIDTH]], found: &Array) -> Result<()> {
    let (found, expected) = (found.to_vec()?, x.iter().flat_map(|row| squares(server, row)));
    assert_eq!(found.len(), x.len() * POINTS);
    found.into_iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
    Ok(())
}

pub fn statistics(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let len = dice.size(18);
    let mut values = dice.values::<f64>(len);
    let mean = values.iter().sum::<f64>() / len as f64;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / len as f64;
    assert_close(quernel::mean(&values).on(queue).item()?, mean);
    assert_close(quernel::var(&values).on(queue).submit()?.item()?, variance);
    let median = quernel::median(&values).on(queue).item()?;
    let mut ranked = |rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1;
    assert_close(median, (ranked((len - 1) / 2) + ranked(len / 2)) / 2.0);
    Ok(())
}

pub fn column_sums(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (height, width) = (dice.size(11), dice.size(7));
    let values = dice.values::<i32>(height * width);
    let column = |at: usize| values[at..].iter().step_by(width).map(|&x| i64::from(x * x)).sum();
    let expected: Vec<i64> = (0..width).rev().step_by(2).map(column).collect();
    let table = Array::from_vec(queue, values, &[height, width])?;
    let squares = quernel::square(table.slice(s![.., Slice::step(-2)])).submit()?;
    assert_eq!(quernel::sum(&squares).axis(0).submit()?.to_vec::<i64>()?, expected);
    Ok(())
}

pub fn counts(_: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let len = dice.size(18);
    let (values, mut expected) = (dice.values::<u8>(len), [0i64; 100]);
    values.iter().for_each(|&value| expected[usize::from(value)] += 1);
    let counts = quernel::bincount(&values).minlength(100).on(queue).submit()?;
    assert_eq!(counts.to_vec::<i64>()?, expected);
    let (counts, _) = quernel::histogram(&values).bins(100).range(0, 100).on(queue).run()?;
    assert_eq!(counts.to_vec::<i64>()?, expected);
    Ok(())
}

pub fn distances(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let x = rows(dice, 6);
    let found = quernel::cdist(&x, &server.frozen).metric("sqeuclidean").on(queue).submit()?;
    check_distances(server, &x, &found)
}

pub fn sparse_distances(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let mut x = rows(dice, 4);
    x.as_flattened_mut().iter_mut().for_each(|value| *value = (*value - 60.0).max(0.0));
    let sparse = Matrix::copy_of(queue, &x)?.to_sparse(Format::Csr)?;
    let found = quernel::cdist(&sparse, &server.frozen).metric("sqeuclidean").run()?;
    check_distances(server, &x, &found)
}

pub fn neighbours(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (x, k) = (rows(dice, 4), dice.size(5));
    let (_, indices) = server.index.knn(&x, k).on(queue).submit()?;
    let indices = indices.to_vec::<i64>()?;
    assert_eq!(indices.len(), x.len() * k);
    for (row, found) in x.iter().zip(indices.chunks(k)) {
        let mut ranked = Vec::from_iter(squares(server, row).map(|square| square as u64).zip(0..));
        ranked.select_nth_unstable(k).0.sort_unstable();
        assert!(ranked.iter().zip(found).all(|((_, expected), found)| expected == found));
    }
    Ok(())
}

pub fn density(server: &Server, queue: &Queue, dice: &mut Dice) -> Result<()> {
    let (x, bandwidth) = (rows(dice, 4), 5.0 + dice.below(30) as f64);
    let found = quernel::kde(&x, &server.frozen, bandwidth).log(true).on(queue).submit()?;
    let (found, variance) = (found.to_vec()?, bandwidth * bandwidth);
    assert_eq!(found.len(), x.len());
    for (row, found) in x.iter().zip(found) {
        let sum: f64 = squares(server, row).map(|square| (-0.5 * square / variance).exp()).sum();
        let volume = (TAU * variance).powf(WIDTH as f64 / 2.0);
        assert_close(found, (sum / POINTS as f64 / volume).ln());
    }
    Ok(())
}
