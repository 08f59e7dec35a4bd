//! Distances between sparse rows, in time that follows the stored entries and the output.
//!
//! Where both rows are zero a metric gains nothing, and where one is, it gains what the other row
//! alone decides. So a pair's sum is each row's own sum, corrected at the columns that they share.
//!
//! ```text
//! y --- Catalog: own sums, panels of frequent columns, postings of rare ones --+
//!                                                                              +--> Fold --> Finish
//! x --- Band: own sums, and each entry's place in the catalog -----------------+
//! ```
//!
//! A `Recipe` builds the folds and the finish from the dense metrics' steps. All sums are in
//! `f64`. The correction can cancel, so the finish marks the values that may have lost digits, and
//! those go to the careful formulas with the union of the two rows' entries.
//!
//! A pair's value depends on its rows and on the catalog, and not on the other queries. Searches
//! therefore rank by it directly, however many pairs tie.
//!
//! Where one side of a matrix has `few` rows, the commonest metrics skip all that for a `Lookup`.

mod band;
mod catalog;
mod chebyshev;
mod engine;
mod few;
mod finish;
mod fold;
mod hunt;
mod lookup;
mod matrix;
mod prefixes;
mod recipe;
mod rows;
mod search;
mod spread;
mod terms;
mod union;
mod vocabulary;

pub use matrix::{cdist, pdist};
pub use rows::{Entries, Rows};
pub use search::{Search, Sides};
