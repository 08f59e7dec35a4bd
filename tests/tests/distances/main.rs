//! Distances and searches against their references, and the vector functions under them.

mod custom;
mod errors;
mod hard_cases;
mod math;
mod matrices;
mod searches;

use quernel_tests::distances::{calls, clouds};
