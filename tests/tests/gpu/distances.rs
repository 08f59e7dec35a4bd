//! cdist and pdist against exact arithmetic, and whole matrices against the CPU's.

use proptest::prelude::*;
use quernel::{Fault, HostArray, Metric, Queue};
use quernel_tests::distances::calls::{cdist, pdist, values};
use quernel_tests::distances::clouds::{Cloud, Kind, Seeded, kinds, named, orders, random_spec};
use quernel_tests::distances::forms::admits;
use quernel_tests::distances::{Spec, distance, same};
use quernel_tests::{config, gpu};

/// The fewest rows a side that are tiled.
pub const TILED: usize = 12;

/// Every metric that a GPU has.
pub fn all_metrics() -> Vec<Metric> {
    Metric::ALL.iter().copied().filter(|&metric| metric != Metric::Mahalanobis).collect()
}

pub fn metrics() -> impl Strategy<Value = Metric> {
    prop::sample::select(all_metrics())
}

/// Whether a case is in `f32`. A software device compiles slowly, so there a metric has one type
/// on tiles and the other off them, unless `PROPTEST_CASES` asks for a longer hunt.
pub fn is_single(queue: &Queue, metric: Metric, tiled: bool, drawn: bool) -> bool {
    let is_slow = quernel::gpu::abilities(queue.device()).unwrap().loop_limit < usize::MAX;
    match is_slow && std::env::var_os("PROPTEST_CASES").is_none() {
        true => (metric as usize).is_multiple_of(2) == tiled,
        false => drawn,
    }
}

/// Checks the corners of a matrix, and the cells that are furthest from the CPU's.
pub fn check(got: &[f64], [x, y]: [&Cloud; 2], spec: &Spec) {
    let cpu = cdist(Queue::global().unwrap().device(), x, y, spec);
    assert_eq!(got.len(), cpu.len());
    let apart = |at: usize| match same(got[at], cpu[at]) {
        true => 0.0,
        false => (got[at] - cpu[at]).abs(),
    };
    let furthest =
        |gap: &dyn Fn(usize) -> f64| (0..got.len()).max_by_key(|&at| gap(at).abs().to_bits());
    let relative = |at: usize| if apart(at) == 0.0 { 0.0 } else { apart(at) / cpu[at] };
    for at in [0, got.len() - 1].into_iter().chain(furthest(&apart)).chain(furthest(&relative)) {
        let (i, j) = (at / y.len, at % y.len);
        let want = distance(spec, &x.exact(i), &y.exact(j));
        let (got, name) = (got[at], spec.name);
        assert!(
            admits(&want, got, x.single),
            "{name} {:?} at {i}, {j}: {got:e} is not {:e}",
            spec.p,
            want.value()
        );
    }
}

fn check_cdist(queue: &Queue, x: &Cloud, y: &Cloud, spec: &Spec) {
    check(&cdist(queue.device(), x, y, spec), [x, y], spec);
}

