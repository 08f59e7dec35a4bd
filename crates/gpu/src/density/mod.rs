//! Gaussian kernel density estimates.
//!
//! Points are mapped so that a term is `2^-|x - y|²`, and every query adds up all of its terms by
//! the cheapest `Rung` that a sample of the queries suggests. A query whose error bound turns out
//! too large goes on to the next rung, alone.

mod absorb;
mod finish;
mod scale;
mod walk;
mod whiten;

use std::f64::consts::{LN_2, LOG2_E, PI};

use finish::Ending;
use quernel_kernels::density::{Bandwidth, Weights};
use quernel_kernels::{Layout, Source, View};
use quernel_queue::{Fault, Result};
use scale::Scale;
use whiten::{Chosen, Flags, Mapping, Planes};

use crate::distance::check_exact;
use crate::pair::of_type;
use crate::pair::rows::Table;
use crate::pair::twofold::rounded;
use crate::{Item, Session, Tensor};

/// With no more coordinates than this among all pairs, a kernel for the width is not worth compiling.
const FEW_TERMS: usize = 1 << 21;
/// The queries that suggest a centre and a rung.
const SAMPLED: usize = 32;
/// The most segments in a band of the data, where loops are limited.
const SEGMENTS: usize = 64;

/// How a term's exponent is worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rung {
    /// From products: one instruction a coordinate.
    Expanded,
    /// From the differences of the mapped points: two.
    Rounded,
    /// From points with twice the digits: four.
    Split,
    /// With twice the digits throughout.
    Careful,
}

impl Rung {
    /// The error of a log density is within `a E + b r √E + c r²`, for a query at `r` from the
    /// centre whose terms have exponents of about `-E`. This is `[a, b, c]` over the error allowed.
    fn bounds(self, item: Item, width: usize) -> [f64; 3] {
        let (rounding, allowed) =
            of_type(item, [(0.5 * f64::from(f32::EPSILON), 7e-6), (0.5 * f64::EPSILON, 7e-13)]);
        let (root, summed) = ((width as f64).sqrt(), 4.0 + width.min(128) as f64 / 8.0);
        let roundings = match self {
            Self::Expanded => [1.0, 2.0, 1.0].map(|share| share * (1.5 + root / 2.0)),
            Self::Rounded => [summed, 4.0 / root.sqrt(), 0.0],
            Self::Split => [summed + 2.0, 32.0 * rounding, 0.0],
            Self::Careful => [0.0; 3],
        };
        roundings.map(|count| count * rounding * LN_2 / allowed)
    }
}

/// An estimate's data, and what is asked of it.
pub struct Estimate<'a> {
    /// The points, of any type, one in each row.
    pub data: &'a Tensor,
    /// A weight for each.
    pub weights: Option<&'a Tensor>,
    /// A checked bandwidth, which is not [`Bandwidth::Likelihood`].
    pub bandwidth: &'a Bandwidth,
    /// Whether to give logarithms.
    pub log: bool,
}

/// One pass of some queries over all the data.
struct Pass<'a> {
    session: &'a Session<'a>,
    mapping: Mapping<'a>,
    rung: Rung,
    /// Whether each sum has an exponent of its own, so that it cannot underflow.
    tracked: bool,
    /// Whether each query leaves out the row of the data that it is.
    others: bool,
}

impl Estimate<'_> {
    /// Fills `out` with the density at each row of `x`, or at each row of the data given the others.
    pub fn evaluate(&self, session: &Session<'_>, x: Option<&Tensor>, out: &Tensor) -> Result<()> {
        let (item, others) = (out.item(), x.is_none());
        let table = |name, points: &Tensor| {
            let table = Table::converted(session, points, item)?;
            check_exact(session, name, points.item(), &table).map(|()| table)
        };
        let data = table("data", self.data)?;
        let queries = x.map_or_else(|| Ok(data.clone()), |x| table("x", x))?;
        let given = self.weights.map(|weights| session.download_floats(weights)).transpose()?;
        let layout = Layout::row_major(&[data.len])?;
        let given = given.as_deref().map(|data| Source::new(View { data, layout: &layout }));
        let weights = Weights::new(session.cx(), given, data.len)?;
        let scale = Scale::new(session, self.bandwidth, &data, &weights)?;
        if others {
            weights.check_leave_one_out()?;
        }
        if out.is_empty() {
            return Ok(());
        }
        session.check_turns("data", scale.map.len() + 2 * data.width)?;

        let binary = |logs: &mut dyn Iterator<Item = f64>| {
            let pairs = logs.map(|log| rounded([log * LOG2_E, 0.0], item == Item::F32));
            session.upload_floats(item, &pairs.flatten().collect::<Vec<_>>())
        };
        let biases =
            weights.logs.as_ref().map(|logs| binary(&mut logs.iter().copied())).transpose()?;
        let volume = scale.log_volume + data.width as f64 / 2.0 * (2.0 * PI).ln();
        let total = |row| if others { weights.log_total_without(row) } else { weights.total.ln() };
        let rows = if others && biases.is_some() { data.len } else { 1 };
        let divisors = binary(&mut (0..rows).map(|row| volume + total(row)))?;

        let flags = Flags::new(session)?;
        let (mut centre, rungs) = ladder(session, &queries, data.len, &scale)?;
        let mut chosen = Chosen { rows: None, first: 0, len: queries.len };
        for rung in rungs {
            if rung == Rung::Careful {
                // A far centre would cost digits that the points have.
                centre.fill(0.0);
            }
            let mapping = Mapping::new(session, &scale, &centre, item, biases.as_ref(), &flags)?;
            let tracked =
                others || data.width > 12 || !matches!(rung, Rung::Expanded | Rung::Rounded);
            let pass = Pass { session, mapping, rung, tracked, others };
            let doubted = session.recycled(Item::U32, &[chosen.len])?;
            pass.run(
                &queries,
                &chosen,
                &data,
                &Ending { divisors: &divisors, log: self.log, doubted: &doubted, out },
            )?;
            chosen = Chosen { rows: Some(doubted), first: 0, len: flags.take_doubts(session)? };
            if chosen.len == 0 {
                break;
            }
        }
        Ok(())
    }
}

