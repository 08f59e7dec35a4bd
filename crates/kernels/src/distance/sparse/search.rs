//! Exact nearest-neighbour and radius search where the queries or the data are sparse.

use quernel_queue::{Cx, Result};

use super::engine::{Engine, Plan};
use super::hunt::Hunt;
use super::matrix::needs_dense;
use super::prefixes::Prefixes;
use super::rows::{Canonical, Filled, Rows};
use crate::Element;
use crate::distance::search::answers;
use crate::distance::search::gauge::Gauge;
use crate::distance::search::seeker::Goal;
use crate::distance::{self, Distance, Matches, Measurable, Metric};

/// The fewest queries that pay for an inverted index: for a radius, and for nearest rows.
const WORTH_INDEXING: [usize; 2] = [2048, 16384];

/// The queries, or `None` for each row of the data among the others, and the data.
pub type Sides<'a, T> = (Option<Rows<'a, T>>, Rows<'a, T>);

/// What a search knows about its data. Every call must be given that same data.
pub struct Search<T>(Route<T>);

enum Route<T> {
    Sparse(Box<Arranged>),
    Dense(Option<Filled>, Box<distance::Search<T>>),
}

struct Arranged {
    copy: Option<Canonical>,
    plan: Plan,
    prefixes: Option<Prefixes>,
}

impl<T: Measurable> Search<T> {
    /// Readies `data` for one call, given its number of queries and any radius, or else for many.
    ///
    /// `distance` has passed [`Distance::check`].
    pub fn new(
        cx: &Cx<'_>,
        data: Rows<'_, T>,
        distance: &Distance,
        call: Option<(usize, Option<f64>)>,
    ) -> Result<Self> {
        if needs_dense(distance) {
            let copy = data.filled(cx)?;
            let search = T::search(cx, data.points(&copy)?, distance, call.map(|call| call.0))?;
            return Ok(Self(Route::Dense(copy, Box::new(search))));
        }
        let copy = data.canonical(cx)?;
        let plan = Plan::new::<T>(cx, distance, &[data.side(cx, &copy)?])?;
        let reach = match call {
            _ if distance.metric() != Some(Metric::Cosine) => None,
            Some((queries, Some(radius))) => {
                (queries >= WORTH_INDEXING[0] && radius < 1.0).then_some(radius)
            }
            Some((queries, None)) => (queries >= WORTH_INDEXING[1]).then_some(1.0),
            None => Some(1.0),
        };
        let prefixes = match (&copy, &plan.catalog, reach) {
            (Some(copy), Some(catalog), Some(reach)) => {
                Some(Prefixes::new(cx, (&plan.columns, catalog), copy, reach)?)
            }
            _ => None,
        };
        Ok(Self(Route::Sparse(Box::new(Arranged { copy, plan, prefixes }))))
    }

    /// The distances and indices of each query's `k` nearest rows. There must be that many.
    pub fn knn(
        &self,
        cx: &Cx<'_>,
        sides: Sides<'_, T>,
        k: usize,
        out: (&mut [T], &mut [i64]),
    ) -> Result<()> {
        match &self.0 {
            Route::Dense(copy, search) => {
                densely(cx, sides, copy, |sides| T::knn(cx, search, sides, k, out))
            }
            Route::Sparse(data) => data.hunt(cx, sides, Goal::Nearest(k), |hunt| {
                if out.1.is_empty() { Ok(()) } else { answers::nearest(hunt, k, out.0, out.1) }
            }),
        }
    }

    /// The rows within `r` of each query.
    pub fn radius(&self, cx: &Cx<'_>, sides: Sides<'_, T>, r: f64) -> Result<Matches<T>> {
        match &self.0 {
            Route::Dense(copy, search) => {
                densely(cx, sides, copy, |sides| T::radius(cx, search, sides, r))
            }
            Route::Sparse(data) => {
                data.hunt(cx, sides, Goal::Within(r.cast::<T>().cast()), |hunt| Matches::find(hunt))
            }
        }
    }
}

fn densely<T: Measurable, R>(
    cx: &Cx<'_>,
    (x, data): Sides<'_, T>,
    copy: &Option<Filled>,
    answer: impl FnOnce(distance::Sides<'_, T>) -> Result<R>,
) -> Result<R> {
    let queries = x.map(|x| x.filled(cx)).transpose()?.flatten();
    answer((x.as_ref().map(|x| x.points(&queries)).transpose()?, data.points(copy)?))
}

impl Arranged {
    fn hunt<T: Measurable, R>(
        &self,
        cx: &Cx<'_>,
        (x, data): Sides<'_, T>,
        goal: Goal,
        answer: impl FnOnce(&Hunt<'_>) -> Result<R>,
    ) -> Result<R> {
        let (y, copy) =
            (data.side(cx, &self.copy)?, x.map(|x| x.canonical(cx)).transpose()?.flatten());
        let engine =
            Engine::new(cx, &self.plan, x.as_ref().map_or(Ok(y), |x| x.side(cx, &copy))?, y);
        let formula = &self.plan.columns.formula;
        let largest_first = formula.metric == Metric::InnerProduct && goal.count().is_some();
        answer(&Hunt {
            prefixes: self.prefixes.as_ref().filter(|_| engine.catalog.is_some()),
            engine,
            goal,
            gauge: Gauge {
                never_negative: formula.is_never_negative(),
                rising: true,
                ..Gauge::default()
            },
            sign: if largest_first { -1.0 } else { 1.0 },
            single: size_of::<T>() == 4,
            leave_one_out: x.is_none(),
        })
    }
}
