//! knn against a full sort of the same device's distances.

use proptest::prelude::*;
use quernel::Queue;
use quernel_tests::distances::calls::{cdist, knn};
use quernel_tests::distances::clouds::{Cloud, Kind, kinds, named, orders, random_spec};
use quernel_tests::distances::{Spec, same};
use quernel_tests::{config, gpu};

use crate::distances::{TILED, is_single, metrics};

/// Each query is measured alone, so this also shows that nothing depends on the batch.
fn check(queue: &Queue, x: Option<&Cloud>, data: &Cloud, k: usize, spec: &Spec) {
    let (found, queries) = (knn(queue.device(), x, data, k, spec, false), x.unwrap_or(data));
    let sign = if spec.name == "inner_product" { -1.0 } else { 1.0 };
    assert_eq!(found.len(), queries.len);
    for i in [0, queries.len / 2, queries.len - 1] {
        let row = cdist(queue.device(), &queries.rows(i..i + 1), data, spec);
        let mut want: Vec<_> =
            row.into_iter().zip(0..).filter(|&(_, j)| x.is_some() || j != i).collect();
        let rank =
            |&(d, j): &(f64, usize)| (d.is_nan(), if d.is_nan() { 0.0 } else { sign * d }, j);
        want.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap());
        let differs = found[i]
            .iter()
            .zip(&want)
            .position(|(got, want)| !same(got.0, want.0) || got.1 != want.1);
        assert!(
            differs.is_none(),
            "query {i}: {:?}",
            differs.map(|at| (at, found[i][at], want[at]))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(40) })]

    #[test]
    fn searches_agree_with_a_full_sort(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, order in orders(),
        m in 0..4_usize, n in prop_oneof![2..20_usize, 2..1500_usize],
        width in 1..12_usize, k in prop_oneof![1..4_usize, 1..300_usize],
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let single = is_single(&queue, metric, false, single);
        let (spec, width) = random_spec(metric, width, seed);
        let n = if m == 0 { n.min(TILED - 1) } else { n };
        let x = (m > 0).then(|| Cloud::random(kind, (m, width), single, seed).suiting(&spec));
        let data = Cloud::random(kind, (n, width), single, !seed).suiting(&spec).ordered(order);
        check(&queue, x.as_ref(), &data, k.min(n - 1), &spec);
    }
}

#[test]
fn long_rows_are_shared_among_cubes_and_long_lists_found_in_rounds() {
    let Some(queue) = gpu() else { return };
    for (kind, n, k) in
        [(Kind::FewValues, 30_000, 7), (Kind::Signed, 16_390, 900), (Kind::FewValues, 2500, 2500)]
    {
        let [x, data] = [2, n].map(|len| Cloud::random(kind, (len, 3), k != 900, len as u64));
        check(&queue, Some(&x), &data, k, &named("inner_product"));
    }
    let [x, data] =
        [300, 400].map(|len| Cloud::random(Kind::NearDuplicates, (len, 150), true, len as u64));
    check(&queue, Some(&x), &data, 5, &named("euclidean"));
    check(&queue, None, &data, 5, &named("cosine"));
    let falling = Cloud::flat((0..5000).rev().map(f64::from).collect(), 5000, true);
    check(&queue, Some(&Cloud::of(&[[0.0]], true)), &falling, 3, &named("euclidean"));
}

#[test]
fn ties_go_to_the_lowest_index_and_nan_ranks_after_infinity() {
    let Some(queue) = gpu() else { return };
    for single in [true, false] {
        let (x, spec) = (Cloud::of(&[[0.0]], single), named("euclidean"));
        let nearest = |rows: &[[f64; 1]], k| {
            knn(queue.device(), Some(&x), &Cloud::of(rows, single), k, &spec, false)
        };
        assert_eq!(nearest(&[[1.0], [-1.0]].repeat(300), 3), [[(1.0, 0), (1.0, 1), (1.0, 2)]]);
        let found = nearest(&[[f64::NAN], [f64::INFINITY], [2.0], [f64::NAN], [1.0]], 5);
        assert_eq!(format!("{found:?}"), "[[(1.0, 4), (2.0, 2), (inf, 1), (NaN, 0), (NaN, 3)]]");
    }
}
