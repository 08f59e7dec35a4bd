//! The least time that the machine allows a job: to read its inputs once, or to do its multiply-adds.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use fearless_simd::{Level, dispatch, prelude::*};
use quernel_benches::{Dense, Job, Outcome};

/// Smaller inputs may stay in cache from call to call.
const UNCACHED_BYTES: usize = 60_000_000;
/// Enough independent sums to fill the multiply-add pipelines.
const CHAINS: usize = 12;
const STEPS: usize = 200_000;

pub fn time(job: &Job, inputs: &[Dense]) -> Outcome {
    let bytes: usize = inputs.iter().map(|input| input.data::<u8>().len()).sum();
    let mut seconds = 0.0;
    if bytes >= UNCACHED_BYTES {
        // Some memory systems are faster with several streams to a core.
        let ways = [read::<1>, read::<2>, read::<4>];
        let times = ways.map(|read| on_every_core(job.budget, |core, n| read(inputs, core, n)));
        seconds = times.into_iter().fold(f64::INFINITY, f64::min);
    }
    if job.multiply_adds > 0 {
        let done = AtomicU64::new(0);
        let time = on_every_core(job.budget, |_, cores| {
            done.store(
                cores as u64 * dispatch!(Level::new(), simd => multiply_add(simd)),
                Ordering::Relaxed,
            );
        });
        let width = if inputs[0].dtype == "float32" { 1 } else { 2 };
        seconds = seconds.max(time * (job.multiply_adds * width) as f64 / done.into_inner() as f64);
    }
    if seconds > 0.0 { job.reply(seconds, "", &[]) } else { job.skip() }
}

/// The median time of `work(core, cores)` on all cores at once, without the time to wake them.
fn on_every_core(budget: f64, work: impl Fn(usize, usize) + Sync) -> f64 {
    let (begin, barrier) = (Instant::now(), Barrier::new(rayon::current_num_threads()));
    let mut times = Vec::new();
    while times.len() < 5 || begin.elapsed().as_secs_f64() < budget {
        let each = rayon::broadcast(|thread| {
            barrier.wait();
            let start = Instant::now();
            work(thread.index(), thread.num_threads());
            start.elapsed().as_secs_f64()
        });
        // A faster core would take over some of a slower one's work.
        times.push(each.len() as f64 / each.iter().map(|time| time.recip()).sum::<f64>());
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn read<const STREAMS: usize>(inputs: &[Dense], core: usize, cores: usize) {
    for input in inputs {
        let (_, lines, _) = bytemuck::pod_align_to::<u8, Line>(input.data());
        let len = lines.len() / (cores * STREAMS);
        let streams: [_; STREAMS] =
            std::array::from_fn(|k| &lines[(core * STREAMS + k) * len..][..len]);
        dispatch!(Level::new(), simd => {
            let mut sum = fearless_simd::u8x64::splat(simd, 0);
            for i in 0..len {
                for stream in streams {
                    sum ^= fearless_simd::u8x64::from_slice(simd, &stream[i].0);
                }
            }
            black_box(sum);
        });
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Does f32 multiply-adds in registers, and says how many.
#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> u64 {
    let (factor, term) = black_box((S::f32s::splat(simd, 0.5), S::f32s::splat(simd, 1.0)));
    let mut sums = black_box([term; CHAINS]);
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, term);
        }
    }
    black_box(sums);
    (STEPS * CHAINS * term.as_slice().len()) as u64
}
