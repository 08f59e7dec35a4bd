//! Covariance and correlation matrices.
//!
//! Each variable is scaled by a power of two and centred, so that nothing overflows or cancels. The
//! pair engine then sums the products of the deviations, in spans that keep the whole GPU busy.

mod deviations;

use cubecl::prelude::*;
use deviations::Variables;
use quernel_kernels::covariance::{Statistic, Weighing, Weights};
use quernel_kernels::{Layout, Source, View};
use quernel_queue::Result;

use crate::pair::LEAST_TILED;
use crate::pair::cells::{BLOCK, Part, Sink};
use crate::pair::float::{Precision, Real, constant, is_finite, is_zero, nan};
use crate::pair::groups::Fold;
use crate::pair::ranged::{parts, ranged, scaled};
use crate::pair::steps::{Step, Work};
use crate::{Item, Session, Tensor, with_client};

/// Checks the frequencies and the reliabilities of `len` observations, on the host.
pub fn weigh(session: &Session<'_>, weights: [Option<&[f64]>; 2], len: usize) -> Result<Weighing> {
    let layout = Layout::row_major(&[len])?;
    let [frequencies, reliabilities] =
        weights.map(|given| given.map(|data| Source::new(View { data, layout: &layout })));
    Weighing::new(session.cx(), Weights { frequencies, reliabilities }, len)
}

/// The standard deviation of each column of a matrix of `f32` or `f64`, and their correlations.
pub(crate) fn spread(
    session: &Session<'_>,
    rows: &Tensor,
    weights: Option<&[f64]>,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let weighing = weigh(session, [None, weights], rows.shape()[0])?;
    let item = if session.abilities().f64 { Item::F64 } else { rows.item() };
    Comoments::new(session, &[rows.with_layout(rows.layout().transposed())?], &weighing, item)?
        .spread(session)
}

/// The sums of products of some variables' deviations from their means.
pub struct Comoments<'a> {
    /// On and over the diagonal, with each variable in the binade of its `largest` magnitude.
    products: Tensor,
    largest: Tensor,
    weighing: &'a Weighing,
}

#[cube(launch)]
fn conclude(
    _real: Precision,
    products: &Array<Real>,
    largest: &Array<Real>,
    out: &mut Array<Real>,
    offset: usize,
    len: usize,
    factor: InputScalar,
    exponent: i32,
    correlates: u32,
) {
    let (row, column, one) = (ABSOLUTE_POS / len, ABSOLUTE_POS % len, constant(1.0));
    if row >= len {
        terminate!();
    }
    let product = products[min(row, column) * len + max(row, column)];
    let units = ranged(largest[row]).exponent + ranged(largest[column]).exponent;
    let mut value = scaled(product * factor.get::<Real>(), exponent + units);
    if correlates != 0 {
        let size = Real::sqrt(products[row * (len + 1)]) * Real::sqrt(products[column * (len + 1)]);
        let share = select(row == column, one, min(max(product / size, -one), one));
        value = select(is_finite(size) && !is_zero(size), share, nan());
    }
    out[offset + ABSOLUTE_POS] = value;
}

impl<'a> Comoments<'a> {
    /// Of the rows of `pieces`, which have any real type. `item` is the type to work in.
    pub fn new(
        session: &Session<'_>,
        pieces: &[Tensor],
        weighing: &'a Weighing,
        item: Item,
    ) -> Result<Self> {
        let variables = Variables::new(session, pieces, weighing, item)?;
        let (len, observations) = (variables.len, pieces[0].shape()[1]);
        let (products, marks) =
            (session.zeros(item, &[len, len])?, session.recycled(Item::U32, &[1])?);
        let processors = session.abilities().processors;
        let wanted = match len < LEAST_TILED {
            true => (processors << 12) / (len * len).max(1),
            false => 16 * processors / len.div_ceil(BLOCK).pow(2),
        };
        let band =
            (session.room(item) / len.max(1)).min(session.stint() / (len * len).max(1)).max(1);
        for first in (0..observations).step_by(band) {
            if first > 0 {
                session.check()?;
            }
            let deviations =
                variables.deviations(session, first, band.min(observations - first))?;
            let mut work = Work::new(Step::Products, item, deviations.width);
            work.span = work
                .span
                .div_ceil(wanted.max(1))
                .min(session.abilities().loop_limit / 2)
                .next_multiple_of(64);
            if item == Item::F32 {
                // A covariance is promised ten times the accuracy of a distance.
                work.chain = 16;
            }
            let spans = work.spans(deviations.width);
            let values = session.recycled(item, &[spans, len, len])?;
            let sink = Sink {
                values: &values,
                offset: 0,
                part: Part::Upper,
                marks: &marks,
                trusted: Sink::ANY,
            };
            session.sweep(&deviations, &deviations, &work, sink);
            session.fold_columns(&values, spans, &products, Fold::Sum);
        }
        Ok(Self { products, largest: variables.largest, weighing })
    }

    /// Fills `out`, of any float type, with the matrix.
    pub fn finish(&self, session: &Session<'_>, statistic: Statistic, out: &Tensor) -> Result<()> {
        let (item, len) = (self.products.item(), self.largest.len());
        let is_direct = out.item() == item;
        let matrix = if is_direct { out.clone() } else { session.recycled(item, out.shape())? };
        let (factor, exponent) = match statistic {
            Statistic::Covariance { ddof } => parts(self.weighing.factor(ddof)),
            Statistic::Correlation => (1.0, 0),
        };
        let (correlates, (cubes, units)) =
            (matches!(statistic, Statistic::Correlation), session.units(len * len));
        with_client!(session, client => conclude::launch(
                    client, cubes, units, item, self.products.arg(), self.largest.arg(), matrix.arg(), matrix.offset(), len,
                    InputScalar::new(factor, item.storage()), exponent, correlates.into(),
        ));
        if is_direct { Ok(()) } else { session.copy(&matrix, out) }
    }

    /// Each variable's standard deviation, and the correlation matrix, on the host.
    fn spread(&self, session: &Session<'_>) -> Result<(Vec<f64>, Vec<f64>)> {
        let (products, largest) =
            (session.download_floats(&self.products)?, session.download_floats(&self.largest)?);
        let (len, root) = (largest.len(), self.weighing.factor(1.0).sqrt());
        let sizes: Vec<_> = products.iter().step_by(len + 1).map(|square| square.sqrt()).collect();
        let deviation =
            |(size, &largest): (&f64, &f64)| size * root * (largest / parts(largest).0.max(1.0));
        let correlation = |at: usize| {
            let (i, j) = (at / len, at % len);
            products[i.min(j) * len + i.max(j)] / sizes[i] / sizes[j]
        };
        Ok((
            sizes.iter().zip(&largest).map(deviation).collect(),
            (0..len * len).map(correlation).collect(),
        ))
    }
}
