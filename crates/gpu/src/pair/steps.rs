//! What a coordinate adds to a pair's sums, and what the sums come to.
//!
//! A step that cannot vouch for its term gives NaN, which a careful pass replaces.

use cubecl::prelude::*;
use quernel_kernels::distance::Metric;

use super::float::{
    Real, by_type, constant, endless, high, infinity, is_double, is_finite, is_moderate, is_nan,
    is_negative, is_zero, larger, level, lost, low, magnitude, nan, quotient,
};
use super::series::{ln_ratio, polynomial, power};
use crate::{Item, Tensor};

/// The term of one coordinate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Squares,
    /// Squared differences, from products and the squared lengths that the rows are tagged with.
    Expanded,
    Products,
    Absolute,
    Largest,
    Powers,
    Canberra,
    BrayCurtis,
    Mismatches,
    /// How often both rows are true, only one or the other, and neither.
    Truths,
    /// The first three of those, for rows whose coordinates each hold 32 truth values.
    Bits,
    JensenShannon,
    RelativeEntropy,
    /// Squared differences where neither value is NaN.
    PresentSquares,
}

/// An expanded sum that is a smaller share of the squared lengths has lost too many digits.
pub const LEAST_SHARE: f64 = 0.25;

impl Step {
    /// The sums that it keeps for each pair.
    pub fn sums(self) -> usize {
        match self {
            Self::BrayCurtis | Self::PresentSquares => 2,
            Self::Bits => 3,
            Self::Truths => 4,
            _ => 1,
        }
    }

    /// About how many instructions a coordinate takes.
    pub fn cost(self) -> usize {
        match self {
            Self::Expanded | Self::Products => 1,
            Self::Squares | Self::Absolute => 2,
            Self::Largest | Self::Mismatches | Self::BrayCurtis | Self::Truths => 4,
            Self::PresentSquares => 8,
            Self::Powers | Self::Canberra | Self::Bits => 24,
            Self::JensenShannon | Self::RelativeEntropy => 64,
        }
    }
}

/// A step with its numbers.
#[derive(Clone)]
pub struct Work {
    pub step: Step,
    pub item: Item,
    /// The metric, which tells those on [`Step::Truths`] apart.
    pub metric: Metric,
    pub weights: Option<Tensor>,
    /// The sum of the weights, or the width without them.
    pub total: f64,
    /// The order of [`Step::Powers`].
    pub order: f64,
    /// The value is the sum times this, and at most `cap`. Then comes any `root`.
    pub scale: f64,
    pub cap: Option<f64>,
    pub root: bool,
    /// The coordinates that are summed plainly before their sum joins a compensated total.
    pub chain: usize,
    /// The coordinates that have a sum, and a matrix of cells, of their own.
    pub span: usize,
}

impl Work {
    /// The plain sum over whole rows.
    pub fn new(step: Step, item: Item, width: usize) -> Self {
        Self {
            step,
            item,
            metric: Metric::default(),
            weights: None,
            total: width as f64,
            order: 2.0,
            scale: 1.0,
            cap: None,
            root: false,
            chain: if item == Item::F32 { 128 } else { 256 },
            span: width.max(1),
        }
    }

    /// The sums for each pair of rows of `width`.
    pub fn spans(&self, width: usize) -> usize {
        width.div_ceil(self.span).max(1)
    }

    /// `spare` stands in for absent weights, and is never read.
    pub fn arg<R: Runtime>(&self, spare: &Tensor, width: usize) -> FormLaunch<R> {
        let number = |value: f64| InputScalar::new(value, self.item.storage());
        FormLaunch::new(
            self.weights.as_ref().unwrap_or(spare).arg(),
            self.weights.is_some().into(),
            self.metric as u32,
            number(self.total),
            number(self.order),
            number(self.order.recip()),
            number(self.scale),
            number(self.cap.unwrap_or(0.0)),
            self.root.into(),
            self.chain,
            self.span,
            self.spans(width),
        )
    }
}

/// [`Work`] in a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Form {
    weights: Array<Real>,
    weighted: u32,
    pub metric: u32,
    pub total: InputScalar,
    order: InputScalar,
    inverse_order: InputScalar,
    scale: InputScalar,
    cap: InputScalar,
    root: u32,
    pub chain: usize,
    pub span: usize,
    pub spans: usize,
}

#[cube]
impl Form {
    pub fn weight(&self, column: usize) -> Real {
        let mut weight = constant(1.0);
        if self.weighted != 0 {
            weight = self.weights[column];
        }
        weight
    }
}

/// The sums of some pairs, each with the total of its earlier chains.
#[derive(CubeType)]
pub struct Sums {
    /// Every pair's first sum, then every pair's second, and so on. At last, their values.
    pub sums: Array<Real>,
    totals: Array<Real>,
    #[cube(comptime)]
    step: Step,
    #[cube(comptime)]
    pairs: usize,
}

#[cube]
impl Sums {
    pub fn new(#[comptime] step: Step, #[comptime] pairs: usize) -> Sums {
        let len = comptime!(pairs * step.sums());
        let mut sums = Array::<Real>::new(len);
        let mut totals = Array::<Real>::new(len);
        #[unroll]
        for at in 0..len {
            sums[at] = constant(0.0);
            totals[at] = constant(0.0);
        }
        Sums { sums, totals, step, pairs }
    }

