//! Distances and searches against their references, and the vector functions under them.

mod calls;
mod clouds;
mod custom;
mod errors;
mod hard_cases;
mod math;
mod matrices;
mod searches;
