//! Finds shifts and scales under which the sums of products lose nothing.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::deviations::{Centre, Deviations, binade};
use super::products::Products;
use super::variables::{Columns, GATHERED};
use super::weights::{Mass, Weighing};
use super::{Variables, Weights};
use crate::reduce::Extended;
use crate::simd::dispatch;

/// The observations that the first shift is the mean of.
const SAMPLE: usize = 16;
/// The observations of a variable that are scanned at a time.
const SCANNED: usize = 512;
/// How much of a mean square may be due to the shift's distance from the mean.
const MOST_OFFSET: f64 = 7.0 / 8.0;
/// The mean squares that have lost nothing to underflow, and leave room to work.
const ROOMY: std::ops::Range<f64> = 1e-250..1e250;
/// What a rescaled variable's largest magnitude is brought to: `2^300`.
const RESCALED: f64 = f64::from_bits((1023 + 300) << 52);
/// One pass may find the scales and the next the mean to within `sqrt(n)` roundings.
const MOST_PASSES: usize = 4;

/// The means of some variables, and the mean products of their deviations.
pub struct Comoments {
    pub(super) complex: bool,
    pub(super) mass: Mass,
    pub(super) means: Scratch<Extended>,
    /// For each variable, the power of two that its deviations are counted in.
    pub(super) units: Scratch<f64>,
    /// How far each mean is from the shift that the products were summed about.
    pub(super) offsets: Scratch<f64>,
    pub(super) products: Products,
    /// What turns those sums into means.
    pub(super) share: f64,
}

impl Comoments {
    /// Reads the variables once, or again if that was not accurate.
    pub fn new(cx: &Cx<'_>, mut variables: Variables<'_>, weights: Weights<'_>) -> Result<Self> {
        let (len, complex) = (variables.len(), variables.complex);
        let weighing = Weighing::new(cx, weights, variables.observations)?;
        let (mass, share) = (weighing.mass, 1.0 / weighing.total);
        let (mut means, mut units) = (cx.scratch::<Extended>(len)?, cx.recycled::<f64>(len)?);
        let mut offsets = cx.scratch::<f64>(len)?;
        if len == 0 || mass.total.is_zero() {
            units.fill(1.0);
            let products = Products::from_fn(cx, len, &|_, _| 0.0)?;
            return Ok(Self { complex, mass, means, units, offsets, products, share: 1.0 });
        }
        variables.anchor = weighing.heaviest;
        let (variables, roots) = (&variables, weighing.roots.as_deref());
        let mut centres = cx.recycled::<Centre>(len)?;
        centres.fill(Centre { scale: 1.0, shift: 0.0 });
        guess_shifts(cx, variables, roots, &mut centres)?;

        let mut pass = 1;
        let products = loop {
            let products = Products::new(cx, &Deviations { variables, centres: &centres, roots })?;
            offsets
                .iter_mut()
                .enumerate()
                .for_each(|(i, offset)| *offset = products.sums(i)[0] * share);
            let is_cramped = |i| {
                !ROOMY.contains(&(products.sums(i)[1] * share))
                    && (roots.is_some() || !variables.is_moderate(i))
            };
            let is_far = |i| {
                let [sum, squares] = products.sums(i);
                offsets[i] * sum > MOST_OFFSET * squares
            };
            if pass == 1 && rescale(cx, variables, &is_cramped, &mut centres)? {
                guess_shifts(cx, variables, roots, &mut centres)?;
            } else if pass < MOST_PASSES && (0..len).any(is_far) {
                centres.iter_mut().zip(offsets.iter()).for_each(|(centre, by)| centre.shift += by);
            } else {
                break products;
            }
            pass += 1;
        };
        for (i, centre) in centres.iter().enumerate() {
            units[i] = 1.0 / centre.scale;
            let [high, low] = variables.origin(cx.simd(), i);
            let (shift, offset, unit) = (centre.shift, offsets[i], Extended::from(units[i]));
            means[i] = if [high, units[i]] == [0.0, 1.0] && (shift + offset).is_finite() {
                Extended::sum_of(shift, offset)
            } else {
                Extended::sum_of(high, low) + unit * shift.into() + unit * offset.into()
            };
            if !offsets[i].is_finite() {
                offsets[i] = f64::NAN;
            }
        }
        Ok(Self { complex, mass, means, units, offsets, products, share })
    }

    /// Whether there were no observations, or none with any weight.
    pub fn is_weightless(&self) -> bool {
        self.mass.total.is_zero()
    }

