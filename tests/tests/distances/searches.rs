//! knn and radius against a full sort, on every route.

use proptest::prelude::*;
use quernel::Metric;
use quernel_tests::distances::{Spec, distance};
use quernel_tests::{config, device_per_level, device_with_threads};

use crate::calls::{Found, knn, radius};
use crate::clouds::{Cloud, Kind, kinds, named, orders, random_spec};
use crate::matrices::{admits, metrics};

/// Each query's whole ranking. With `k = n` no pair can be screened out, so each is measured.
fn ranking(x: Option<&Cloud>, data: &Cloud, spec: &Spec) -> Found {
    let all = data.len - usize::from(x.is_none());
    let found = knn(&device_per_level()[0], x, data, all, spec, false);
    let sign = if spec.name == "inner_product" { -1.0 } else { 1.0 };
    for (i, found) in found.iter().enumerate() {
        let rank =
            |&(d, j): &(f64, usize)| (d.is_nan(), if d.is_nan() { 0.0 } else { sign * d }, j);
        assert!(
            found.windows(2).all(|pair| rank(&pair[0]) < rank(&pair[1])),
            "query {i} is not sorted"
        );
        let mut rows: Vec<_> = found.iter().map(|entry| entry.1).collect();
        rows.sort_unstable();
        assert!(rows.into_iter().eq((0..data.len).filter(|&j| x.is_some() || j != i)));
    }
    let (queries, last) = (x.unwrap_or(data), found.len() - 1);
    for (i, (got, j)) in
        [(0, found[0][0]), (last, found[last][all / 2]), (last, found[last][all - 1])]
    {
        let want = distance(spec, &queries.exact(i), &data.exact(j));
        assert!(
            admits(&want, got, data.single),
            "{spec:?} at {i}, {j}: {got:e} is not {:e}",
            want.value()
        );
    }
    found
}

fn assert_same(got: &[Vec<(f64, usize)>], want: &[Vec<(f64, usize)>]) {
    assert_eq!(got.len(), want.len());
    let text = |found: &[(f64, usize)]| {
        format!("{:?}", found.iter().map(|&(d, j)| (d + 0.0, j)).collect::<Vec<_>>())
    };
    for (i, (got, want)) in got.iter().zip(want).enumerate().filter(|(_, (got, want))| got != want)
    {
        assert_eq!(text(got), text(want), "query {i}");
    }
}

