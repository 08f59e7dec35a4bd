//! A pipeline of built-in and user kernels, recorded once and replayed on frame after frame.
//!
//! `cargo run --release --example replayed_pipeline [-- DIRECTORY]`
//!
//! Given a directory, it writes `pipeline.dot` for Graphviz and `trace.json` for Perfetto there.

use std::path::PathBuf;

use quernel::combine::{Max, Sum};
use quernel::{Array, Device, Queue, Result, Trace, Usm};

const SAMPLES: usize = 200_000;

/// A sample this many standard deviations from the mean is a spike.
const THRESHOLD: f32 = 6.0;

/// What the pipeline finds in a frame.
struct Findings {
    spikes: Usm<u32>,
    peak: Usm<f32>,
}

/// Submits the pipeline. It needs no events: the buffers that each command names give the order.
fn pipeline(queue: &Queue, frame: &Usm<f32>) -> Result<Findings> {
    let samples = Array::from_usm(queue, frame, &[SAMPLES])?;
    let mean = quernel::mean(&samples).submit()?.usm::<f32>()?;
    let variance = quernel::var(&samples).submit()?.usm::<f32>()?;

    let scores = queue.zeros::<f32>(SAMPLES)?;
    let access = (frame.read().each(), mean.read(), variance.read(), scores.overwrite());
    queue.named("score").parallel_for(SAMPLES, access, |_, (sample, mean, variance, score)| {
        *score = (sample - mean[0]).abs() / variance[0].sqrt();
    })?;

    let (spikes, peak) = (queue.zeros(1)?, queue.zeros(1)?);
    let each = || scores.read().each();
    queue
        .named("count spikes")
        .reduce(SAMPLES, each(), &spikes, Sum, |_, &z| u32::from(z > THRESHOLD))?;
    queue.named("find peak").reduce(SAMPLES, each(), &peak, Max, |_, &z| z)?;
    Ok(Findings { spikes, peak })
}

fn main() -> Result<()> {
    let trace = Trace::new();
    let queue = Queue::builder(Device::global()?).trace(&trace).build();
    let frame = queue.zeros::<f32>(SAMPLES)?;
    let (graph, findings) = queue.record(|queue| pipeline(queue, &frame))?;

    for planted in 0..4 {
        // New data goes into the recorded buffer, and the replay waits for it by itself.
        queue.named("acquire").host_task(frame.overwrite(), move |_, frame| {
            frame.iter_mut().enumerate().for_each(|(i, sample)| *sample = (i % 100) as f32);
            frame.iter_mut().step_by(1_000).take(planted).for_each(|sample| *sample = 500.0);
            Ok(())
        })?;
        queue.replay(&graph)?;
        let (spikes, peak) = (findings.spikes.host_read()?[0], findings.peak.host_read()?[0]);
        println!("frame {planted}: {spikes} spikes, peak at {peak:.1} standard deviations");
        assert_eq!(spikes as usize, planted);
    }

    if let Some(directory) =
        std::env::args_os().nth(1).map(PathBuf::from).filter(|path| path.is_dir())
    {
        std::fs::write(directory.join("pipeline.dot"), graph.to_dot())?;
        std::fs::write(directory.join("trace.json"), trace.to_chrome_json())?;
        println!("wrote pipeline.dot and trace.json in {}", directory.display());
    }
    Ok(())
}
