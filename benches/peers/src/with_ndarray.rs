//! ndarray and ndarray-stats, with rayon over rows where the job has independent rows.

use ndarray::{Array, Array1, Array2, ArrayView1, ArrayView2, Axis, Dimension, RemoveAxis, Zip};
use ndarray_stats::interpolate::Midpoint;
use ndarray_stats::{CorrelationExt, DeviationExt, QuantileExt};
use noisy_float::types::n64;
use noisy_float::{NoisyFloat, checkers::NumChecker};
use num_traits::Float;

use crate::{Arguments, Call, Real, metric};

pub fn call<'a, T: Real>(arguments: &Arguments<'a, T>) -> Option<Call<'a, T>> {
    let (x, zero) = (arguments.inputs[0].clone(), T::zero());
    Some(match (arguments.job.function.as_str(), arguments.axis()?) {
        ("mean", None) => Box::new(move || vec![x.mean().unwrap()]),
        ("mean", Some(axis)) => Box::new(move || flat(x.mean_axis(axis).unwrap())),
        ("var", None) => Box::new(move || vec![x.var(zero)]),
        ("var", Some(axis)) => Box::new(move || flat(x.var_axis(axis, zero))),
        ("max", None) => Box::new(move || vec![*x.max().unwrap()]),
        ("max", Some(axis)) => {
            Box::new(move || flat(Zip::from(x.lanes(axis)).par_map_collect(|x| *x.max().unwrap())))
        }
        ("median", None) => Box::new(move || medians(x.flatten().mapv(NoisyFloat::new), Axis(0))),
        ("median", Some(axis)) => Box::new(move || medians(x.mapv(NoisyFloat::new), axis)),
        ("cov", _) => {
            let x = arguments.variables()?;
            Box::new(move || flat(x.cov(T::one()).unwrap()))
        }
        ("cdist", _) => cdist(arguments.matrix(0)?, arguments.matrix(1)?, metric(arguments.job))?,
        ("kde", _) => {
            let (x, data) = (arguments.matrix(0)?, arguments.matrix(1)?);
            let (normaliser, scale) = arguments.gaussian()?;
            Box::new(move || kde(x, data, scale).mapv(|sum| sum * normaliser).to_vec())
        }
        _ => return None,
    })
}

fn flat<T: Clone, D: Dimension>(array: Array<T, D>) -> Vec<T> {
    match array.is_standard_layout() {
        true => array.into_raw_vec_and_offset().0,
        false => array.into_iter().collect(),
    }
}

fn medians<T: Real, D: RemoveAxis>(
    mut x: Array<NoisyFloat<T, NumChecker>, D>,
    axis: Axis,
) -> Vec<T> {
    let medians = x.quantile_axis_mut(axis, n64(0.5), &Midpoint).unwrap();
    medians.iter().map(|median| median.raw()).collect()
}

fn cdist<'a, T: Real>(
    x: ArrayView2<'a, T>,
    y: ArrayView2<'a, T>,
    metric: &str,
) -> Option<Call<'a, T>> {
    let distance: fn(ArrayView1<T>, ArrayView1<T>) -> T = match metric {
        "euclidean" => |a, b| Float::sqrt(a.sq_l2_dist(&b).unwrap()),
        "cityblock" => |a, b| a.l1_dist(&b).unwrap(),
        "chebyshev" => |a, b| a.linf_dist(&b).unwrap(),
        "hamming" => |a, b| T::of(a.count_neq(&b).unwrap() as f64 / a.len() as f64),
        _ => return None,
    };
    Some(Box::new(move || {
        let mut out = Array2::zeros((x.nrows(), y.nrows()));
        Zip::indexed(&mut out).par_for_each(|(i, j), out| *out = distance(x.row(i), y.row(j)));
        flat(out)
    }))
}

fn kde<T: Real>(x: ArrayView2<T>, data: ArrayView2<T>, scale: T) -> Array1<T> {
    let by_coordinate = data.t().as_standard_layout().into_owned();
    Zip::from(x.rows()).par_map_collect(|query| {
        let mut squares = Array1::<T>::zeros(data.nrows());
        for (&centre, coordinates) in query.iter().zip(by_coordinate.rows()) {
            squares.zip_mut_with(&coordinates, |sum, &at| *sum += (at - centre) * (at - centre));
        }
        squares.mapv_into(|square| Float::exp(-square * scale)).sum()
    })
}
