//! Comoments as plain words, which can be stored, sent elsewhere and merged there.
//!
//! The words hold the weights' sums, each real variable's mean, and the lower triangle of the sums
//! of products about those means, row after row. All are in a form that cannot overflow or drift.

use bytemuck::{cast_slice, cast_slice_mut};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::Comoments;
use super::deviations::{Centres, binade};
use super::products::Products;
use super::squares::LINE;
use super::triangle::Triangle;
use super::weights::Mass;
use crate::reduce::Extended;

const HEAD: usize = size_of::<Mass>() / size_of::<f64>();
const NUMBER: usize = size_of::<Extended>() / size_of::<f64>();

/// The words in the state of this many real variables. It saturates.
pub const fn words(len: usize) -> usize {
    (len.saturating_mul(len.saturating_add(3)) / 2).saturating_mul(NUMBER).saturating_add(HEAD)
}

/// The most real variables whose state fits in this many words.
pub fn variables(words: usize) -> usize {
    let numbers = (words.saturating_sub(HEAD) / NUMBER) as u128;
    (((8 * numbers + 9).isqrt() - 3) / 2) as usize
}

/// The sum of the weights that a state has seen.
pub fn count(state: &[f64]) -> f64 {
    split(state).0.total.to_f64()
}

fn split(state: &[f64]) -> (Mass, &[Extended], &[Extended]) {
    let len = variables(state.len());
    let (means, products) = cast_slice(&state[HEAD..words(len)]).split_at(len);
    (cast_slice(&state[..HEAD])[0], means, products)
}

/// Writes `mass` and any padding, and returns the room for the means and the products.
fn begin(state: &mut [f64], mass: Mass) -> (&mut [Extended], &mut [Extended]) {
    let len = variables(state.len());
    state[..HEAD].copy_from_slice(cast_slice(&[mass]));
    state[words(len)..].fill(0.0);
    cast_slice_mut(&mut state[HEAD..words(len)]).split_at_mut(len)
}

fn row_start(i: usize) -> usize {
    i * (i + 1) / 2
}

/// Fills `out` with the merger of two states of its length.
pub fn merge(cx: &Cx<'_>, first: &[f64], second: &[f64], out: &mut [f64]) -> Result<()> {
    // The mean moves from the heavier side, so that the rounding of the move is small beside the spread.
    let swap = split(second).0.total.exceeds(split(first).0.total);
    let [heavy, light] = if swap { [second, first] } else { [first, second] };
    if split(light).0.total.is_zero() {
        out.copy_from_slice(heavy);
        return Ok(());
    }
    let ((our_mass, our_means, ours), (their_mass, their_means, theirs)) =
        (split(heavy), split(light));
    let mass = our_mass.merged(their_mass);
    let share = their_mass.total / mass.total;
    let (means, products) = begin(out, mass);
    let mut gaps = cx.recycled::<Extended>(means.len())?;
    for i in 0..means.len() {
        cx.check()?;
        gaps[i] = their_means[i] + -our_means[i];
        means[i] = our_means[i] + gaps[i] * share;
        let pull = gaps[i] * share * our_mass.total;
        for (at, &gap) in (row_start(i)..).zip(&gaps[..=i]) {
            products[at] = ours[at] + theirs[at] + pull * gap;
        }
    }
    Ok(())
}

impl Comoments {
    /// Fills `state`, which has the [`words`] for these variables and at most one more.
    pub fn store(&self, cx: &Cx<'_>, state: &mut [f64]) -> Result<()> {
        let (means, products) = begin(state, self.mass);
        means.iter_mut().enumerate().for_each(|(i, mean)| *mean = self.mean(i));
        let (len, mut band) = (means.len(), cx.recycled(LINE * means.len())?);
        for i in 0..len {
            if i % LINE == 0 {
                self.rows(cx, i, 1.0, &mut band[..LINE.min(len - i) * len])?;
            }
            let row = &band[i % LINE * len..];
            let factor = self.mass.total * self.unit(i).into();
            for (j, product) in products[row_start(i)..][..=i].iter_mut().enumerate() {
                *product = Extended::from(row[j]) * self.unit(j).into() * factor;
            }
        }
        Ok(())
    }

    /// The comoments that a state holds.
    pub fn restore(cx: &Cx<'_>, state: &[f64], complex: bool) -> Result<Self> {
        let (mass, means, sums) = split(state);
        let len = means.len();
        let (mut origins, mut centres) = (cx.recycled(len)?, cx.recycled(len.div_ceil(LINE))?);
        origins.copy_from_slice(means);
        centres.fill(Centres::PLAIN);
        for i in 0..len {
            let (square, centres) = (sums[row_start(i) + i] / mass.total, &mut centres[i / LINE]);
            let scale = 1.0 / binade(square.sqrt().min(f64::MAX));
            centres.scale[i % LINE] = scale;
            centres.square[i % LINE] = (square * scale.into() * scale.into()).to_f64();
        }
        let scale = |i: usize| Extended::from(centres[i / LINE].scale[i % LINE]);
        let products = Products::Stored(Triangle::from_fn(cx, len, &|i, j| {
            (sums[row_start(i) + j] / mass.total * scale(i) * scale(j)).to_f64()
        })?);
        Ok(Self { len, complex, mass, origins: Some(origins), centres, products, share: 1.0 })
    }
}
