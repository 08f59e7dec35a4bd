//! Every metric from its definition, in exact arithmetic wherever digits could be lost.

#[allow(missing_docs)]
pub mod calls;
#[allow(missing_docs)]
pub mod clouds;
#[allow(missing_docs)]
pub mod forms;

use crate::exact::Exact;

/// A metric by name, with its parameters.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// The metric's name.
    pub name: &'static str,
    /// The order of a Minkowski distance.
    pub p: Option<f64>,
    /// A weight for each coordinate.
    pub w: Option<Vec<f64>>,
    /// A variance for each coordinate.
    pub v: Option<Vec<f64>>,
    /// An inverse covariance, row-major.
    pub vi: Option<Vec<f64>>,
}

/// The right distance.
#[derive(Debug)]
pub enum Want {
    /// This value, to a tolerance relative to the second.
    Near(Exact, Exact),
    /// The root of this value, whose square has a tolerance relative to the second.
    RootOf(Exact, Exact),
    /// NaN or an infinity.
    Special(f64),
}

impl Want {
    /// Whether `got` is as accurate as its type promises.
    pub fn admits<F: num_traits::Float>(&self, got: F) -> bool {
        let tolerance = if size_of::<F>() == 4 { 1e-5 } else { 1e-12 };
        match self {
            Self::Near(value, scale) => value.admits(got, tolerance, scale),
            Self::RootOf(square, scale) if square.is_zero() => {
                square.admits(got, tolerance.sqrt(), &scale.sqrt())
            }
            Self::RootOf(square, scale) => {
                square.sqrt().admits(got, tolerance / 2.0, &(scale / square.sqrt()))
            }
            Self::Special(value) => got.to_f64().is_some_and(|got| same(got, *value)),
        }
    }

    /// The nearest `f64`.
    pub fn value(&self) -> f64 {
        match self {
            Self::Near(value, _) => value.to_f64(),
            Self::RootOf(square, _) => square.sqrt().to_f64(),
            Self::Special(value) => *value,
        }
    }
}

