//! knn and radius on sparse rows, on every route.

use proptest::prelude::*;
use quernel::{Array, Index, Matrix, Metric, Queue};
use quernel_tests::distances::{Spec, distance as reference, same};
use quernel_tests::{config, device_per_level};

use crate::calls::{Found, distance, values};
use crate::clouds::{Cloud, Kind, Seeded, kinds, named, random_spec};
use crate::forms::*;
use crate::queue;

fn entries(distances: &Array, indices: &Array) -> Vec<(f64, usize)> {
    values(distances).into_iter().zip(values(indices).into_iter().map(|j| j as usize)).collect()
}

fn nearest((distances, indices): (Array, Array)) -> Found {
    entries(&distances, &indices).chunks(indices.shape()[1]).map(Vec::from).collect()
}

fn within((indptr, indices, distances): (Array, Array, Array)) -> Found {
    let all = entries(&distances, &indices);
    values(&indptr)
        .windows(2)
        .map(|ends| all[ends[0] as usize..ends[1] as usize].to_vec())
        .collect()
}

fn equal(a: &Found, b: &Found) -> bool {
    let alike = |(a, b): (&(f64, usize), &(f64, usize))| same(a.0, b.0) && a.1 == b.1;
    a.len() == b.len()
        && a.iter().zip(b).all(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(alike))
}

/// Every row of `data` in order for each query. No route can skip any.
fn ranking(x: &Matrix, data: &Matrix, spec: &Spec) -> Found {
    let all = nearest(quernel::knn(x, data, data.height()).metric(distance(spec)).run().unwrap());
    let sign = if spec.name == "inner_product" { -1.0 } else { 1.0 };
    let key = |&(value, row): &(f64, usize)| {
        (value.is_nan(), if value.is_nan() { 0.0 } else { sign * value }, row)
    };
    assert!(all.iter().all(|found| found.windows(2).all(|pair| key(&pair[0]) < key(&pair[1]))));
    all
}

fn first(all: &Found, k: usize) -> Found {
    all.iter().map(|found| found[..k].to_vec()).collect()
}

fn up_to(all: &Found, r: f64) -> Found {
    let mut kept: Found = all.clone();
    for found in &mut kept {
        found.retain(|&(value, _)| value <= r);
        found.sort_by_key(|&(_, row)| row);
    }
    kept
}

fn without_self(mut all: Found) -> Found {
    all.iter_mut().enumerate().for_each(|(i, found)| found.retain(|&(_, row)| row != i));
    all
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn every_route_gives_the_head_of_one_accurate_ranking(
        metric in metrics(), kind in kinds(), single: bool, seed: u64,
        forms in form_pairs(), spread in spreads(),
        m in 1..40_usize, n in prop_oneof![2..10_usize, 2..200_usize], width in 1..40_usize,
    ) {
        let ((spec, width), mut random) = (random_spec(metric, width, seed), Seeded(seed));
        let [x, y] = [(m, seed), (n, !seed)].map(|(len, seed)| {
            thinned(Cloud::random(kind, (len, width), single, seed), spread, seed).suiting(&spec)
        });
        let queue = Queue::new(&device_per_level()[random.below(device_per_level().len())]);
        let (queries, data) = (stored(&queue, &x, forms[0]), stored(&queue, &y, forms[1]));
        let (all, metric) = (ranking(&queries, &data, &spec), distance(&spec));
        let (i, k) = (random.below(m), 1 + random.below(n.min(9) - 1));
        for &(got, j) in [all[i][0], all[i][k], all[i][n - 1]].iter() {
            prop_assert!(admits(&reference(&spec, &x.exact(i), &y.exact(j)), got, single));
        }

        let index = Index::new(&queue, &data, metric.clone()).unwrap();
        prop_assert!(equal(&nearest(index.knn(&queries, k).run().unwrap()), &first(&all, k)));
        let alone = stored(&queue, &x.rows(i..i + 1), Form::Csr);
        let found = quernel::knn(&alone, &data, k).metric(metric.clone()).submit().unwrap();
        prop_assert!(equal(&nearest(found), &vec![all[i][..k].to_vec()]));

        let r = Some(all[i][k].0).filter(|r| !r.is_nan()).unwrap_or(0.5);
        let found = quernel::radius(&queries, &data, r).metric(metric.clone()).run().unwrap();
        prop_assert!(equal(&within(found), &up_to(&all, r)));
        prop_assert!(equal(&within(index.radius(&queries, r).run().unwrap()), &up_to(&all, r)));

        if data.is_sparse() {
            let others = without_self(ranking(&data, &data, &spec));
            let found = quernel::knn_self(&data, k).metric(metric).run().unwrap();
            prop_assert!(equal(&nearest(found), &first(&others, k)));
            prop_assert!(equal(&within(index.radius_self(r).run().unwrap()), &up_to(&others, r)));
        }
    }
}

