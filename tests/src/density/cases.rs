//! Random estimates, and the check of their densities.

use std::ops::Range;

use super::Estimate;
use proptest::prelude::*;
use proptest::test_runner::TestRng;
use quernel::{Array, Bandwidth, DType, KdeKernel, KernelDensity, Queue, kde, kde_self};

/// The queries whose densities are checked.
const CHECKED: usize = 12;

#[derive(Clone, Copy, Debug)]
pub enum Cloud {
    Uniform,
    HeavyTails,
    FarClusters,
    Repeats,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Road {
    Call,
    LeaveOneOut,
    Fitted,
}

/// What a case is drawn from. It is small, so that a failure is readable.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub seed: [u8; 16],
    pub shape: [usize; 3],
    pub kernel: &'static str,
    pub cloud: Cloud,
    pub single: bool,
    /// The data's offset and size, and the bandwidth as a share of that.
    pub place: [f64; 3],
    /// Round, per axis or correlated.
    pub form: u8,
    pub weighted: bool,
    pub bounded: bool,
    pub rtol: f64,
    pub road: Road,
}

fn any_of<T: Clone + std::fmt::Debug + 'static>(
    choices: &[T],
) -> impl Strategy<Value = T> + use<T> {
    prop::sample::select(choices.to_vec())
}

pub fn recipe(
    queries: Range<usize>,
    points: Range<usize>,
    widths: &[usize],
    kernels: &[&'static str],
) -> impl Strategy<Value = Recipe> + use<> {
    let shape = (queries, points, any_of(widths));
    let place = (
        any_of(&[0.0, 0.0, 3.0, -4096.0]),
        any_of(&[1.0, 1.0, 1.0, 1024.0, 2_f64.powi(-70), 2_f64.powi(60)]),
        any_of(&[0.002, 0.02, 0.1, 0.3, 1.5]),
    );
    let cloud = any_of(&[
        Cloud::Uniform,
        Cloud::Uniform,
        Cloud::HeavyTails,
        Cloud::FarClusters,
        Cloud::Repeats,
    ]);
    let options = (any::<bool>(), prop::bool::weighted(0.2), any_of(&[0.0, 0.0, 1e-8, 1e-4, 0.02]));
    let road = any_of(&[Road::Call, Road::Call, Road::LeaveOneOut, Road::Fitted]);
    (
        any::<[u8; 16]>(),
        shape,
        any_of(kernels),
        cloud,
        any::<bool>(),
        place,
        any_of(&[0, 0, 1, 2]),
        options,
        road,
    )
        .prop_map(
            |(seed, shape, kernel, cloud, single, place, form, (weighted, bounded, rtol), road)| {
                let (shape, place) = (shape.into(), place.into());
                Recipe {
                    seed,
                    shape,
                    kernel,
                    cloud,
                    single,
                    place,
                    form,
                    weighted,
                    bounded,
                    rtol,
                    road,
                }
            },
        )
}

pub fn all_kernels() -> Vec<&'static str> {
    KdeKernel::NAMED.iter().map(|(name, _)| *name).chain(["gaussian"; 2]).collect()
}

pub struct Case {
    recipe: Recipe,
    pub estimate: Estimate,
    pub bandwidth: Bandwidth,
    pub queries: Vec<Vec<f64>>,
}

