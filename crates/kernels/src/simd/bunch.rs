//! Several vectors that take each step together.
//!
//! A long chain of dependent operations fills the CPU's window before the next vector's begins.
//! Interleaved, the chains overlap.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Simd;
use super::math::Floats;

/// `N` vectors at level `S`.
#[derive(Clone, Copy)]
pub struct Bunch<S, V, const N: usize>(pub [V; N], PhantomData<S>);

impl<S: Simd, V: Floats<S>> Bunch<S, V, 1> {
    #[inline(always)]
    pub fn of(vector: V) -> Self {
        Self([vector], PhantomData)
    }

    #[inline(always)]
    pub fn only(self) -> V {
        self.0[0]
    }
}

impl<S: Simd, V: Floats<S>, const N: usize> Bunch<S, V, N> {
    /// The first `N` vectors of `values`.
    #[inline(always)]
    pub fn load(simd: S, values: &[V::Element]) -> Self {
        let mut vectors = [V::splat(simd, values[0]); N];
        for (i, vector) in vectors.iter_mut().enumerate() {
            *vector = V::from_slice(simd, &values[i * V::LEN..][..V::LEN]);
        }
        Self(vectors, PhantomData)
    }

    #[inline(always)]
    pub fn store(self, out: &mut [V::Element]) {
        for (i, vector) in self.0.into_iter().enumerate() {
            vector.store_slice(&mut out[i * V::LEN..][..V::LEN]);
        }
    }

    /// Each vector as `f` makes it from its number and itself.
    #[inline(always)]
    pub fn map(mut self, f: impl Fn(usize, V) -> V) -> Self {
        for i in 0..N {
            self.0[i] = f(i, self.0[i]);
        }
        self
    }

    /// Whether `test` holds in every lane.
    #[inline(always)]
    pub fn all(self, test: impl Fn(V) -> V::Mask) -> bool {
        let mut all = test(self.0[0]);
        for i in 1..N {
            all &= test(self.0[i]);
        }
        super::SimdMask::all_true(all)
    }

    #[inline(always)]
    pub fn either(self, single: f64, double: f64) -> Self {
        Self([self.0[0].either(single, double); N], PhantomData)
    }

    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        self.either(value, value)
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        self.map(
            #[inline(always)]
            |i, own| own.mul_add(factor.0[i], term.0[i]),
        )
    }

    #[inline(always)]
    pub fn mul_sub(self, factor: Self, term: Self) -> Self {
        self.map(
            #[inline(always)]
            |i, own| own.mul_sub(factor.0[i], term.0[i]),
        )
    }

    /// The polynomial with these coefficients, lowest power first.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let last = coefficients.len() - 1;
        let mut sum = self.constant(coefficients[last]);
        for power in (0..last).rev() {
            sum = sum.mul_add(self, self.constant(coefficients[power]));
        }
        sum
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Simd, V: Floats<S>, const N: usize> $trait for Bunch<S, V, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.map(#[inline(always)] |i, own| own.$method(other.0[i]))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, V: Floats<S>, const N: usize> Neg for Bunch<S, V, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.map(
            #[inline(always)]
            |_, own| -own,
        )
    }
}
