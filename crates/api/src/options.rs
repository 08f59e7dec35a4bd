//! The marker types that say which options a [`Call`](crate::Call) has. Few programs name one.

/// Calls that reduce along axes: all of them, unless told otherwise.
pub trait AlongAxes {}
/// Calls that can leave values out.
pub trait Maskable {}
/// Calls whose result type can be chosen.
pub trait Typed {}
/// Calls that can start from a value.
pub trait Seeded {}
/// Calls whose values can have weights.
pub trait Weighable {}
/// Calls that give a variance.
pub trait Dispersed {}

macro_rules! markers {
    ($($(#[$doc:meta])* $marker:ident: $($option:ident),*;)*) => {$(
        $(#[$doc])*
        pub enum $marker {}

        $(impl $option for $marker {})*
    )*};
}

markers! {
    /// The options of a reduction that has none but its axes.
    AxesOptions: AlongAxes;
    /// The options of [`sum`](crate::sum) and [`nansum`](crate::nansum).
    SumOptions: AlongAxes, Maskable, Typed, Seeded;
    /// The options of [`mean`](crate::mean) and [`nanmean`](crate::nanmean).
    MeanOptions: AlongAxes, Maskable, Typed;
    /// The options of [`average`](crate::average).
    AverageOptions: AlongAxes, Weighable;
    /// The options of [`var`](crate::var), [`std`](crate::std()) and their `nan` forms.
    VarOptions: AlongAxes, Maskable, Typed, Weighable, Dispersed;
    /// The options of [`describe`](crate::describe).
    DescribeOptions: AlongAxes, Dispersed;
    /// The options of [`min`](crate::min), [`max`](crate::max) and their `nan` forms.
    ExtremumOptions: AlongAxes, Maskable, Seeded;
    /// The options of [`all`](crate::all) and [`any`](crate::any).
    TruthOptions: AlongAxes, Maskable;
    /// The options of [`correlate`](crate::correlate) and [`convolve`](crate::convolve).
    CorrelateOptions:;
    /// The options of [`bincount`](crate::bincount).
    BincountOptions:;
    /// The options of [`dense_bincount`](crate::dense_bincount).
    DenseBincountOptions:;
    /// The options of [`histogram`](crate::histogram) and [`histogram_bin_edges`](crate::histogram_bin_edges).
    HistogramOptions:;
    /// The options of [`histogram2d`](crate::histogram2d).
    Histogram2dOptions:;
    /// The options of [`digitize`](crate::digitize).
    DigitizeOptions:;
    /// The options of the functions that take a metric.
    MetricOptions:;
    /// The options of [`squareform`](crate::squareform).
    SquareformOptions:;
    /// Marks the calls that index by integers.
    IndicesOptions:;
    /// Marks the calls that index by a mask.
    MaskOptions:;
    /// The options of [`quantile`](crate::quantile), [`percentile`](crate::percentile) and their `nan` forms.
    QuantileOptions: AlongAxes, Weighable;
}

/// Marks a call of [`cov`](crate::cov), or with `false` one of [`corrcoef`](crate::corrcoef), which has fewer options.
pub struct CovOptions<const SCALED: bool = true>;

/// Marks a call that takes the options of an estimate. With `false`, it gives no densities.
pub struct KdeOptions<const DENSITIES: bool = true>;
