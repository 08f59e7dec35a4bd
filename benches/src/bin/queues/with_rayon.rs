//! The cases on rayon's global pool.

use std::sync::mpsc;

use rayon::prelude::*;

use crate::{BATCH_ITEMS, COMMANDS, grind, loop_len, per_command, spaced, urgent_quantile};

pub fn time(case: &str) -> Option<f64> {
    Some(match case {
        "run" => per_command(1, || rayon::scope(|scope| scope.spawn(|_| ()))),
        "independent" => per_command(COMMANDS, || {
            rayon::scope(|scope| (0..COMMANDS).for_each(|_| scope.spawn(|_| ())))
        }),
        "cold-submit" => spaced(0.5, || rayon::spawn(|| ())),
        "cold-wait" => spaced(0.5, request),
        _ => match loop_len(case) {
            Some(len) => multiply_add(len),
            None => urgent(urgent_quantile(case)?),
        },
    })
}

fn request() {
    let (done, result) = mpsc::sync_channel(1);
    rayon::spawn(move || done.send(()).expect("the caller is waiting"));
    result.recv().expect("the job runs");
}

fn multiply_add(len: usize) -> f64 {
    let (x, mut y) = (vec![1f32; len], vec![1f32; len]);
    per_command(1, || y.par_iter_mut().zip(&x).for_each(|(y, x)| *y += 0.5 * x))
}

/// Rayon has no priorities, so the long loop comes in passes, between which a request gets its turn.
fn urgent(quantile: f64) -> f64 {
    std::thread::spawn(|| {
        loop {
            (0..BATCH_ITEMS).into_par_iter().for_each(grind);
        }
    });
    spaced(quantile, request)
}