/// Text-like rows, of which every fifth is a copy of an earlier one with some values changed.
fn documents(kind: Kind, len: usize, single: bool) -> Cloud {
    let (width, mut random) = (400, Seeded(5));
    let mut rows = thinned(Cloud::random(kind, (len, width), false, 1), Spread::Words, 1).values;
    for row in (5..len).step_by(5) {
        let (source, change) = (random.below(row), random.unit().powi(2) * f64::from(row % 2 == 0));
        for column in 0..width {
            rows[row * width + column] =
                rows[source * width + column] * f64::from(random.unit() >= change);
        }
    }
    Cloud::flat(rows, len, single)
}

#[test]
fn pruned_cosine_search_finds_what_a_scan_does() {
    for (kind, single) in [(Kind::Uniform, true), (Kind::Signed, false), (Kind::FewValues, false)] {
        let data = stored(queue(), &documents(kind, 2100, single), Form::Csr);
        let queries = stored(queue(), &documents(kind, 2100, single).rows(0..300), Form::Csc);
        let all = ranking(&queries, &data, &named("cosine"));
        let (others, index) =
            (without_self(all.clone()), Index::new(queue(), &data, "cosine").unwrap());
        for k in [1, 2, 3] {
            assert!(equal(&nearest(index.knn(&queries, k).run().unwrap()), &first(&all, k)));
        }
        assert!(equal(
            &nearest(index.knn_self(1).run().unwrap())[..300].to_vec(),
            &first(&others, 1)
        ));
        let borders = others.iter().map(|found| found[0].0).filter(|r| *r > 0.0).take(3);
        for r in borders.chain([0.0, 0.1, 0.6, 1.0]) {
            assert!(
                equal(&within(index.radius(&queries, r).run().unwrap()), &up_to(&all, r)),
                "{r}"
            );
            if r < 0.5 {
                let joined =
                    within(quernel::radius_self(&data, r).metric(Metric::Cosine).run().unwrap());
                assert!(equal(&joined[..300].to_vec(), &up_to(&others, r)), "{r}");
            }
        }
    }
}

#[test]
fn a_few_queries_are_spread_over_spans_of_the_data() {
    let rows = thinned(Cloud::random(Kind::FewValues, (40_000, 12), true, 1), Spread::Words, 1);
    let (data, queries) =
        (stored(queue(), &rows, Form::Csr), stored(queue(), &rows.rows(0..2), Form::Csr));
    for name in ["cityblock", "inner_product", "jaccard"] {
        let all = ranking(&queries, &data, &named(name));
        let found = quernel::knn(&queries, &data, 70).metric(name).run().unwrap();
        assert!(equal(&nearest(found), &first(&all, 70)));
        let found = quernel::radius(&queries, &data, 1.0).metric(name).run().unwrap();
        assert!(equal(&within(found), &up_to(&all, 1.0)));
    }
}
