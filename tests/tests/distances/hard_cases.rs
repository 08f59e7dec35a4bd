//! Small inputs on which other libraries cancel, overflow or round.

use quernel::{Distance, HostArray, Metric};
use quernel_tests::device_per_level;
use quernel_tests::distances::{Spec, distance, same};
use quernel_tests::exact::Exact;

use crate::calls::{cdist, knn, pdist, values};
use crate::clouds::{Cloud, Kind, extremes, named};

#[test]
fn rows_far_from_the_origin_are_five_apart_at_any_width_and_batch_size() {
    for (base, single) in [(3e4, true), (3e8, false)] {
        for (width, copies) in [(2, 1), (3, 7), (17, 2), (64, 40), (300, 1), (16, 600)] {
            let padded = |x: f64, y: f64| [vec![x, y], vec![0.0; width - 2]].concat();
            let x = Cloud::flat(padded(base, 0.0).repeat(copies), copies, single);
            let y = Cloud::flat(padded(base + 3.0, 4.0).repeat(2 * copies), 2 * copies, single);
            for device in device_per_level() {
                assert!(cdist(device, &x, &y, &named("euclidean")).iter().all(|&d| d == 5.0));
                let found = knn(device, Some(&x), &y, 1, &named("euclidean"), false);
                assert!(found.iter().all(|found| found == &[(5.0, 0)]));
            }
        }
    }
}

#[test]
fn a_copy_gives_a_zero_diagonal_and_a_symmetric_matrix() {
    let x = Cloud::flat((0..510).map(|i| f64::from(i).sin() * 7.0 + 50.0).collect(), 30, true);
    for (device, name) in
        device_per_level().iter().flat_map(|one| [(one, "euclidean"), (one, "cosine")])
    {
        let matrix = cdist(device, &x, &x.clone(), &named(name));
        for (i, j) in (0..900).map(|at| (at / 30, at % 30)) {
            assert_eq!(matrix[i * 30 + j], if i == j { 0.0 } else { matrix[j * 30 + i].abs() });
        }
    }
}

#[test]
fn extreme_scales_neither_overflow_nor_underflow() {
    for (spec, rows, single, want) in extremes() {
        for device in device_per_level() {
            let got = pdist(device, &Cloud::of(&rows, single), &spec)[0];
            assert!((got / want - 1.0).abs() < 1e-14, "{spec:?}: {got}");
        }
    }
}

#[test]
fn one_nan_at_any_position_spoils_only_its_own_row() {
    let ignoring = [
        "hamming",
        "nan_euclidean",
        "jaccard",
        "dice",
        "russellrao",
        "rogerstanimoto",
        "sokalsneath",
        "yule",
    ];
    let special = ["haversine", "mahalanobis", "seuclidean"];
    let names = Metric::ALL.iter().map(|metric| metric.names()[0]);
    for name in names.filter(|name| !ignoring.contains(name) && !special.contains(name)) {
        for width in (2..71).step_by(if name == "chebyshev" { 1 } else { 17 }).chain([130]) {
            let x = Cloud::random(Kind::Uniform, (3, width), width % 2 == 0, 1);
            let mut y = Cloud::random(Kind::Uniform, (width + 1, width), x.single, 2);
            (0..width).for_each(|k| y.values[k * width + k] = f64::NAN);
            let spec = Spec { p: (name == "minkowski").then_some(2.7), ..named(name) };
            for (device, rows) in
                device_per_level().iter().flat_map(|one| [(one, 0..1), (one, 0..3)])
            {
                for (at, got) in cdist(device, &x.rows(rows), &y, &spec).into_iter().enumerate() {
                    assert_eq!(got.is_nan(), at % y.len < width, "{name} at {at}, width {width}");
                }
            }
        }
    }
}

#[test]
fn zero_rows_give_what_the_definitions_do() {
    for &metric in Metric::ALL
        .iter()
        .filter(|metric| !metric.parameters().iter().any(|name| name.starts_with('V')))
    {
        let (spec, x) =
            (named(metric.names()[0]), Cloud::of(&[[0.0, 0.0], [0.0, 0.0], [0.0, 1.0]], false));
        let got = cdist(&device_per_level()[0], &x, &x, &spec);
        for (at, got) in got.into_iter().enumerate() {
            assert!(
                distance(&spec, &x.exact(at / 3), &x.exact(at % 3)).admits(got),
                "{metric} at {at}: {got}"
            );
        }
    }
}

#[test]
fn nan_euclidean_scales_up_the_coordinates_that_both_rows_have() {
    let x = Cloud::of(
        &[[3.0, f64::NAN, f64::NAN, 6.0], [1.0, f64::NAN, 4.0, 5.0], [f64::NAN; 4]],
        false,
    );
    for device in device_per_level() {
        let got = pdist(device, &x, &named("nan_euclidean"));
        assert!(
            got.iter().zip([10_f64.sqrt(), f64::NAN, f64::NAN]).all(|(&a, b)| same(a, b)),
            "{got:?}"
        );
    }
}

