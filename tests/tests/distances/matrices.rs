//! cdist and pdist against the reference, for every metric.

use proptest::prelude::*;
use quernel::Metric;
use quernel_tests::distances::{Spec, Want, distance, same};
use quernel_tests::{config, device_per_level, device_with_threads};

use crate::calls::{cdist, pdist};
use crate::clouds::{Cloud, Kind, Seeded, kinds, orders, random_spec};

pub fn admits(want: &Want, got: f64, single: bool) -> bool {
    if single { want.admits(got as f32) } else { want.admits(got) }
}

pub fn metrics() -> impl Strategy<Value = Metric> {
    prop::sample::select(Metric::ALL)
}

/// The four corners of an `m` by `n` matrix and a seeded sample of its other cells.
fn cells(m: usize, n: usize, count: usize, seed: u64) -> Vec<(usize, usize)> {
    let mut random = Seeded(seed);
    let corners = [(0, 0), (0, n - 1), (m - 1, 0), (m - 1, n - 1)];
    (0..count).map(|_| (random.below(m), random.below(n))).chain(corners).collect()
}

fn check_cdist(x: &Cloud, y: &Cloud, spec: &Spec, count: usize) {
    let results: Vec<_> =
        device_per_level().iter().map(|device| cdist(device, x, y, spec)).collect();
    for (i, j) in cells(x.len, y.len, count, 7) {
        let want = distance(spec, &x.exact(i), &y.exact(j));
        for got in results.iter().map(|result| result[i * y.len + j]) {
            assert!(
                admits(&want, got, x.single),
                "{spec:?} at {i}, {j}: {got:e} is not {:e}",
                want.value()
            );
        }
    }
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn cdist_is_accurate(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, layouts in [orders(), orders()],
        m in prop_oneof![1..4_usize, 1..20_usize],
        n in prop_oneof![1..5_usize, 1..140_usize],
        width in prop_oneof![4 => 0..6_usize, 4 => 0..70_usize, 1 => 120..270_usize],
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let x = Cloud::random(kind, (m, width), single, seed).suiting(&spec).ordered(layouts[0]);
        let y = Cloud::random(kind, (n, width), single, !seed).suiting(&spec).ordered(layouts[1]);
        check_cdist(&x, &y, &spec, 8);
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn a_cloud_with_itself_is_symmetric_and_agrees_with_pdist(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, order in orders(),
        n in prop_oneof![2..20_usize, 100..270_usize],
        width in 1..70_usize,
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let x = Cloud::random(kind, (n, width), single, seed).suiting(&spec).ordered(order);
        let device = &device_per_level()[seed as usize % device_per_level().len()];
        let (square, copy) = (cdist(device, &x, &x, &spec), cdist(device, &x, &x.clone(), &spec));
        let upper = (0..n).flat_map(|i| (i + 1..n).map(move |j| (i, j)));
        let condensed = pdist(device, &x, &spec);
        prop_assert_eq!(condensed.len(), n * (n - 1) / 2);
        for ((i, j), got) in upper.zip(condensed) {
            prop_assert!(same(got, square[i * n + j]) && same(got, copy[i * n + j]), "at {i}, {j}");
            if metric != Metric::KlDivergence && spec.w.is_none() && spec.vi.is_none() {
                prop_assert!(same(got, square[j * n + i]) && same(got, copy[j * n + i]), "at {j}, {i}");
            }
        }
        if !matches!(metric, Metric::InnerProduct | Metric::RussellRao) {
            let mut diagonal = square.iter().step_by(n + 1).chain(copy.iter().step_by(n + 1));
            prop_assert!(diagonal.all(|&d| d == 0.0 || d.is_nan()));
        }
        check_cdist(&x, &x, &spec, 4);
    }
}

#[test]
fn lopsided_and_large_shapes_are_accurate() {
    let shapes = [
        (1, 9000, 40),
        (9000, 1, 3),
        (3000, 3, 70),
        (7, 20_000, 2),
        (300, 700, 33),
        (200, 5000, 8),
    ];
    for (index, (m, n, width)) in shapes.into_iter().enumerate() {
        for metric in [Metric::Euclidean, Metric::Cosine, Metric::Jaccard, Metric::KlDivergence] {
            let kind = if metric == Metric::Jaccard { Kind::FewValues } else { Kind::Uniform };
            let cloud = |len, seed| Cloud::random(kind, (len, width), index % 2 == 0, seed);
            check_cdist(&cloud(m, 1), &cloud(n, 2), &random_spec(metric, width, 5).0, 30);
        }
    }
}

#[test]
fn very_wide_rows_lose_no_digits() {
    for (m, n, width) in [(1, 2, 70_001), (7, 9, 4096), (7, 9, 4097), (33, 33, 9000)] {
        // Equal terms round the same way every time, which is the worst case for a running sum.
        let constant = |len, value| Cloud::flat(vec![value; len * width], len, true);
        for name in ["sqeuclidean", "cityblock", "inner_product", "chebyshev"] {
            check_cdist(&constant(m, 0.1), &constant(n, 0.7), &crate::clouds::named(name), 0);
        }
    }
}

#[test]
fn bits_do_not_depend_on_threads() {
    let devices = [1, 2, 3, 8].map(device_with_threads);
    for metric in [Metric::Euclidean, Metric::Correlation, Metric::Mahalanobis] {
        let (spec, width) = random_spec(metric, 59, 3);
        let cloud = |len, seed| Cloud::random(Kind::NearDuplicates, (len, width), true, seed);
        let (x, y) = (cloud(300, 1), cloud(500, 2));
        let results = devices
            .each_ref()
            .map(|device| (cdist(device, &x, &y, &spec), pdist(device, &y, &spec)));
        let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        assert!(
            results
                .iter()
                .all(|(a, b)| bits(a) == bits(&results[0].0) && bits(b) == bits(&results[0].1))
        );
    }
}
