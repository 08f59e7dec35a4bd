//! Arrays, their views and conversions, and the road from a call to an event.

mod calls;
mod creation;
mod growth;
mod interop;
mod views;

use quernel::{Array, Queue};

fn queue() -> &'static Queue {
    Queue::global().unwrap()
}

/// 0, 1, 2, ... under `shape`.
fn counting(shape: &[usize]) -> Array {
    Array::from_vec(queue(), (0..shape.iter().product::<usize>() as i64).collect(), shape).unwrap()
}

/// The name and kind of the mistake that `result` reports.
fn blame<T>(result: quernel::Result<T>) -> (&'static str, quernel::Fault) {
    match result {
        Err(quernel::Error::Argument(refusal)) => (refusal.name, refusal.fault),
        Err(other) => panic!("not an argument error: {other}"),
        Ok(_) => panic!("accepted"),
    }
}
