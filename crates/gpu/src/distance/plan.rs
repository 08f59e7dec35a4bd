//! Chooses how a formula is computed, and which of its values are redone.

use std::cell::OnceCell;
use std::ops::Range;

use quernel_kernels::Layout;
use quernel_kernels::distance::{Formula, Metric};
use quernel_queue::{Fault, Result};

use super::expansion::Expansion;
use super::{Points, careful, prepare, sparse, sphere};
use crate::pair::cells::{BLOCK, Part, Sink};
use crate::pair::float::level_of;
use crate::pair::of_type;
use crate::pair::ranged::parts;
use crate::pair::rows::Table;
use crate::pair::steps::{FLOOR, Step, Work};
use crate::{Item, Session, Tensor};

/// The exponents between which coordinates are tame: no sum over them leaves the range, or lies
/// between zero and the [`FLOOR`].
const TAME: [[i32; 2]; 2] = [[-24, 40], [-390, 480]];
/// How far from 0 the exponent of a weight in a step may be.
const WEIGHT_REACH: i32 = 40;
/// Under this order, the root of a Minkowski distance magnifies a step's errors too much.
const LEAST_FAST_ORDER: f64 = 0.25;

/// Which of the engine's values are redone.
#[derive(Clone, Copy, PartialEq)]
enum Repair {
    None,
    /// Those that it marks, unless the coordinates are all [`TAME`].
    MarkedUnlessTame,
    Marked,
    /// The engine is not run.
    All,
}

/// How to measure the rows of `x` against those of `y`.
pub struct Plan {
    pub x: Table,
    pub y: Table,
    expansion: Option<Expansion>,
    work: Work,
    /// Each weight's fraction and exponent.
    weights: Option<Vec<(f64, i32)>>,
    repair: Repair,
    is_tame: OnceCell<bool>,
}

fn step_of(metric: Metric) -> Step {
    use Metric::*;
    match metric {
        Cityblock => Step::Absolute,
        Chebyshev => Step::Largest,
        Minkowski | Haversine => Step::Powers,
        Canberra => Step::Canberra,
        BrayCurtis => Step::BrayCurtis,
        Hamming => Step::Mismatches,
        Jaccard | Dice | RussellRao | RogersTanimoto | SokalSneath | Yule => Step::Truths,
        JensenShannon => Step::JensenShannon,
        KlDivergence => Step::RelativeEntropy,
        InnerProduct => Step::Products,
        NanEuclidean => Step::PresentSquares,
        _ => Step::Squares,
    }
}

/// The factor on each coordinate's term, as a fraction and an exponent.
fn weights_of(formula: &Formula) -> Option<Vec<(f64, i32)>> {
    let inverse_square = |&deviation: &f64| {
        let (fraction, exponent) = parts(deviation);
        if deviation.is_nan() { (deviation, 0) } else { (fraction.powi(-2), -2 * exponent) }
    };
    let weight = |&weight: &f64| match formula.metric {
        Metric::Chebyshev => (f64::from(weight > 0.0), 0),
        _ => parts(weight),
    };
    match (&formula.deviations, &formula.weights) {
        (Some(deviations), _) => Some(deviations.iter().map(inverse_square).collect()),
        (_, weights) => weights.as_ref().map(|weights| weights.iter().map(weight).collect()),
    }
}

impl Plan {
    /// Without `y`, the rows of `x` are both sides. Variances that the formula lacks are estimated
    /// from the sides that `fitted` numbers.
    pub fn new(
        session: &Session<'_>,
        x: Points<'_>,
        y: Option<Points<'_>>,
        formula: &mut Formula,
        fitted: Range<usize>,
        item: Item,
    ) -> Result<Self> {
        use Metric::*;
        let (metric, width) = (formula.metric, formula.width);
        let mut work = Work::new(step_of(metric), item, width);
        (work.metric, work.order, work.total) =
            (metric, formula.p.min(1e30), formula.total_weight());
        work.root =
            matches!(metric, Euclidean | SEuclidean | NanEuclidean | Hellinger | JensenShannon);

        let sides: Vec<_> = std::iter::once(x).chain(y).collect();
        let is_fitted = metric == SEuclidean && formula.deviations.is_none();
        let needs_every_column = is_fitted
            || metric == Haversine
            || formula.weights.is_some() && (metric == Correlation || work.step == Step::Truths);
        let mut tables = sparse::tables(session, &sides, &work, needs_every_column)?;
        if is_fitted {
            formula.deviations = Some(prepare::deviations(session, &tables[fitted])?);
        }
        let mut weights = weights_of(formula);
        let reach = weights.iter().flatten().map(|(_, exponent)| exponent.abs()).max();
        let is_wild = reach.is_some_and(|reach| reach > of_type(item, [1, 10]) * WEIGHT_REACH);
        let mut repair = match work.step {
            _ if metric == Haversine => {
                sides
                    .iter()
                    .zip(&tables)
                    .try_for_each(|(side, table)| sphere::check(session, side.name, table))?;
                Repair::None
            }
            _ if matches!(metric, Cosine | Correlation | Hellinger | JensenShannon) => {
                for table in &mut tables {
                    *table = prepare::normalised(session, table, formula)?;
                }
                let (scale, cap) = if metric == JensenShannon { (0.25, 1.0) } else { (0.5, 2.0) };
                (work.scale, work.cap) = (if width == 0 { f64::NAN } else { scale }, Some(cap));
                weights = None;
                Repair::None
            }
            Step::Truths | Step::Mismatches if is_wild => {
                return Err(Fault::Unsupported.of("w", "weights of such different sizes"));
            }
            Step::Truths
                if weights.is_none()
                    && (32..1 << 24).contains(&width)
                    && tables.iter().all(|table| table.pattern.is_none()) =>
            {
                for table in &mut tables {
                    *table = prepare::bits(session, table)?;
                }
                (work.step, work.span) = (Step::Bits, tables[0].width);
                Repair::None
            }
            Step::Truths | Step::Mismatches => Repair::None,
            _ if is_wild || work.order < LEAST_FAST_ORDER => Repair::All,
            Step::Powers => Repair::Marked,
            _ if weights.is_some() => Repair::Marked,
            _ => Repair::MarkedUnlessTame,
        };
        if let Some(weights) = weights.as_ref().filter(|_| !is_wild) {
            let whole = weights.iter().map(|&(fraction, exponent)| fraction * 2_f64.powi(exponent));
            work.weights = Some(session.upload_floats(item, &whole.collect::<Vec<_>>())?);
        }
        if width == 0 {
            repair = Repair::None;
        }
        let (x, y) = (tables[0].clone(), tables[tables.len() - 1].clone());
        Ok(Self { x, y, expansion: None, work, weights, repair, is_tame: OnceCell::new() })
    }