/// Checks that a cloud with itself is symmetric, has a zero diagonal, and agrees with pdist.
fn check_square(queue: &Queue, x: &Cloud, spec: &Spec) {
    let (square, n) = (cdist(queue.device(), x, x, spec), x.len);
    let condensed = pdist(queue.device(), x, spec);
    assert_eq!(condensed.len(), n * (n - 1) / 2);
    let is_symmetric = spec.name != "kldivergence" && spec.w.is_none();
    for ((i, j), got) in (0..n).flat_map(|i| (i + 1..n).map(move |j| (i, j))).zip(condensed) {
        assert!(same(got, square[i * n + j]), "at {i}, {j}");
        assert!(same(got, square[j * n + i]) || !is_symmetric, "at {j}, {i}");
    }
    if !["inner_product", "russellrao"].contains(&spec.name) {
        assert!(square.iter().step_by(n + 1).all(|&own| own == 0.0 || own.is_nan()));
    }
    check(&square, [x, x], spec);
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(400) })]

    #[test]
    fn cdist_is_accurate(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, layouts in [orders(), orders()],
        m in prop_oneof![1..4_usize, 12..20_usize],
        n in prop_oneof![1..5_usize, 12..80_usize],
        width in prop_oneof![4 => 0..6_usize, 4 => 0..70_usize, 1 => 120..270_usize],
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let single = is_single(&queue, metric, m.min(n) >= TILED, single);
        let (spec, width) = random_spec(metric, width, seed);
        let x = Cloud::random(kind, (m, width), single, seed).suiting(&spec).ordered(layouts[0]);
        let y = Cloud::random(kind, (n, width), single, !seed).suiting(&spec).ordered(layouts[1]);
        check_cdist(&queue, &x, &y, &spec);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(40) })]

    #[test]
    fn a_cloud_with_itself_is_symmetric_and_agrees_with_pdist(
        metric in metrics(), kind in kinds(), single: bool, seed: u64, order in orders(),
        n in prop_oneof![2..20_usize, 60..70_usize], width in 1..30_usize,
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let single = is_single(&queue, metric, n >= TILED, single);
        let (spec, width) = random_spec(metric, width, seed);
        check_square(&queue, &Cloud::random(kind, (n, width), single, seed).suiting(&spec).ordered(order), &spec);
    }

    /// The reference takes finite values only, so the CPU stands in for it.
    #[test]
    fn nan_and_infinity_mean_what_they_do_on_the_cpu(single: bool, seed: u64, m in 1..20_usize, width in 1..12_usize) {
        let Some(queue) = gpu() else { return Ok(()) };
        let (mut random, specials) = (Seeded(seed), [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0, 0.0, -0.0]);
        for metric in all_metrics().into_iter().skip(seed as usize % 4).step_by(4) {
            let (spec, width) = random_spec(metric, width, seed);
            let single = is_single(&queue, metric, m >= TILED, single);
            let [x, y] = [m, 14].map(|len| {
                let mut rows = Cloud::random(Kind::Uniform, (len, width), single, seed ^ len as u64);
                rows.values.iter_mut().step_by(7).for_each(|value| *value = specials[random.below(specials.len())]);
                rows
            });
            let want = cdist(Queue::global().unwrap().device(), &x, &y, &spec);
            for (at, (got, want)) in cdist(queue.device(), &x, &y, &spec).into_iter().zip(want).enumerate() {
                let (x, y) = (x.row(at / 14), y.row(at % 14));
                prop_assert!(same(got, want) || (got - want).abs() < 1e-4 * want.abs().clamp(1.0, 1e30), "{spec:?} of {x:?}, {y:?}: {got} is not {want}");
            }
        }
    }
}

/// The rows a side at which the device takes its largest tiles, and expands squares of `width`.
fn large(queue: &Queue, width: usize) -> usize {
    ((quernel::gpu::abilities(queue.device()).unwrap().processors << 24) / width).isqrt() + 3
}

#[test]
fn large_tiles_and_expanded_squares_are_accurate() {
    let Some(queue) = gpu() else { return };
    let n = large(&queue, 100);
    for (name, kind) in
        [("euclidean", Kind::FarFromOrigin), ("cosine", Kind::Signed), ("l2", Kind::FarClusters)]
    {
        let mut x = Cloud::random(kind, (n, 100), true, 1);
        // Near twins, which no sample meets.
        (0..100).for_each(|k| x.values[500 + k] = x.values[100 + k] + f64::from(k == 7));
        let x = Cloud::flat(x.values, n, true);
        check_square(&queue, &x, &named(name.parse::<Metric>().unwrap().names()[0]));
    }
    // Two values round the same way again and again, and rows that share most of them cancel.
    for (single, width) in [(true, 128), (true, 1000), (false, 300)] {
        let [x, y] = [1, 2].map(|seed| {
            let (len, mut random) = (large(&queue, width), Seeded(seed));
            let value = |at: usize| match (at / width).is_multiple_of(2)
                && at / width < 60
                && at % 10 < 7
            {
                true => 0.7,
                false => {
                    if random.below(2) == 0 {
                        0.7
                    } else {
                        -0.7
                    }
                }
            };
            Cloud::flat((0..len * width).map(value).collect(), len, single)
        });
        check_cdist(&queue, &x, &y, &named("sqeuclidean"));
    }
}