    /// Variable `i`'s mean square deviation, in its unit.
    pub(super) fn variance(&self, i: usize) -> f64 {
        self.products.sums(i)[1] * self.share - self.offsets[i] * self.offsets[i]
    }

    /// Fills `out` with a band of rows of the mean products of deviations, in their units,
    /// times `factor`.
    pub(super) fn rows(&self, cx: &Cx<'_>, first: usize, factor: f64, out: &mut [f64]) {
        let (share, offsets) = (self.share, &*self.offsets);
        self.products.rows(cx.simd(), first, offsets.len(), out);
        for (row, &own) in out.chunks_mut(offsets.len()).zip(&offsets[first..]) {
            dispatch!(cx.simd(), _ => for (value, other) in row.iter_mut().zip(offsets) {
                *value = (*value * share - own * other) * factor;
            });
        }
    }
}

/// Sets each shift to the weighted mean of the anchor and a few other observations.
///
/// Measured from the anchor, that mean is exact for a constant.
fn guess_shifts(
    cx: &Cx<'_>,
    variables: &Variables<'_>,
    roots: Option<&[f64]>,
    centres: &mut [Centre],
) -> Result<()> {
    let (level, anchor, len) = (cx.simd(), variables.anchor, SAMPLE.min(variables.observations));
    let sample = Columns { first: 0, step: variables.observations / len, len };
    let weight = |at: usize| roots.map_or(1.0, |roots| roots[at] * roots[at]);
    let mut shares = [0.0; SAMPLE];
    (0..len).for_each(|at| shares[at] = weight(at * sample.step));
    let total = weight(anchor) + shares.iter().sum::<f64>();
    shares.iter_mut().for_each(|share| *share /= total);
    let (rows, mut staging) = (0..centres.len(), cx.recycled(GATHERED.min(centres.len()) * len)?);
    if anchor != 0 {
        let column = (anchor..anchor + 1).into();
        variables.read(level, rows.clone(), column, &mut staging, &mut |i, value| {
            centres[i].shift = value[0] * centres[i].scale;
        })?;
    }
    variables.read(level, rows, sample, &mut staging, &mut |i, values| {
        let scale = centres[i].scale;
        let start = if anchor == 0 { values[0] * scale } else { centres[i].shift };
        let terms =
            values.iter().zip(&shares).map(|(value, share)| (value * scale - start) * share);
        centres[i].shift = start + terms.sum::<f64>();
    })
}

/// Gives a scale to each cramped variable that is finite and not constant. Says whether any got one.
fn rescale(
    cx: &Cx<'_>,
    variables: &Variables<'_>,
    is_cramped: &(dyn Fn(usize) -> bool + Sync),
    centres: &mut [Centre],
) -> Result<bool> {
    if !(0..centres.len()).any(is_cramped) {
        return Ok(false);
    }
    let scan = |staging: &mut Scratch<f64>, (group, centres): (usize, &mut [Centre])| {
        let mut cramped = (group * GATHERED..).take(centres.len()).filter(|&i| is_cramped(i));
        let Some(top) = cramped.next() else { return Ok(()) };
        let rows = top..cramped.last().unwrap_or(top) + 1;
        let (mut largest, mut varies) = ([0; GATHERED], [false; GATHERED]);
        for first in (0..variables.observations).step_by(SCANNED) {
            cx.check()?;
            let columns = (first..variables.observations.min(first + SCANNED)).into();
            variables.read(cx.simd(), rows.clone(), columns, staging, &mut |i, values| {
                let at = i % GATHERED;
                let (top, differs) = dispatch!(cx.simd(), _ => survey(values, centres[at].shift));
                (largest[at], varies[at]) = (largest[at].max(top), varies[at] | differs);
            })?;
        }
        for at in rows.filter(|&i| is_cramped(i)).map(|i| i % GATHERED) {
            let largest = f64::from_bits(largest[at]);
            if varies[at] && largest.is_finite() {
                centres[at].scale = binade((RESCALED / binade(largest)).min(1e300));
            }
        }
        Ok(())
    };
    let staging = || cx.recycled(GATHERED * SCANNED);
    cx.for_each_with(centres.chunks_mut(GATHERED).enumerate(), staging, scan)?;
    Ok(centres.iter().any(|centre| centre.scale != 1.0))
}

/// The bits of the largest magnitude, with NaN above all, and whether any value is not `usual`.
#[inline(always)]
fn survey(values: &[f64], usual: f64) -> (u64, bool) {
    let (mut largest, mut differs) = (0, false);
    for value in values {
        largest = largest.max(value.abs().to_bits());
        differs |= *value != usual;
    }
    (largest, differs)
}
