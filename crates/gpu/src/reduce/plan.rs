//! Divides a reduction among cubes, and launches it.

use cubecl::prelude::*;
use quernel_kernels::reduce::Axes;
use quernel_queue::Result;
use smallvec::SmallVec;

use super::kernels::{
    CutLaunch, LONG_BATCH, SinkLaunch, SourceLaunch, WindowLaunch, combine_states, fold_terms,
};
use super::statistic::{Recipe, SettingsLaunch, Statistic};
use crate::access::{GROUP, Steps, UNITS};
use crate::{Item, Session, Tensor, with_client};

/// Enough units for each processor that the last wave of cubes is a small share of the time.
const UNITS_PER_PROCESSOR: usize = 4096;

/// The terms of one unit. Fewer spend their time merging, and lavapipe cuts longer loops short.
const LEAST_SHARE: usize = 32;
const MOST_SHARE: usize = 1 << 14;

/// The terms from which long batches repay the time that they take to compile.
const LARGE: usize = 1 << 22;

/// The terms that neighbouring units load side by side, so that they fill whole memory sectors.
const LEAST_NEIGHBOURS: usize = 16;

/// A tensor whose axes are divided between lanes and terms.
pub(crate) struct Lanes<'a> {
    pub tensor: &'a Tensor,
    /// These have the offset.
    pub lanes: Steps,
    pub terms: Steps,
}

impl Lanes<'_> {
    pub fn is_grouped(&self) -> bool {
        self.lanes.is_aligned() && self.terms.is_grouped()
    }

    pub fn source<R: Runtime>(&self, grouped: bool) -> SourceLaunch<R> {
        let elements = self.tensor.elements(grouped && self.is_grouped());
        SourceLaunch::new(elements, self.lanes.walk(), self.terms.walk())
    }
}

/// The lanes of one reduction.
pub(crate) struct Job<'a> {
    /// The values, and then any mask or factors.
    pub sources: SmallVec<[Lanes<'a>; 2]>,
    /// The length of each axis that is kept, fastest first, and its stride among the results.
    pub kept: SmallVec<[(usize, isize); 4]>,
    pub terms: usize,
    /// Whether lanes lie closer to one another than terms do.
    pub by_columns: bool,
    /// With factors, the terms that take part have `start + lane + index` in `0..len`.
    pub window: (isize, usize),
}

impl<'a> Job<'a> {
    /// For tensors of one shape. Terms follow memory, unless they must keep their `order`.
    pub fn new(tensors: &[&'a Tensor], axes: Axes, order: bool) -> Self {
        let (shape, strides) = (tensors[0].shape(), tensors[0].layout().strides());
        let moving = (0..shape.len()).rev().filter(|&axis| shape[axis] != 1);
        let (mut reduced, mut kept): (Vec<_>, Vec<_>) =
            moving.partition(|&axis| axes.contains(axis));
        // An axis that repeats one element goes last.
        let step = |&axis: &usize| strides[axis].unsigned_abs().wrapping_sub(1);
        kept.sort_by_key(step);
        if !order {
            reduced.sort_by_key(step);
        }
        let lanes_of = |&tensor: &&'a Tensor| {
            let axis = |&axis: &usize| (shape[axis], tensor.layout().strides()[axis]);
            let lanes = Steps::new(kept.iter().map(axis), tensor.offset() as isize);
            Lanes { tensor, lanes, terms: Steps::new(reduced.iter().map(axis), 0) }
        };
        let later = |axis: usize| kept.iter().filter(move |&&other| other > axis);
        let among_results = |axis| later(axis).map(|&other| shape[other] as isize).product();
        Self {
            sources: tensors.iter().map(lanes_of).collect(),
            kept: kept.iter().map(|&axis| (shape[axis], among_results(axis))).collect(),
            terms: axes.reduced_len(shape),
            by_columns: kept
                .first()
                .zip(reduced.first())
                .is_some_and(|(kept, reduced)| step(kept) < step(reduced)),
            window: (0, 0),
        }
    }

    pub fn lanes(&self) -> usize {
        self.kept.iter().map(|&(len, _)| len).product()
    }

    /// Where each lane's result lies in a row-major tensor.
    pub fn results(&self, tensor: &Tensor) -> Steps {
        Steps::new(self.kept.iter().copied(), tensor.offset() as isize)
    }
}

#[derive(Clone, Copy)]
struct Division {
    lanes: usize,
    terms: usize,
    span: usize,
    along: usize,
    by_columns: bool,
}

impl Division {
    fn new(job: &Job<'_>, share: usize, grouped: bool) -> Self {
        let (lanes, terms, by_columns) = (job.lanes(), job.terms, job.by_columns);
        let units = UNITS as usize;
        let wanted = terms.div_ceil(share).next_power_of_two();
        let along = if by_columns {
            let idle = (units / lanes.next_power_of_two()).max(1);
            wanted.min(units / (2 * LEAST_NEIGHBOURS)).max(idle)
        } else {
            let busy = terms.div_ceil(LONG_BATCH as usize).next_power_of_two();
            let width = if grouped { GROUP as usize } else { 1 };
            wanted.max(busy.min(LEAST_NEIGHBOURS / width)).min(units)
        };
        Self { lanes, terms, span: along * share, along, by_columns }
    }