/// A centre among the queries, and the rungs to try in turn.
fn ladder(
    session: &Session<'_>,
    queries: &Table,
    points: usize,
    scale: &Scale,
) -> Result<(Vec<f64>, Vec<Rung>)> {
    let (item, width) = (queries.item(), queries.width);
    if (queries.len * width).saturating_mul(points) <= FEW_TERMS {
        return Ok((vec![0.0; width], vec![Rung::Careful]));
    }
    let sample = session.download_floats(&queries.sample(SAMPLED)?.values)?;
    let column = |first| sample.iter().skip(first).step_by(width).copied().collect();
    let centre: Vec<_> = (0..width).map(|first| quantile(column(first), 0.5)).collect();
    if width > absorb::WIDEST {
        return Ok((centre, vec![Rung::Rounded, Rung::Careful]));
    }
    let radius =
        quantile(sample.chunks(width).map(|row| scale.distance(row, &centre)).collect(), 0.9);
    let suffices = |rung: &Rung| {
        let [a, b, c] = rung.bounds(item, width);
        let is_in_range = *rung != Rung::Expanded || radius * radius < of_type(item, [80.0, 800.0]);
        is_in_range && 4.0 * a + 2.0 * b * radius + c * radius * radius <= 1.0
    };
    let first = [Rung::Expanded, Rung::Rounded].into_iter().find(suffices);
    Ok((centre, first.into_iter().chain([Rung::Split, Rung::Careful]).collect()))
}

/// The finite value that this `share` of them are under, or zero if there is none.
fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.retain(|value| value.is_finite());
    values.sort_unstable_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied().unwrap_or(0.0)
}

impl Pass<'_> {
    /// The most points that one unit may take.
    fn longest_segment(&self, width: usize) -> usize {
        let turns = if self.rung == Rung::Careful { width + 1 } else { 1 };
        (self.session.abilities().loop_limit.min(1 << 24) / 2 / turns).max(1)
    }

    fn run(
        &self,
        queries: &Table,
        chosen: &Chosen,
        data: &Table,
        ending: &Ending<'_>,
    ) -> Result<()> {
        let (session, item, width) = (self.session, data.item(), data.width);
        let (room, is_wide) =
            (session.room(item), self.rung == Rung::Rounded && width > absorb::WIDEST);
        let rows = (room / Planes::count(width)).saturating_sub(Planes::MULTIPLE).max(1);
        let mut points = data.len.min(rows).min(SEGMENTS * self.longest_segment(width));
        let cost = 16 + width * if self.rung == Rung::Careful { 128 } else { 2 };
        let mut band =
            (session.stint() / (points * cost)).max(1024).min(rows).min(room / (4 * SEGMENTS));
        if is_wide {
            band = band.min(chosen.len).min(room.isqrt());
            points = points.min(room / band);
        }
        for first in (0..chosen.len).step_by(band) {
            let chosen = Chosen { first, len: band.min(chosen.len - first), ..chosen.clone() };
            let mapped = self.mapping.queries(session, queries, &chosen)?;
            let sums = session.recycled(item, &[2, chosen.len])?;
            for data in data.bands(points) {
                if first > 0 || data.first > 0 {
                    session.check()?;
                }
                let points = self.mapping.data(session, &data, self.rung)?;
                let parts = match is_wide || self.rung == Rung::Careful {
                    true => self.walk(&mapped, &points)?,
                    false => self.absorb(&mapped, &points)?,
                };
                finish::merge(session, &parts, &sums, data.first == 0);
            }
            self.finish(&mapped, &sums, ending);
        }
        Ok(())
    }
}

fn refuse_bandwidth(cause: &str) -> quernel_queue::Error {
    Fault::Value.of("bandwidth", cause)
}
