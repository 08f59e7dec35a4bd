//! Seeded points and metrics of the kinds that break distance code.

use super::Spec;
use crate::exact::Exact;
use proptest::prelude::*;
use quernel::Metric;

/// A small, seeded generator.
pub struct Seeded(pub u64);

impl Seeded {
    /// Uniform on `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.0 ^ self.0 >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64
            / (1_u64 << 53) as f64
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.unit() * bound as f64) as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Uniform,
    Signed,
    MostlyZero,
    FewValues,
    Binary,
    FarFromOrigin,
    NearDuplicates,
    FarClusters,
    Tiny,
    Subnormal,
    Huge,
    MixedScales,
    Outliers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Rows,
    Columns,
    Padded,
    Backwards,
}

/// A matrix whose values are exact in its float type.
#[derive(Clone, Debug)]
pub struct Cloud {
    pub values: Vec<f64>,
    pub len: usize,
    pub width: usize,
    pub single: bool,
    pub order: Order,
}

impl Cloud {
    pub fn of<const WIDTH: usize>(rows: &[[f64; WIDTH]], single: bool) -> Self {
        Self::flat(rows.concat(), rows.len(), single)
    }

    pub fn flat(mut values: Vec<f64>, len: usize, single: bool) -> Self {
        values.iter_mut().filter(|_| single).for_each(|value| *value = f64::from(*value as f32));
        Self { width: values.len() / len.max(1), values, len, single, order: Order::Rows }
    }

    /// Clouds of one kind and width share their clusters, whatever the seed.
    pub fn random(kind: Kind, (len, width): (usize, usize), single: bool, seed: u64) -> Self {
        let (mut random, mut values) = (Seeded(seed), Vec::new());
        let (digits, range) = if single { (7.0, 38.0) } else { (16.0, 308.0) };
        for _ in 0..len {
            let (mut cluster, size) = (Seeded(random.below(3) as u64), random.unit());
            values.extend((0..width).map(|_| {
                let (u, base) = (random.unit(), cluster.unit());
                match kind {
                    Kind::Uniform => u,
                    Kind::Signed => 2.0 * u - 1.0,
                    Kind::MostlyZero => (u - 0.7).max(0.0),
                    Kind::FewValues => (3.0 * u).floor(),
                    Kind::Binary => u.round(),
                    Kind::FarFromOrigin => 10_f64.powf(digits - 2.0) + u,
                    Kind::NearDuplicates => base + u * 10_f64.powf(-1.0 - size * (digits + 2.0)),
                    Kind::FarClusters => base * 1e5 + u,
                    Kind::Tiny => u * 10_f64.powf(-0.53 * range),
                    Kind::Subnormal => u * 10_f64.powf(-range) * 1e-3,
                    Kind::Huge => (2.0 * u - size) * 0.8 * 10_f64.powf(range),
                    Kind::MixedScales => u * 10_f64.powf((2.0 * size - 1.0) * range),
                    Kind::Outliers => u * if size < 0.01 { 50.0 } else { 1.0 },
                }
            }));
        }
        Self { width, ..Self::flat(values, len, single) }
    }

    pub fn ordered(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The same points as `spec` needs them: angles for the haversine distance.
    pub fn suiting(self, spec: &Spec) -> Self {
        if spec.name != "haversine" {
            return self;
        }
        let angle = |(k, value): (usize, &f64)| value * (1 + k % 2) as f64 % [1.5, 3.1][k % 2];
        let values = self.values.iter().map(|value| value * 0.5).collect::<Vec<_>>();
        let angles = values.iter().enumerate().map(angle).map(|angle| angle * 2.0).enumerate();
        let values =
            angles.map(|(k, angle)| if k % 2 == 0 { angle % 1.57 } else { angle }).collect();
        Self { values: Self::flat(values, self.len, self.single).values, ..self }
    }

    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.width..][..self.width]
    }

    pub fn rows(&self, range: std::ops::Range<usize>) -> Self {
        let values = self.values[range.start * self.width..range.end * self.width].to_vec();
        Self { values, len: range.len(), ..*self }
    }

    pub fn exact(&self, i: usize) -> Vec<Exact> {
        self.row(i).iter().map(|&value| value.into()).collect()
    }
}

pub fn kinds() -> impl Strategy<Value = Kind> {
    use Kind::*;
    prop::sample::select(vec![
        Uniform,
        Signed,
        MostlyZero,
        FewValues,
        Binary,
        FarFromOrigin,
        NearDuplicates,
        FarClusters,
        Tiny,
        Subnormal,
        Huge,
        MixedScales,
        Outliers,
    ])
}

pub fn orders() -> impl Strategy<Value = Order> {
    use Order::*;
    prop::sample::select(vec![Rows, Rows, Columns, Padded, Backwards])
}

pub fn named(name: &'static str) -> Spec {
    Spec { name, ..Spec::default() }
}

/// `metric` with seeded parameters, and the width nearest to `width` that it can be tested at.
pub fn random_spec(metric: Metric, width: usize, seed: u64) -> (Spec, usize) {
    let (mut random, mut spec) = (Seeded(seed), named(metric.names()[0]));
    let width = match metric {
        Metric::Haversine => 2,
        Metric::Mahalanobis => width % 20,
        _ => width,
    };
    let scale = [1.0, 1.0, 1e3, 1e-30][random.below(4)];
    for &parameter in metric.parameters() {
        match parameter {
            "p" => {
                spec.p = Some(
                    [0.1, 0.5, 0.7, 1.0, 1.5, 2.0, 2.7, 3.0, 7.5, 40.0, f64::INFINITY]
                        [random.below(11)],
                )
            }
            "w" if random.below(2) == 0 => {
                spec.w = Some((0..width).map(|_| (random.unit() - 0.2).max(0.0) * scale).collect());
            }
            "V" => spec.v = Some((0..width).map(|_| (random.unit() + 0.01) * scale).collect()),
            "VI" => {
                // Not symmetric, and now and then not definite either.
                let diagonal = [width as f64, 0.3 * width as f64, 0.5][random.below(3)];
                let entry = |at: usize| {
                    random.unit() - 0.5 + if at.is_multiple_of(width + 1) { diagonal } else { 0.0 }
                };
                spec.vi = Some((0..width * width).map(entry).map(|entry| entry * scale).collect());
            }
            _ => {}
        }
    }
    (spec, width)
}

/// Pairs of rows at extreme scales: the metric, the rows, whether they are `f32`, and their distance.
pub fn extremes() -> [(Spec, [[f64; 2]; 2], bool, f64); 7] {
    let high_order = Spec { p: Some(400.0), ..named("minkowski") };
    [
        (named("euclidean"), [[0.0, 0.0], [1.0 / 1024.0, 0.0]], true, 1.0 / 1024.0),
        (high_order.clone(), [[0.0, 0.0], [30.0, 40.0]], true, 40.0),
        (high_order, [[0.0, 0.0], [30.0, 40.0]], false, 40.0),
        (named("euclidean"), [[3e200, 0.0], [0.0, 4e200]], false, 5e200),
        (named("cosine"), [[1e-200, 0.0], [1e-200, 1e-200]], false, 1.0 - 0.5_f64.sqrt()),
        (named("canberra"), [[1.5e308, 0.0], [0.5e308, 0.0]], false, 0.5),
        (named("inner_product"), [[1e308, 1e308], [3.0, -2.0]], false, 1e308),
    ]
}
