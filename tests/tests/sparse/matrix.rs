//! The Matrix type: its forms, elements and conversions.

use proptest::prelude::*;
use quernel::{Complex, DType, Fault, Format, Matrix, UsmType};
use quernel_tests::config;

use crate::calls::values;
use crate::clouds::{Cloud, Kind};
use crate::forms::{Form, sparse_forms, spreads, stored, thinned};
use crate::{queue, refusal};

/// `[[2, 0, 4], [0, 0, 0]]`, unsorted and with a duplicate.
fn messy() -> Matrix {
    Matrix::sparse(queue(), Format::Csr, [2, 3], vec![1, 2, 3], vec![2, 0, 2], vec![0, 3, 3])
        .unwrap()
}

fn transposed(cloud: &Cloud) -> Vec<f64> {
    (0..cloud.width).flat_map(|j| (0..cloud.len).map(move |i| cloud.row(i)[j])).collect()
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn every_conversion_keeps_the_elements(
        form in prop_oneof![sparse_forms(), Just(Form::Dense)], spread in spreads(), seed: u64,
        shape in prop_oneof![8 => (0..9_usize, 0..9_usize), 1 => (150..200_usize, 1000..1100_usize)],
    ) {
        let cloud = thinned(Cloud::random(Kind::Signed, shape, seed % 2 == 0, seed), spread, seed);
        let matrix = stored(queue(), &cloud, form);
        prop_assert_eq!(&matrix.to_vec::<f64>().unwrap(), &cloud.values);
        prop_assert_eq!(matrix.transpose().to_dense().unwrap().to_vec::<f64>().unwrap(), transposed(&cloud));
        for format in [Format::Csr, Format::Csc] {
            let converted = matrix.to_sparse(format).unwrap();
            prop_assert_eq!(&converted.to_vec::<f64>().unwrap(), &cloud.values);
            let parts = converted.parts().unwrap();
            let (indptr, indices) = (values(&parts.indptr), values(&parts.indices));
            for ends in indptr.windows(2) {
                prop_assert!(indices[ends[0] as usize..ends[1] as usize].is_sorted_by(|a, b| a < b));
            }
            let count = cloud.values.iter().filter(|&&value| value != 0.0).count();
            prop_assert!(indices.len() == count || form == Form::Messy);
            prop_assert_eq!(parts.indices.dtype() == DType::I64, form == Form::Messy);
        }
        for (at, &value) in cloud.values.iter().enumerate().take(12) {
            prop_assert_eq!(matrix.get::<f64>(at / shape.1, at % shape.1).unwrap(), value);
        }
    }
}

#[test]
fn every_element_type_converts_and_sums() {
    for &dtype in DType::ALL {
        let mut parts = messy().parts().unwrap();
        parts.values = parts.values.map(|values| values.astype(dtype).unwrap());
        let matrix = Matrix::from_parts(Format::Csr, [2, 3], parts).unwrap();
        let back = matrix.to_dense().unwrap().to_sparse(Format::Csc).unwrap();
        let want = if dtype == DType::Bool { [1.0, 1.0] } else { [2.0, 4.0] };
        assert_eq!((back.dtype(), values(&back.data().unwrap())), (dtype, want.into()));
    }
    let terms =
        vec![Complex::new(1e16, 1.0), Complex::new(1.0, f64::INFINITY), Complex::new(-1e16, 0.0)];
    let cell = Matrix::sparse(queue(), Format::Csc, [1, 1], terms, vec![0; 3], vec![0, 3]).unwrap();
    assert_eq!(cell.get::<Complex<f64>>(0, 0).unwrap(), Complex::new(1.0, f64::INFINITY));
}

#[test]
fn a_dense_matrix_is_shared_and_addressed_by_row_then_column() {
    let matrix = Matrix::from_vec(queue(), vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]).unwrap();
    let (clone, columns) = (matrix.clone(), matrix.transpose());
    assert_eq!(
        (matrix.height(), matrix.width(), matrix.is_sparse(), matrix.format()),
        (2, 3, false, None)
    );
    assert_eq!(&matrix.device(), queue().device());
    clone.set(0, 2, 9).unwrap();
    assert_eq!([matrix.get::<f64>(0, 2).unwrap(), columns.get(2, 0).unwrap()], [9.0; 2]);
    let flat = columns.data().unwrap();
    assert!(flat.overlaps(matrix.array().unwrap()));
    assert_eq!(values(&flat), [1.0, 2.0, 9.0, 4.0, 5.0, 6.0]);
    assert_eq!(quernel::mean(&columns).item::<f64>().unwrap(), 4.5);
    let copy = matrix.copy().unwrap();
    matrix.set(0, 0, 0).unwrap();
    assert_eq!(copy.get::<f64>(0, 0).unwrap(), 1.0);
}

