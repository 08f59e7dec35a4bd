//! sprs: distances from a sparse matrix product.

use quernel_benches::{Csr, Job};
use rayon::prelude::*;
use sprs::CsMatViewI;

use crate::{Call, metric};

pub fn call<'a>(job: &Job, x: &'a Csr, y: &'a Csr) -> Option<Call<'a, f32>> {
    let finish: fn(f32, f32, f32) -> f32 = match metric(job) {
        "cosine" => |dot, a, b| 1.0 - dot / (a * b).sqrt(),
        "euclidean" => |dot, a, b| (a + b - 2.0 * dot).max(0.0).sqrt(),
        _ => return None,
    };
    let (x, y) = (matrix(x), matrix(y));
    Some(Box::new(move || {
        let (x_norms, y_norms) = (squared_norms(x), squared_norms(y));
        let dots = &x * &y.transpose_view().to_csr();
        let mut out = vec![0.0; x.rows() * y.rows()];
        out.par_chunks_mut(y.rows()).zip(x_norms).enumerate().for_each(|(i, (row, a))| {
            dots.outer_view(i).unwrap().iter().for_each(|(j, &dot)| row[j] = dot);
            row.iter_mut().zip(&y_norms).for_each(|(dot, &b)| *dot = finish(*dot, a, b));
        });
        out
    }))
}

fn matrix(csr: &Csr) -> CsMatViewI<'_, f32, i32> {
    CsMatViewI::new(csr.shape, csr.indptr.data(), csr.indices.data(), csr.data.data())
}

fn squared_norms(x: CsMatViewI<f32, i32>) -> Vec<f32> {
    x.outer_iterator().map(|row| row.squared_l2_norm()).collect()
}
