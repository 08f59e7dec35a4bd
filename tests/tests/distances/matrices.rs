//! cdist and pdist against the reference, for every metric.

use proptest::prelude::*;
use quernel::Metric;
use quernel_tests::distances::{Spec, Want, distance, same};
use quernel_tests::{config, device_per_level, device_with_threads};

use crate::calls::{cdist, pdist};
use crate::clouds::{Cloud, Kind, Order, Seeded, kinds, named, orders, random_spec};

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
    check_cells(x, y, spec, cells(x.len, y.len, count, 7));
}

fn check_cells(x: &Cloud, y: &Cloud, spec: &Spec, cells: impl IntoIterator<Item = (usize, usize)>) {
    let results: Vec<_> =
        device_per_level().iter().map(|device| cdist(device, x, y, spec)).collect();
    for (i, j) in cells {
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
        width in prop_oneof![4 => 0..6_usize, 4 => 0..70_usize, 1 => 120..270_usize], is_tall: bool,
    ) {
        let (m, n) = if is_tall { (n, m) } else { (m, n) };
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

proptest! {
    #![proptest_config(config(60))]

    /// Such shapes get kernels of their own, if a look at the rows allows it.
    #[test]
    fn large_matrices_are_accurate_where_a_few_rows_are_unlike_the_rest(
        name in prop::sample::select(vec!["euclidean", "sqeuclidean", "chebyshev", "canberra"]),
        kind in prop_oneof![Just(Kind::Signed), Just(Kind::FarFromOrigin), Just(Kind::FewValues), kinds()],
        odd in kinds(), single: bool, seed: u64, order in orders(),
        m in 363..400_usize, width in prop_oneof![64..70_usize, 126..135_usize],
    ) {
        let (x, y) = (Cloud::random(kind, (m, width), single, seed), Cloud::random(kind, (370, width), single, !seed));
        check_with_odd_rows(x, y.ordered(order), odd, name);
    }
}

proptest! {
    #![proptest_config(config(120))]

    /// Every cell is checked, since these routes differ in where they put each value.
    #[test]
    fn a_long_side_against_a_short_one_agrees_with_its_transpose(
        name in prop::sample::select(vec!["euclidean", "cosine", "correlation", "chebyshev", "braycurtis", "jaccard"]),
        single: bool, seed: u64, layouts in [orders(), orders()],
        long in prop_oneof![3 => 8..200_usize, 1 => 200..2500_usize],
        short in prop_oneof![3 => 1..18_usize, 1 => 1..130_usize],
        width in prop_oneof![3 => 1..10_usize, 2 => 1..150_usize, 1 => 500..700_usize],
    ) {
        let kind = if name == "jaccard" { Kind::Binary } else { Kind::Signed };
        let long = long.min(8 + (1 << 19) / (short * width));
        let mut x = Cloud::random(kind, (long, width), single, seed).ordered(layouts[0]);
        let y = Cloud::random(kind, (short, width), single, !seed).ordered(layouts[1]);
        x.values[(long / 2) * width..][..width].copy_from_slice(y.row(short - 1));
        x.values[(long - 1) * width..].fill(0.0);
        let spec = named(name);
        check_cdist(&x, &y, &spec, 2);
        for device in device_per_level() {
            let (tall, wide) = (cdist(device, &x, &y, &spec), cdist(device, &y, &x, &spec));
            let copy = tall[long / 2 * short + short - 1];
            prop_assert!(long < 3 || copy == 0.0 || copy.is_nan());
            for (at, got) in tall.into_iter().enumerate() {
                let other = wide[at % short * long + at / short];
                prop_assert!(same(got, other) || (got - other).abs() < 1e-5 * got.max(1.0), "at {at}");
            }
        }
    }
}

/// Gives two corners a copy and a near copy, and makes row 1 of another kind.
fn check_with_odd_rows(mut x: Cloud, mut y: Cloud, odd: Kind, name: &'static str) {
    let (width, last) = (x.width, (y.len - 1) * x.width);
    x.values[width..2 * width].copy_from_slice(Cloud::random(odd, (1, width), x.single, 1).row(0));
    y.values[..width].copy_from_slice(x.row(x.len - 1));
    y.values[last..].copy_from_slice(x.row(x.len - 1));
    y.values[last] = x.values[0];
    let cells = cells(x.len, y.len, 4, 7).into_iter().chain([(1, 0), (1, 200)]);
    check_cells(&x, &y, &named(name), cells);
}

#[test]
fn large_matrices_of_angles_are_accurate() {
    for (name, kind, width, single, order) in [
        ("cosine", Kind::Uniform, 192, true, Order::Rows),
        ("cosine", Kind::Signed, 193, false, Order::Columns),
        ("correlation", Kind::Uniform, 260, true, Order::Backwards),
        ("cosine", Kind::NearDuplicates, 200, true, Order::Rows),
    ] {
        let cloud = |len, seed| Cloud::random(kind, (len, width), single, seed);
        check_with_odd_rows(cloud(803, 1), cloud(810, 2).ordered(order), Kind::Huge, name);
    }
}

#[test]
fn large_matrices_keep_nan_and_infinity() {
    for (name, special, single) in
        ["euclidean", "cosine", "chebyshev", "canberra"].into_iter().flat_map(|name| {
            [(name, f64::NAN, true), (name, f64::NAN, false), (name, f64::INFINITY, false)]
        })
    {
        let cloud = |seed| Cloud::random(Kind::Signed, (370, 70), single, seed);
        let (mut x, y) = (cloud(1), cloud(2));
        x.values[70 + 7] = special;
        for device in device_per_level() {
            let all = cdist(device, &x, &y, &named(name));
            let alone = cdist(device, &x.rows(1..2), &y, &named(name));
            assert!(all[370..].iter().zip(alone).all(|(&got, want)| same(got, want)), "{name}");
            assert_eq!(all.iter().filter(|distance| !distance.is_finite()).count(), 370, "{name}");
        }
    }
}

#[test]
fn whole_distances_are_exact() {
    for single in [true, false] {
        let points = (0..800).flat_map(|i| [3.0 * f64::from(i), 4.0 * f64::from(i)]).collect();
        let x = Cloud::flat(points, 800, single);
        for device in device_per_level() {
            let got = cdist(device, &x.rows(0..1), &x, &named("euclidean"));
            assert!(got.into_iter().eq((0..800).map(|i| 5.0 * f64::from(i))));
        }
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
        (70_000, 2, 3),
        (5000, 11, 20),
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
            check_cdist(&constant(m, 0.1), &constant(n, 0.7), &named(name), 0);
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
