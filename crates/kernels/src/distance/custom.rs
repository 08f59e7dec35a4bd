//! Metrics that users define.

use std::fmt;
use std::sync::Arc;

use crate::pair::{Kernel, Step, Tiled};
use crate::simd::math::Floats;
use crate::simd::{Float, Simd, SimdFloat};

/// A distance that folds the coordinates of two rows into one value, which starts at zero.
///
/// The methods work on vectors of `f32` or `f64` that hold one pair of rows in each lane. Mark
/// them `#[inline(always)]`, or they are compiled without the wider instruction sets.
pub trait CustomMetric: Send + Sync + 'static {
    /// Takes the coordinates `x` and `y` into `value`.
    fn step<S: Simd, V: Floats<S>>(&self, value: V, x: V, y: V) -> V;

    /// Combines the values of two stretches of coordinates. By default it adds them.
    #[inline(always)]
    fn merge<S: Simd, V: Floats<S>>(&self, first: V, second: V) -> V {
        first + second
    }

    /// The distance, from the value of all coordinates. By default it is that value.
    #[inline(always)]
    fn finish<S: Simd, V: Floats<S>>(&self, value: V) -> V {
        value
    }
}

struct Adapter<M>(Arc<M>);

impl<T: Float, M: CustomMetric> Step<T> for Adapter<M> {
    const ROWS: usize = 4;
    // Nothing is known of its rounding, so its value must not vary with the route.
    const READS_ROWS: bool = false;

    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        [sum]: [V; 1],
        x: V,
        y: V,
        _: V,
    ) -> [V; 1] {
        [self.0.step(sum, x, y)]
    }

    #[inline(always)]
    fn merge<S: Simd, V: SimdFloat<S, Element = T>>(&self, a: V, b: V) -> V {
        self.0.merge(a, b)
    }

    #[inline(always)]
    fn finish<S: Simd, V: SimdFloat<S, Element = T>>(&self, [sum]: [V; 1], _: [V; 2]) -> V {
        self.0.finish(sum)
    }
}

/// A [`CustomMetric`], compiled for both working types.
pub(super) struct Custom {
    single: Arc<dyn Kernel<f32>>,
    double: Arc<dyn Kernel<f64>>,
}

impl Custom {
    pub(super) fn new(metric: impl CustomMetric) -> Self {
        let metric = Arc::new(metric);
        Self {
            single: Arc::new(Tiled::new(Adapter(metric.clone()), None)),
            double: Arc::new(Tiled::new(Adapter(metric), None)),
        }
    }

    pub(super) fn kernel<T: Float>(&self) -> Option<Arc<dyn Kernel<T>>> {
        let both: [&dyn std::any::Any; 2] = [&self.single, &self.double];
        both.into_iter().find_map(|kernel| kernel.downcast_ref()).cloned()
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custom")
    }
}
