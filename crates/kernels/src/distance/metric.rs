//! The names of the metrics, and a metric with its parameters.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use quernel_queue::{Error, Fault, Result};

use super::custom::{Custom, CustomMetric};

macro_rules! metrics {
    ($($(#[$doc:meta])* $metric:ident = $($name:literal)|+, takes $parameters:expr;)*) => {
        /// A built-in distance between two rows `x` and `y`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Metric {
            $($(#[$doc])* $metric,)*
        }

        impl Metric {
            /// Every metric.
            pub const ALL: &[Self] = &[$(Self::$metric),*];

            /// Its name, then its aliases.
            pub fn names(self) -> &'static [&'static str] {
                match self {
                    $(Self::$metric => &[$($name),+],)*
                }
            }

            /// The parameters that it takes, by SciPy's names.
            pub fn parameters(self) -> &'static [&'static str] {
                match self {
                    $(Self::$metric => &$parameters,)*
                }
            }
        }
    };
}

metrics! {
    /// `sqrt Σ (x - y)²`.
    #[default]
    Euclidean = "euclidean" | "l2", takes ["w"];
    /// `Σ (x - y)²`.
    SqEuclidean = "sqeuclidean", takes ["w"];
    /// `Σ |x - y|`.
    Cityblock = "cityblock" | "l1" | "manhattan", takes ["w"];
    /// `max |x - y|`.
    Chebyshev = "chebyshev" | "linf", takes ["w"];
    /// `(Σ |x - y|^p)^(1/p)`.
    Minkowski = "minkowski", takes ["p", "w"];
    /// One less the cosine of the angle between the rows.
    Cosine = "cosine", takes ["w"];
    /// The cosine distance once each row is centred.
    Correlation = "correlation", takes ["w"];
    /// `Σ |x - y| / (|x| + |y|)`.
    Canberra = "canberra", takes ["w"];
    /// `Σ |x - y| / Σ |x + y|`.
    BrayCurtis = "braycurtis", takes ["w"];
    /// The share of coordinates that differ.
    Hamming = "hamming", takes ["w"];
    /// `sqrt Σ (x - y)² / V`.
    SEuclidean = "seuclidean", takes ["V"];
    /// `sqrt (x - y)ᵀ VI (x - y)`.
    Mahalanobis = "mahalanobis", takes ["VI"];
    /// Of the coordinates that are true in either row, the share that differ.
    Jaccard = "jaccard", takes ["w"];
    /// As [`Jaccard`](Self::Jaccard), counting twice those true in both.
    Dice = "dice", takes ["w"];
    /// The share of coordinates that are not true in both rows.
    RussellRao = "russellrao", takes ["w"];
    /// The share of truth values that differ, counting those twice.
    RogersTanimoto = "rogerstanimoto", takes ["w"];
    /// As [`Jaccard`](Self::Jaccard), counting twice those that differ.
    SokalSneath = "sokalsneath", takes ["w"];
    /// One less Yule's coefficient of association.
    Yule = "yule", takes ["w"];
    /// The root of the Jensen-Shannon divergence, once each row sums to 1.
    JensenShannon = "jensenshannon", takes [];
    /// `sqrt (Σ (√x - √y)² / 2)`, once each row sums to 1.
    Hellinger = "hellinger", takes [];
    /// `Σ x ln(x / y)`.
    KlDivergence = "kldivergence", takes [];
    /// `Σ x y`. The nearest rows are those with the largest.
    InnerProduct = "inner_product", takes [];
    /// The great-circle angle between (latitude, longitude) pairs, in radians.
    Haversine = "haversine", takes [];
    /// The Euclidean distance over the coordinates that are not NaN, scaled to the full width.
    NanEuclidean = "nan_euclidean", takes [];
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names()[0])
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named =
            |metric: &&Self| metric.names().iter().any(|own| own.eq_ignore_ascii_case(name));
        Self::ALL.iter().find(named).copied().ok_or_else(|| {
            let known: Vec<_> =
                Self::ALL.iter().flat_map(|metric| metric.names()).copied().collect();
            Fault::Value.of("metric", format!("{name:?} is not one of {}", known.join(", ")))
        })
    }
}

