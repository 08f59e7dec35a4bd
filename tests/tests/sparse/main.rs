//! The Matrix type, and distances and searches on sparse rows.

mod distances;
mod hard_cases;
mod interop;
mod matrix;
mod searches;

use quernel::{Error, Fault, Queue};
use quernel_tests::distances::{calls, clouds, forms};

fn queue() -> &'static Queue {
    Queue::global().unwrap()
}

/// The kind of mistake that `result` reports, and its message.
fn refusal<T>(result: quernel::Result<T>) -> (Fault, String) {
    match result {
        Err(ref error @ Error::Argument(ref refusal)) => (refusal.fault, error.to_string()),
        Err(other) => panic!("not an argument error: {other}"),
        Ok(_) => panic!("accepted"),
    }
}