#[test]
fn very_wide_rows_lose_no_digits() {
    let Some(queue) = gpu() else { return };
    for (m, n, width) in [(1, 2, 20_001), (13, 12, 4097)] {
        // Equal terms round the same way every time, which is the worst case for a running sum.
        let constant = |len, value| Cloud::flat(vec![value; len * width], len, true);
        for (name, scale) in [("sqeuclidean", 1.0), ("cityblock", 1.0), ("euclidean", 1e-25)] {
            check_cdist(&queue, &constant(m, 0.1 * scale), &constant(n, 0.7 * scale), &named(name));
        }
    }
}

#[test]
fn rows_far_from_the_origin_are_five_apart() {
    let Some(queue) = gpu() else { return };
    for (base, single) in [(3e4, true), (3e8, false)] {
        for (width, copies) in [(2, 1), (17, 2), (64, 40), (300, 1)] {
            let padded = |x: f64, y: f64| [vec![x, y], vec![0.0; width - 2]].concat();
            let x = Cloud::flat(padded(base, 0.0).repeat(copies), copies, single);
            let y = Cloud::flat(padded(base + 3.0, 4.0).repeat(copies), copies, single);
            assert!(cdist(queue.device(), &x, &y, &named("euclidean")).iter().all(|&d| d == 5.0));
        }
    }
}

#[test]
fn extreme_scales_neither_overflow_nor_underflow() {
    let Some(queue) = gpu() else { return };
    for (spec, rows, single, want) in quernel_tests::distances::clouds::extremes() {
        let got = pdist(queue.device(), &Cloud::of(&rows, single), &spec)[0];
        assert!((got / want - 1.0).abs() < if single { 1e-6 } else { 1e-13 }, "{spec:?}: {got}");
    }
}

#[test]
fn missing_variances_are_estimated_from_both_sides() {
    let Some(queue) = gpu() else { return };
    let [x, y] = [5, 9].map(|len| Cloud::random(Kind::FarFromOrigin, (len, 3), false, len as u64));
    let [got, want] = [&queue, Queue::global().unwrap()]
        .map(|queue| cdist(queue.device(), &x, &y, &named("seuclidean")));
    assert!(
        got.iter().zip(&want).all(|(got, want)| (got / want - 1.0).abs() < 1e-12),
        "{got:?} {want:?}"
    );
}

#[test]
fn integers_are_exact_or_refused_and_no_rows_give_nothing() {
    let Some(queue) = gpu() else { return };
    let near = 1_i64 << 52;
    assert_eq!(
        values(&quernel::pdist(&[[near, 4], [near + 3, 0]]).on(&queue).run().unwrap()),
        [5.0]
    );
    let none = HostArray::new::<f32>(&[], &[0, 2]).unwrap();
    assert_eq!(
        quernel::cdist(&none, &[[1.0_f32, 2.0]]).metric("cosine").on(&queue).run().unwrap().shape(),
        [0, 1]
    );
    for (call, text) in [
        (
            quernel::pdist(&[[1_i64 << 62], [0]]),
            "x: pdist does not take integers of 2^53 or more on",
        ),
        (
            quernel::pdist(&[[1.0], [0.0]]).metric("mahalanobis"),
            "metric: pdist does not take mahalanobis on",
        ),
    ] {
        let error = call.on(&queue).run().unwrap_err();
        assert!(
            error.fault() == Some(Fault::Unsupported) && error.to_string().starts_with(text),
            "{error}"
        );
    }
}
