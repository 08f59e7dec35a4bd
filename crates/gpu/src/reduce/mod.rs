//! Reductions along any axes.
//!
//! Floats are summed in their own type, with compensation. A lane that may have overflowed or
//! underflowed raises a flag, and the reduction is then done again with each lane scaled.

mod extremes;
mod floats;
mod integers;
mod kernels;
mod plan;
mod products;
mod spread;
mod statistic;
mod total;

pub(crate) use integers::narrowed;
pub(crate) use kernels::Source;
pub(crate) use plan::{Job, Lanes, Pass};
pub(crate) use products::{factor_of, is_doubtful};
use quernel_kernels::reduce::{Axes, End};
use quernel_queue::{Fault, Result};
pub(crate) use statistic::{Recipe, Statistic};

use crate::{Item, Session, Tensor};

const OVERFLOW: &str = "the result is outside the range of its type";

/// The values of a reduction. Each method fills a row-major tensor with one element for each lane.
///
/// An `initial` is given as the bits of the result's type.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    session: &'a Session<'a>,
    values: &'a Tensor,
    axes: Axes,
    /// Booleans in the values' shape, which say what takes part.
    pub mask: Option<&'a Tensor>,
    /// Leaves out NaN.
    pub skip_nan: bool,
}

impl<'a> Reduction<'a> {
    /// Reduces `values` along `axes`.
    pub fn new(session: &'a Session<'a>, values: &'a Tensor, axes: Axes) -> Self {
        Self { session, values, axes, mask: None, skip_nan: false }
    }

    /// The sum. One of integers that `out` cannot hold is an error, and booleans are added by "or".
    ///
    /// The values are integers if `out` is.
    pub fn sum(self, initial: Option<u64>, out: &Tensor) -> Result<()> {
        match out.item() {
            Item::Bool => self.surely(Statistic::Any, initial, out),
            item if item.is_float() => self.real(self.pass(Statistic::Sum, initial, out), out),
            _ => self.or_fail(Statistic::WholeSum, initial, out, Fault::Overflow, OVERFLOW),
        }
    }

    /// The mean, into floats.
    pub fn mean(self, out: &Tensor) -> Result<()> {
        self.real(self.pass(Statistic::Mean, None, out), out)
    }

    /// The variance, or with `root` the standard deviation, into floats.
    pub fn var(self, ddof: f64, root: bool, out: &Tensor) -> Result<()> {
        let statistic = if root { Statistic::Deviation } else { Statistic::Variance };
        self.real(Pass { ddof, ..self.pass(statistic, None, out) }, out)
    }

    /// The least or greatest value, in the values' type.
    pub fn extremum(self, end: End, initial: Option<u64>, out: &Tensor) -> Result<()> {
        self.surely(extreme(end), initial, out)
    }

    /// Where the first least or greatest value is, or the first NaN that takes part.
    pub fn position(self, end: End, out: &Tensor) -> Result<()> {
        let statistic =
            if end == End::Least { Statistic::WhereLeast } else { Statistic::WhereGreatest };
        if !self.skip_nan {
            return self.surely(statistic, None, out);
        }
        self.or_fail(statistic, None, out, Fault::Value, "All-NaN slice encountered")
    }

    /// The greatest value less the least.
    pub fn range(self, out: &Tensor) -> Result<()> {
        if self.values.item() != Item::I64 {
            return self.surely(Statistic::Range, None, out);
        }
        self.or_fail(Statistic::Range, None, out, Fault::Overflow, OVERFLOW)
    }

    /// How many values take part.
    pub fn count(self, out: &Tensor) -> Result<()> {
        self.surely(Statistic::Count, None, out)
    }

    /// How many values are not zero.
    pub fn count_nonzero(self, out: &Tensor) -> Result<()> {
        self.surely(Statistic::Nonzero, None, out)
    }

