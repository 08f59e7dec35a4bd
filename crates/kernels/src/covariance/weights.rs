//! The weights of the observations, and the degrees of freedom that they leave.

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch};

use super::deviations::binade;
use crate::Source;
use crate::reduce::Extended;
use crate::simd::dispatch;

const CHUNK: usize = 1 << 13;
/// The running sums that advance together.
const LANES: usize = 8;
/// The most observations that are summed with no halving.
const RUN: usize = 32 * LANES;
/// More frequent observations would overflow the square of their number.
const MOST_FREQUENT: f64 = 1e100;

/// NumPy's two kinds of weight, each 1-D with one value an observation.
#[derive(Clone, Copy, Default)]
pub struct Weights<'a> {
    /// How often each observation occurred.
    pub frequencies: Option<Source<'a, f64>>,
    /// How much each is trusted.
    pub reliabilities: Option<Source<'a, f64>>,
}

/// Sums over the observations, each repeated by its frequency, of their reliabilities.
///
/// `cross + square` is the square of `total`. Kept apart, they give the degrees of freedom with no
/// cancellation when one weight outweighs the rest.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Mass {
    pub total: Extended,
    /// The products of each with every other.
    cross: Extended,
    square: Extended,
}

impl Mass {
    #[inline]
    pub fn of_count(count: usize) -> Self {
        let count = count as f64;
        Self { total: count.into(), cross: (count * (count - 1.0)).into(), square: count.into() }
    }

    pub fn merged(self, other: Self) -> Self {
        let between = self.total * other.total;
        Self {
            total: self.total + other.total,
            cross: self.cross + other.cross + between + between,
            square: self.square + other.square,
        }
    }

    /// The total over the degrees of freedom, or NaN if none is left.
    #[inline]
    pub fn correction(self, ddof: f64) -> Extended {
        let freedom = self.cross + self.square * Extended::from(1.0 - ddof);
        if freedom.is_positive() { self.total * self.total / freedom } else { f64::NAN.into() }
    }
}

/// Checked weights.
pub struct Weighing {
    /// The square root of each weight, in a unit of their own. Zeros pad it to whole vectors.
    pub roots: Option<Scratch<f64>>,
    /// The sum of the weights in that unit.
    pub total: f64,
    /// The observation with the greatest weight.
    pub heaviest: usize,
    pub(super) mass: Mass,
}

impl Weighing {
    /// Whether the weights sum to zero.
    pub fn is_weightless(&self) -> bool {
        self.mass.total.is_zero()
    }

    /// What turns a weighted sum of products of deviations into a covariance.
    pub fn factor(&self, ddof: f64) -> f64 {
        (self.mass.correction(ddof) / self.total.into()).to_f64()
    }

    /// Checks the weights of `len` observations.
    #[inline]
    pub fn new(cx: &Cx<'_>, weights: Weights<'_>, len: usize) -> Result<Self> {
        if weights.frequencies.is_none() && weights.reliabilities.is_none() {
            let mass = Mass::of_count(len);
            return Ok(Self { roots: None, total: len as f64, heaviest: 0, mass });
        }
        Self::of_given(cx, weights, len)
    }

    fn of_given(cx: &Cx<'_>, weights: Weights<'_>, len: usize) -> Result<Self> {
        let mut roots = cx.recycled::<f64>(len.next_multiple_of(LANES))?;
        let mut chunks = cx.scratch::<Chunk>(len.div_ceil(CHUNK))?;
        let room = CHUNK.min(roots.len());
        cx.for_each_with(
            roots.chunks_mut(CHUNK).zip(chunks.iter_mut()).enumerate(),
            || cx.recycled::<f64>(room),
            |buffer, (index, (roots, chunk))| {
                let (first, frequencies) = (index * CHUNK, &mut buffer[..roots.len()]);
                let count = CHUNK.min(len - first);
                let read = |source: Option<Source<'_, f64>>, out: &mut [f64]| {
                    match source {
                        Some(source) => source.gather_flat(cx.simd(), first, &mut out[..count]),
                        None => out.fill(1.0),
                    }
                    out[count..].fill(0.0);
                };
                read(weights.frequencies, frequencies);
                read(weights.reliabilities, roots);
                let Some(sums) = dispatch!(cx.simd(), _ => weigh(frequencies, roots)) else {
                    return refuse(first, frequencies, roots);
                };
                *chunk = Chunk { heaviest: first + sums.heaviest, ..sums };
                Ok(())
            },
        )?;

