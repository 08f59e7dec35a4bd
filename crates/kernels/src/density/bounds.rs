//! Reflection at the walls of a box.
//!
//! The estimate is folded into the box, so the density at a query is the sum of the plain densities
//! at all its mirror images. Between two walls there is no end of those, and the far ones are left out.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch};

use super::absorb::NOBODY;
use super::budget::Budget;
use super::dense::log_sum;
use super::mixture::{Mixture, Queries};
use super::{Kernel, Points};
use crate::{Layout, Source, View};

/// The most images of one query.
const MOST_IMAGES: usize = 100_000;
/// The coordinates of the images that are summed together.
const BATCH: usize = 1 << 20;
/// The share of an image's exponent that bounds its size. The rest bounds the number of images.
const DECAY: f64 = 0.9;

/// Each axis's least and greatest coordinate, which may be infinite.
#[derive(Clone)]
pub(super) struct Bounds(pub Vec<[f64; 2]>);

/// One query's images along one axis, nearest first: each with its squared distance from the box.
type Mirrored = Vec<[f64; 2]>;

impl Bounds {
    /// The walls, from one pair for each axis or one for all, unless none is finite.
    pub fn new(pairs: &[[f64; 2]], width: usize) -> Option<Self> {
        let has_wall = pairs.as_flattened().iter().any(|wall| wall.is_finite());
        has_wall.then(|| Self(pairs.iter().copied().cycle().take(width).collect()))
    }

