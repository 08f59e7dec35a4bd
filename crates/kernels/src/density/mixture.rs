//! The kernels about some data, and what has been prepared for summing them.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use quernel_queue::{Cx, Result};

use super::budget::Budget;
use super::lattice::Lattice;
use super::pass::Pass;
use super::rounding::Rounding;
use super::rung::{Placed, Rung};
use super::scale::Scale;
use super::survey::Survey;
use super::terms::NOBODY;
use super::tiles::Tiles;
use super::weights::Weights;
use super::{Kernel, Points, descent};
use crate::reduce::Extended;

/// Fewer points are not worth ordering.
const FEWEST_TILED: usize = 1024;

/// Where sums are wanted.
#[derive(Clone, Copy)]
pub(super) struct Queries<'a> {
    pub points: Points<'a>,
    /// For each, the row of the data that it leaves out and that row's term there, if they leave any.
    pub left_out: Option<(Each<'a, usize>, Each<'a, f64>)>,
    /// For each, the logarithm of another sum that it is added to, whose tolerance it may use.
    pub floors: Option<&'a [f64]>,
}

type Each<'a, T> = &'a (dyn Fn(usize) -> T + Sync);

impl Queries<'_> {
    #[inline]
    pub fn own(&self, query: usize) -> usize {
        self.left_out.map_or(NOBODY, |(row, _)| row(query))
    }

    #[inline]
    pub fn floor(&self, query: usize) -> f64 {
        self.floors.map_or(f64::NEG_INFINITY, |floors| floors[query])
    }
}

/// The data in one precision, as it has been prepared for each set of coordinates.
pub(super) struct Prepared<T> {
    pub placed: [OnceLock<Placed<T>>; 3],
    pub tiles: [OnceLock<Option<Tiles<T>>>; 3],
}

impl<T> Default for Prepared<T> {
    fn default() -> Self {
        Self { placed: Default::default(), tiles: Default::default() }
    }
}

/// The kernels about some data, which every call is given anew.
pub(super) struct Mixture {
    pub kernel: Kernel,
    pub scale: Scale,
    pub weights: Arc<Weights>,
    pub survey: Survey,
    /// The logarithm of one kernel's integral.
    pub log_volume: f64,
    pub exact_log_volume: Extended,
    /// Whether there will be many calls, so that any preparation pays.
    pub lasting: bool,
    pub reflected: bool,
    /// Whether a coordinate of the data has turned out not to be finite. All sums are then void.
    pub spoilt: AtomicBool,
    pub singles: Prepared<f32>,
    pub doubles: Prepared<f64>,
    /// By the set of coordinates, and whether the results are `f32`.
    pub lattices: [[OnceLock<Option<Lattice>>; 2]; 2],
}

impl Mixture {
    pub fn new(
        cx: &Cx<'_>,
        data: &Points<'_>,
        kernel: Kernel,
        scale: Scale,
        weights: Arc<Weights>,
    ) -> Result<Self> {
        let exact_log_volume = scale.stretch(kernel.volume(data.width())).ln();
        Ok(Self {
            survey: Survey::new(cx, data, &scale)?,
            log_volume: exact_log_volume.to_f64(),
            exact_log_volume,
            kernel,
            scale,
            weights,
            lasting: false,
            reflected: false,
            spoilt: AtomicBool::new(false),
            singles: Prepared::default(),
            doubles: Prepared::default(),
            lattices: Default::default(),
        })
    }

    /// Sets `out[i]` for each query `i` that `pending` lists, in rising order. They are finite.
    pub fn log_sums(
        &self,
        cx: &Cx<'_>,
        (data, queries): (Points<'_>, Queries<'_>),
        budget: Budget,
        pending: &mut [usize],
        out: &mut [f64],
    ) -> Result<()> {
        Pass { cx, mixture: self, data, queries, budget }.log_sums(pending, out)
    }

    /// Whether spatial tiles would let a query pass over most points, under a `multiple` of the bandwidth.
    pub fn prunes(&self, data: &Points<'_>, multiple: f64, budget: Budget) -> bool {
        let (kernel, len, width) = (self.kernel, data.len(), data.width());
        if len < FEWEST_TILED || width > descent::MOST_AXES {
            return false;
        }
        let sums_whole = kernel.is_compact() || kernel == Kernel::Exponential && width == 1;
        // A tile that is cut only a few times along each axis lies near most queries.
        let cuts = (len as f64 / descent::LEAF as f64).log2() / width as f64;
        let gap = 3.0 * cuts / (cuts + 3.0) * self.survey.spread / (multiple * multiple);
        sums_whole && width <= 3 || gap > kernel.reach((len as f64 / budget.truncation).ln())
    }

    /// Whether the sums at a typical point would be accurate on this rung.
    pub fn is_accurate(&self, rung: Rung, budget: Budget) -> bool {
        let Survey { spread, depth, .. } = self.survey;
        // Deeper than this the points are sparse, and the log density grows with the depth.
        let crowded = if rung.form.is_product() {
            depth
        } else {
            depth.min(self.weights.effective_count.ln())
        };
        let rounding = Rounding::new(rung, self.kernel, &self.scale).at(1.5 * spread, crowded);
        // Nothing short of exact distances settles which side of a tophat's edge a point is on.
        rung.is_last()
            || self.kernel != Kernel::Tophat && budget.admits(rounding, depth + self.log_volume)
    }
}
