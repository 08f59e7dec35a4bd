//! What one column adds to a pair's sum.

use crate::distance::steps::{Absolute, Largest, RelativeEntropy, Squares};
use crate::pair::Step;
use crate::simd::math::Floats;
use crate::simd::{Select, Simd, SimdBase, SimdFloat};

/// A vector with one pair in each lane.
pub(super) type Lanes<S> = <S as Simd>::f64s;

/// What a column with the values `x` and `y` and the weight `w` does to a sum.
///
/// Every method must be `#[inline(always)]`.
pub(super) trait Term: Send + Sync + 'static {
    /// Whether it is short enough to be worth a wide register tile.
    const SHORT: bool = true;
    /// Whether a value of one row adds to the sum even where the other row has none.
    const HAS_OWN: bool = true;

    /// Takes in the column's whole part.
    fn whole<S: Simd>(&self, sum: Lanes<S>, column: [Lanes<S>; 3]) -> Lanes<S>;

    /// Takes in its part less what each row's own sum holds for it. Only `y` may be zero.
    #[inline(always)]
    fn shared<S: Simd>(&self, sum: Lanes<S>, [x, y, w]: [Lanes<S>; 3]) -> Lanes<S> {
        if !Self::HAS_OWN {
            return self.whole::<S>(sum, [x, y, w]);
        }
        let zero = x.constant(0.0);
        let own = self.whole::<S>(zero, [x, zero, w]) + self.whole::<S>(zero, [zero, y, w]);
        sum + (self.whole::<S>(zero, [x, y, w]) - own)
    }

    /// Combines the sums of two sets of columns.
    #[inline(always)]
    fn merge(&self, a: f64, b: f64) -> f64 {
        a + b
    }
}

/// Implements [`Term`], sparing each one the signatures.
macro_rules! term {
    (
        $name:ty $(, $flag:ident: $value:literal)*;
        $(fn $method:ident($this:ident, $sum:ident, $column:pat) $body:block)+
    ) => {
        impl Term for $name {
            $(const $flag: bool = $value;)*

            $(#[inline(always)]
            fn $method<S: Simd>(&$this, $sum: Lanes<S>, $column: [Lanes<S>; 3]) -> Lanes<S> $body)+
        }
    };
}

/// The first sum of a dense step for which two zeros add nothing.
pub(super) struct First<P, const SUMS: usize>(pub(super) P);

impl<P: Step<f64, SUMS> + 'static, const SUMS: usize> Term for First<P, SUMS> {
    const SHORT: bool = false;

    #[inline(always)]
    fn whole<S: Simd>(&self, sum: Lanes<S>, [x, y, w]: [Lanes<S>; 3]) -> Lanes<S> {
        self.0.step([sum; SUMS], x, y, w)[0]
    }
}

term! {
    Squares<true>;
    fn whole(self, sum, [x, y, w]) { self.step([sum], x, y, w)[0] }
    fn shared(self, sum, [x, y, w]) { (x * w * -2.0).mul_add(y, sum) }
}

/// `Σ w |sign x - y|`.
pub(super) struct Gaps {
    pub(super) sign: f64,
}

term! {
    Gaps;
    fn whole(self, sum, [x, y, w]) { Absolute { floor: 0.0 }.step([sum], x * self.sign, y, w)[0] }
    // The rows' own sums count twice the part of `y` that lies between zero and `x`.
    fn shared(self, sum, [x, y, w]) {
        let (x, zero) = (x * self.sign, x.constant(0.0));
        let common = y.at_least(x.at_most(zero)).at_most(x.at_least(zero));
        (w + w).copysign(-x).mul_add(common, sum)
    }
}

/// `Σ w x y`.
pub(super) struct Products;

term! {
    Products, HAS_OWN: false;
    fn whole(self, sum, [x, y, w]) { (x * w).mul_add(y, sum) }
}

/// The number of columns that both rows hold.
pub(super) struct Overlap;

term! {
    Overlap, HAS_OWN: false;
    fn whole(self, sum, [_, y, _]) { y.simd_ne(0.0).select(sum + 1.0, sum) }
}

/// Less one for each column where either row is NaN.
pub(super) struct Missing;

term! {
    Missing, SHORT: false;
    fn whole(self, sum, [x, y, _]) { (x.simd_eq(x) & y.simd_eq(y)).select(sum, sum - 1.0) }
}

term! {
    RelativeEntropy, SHORT: false, HAS_OWN: false;
    fn whole(self, sum, [x, y, w]) { self.step([sum], x, y, w)[0] }
}

impl Term for Largest {
    const HAS_OWN: bool = false;

    #[inline(always)]
    fn whole<S: Simd>(&self, most: Lanes<S>, [x, y, w]: [Lanes<S>; 3]) -> Lanes<S> {
        self.step([most], x, y, w)[0]
    }

    #[inline(always)]
    fn merge(&self, a: f64, b: f64) -> f64 {
        if a > b { a } else { b }
    }
}