    /// Takes one coordinate of a pair. The compiler drops a weight that is the constant 1.
    pub fn add(&mut self, pair: usize, x: Real, y: Real, weight: Real, form: &Form) {
        let (step, pairs) = comptime!((self.step, self.pairs));
        let zero = constant(0.0);
        let sum = self.sums[pair];
        let gap = x - y;
        let next = match step {
            Step::Squares => fma(gap * weight, gap, sum),
            Step::Expanded | Step::Products => fma(x, y, sum),
            Step::Absolute => fma(Real::abs(gap), weight, sum),
            Step::Largest => larger(sum, select(weight > zero, gap, zero)),
            Step::Powers => fma(raised(Real::abs(gap), form.order.get::<Real>()), weight, sum),
            Step::Canberra => fma(canberra(x, y), weight, sum),
            Step::BrayCurtis => {
                self.sums[pairs + pair] = fma(Real::abs(x + y), weight, self.sums[pairs + pair]);
                fma(Real::abs(gap), weight, sum)
            }
            Step::Mismatches => sum + select(differ(x, y), weight, zero),
            Step::Truths => {
                let (is_x, is_y) =
                    (Real::cast_from(!is_zero(x)) * weight, Real::cast_from(!is_zero(y)));
                let (not_x, not_y) =
                    (Real::cast_from(is_zero(x)) * weight, Real::cast_from(is_zero(y)));
                self.sums[pairs + pair] = fma(is_x, not_y, self.sums[pairs + pair]);
                self.sums[2 * pairs + pair] = fma(not_x, is_y, self.sums[2 * pairs + pair]);
                self.sums[3 * pairs + pair] = fma(not_x, not_y, self.sums[3 * pairs + pair]);
                fma(is_x, is_y, sum)
            }
            Step::Bits => {
                let (x, y) = (high(x), high(y));
                self.sums[pairs + pair] += Real::cast_from(u32::count_ones(x & !y));
                self.sums[2 * pairs + pair] += Real::cast_from(u32::count_ones(y & !x));
                sum + Real::cast_from(u32::count_ones(x & y))
            }
            Step::JensenShannon => sum + divergence(x, y),
            Step::RelativeEntropy => {
                let is_void = is_zero(x) && !is_nan(y);
                select(is_void, sum, fma(x, ln_quotient(x, y, 0i32), sum))
            }
            Step::PresentSquares => {
                let is_absent = is_nan(x) || is_nan(y);
                self.sums[pairs + pair] += Real::cast_from(is_absent);
                select(is_absent, sum, fma(gap, gap, sum))
            }
        };
        self.sums[pair] = next;
    }

    /// Moves the sums into their totals. What that rounds away starts the next chain.
    pub fn carry(&mut self) {
        if comptime!(self.step != Step::Largest) {
            #[unroll]
            for at in 0..comptime!(self.pairs * self.step.sums()) {
                let (total, part) = (self.totals[at], self.sums[at]);
                let sum = total + part;
                self.sums[at] = lost(sum, total, part);
                self.totals[at] = sum;
            }
        }
    }

    /// Adds back the totals that [`carry`](Self::carry) has kept.
    pub fn settle(&mut self) {
        if comptime!(self.step != Step::Largest) {
            #[unroll]
            for at in 0..comptime!(self.pairs * self.step.sums()) {
                self.sums[at] += self.totals[at];
            }
        }
    }

    /// Turns a sum of products into one of squared differences, given both squared lengths' sum.
    pub fn expand(&mut self, pair: usize, lengths: Real) {
        let squares = fma(self.sums[pair], constant(-2.0), lengths);
        self.sums[pair] = select(squares >= lengths * constant(LEAST_SHARE), squares, nan());
    }

    /// Counts columns that neither sparse row has, and in which they lie `gap` apart.
    pub fn add_rest(&mut self, count: Real, gap: Real) {
        if comptime!(self.step == Step::Squares) {
            self.sums[0] = fma(count * gap, gap, self.sums[0]);
        } else if comptime!(self.step == Step::Truths) {
            self.sums[3] += count;
        } else if comptime!(self.step == Step::JensenShannon) {
            // It is zero, or NaN for a row with no entries.
            self.sums[0] += gap;
        }
    }

