use crate::clouds::{Cloud, Order};
use quernel::Device;
use quernel_kernels::distance::{self, Distance, Metric, Points, Search};
use quernel_kernels::simd::Float;
use quernel_kernels::{Element, Layout, View};
use quernel_tests::distances::Spec;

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
fn laid_out<T: Float>(cloud: &Cloud) -> (Vec<T>, Layout) {
    let (len, width) = (cloud.len as isize, cloud.width as isize);
    let strides = match cloud.order {
        Order::Rows => [width, 1],
        Order::Columns => [1, len],
        Order::Padded => [width + 3, 1],
        Order::Backwards => [-2 * width, -2],
    };
    let layout = Layout::from_strides(&[cloud.len, cloud.width], &strides).unwrap();
    let mut data = vec![T::nan(); layout.span().end];
    layout.offsets().zip(&cloud.values).for_each(|(at, value)| data[at] = value.cast());
    (data, layout)
}
fn pts<T: Float>(a: &(Vec<T>, Layout)) -> Points<'_, T> {
    Points::of_view("x", View { data: &a.0, layout: &a.1 }).unwrap()
}
macro_rules! both {
    ($c:expr, $T:ident => $b:expr) => {
        if $c.single {
            type $T = f32;
            $b
        } else {
            type $T = f64;
            $b
        }
    };
}
fn wide<T: Float>(v: Vec<T>) -> Vec<f64> {
    v.into_iter().map(|v| v.cast()).collect()
}
pub fn cdist(device: &Device, x: &Cloud, y: &Cloud, spec: &Spec) -> Vec<f64> {
    both!(x, T => { let (a, b) = (laid_out::<T>(x), laid_out::<T>(y)); let mut out = vec![-7.0; x.len * y.len];
      device.direct(|cx| distance::cdist(cx, pts(&a), pts(if std::ptr::eq(x, y) {&a} else {&b}), &distance(spec), &mut out)).unwrap(); wide(out) })
}
pub fn pdist(device: &Device, x: &Cloud, spec: &Spec) -> Vec<f64> {
    both!(x, T => { let a = laid_out::<T>(x); let mut out = vec![-7.0; x.len * x.len.saturating_sub(1) / 2];
      device.direct(|cx| distance::pdist(cx, pts(&a), &distance(spec), &mut out)).unwrap(); wide(out) })
}
pub type Found = Vec<Vec<(f64, usize)>>;
pub fn knn(
    device: &Device,
    x: Option<&Cloud>,
    data: &Cloud,
    k: usize,
    spec: &Spec,
    indexed: bool,
) -> Found {
    both!(data, T => { let (a, b) = (x.map(laid_out::<T>), laid_out::<T>(data)); let m = x.unwrap_or(data).len; let (mut d, mut i) = (vec![-7.0; m * k], vec![-1; m * k]);
      device.direct(|cx| Search::new(cx, pts(&b), &distance(spec), (!indexed).then_some(m))?.knn(cx, (a.as_ref().map(pts), pts(&b)), k, (&mut d, &mut i))).unwrap();
      let d = wide(d); (0..m).map(|q| (q * k..q * k + k).map(|at| (d[at], i[at] as usize)).collect()).collect() })
}
pub fn radius(
    device: &Device,
    x: Option<&Cloud>,
    data: &Cloud,
    r: f64,
    spec: &Spec,
    indexed: bool,
) -> Found {
    both!(data, T => { let (a, b) = (x.map(laid_out::<T>), laid_out::<T>(data)); let m = x.unwrap_or(data).len;
      let found = device.direct(|cx| Search::new(cx, pts(&b), &distance(spec), (!indexed).then_some(m))?.radius(cx, (a.as_ref().map(pts), pts(&b)), r)).unwrap();
      let (mut p, mut d, mut i) = (vec![-1; m + 1], vec![-7.0; found.count()], vec![-1; found.count()]);
      device.direct(|cx| found.write(cx, &mut p, &mut i, &mut d)).unwrap();
      let d = wide(d); (0..m).map(|q| (p[q] as usize..p[q + 1] as usize).map(|at| (d[at], i[at] as usize)).collect()).collect() })
}
