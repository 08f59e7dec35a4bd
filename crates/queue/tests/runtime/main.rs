//! The runtime's guarantees, each on devices of 1, 2 and 8 workers.
//!
//! Order is proved with gates that the test opens, never with sleeps.

mod cancellation;
mod deadlock;
mod devices;
mod events;
mod failure;
mod graphs;
mod groups;
mod loops;
mod memory;
mod model;
mod order;
mod priorities;
mod queues;
mod ranges;
mod scopes;
mod support;
mod traces;
