//! Bad arguments are refused by name.

use quernel::{Complex, Distance, Error, Fault, HostArray, Layout, Metric, Result};
use quernel::{cdist, knn, knn_self, pdist, radius, squareform};

const X: &[[f64; 2]; 3] = &[[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]];

#[track_caller]
fn assert_refused<R>(result: Result<R>, argument: &str, kind: Fault) -> String {
    match result.map(drop) {
        Err(Error::Argument(refusal)) if (refusal.name, refusal.fault) == (argument, kind) => {
            let cause = &refusal.cause;
            cause.to_string()
        }
        other => panic!("{other:?} does not blame {argument} for {kind:?}"),
    }
}

#[test]
fn shapes_and_types_are_checked() {
    assert_refused(cdist(X, &[[1.0]]).run(), "y", Fault::Shape);
    assert_refused(cdist(&[1.0, 2.0], X).run(), "x", Fault::Shape);
    assert_refused(knn(&[[1.0]], X, 1).run(), "x", Fault::Shape);
    assert_refused(pdist(&[[Complex::new(1.0, 0.0)]]).run(), "x", Fault::Type);
    assert_refused(pdist(&[[1.0; 3]]).metric("haversine").run(), "metric", Fault::Shape);
}

#[test]
fn an_unknown_metric_lists_the_known_ones() {
    let cause = assert_refused(pdist(X).metric("euclid").run(), "metric", Fault::Value);
    assert!(Metric::ALL.iter().flat_map(|metric| metric.names()).all(|name| cause.contains(name)));
}

#[test]
fn parameters_are_checked() {
    let with = |metric: Metric| Distance::from(metric);
    let cases = [
        (Distance::minkowski(0.0), "p", Fault::Value),
        (Distance::minkowski(f64::NAN), "p", Fault::Value),
        (with(Metric::Cosine).p(2.0), "p", Fault::Type),
        (with(Metric::Euclidean).weights([1.0]), "w", Fault::Shape),
        (with(Metric::Euclidean).weights([1.0, -1.0]), "w", Fault::Value),
        (with(Metric::Hellinger).weights([1.0, 1.0]), "w", Fault::Type),
        (with(Metric::SEuclidean).variances([1.0, 0.0]), "V", Fault::Value),
        (with(Metric::Mahalanobis).inverse_covariance([1.0, 0.0]), "VI", Fault::Shape),
        (with(Metric::Mahalanobis), "VI", Fault::Value),
    ];
    for (distance, argument, kind) in cases {
        assert_refused(pdist(X).metric(distance).run(), argument, kind);
    }
    assert_refused(pdist(X).weights(&[[1.0, 1.0]]).run(), "w", Fault::Shape);
    assert_refused(pdist(X).weights(&[1.0, f64::NAN]).run(), "w", Fault::Value);
    assert_refused(knn(X, X, 4).run(), "k", Fault::Value);
    assert_refused(knn_self(X, 3).run(), "k", Fault::Value);
    assert_refused(radius(X, X, f64::NAN).run(), "r", Fault::Value);
}

#[test]
fn a_result_too_large_to_allocate_is_an_error() {
    for len in [1 << 24, 1 << 40] {
        let many = HostArray::strided(&[1.0], Layout::new(&[len, 1], &[0, 0], 0).unwrap()).unwrap();
        for result in [cdist(&many, &many).run(), pdist(&many).run()] {
            assert!(matches!(result, Err(Error::OutOfMemory { .. } | Error::Argument(_))));
        }
    }
}

#[test]
fn rows_too_wide_to_prepare_are_an_error() {
    let wide = HostArray::strided(&[1.0], Layout::new(&[2, 1 << 50], &[0, 0], 0).unwrap()).unwrap();
    for metric in ["euclidean", "seuclidean", "mahalanobis", "cosine", "jaccard"] {
        assert!(
            matches!(pdist(&wide).metric(metric).run(), Err(Error::OutOfMemory { .. })),
            "{metric}"
        );
    }
}

#[test]
fn squareform_takes_only_distance_matrices() {
    assert_refused(squareform(&[1.0, 2.0]).run(), "x", Fault::Shape);
    assert_refused(squareform(X).run(), "x", Fault::Shape);
    assert_refused(squareform(&[[0, 1], [2, 0]]).run(), "x", Fault::Value);
    assert_refused(squareform(&[[0, 1], [1, 5]]).run(), "x", Fault::Value);
    assert_eq!(
        squareform(&[[7, 1], [2, 5]]).checks(false).run().unwrap().to_vec::<i32>().unwrap(),
        [1]
    );
}
