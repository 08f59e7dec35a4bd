//! cdist and pdist on sparse rows against the reference, for every metric and form.

use proptest::prelude::*;
use quernel::{Format, Matrix, Metric, Queue};
use quernel_tests::distances::{Spec, distance, same};
use quernel_tests::{config, device_per_level, device_with_threads};

use crate::calls::{self, values};
use crate::clouds::{Cloud, Kind, Seeded, kinds, named, random_spec};
use crate::forms::*;
use crate::queue;

fn cloud(kind: Kind, shape: (usize, usize), single: bool, spread: Spread, seed: u64) -> Cloud {
    thinned(Cloud::random(kind, shape, single, seed), spread, seed)
}

/// Checks the corners and `count` seeded cells at every SIMD level.
fn check_cdist([x, y]: [&Cloud; 2], forms: [Form; 2], spec: &Spec, count: usize) {
    let run =
        |queue: Queue| cdist(&stored(&queue, x, forms[0]), &stored(&queue, y, forms[1]), spec);
    let results: Vec<_> = device_per_level().iter().map(Queue::new).map(run).collect();
    let mut random = Seeded(7);
    let corners = [(0, 0), (0, y.len - 1), (x.len - 1, 0), (x.len - 1, y.len - 1)];
    for (i, j) in (0..count).map(|_| (random.below(x.len), random.below(y.len))).chain(corners) {
        let want = distance(spec, &x.exact(i), &y.exact(j));
        for got in results.iter().map(|result| result[i * y.len + j]) {
            let name = spec.name;
            assert!(
                admits(&want, got, x.single),
                "{name} at {i}, {j}: {got:e} is not {:e}",
                want.value()
            );
        }
    }
}

/// Whether two results are within a loose bound of each other, for checks of whole matrices.
fn agree(a: f64, b: f64) -> bool {
    same(a, b) || (a - b).abs() <= 1e-10 * a.abs().max(1.0)
}

proptest! {
    #![proptest_config(config(1200))]

    #[test]
    fn cdist_is_accurate(
        metric in metrics(), kind in kinds(), single: bool, seed: u64,
        forms in form_pairs(), spread in spreads(),
        m in prop_oneof![1..4_usize, 1..40_usize],
        n in prop_oneof![1..10_usize, 1..140_usize],
        width in prop_oneof![1 => 0..6_usize, 3 => 0..70_usize],
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let x = cloud(kind, (m, width), single, spread, seed).suiting(&spec);
        let y = cloud(kind, (n, width), single, spread, !seed).suiting(&spec);
        check_cdist([&x, &y], forms, &spec, 6);
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn a_cloud_with_itself_is_symmetric_and_agrees_with_pdist(
        metric in metrics(), kind in kinds(), single: bool, seed: u64,
        form in sparse_forms(), spread in spreads(),
        n in prop_oneof![2..20_usize, 100..200_usize], width in 1..70_usize,
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let x = cloud(kind, (n, width), single, spread, seed).suiting(&spec);
        let queue = Queue::new(&device_per_level()[seed as usize % device_per_level().len()]);
        let rows = stored(&queue, &x, form);
        let square = cdist(&rows, &stored(&queue, &x, Form::Csr), &spec);
        let condensed = quernel::pdist(&rows).metric(calls::distance(&spec)).run().unwrap();
        let pairs = (0..n).flat_map(|i| (i + 1..n).map(move |j| (i, j)));
        let is_plain = spec.w.is_none() && spec.v.is_none() && spec.vi.is_none();
        for ((i, j), distance) in pairs.zip(values(&condensed)) {
            let (upper, lower) = (square[i * n + j], square[j * n + i]);
            prop_assert!(same(upper, distance) || matches!(metric, Metric::Mahalanobis | Metric::Haversine));
            prop_assert!(same(upper, lower) || !is_plain || matches!(metric, Metric::KlDivergence | Metric::Haversine));
        }
        let is_reflexive = !matches!(metric, Metric::InnerProduct | Metric::RussellRao);
        for own in square.iter().step_by(n + 1).filter(|_| is_reflexive) {
            prop_assert!(*own == 0.0 || own.is_nan());
        }
    }

    /// The reference takes finite values only, so the dense kernels stand in for it.
    #[test]
    fn nan_and_infinity_mean_what_they_do_in_dense_rows(
        metric in metrics(), seed: u64, forms in form_pairs(), spread in spreads(),
        m in 1..12_usize, n in 1..80_usize, width in 1..30_usize,
    ) {
        let (spec, width) = random_spec(metric, width, seed);
        let mut random = Seeded(seed);
        let specials = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0];
        let [x, y] = [m, n].map(|len| {
            let mut rows = cloud(Kind::Uniform, (len, width), false, spread, seed ^ len as u64);
            for value in rows.values.iter_mut().step_by(37) {
                *value = specials[random.below(specials.len())];
            }
            rows
        });
        let got = cdist(&stored(queue(), &x, forms[0]), &stored(queue(), &y, forms[1]), &spec);
        let want = calls::cdist(queue().device(), &x, &y, &spec);
        for (at, (got, want)) in got.into_iter().zip(want).enumerate() {
            prop_assert!(agree(got, want), "{} at {at}: {got} is not {want}", spec.name);
        }
    }
}

