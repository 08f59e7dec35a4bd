//! Finds shifts and scales under which the sums of products lose nothing.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::deviations::{Centres, Deviations, binade};
use super::products::{Band, Products};
use super::squares::LINE;
use super::triangle::Triangle;
use super::weights::{Mass, Weighing};
use super::{Variables, Weights};
use crate::reduce::Extended;
use crate::simd::dispatch;

/// The panels of variables that are scanned together.
const GROUP: usize = 4;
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
    /// The number of real variables.
    pub(super) len: usize,
    pub(super) complex: bool,
    pub(super) mass: Mass,
    /// What was subtracted from each variable before it was scaled, if anything.
    pub(super) origins: Option<Scratch<Extended>>,
    /// If a mean is not finite, it is the shift, and the offset is NaN.
    pub(super) centres: Scratch<Centres>,
    pub(super) products: Products,
    /// What turns those sums into means.
    pub(super) share: f64,
}

impl Comoments {
    /// Reads the variables once, or again if that was not accurate.
    pub fn new(cx: &Cx<'_>, variables: &mut Variables<'_>, weights: &Weights<'_>) -> Result<Self> {
        let weighing = Weighing::new(cx, *weights, variables.observations)?;
        if !weighing.mass.total.is_zero() {
            variables.anchor_at(weighing.heaviest);
        }
        let found = Self::read(cx, variables, &weighing);
        // Integers far from their origin, beside their spread, have been rounded too coarsely.
        let centre = |found: &Self, variables: &Variables<'_>, i: usize| {
            let (mean, unit) = (found.mean(i), found.unit(i));
            let offset = (mean + -variables.origin(i)).to_f64() / unit;
            if offset * offset > 64.0 * found.variance(i) {
                mean.to_f64() as i128
            } else {
                variables.whole_origin(i)
            }
        };
        match &found {
            Ok(first)
                if !first.is_weightless()
                    && variables.move_origins(|variables, i| centre(first, variables, i)) =>
            {
                drop(found);
                Self::read(cx, variables, &weighing)
            }
            _ => found,
        }
    }

    fn read(cx: &Cx<'_>, variables: &Variables<'_>, weighing: &Weighing) -> Result<Self> {
        let (len, complex) = (variables.len, variables.complex);
        let (mass, share, mut origins) = (weighing.mass, 1.0 / weighing.total, None);
        let mut centres = cx.recycled::<Centres>(len.div_ceil(LINE))?;
        centres.fill(Centres::PLAIN);
        if len == 0 || mass.total.is_zero() {
            let products = Products::Stored(Triangle::from_fn(cx, len, &|_, _| 0.0)?);
            return Ok(Self { len, complex, mass, origins, centres, products, share: 1.0 });
        }
        if variables.has_origins() {
            let origins = origins.insert(cx.recycled(len)?).iter_mut();
            origins.enumerate().for_each(|(i, origin)| *origin = variables.origin(i));
        }
        let deviations = Deviations { variables, roots: weighing.roots.as_deref(), share };
        let mut products = Products::new(cx, &deviations, &mut centres, true)?;
        if !dispatch!(cx.simd(), _ => is_usual(&centres, len)) {
            mend(cx, &deviations, &mut centres, &mut products)?;
        }
        Ok(Self { len, complex, mass, origins, centres, products, share })
    }

    /// Whether there were no observations, or none with any weight.
    #[inline]
    pub fn is_weightless(&self) -> bool {
        self.mass.total.is_zero()
    }

    /// The power of two that variable `i`'s deviations are counted in.
    pub(super) fn unit(&self, i: usize) -> f64 {
        1.0 / self.centres[i / LINE].scale[i % LINE]
    }

    pub(super) fn mean(&self, i: usize) -> Extended {
        let (centres, unit) = (&self.centres[i / LINE], Extended::from(self.unit(i)));
        let (shift, offset) = (centres.shift[i % LINE], centres.offset[i % LINE]);
        let origin = self.origins.as_ref().map_or(Extended::default(), |origins| origins[i]);
        if offset.is_nan() {
            shift.into()
        } else {
            origin + unit * shift.into() + unit * offset.into()
        }
    }

    /// Variable `i`'s mean square deviation, in its unit.
    pub(super) fn variance(&self, i: usize) -> f64 {
        let centres = &self.centres[i / LINE];
        centres.square[i % LINE] - centres.offset[i % LINE].powi(2)
    }

    /// Fills `out` with rows of the mean products of deviations, in their units, times `factor`.
    ///
    /// The `first` is the first of a panel.
    pub(super) fn rows(
        &self,
        cx: &Cx<'_>,
        first: usize,
        factor: f64,
        out: &mut [f64],
    ) -> Result<()> {
        let (centres, len, share) = (&*self.centres, self.len, self.share);
        for (down, out) in (first / LINE..).zip(out.chunks_mut(LINE * len)) {
            cx.check()?;
            self.products.write(cx.simd(), Band { centres, down, len, share, factor, out });
        }
        Ok(())
    }
}

