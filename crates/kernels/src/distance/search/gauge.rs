//! What a key says about a distance.

use crate::distance::plan::Slack;

/// What rounding a quantised key to `f32` can change it by.
const KEY_ROUNDING: f64 = 512.0;

/// How a distance follows from the exact key of two quantised rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Curve {
    /// `scale key + offset`, where the key may be off by the error.
    Line,
    /// `scale length`, where the length, `sqrt(key + offset)`, may be off by the error.
    Length,
    /// `scale length²`.
    Square,
}

/// How the keys of one quantised query bound its distances.
#[derive(Clone, Copy)]
pub(crate) struct Quantised {
    pub(crate) curve: Curve,
    pub(crate) scale: f64,
    pub(crate) offset: f64,
    pub(crate) error: f64,
}

/// What one query's keys mean.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gauge {
    /// Without any, the key is the distance.
    pub(crate) slack: Option<Slack>,
    pub(crate) quantised: Option<Quantised>,
    /// If the keys are squares of distances, the largest that is sure not to have overflowed.
    pub(crate) squares: Option<f64>,
    /// Whether no distance is under 0.
    pub(crate) never_negative: bool,
    /// Whether the rows come in rising order, so that later ones lose ties.
    pub(crate) rising: bool,
}

impl Gauge {
    #[inline]
    fn widen(&self, value: f64) -> f64 {
        match self.slack {
            Some(Slack { relative, root, absolute }) if value.is_finite() => {
                let curved = if root > 0.0 { root * apart_sqrt(value.abs()) } else { 0.0 };
                value + value.abs() * relative + curved + absolute
            }
            _ => value,
        }
    }

    /// Whether a key is infinite only if its distance is.
    #[inline]
    pub(super) fn keeps_range(&self) -> bool {
        self.quantised.is_none() && self.squares.is_none()
    }

    /// The largest distance that a pair with this key can have.
    #[inline]
    pub(super) fn most(&self, key: f64) -> f64 {
        if self.squares.is_some() {
            return self.widen(self.widen(key).sqrt());
        }
        self.widen(self.quantised.map_or(key, |Quantised { curve, scale, offset, error }| {
            let length = || (key + offset + KEY_ROUNDING).max(0.0).sqrt() + error;
            match curve {
                Curve::Line => scale * (key + KEY_ROUNDING + error) + offset,
                Curve::Length => scale * length(),
                Curve::Square => scale * length().powi(2),
            }
        }))
    }

    /// The largest key that a pair within this distance can have.
    #[inline]
    pub(super) fn reach(&self, distance: f64) -> f64 {
        let distance = self.widen(distance);
        if let Some(largest) = self.squares {
            let key = self.widen(distance * distance.abs());
            return if key > largest { f64::INFINITY } else { key };
        }
        self.quantised.map_or(distance, |Quantised { curve, scale, offset, error }| {
            let of_length = |length: f64| (length + error).powi(2) - offset;
            let key = match curve {
                Curve::Line => (distance - offset) / scale + error,
                Curve::Length => of_length(distance.max(0.0) / scale),
                Curve::Square => of_length((distance.max(0.0) / scale).sqrt()),
            };
            key + KEY_ROUNDING
        })
    }
}

/// Apart, so that the compiler does not take the root where it is not wanted.
#[inline(never)]
fn apart_sqrt(value: f64) -> f64 {
    std::hint::black_box(value.sqrt())
}