proptest! {
    #![proptest_config(config(200))]

    /// A few rows against many have a route of their own, which gives up on some kinds.
    #[test]
    fn few_rows_against_many_agree_with_the_dense_kernels(
        name in prop::sample::select(vec!["euclidean", "sqeuclidean", "cosine", "cityblock"]),
        kind in prop_oneof![Just(Kind::Signed), Just(Kind::NearDuplicates), Just(Kind::FewValues), Just(Kind::FarFromOrigin)],
        seed: u64, spread in spreads(), is_tall: bool, form in prop_oneof![Just(Form::Csr), Just(Form::Dense)],
        many in prop_oneof![1..60_usize, 200..900_usize], few in prop_oneof![1..10_usize, 1..80_usize],
        width in 1..90_usize,
    ) {
        let mut x = cloud(kind, (many, width), false, spread, seed);
        let y = cloud(kind, (few, width), false, spread, !seed);
        x.values[many / 2 * width..][..width].copy_from_slice(y.row(few - 1));
        let ([x, y], forms) = if is_tall { ([&x, &y], [Form::Csr, form]) } else { ([&y, &x], [form, Form::Csr]) };
        let spec = named(name);
        check_cdist([x, y], forms, &spec, 2);
        let got = cdist(&stored(queue(), x, forms[0]), &stored(queue(), y, forms[1]), &spec);
        for (at, (got, want)) in got.into_iter().zip(calls::cdist(queue().device(), x, y, &spec)).enumerate() {
            let is_copy = want == 0.0 && got != 0.0 && name != "cosine";
            prop_assert!(agree(got, want) && !is_copy, "at {at}: {got} is not {want}");
        }
    }
}

#[test]
fn long_rows_are_summed_in_stages() {
    for (name, spread) in [
        ("euclidean", Spread::Even(0.9)),
        ("cosine", Spread::Even(0.3)),
        ("braycurtis", Spread::Even(0.3)),
        ("chebyshev", Spread::Even(0.9)),
    ] {
        for n in [3, 70] {
            let [x, y] =
                [2, n].map(|len| cloud(Kind::Signed, (len, 3000), false, spread, len as u64));
            check_cdist([&x, &y], [Form::Csr; 2], &named(name), 1);
        }
    }
}

#[test]
fn equal_terms_do_not_drift() {
    let width = 400_000;
    let indices: Vec<i32> = (0..width).chain(0..width).collect();
    let values = [vec![0.1; width as usize], vec![0.3; width as usize]].concat();
    let shape = [2, 3 * width as usize];
    let rows =
        Matrix::sparse(queue(), Format::Csr, shape, values, indices, vec![0, width, 2 * width])
            .unwrap();
    let first = rows.to_sparse(Format::Csr).unwrap();
    for (name, want) in [("cityblock", (0.3 - 0.1) * 4e5), ("inner_product", 0.1 * 0.3 * 4e5)] {
        let got = cdist(&first, &rows, &named(name))[1];
        assert!((got / want - 1.0).abs() < 1e-12, "{name}: {got} is not {want}");
    }
}

