//! Small sparse inputs that other libraries get wrong, and malformed ones.

use quernel::{Array, DType, Fault, Format, Index, Matrix, Metric, Queue};
use quernel_tests::device_with_threads;
use quernel_tests::distances::same;

use crate::calls::{self, values};
use crate::clouds::{Cloud, named, random_spec};
use crate::forms::{Form, cdist, stored};
use crate::{queue, refusal};

fn between(rows: &Matrix, metric: impl Into<quernel::registry::Value>) -> f64 {
    values(&quernel::pdist(rows).metric(metric).run().unwrap())[0]
}

fn csr<const WIDTH: usize>(rows: &[[f64; WIDTH]], single: bool) -> Matrix {
    stored(queue(), &Cloud::of(rows, single), Form::Csr)
}

#[test]
fn rows_far_from_the_origin_keep_their_distance_at_any_width() {
    for (far, dtype) in [(3e4, DType::F32), (3e8, DType::F64)] {
        for width in [2, 17, 1 << 40] {
            let entries = vec![far, far + 3.0, 4.0];
            let rows = Matrix::sparse(
                queue(),
                Format::Csr,
                [2, width],
                entries,
                vec![0, 0, 1],
                vec![0, 1, 3],
            );
            let rows = rows.unwrap().astype(dtype).unwrap();
            assert_eq!(between(&rows, "euclidean"), 5.0);
            assert_eq!(cdist(&rows, &rows, &named("euclidean")), [0.0, 5.0, 5.0, 0.0]);
            assert_eq!(values(&quernel::knn_self(&rows, 1).run().unwrap().0), [5.0, 5.0]);
        }
    }
    assert_eq!(between(&csr(&[[0.0], [2_f64.powi(-10)]], true), "euclidean"), 2_f64.powi(-10));
}

#[test]
fn extreme_scales() {
    let near =
        |got: f64, want: f64| assert!((got / want - 1.0).abs() < 1e-12, "{got} is not {want}");
    near(
        between(&csr(&[[0.0, 0.0], [30.0, 40.0]], false), quernel::Distance::minkowski(400.0)),
        40.0,
    );
    near(between(&csr(&[[3e200, 0.0], [0.0, 4e200]], false), "euclidean"), 5e200);
    near(between(&csr(&[[1e-200, 0.0], [1e-200, 1e-200]], false), "cosine"), 1.0 - 0.5_f64.sqrt());
}

#[test]
fn integers_neither_round_nor_wrap() {
    let huge = vec![1_i64 << 62, (1 << 62) + 3, -4];
    let rows =
        Matrix::sparse(queue(), Format::Csr, [2, 9], huge, vec![5, 5, 8], vec![0, 1, 3]).unwrap();
    assert_eq!([between(&rows, "euclidean"), between(&rows, "hamming")], [5.0, 2.0 / 9.0]);
    let rows =
        Matrix::sparse(queue(), Format::Csr, [2, 1], vec![200_u8; 2], vec![0, 0], vec![0, 2, 2])
            .unwrap();
    assert_eq!(between(&rows, "cityblock"), 400.0);
    assert_eq!(refusal(rows.to_dense().and_then(|dense| dense.to_vec::<u8>())).0, Fault::Overflow);
    let twice = Matrix::pattern(queue(), Format::Csr, [2, 1], vec![0, 0], vec![0, 2, 2]).unwrap();
    assert_eq!(between(&twice, "cityblock"), 1.0);
}

#[test]
fn a_zero_row_is_the_same_dense_empty_or_stored() {
    let others = Cloud::of(&[[0.0, 0.0], [0.5, 0.0], [0.25, 1.0]], false);
    let zero = Cloud::of(&[[0.0, 0.0]], false);
    let zeros =
        Matrix::sparse(queue(), Format::Csr, [1, 2], vec![0.0, -0.0], vec![1, 0], vec![0, 2])
            .unwrap();
    let forms = [stored(queue(), &zero, Form::Dense), stored(queue(), &zero, Form::Csr), zeros];
    let near = |(a, b): (&f64, &f64)| same(*a, *b) || (a - b).abs() < 1e-14;
    for &metric in Metric::ALL {
        let (mut spec, _) = random_spec(metric, 2, 1);
        spec.w = None;
        let (rows, device) = (stored(queue(), &others, Form::Csr), queue().device());
        let want = [
            calls::cdist(device, &zero, &others, &spec),
            calls::cdist(device, &others, &zero, &spec),
        ]
        .concat();
        for zero in &forms {
            let got = [cdist(zero, &rows, &spec), cdist(&rows, zero, &spec)].concat();
            assert!(got.iter().zip(&want).all(near), "{metric}: {got:?} is not {want:?}");
        }
    }
}

