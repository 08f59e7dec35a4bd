//! Reflection at the walls of a box.
//!
//! The estimate is folded into the box, so the density at a query is the sum of the plain densities
//! at all its mirror images. Between two walls there is no end of those, and the far ones are left out.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Fault, Result, Scratch};

use super::bounds::Bounds;
use super::budget::Budget;
use super::dense::log_sum;
use super::lattice::MOST_AXES;
use super::mixture::{Mixture, Queries};
use super::points::Rests;
use super::scale::Scale;
use super::twofold::parts;
use super::{Kernel, Points};
use crate::reduce::Extended;
use crate::{Layout, Source, View};

/// The most images of one query.
pub(super) const MOST_IMAGES: usize = 100_000;
/// The coordinates of the images that are summed together.
const BATCH: usize = 1 << 20;
/// The share of an image's exponent that bounds its size. The rest bounds the number of images.
const DECAY: f64 = 0.9;

/// How far from the box the images of a query can matter, under some multiple of a bandwidth.
pub(super) struct Horizon {
    kernel: Kernel,
    is_correlated: bool,
    multiple: f64,
    /// How far under a query's sum its images may all be, and how far under all the weight, in nats.
    relative: f64,
    nats: f64,
}

/// The squared distances within which images matter: from the box, and beyond the query's own.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach([f64; 2]);

impl Reach {
    pub fn max(self, other: Self) -> Self {
        Self([0, 1].map(|which| self.0[which].max(other.0[which])))
    }
}

impl Horizon {
    pub fn new(bounds: &Bounds, mixture: &Mixture, multiple: f64, budget: Budget) -> Self {
        let (kernel, is_correlated) = (mixture.kernel, mixture.scale.is_correlated());
        let axes = bounds.0.iter().zip(&mixture.scale.sizes);
        let walled = axes.filter(|([low, high], _)| low.is_finite() || high.is_finite());
        let stretch = match (kernel, is_correlated) {
            (Kernel::Gaussian, false) => 8.0,
            _ => 20.0 * walled.clone().count() as f64,
        };
        // This bounds the sum over all images of `exp(-(1 - DECAY) exponent)`.
        let crowd =
            walled.map(|([low, high], size)| 5.0 + stretch * multiple * size / (high - low));
        let relative = crowd.map(f64::ln).sum::<f64>() - budget.truncation.ln();
        let nats = relative + mixture.weights.total.ln();
        Self { kernel, is_correlated, multiple, relative, nats }
    }

    /// For a query whose own sum of kernels, before they are normalised, has this logarithm.
    pub fn reach(&self, log: f64) -> Reach {
        if !log.is_finite() && !self.kernel.is_compact() {
            return Reach::default();
        }
        let reach = self.kernel.reach((self.nats - log) / DECAY);
        // Without correlations an image is farther from every point than the query is. So it is also
        // negligible beside the query's own terms, however small, once its square exceeds theirs by this.
        let excess = match (self.kernel, (self.relative + reach.sqrt().ln_1p()) / DECAY) {
            _ if self.is_correlated => f64::INFINITY,
            (Kernel::Exponential, nats) => nats * (nats + 2.0 * reach.sqrt()),
            (kernel, nats) => kernel.reach(nats),
        };
        Reach([reach, excess].map(|square| square * self.multiple * self.multiple))
    }
}

/// Adds its images to the log sum of each query that `inside` lists.
pub(super) fn add_images(
    cx: &Cx<'_>,
    (bounds, mixture): (&Bounds, &Mixture),
    (data, queries): (Points<'_>, Queries<'_>),
    budget: Budget,
    (inside, out): (&[usize], &mut [f64]),
) -> Result<()> {
    let horizon = Horizon::new(bounds, mixture, 1.0, budget);
    let mut images = Images::new(cx, bounds, &mixture.scale)?;
    for (at, &query) in inside.iter().enumerate() {
        let reach = horizon.reach(out[query] + mixture.log_volume);
        images.push_all(cx, &queries.points, (query, query), reach)?;
        if images.is_full() || at + 1 == inside.len() {
            images.add_to(cx, mixture, (data, queries), budget, out)?;
            images.clear();
        }
    }
    Ok(())
}