#[inline(always)]
fn is_far(offset: f64, square: f64) -> bool {
    offset * offset > MOST_OFFSET * square
}

/// Whether the first `len` variables all have roomy squares, about shifts that are near their means.
#[inline(always)]
fn is_usual(centres: &[Centres], len: usize) -> bool {
    let mut all = true;
    for (panel, Centres { offset, square, .. }) in centres.iter().enumerate() {
        for i in 0..LINE {
            let is_roomy = (square[i] >= ROOMY.start) & (square[i] < ROOMY.end);
            all &= is_roomy & !is_far(offset[i], square[i]) | (panel * LINE + i >= len);
        }
    }
    all
}

/// Makes the pass again for as long as a better scale or shift is called for.
fn mend(
    cx: &Cx<'_>,
    deviations: &Deviations<'_>,
    centres: &mut [Centres],
    products: &mut Products,
) -> Result<()> {
    for pass in 1..MOST_PASSES {
        let is_rescaled = pass == 1 && rescale(cx, deviations, centres)?;
        if !is_rescaled {
            let any_far = |all: &Centres| (0..LINE).any(|i| is_far(all.offset[i], all.square[i]));
            if !centres.iter().any(any_far) {
                break;
            }
            for Centres { shift, offset, .. } in &mut *centres {
                shift.iter_mut().zip(offset).for_each(|(shift, by)| *shift += *by);
            }
        }
        // The last pass's memory is free for the next.
        *products = Products::Stored(Triangle::from_fn(cx, 0, &|_, _| 0.0)?);
        *products = Products::new(cx, deviations, centres, is_rescaled)?;
    }
    for Centres { shift, offset, .. } in centres {
        for (shift, offset) in shift.iter_mut().zip(offset).filter(|(_, by)| !by.is_finite()) {
            *shift += std::mem::replace(offset, f64::NAN);
        }
    }
    Ok(())
}

/// Gives a scale to each cramped variable that is finite and not constant. Says whether any got one.
fn rescale(cx: &Cx<'_>, deviations: &Deviations<'_>, centres: &mut [Centres]) -> Result<bool> {
    let (variables, is_weighted) = (deviations.variables, deviations.roots.is_some());
    let is_cramped = |centres: &Centres, i: usize| {
        i < variables.len
            && !ROOMY.contains(&centres.square[i % LINE])
            && (is_weighted || !variables.is_moderate(i))
    };
    if !(0..variables.len).any(|i| is_cramped(&centres[i / LINE], i)) {
        return Ok(false);
    }
    let scan = |staging: &mut Scratch<f64>, (group, centres): (usize, &mut [Centres])| {
        let (base, count) = (group * GROUP * LINE, centres.len() * LINE);
        let mut cramped = (0..count).filter(|&at| is_cramped(&centres[at / LINE], base + at));
        let Some(top) = cramped.next() else { return Ok(()) };
        let rows = top..cramped.next_back().unwrap_or(top) + 1;
        let (mut largest, mut varies) = ([0; GROUP * LINE], [false; GROUP * LINE]);
        for first in (0..variables.observations).step_by(SCANNED) {
            cx.check()?;
            let columns = first..variables.observations.min(first + SCANNED);
            let depth = columns.len();
            variables.read(cx.simd(), base + rows.start..base + rows.end, columns.into(), staging);
            for (at, values) in rows.clone().zip(staging.chunks(depth)) {
                let shift = centres[at / LINE].shift[at % LINE];
                let (top, differs) = dispatch!(cx.simd(), _ => survey(values, shift));
                (largest[at], varies[at]) = (largest[at].max(top), varies[at] | differs);
            }
        }
        for at in rows {
            let (largest, centres) = (f64::from_bits(largest[at]), &mut centres[at / LINE]);
            if varies[at] && largest.is_finite() && is_cramped(centres, base + at) {
                centres.scale[at % LINE] = binade((RESCALED / binade(largest)).min(1e300));
            }
        }
        Ok(())
    };
    let staging =
        || cx.recycled(variables.len.min(GROUP * LINE) * variables.observations.min(SCANNED));
    cx.for_each_with(centres.chunks_mut(GROUP).enumerate(), staging, scan)?;
    Ok(centres.iter().any(|centres| centres.scale != [1.0; LINE]))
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
