//! Sliding sums of floats, a tile of neighbouring outputs to a cube.

use cubecl::prelude::*;
use quernel_kernels::reduce::Axes;
use quernel_queue::Result;

use super::Sliding;
use crate::access::{Operand, Steps, UNITS};
use crate::number::{Real, bits_of, is_finite, magnitude, opaque, real_of, work_in};
use crate::reduce::{factor_of, is_doubtful};
use crate::{Item, Reduction, Session, Tensor, with_client};

/// The outputs of a unit. An odd number spreads a plane's loads over all the banks.
const RUN: u32 = 9;
pub(super) const TILE: u32 = RUN * UNITS;

/// The taps between two compensated additions, which bounds the rounding error.
const CHUNK: u32 = 16 * RUN;

/// The taps of one cube. Fewer spend their time on partial sums, and lavapipe cuts longer loops short.
const LEAST_SPAN: usize = 8 * CHUNK as usize;
const MOST_SPAN: usize = 512 * CHUNK as usize;

const CUBES_PER_PROCESSOR: usize = 16;

/// What the kernel flags.
const UNBOUNDED_SUM: usize = 0;
const TINY_SUM: usize = 1;
const TINY_FACTOR: usize = 2;

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    first_lag: i64,
    samples: u32,
    taps: u32,
    outputs: u32,
    parts: u32,
    span: u32,
}

/// The element at `index`, or zero from `end` on.
#[cube]
fn staged(
    sequence: &Operand,
    index: u32,
    end: u32,
    flags: &mut Array<u32>,
    #[comptime] working: Item,
    #[comptime] strict: bool,
) -> Real {
    let item = comptime![sequence.elements.form.item];
    let factor = factor_of(select(index < end, sequence.get(index), 0u64), item, working, strict);
    if magnitude(bits_of(factor), working) - 1 < working.least_safe_factor() {
        flags[TINY_FACTOR] = 1;
    }
    factor
}

/// `out` has a row of outputs for each part of the taps.
#[cube(launch)]
fn slide_tiles(
    signal: &Operand,
    filter: &Operand,
    out: &mut Operand,
    flags: &mut Array<u32>,
    sizes: &Sizes,
    #[comptime] strict: bool,
) {
    let working = comptime![out.elements.form.item];
    work_in(working);
    let mut samples = SharedMemory::<Real>::new((TILE + CHUNK) as usize);
    let mut taps = SharedMemory::<Real>::new(CHUNK as usize);
    let tiles = sizes.outputs.div_ceil(TILE);
    let (first_output, part) = (CUBE_POS as u32 % tiles * TILE, CUBE_POS as u32 / tiles);
    let lag = sizes.first_lag + i64::cast_from(first_output);
    let share = i64::cast_from(part) * i64::cast_from(sizes.span);
    let reach = min(i64::cast_from(sizes.samples) - lag, i64::cast_from(sizes.taps));
    let start = u32::cast_from(max(share, 1 - TILE as i64 - lag));
    let end = u32::cast_from(clamp(share + i64::cast_from(sizes.span), 0i64, reach));

    let mut totals = Array::<Real>::new(RUN as usize);
    let mut sums = Array::<Real>::new(RUN as usize);
    let mut window = Array::<Real>::new(2 * RUN as usize);
    #[unroll]
    for output in 0..RUN as usize {
        totals[output] = real_of(0u64);
        sums[output] = real_of(0u64);
    }
    for first_tap in range_stepped(start, end, CHUNK) {
        let steps = min(end - first_tap, CHUNK).div_ceil(RUN);
        let first_sample = u32::cast_from(lag) + first_tap + UNIT_POS;
        #[unroll]
        for round in 0..RUN {
            samples[(round * UNITS + UNIT_POS) as usize] =
                staged(signal, first_sample + round * UNITS, sizes.samples, flags, working, strict);
        }
        if UNIT_POS < steps * RUN {
            samples[(TILE + UNIT_POS) as usize] =
                staged(signal, first_sample + TILE, sizes.samples, flags, working, strict);
            taps[UNIT_POS as usize] =
                staged(filter, first_tap + UNIT_POS, end, flags, working, strict);
        }
        sync_cube();
        #[unroll]
        for place in 0..RUN {
            window[(RUN + place) as usize] = samples[(UNIT_POS * RUN + place) as usize];
        }
        for step in 0..steps {
            #[unroll]
            for place in 0..RUN {
                window[place as usize] = window[(RUN + place) as usize];
                window[(RUN + place) as usize] =
                    samples[((UNIT_POS + step + 1) * RUN + place) as usize];
            }
            #[unroll]
            for place in 0..RUN {
                let tap = taps[(step * RUN + place) as usize];
                #[unroll]
                for output in 0..RUN as usize {
                    sums[output] = fma(window[output + place as usize], tap, sums[output]);
                }
            }
        }
        // What the total does not take stays for the next chunk.
        #[unroll]
        for output in 0..RUN as usize {
            let total = opaque(totals[output] + sums[output]);
            sums[output] = sums[output] - opaque(total - totals[output]);
            totals[output] = total;
        }
        sync_cube();
    }

    #[unroll]
    for output in 0..RUN {
        samples[(UNIT_POS * RUN + output) as usize] = totals[output as usize];
    }
    sync_cube();
    for place in range_stepped(UNIT_POS, min(sizes.outputs - first_output, TILE), UNITS) {
        let bits = bits_of(samples[place as usize]);
        if part < sizes.parts {
            out.set(part * sizes.outputs + first_output + place, bits);
        }
        if is_doubtful(bits, working) {
            flags[select(is_finite(bits, working), TINY_SUM, UNBOUNDED_SUM)] = 1;
        }
    }
}

impl Session<'_> {
    /// Fills `out` with `f32` or `f64`, waits, and says whether some outputs may be wrong.
    pub(super) fn slide_tiles(&self, sliding: &Sliding, out: &Tensor) -> Result<bool> {
        let Sliding { signal, filter, first_lag } = sliding;
        let tiles = out.len().div_ceil(TILE as usize);
        let wanted = (self.abilities().processors * CUBES_PER_PROCESSOR).div_ceil(tiles);
        let span = filter
            .len()
            .div_ceil(wanted)
            .clamp(LEAST_SPAN, MOST_SPAN)
            .next_multiple_of(CHUNK as usize);
        let parts = filter.len().div_ceil(span);
        let sums =
            if parts == 1 { out.clone() } else { self.recycled(out.item(), &[parts, out.len()])? };
        let flags = self.zeros(Item::U32, &[TINY_FACTOR + 1])?;
        let (cubes, units) = self.units(tiles * parts * UNITS as usize);
        let [samples, taps, outputs, rows, span] =
            [signal.len(), filter.len(), out.len(), parts, span].map(|size| size as u32);
        with_client!(self, client => {
            let [signal, filter, sums] = [signal, filter, &sums].map(|tensor| tensor.operand(&Steps::of(tensor)));
            let sizes = SizesLaunch::new(*first_lag as i64, samples, taps, outputs, rows, span);
            slide_tiles::launch(client, cubes, units, signal, filter, sums, flags.arg(), sizes, self.is_strict())
        });
        if parts > 1 {
            Reduction::new(self, &sums, Axes::new(&[0], 2)?).sum(None, out)?;
        }
        let flags = self.download::<u32>(&flags)?;
        Ok(flags[UNBOUNDED_SUM] != 0 || (flags[TINY_SUM] != 0 && flags[TINY_FACTOR] != 0))
    }
}
