//! The box that an estimate is folded into.

use quernel_queue::{Cx, Fault, Result};

use super::Points;

/// Each axis's least and greatest coordinate, which may be infinite.
#[derive(Clone)]
pub(super) struct Bounds(pub Vec<[f64; 2]>);

impl Bounds {
    /// The walls, from one pair for each axis or one for all, unless none is finite.
    pub fn new(pairs: &[[f64; 2]], width: usize) -> Option<Self> {
        let has_wall = pairs.as_flattened().iter().any(|wall| wall.is_finite());
        has_wall.then(|| Self(pairs.iter().copied().cycle().take(width).collect()))
    }

    pub fn check(pairs: &[[f64; 2]], width: usize) -> Result<()> {
        if pairs.len() != 1 && pairs.len() != width {
            let cause = format!("has {} pairs, but the data has {width} dimensions", pairs.len());
            return Err(Fault::Shape.of("bounds", cause));
        }
        match pairs.iter().find(|[low, high]| low >= high || low.is_nan() || high.is_nan()) {
            Some(pair) => Err(Fault::Value.of(
                "bounds",
                format!("each low must be less than its high, but one pair is {pair:?}"),
            )),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn excludes(&self, point: &[f64]) -> bool {
        point.iter().zip(&self.0).any(|(value, [low, high])| value < low || value > high)
    }

    /// Refuses data outside the box. Single-precision data is held to the walls as rounded likewise.
    pub fn check_data(&self, cx: &Cx<'_>, data: &Points<'_>) -> Result<()> {
        let walls = self.widened_for(data);
        data.for_chunks(cx, &mut |first, rows| match rows
            .chunks_exact(data.width())
            .position(|row| walls.excludes(row))
        {
            Some(at) => {
                Err(Fault::Value.of("data", format!("row {} lies outside the bounds", first + at)))
            }
            None => Ok(()),
        })
    }

    /// The box that also holds its walls once they are rounded as `points` are.
    pub fn widened_for(&self, points: &Points<'_>) -> Self {
        let rounded =
            |wall: f64| if points.narrow.is_some() { f64::from(wall as f32) } else { wall };
        Self(
            self.0
                .iter()
                .map(|&[low, high]| [low.min(rounded(low)), high.max(rounded(high))])
                .collect(),
        )
    }

    /// Moves a point to its image in the box.
    pub fn fold(&self, point: &mut [f64]) {
        for (value, &[low, high]) in point
            .iter_mut()
            .zip(&self.0)
            .filter(|(value, [low, high])| **value < *low || **value > *high)
        {
            let (wall, inward) = if *value < low { (low, 1.0) } else { (high, -1.0) };
            let (length, beyond) = (high - low, (*value - wall).abs() % (2.0 * (high - low)));
            *value = (wall + inward * if beyond > length { 2.0 * length - beyond } else { beyond })
                .clamp(low, high);
        }
    }
}
