//! Distances between sparse rows.

use proptest::prelude::*;
use quernel::{Fault, Format, Matrix, Metric};
use quernel_tests::distances::calls::values;
use quernel_tests::distances::clouds::{Cloud, Kind, kinds, named, random_spec};
use quernel_tests::distances::forms::{Form, Spread, cdist, form_pairs, spreads, stored, thinned};
use quernel_tests::distances::same;
use quernel_tests::{config, gpu};

use crate::distances::{TILED, all_metrics, check, is_single, metrics};

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(60) })]

    #[test]
    fn every_form_is_accurate(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, forms in form_pairs(), spread in spreads(),
        m in 1..20_usize, n in 1..40_usize, width in 0..70_usize,
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let single = is_single(&queue, metric, m.min(n) >= TILED, single);
        let (spec, width) = random_spec(metric, width, seed);
        let cloud = |len, seed| thinned(Cloud::random(kind, (len, width), single, seed), spread, seed).suiting(&spec);
        let (x, y) = (cloud(m, seed), cloud(n, !seed));
        check(&cdist(&stored(&queue, &x, forms[0]), &stored(&queue, &y, forms[1]), &spec), [&x, &y], &spec);
    }
}

/// Rows this empty are merged, and not made dense.
#[test]
fn wide_rows_are_accurate() {
    let Some(queue) = gpu() else { return };
    let kinds = [Kind::Uniform, Kind::NearDuplicates, Kind::Huge, Kind::FewValues, Kind::Subnormal];
    for (seed, metric) in
        (0..).zip(all_metrics()).filter(|(_, metric)| *metric != Metric::Haversine)
    {
        let ((spec, width), kind) =
            (random_spec(metric, 6000, seed), kinds[seed as usize % kinds.len()]);
        let cloud = |len| {
            thinned(
                Cloud::random(kind, (len, width), seed % 7 != 0, len as u64),
                Spread::Words,
                len as u64,
            )
        };
        let (x, y) = (cloud(6), cloud(21));
        check(
            &cdist(&stored(&queue, &x, Form::Csr), &stored(&queue, &y, Form::Messy), &spec),
            [&x, &y],
            &spec,
        );
    }
}

/// Enough rows for one side to be made dense in panels, with twins and empty rows among them.
#[test]
fn many_wide_rows_are_accurate_and_symmetric() {
    let Some(queue) = gpu() else { return };
    let n =
        if quernel::gpu::abilities(queue.device()).unwrap().processors > 16 { 700 } else { 270 };
    for (name, kind) in [("euclidean", Kind::Uniform), ("cosine", Kind::Signed)] {
        let mut x = thinned(Cloud::random(kind, (n, 3000), true, 1), Spread::Words, 1);
        x.values.copy_within(..6000, 9000);
        let narrow = stored(&queue, &x, Form::Csr);
        // Spreading the columns out leaves room for fewer rows in a panel.
        let parts = narrow.parts().unwrap();
        let indices =
            parts.indices.to_vec::<i32>().unwrap().iter().map(|index| 50 * index).collect();
        let (indptr, entries) =
            (parts.indptr.to_vec::<i32>().unwrap(), parts.values.unwrap().to_vec::<f32>().unwrap());
        let rows =
            Matrix::sparse(&queue, Format::Csr, [n, 150_000], entries, indices, indptr).unwrap();
        let square = cdist(&rows, &rows, &named(name));
        check(&square, [&x, &x], &named(name));
        let condensed = values(&quernel::pdist(&rows).metric(name).run().unwrap());
        for ((i, j), got) in (0..n).flat_map(|i| (i + 1..n).map(move |j| (i, j))).zip(condensed) {
            assert!(same(got, square[i * n + j]) && same(got, square[j * n + i]), "at {i}, {j}");
        }
    }
}

#[test]
fn the_width_costs_nothing() {
    let Some(queue) = gpu() else { return };
    let last = i32::MAX - 1;
    let entries = vec![3e8, 3e8 + 3.0, 4.0];
    let rows = Matrix::sparse(
        &queue,
        Format::Csr,
        [2, last as usize + 1],
        entries,
        vec![0, 0, last],
        vec![0, 1, 3],
    )
    .unwrap();
    assert_eq!(cdist(&rows, &rows, &named("euclidean")), [0.0, 5.0, 5.0, 0.0]);
    assert_eq!(values(&quernel::pdist(&rows).run().unwrap()), [5.0]);
    let (distances, indices) = quernel::knn_self(&rows, 1).run().unwrap();
    assert_eq!([values(&distances), values(&indices)], [[5.0, 5.0], [1.0, 0.0]]);
}

#[test]
fn duplicates_add_up_and_a_malformed_structure_is_named() {
    let Some(queue) = gpu() else { return };
    let rows = Matrix::sparse(
        &queue,
        Format::Csr,
        [2, 3],
        vec![1.0, 2.0, 3.0],
        vec![2, 0, 2],
        vec![0, 3, 3],
    )
    .unwrap();
    assert_eq!(cdist(&rows, &rows, &named("cityblock")), [0.0, 6.0, 6.0, 0.0]);
    for (indptr, indices, place) in [
        ([0, 1, 2], [0, 3, 0], "indices[1], in row 1, is 3: there are 3 columns"),
        ([0, 1, 2], [-1, 0, 0], "indices[0], in row 0, is -1"),
        ([0, 2, 1], [0, 1, 2], "indptr[2] is 1, less than the 2 before it"),
        ([0, 1, 4], [0, 1, 2], "indptr[2] is 4, past the 3 stored entries"),
        ([1, 1, 2], [0, 1, 2], "indptr[0] is 1, but must be 0"),
    ] {
        rows.parts().unwrap().indptr.assign(&indptr).unwrap();
        rows.parts().unwrap().indices.assign(&indices).unwrap();
        let error = quernel::pdist(&rows).run().unwrap_err();
        assert!(
            error.fault() == Some(Fault::Value) && error.to_string().contains(place),
            "{error}"
        );
    }
}