#[test]
fn device_memory_is_copied_out() {
    let place = (queue(), UsmType::Device);
    let matrix = Matrix::zeros(place, [1, 2], DType::F32).unwrap();
    matrix.set(0, 1, 2.5).unwrap();
    assert!(matrix.data().unwrap().host_view().is_err());
    assert_eq!(matrix.data().unwrap().to_vec::<f32>().unwrap(), [0.0, 2.5]);
    let sparse = Matrix::copy_of(place, messy()).unwrap();
    assert_eq!(sparse.row_entries::<i32>(0).unwrap(), [(0, 2), (2, 4)]);
    assert_eq!(quernel::pdist(&sparse).run().unwrap().usm_type(), UsmType::Device);
}

#[test]
fn rows_and_stored_entries() {
    let matrix = messy();
    assert_eq!(format!("{matrix:?}"), "Matrix(2 x 3 int32, csr, 3 entries)");
    assert_eq!(
        [matrix.row_columns(0).unwrap(), matrix.row_columns(1).unwrap()],
        [vec![0, 2], vec![]]
    );
    matrix.transpose().set(2, 0, 7).unwrap();
    matrix.set(1, 1, 0).unwrap();
    assert_eq!(matrix.row_entries::<i64>(0).unwrap(), [(0, 2), (2, 7)]);
    assert_eq!(refusal(matrix.set(0, 0, 1e10)).0, Fault::Overflow);
}

#[test]
fn a_pattern_is_true_where_it_has_entries() {
    let pattern =
        Matrix::pattern(queue(), Format::Csc, [2, 2], vec![1], vec![0_i64, 1, 1]).unwrap();
    let rows = pattern.to_sparse_indexed(Format::Csr, DType::I32).unwrap();
    assert_eq!(
        (rows.has_values(), rows.dtype(), rows.parts().unwrap().indices.dtype()),
        (false, DType::Bool, DType::I32)
    );
    assert_eq!(rows.to_vec::<bool>().unwrap(), [false, false, true, false]);
    assert_eq!(rows.row_entries::<f32>(1).unwrap(), [(0, 1.0)]);
    assert_eq!(values(&pattern.astype(DType::F32).unwrap().data().unwrap()), [1.0]);
}

#[test]
fn filling_is_seen_by_every_handle_and_is_all_or_nothing() {
    let matrix = Matrix::sparse_zeros(queue(), Format::Csr, [2, 2], Some(DType::F32)).unwrap();
    let columns = matrix.transpose();
    matrix.fill(&[5], &[1], &[0, 1, 1]).unwrap();
    assert_eq!(refusal(matrix.fill(&[6], &[2], &[0, 1, 1])).0, Fault::Value);
    assert_eq!(refusal(matrix.fill(&[6], &[1], &[0, 1])).0, Fault::Shape);
    assert_eq!(refusal(matrix.fill(&[6, 7], &[1], &[0, 1, 1])).0, Fault::Shape);
    assert_eq!(refusal(matrix.fill(&[6], &[1.0], &[0, 1, 1])).0, Fault::Type);
    assert_eq!(refusal(matrix.fill_pattern(&[1], &[0, 1, 1])).0, Fault::Unsupported);
    assert_eq!(columns.to_vec::<f32>().unwrap(), [0.0, 0.0, 5.0, 0.0]);
    assert!(messy().freeze().unwrap().fill(&[1], &[1], &[0, 1, 1]).is_err());
}

#[test]
fn out_of_range_and_unsupported_are_different_errors() {
    let (sparse, dense) = (messy(), messy().to_dense().unwrap());
    for matrix in [&sparse, &dense] {
        assert_eq!(
            refusal(matrix.get::<i32>(2, 0)),
            (Fault::OutOfRange, "row: 2 is out of range for 2 rows".into())
        );
        assert_eq!(refusal(matrix.set(0, 3, 1)).0, Fault::OutOfRange);
        assert_eq!(refusal(matrix.row_columns(2)).0, Fault::OutOfRange);
    }
    let pattern = Matrix::sparse_zeros(queue(), Format::Csr, [1, 1], None).unwrap();
    let refusals = [
        refusal(sparse.set(1, 0, 1)),
        refusal(sparse.array()),
        refusal(sparse.transpose().row_columns(0)),
        refusal(dense.row_columns(0)),
        refusal(dense.parts()),
        refusal(dense.fill(&[0; 0], &[0; 0], &[0, 0, 0])),
        refusal(pattern.set(0, 0, 0)),
        refusal(pattern.data()),
    ];
    assert_eq!(refusals.map(|(fault, _)| fault), [Fault::Unsupported; 8]);
    assert_eq!(refusal(quernel::mean(&sparse).run()).0, Fault::Type);
    let wide = Matrix::sparse_zeros(queue(), Format::Csr, [1, 1 << 40], None).unwrap();
    assert_eq!(refusal(wide.to_sparse_indexed(Format::Csr, DType::I32)).0, Fault::Overflow);
}