#[test]
fn huge_integers_lose_nothing() {
    let base = 1_i64 << 62;
    let rows = [[base, base + 5, base + 1], [base + 3, base + 1, base + 1], [-base, 0, 7]];
    let exact = rows.map(|row| row.map(Exact::from));
    for name in [
        "euclidean",
        "cityblock",
        "chebyshev",
        "hamming",
        "canberra",
        "braycurtis",
        "correlation",
        "kldivergence",
        "sqeuclidean",
        "cosine",
        "inner_product",
        "jaccard",
    ] {
        let got = values(&quernel::pdist(&rows).metric(name).run().unwrap());
        for (got, (i, j)) in got.into_iter().zip([(0, 1), (0, 2), (1, 2)]) {
            assert!(
                distance(&named(name), &exact[i], &exact[j]).admits(got),
                "{name} at {i}, {j}: {got}"
            );
        }
    }
    let (distances, indices) =
        quernel::knn(&[[u64::MAX]], &[[u64::MAX - 9], [u64::MAX - 2]], 1).run().unwrap();
    assert_eq!((values(&distances), values(&indices)), (vec![2.0], vec![1.0]));
}

#[test]
fn time_stamps_in_nanoseconds_lose_nothing() {
    // Bursts of events, over an hour and over years.
    for apart in [1_i64 << 38, 1 << 56] {
        let stamp = |i: i64| (1 << 60) + i / 5 * apart + i * i % 11;
        let rows: [[i64; 2]; 60] = std::array::from_fn(|i| [stamp(i as i64), i as i64 % 3]);
        let exact = rows.map(|row| row.map(Exact::from));
        for name in ["euclidean", "sqeuclidean", "cityblock", "chebyshev"] {
            let all = values(&quernel::cdist(&rows, &rows).metric(name).run().unwrap());
            let (nearest, _) = quernel::knn(&rows, &rows, 7).metric(name).run().unwrap();
            for (i, (all, nearest)) in all.chunks(60).zip(values(&nearest).chunks(7)).enumerate() {
                let want = |j: usize| distance(&named(name), &exact[i], &exact[j]);
                assert!((0..60).all(|j| want(j).admits(all[j])), "{name} from {i}");
                let mut order: Vec<_> = (0..60).collect();
                order.sort_by(|&a, &b| all[a].total_cmp(&all[b]));
                assert!(order.into_iter().zip(nearest).all(|(j, &got)| want(j).admits(got)));
            }
        }
    }
}

#[test]
fn estimated_spreads_do_not_depend_on_scale_or_offset() {
    let x = Cloud::random(Kind::FewValues, (40, 3), false, 1);
    for name in ["seuclidean", "mahalanobis"] {
        let want = pdist(&device_per_level()[0], &x, &named(name));
        for (scale, offset) in [(1e200, 0.0), (1e-200, 0.0), (1.0, 1e15)] {
            let moved = Cloud::flat(
                x.values.iter().map(|value| value * scale + offset).collect(),
                40,
                false,
            );
            let got = pdist(&device_per_level()[0], &moved, &named(name));
            assert!(
                got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= 1e-12 * want),
                "{name} {scale}"
            );
        }
    }
}

#[test]
fn no_rows_give_empty_results() {
    let (none, some) = (HostArray::new::<f32>(&[], &[0, 2]).unwrap(), [[1.0_f32, 2.0]]);
    for metric in [Distance::minkowski(3.0), Metric::Cosine.into(), Metric::Haversine.into()] {
        assert_eq!(
            quernel::cdist(&none, &some).metric(metric.clone()).run().unwrap().shape(),
            [0, 1]
        );
        assert_eq!(
            quernel::cdist(&some, &none).metric(metric.clone()).run().unwrap().shape(),
            [1, 0]
        );
        assert_eq!(quernel::pdist(&some).metric(metric.clone()).run().unwrap().shape(), [0]);
        assert_eq!(
            quernel::knn(&none, &some, 1).metric(metric.clone()).run().unwrap().1.shape(),
            [0, 1]
        );
        let (indptr, indices, _) =
            quernel::radius(&some, &none, 9.0).metric(metric.clone()).run().unwrap();
        assert_eq!((values(&indptr), indices.len()), (vec![0.0, 0.0], 0));
        assert_eq!(
            values(&quernel::radius(&none, &some, 9.0).metric(metric).run().unwrap().0),
            [0.0]
        );
    }
}

#[test]
fn weights_lose_no_subnormal_gaps_beside_an_ordinary_coordinate() {
    let least = f64::from_bits(1);
    let row = |rest: f64| Cloud::flat([vec![1.0], vec![rest; 100]].concat(), 1, false);
    for (name, gap, weight, steps) in [
        ("cityblock", least, 0.3, 30.0),
        ("euclidean", least, 0.16, 4.0),
        ("braycurtis", least, 0.3, 50.0),
        ("cityblock", 0.3, least, 30.0),
    ] {
        let spec = Spec { w: Some(vec![weight; 101]), ..named(name) };
        for device in device_per_level() {
            assert_eq!(cdist(device, &row(gap), &row(0.0), &spec), [steps * least], "{name}");
        }
    }
}
