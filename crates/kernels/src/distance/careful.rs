//! Each metric for one pair, in `f64` and safe at any scale.
//!
//! Nothing here depends on the SIMD level or on the other rows, so a pair always gets one value.

use super::{Formula, Metric, booleans, fused, sphere};

/// Sums between these have lost nothing to underflow or overflow.
pub(super) const SAFE: std::ops::Range<f64> = 1e-250..1e250;

/// The distance between two [normalised](normalise) rows, and whether it left them intact.
pub(super) fn measure(formula: &Formula, rooms: [&mut [f64]; 6], rounds: bool) -> (f64, bool) {
    let [x, x_rest, y, y_rest, gaps, work] = rooms;
    let differences = |gaps: &mut [f64], work: &mut [f64]| {
        fill(gaps, x, y, |x, y| x - y);
        if rounds && !is_normalised(formula.metric) {
            fill(work, x_rest, y_rest, |x, y| x - y);
            update(gaps, work, |gap, rest| gap + rest);
        }
    };
    differences(gaps, work);
    let distance = between(formula, x, y, gaps, work);
    let is_weighted = formula.weights.is_some() || formula.deviations.is_some();
    let Some(degree) = degree(formula.metric).filter(|_| is_weighted || !distance.is_finite())
    else {
        return (distance, true);
    };
    // A difference, a product or a sum may have left the range, though the result need not.
    let shift = match largest(x).max(largest(y)) {
        size if size >= SAFE.end && !distance.is_finite() => -64,
        size if size < SAFE.start => 200,
        _ if distance < SAFE.start && formula.metric != Metric::KlDivergence => {
            // Small gaps between larger values were rounded as subnormals when they were weighed.
            differences(gaps, work);
            let widest = largest(gaps);
            if widest == 0.0 || widest >= SAFE.end * two_to(-200) {
                return (distance, true);
            }
            gaps.iter_mut().for_each(|gap| *gap *= two_to(200));
            return (between(formula, x, y, gaps, work) * two_to(-200 * degree.max(1)), true);
        }
        _ => return (distance, true),
    };
    x.iter_mut().chain(y.iter_mut()).for_each(|value| *value *= two_to(shift));
    fill(gaps, x, y, |x, y| x - y);
    (between(formula, x, y, gaps, work) * two_to(-shift * degree), false)
}

/// The power of the rows' scale that a metric grows with, if its formula can leave the range.
fn degree(metric: Metric) -> Option<i32> {
    use Metric::*;
    match metric {
        BrayCurtis | Canberra => Some(0),
        Euclidean | SEuclidean | NanEuclidean | Cityblock | Minkowski | Mahalanobis
        | KlDivergence => Some(1),
        SqEuclidean => Some(2),
        _ => None,
    }
}

pub(super) fn is_normalised(metric: Metric) -> bool {
    use Metric::*;
    matches!(metric, Cosine | Correlation | JensenShannon | Hellinger)
}

/// Scales a row as its metric asks: to unit length, or to sum 1. Other metrics leave it alone.
///
/// `rest` is what reading the row rounded away.
pub(super) fn normalise(
    formula: &Formula,
    row: &mut [f64],
    rest: Option<&[f64]>,
    work: &mut [f64],
) {
    if !is_normalised(formula.metric) || row.is_empty() {
        return;
    }
    rescale(row);
    if matches!(formula.metric, Metric::JensenShannon | Metric::Hellinger) {
        let is_valid =
            row.iter().fold(true, |valid, value| valid & (0.0..=f64::MAX).contains(value));
        let scale = if is_valid { total(row).recip() } else { f64::NAN };
        row.iter_mut().for_each(|value| *value *= scale);
        if formula.metric == Metric::Hellinger {
            row.iter_mut().for_each(|value| *value = value.sqrt());
        }
        return;
    }
    let weights = formula.weights.as_deref();
    if formula.metric == Metric::Correlation {
        // Taking out one of the row's own values first leaves a constant row exactly zero.
        let heaviest = weights.and_then(|weights| weights.iter().position(|&weight| weight >= 1.0));
        let anchor = heaviest.unwrap_or(0);
        let origin = row[anchor];
        row.iter_mut().for_each(|value| *value -= origin);
        if let Some(rest) = rest {
            update(row, rest, |value, own| value + (own - rest[anchor]));
        }
        work.copy_from_slice(row);
        let mean = weighted_total(formula, work) / formula.total_weight();
        row.iter_mut().for_each(|value| *value -= mean);
    }
    if let Some(weights) = weights {
        update(row, weights, |value, weight| value * weight.sqrt());
        rescale(row);
    }
    let length = fused::squared_length(row).sqrt();
    let scale = if length.is_finite() { length.recip() } else { f64::NAN };
    row.iter_mut().for_each(|value| *value *= scale);
}