/// Checks knn and radius, in one call and through an index, against the first queries' `ranking`.
fn check_searches(x: Option<&Cloud>, data: &Cloud, k: usize, spec: &Spec, ranking: &Found) {
    let nearest: Found = ranking.iter().map(|found| found[..k].to_vec()).collect();
    let r = Some(nearest[0][k - 1].0).filter(|r| !r.is_nan()).unwrap_or(1.0);
    let within = |found: &Vec<(f64, usize)>| {
        let mut found: Vec<_> = found.iter().filter(|entry| entry.0 <= r).copied().collect();
        found.sort_by_key(|entry| entry.1);
        found
    };
    let within: Found = ranking.iter().map(within).collect();
    for (index, device) in device_per_level().iter().enumerate() {
        let indexed = (index + k).is_multiple_of(2);
        assert_same(&knn(device, x, data, k, spec, indexed)[..ranking.len()], &nearest);
        if ranking.len() == x.unwrap_or(data).len || within[0].len() < 50 {
            assert_same(&radius(device, x, data, r, spec, !indexed)[..ranking.len()], &within);
        }
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn searches_agree_with_a_full_sort(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, order in orders(),
        m in prop_oneof![0..3_usize, 1..12_usize],
        n in prop_oneof![2..20_usize, 2..600_usize],
        width in prop_oneof![1..5_usize, 1..40_usize],
        k in prop_oneof![1..4_usize, 1..50_usize],
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let n = if m == 0 { n.min(70) } else { n };
        let x = (m > 0).then(|| Cloud::random(kind, (m, width), single, seed).suiting(&spec));
        let data = Cloud::random(kind, (n, width), single, !seed).suiting(&spec).ordered(order);
        check_searches(x.as_ref(), &data, k.min(n - 1), &spec, &ranking(x.as_ref(), &data, &spec));
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn searches_in_few_dimensions_agree_with_a_full_sort(
        metric in metrics(), kind in prop_oneof![Just(Kind::Signed), kinds()], single: bool, seed: u64,
        n in 2048..4500_usize, width in 1..6_usize, k in prop_oneof![1..12_usize, 1..100_usize],
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let x = Cloud::random(kind, (6, width), single, seed).suiting(&spec);
        let data = Cloud::random(kind, (n, width), single, !seed).suiting(&spec);
        check_searches(Some(&x), &data, k, &spec, &ranking(Some(&x), &data, &spec));
    }

    #[test]
    fn screened_searches_agree_with_a_full_sort(
        name in prop::sample::select(vec!["euclidean", "sqeuclidean", "seuclidean", "cosine", "correlation", "hellinger", "inner_product"]),
        kind in prop_oneof![Just(Kind::Uniform), Just(Kind::Outliers), kinds()],
        single: bool, seed: u64, order in orders(),
        n in 1024..5000_usize, width in prop_oneof![1..5_usize, 8..40_usize], k in 1..20_usize,
    ) {
        let (spec, width) = random_spec(name.parse::<Metric>().unwrap(), width, seed);
        let mut x = Cloud::random(kind, (130, width), single, seed);
        x.values[3 * width..4 * width].iter_mut().for_each(|value| *value *= -0.5);
        let data = Cloud::random(kind, (n, width), single, !seed).ordered(order);
        check_searches(Some(&x), &data, k, &spec, &ranking(Some(&x.rows(0..12)), &data, &spec));
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn the_nearest_of_few_rows_agree_with_a_full_sort(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, orders in [orders(), orders()],
        (m, n) in prop_oneof![4 => (6..200_usize, 1..20_usize), 1 => (2100..2200_usize, 1..20_usize), 3 => (6..80_usize, 20..400_usize)],
        width in prop_oneof![1..5_usize, 1..40_usize],
        k in prop_oneof![Just(1), 1..9_usize, 1..100_usize],
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let x = Cloud::random(kind, (m, width), single, seed).suiting(&spec).ordered(orders[0]);
        let data = Cloud::random(kind, (n + 1, width), single, !seed).suiting(&spec).ordered(orders[1]);
        check_searches(Some(&x), &data, k.min(n + 1), &spec, &ranking(Some(&x), &data, &spec));
    }
}

#[test]
fn neighbours_whose_squares_leave_the_range_are_found() {
    for (single, scale) in [(true, 1e25), (true, 1e-25), (false, 1e200), (false, 1e-200)] {
        let rows: Vec<_> = (1..=40).rev().map(|i| [3.0 * f64::from(i) * scale, 0.0]).collect();
        for (queries, device) in [1, 20].into_iter().zip(device_per_level().iter().cycle()) {
            let (x, data) = (Cloud::of(&vec![[0.0; 2]; queries], single), Cloud::of(&rows, single));
            let want = [39, 38, 37].map(|j| (data.row(j)[0], j)).to_vec();
            assert_same(
                &knn(device, Some(&x), &data, 3, &named("euclidean"), false),
                &vec![want; queries],
            );
        }
    }
}

#[test]
fn rows_that_come_ever_nearer_or_repeat_agree_with_a_full_sort() {
    let (x, rows) = (Cloud::random(Kind::Signed, (100, 9), true, 1), 0..9 * 3000);
    let nearing = rows.clone().map(|at| f64::from(4000 - at / 9 + at % 5)).collect();
    let repeating = rows.map(|at| f64::from(at % (9 * 4) % 7)).collect();
    for (values, name) in [(nearing, "euclidean"), (repeating, "cosine")] {
        let (data, spec) = (Cloud::flat(values, 3000, true), named(name));
        check_searches(Some(&x), &data, 7, &spec, &ranking(Some(&x.rows(0..9)), &data, &spec));
    }
}

#[test]
fn few_rows_that_repeat_agree_with_a_full_sort() {
    for (single, name, k) in [(true, "euclidean", 1), (false, "cityblock", 3), (true, "cosine", 30)]
    {
        let x = Cloud::random(Kind::FewValues, (2700, 2), single, 1);
        let (data, spec) = (Cloud::random(Kind::FewValues, (200, 2), single, 2), named(name));
        check_searches(Some(&x), &data, k, &spec, &ranking(Some(&x.rows(0..200)), &data, &spec));
    }
}

#[test]
fn a_row_with_many_copies_has_the_first_others_as_neighbours() {
    let data = Cloud::flat((0..2400 * 20).map(|at| f64::from(at / 20 % 3)).collect(), 2400, false);
    let found = knn(&device_with_threads(2), None, &data, 2, &named("cityblock"), false);
    for (i, found) in found.iter().enumerate() {
        let copies = (i % 3..).step_by(3).filter(|&j| j != i).take(2);
        assert!(copies.map(|j| (0.0, j)).eq(found.iter().copied()), "{found:?} for {i}");
    }
}

#[test]
fn large_self_joins_leave_each_row_out() {
    for (kind, shape) in
        [(Kind::FewValues, (1100, 8)), (Kind::FewValues, (2100, 4)), (Kind::Uniform, (9000, 2))]
    {
        let (data, spec) = (Cloud::random(kind, shape, true, 1), named("euclidean"));
        let mut others = ranking(Some(&data.rows(0..40)), &data, &spec);
        others.iter_mut().enumerate().for_each(|(i, found)| found.retain(|entry| entry.1 != i));
        check_searches(None, &data, 3, &spec, &others);
    }
}

#[test]
fn neighbours_do_not_depend_on_threads_or_batch_size() {
    let cloud = |len, seed| Cloud::random(Kind::NearDuplicates, (len, 24), true, seed);
    let (x, data, spec) = (cloud(200, 1), cloud(20_000, 2), named("euclidean"));
    let all = knn(&device_with_threads(1), Some(&x), &data, 5, &spec, false);
    for (threads, batch) in [(2, 200), (3, 1), (8, 17)] {
        let some =
            knn(&device_with_threads(threads), Some(&x.rows(0..batch)), &data, 5, &spec, false);
        assert_same(&some, &all[..batch]);
    }
}

#[test]
fn ties_go_to_the_lowest_index() {
    for (threads, single) in [(1, true), (2, false), (3, true), (8, false)] {
        let (x, data) =
            (Cloud::of(&[[0.0]], single), Cloud::of(&[[1.0], [-1.0]].repeat(300), single));
        let found =
            knn(&device_with_threads(threads), Some(&x), &data, 3, &named("euclidean"), false);
        assert_eq!(found, [[(1.0, 0), (1.0, 1), (1.0, 2)]]);
    }
}

#[test]
fn nan_ranks_after_infinity_and_is_never_within_a_radius() {
    let (x, spec) = (Cloud::of(&[[0.0]], false), named("euclidean"));
    let data = Cloud::of(&[[f64::NAN], [f64::INFINITY], [2.0], [f64::NAN], [1.0]], false);
    for device in device_per_level() {
        let want = [(1.0, 4), (2.0, 2), (f64::INFINITY, 1), (f64::NAN, 0), (f64::NAN, 3)];
        assert_same(&knn(device, Some(&x), &data, 5, &spec, false), &[want.to_vec()]);
        let within = radius(device, Some(&x), &data, f64::INFINITY, &spec, false);
        assert_eq!(within, [[(f64::INFINITY, 1), (2.0, 2), (1.0, 4)]]);
    }
}

#[test]
fn an_index_of_bits_counts_the_differences_of_any_query() {
    let (data, spec) = (Cloud::random(Kind::Binary, (300, 70), true, 1), named("hamming"));
    for kind in [Kind::Binary, Kind::FewValues] {
        let x = Cloud::random(kind, (3, 70), true, 2);
        check_searches(Some(&x), &data, 4, &spec, &ranking(Some(&x), &data, &spec));
    }
}
