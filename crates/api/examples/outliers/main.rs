//! Finds the most unusual rows of a table: `cargo run --release --example outliers [-- table.npy]`.
//!
//! With no argument it reads the red wines of the UCI Wine Quality data set: P. Cortez, A. Cerdeira,
//! F. Almeida, T. Matos and J. Reis, "Modeling wine preferences by data mining from physicochemical
//! properties", Decision Support Systems 47(4), 2009.

mod pipeline;
mod report;

use std::process::ExitCode;

use quernel::{Array, Device, Fault, Queue, Result};

fn run() -> Result<()> {
    let queue = Queue::builder(Device::global()?).profiling(true).build();
    let mut arguments = std::env::args_os().skip(1);
    let (source, table) = match (arguments.next(), arguments.next()) {
        (None, _) => {
            let wines = linfa_datasets::winequality().records;
            let table = Array::from_vec(&queue, wines.iter().copied().collect(), wines.shape())?;
            ("UCI Wine Quality, red (Cortez et al., 2009)".to_owned(), table)
        }
        (Some(path), None) => (path.display().to_string(), Array::read_npy(&queue, &path)?),
        _ => return Err(Fault::Value.of("usage", "outliers [table.npy]")),
    };
    let findings = pipeline::find_outliers(&table)?;
    report::print(&mut std::io::stdout().lock(), &source, &table, &findings)
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("outliers: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