#[test]
fn unsorted_duplicates_add_up_and_stay_as_given() {
    let rows = Matrix::sparse(
        queue(),
        Format::Csr,
        [2, 3],
        vec![1.0, 2.0, 3.0],
        vec![2, 0, 2],
        vec![0, 3, 3],
    );
    let rows = rows.unwrap().freeze().unwrap();
    assert_eq!([between(&rows, "euclidean"), between(&rows, "cityblock")], [20_f64.sqrt(), 6.0]);
    assert_eq!(values(&rows.parts().unwrap().indices), [2.0, 0.0, 2.0]);
    assert_eq!(values(&rows.data().unwrap()), [1.0, 2.0, 3.0]);
}

#[test]
fn malformed_structure_is_named_on_the_way_in_and_again_when_read() {
    for (indptr, indices, place) in [
        ([0, 1, 2], [0, 3], "indices[1], in row 1, is 3: there are 3 columns"),
        ([0, 1, 2], [-1, 0], "indices[0], in row 0, is -1"),
        ([0, 2, 1], [0, 1], "indptr[2] is 1, less than the 2 before it"),
        ([0, 1, 3], [0, 1], "indptr[2] is 3, past the 2 stored entries"),
        ([1, 1, 2], [0, 1], "indptr[0] is 1, but must be 0"),
        ([0, -1, 2], [0, 1], "indptr[1] is -1"),
    ] {
        let names = |(fault, message): (Fault, String)| {
            assert!(fault == Fault::Value && message.contains(place), "{message}")
        };
        let new = |indptr: [i32; 3], indices: [i32; 2]| {
            Matrix::sparse(
                queue(),
                Format::Csr,
                [2, 3],
                vec![1.0; 2],
                indices.into(),
                indptr.into(),
            )
        };
        names(refusal(new(indptr, indices)));

        let rows = new([0, 1, 2], [0, 1]).unwrap();
        rows.parts().unwrap().indptr.assign(&indptr).unwrap();
        rows.parts().unwrap().indices.assign(&indices).unwrap();
        for metric in ["cosine", "mahalanobis"] {
            names(refusal(quernel::cdist(&[[1.0; 3]], &rows).metric(metric).run()));
            names(refusal(quernel::pdist(&rows).metric(metric).run()));
            names(refusal(quernel::radius_self(&rows, 1.0).metric(metric).run()));
        }
        names(refusal(quernel::knn(&rows, &[[1.0; 3]], 1).run()));
        names(refusal(Index::new(queue(), &rows, "cosine")));
        names(refusal(rows.to_sparse(Format::Csc)));
        names(refusal(rows.to_vec::<f64>()));
    }
}

#[test]
fn mistakes_in_the_call_are_the_dense_ones() {
    let rows = csr(&[[1.0, 0.0], [0.0, 2.0]], false);
    let widths = "y: its rows have width 3, and those of x 2";
    assert_eq!(refusal(quernel::cdist(&rows, &[[0.0; 3]]).run()), (Fault::Shape, widths.into()));
    assert_eq!(refusal(quernel::pdist(&rows).metric("near").run()).0, Fault::Value);
    assert_eq!(refusal(quernel::knn_self(&rows, 2).run()).0, Fault::Value);
    assert_eq!(refusal(quernel::pdist(&rows).weights(&rows).run()).0, Fault::Type);
    assert_eq!(refusal(quernel::pdist(rows.astype(DType::C64)).run()).0, Fault::Type);
    let tall = Matrix::sparse_zeros(queue(), Format::Csc, [1 << 40, 2], None).unwrap();
    assert!(quernel::cdist(&tall, &tall).run().is_err() && quernel::pdist(&tall).run().is_err());
}

#[test]
fn no_rows_give_empty_results_and_out_is_filled() {
    let rows = csr(&[[3.0, 0.0], [0.0, 4.0]], false);
    let none = Matrix::sparse_zeros(queue(), Format::Csr, [0, 2], Some(DType::F64)).unwrap();
    assert_eq!(quernel::cdist(&none, &rows).run().unwrap().shape(), [0, 2]);
    assert_eq!(quernel::knn(&none, &rows, 1).run().unwrap().1.shape(), [0, 1]);
    for metric in ["cosine", "chebyshev"] {
        let index = Index::new(queue(), &none, metric).unwrap();
        assert_eq!(values(&index.radius(&rows, 0.5).run().unwrap().0), [0.0; 3]);
        assert_eq!(values(&index.radius_self(0.5).run().unwrap().0), [0.0]);
    }
    let out = Array::zeros(queue(), &[1, 2], DType::F64).unwrap().transpose();
    quernel::cdist(&rows, &[[0.0, 0.0]]).out(&out).run().unwrap();
    assert_eq!(values(&out), [3.0, 4.0]);
}

#[test]
fn ties_go_to_the_lowest_index() {
    for threads in [1, 2, 3, 8] {
        let queue = Queue::new(&device_with_threads(threads));
        let data = stored(&queue, &Cloud::of(&[[1.0], [-1.0]].repeat(300), false), Form::Csr);
        assert_eq!(values(&quernel::knn(&[[0.0]], &data, 3).run().unwrap().1), [0.0, 1.0, 2.0]);
    }
}
