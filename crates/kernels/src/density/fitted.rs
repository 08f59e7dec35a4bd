//! An estimate that owns its data, keeps what it prepares, and draws samples.

use std::f64::consts::{FRAC_PI_2, TAU};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch};

use super::points::Rests;
use super::{Estimate, Kernel, Points, Settings};
use crate::{Layout, Source, View, map};

/// The coordinates that one thread draws at a time.
const CHUNK: usize = 1 << 12;

enum Data {
    Single(Scratch<f32>),
    Double(Scratch<f64>),
}

/// A density estimate that any number of threads may evaluate and sample from.
pub struct Fitted {
    estimate: Estimate,
    data: Data,
    /// What `f64` rounds away from the data, if anything.
    rests: Option<Scratch<f64>>,
    layout: Layout,
    /// The running sum of the weights, if there are any.
    ends: Option<Scratch<f64>>,
}

impl Fitted {
    /// As [`Estimate::new`], but NaN in the data is an error.
    pub fn new(
        cx: &Cx<'_>,
        data: Points<'_>,
        weights: Option<Source<'_, f64>>,
        settings: &Settings,
    ) -> Result<Self> {
        if data.has_nan(cx)? {
            return Err(Fault::Value.of("data", "must be finite, but holds NaN"));
        }
        let mut estimate = Estimate::new(cx, data, weights, settings)?;
        estimate.mixture.lasting = true;
        let layout = Layout::row_major(&[data.len(), data.width()])?;
        let mut wide = cx.recycled::<f64>(layout.len())?;
        let mut rests = data.rests.map(|_| cx.recycled::<f64>(layout.len())).transpose()?;
        if let Some(rests) = &mut rests {
            let step = data.step() * data.width();
            let chunks = wide.chunks_mut(step).zip(rests.chunks_mut(step));
            cx.for_each(chunks.enumerate(), |(chunk, (values, rests))| {
                data.read(cx, chunk * data.step(), values, rests);
                Ok(())
            })?;
        } else {
            map::copy(cx, data.wide, &mut wide, &layout)?;
        }
        let copy = if data.narrow.is_some() {
            let mut narrow = cx.recycled::<f32>(layout.len())?;
            map::copy(
                cx,
                Source::new(View { data: &wide, layout: &layout }),
                &mut narrow,
                &layout,
            )?;
            Data::Single(narrow)
        } else {
            Data::Double(wide)
        };
        let mut ends = None;
        if let Some(shares) = &estimate.mixture.weights.shares {
            let mut total = 0.0;
            for (end, share) in
                ends.insert(cx.recycled(shares.len())?).iter_mut().zip(shares.iter())
            {
                total += share;
                *end = total;
            }
        }
        let fitted = Self { estimate, data: copy, rests, layout, ends };
        // One query builds the lattice or the tiles that most will use.
        fitted.evaluate(cx, fitted.points().slice(0..1), true, &mut [0.0])?;
        Ok(fitted)
    }

    /// How far a kernel reaches along each axis.
    pub fn sizes(&self) -> &[f64] {
        &self.estimate.mixture.scale.sizes
    }

    /// Whether the data is in single precision.
    pub fn is_single(&self) -> bool {
        matches!(self.data, Data::Single(_))
    }

    fn points(&self) -> Points<'_> {
        let (layout, rests) = (&self.layout, self.rests.as_deref().map(Rests::Listed));
        match &self.data {
            Data::Single(data) => {
                let view = View::<f32> { data, layout };
                Points::new(Source::new(view), Some(Source::new(view)))
            }
            Data::Double(data) => {
                Points::new(Source::new(View::<f64> { data, layout }), None).with_rests(rests)
            }
        }
    }

    /// Fills `out` with the density at each row of `x`.
    pub fn evaluate(&self, cx: &Cx<'_>, x: Points<'_>, log: bool, out: &mut [f64]) -> Result<()> {
        self.estimate.evaluate(cx, self.points(), Some(x), log, out)
    }

    /// Fills `out` with rows drawn from the density. Each depends on the seed and its number alone.
    pub fn sample(&self, cx: &Cx<'_>, seed: u64, out: &mut [f64]) -> Result<()> {
        let (Estimate { mixture, bounds, .. }, data) = (&self.estimate, self.points());
        let (width, rows) = (data.width(), CHUNK.div_ceil(data.width()));
        let draw = |step: &mut Scratch<f64>, (chunk, out): (usize, &mut [f64])| {
            for (index, row) in (chunk * rows..).zip(out.chunks_exact_mut(width)) {
                let mut random = Random::new(seed, index as u64);
                let place = random.uniform();
                let source = match &self.ends {
                    Some(ends) => ends.partition_point(|&end| end < place * ends[ends.len() - 1]),
                    None => (place * data.len() as f64) as usize,
                };
                data.read(cx, source.min(data.len() - 1), row, &mut []);
                random.fill_from(mixture.kernel, step);
                mixture.scale.colour(step);
                row.iter_mut().zip(step.iter()).for_each(|(value, step)| *value += step);
                bounds.iter().for_each(|bounds| bounds.fold(row));
            }
            Ok(())
        };
        cx.for_each_with(out.chunks_mut(rows * width).enumerate(), || cx.recycled(width), draw)
    }
}

/// The SplitMix64 generator.
struct Random(u64);

impl Random {
    /// One of a seed's many streams.
    fn new(seed: u64, stream: u64) -> Self {
        Self(Self(Self(seed).bits() ^ stream).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// Strictly between 0 and 1.
    fn uniform(&mut self) -> f64 {
        ((self.bits() >> 12) as f64 + 0.5) * f64::EPSILON
    }

    /// Draws a point from a kernel of unit width.
    fn fill_from(&mut self, kernel: Kernel, point: &mut [f64]) {
        for pair in point.chunks_mut(2) {
            let (length, (sine, cosine)) =
                ((-2.0 * self.uniform().ln()).sqrt(), (TAU * self.uniform()).sin_cos());
            pair.iter_mut().zip([cosine, sine]).for_each(|(value, part)| *value = length * part);
        }
        let d = point.len() as f64;
        let radius = match kernel {
            Kernel::Gaussian => return,
            Kernel::Tophat => self.uniform().powf(1.0 / d),
            Kernel::Exponential => (0..point.len()).map(|_| -self.uniform().ln()).sum(),
            // The linear kernel's radius is Beta(d, 2), and a multiple of it covers the other two.
            _ => loop {
                let radius = self.uniform().powf(1.0 / d) * self.uniform().powf(1.0 / (d + 1.0));
                let angle = FRAC_PI_2 * (1.0 - radius);
                let kept = match kernel {
                    Kernel::Epanechnikov => (1.0 + radius) / 2.0,
                    Kernel::Cosine => angle.sin() / angle,
                    _ => 1.0,
                };
                if self.uniform() < kept {
                    break radius;
                }
            },
        };
        let stretch = radius / point.iter().map(|value| value * value).sum::<f64>().sqrt();
        point.iter_mut().for_each(|value| *value *= stretch);
    }
}