/// The distance between two [normalised](normalise) rows, given their differences.
pub(super) fn between(
    formula: &Formula,
    x: &[f64],
    y: &[f64],
    gaps: &mut [f64],
    work: &mut [f64],
) -> f64 {
    use Metric::*;
    if let Some(deviations) = &formula.deviations {
        update(gaps, deviations, |gap, deviation| gap / deviation);
    }
    match formula.metric {
        Cosine | Correlation | JensenShannon | Hellinger if x.is_empty() => f64::NAN,
        Euclidean | SEuclidean | Minkowski => norm(formula, gaps, work),
        SqEuclidean => match powers(formula, gaps, work) {
            sum if SAFE.contains(&sum) => sum,
            _ => norm(formula, gaps, work).powi(2),
        },
        Cityblock => powers(formula, gaps, work),
        Chebyshev => {
            if let Some(weights) = &formula.weights {
                update(gaps, weights, |gap, weight| if weight > 0.0 { gap } else { 0.0 });
            }
            if gaps.iter().any(|gap| gap.is_nan()) { f64::NAN } else { largest(gaps) }
        }
        Cosine | Correlation | Hellinger => {
            fill(work, gaps, gaps, |gap, _| gap * gap);
            let half = (0.5 * total(work)).clamp(0.0, 2.0);
            if formula.metric == Hellinger { half.sqrt() } else { half }
        }
        Canberra => {
            for (((term, gap), x), y) in work.iter_mut().zip(&*gaps).zip(x).zip(y) {
                *term = match x.abs() + y.abs() {
                    0.0 => 0.0,
                    f64::INFINITY => (x / 2.0 - y / 2.0).abs() / (x.abs() / 2.0 + y.abs() / 2.0),
                    size => gap.abs() / size,
                };
            }
            weighted_total(formula, work)
        }
        BrayCurtis => {
            let apart = powers(formula, gaps, work);
            fill(work, x, y, |x, y| (x + y).abs());
            let size = weighted_total(formula, work);
            if size.is_finite() { apart / size } else { f64::NAN }
        }
        Hamming => {
            fill(work, x, y, |x, y| f64::from(x != y));
            update(work, gaps, |differs, gap| if gap.abs() > 0.0 { 1.0 } else { differs });
            weighted_total(formula, work) / formula.total_weight()
        }
        Mahalanobis => quadratic_form(formula.matrix.as_deref().unwrap_or_default(), gaps, work),
        Jaccard | Dice | RussellRao | RogersTanimoto | SokalSneath | Yule => {
            let counts =
                [(true, true), (true, false), (false, true), (false, false)].map(|truths| {
                    fill(work, x, y, |x, y| f64::from((x != 0.0, y != 0.0) == truths));
                    weighted_total(formula, work)
                });
            booleans::of_counts(formula.metric, counts)
        }
        JensenShannon => {
            fill(work, x, y, |x, y| match (x - y).abs() / (x + y) {
                _ if x == y => 0.0,
                1.0 => (x + y) * 2.0 * std::f64::consts::LN_2,
                t => (x + y) * ((1.0 + t) * t.ln_1p() + (1.0 - t) * (-t).ln_1p()),
            });
            (total(work) / 4.0).clamp(0.0, 1.0).sqrt()
        }
        KlDivergence => {
            for (((term, gap), &x), &y) in work.iter_mut().zip(&*gaps).zip(x).zip(y) {
                *term = relative_entropy(x, y + 0.0, *gap);
            }
            total(work)
        }
        InnerProduct => inner_product(x, y, work),
        Haversine => sphere::angle([x[0], x[1]], [y[0], y[1]]),
        NanEuclidean => {
            fill(work, x, y, |x, y| f64::from(!x.is_nan() & !y.is_nan()));
            let present = weighted_total(formula, work);
            update(gaps, work, |gap, present| if present > 0.0 { gap } else { 0.0 });
            norm(formula, gaps, work) * (formula.total_weight() / present).sqrt()
        }
    }
}

/// `Σ w |gap|^p`, which may overflow or underflow.
fn powers(formula: &Formula, gaps: &[f64], work: &mut [f64]) -> f64 {
    match formula.p {
        1.0 => fill(work, gaps, gaps, |gap, _| gap.abs()),
        2.0 => fill(work, gaps, gaps, |gap, _| gap * gap),
        3.0 => fill(work, gaps, gaps, |gap, _| gap * gap * gap.abs()),
        p => fill(work, gaps, gaps, |gap, _| gap.abs().powf(p)),
    }
    weighted_total(formula, work)
}