fn too_many() -> Error {
    let cause = format!(
        "a query has more than {MOST_IMAGES} mirror images within reach: bound fewer axes or use a smaller bandwidth"
    );
    Fault::Value.of("bounds", cause)
}

/// One image of one coordinate.
#[derive(Clone, Copy)]
struct Mirrored {
    /// The nearest `f64`, and the rest.
    place: [f64; 2],
    /// Its squared distance from the box, in bandwidths.
    square: f64,
}

/// Lists a coordinate and its images that are within `reach` of the walls, nearest first.
fn mirror(
    place @ [value, rest]: [f64; 2],
    [low, high]: [f64; 2],
    size: f64,
    reach: f64,
    out: &mut Vec<Mirrored>,
) -> Result<()> {
    out.clear();
    out.push(Mirrored { place, square: 0.0 });
    let side = |wall: f64, inward: f64| {
        Extended::sum_of(inward * value, -inward * wall) + (inward * rest).into()
    };
    let (mut sides, mut lengths) = ([(low, 1.0), (high, -1.0)], Extended::default());
    for _ in 0..=MOST_IMAGES / 2 {
        let before = out.len();
        for ((wall, outward), (near, inward)) in [(low, -1.0), (high, 1.0)].into_iter().zip(sides) {
            let square = ((lengths.to_f64() + inward * (value - near + rest)) / size).powi(2);
            if square < reach {
                let place = parts(lengths + side(near, inward) + (outward * wall).into());
                let place = place.map(|part| outward * part);
                out.extend(place[0].is_finite().then_some(Mirrored { place, square }));
            }
        }
        if let [first, second] = &mut out[before..]
            && second.square < first.square
        {
            std::mem::swap(first, second);
        }
        if ((lengths.to_f64() + (high - low)) / size).powi(2) >= reach {
            return Ok(());
        }
        // Past each further wall, the near and the far side of the box change places.
        sides.reverse();
        lengths = lengths + Extended::sum_of(high, -low);
    }
    Err(too_many())
}

/// Some queries' images, query after query.
pub(super) struct Images<'a> {
    bounds: &'a Bounds,
    scale: &'a Scale,
    coordinates: Vec<f64>,
    rests: Vec<f64>,
    /// The largest of the rests, in bandwidths.
    worst: f64,
    /// Whom each belongs to.
    pub owners: Vec<usize>,
    point: Scratch<[f64; 2]>,
    spare: Scratch<f64>,
    axes: Vec<Vec<Mirrored>>,
    /// An odometer over the images along each axis.
    choice: Vec<usize>,
}

impl<'a> Images<'a> {
    pub fn new(cx: &Cx<'_>, bounds: &'a Bounds, scale: &'a Scale) -> Result<Self> {
        let width = scale.sizes.len();
        Ok(Self {
            bounds,
            scale,
            coordinates: Vec::new(),
            rests: Vec::new(),
            worst: 0.0,
            owners: Vec::new(),
            point: cx.recycled(width)?,
            spare: cx.recycled(2 * width)?,
            axes: vec![Vec::new(); width],
            choice: vec![0; width],
        })
    }

    pub fn is_full(&self) -> bool {
        self.coordinates.len() >= BATCH
    }

    pub fn clear(&mut self) {
        self.coordinates.clear();
        self.rests.clear();
        self.owners.clear();
        self.worst = 0.0;
    }

