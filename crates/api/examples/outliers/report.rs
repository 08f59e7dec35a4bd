//! Prints what the pipeline found.

use std::io::Write;

use quernel::{Array, Result, s};

use crate::pipeline::Findings;

const BINS: usize = 12;
const LONGEST_BAR: f64 = 50.0;

pub fn print(out: &mut impl Write, source: &str, table: &Array, findings: &Findings) -> Result<()> {
    let Findings { bandwidth, scores, outliers, commands } = findings;
    writeln!(
        out,
        "{source}: {} rows, {} columns, bandwidth {bandwidth:.3}",
        table.shape()[0],
        table.shape()[1]
    )?;

    writeln!(
        out,
        "\n{:>8} {:>12} {:>8} {:>9}  values",
        "row", "log density", "nearest", "distance"
    )?;
    for outlier in outliers {
        let (row, nearest, distance) = (outlier.row, outlier.nearest_row, outlier.distance);
        let values = table.slice(s![row as isize])?;
        writeln!(out, "{row:>8} {:>12.2} {nearest:>8} {distance:>9.2}  {values:.2}", scores[row])?;
    }

    writeln!(out, "\nRows by log density (bars on a log scale)")?;
    let low = scores.iter().copied().fold(f64::INFINITY, f64::min);
    let width = (scores.iter().copied().fold(low, f64::max) - low) / BINS as f64;
    let mut counts = [0usize; BINS];
    scores.iter().for_each(|score| counts[(((score - low) / width) as usize).min(BINS - 1)] += 1);
    let bins = if width > 0.0 { BINS } else { 1 };
    for (bin, &count) in counts[..bins].iter().enumerate() {
        let bar = "#"
            .repeat((LONGEST_BAR * (count as f64).ln_1p() / (scores.len() as f64).ln_1p()).ceil()
                as usize);
        let from = low + bin as f64 * width;
        writeln!(out, "{from:>10.2} to {:>9.2} {count:>8} {bar}", from + width)?;
    }

    writeln!(out, "\nOn {}", table.queue().device())?;
    for (name, times) in commands.iter().filter_map(|(name, event)| Some((name, event.times()?))) {
        writeln!(out, "{name:>14} {:>10.3} ms", (times.end - times.start).as_secs_f64() * 1e3)?;
    }
    Ok(())
}