/// `(Σ w |gap|^p)^(1/p)`.
fn norm(formula: &Formula, gaps: &mut [f64], work: &mut [f64]) -> f64 {
    let root = |sum: f64| if formula.p == 2.0 { sum.sqrt() } else { sum.powf(formula.p.recip()) };
    let sum = powers(formula, gaps, work);
    let heaviest = formula.weights.as_deref().map_or(1.0, largest).max(1.0);
    if SAFE.contains(&(sum / heaviest)) || formula.p < 1.0 {
        return root(sum);
    }
    if let Some(weights) = &formula.weights {
        update(gaps, weights, |gap, weight| gap * root(weight));
    }
    let unit = largest(gaps);
    if unit == 0.0 || unit.is_infinite() {
        return if gaps.iter().any(|gap| gap.is_nan()) { f64::NAN } else { unit };
    }
    gaps.iter_mut().for_each(|gap| *gap = (gap.abs() / unit).powf(formula.p));
    unit * root(total(gaps))
}

fn quadratic_form(matrix: &[f64], gaps: &mut [f64], work: &mut [f64]) -> f64 {
    let unit = match largest(gaps) {
        size if size.is_normal() => size.log2().floor().min(1023.0).exp2(),
        _ => f64::MIN_POSITIVE,
    };
    gaps.iter_mut().for_each(|gap| *gap /= unit);
    work.fill(0.0);
    for (row, &gap) in matrix.chunks_exact(gaps.len().max(1)).zip(&*gaps) {
        update(work, row, |sum, entry| sum + gap * entry);
    }
    update(work, gaps, |sum, gap| sum * gap);
    total(work).sqrt() * unit
}

/// `x ln(x / y)`, given `gap = x - y`.
fn relative_entropy(x: f64, y: f64, gap: f64) -> f64 {
    match x / y {
        _ if x == 0.0 && !y.is_nan() => 0.0,
        0.5..=2.0 => x * (gap / y).ln_1p(),
        ratio if ratio.is_normal() => x * ratio.ln(),
        _ if x < 0.0 && y < 0.0 => x * ((-x).ln() - (-y).ln()),
        _ => x * (x.ln() - y.ln()),
    }
}

fn inner_product(x: &[f64], y: &[f64], work: &mut [f64]) -> f64 {
    fill(work, x, y, |x, y| x * y);
    let sum = total(work);
    if !sum.is_finite() {
        if x.iter().chain(y).any(|value| !value.is_finite()) {
            fill(work, x, y, |x, y| if x.is_finite() && y.is_finite() { 0.0 } else { x * y });
            return total(work);
        }
        let down = two_to(-520);
        fill(work, x, y, |x, y| x * down * (y * down));
        total(work) / down / down
    } else if largest(work) < SAFE.start {
        let up = two_to(200);
        fill(work, x, y, |x, y| if x.abs() < y.abs() { x * up * y } else { y * up * x });
        total(work) / up
    } else {
        sum
    }
}

/// Brings a row of extreme values near enough to 1 for its squares, by a power of two.
fn rescale(row: &mut [f64]) {
    let size = largest(row);
    if !(1e-100..1e100).contains(&size) {
        let scale = two_to(if size < 1.0 { 700 } else { -660 });
        row.iter_mut().for_each(|value| *value *= scale);
    }
}

const fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

#[inline(always)]
pub(super) fn fill(out: &mut [f64], a: &[f64], b: &[f64], f: impl Fn(f64, f64) -> f64) {
    out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (&a, &b))| *out = f(a, b));
}

/// Replaces each of `values` by `f` of it and its counterpart in `others`.
#[inline(always)]
pub(super) fn update(values: &mut [f64], others: &[f64], f: impl Fn(f64, f64) -> f64) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = f(*value, other);
    }
}

fn weighted_total(formula: &Formula, terms: &mut [f64]) -> f64 {
    if let Some(weights) = &formula.weights {
        update(terms, weights, |term, weight| term * weight);
    }
    total(terms)
}

/// The sum, taken pairwise.
#[inline(never)]
pub(super) fn total(values: &[f64]) -> f64 {
    if values.len() > 512 {
        let (front, back) = values.split_at(values.len() / 16 * 8);
        return total(front) + total(back);
    }
    fold(values, |sum, value| sum + value)
}

/// The largest magnitude that is not NaN.
#[inline(never)]
pub(super) fn largest(values: &[f64]) -> f64 {
    fold(values, |largest, value| if value.abs() > largest { value.abs() } else { largest })
}

/// Folds from zero in eight independent chains, which the compiler vectorises.
#[inline(always)]
fn fold(values: &[f64], f: impl Fn(f64, f64) -> f64) -> f64 {
    let (eights, rest) = values.as_chunks::<8>();
    let tail = rest.iter().fold(0.0, |state, &value| f(state, value));
    if eights.is_empty() {
        return tail;
    }
    let mut states = [0.0; 8];
    for eight in eights {
        states = std::array::from_fn(|k| f(states[k], eight[k]));
    }
    let [a, b, c, d] = std::array::from_fn(|k| f(states[k], states[k + 4]));
    f(f(f(a, c), f(b, d)), tail)
}