    /// Takes squared differences from products, if that gains. A value then depends, in its last
    /// bits, on the other rows.
    pub fn expand(&mut self, session: &Session<'_>) -> Result<()> {
        if self.work.step == Step::Squares && self.weights.is_none() {
            self.expansion = Expansion::new(session, [&self.x, &self.y], &self.work)?;
        }
        if self.expansion.is_some() {
            self.repair = Repair::Marked;
        }
        Ok(())
    }

    /// The rows of `x` to [`fill`](Self::fill) at a time.
    pub fn band(&self, session: &Session<'_>) -> usize {
        let cost = if self.repair == Repair::All { 256 } else { self.work.step.cost() };
        let pair = 32 + sparse::pair_cost([&self.x, &self.y], cost);
        let pairs = (session.stint() / pair).min(1 << 31);
        (pairs / self.y.len + 1).next_multiple_of(2 * BLOCK)
    }

    /// The magnitudes of the values that need no second look.
    fn trusted(&self) -> [u32; 2] {
        let Work { step, item, root, .. } = self.work;
        let weighed =
            if self.work.weights.is_some() { of_type(item, [1, 10]) * WEIGHT_REACH } else { 0 };
        let (floor, end) =
            ((of_type(item, FLOOR) + weighed) >> u32::from(root), of_type(item, [128, 1024]));
        let exponents = match step {
            _ if self.repair == Repair::None => return Sink::ANY,
            // The error of a power grows with its logarithm.
            Step::Powers => of_type(item, [[-20, 20], [-400, 400]]),
            Step::Canberra => return [0, level_of(item, end)],
            _ => [floor, end],
        };
        exponents.map(|exponent| level_of(item, exponent))
    }

    fn is_tame(&self, session: &Session<'_>) -> Result<bool> {
        if let Some(&known) = self.is_tame.get() {
            return Ok(known);
        }
        let found =
            prepare::lie_within(session, &[&self.x, &self.y], of_type(self.work.item, TAME))?;
        Ok(*self.is_tame.get_or_init(|| found))
    }

    /// Writes the distances from a `band` of `x` to `values`, from `offset`.
    pub fn fill(
        &self,
        session: &Session<'_>,
        band: &Table,
        (values, offset): (&Tensor, usize),
        part: Part,
    ) -> Result<()> {
        if band.first > 0 {
            session.check()?;
        }
        let blocks = band.len.div_ceil(BLOCK) * self.y.len.div_ceil(BLOCK);
        let marks = session.zeros(Item::U32, &[1 + blocks])?;
        let sink = Sink { values, offset, part, marks: &marks, trusted: self.trusted() };
        match &self.expansion {
            _ if self.repair == Repair::All => {}
            _ if self.work.metric == Metric::Haversine => {
                sphere::sweep(session, band, &self.y, sink)
            }
            Some(expansion) => expansion.sweep(session, band, sink),
            None => session.sweep(band, &self.y, &self.work, sink),
        }
        let is_marked = || {
            session
                .download::<u32>(&marks.with_layout(Layout::row_major(&[1])?)?)
                .map(|any| any[0] != 0)
        };
        let needs_care = match self.repair {
            Repair::None => false,
            Repair::MarkedUnlessTame => is_marked()? && !self.is_tame(session)?,
            Repair::Marked => is_marked()?,
            Repair::All => true,
        };
        if needs_care {
            let weights = self.weights.as_deref();
            careful::redo(
                session,
                [band, &self.y],
                (&self.work, weights),
                sink,
                self.repair == Repair::All,
            )?;
        }
        Ok(())
    }
}
