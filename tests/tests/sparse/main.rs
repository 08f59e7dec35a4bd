//! The Matrix type, and distances and searches on sparse rows.

#[allow(dead_code, reason = "shared with the dense tests")]
#[path = "../distances/calls.rs"]
mod calls;
#[allow(dead_code, reason = "shared with the dense tests")]
#[path = "../distances/clouds.rs"]
mod clouds;
mod distances;
mod forms;
mod hard_cases;
mod interop;
mod matrix;
mod searches;

use quernel::{Error, Fault, Queue};

fn queue() -> &'static Queue {
    Queue::global().unwrap()
}

/// The kind of mistake that `result` reports, and its message.
fn refusal<T>(result: quernel::Result<T>) -> (Fault, String) {
    match result {
        Err(error @ Error::Argument { fault, .. }) => (fault, error.to_string()),
        Err(other) => panic!("not an argument error: {other}"),
        Ok(_) => panic!("accepted"),
    }
}