    /// Whether all values are not zero, or else whether any is not.
    pub fn truth(self, all: bool, out: &Tensor) -> Result<()> {
        self.surely(if all { Statistic::All } else { Statistic::Any }, None, out)
    }

    fn job(self, statistic: Statistic) -> Job<'a> {
        let tensors: Vec<_> = [self.values].into_iter().chain(self.mask).collect();
        Job::new(&tensors, self.axes, statistic.is_position())
    }

    fn pass(self, statistic: Statistic, initial: Option<u64>, out: &Tensor) -> Pass<'a> {
        let recipe = Recipe {
            skip_nan: self.skip_nan && self.values.item().is_float(),
            has_initial: initial.is_some(),
            ..self.session.recipe(statistic, self.values.item(), out.item())
        };
        Pass { initial: initial.unwrap_or(0), ..Pass::new(recipe) }
    }

    fn surely(self, statistic: Statistic, initial: Option<u64>, out: &Tensor) -> Result<()> {
        self.session.fold_surely(&self.job(statistic), self.pass(statistic, initial, out), out)
    }

    fn or_fail(
        self,
        statistic: Statistic,
        initial: Option<u64>,
        out: &Tensor,
        fault: Fault,
        cause: &'static str,
    ) -> Result<()> {
        let (job, pass) = (self.job(statistic), self.pass(statistic, initial, out));
        match self.session.flagged(|trouble| self.session.fold(&job, pass, out, trouble))? {
            true => Err(fault.of("a", cause)),
            false => Ok(()),
        }
    }

    fn real(self, pass: Pass<'_>, out: &Tensor) -> Result<()> {
        let (session, recipe, job) = (self.session, pass.recipe, self.job(pass.recipe.statistic));
        session.require(recipe.working)?;
        let is_spread = matches!(recipe.statistic, Statistic::Variance | Statistic::Deviation);
        let anchor = match recipe.item {
            item if item == recipe.working => Statistic::Peak,
            Item::I64 | Item::U64 if is_spread => Statistic::Least,
            _ => return session.fold_surely(&job, pass, out),
        };
        if !session.flagged(|trouble| session.fold(&job, pass, out, trouble))? {
            return Ok(());
        }
        let anchors = session.recycled(recipe.item, out.shape())?;
        self.surely(anchor, None, &anchors)?;
        session.fold_surely(&job, pass.anchored(&anchors), out)
    }
}

fn extreme(end: End) -> Statistic {
    if end == End::Least { Statistic::Least } else { Statistic::Greatest }
}

impl Session<'_> {
    /// With no options.
    pub(crate) fn recipe(&self, statistic: Statistic, item: Item, result: Item) -> Recipe {
        let is_wide =
            result.is_float() && [item, result].iter().any(|item| item.working() == Item::F64);
        Recipe {
            statistic,
            item,
            factor: None,
            working: if is_wide { Item::F64 } else { Item::F32 },
            result,
            skip_nan: false,
            anchored: false,
            has_initial: false,
            strict: self.is_strict(),
        }
    }

    /// The least or greatest of some integers. This waits for it.
    pub(crate) fn whole_extreme(&self, values: &Tensor, end: End) -> Result<i128> {
        let (item, bits) = (values.item(), self.overall(values, extreme(end))?);
        Ok(i128::from(bits ^ item.sign()) - i128::from(item.sign()))
    }

    /// The bits of an extreme or the peak of all of `values`. This waits for it.
    pub(crate) fn overall(&self, values: &Tensor, statistic: Statistic) -> Result<u64> {
        let found = self.recycled(Item::U64, &[])?;
        Reduction::new(self, values, Axes::ALL).surely(statistic, None, &found)?;
        Ok(self.download(&found)?[0])
    }

    /// Refuses to compute in a type that the GPU lacks.
    pub(crate) fn require(&self, item: Item) -> Result<()> {
        match self.abilities().has(item) {
            true => Ok(()),
            false => Err(Fault::Unsupported.of("dtype", "it takes float64, which this GPU lacks")),
        }
    }
}