/// Whether two values are equal, or both NaN.
pub fn same(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

const NAN: Want = Want::Special(f64::NAN);

fn one() -> Exact {
    Exact::from(1)
}

fn relative(value: Exact) -> Want {
    Want::Near(value.clone(), value)
}

fn quotient(above: Exact, below: Exact) -> Want {
    if below.is_zero() { NAN } else { relative(above / below) }
}

/// The distance between two rows of finite values.
pub fn distance(spec: &Spec, x: &[Exact], y: &[Exact]) -> Want {
    let n = x.len();
    let w: Vec<_> = (0..n).map(|k| Exact::from(spec.w.as_ref().map_or(1.0, |w| w[k]))).collect();
    let sum = |term: &dyn Fn(usize) -> Exact| (0..n).map(|k| term(k) * &w[k]).sum::<Exact>();
    let gap = |k: usize| (&x[k] - &y[k]).abs();
    let widest = || (0..n).filter(|&k| !w[k].is_zero()).map(gap).max().unwrap_or_default();
    match (spec.name, spec.p.unwrap_or(2.0)) {
        ("nan_euclidean", _) if n == 0 => NAN,
        ("euclidean" | "nan_euclidean", _) => relative(sum(&|k| gap(k).square()).sqrt()),
        ("sqeuclidean", _) => relative(sum(&|k| gap(k).square())),
        ("cityblock", _) => relative(sum(&gap)),
        ("chebyshev", _) | ("minkowski", f64::INFINITY) => relative(widest()),
        ("minkowski", p) => {
            let unit = widest();
            let power = |k: usize| match gap(k).is_zero() || w[k].is_zero() {
                true => Exact::default(),
                false => (p * ln(&(gap(k) / &unit))).exp().into(),
            };
            relative(Exact::from(sum(&power).to_f64().powf(p.recip())) * &unit)
        }
        ("seuclidean", _) => {
            let v = spec.v.as_ref().expect("V is given");
            relative(sum(&|k| gap(k).square() / Exact::from(v[k])).sqrt())
        }
        ("mahalanobis", _) => {
            let vi = spec.vi.as_ref().expect("VI is given");
            let term = |at: usize| {
                (&x[at / n] - &y[at / n]) * (&x[at % n] - &y[at % n]) * Exact::from(vi[at])
            };
            let square: Exact = (0..n * n).map(term).sum();
            let scale = (0..n * n).map(|at| term(at).abs()).sum();
            if square < Exact::default() { NAN } else { Want::RootOf(square, scale) }
        }
        ("cosine" | "correlation", _) => {
            // Times the total weight, so that centring needs no division.
            let centred = |row: &[Exact]| -> Vec<Exact> {
                let (total, mass) = (sum(&|_| one()), sum(&|k| row[k].clone()));
                let centre = |value: &Exact| value * &total - &mass;
                if spec.name == "cosine" { row.to_vec() } else { row.iter().map(centre).collect() }
            };
            let (x, y) = (centred(x), centred(y));
            let lengths = (sum(&|k| x[k].square()) * sum(&|k| y[k].square())).sqrt();
            if lengths.is_zero() {
                NAN
            } else {
                Want::Near(one() - sum(&|k| &x[k] * &y[k]) / lengths, one())
            }
        }
        ("canberra", _) => relative(sum(&|k| match gap(k).is_zero() {
            true => Exact::default(),
            false => gap(k) / (x[k].abs() + y[k].abs()),
        })),
        ("braycurtis", _) => match (sum(&gap), sum(&|k| (&x[k] + &y[k]).abs())) {
            (apart, size) if size.is_zero() && !apart.is_zero() => Want::Special(f64::INFINITY),
            (apart, size) => quotient(apart, size),
        },
        ("hamming", _) => quotient(sum(&|k| i32::from(x[k] != y[k]).into()), sum(&|_| one())),
        ("inner_product", _) => {
            Want::Near(sum(&|k| &x[k] * &y[k]), sum(&|k| (&x[k] * &y[k]).abs()))
        }
        ("kldivergence", _) => divergence(x, y),
        ("jensenshannon" | "hellinger", _) => between_distributions(spec.name, x, y),
        ("haversine", _) => relative(great_circle(x, y)),
        (name, _) => {
            let count = |a: bool, b: bool| {
                sum(&|k| i32::from(x[k].is_zero() != a && y[k].is_zero() != b).into())
            };
            boolean(
                name,
                [count(true, true), count(true, false), count(false, true), count(false, false)],
            )
        }
    }
}

fn boolean(name: &str, [tt, tf, ft, ff]: [Exact; 4]) -> Want {
    let (two, differ) = (Exact::from(2), &tf + &ft);
    let all = &tt + &differ + &ff;
    match name {
        "jaccard" if differ.is_zero() => relative(differ),
        "jaccard" => quotient(differ.clone(), tt + differ),
        "dice" => quotient(differ.clone(), two * tt + differ),
        "russellrao" => quotient(&all - tt, all),
        "rogerstanimoto" => quotient(two * &differ, all + differ),
        "sokalsneath" => quotient(&two * &differ, two * differ + tt),
        "yule" if (&tf * &ft).is_zero() => relative(Exact::default()),
        "yule" => quotient(two * &tf * &ft, tt * ff + tf * ft),
        _ => panic!("no reference for {name}"),
    }
}

/// The logarithm of a positive number of any size, accurate near 1 too.
fn ln(value: &Exact) -> f64 {
    match value.to_f64() {
        0.5..2.0 => (value - one()).to_f64().ln_1p(),
        1e-300..1e300 => value.to_f64().ln(),
        _ => 2.0 * ln(&value.sqrt()),
    }
}

fn divergence(x: &[Exact], y: &[Exact]) -> Want {
    let (zero, mut terms, mut infinite) = (Exact::default(), Vec::new(), false);
    for (x, y) in x.iter().zip(y).filter(|(x, _)| !x.is_zero()) {
        if x * y < zero || y.is_zero() && *x < zero {
            return NAN;
        } else if y.is_zero() {
            infinite = true;
        } else {
            terms.push(x * Exact::from(ln(&(x / y))));
        }
    }
    let scale = terms.iter().map(Exact::abs).sum();
    if infinite { Want::Special(f64::INFINITY) } else { Want::Near(terms.into_iter().sum(), scale) }
}

fn between_distributions(name: &str, x: &[Exact], y: &[Exact]) -> Want {
    let (x_mass, y_mass): (Exact, Exact) = (x.iter().cloned().sum(), y.iter().cloned().sum());
    if x.iter().chain(y).any(|value| *value < Exact::default()) || (&x_mass * &y_mass).is_zero() {
        return NAN;
    }
    let term = |(x, y): (&Exact, &Exact)| {
        let (p, q) = (x / &x_mass, y / &y_mass);
        if name == "hellinger" || p == q {
            return (p.sqrt() - q.sqrt()).square();
        }
        let mean = (&p + &q) / Exact::from(2);
        let part =
            |p: &Exact| if p.is_zero() { p.clone() } else { p * Exact::from(ln(&(p / &mean))) };
        match ((&p - &q) / (&p + &q)).to_f64().powi(2) {
            // The two logarithms cancel here, so their series stands in.
            t2 @ ..1e-4 => {
                mean * Exact::from(t2 + t2 * t2 / 6.0 + t2.powi(3) / 15.0 + t2.powi(4) / 28.0)
            }
            _ => part(&p) + part(&q),
        }
    };
    Want::Near((x.iter().zip(y).map(term).sum::<Exact>() / Exact::from(2)).sqrt(), one())
}

/// The sine and cosine of an angle of a few radians, by their series.
fn sin_cos(angle: &Exact) -> [Exact; 2] {
    let (mut sums, mut term) = ([Exact::default(), Exact::default()], one());
    for power in 0..if angle.to_f64().abs() < 1e-9 { 6 } else { 48 } {
        let signed = if power % 4 < 2 { term.clone() } else { -term.clone() };
        sums[1 - power % 2] = &sums[1 - power % 2] + signed;
        term = term * angle / Exact::from(power + 1);
    }
    sums
}

fn great_circle(x: &[Exact], y: &[Exact]) -> Exact {
    let half_sine = |k: usize| sin_cos(&((&x[k] - &y[k]) * Exact::from(0.5)))[0].square();
    let haversine = half_sine(0) + &sin_cos(&x[0])[1] * &sin_cos(&y[0])[1] * half_sine(1);
    let (sine, cosine) = (haversine.abs().sqrt(), (one() - haversine).abs().sqrt());
    let half =
        if sine.to_f64() < 1e-9 { sine } else { sine.to_f64().atan2(cosine.to_f64()).into() };
    half * Exact::from(2)
}