impl Recipe {
    pub fn draw(self) -> Case {
        let mut rng = TestRng::from_seed(proptest::test_runner::RngAlgorithm::XorShift, &self.seed);
        let mut uniform = move || (rng.next_u64() >> 11) as f64 / (1_u64 << 53) as f64;
        let ([m, n, width], [offset, size, share]) = (self.shape, self.place);
        // Walls are near enough to matter, and few enough for the reference to list every image.
        let walled = |k: usize| self.bounded && k < 2 && (k == 0 || self.kernel != "exponential");
        let round = |value: f64| if self.single { f64::from(value as f32) } else { value };
        let mut point = |stray: bool| -> Vec<f64> {
            let cluster = (uniform() * 3.0).floor() * 500.0;
            let coordinate = |k| {
                let u = uniform();
                let value = match self.cloud {
                    _ if stray => 8.0 * u - 2.0,
                    Cloud::Repeats => (u * 3.0).floor() * 0.37,
                    _ if walled(k) => u,
                    Cloud::Uniform => u,
                    Cloud::HeavyTails => 0.1 * (3.1413 * (u - 0.5)).tan(),
                    Cloud::FarClusters => u + cluster,
                };
                round((value + offset) * size)
            };
            (0..width).map(coordinate).collect()
        };
        let data: Vec<_> = (0..n).map(|_| point(false)).collect();
        let queries = (0..m).map(|at| point(at % 7 == 3)).collect();
        let weight = |row: usize| match uniform() {
            _ if !self.weighted || row < 2 => 1.0,
            u if u < 0.1 => 0.0,
            u => (20.0 * (u - 0.8)).exp(),
        };
        let weights = (0..n).map(weight).collect();

        // Few bits, so that the covariance is exact.
        let h = f64::from_bits((share * size * (width as f64).sqrt()).to_bits() >> 44 << 44);
        let entry = |i: usize, j: usize| match self.form {
            0 if i == j => h,
            1 | 2 if i == j => h * [1.0, 0.75, 1.5][i % 3],
            2 if j + 1 == i => h * 0.5,
            _ => 0.0,
        };
        let root: Vec<Vec<f64>> =
            (0..width).map(|i| (0..width).map(|j| entry(i, j)).collect()).collect();
        let product =
            |a: &Vec<f64>| root.iter().map(|b| a.iter().zip(b).map(|(a, b)| a * b).sum()).collect();
        let bandwidth = match self.form {
            0 => Bandwidth::Scalar(h),
            1 => Bandwidth::PerAxis((0..width).map(|k| root[k][k]).collect()),
            _ => Bandwidth::Covariance(root.iter().map(product).collect()),
        };
        let walls = |k: usize| match k {
            0 if walled(k) => [offset * size, (offset + 1.0) * size],
            1 if walled(k) => [offset * size, f64::INFINITY],
            _ => [f64::NEG_INFINITY, f64::INFINITY],
        };
        let estimate = Estimate {
            data,
            weights,
            kernel: self.kernel,
            root,
            bounds: (0..width).map(walls).collect(),
        };
        Case { recipe: self, estimate, bandwidth, queries }
    }
}

impl Case {
    pub fn array(&self, queue: &Queue, rows: &[Vec<f64>]) -> Array {
        let array =
            Array::from_vec(queue, rows.concat(), &[rows.len(), self.recipe.shape[2]]).unwrap();
        let array = array.astype(if self.recipe.single { DType::F32 } else { DType::F64 }).unwrap();
        if self.recipe.seed[0] < 64 { array.transpose().copy().unwrap().transpose() } else { array }
    }

    pub fn log_densities(&self, queue: &Queue) -> Vec<f64> {
        let (Estimate { data, weights, kernel, bounds, .. }, Recipe { road, rtol, weighted, .. }) =
            (&self.estimate, &self.recipe);
        let (x, data, bandwidth) =
            (self.array(queue, &self.queries), self.array(queue, data), self.bandwidth.clone());
        let got = if *road == Road::Fitted {
            let builder =
                KernelDensity::of(&data, bandwidth).kernel(*kernel).rtol(*rtol).bounds(bounds);
            if *weighted { builder.weights(weights) } else { builder }
                .fit()
                .unwrap()
                .log_density(&x)
                .run()
        } else {
            let call = if *road == Road::Call {
                kde(&x, &data, bandwidth)
            } else {
                kde_self(&data, bandwidth)
            };
            let call = call.kernel(*kernel).rtol(*rtol).bounds(bounds).log(true);
            if *weighted { call.weights(weights) } else { call }.run()
        };
        got.unwrap().to_vec().unwrap()
    }

    /// The checked queries, each with the least and the greatest log density that it may be given.
    pub fn allowed(&self) -> Vec<(usize, [f64; 2])> {
        let Recipe { road, rtol, single, kernel, .. } = self.recipe;
        let queries = if road == Road::LeaveOneOut { &self.estimate.data } else { &self.queries };
        let checked: Vec<_> =
            (0..queries.len()).rev().step_by(queries.len().div_ceil(CHECKED).max(1)).collect();
        let asked: Vec<_> = checked
            .iter()
            .map(|&at| (&queries[at][..], (road == Road::LeaveOneOut).then_some(at)))
            .collect();
        // At a compact kernel's edge, the last bits of a distance decide a term.
        let slack = if matches!(kernel, "gaussian" | "exponential") { 0.0 } else { 1e-13 };
        let low = self.estimate.log_densities(&asked, 1.0 + slack);
        let high = if slack > 0.0 {
            self.estimate.log_densities(&asked, 1.0 - slack)
        } else {
            low.clone()
        };
        let (usual, epsilon) =
            if single { (1e-5, f32::EPSILON.into()) } else { (1e-12, 8.0 * f64::EPSILON) };
        let error = |log: f64| match log.abs() {
            size if size.is_infinite() => 0.0,
            size if rtol > usual => -(-rtol).ln_1p() + epsilon * size,
            size => usual * size.max(1.0),
        };
        checked
            .into_iter()
            .zip(low.into_iter().zip(high))
            .map(|(at, (low, high))| (at, [low - error(low), high + error(high)]))
            .collect()
    }
}
