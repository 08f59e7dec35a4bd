//! sprs matrices, in and out.

use quernel::{Fault, Format, Index, Matrix};
use sprs::{CsMat, CsMatI};

use crate::calls::values;
use crate::{queue, refusal};

/// `[[3, 0], [0, 4], [3, 4]]`.
fn points() -> CsMat<f64> {
    CsMat::new((3, 2), vec![0, 1, 2, 4], vec![0, 1, 0, 1], vec![3.0, 4.0, 3.0, 4.0])
}

#[test]
fn calls_take_sprs_matrices_and_views() {
    let (rows, columns) = (points(), points().to_csc());
    assert_eq!(values(&quernel::pdist(&rows).run().unwrap()), [5.0, 4.0, 3.0]);
    assert_eq!(values(&quernel::pdist(columns.view()).submit().unwrap()), [5.0, 4.0, 3.0]);
    assert_eq!(values(&quernel::pdist(rows.slice_outer(1..3)).run().unwrap()), [3.0]);
    let index = Index::new(queue(), &rows, "cityblock").unwrap();
    assert_eq!(values(&index.knn(&[[0.0, 5.0]], 1).run().unwrap().1), [1.0]);
    assert_eq!(refusal(quernel::mean(&rows).run()).0, Fault::Type);
}

#[test]
fn a_round_trip_moves_the_vectors() {
    let addresses = |rows: &CsMat<f64>| {
        (rows.indptr().raw_storage().as_ptr(), rows.indices().as_ptr(), rows.data().as_ptr())
    };
    let rows = points();
    let before = addresses(&rows);
    let matrix = Matrix::from_sprs(queue(), rows).unwrap();
    assert_eq!(matrix.get::<f64>(2, 1).unwrap(), 4.0);
    let back: CsMat<f64> = matrix.into_sprs().unwrap();
    assert_eq!((addresses(&back), back), (before, points()));
}

#[test]
fn any_matrix_becomes_one_that_sprs_accepts() {
    let messy = Matrix::sparse(
        queue(),
        Format::Csc,
        [3, 1],
        vec![1.0, 2.0, 3.0],
        vec![2, 0, 2],
        vec![0, 3],
    )
    .unwrap();
    let want = CsMatI::<f64, u16, u32>::new_csc((3, 1), vec![0, 2], vec![0, 2], vec![2.0, 4.0]);
    assert_eq!(messy.clone().into_sprs().unwrap(), want);
    assert_eq!(messy.to_dense().unwrap().into_sprs().unwrap(), want.to_csr());
    let wide =
        Matrix::pattern(queue(), Format::Csr, [1, 70_001], vec![70_000], vec![0, 1]).unwrap();
    assert_eq!(wide.clone().into_sprs::<f32, u32, u32>().unwrap().data(), [1.0]);
    assert_eq!(refusal(wide.into_sprs::<f32, u16, u16>()).0, Fault::Overflow);
}