/// Enough rows for several lines and tasks, on either side.
#[test]
fn whole_large_matrices_agree_with_dense_ones() {
    for (m, n) in [(70, 2100), (3, 17_000), (17_000, 3)] {
        let [x, y] =
            [m, n].map(|len| cloud(Kind::Uniform, (len, 60), false, Spread::Words, len as u64));
        for name in ["euclidean", "correlation", "chebyshev", "braycurtis", "kldivergence", "yule"]
        {
            let want = calls::cdist(queue().device(), &x, &y, &named(name));
            for forms in
                [[Form::Csr, Form::Csr], [Form::Dense, Form::Csc], [Form::Messy, Form::Dense]]
            {
                let got = cdist(
                    &stored(queue(), &x, forms[0]),
                    &stored(queue(), &y, forms[1]),
                    &named(name),
                );
                assert!(
                    got.iter().zip(&want).all(|(&a, &b)| agree(a, b)),
                    "{name}, {m} by {n}, {forms:?}"
                );
            }
        }
    }
    let x = cloud(Kind::Signed, (1100, 60), false, Spread::Words, 1);
    let got = values(&quernel::pdist(stored(queue(), &x, Form::Csr)).run().unwrap());
    let want = calls::pdist(queue().device(), &x, &named("euclidean"));
    assert!(got.len() == want.len() && got.iter().zip(&want).all(|(&a, &b)| agree(a, b)));
}

#[test]
fn missing_variances_are_estimated_as_for_dense_rows() {
    for (kind, spread) in [
        (Kind::Signed, Spread::Even(0.5)),
        (Kind::FarFromOrigin, Spread::Even(1.0)),
        (Kind::Huge, Spread::Even(0.5)),
        (Kind::Signed, Spread::Even(0.02)),
    ] {
        let [x, y] = [5, 9].map(|len| cloud(kind, (len, 7), false, spread, len as u64));
        let want = calls::cdist(queue().device(), &x, &y, &named("seuclidean"));
        let got = cdist(
            &stored(queue(), &x, Form::Csc),
            &stored(queue(), &y, Form::Dense),
            &named("seuclidean"),
        );
        assert!(
            got.iter().zip(&want).all(|(&a, &b)| agree(a, b)),
            "{kind:?}: {got:?} is not {want:?}"
        );
    }
}

#[test]
fn the_width_costs_nothing() {
    let x = cloud(Kind::Uniform, (90, 40), false, Spread::Words, 1);
    let narrow = stored(queue(), &x, Form::Csr);
    let parts = narrow.parts().unwrap();
    let [indptr, indices] = [parts.indptr, parts.indices].map(|part| part.to_vec::<i64>().unwrap());
    let spread_out = indices.iter().map(|index| index << 56).collect();
    let entries = narrow.data().unwrap().to_vec::<f64>().unwrap();
    let wide =
        Matrix::sparse(queue(), Format::Csr, [90, 1 << 62], entries, spread_out, indptr).unwrap();
    for &metric in Metric::ALL
        .iter()
        .filter(|metric| !matches!(metric, Metric::Haversine | Metric::Mahalanobis))
    {
        let measure = |rows: &Matrix, name| cdist(rows, rows, &named(name));
        let (name, got) = (metric.names()[0], measure(&wide, metric.names()[0]));
        let want: Vec<_> = match metric {
            Metric::Correlation => measure(&narrow, "cosine"),
            Metric::SEuclidean => vec![f64::NAN; got.len()],
            Metric::RussellRao => vec![1.0; got.len()],
            Metric::Hamming | Metric::RogersTanimoto => vec![0.0; got.len()],
            // It depends on the width only where the rows share a column.
            Metric::Yule => {
                let pairs =
                    measure(&narrow, "inner_product").into_iter().zip(measure(&narrow, name));
                pairs.map(|(shared, yule)| if shared > 0.0 { 0.0 } else { yule }).collect()
            }
            _ => measure(&narrow, name),
        };
        assert!(got.iter().zip(&want).all(|(&a, &b)| agree(a, b)), "{name}");
    }
}

#[test]
fn bits_do_not_depend_on_the_threads() {
    let [x, y] =
        [300, 1200].map(|len| cloud(Kind::Signed, (len, 300), false, Spread::Words, len as u64));
    let results = [1, 2, 3, 8].map(|threads| {
        let queue = Queue::new(&device_with_threads(threads));
        let (x, y) = (stored(&queue, &x, Form::Messy), stored(&queue, &y, Form::Csr));
        ["euclidean", "cosine", "canberra"].map(|name| {
            let (distances, indices) = quernel::knn(&x, &y, 5).metric(name).run().unwrap();
            [quernel::cdist(&x, &y).metric(name).run().unwrap(), distances, indices]
                .map(|all| bits(&all))
        })
    });
    assert!(results.iter().all(|result| *result == results[0]));
}