/// A metric with its parameters, or a [`CustomMetric`].
#[derive(Clone, Debug, Default)]
pub struct Distance {
    pub(super) metric: Metric,
    pub(super) custom: Option<Arc<Custom>>,
    pub(super) p: Option<f64>,
    pub(super) weights: Option<Arc<[f64]>>,
    pub(super) variances: Option<Arc<[f64]>>,
    pub(super) inverse_covariance: Option<Arc<[f64]>>,
}

impl From<Metric> for Distance {
    #[inline]
    fn from(metric: Metric) -> Self {
        Self { metric, ..Self::default() }
    }
}

impl Distance {
    /// The Minkowski distance of order `p`, which is positive and may be infinite.
    pub fn minkowski(p: f64) -> Self {
        Self::from(Metric::Minkowski).p(p)
    }

    /// Your own metric. It takes no parameters.
    pub fn custom(metric: impl CustomMetric) -> Self {
        Self { custom: Some(Arc::new(Custom::new(metric))), ..Self::default() }
    }

    /// Sets the order of [`Metric::Minkowski`], which is otherwise 2.
    pub fn p(self, p: f64) -> Self {
        Self { p: Some(p), ..self }
    }

    /// Sets `w`, a finite weight of 0 or more for each coordinate.
    pub fn weights(self, weights: impl Into<Arc<[f64]>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Sets `V`, the positive variance of each coordinate, for [`Metric::SEuclidean`].
    pub fn variances(self, variances: impl Into<Arc<[f64]>>) -> Self {
        Self { variances: Some(variances.into()), ..self }
    }

    /// Sets `VI`, a square matrix in row-major order, for [`Metric::Mahalanobis`].
    pub fn inverse_covariance(self, matrix: impl Into<Arc<[f64]>>) -> Self {
        Self { inverse_covariance: Some(matrix.into()), ..self }
    }

    /// The built-in metric, unless this is a custom one.
    pub fn metric(&self) -> Option<Metric> {
        self.custom.is_none().then_some(self.metric)
    }

    /// Whether it has any parameter set.
    pub fn has_parameters(&self) -> bool {
        self.given().contains(&true)
    }

    /// Which of `p`, `w`, `V` and `VI` are set.
    #[inline]
    fn given(&self) -> [bool; 4] {
        let Self { p, weights, variances, inverse_covariance, .. } = self;
        [p.is_some(), weights.is_some(), variances.is_some(), inverse_covariance.is_some()]
    }

    /// Checks that the metric has a parameter of this name.
    pub fn check_takes(&self, name: &'static str) -> Result<()> {
        if self.metric().is_some_and(|metric| metric.parameters().contains(&name)) {
            return Ok(());
        }
        let metric = self.metric().map_or("a custom metric", |metric| metric.names()[0]);
        Err(Fault::Type.of(name, format!("{metric} has no such parameter")))
    }

    /// Checks the parameters for rows of `width`.
    pub fn check(&self, width: usize) -> Result<()> {
        let mut given =
            ["p", "w", "V", "VI"].into_iter().zip(self.given()).filter(|(_, given)| *given);
        given.try_for_each(|(name, _)| self.check_takes(name))?;
        if let Some(p) = self.p.filter(|p| *p <= 0.0 || p.is_nan()) {
            return Err(Fault::Value.of("p", format!("must be positive, but is {p}")));
        }
        if self.metric == Metric::Haversine && width != 2 {
            let cause = format!("haversine takes rows of latitude and longitude, not of {width}");
            return Err(Fault::Shape.of("metric", cause));
        }
        let square = width.saturating_mul(width);
        check_each("w", &self.weights, width, "finite and not negative", |w| w >= 0.0)?;
        check_each("V", &self.variances, width, "finite and positive", |v| v > 0.0)?;
        check_each("VI", &self.inverse_covariance, square, "finite", |_| true)
    }
}

fn check_each(
    name: &'static str,
    values: &Option<Arc<[f64]>>,
    len: usize,
    rule: &str,
    obeys: fn(f64) -> bool,
) -> Result<()> {
    let Some(values) = values else { return Ok(()) };
    if values.len() != len {
        let cause = format!("has {} values, but the rows' width calls for {len}", values.len());
        return Err(Fault::Shape.of(name, cause));
    }
    match values.iter().position(|&value| !(value.is_finite() && obeys(value))) {
        Some(at) => {
            Err(Fault::Value.of(name, format!("must be {rule}, but value {at} is {}", values[at])))
        }
        None => Ok(()),
    }
}
