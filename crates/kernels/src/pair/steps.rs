//! The two steps that several families share.

use super::Step;
use crate::simd::{Float, Simd, SimdFloat};

/// The sum of `x y`.
pub struct Product;

impl<T: Float> Step<T> for Product {
    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        [sum]: [V; 1],
        x: V,
        y: V,
        _: V,
    ) -> [V; 1] {
        [x.mul_add(y, sum)]
    }
}

/// The sum of `(x - y)²`.
pub struct SquaredDifference;

impl<T: Float> Step<T> for SquaredDifference {
    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        [sum]: [V; 1],
        x: V,
        y: V,
        _: V,
    ) -> [V; 1] {
        [(x - y).mul_add(x - y, sum)]
    }
}