    pub fn check(pairs: &[[f64; 2]], width: usize) -> Result<()> {
        if pairs.len() != 1 && pairs.len() != width {
            let cause = format!("has {} pairs, but the data has {width} dimensions", pairs.len());
            return Err(Fault::Shape.of("bounds", cause));
        }
        match pairs.iter().find(|[low, high]| low >= high || low.is_nan() || high.is_nan()) {
            Some(pair) => Err(Fault::Value.of(
                "bounds",
                format!("each low must be less than its high, but one pair is {pair:?}"),
            )),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn excludes(&self, point: &[f64]) -> bool {
        point.iter().zip(&self.0).any(|(value, [low, high])| value < low || value > high)
    }

    /// Refuses data outside the box. Single-precision data is held to the walls as rounded likewise.
    pub fn check_data(&self, cx: &Cx<'_>, data: &Points<'_>) -> Result<()> {
        let walls = self.widened_for(data);
        data.for_chunks(cx, &mut |first, rows| match rows
            .chunks_exact(data.width())
            .position(|row| walls.excludes(row))
        {
            Some(at) => {
                Err(Fault::Value.of("data", format!("row {} lies outside the bounds", first + at)))
            }
            None => Ok(()),
        })
    }

    /// The box that also holds its walls once they are rounded as `points` are.
    pub fn widened_for(&self, points: &Points<'_>) -> Self {
        let rounded =
            |wall: f64| if points.narrow.is_some() { f64::from(wall as f32) } else { wall };
        Self(
            self.0
                .iter()
                .map(|&[low, high]| [low.min(rounded(low)), high.max(rounded(high))])
                .collect(),
        )
    }

    /// Moves a point to its image in the box.
    pub fn fold(&self, point: &mut [f64]) {
        for (value, &[low, high]) in point
            .iter_mut()
            .zip(&self.0)
            .filter(|(value, [low, high])| **value < *low || **value > *high)
        {
            let (wall, inward) = if *value < low { (low, 1.0) } else { (high, -1.0) };
            let (length, beyond) = (high - low, (*value - wall).abs() % (2.0 * (high - low)));
            *value = (wall + inward * if beyond > length { 2.0 * length - beyond } else { beyond })
                .clamp(low, high);
        }
    }

    /// Adds its images to the log sum of each query that `inside` lists.
    pub fn add_images(
        &self,
        cx: &Cx<'_>,
        mixture: &Mixture,
        (data, queries): (Points<'_>, Queries<'_>),
        budget: Budget,
        (inside, out): (&[usize], &mut [f64]),
    ) -> Result<()> {
        let (width, kernel) = (data.width(), mixture.kernel);
        let relative = self.log_crowd(mixture) - budget.truncation.ln();
        let nats = relative + mixture.weights.total.ln();
        let mut images = Images::default();
        let (mut point, mut axes) = (cx.recycled(width)?, vec![Mirrored::new(); width]);
        for (at, &query) in inside.iter().enumerate() {
            cx.check()?;
            if out[query].is_finite() || kernel.is_compact() {
                queries.points.wide.read(cx.simd(), query, &mut point);
                let reach = kernel.reach((nats - out[query]) / DECAY);
                // Without correlations an image is farther from every point than the query is. So it is also
                // negligible beside the query's own terms, however small, once its square exceeds theirs by this.
                let excess = match (kernel, (relative + reach.sqrt().ln_1p()) / DECAY) {
                    _ if mixture.scale.is_correlated() => f64::INFINITY,
                    (Kernel::Exponential, nats) => nats * (nats + 2.0 * reach.sqrt()),
                    (_, nats) => kernel.reach(nats),
                };
                for (axis, mirrored) in axes.iter_mut().enumerate() {
                    let (walls @ [low, high], size) = (self.0[axis], mixture.scale.sizes[axis]);
                    let own_reach = reach.min(((high - low) / size).powi(2) + excess);
                    mirror(point[axis], walls, size, own_reach, mirrored)?;
                }
                images.push_all(query, &axes, reach, mixture.scale.is_correlated())?;
            }
            if images.coordinates.len() >= BATCH || at + 1 == inside.len() {
                images.add_to(cx, mixture, (data, queries), budget, out)?;
                images.coordinates.clear();
                images.owners.clear();
            }
        }
        Ok(())
    }

    /// The logarithm of a bound on the sum over all images of `exp(-(1 - DECAY) exponent)`.
    fn log_crowd(&self, mixture: &Mixture) -> f64 {
        let walled = self
            .0
            .iter()
            .zip(&mixture.scale.sizes)
            .filter(|([low, high], _)| low.is_finite() || high.is_finite());
        let stretch = match (mixture.kernel, mixture.scale.is_correlated()) {
            (Kernel::Gaussian, false) => 8.0,
            _ => 20.0 * walled.clone().count() as f64,
        };
        walled.map(|([low, high], size)| (5.0 + stretch * size / (high - low)).ln()).sum()
    }
}

fn too_many() -> quernel_queue::Error {
    let cause = format!(
        "a query has more than {MOST_IMAGES} mirror images within reach: bound fewer axes or use a smaller bandwidth"
    );
    Fault::Value.of("bounds", cause)
}

/// Lists a coordinate and its images that are within `reach` of the walls, in squared `size`s.
fn mirror(
    value: f64,
    [low, high]: [f64; 2],
    size: f64,
    reach: f64,
    out: &mut Mirrored,
) -> Result<()> {
    out.clear();
    out.push([value, 0.0]);
    let mut lengths = 0.0;
    for turn in 0.. {
        // Past each further wall, the near and the far side of the box change places.
        let sides =
            if turn % 2 == 0 { [value - low, high - value] } else { [high - value, value - low] };
        let mut pair =
            [(low, -1.0, sides[0]), (high, 1.0, sides[1])].map(|(wall, outward, side)| {
                [wall + outward * (lengths + side), ((lengths + side) / size).powi(2)]
            });
        if pair[1][1] < pair[0][1] {
            pair.reverse();
        }
        out.extend(pair.iter().filter(|[image, square]| *square < reach && image.is_finite()));
        lengths = f64::from(turn + 1) * (high - low);
        if (lengths / size).powi(2) >= reach {
            break;
        } else if turn as usize > MOST_IMAGES / 2 {
            return Err(too_many());
        }
    }
    Ok(())
}

/// Some queries' images, query after query.
#[derive(Default)]
struct Images {
    coordinates: Vec<f64>,
    /// The query that each belongs to.
    owners: Vec<usize>,
    /// An odometer over the images along each axis.
    choice: Vec<usize>,
}

impl Images {
    /// Adds every combination of images along the axes that is within `reach`, but the query itself.
    fn push_all(
        &mut self,
        query: usize,
        axes: &[Mirrored],
        reach: f64,
        correlated: bool,
    ) -> Result<()> {
        self.choice.clear();
        self.choice.resize(axes.len(), 0);
        // Under correlations only each axis alone bounds the distance, and it was in reach.
        let is_near = |choice: &[usize]| {
            correlated
                || choice.iter().zip(axes).map(|(&at, axis)| axis[at][1]).sum::<f64>() < reach
        };
        let (before, mut axis) = (self.owners.len(), 0);
        while axis < axes.len() {
            self.choice[axis] += 1;
            if self.choice[axis] == axes[axis].len() || !is_near(&self.choice) {
                self.choice[axis] = 0;
                axis += 1;
                continue;
            } else if self.owners.len() - before == MOST_IMAGES {
                return Err(too_many());
            }
            let bytes = size_of_val(&self.coordinates[..]);
            self.coordinates
                .try_reserve(axes.len())
                .map_err(|_| quernel_queue::Error::OutOfMemory { bytes })?;
            self.coordinates.extend(self.choice.iter().zip(axes).map(|(&at, axis)| axis[at][0]));
            self.owners.push(query);
            axis = 0;
        }
        Ok(())
    }

    fn add_to(
        &self,
        cx: &Cx<'_>,
        mixture: &Mixture,
        (data, queries): (Points<'_>, Queries<'_>),
        budget: Budget,
        out: &mut [f64],
    ) -> Result<()> {
        let (count, width) = (self.owners.len(), data.width());
        let (mut logs, mut floors) = (cx.recycled::<f64>(count)?, cx.recycled::<f64>(count)?);
        let mut at = 0;
        for run in self.owners.chunk_by(usize::eq) {
            floors[at..at + run.len()].fill(out[run[0]] - (run.len() as f64).ln());
            at += run.len();
        }
        let own = |image: usize| (queries.own)(self.owners[image]);
        // Only the lattice asks, so the kernel is Gaussian and the width small.
        let own_term = |image: usize| {
            if own(image) == NOBODY {
                return 0.0;
            }
            let gap = &mut [0.0; super::lattice::MOST_AXES][..width];
            data.wide.read(cx.simd(), own(image), gap);
            mixture.scale.whiten(&self.coordinates[image * width..], gap);
            mixture.weights.share(own(image))
                * (-0.5 * gap.iter().map(|u| u * u).sum::<f64>()).exp()
        };
        let layout = Layout::row_major(&[count, width])?;
        let points =
            Points::new("x", Source::new(View { data: &self.coordinates, layout: &layout }), None)?;
        let images =
            Queries { points, own: &own, own_term: &own_term, floor: &|image| floors[image] };
        let mut pending: Scratch<usize> = cx.recycled(count)?;
        pending.iter_mut().enumerate().for_each(|(image, slot)| *slot = image);
        mixture.log_sums(cx, (data, images), budget, &mut pending, &mut logs)?;
        at = 0;
        for run in self.owners.chunk_by(usize::eq) {
            out[run[0]] = log_sum(logs[at..at + run.len()].iter().copied().chain([out[run[0]]]));
            at += run.len();
        }
        Ok(())
    }
}