    /// Adds for `owner` every image of `row` that is within reach, but the row itself.
    pub fn push_all(
        &mut self,
        cx: &Cx<'_>,
        points: &Points<'_>,
        (row, owner): (usize, usize),
        Reach([reach, excess]): Reach,
    ) -> Result<()> {
        cx.check()?;
        let Self { bounds, scale, point, axes, choice, .. } = self;
        points.read_exactly(cx, row, point, &mut self.spare);
        for (axis, mirrored) in axes.iter_mut().enumerate() {
            let (walls @ [low, high], size) = (bounds.0[axis], scale.sizes[axis]);
            let own_reach = reach.min(((high - low) / size).powi(2) + excess);
            mirror(point[axis], walls, size, own_reach, mirrored)?;
        }
        // Under correlations only each axis alone bounds the distance, and it was in reach.
        let is_near = |choice: &[usize]| {
            scale.is_correlated()
                || choice.iter().zip(&*axes).map(|(&at, axis)| axis[at].square).sum::<f64>() < reach
        };
        choice.fill(0);
        let (before, mut axis) = (self.owners.len(), 0);
        while axis < axes.len() {
            choice[axis] += 1;
            if choice[axis] == axes[axis].len() || !is_near(choice) {
                choice[axis] = 0;
                axis += 1;
                continue;
            } else if self.owners.len() - before == MOST_IMAGES {
                return Err(too_many());
            }
            for list in [&mut self.coordinates, &mut self.rests] {
                let bytes = size_of_val(&list[..]);
                list.try_reserve(axes.len()).map_err(|_| Error::OutOfMemory { bytes })?;
            }
            for ((&at, axis), size) in choice.iter().zip(&*axes).zip(&scale.sizes) {
                let [value, rest] = axis[at].place;
                self.coordinates.push(value);
                self.rests.push(rest);
                if rest.abs() > self.worst * size {
                    self.worst = rest.abs() / size;
                }
            }
            self.owners.push(owner);
            axis = 0;
        }
        Ok(())
    }

    /// The shape of the images as points.
    pub fn layout(&self) -> Result<Layout> {
        Layout::row_major(&[self.owners.len(), self.axes.len()])
    }

    /// The images, rounded to `f64` unless that would move one by more than `slack` bandwidths.
    pub fn points<'b>(&'b self, layout: &'b Layout, slack: f64) -> Result<Points<'b>> {
        let points = Points::new(Source::new(View { data: &self.coordinates, layout }), None);
        let rounds = self.worst * self.scale.condition() > slack;
        Ok(points.with_rests(rounds.then_some(Rests::Listed(&self.rests))))
    }

    fn add_to(
        &self,
        cx: &Cx<'_>,
        mixture: &Mixture,
        (data, queries): (Points<'_>, Queries<'_>),
        budget: Budget,
        out: &mut [f64],
    ) -> Result<()> {
        let (count, width, layout) = (self.owners.len(), data.width(), self.layout()?);
        let (mut logs, mut floors) = (cx.recycled::<f64>(count)?, cx.recycled::<f64>(count)?);
        let mut at = 0;
        for run in self.owners.chunk_by(usize::eq) {
            let floor = out[run[0]] + mixture.log_volume - (run.len() as f64).ln();
            floors[at..at + run.len()].fill(floor);
            at += run.len();
        }
        let points = self.points(&layout, budget.slack())?;
        let own = |image: usize| queries.own(self.owners[image]);
        // Only the lattice asks, so the kernel is Gaussian and the width small.
        let own_term = |image: usize| {
            let [gaps, rests] = &mut [[0.0; MOST_AXES]; 2];
            let (gaps, rests) = (&mut gaps[..width], &mut rests[..width]);
            data.read(cx, own(image), gaps, rests);
            if points.rests.is_some() {
                rests.iter_mut().zip(&self.rests[image * width..]).for_each(|(a, b)| *a -= b);
            }
            mixture.scale.whiten(&self.coordinates[image * width..], gaps, rests);
            mixture.weights.share(own(image))
                * (-0.5 * gaps.iter().map(|u| u * u).sum::<f64>()).exp()
        };
        let left_out = queries.left_out.map(|_| (&own as _, &own_term as _));
        let images = Queries { points, left_out, floors: Some(&floors) };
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
