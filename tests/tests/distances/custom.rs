//! A metric defined outside the library gets every function.

use quernel::simd::{Floats, Simd};
use quernel::{CustomMetric, Distance, HostArray, Queue};
use quernel_tests::device_per_level;

use crate::calls::values;
use crate::clouds::{Cloud, Kind};

/// Twice the most by which `x` exceeds `y`: not a sum, and not symmetric.
struct Excess;

impl CustomMetric for Excess {
    #[inline(always)]
    fn step<S: Simd, V: Floats<S>>(&self, most: V, x: V, y: V) -> V {
        most.max(x - y)
    }

    #[inline(always)]
    fn merge<S: Simd, V: Floats<S>>(&self, first: V, second: V) -> V {
        first.max(second)
    }

    #[inline(always)]
    fn finish<S: Simd, V: Floats<S>>(&self, most: V) -> V {
        most + most
    }
}

#[test]
fn a_custom_metric_is_tiled_and_searched() {
    for (n, width) in [(5, 1), (150, 7), (70, 300)] {
        let cloud = Cloud::random(Kind::Signed, (n, width), false, 1);
        let excess = |i: usize, j: usize| {
            2.0 * cloud.row(i).iter().zip(cloud.row(j)).map(|(x, y)| x - y).fold(0.0, f64::max)
        };
        let want: Vec<_> = (0..n * n).map(|at| excess(at / n, at % n)).collect();
        let nearest =
            |i| (0..n).filter(|&j| j != i).min_by(|&a, &b| excess(i, a).total_cmp(&excess(i, b)));
        let nearest: Vec<_> = (0..n).filter_map(nearest).map(|j| j as f64).collect();
        let (x, metric) =
            (HostArray::new(&cloud.values, &[n, width]).unwrap(), Distance::custom(Excess));
        for queue in device_per_level().iter().map(Queue::new) {
            let got = quernel::cdist(&x, &x).metric(metric.clone()).on(&queue).run().unwrap();
            assert_eq!(values(&got), want);
            let (_, indices) =
                quernel::knn_self(&x, 1).metric(metric.clone()).on(&queue).run().unwrap();
            assert_eq!(values(&indices), nearest);
        }
    }
}
