//! Moments of the blocks that the fast loops cannot vouch for.

use super::{Counting, Moments, non_finite_sum};
use crate::reduce::engine::Run;
use crate::reduce::extended::{Extended, power_of_two};

/// Values whose largest is beyond `2^FAR`, or within `2^-FAR`, are brought back towards 1.
const FAR: i32 = 320;

/// The weight, or NaN if it is negative or infinite.
fn checked(weight: f64) -> f64 {
    if (0.0..f64::INFINITY).contains(&weight) { weight } else { f64::NAN }
}

/// The moments, if a value that counts is not finite.
#[inline]
pub fn unbounded(
    values: impl ExactSizeIterator<Item = f64> + Clone,
    weights: &[f64],
    counting: Counting,
) -> Option<Moments> {
    let counted = values.clone().filter(|value| counting != Counting::SkipNan || !value.is_nan());
    let mean = non_finite_sum(counted.clone())?;
    let weight = match counting {
        Counting::Every => values.len() as f64,
        Counting::SkipNan => counted.count() as f64,
        Counting::Weighted => {
            weights.iter().map(|&weight| checked(weight)).sum::<f64>().clamp(0.0, f64::MAX)
        }
    };
    Some(Moments { weight: weight.into(), mean: mean.into(), squares: f64::NAN.into() })
}

/// The moments of finite values so large or so small that `fast` needs them scaled, if they are.
pub fn rescaled(values: &[f64], fast: &dyn Fn(Run<'_>) -> Moments) -> Option<Moments> {
    let largest = values
        .iter()
        .fold(0.0, |largest: f64, value| if value.abs() > largest { value.abs() } else { largest });
    let exponent = (largest.to_bits() >> 52) as i32 - 1023;
    if largest == 0.0 || exponent.abs() <= FAR {
        return None;
    }
    let shift = -exponent.clamp(-1000, 1000);
    let scaled: Vec<f64> = values.iter().map(|value| value * power_of_two(shift)).collect();
    let Moments { weight, mean, squares } = fast(Run::of(bytemuck::cast_slice(&scaled)));
    Some(Moments { weight, mean: mean.scaled(-shift), squares: squares.scaled(-2 * shift) })
}

/// The moments of finite values and weights of any magnitude.
pub fn one_by_one(values: &mut dyn Iterator<Item = Extended>, weights: &[f64]) -> Moments {
    let mut total = Moments::default();
    for (mean, &weight) in values.zip(weights.iter().chain(std::iter::repeat(&1.0))) {
        total.merge(&Moments { weight: checked(weight).into(), mean, ..Moments::default() });
    }
    total
}
