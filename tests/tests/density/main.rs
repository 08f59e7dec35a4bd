//! Density estimates against a plain log-sum-exp.

mod hard_cases;
mod properties;
mod samples;

use quernel_tests::density::cases;
