//! The public functions, called on [`Cloud`]s in their own types and layouts.

use super::Spec;
use quernel::{Array, DType, Device, Distance, Index, Layout, Metric, Queue};

use super::clouds::{Cloud, Order};

/// Each query's distances and indices.
pub type Found = Vec<Vec<(f64, usize)>>;

pub fn distance(spec: &Spec) -> Distance {
    let mut distance = Distance::from(spec.name.parse::<Metric>().unwrap());
    if let Some(p) = spec.p {
        distance = distance.p(p);
    }
    if let Some(w) = &spec.w {
        distance = distance.weights(&w[..]);
    }
    if let Some(v) = &spec.v {
        distance = distance.variances(&v[..]);
    }
    if let Some(vi) = &spec.vi {
        distance = distance.inverse_covariance(&vi[..]);
    }
    distance
}

/// The cloud in its order, with NaN in every gap.
fn array(queue: &Queue, cloud: &Cloud) -> Array {
    let (len, width) = (cloud.len as isize, cloud.width as isize);
    let strides = match cloud.order {
        Order::Rows => [width, 1],
        Order::Columns => [1, len],
        Order::Padded => [width + 3, 1],
        Order::Backwards => [-2 * width, -2],
    };
    let layout = Layout::from_strides(&[cloud.len, cloud.width], &strides).unwrap();
    let mut data = vec![f64::NAN; layout.span().end];
    layout.offsets().zip(&cloud.values).for_each(|(at, &value)| data[at] = value);
    let dtype = if cloud.single { DType::F32 } else { DType::F64 };
    let flat = quernel::astype(&data, dtype).on(queue).run().unwrap();
    Array::from_bytes(queue, flat.memory(), dtype, &layout).unwrap()
}

pub fn values(array: &Array) -> Vec<f64> {
    quernel::astype(array, DType::F64).run().unwrap().to_vec().unwrap()
}

/// Passing one cloud twice passes one array twice.
pub fn cdist(device: &Device, x: &Cloud, y: &Cloud, spec: &Spec) -> Vec<f64> {
    let queue = Queue::new(device);
    let first = array(&queue, x);
    let second = if std::ptr::eq(x, y) { first.clone() } else { array(&queue, y) };
    values(&quernel::cdist(&first, &second).metric(distance(spec)).run().unwrap())
}

pub fn pdist(device: &Device, x: &Cloud, spec: &Spec) -> Vec<f64> {
    values(&quernel::pdist(array(&Queue::new(device), x)).metric(distance(spec)).run().unwrap())
}

fn entries(distances: &Array, indices: &Array) -> Vec<(f64, usize)> {
    values(distances).into_iter().zip(values(indices).into_iter().map(|j| j as usize)).collect()
}

pub fn knn(
    device: &Device,
    x: Option<&Cloud>,
    data: &Cloud,
    k: usize,
    spec: &Spec,
    indexed: bool,
) -> Found {
    let (queue, metric) = (Queue::new(device), distance(spec));
    let (x, data) = (x.map(|x| array(&queue, x)), array(&queue, data));
    let index = indexed.then(|| Index::new(&queue, &data, metric.clone()).unwrap());
    let found = match (&index, &x) {
        (Some(index), Some(x)) => index.knn(x, k).run(),
        (Some(index), None) => index.knn_self(k).run(),
        (None, Some(x)) => quernel::knn(x, &data, k).metric(metric).run(),
        (None, None) => quernel::knn_self(&data, k).metric(metric).submit(),
    };
    let (distances, indices) = found.unwrap();
    entries(&distances, &indices).chunks(k).map(Vec::from).collect()
}

pub fn radius(
    device: &Device,
    x: Option<&Cloud>,
    data: &Cloud,
    r: f64,
    spec: &Spec,
    indexed: bool,
) -> Found {
    let (queue, metric) = (Queue::new(device), distance(spec));
    let (x, data) = (x.map(|x| array(&queue, x)), array(&queue, data));
    let index = indexed.then(|| Index::new(&queue, &data, metric.clone()).unwrap());
    let found = match (&index, &x) {
        (Some(index), Some(x)) => index.radius(x, r).run(),
        (Some(index), None) => index.radius_self(r).run(),
        (None, Some(x)) => quernel::radius(x, &data, r).metric(metric).run(),
        (None, None) => quernel::radius_self(&data, r).metric(metric).submit(),
    };
    let (indptr, indices, distances) = found.unwrap();
    let entries = entries(&distances, &indices);
    values(&indptr)
        .windows(2)
        .map(|ends| entries[ends[0] as usize..ends[1] as usize].to_vec())
        .collect()
}