    /// Replaces each pair's first sum by its value.
    pub fn finish(&mut self, form: &Form) {
        let (step, pairs) = comptime!((self.step, self.pairs));
        let total = form.total.get::<Real>();
        #[unroll]
        for pair in 0..pairs {
            let sum = self.sums[pair];
            self.sums[pair] = match step {
                Step::Powers => {
                    select(is_faint(sum), nan(), raised(sum, form.inverse_order.get::<Real>()))
                }
                Step::BrayCurtis => {
                    let size = self.sums[pairs + pair];
                    let is_sure = is_moderate(size) && !is_faint(size) && !is_faint(sum);
                    select(is_sure || is_zero(size), quotient(sum, size), nan())
                }
                Step::Mismatches => quotient(sum, total),
                Step::Truths => {
                    let (only_x, only_y) = (self.sums[pairs + pair], self.sums[2 * pairs + pair]);
                    of_truths(form.metric, sum, only_x, only_y, self.sums[3 * pairs + pair])
                }
                Step::Bits => {
                    let (only_x, only_y) = (self.sums[pairs + pair], self.sums[2 * pairs + pair]);
                    of_truths(form.metric, sum, only_x, only_y, total - sum - only_x - only_y)
                }
                Step::PresentSquares => {
                    let value = sum * quotient(total, total - self.sums[pairs + pair]);
                    select(is_faint(sum), nan(), value)
                }
                _ => sum,
            };
        }
        let cap = form.cap.get::<Real>();
        if !is_zero(cap) {
            #[unroll]
            for pair in 0..pairs {
                let value = self.sums[pair] * form.scale.get::<Real>();
                self.sums[pair] = select(is_nan(value), value, min(Real::abs(value), cap));
            }
        }
        if form.root != 0 {
            #[unroll]
            for pair in 0..pairs {
                self.sums[pair] = Real::sqrt(self.sums[pair]);
            }
        }
    }
}

/// The exponents of the least sum that underflow cannot have spoilt, in `f32` and in `f64`.
pub const FLOOR: [i32; 2] = [-96, -900];

/// Whether a sum is not zero, but is under the [`FLOOR`].
#[cube]
fn is_faint(sum: Real) -> bool {
    !is_zero(sum) && magnitude(sum) < level(by_type(FLOOR[0], FLOOR[1]))
}

#[cube]
fn raised(size: Real, order: Real) -> Real {
    select(is_moderate(size), power(size, order), select(is_zero(size), size, nan()))
}

#[cube]
fn differ(x: Real, y: Real) -> bool {
    // Each side's word is worked out once for a whole row or column of a tile.
    let own = select(is_nan(x), 0x7fff_fffeu32, select(is_zero(x), 0u32, high(x)));
    let other = select(is_nan(y), 0x7fff_ffffu32, select(is_zero(y), 0u32, high(y)));
    own != other || low(x) != low(y)
}

#[cube(fast_math = FastMath::all())]
fn canberra(x: Real, y: Real) -> Real {
    let size = Real::abs(x) + Real::abs(y);
    let is_void = (magnitude(x) | magnitude(y)) == 0;
    select(is_moderate(size), Real::abs(x - y) / size, select(is_void, constant(0.0), nan()))
}

/// `ln(2^shift x / y)` for any `x` but zero. It is NaN if either is finite but not moderate.
#[cube]
pub fn ln_quotient(x: Real, y: Real, shift: i32) -> Real {
    let mut log = ln_ratio(Real::abs(x), Real::abs(y), shift);
    if !is_moderate(x) || !is_moderate(y) {
        let (x_ends, y_ends) = (magnitude(x) == endless(), magnitude(y) == endless());
        let rises = is_zero(y) && !is_nan(x) || x_ends && is_finite(y);
        let falls = y_ends && is_finite(x);
        log = select(rises, infinity(), select(falls, -infinity(), nan()));
    }
    select(is_negative(x) == (is_negative(y) && !is_zero(y)), log, nan())
}

/// `2 x ln(x / m) + 2 y ln(y / m)`, where `m` is the mean of two shares.
#[cube]
fn divergence(x: Real, y: Real) -> Real {
    let (both, zero) = (x + y, constant(0.0));
    let lean = (x - y) / both;
    let square = lean * lean;
    // The logarithms cancel where the shares are close, and this series does not.
    let double = is_double().comptime();
    let terms =
        comptime!((1..if double { 10 } else { 6 }).map(|k| 1.0 / f64::from(k * (2 * k - 1))));
    let close = both * square * polynomial(square, comptime!(terms.collect::<Vec<f64>>()));
    let own = select(is_moderate(x), x * ln_ratio(x, both, 1i32), zero);
    let other = select(is_moderate(y), y * ln_ratio(y, both, 1i32), zero);
    let term = select(square < constant(0.04), close, (own + other) * constant(2.0));
    select(is_moderate(both), term, select(is_nan(both), both, zero))
}

#[cube]
fn of_truths(metric: u32, both: Real, only_x: Real, only_y: Real, neither: Real) -> Real {
    let (differ, crossed) = (only_x + only_y, only_x * only_y);
    let mut above = differ + differ;
    let mut agree = both;
    if metric == Metric::Jaccard as u32 {
        above = differ;
    } else if metric == Metric::Dice as u32 {
        above = differ;
        agree = both + both;
    } else if metric == Metric::RussellRao as u32 {
        above = differ + neither;
    } else if metric == Metric::RogersTanimoto as u32 {
        agree = both + neither;
    }
    let mut below = above + agree;
    if metric == Metric::Yule as u32 {
        above = crossed + crossed;
        below = fma(both, neither, crossed);
    }
    let is_total = metric == Metric::Jaccard as u32 || metric == Metric::Yule as u32;
    select(is_total && is_zero(above), above, quotient(above, below))
}