        let unit = chunks.iter().map(|chunk| chunk.unit).fold(0.0, f64::max);
        let (mut mass, mut heaviest) = (Mass::default(), (0.0, 0));
        for (chunk, roots) in chunks.iter().zip(roots.chunks_mut(CHUNK)) {
            cx.check()?;
            if chunk.unit != unit {
                let ratio = chunk.unit.sqrt() / unit.sqrt();
                roots.iter_mut().for_each(|root| *root *= ratio);
            }
            mass = mass.merged(chunk.mass);
            if roots[chunk.heaviest % CHUNK] > heaviest.0 {
                heaviest = (roots[chunk.heaviest % CHUNK], chunk.heaviest);
            }
        }
        let total = (mass.total / Extended::from(unit)).to_f64();
        Ok(Self { roots: Some(roots), total, heaviest: heaviest.1, mass })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Chunk {
    mass: Mass,
    /// The power of two that its reliabilities were divided by.
    unit: f64,
    heaviest: usize,
}

#[inline(always)]
fn is_frequency(value: f64) -> bool {
    (0.0..=MOST_FREQUENT).contains(&value) & (value.trunc() == value)
}

#[inline(always)]
fn is_reliability(value: f64) -> bool {
    (0.0..f64::INFINITY).contains(&value)
}

#[cold]
fn refuse(first: usize, frequencies: &[f64], reliabilities: &[f64]) -> Result<()> {
    for ((place, &frequency), &reliability) in (first..).zip(frequencies).zip(reliabilities) {
        if frequency.trunc() != frequency {
            let cause = format!("must be integers, but [{place}] is {frequency}");
            return Err(Fault::Type.of("fweights", cause));
        } else if !is_frequency(frequency) {
            let cause = format!("must be from 0 to 1e100, but [{place}] is {frequency:?}");
            return Err(Fault::Value.of("fweights", cause));
        } else if !is_reliability(reliability) {
            let cause =
                format!("must be finite and not negative, but [{place}] is {reliability:?}");
            return Err(Fault::Value.of("aweights", cause));
        }
    }
    Ok(())
}

/// Sums whole vectors of weights, and turns the reliabilities into roots, unless one is bad.
#[inline(always)]
fn weigh(frequencies: &[f64], reliabilities: &mut [f64]) -> Option<Chunk> {
    // Numbers that are not negative sort as their bits do.
    let (mut sound, mut largest) = (true, 0);
    for (&frequency, &reliability) in frequencies.iter().zip(&*reliabilities) {
        sound &= is_frequency(frequency) & is_reliability(reliability);
        largest = largest.max(if frequency > 0.0 { reliability.abs().to_bits() } else { 0 });
    }
    if !sound {
        return None;
    }
    let unit = binade(f64::from_bits(largest));
    let (scale, mut mass, mut top) = (1.0 / unit, Mass::default(), 0);
    for (frequencies, values) in frequencies.chunks(RUN).zip(reliabilities.chunks_mut(RUN)) {
        let [mut total, mut cross, mut square] = [[0.0; LANES]; 3];
        let vectors =
            frequencies.as_chunks::<LANES>().0.iter().zip(values.as_chunks_mut::<LANES>().0);
        for (frequencies, values) in vectors {
            for lane in 0..LANES {
                let each = if frequencies[lane] > 0.0 { values[lane] * scale } else { 0.0 };
                let weight = frequencies[lane] * each;
                cross[lane] += weight * (2.0 * total[lane] + (weight - each));
                total[lane] += weight;
                square[lane] += weight * each;
                values[lane] = weight.sqrt();
            }
        }
        for lane in 1..LANES {
            cross[0] += cross[lane] + 2.0 * total[0] * total[lane];
            (total[0], square[0]) = (total[0] + total[lane], square[0] + square[lane]);
        }
        let (total, cross, square) = (total[0].into(), cross[0].into(), square[0].into());
        mass = mass.merged(Mass { total, cross, square });
    }
    for root in &*reliabilities {
        top = top.max(root.abs().to_bits());
    }
    let heaviest = reliabilities.iter().position(|root| root.to_bits() == top).unwrap_or(0);
    let Mass { total, cross, square } = mass;
    let size = Extended::from(unit);
    let mass =
        Mass { total: total * size, cross: cross * size * size, square: square * size * size };
    Some(Chunk { mass, unit, heaviest })
}