    fn parts(self) -> usize {
        self.terms.div_ceil(self.span).max(1)
    }

    fn cubes(self) -> usize {
        self.lanes.div_ceil(UNITS as usize / self.along) * self.parts()
    }

    fn cut<R: Runtime>(self) -> CutLaunch<R> {
        let along = self.along as u32;
        let (place_step, lane_step) = if self.by_columns { (UNITS / along, 1) } else { (1, along) };
        let [lanes, terms, parts, span] =
            [self.lanes, self.terms, self.parts(), self.span].map(|count| count as u32);
        CutLaunch::new(lanes, terms, parts, span, along, place_step, lane_step)
    }
}

/// One launch of a reduction.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub recipe: Recipe,
    /// One for each result.
    pub anchors: Option<&'a Tensor>,
    pub initial: u64,
    pub ddof: f64,
}

impl<'a> Pass<'a> {
    pub fn new(recipe: Recipe) -> Self {
        Self { recipe, anchors: None, initial: 0, ddof: 0.0 }
    }

    pub fn anchored(self, anchors: &'a Tensor) -> Self {
        Self { recipe: Recipe { anchored: true, ..self.recipe }, anchors: Some(anchors), ..self }
    }

    fn settings<R: Runtime>(self) -> SettingsLaunch<R> {
        const LIMIT: f64 = (1_u64 << 62) as f64;
        let whole = self.ddof.ceil().clamp(-LIMIT, LIMIT);
        let rest = match self.recipe.working {
            Item::F64 => (whole - self.ddof).to_bits(),
            _ => ((whole - self.ddof) as f32).to_bits().into(),
        };
        SettingsLaunch::new(self.initial, whole as i64, rest)
    }
}

impl Session<'_> {
    /// Fills the row-major `out`, and sets `trouble` to 1 if a lane has any.
    pub(crate) fn fold(
        &self,
        job: &Job<'_>,
        pass: Pass<'_>,
        out: &Tensor,
        trouble: &Tensor,
    ) -> Result<()> {
        let (lanes, recipe) = (job.lanes(), pass.recipe);
        if lanes == 0 {
            return Ok(());
        }
        let share =
            lanes.saturating_mul(job.terms) / (self.abilities().processors * UNITS_PER_PROCESSOR);
        let share = share.clamp(LEAST_SHARE, MOST_SHARE).next_power_of_two();
        let grouped = recipe.factor.is_none() && job.sources[0].is_grouped();
        let first = Division::new(job, share, grouped);
        let parts = first.parts();
        let states = (parts > 1).then(|| self.recycled(Item::U64, &[recipe.words(), lanes, parts]));
        let states = states.transpose()?;
        let is_large = lanes.saturating_mul(job.terms) >= LARGE;
        let batch = match is_large && job.terms / first.along >= LONG_BATCH as usize {
            _ if recipe.statistic == Statistic::WideDot => 1,
            true if !recipe.anchored => LONG_BATCH,
            _ => GROUP,
        };
        let units = CubeDim::new_1d(UNITS);
        with_client!(self, client => {
            let anchors = || pass.anchors.iter().map(|anchors| anchors.operand(&job.results(anchors))).collect();
            let sink = |states: Option<&Tensor>| {
                let operand = match states {
                    Some(states) => states.operand(&Steps::default()),
                    None => out.operand(&job.results(out)),
                };
                SinkLaunch::new(operand, trouble.arg(), pass.settings(), states.is_none())
            };
            let sources = job.sources.iter().map(|lanes| lanes.source(grouped)).collect();
            let window = WindowLaunch::new(job.window.0 as u32, job.window.1 as u32);
            let (cubes, into) = (self.cubes(first.cubes()), sink(states.as_ref()));
            fold_terms::launch(client, cubes, units, sources, anchors(), window, first.cut(), into, recipe, batch);
            if let Some(states) = &states {
                let along = parts.div_ceil(2).next_power_of_two().min(UNITS as usize);
                let second = Division { lanes, terms: parts, span: parts, along, by_columns: false };
                let cubes = self.cubes(second.cubes());
                combine_states::launch(client, cubes, units, states.arg(), anchors(), second.cut(), sink(None), recipe);
            }
        });
        Ok(())
    }

    /// As [`fold`](Self::fold), for a statistic that cannot have trouble.
    pub(crate) fn fold_surely(&self, job: &Job<'_>, pass: Pass<'_>, out: &Tensor) -> Result<()> {
        self.fold(job, pass, out, &self.recycled(Item::U32, &[])?)
    }

    /// Gives `launch` a flag that is zero, waits, and says whether it has been set.
    pub(crate) fn flagged(&self, launch: impl FnOnce(&Tensor) -> Result<()>) -> Result<bool> {
        let flag = self.zeros(Item::U32, &[])?;
        launch(&flag)?;
        Ok(self.download::<u32>(&flag)? != [0])
    }
}
