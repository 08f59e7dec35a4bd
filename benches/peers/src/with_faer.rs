//! faer: each job as a matrix product, with rayon for what is left.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::{ArrayView2, Axis, Zip};
use num_traits::Float;
use rayon::prelude::*;

use crate::{Arguments, Call, Real, metric};

/// The rows of each input in one tile of squared distances, which then stays in cache.
const TILE: (usize, usize) = (128, 1024);

pub fn call<'a, T: Real>(arguments: &Arguments<'a, T>) -> Option<Call<'a, T>> {
    if arguments.job.function == "cov" {
        let x = arguments.variables()?;
        return Some(Box::new(move || cov(x)));
    }
    let (x, y) = (arguments.matrix(0)?, arguments.matrix(1)?);
    matrix(x).and(matrix(y))?;
    Some(match (arguments.job.function.as_str(), metric(arguments.job)) {
        ("cdist", "euclidean") => Box::new(move || {
            cdist(x, y, |dot, a, b| Float::sqrt(Float::max(a + b - dot - dot, T::zero())))
        }),
        ("cdist", "cosine") => {
            Box::new(move || cdist(x, y, |dot, a, b| T::one() - dot / Float::sqrt(a * b)))
        }
        ("kde", _) => {
            let (normaliser, scale) = arguments.gaussian()?;
            let add =
                move |sum: &mut T, square: T| *sum += Float::exp(-square * scale) * normaliser;
            Box::new(move || fold_squares(x, y, T::zero(), add))
        }
        ("knn", "euclidean") => {
            let far = vec![T::infinity(); arguments.number("k")? as usize];
            Box::new(move || {
                let nearest = fold_squares(x, y, far.clone(), |best, square| keep(best, square));
                nearest.into_iter().flatten().map(Float::sqrt).collect()
            })
        }
        _ => return None,
    })
}

fn matrix<T>(x: ArrayView2<'_, T>) -> Option<MatRef<'_, T>> {
    let data = x.to_slice_memory_order()?;
    Some(match x.is_standard_layout() {
        true => MatRef::from_row_major_slice(data, x.nrows(), x.ncols()),
        false => MatRef::from_column_major_slice(data, x.nrows(), x.ncols()),
    })
}

fn squared_norms<T: Real>(x: ArrayView2<T>) -> Vec<T> {
    Zip::from(x.rows()).par_map_collect(|row| row.dot(&row)).to_vec()
}

fn cov<T: Real>(x: ArrayView2<T>) -> Vec<T> {
    let (rows, lower, full) =
        (x.nrows(), BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let means = x.mean_axis(Axis(1)).unwrap().insert_axis(Axis(1));
    let centred = Zip::from(x).and_broadcast(&means).par_map_collect(|&x, &mean| x - mean);
    let (x, factor) = (matrix(centred.view()).unwrap(), T::of(1.0 / (x.ncols() - 1) as f64));
    let (mut out, par) = (Mat::zeros(rows, rows), Par::rayon(0));
    triangular::matmul(&mut out, lower, Accum::Replace, x, full, x.transpose(), full, factor, par);
    let symmetric = |i: usize, j: usize| out[(i.max(j), i.min(j))];
    (0..rows * rows).map(|at| symmetric(at / rows, at % rows)).collect()
}

/// `finish` gets a dot product and the two squared norms.
fn cdist<T: Real>(
    x: ArrayView2<T>,
    y: ArrayView2<T>,
    finish: impl Fn(T, T, T) -> T + Sync,
) -> Vec<T> {
    let (x_norms, y_norms) = (squared_norms(x), squared_norms(y));
    let mut out = vec![T::zero(); x.nrows() * y.nrows()];
    let dots = MatMut::from_row_major_slice_mut(&mut out, x.nrows(), y.nrows());
    let (x, y) = (matrix(x).unwrap(), matrix(y).unwrap());
    matmul(dots, Accum::Replace, x, y.transpose(), T::one(), Par::rayon(0));
    out.par_chunks_mut(y.nrows()).zip(x_norms).for_each(|(row, a)| {
        row.iter_mut().zip(&y_norms).for_each(|(dot, &b)| *dot = finish(*dot, a, b));
    });
    out
}

/// Folds each row of `x`'s squared distances to the rows of `y` into a copy of `start`.
fn fold_squares<T: Real, S: Clone + Send>(
    x: ArrayView2<T>,
    y: ArrayView2<T>,
    start: S,
    fold: impl Fn(&mut S, T) + Sync,
) -> Vec<S> {
    let (x_norms, y_norms) = (squared_norms(x), squared_norms(y));
    let (x, y) = (matrix(x).unwrap(), matrix(y).unwrap());
    let mut states = vec![start; x.nrows()];
    states.par_chunks_mut(TILE.0).enumerate().for_each(|(chunk, states)| {
        let queries = x.subrows(chunk * TILE.0, states.len());
        let mut tile = Mat::zeros(TILE.1, states.len());
        for (part, y_norms) in y_norms.chunks(TILE.1).enumerate() {
            let (points, dots) =
                (y.subrows(part * TILE.1, y_norms.len()), tile.subrows_mut(0, y_norms.len()));
            matmul(dots, Accum::Replace, points, queries.transpose(), T::of(-2.0), Par::Seq);
            for (i, (state, &a)) in states.iter_mut().zip(&x_norms[chunk * TILE.0..]).enumerate() {
                tile.col_as_slice(i)
                    .iter()
                    .zip(y_norms)
                    .for_each(|(&dot, &b)| fold(state, dot + a + b));
            }
        }
    });
    states
}

/// Inserts `value` into the sorted `best`, if it is less than the last.
#[inline]
fn keep<T: Real>(best: &mut [T], value: T) {
    if value < best[best.len() - 1] {
        let place = best.partition_point(|&kept| kept <= value);
        best[place..].rotate_right(1);
        best[place] = value;
    }
}
