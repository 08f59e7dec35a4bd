//! Random variables and weights, and the checks of their matrices.

use proptest::prelude::*;
use quernel::{Array, Complex, DType, Device, Fault, Queue, Slice, corrcoef, cov};

use super::Variable;
use crate::covariance as reference;
use crate::exact::Exact;

/// Observations with any offset and scale: smooth, two-valued, constant, or with one outlier.
fn variable(len: usize) -> impl Strategy<Value = Vec<f64>> {
    let scales = prop::sample::select(vec![1.0, 1.0, 1e-4, 1e30, 1e150, 1e-160, 1e290, 1e-300]);
    let offsets = prop::sample::select(vec![0.0, 3.0, -1e9, 1e15]);
    (prop::collection::vec(-1.0..1.0_f64, len), scales, offsets, 0..7).prop_map(
        |(values, scale, offset, form)| {
            let shaped = |(at, value): (usize, f64)| match form {
                0 => value.signum(),
                1 => 0.1,
                2 if at == 0 => 1e6,
                _ => value,
            };
            values.into_iter().enumerate().map(|each| (shaped(each) + offset) * scale).collect()
        },
    )
}

#[derive(Clone, Debug)]
pub struct Case {
    /// Each variable's real parts and imaginary parts.
    rows: Vec<[Vec<f64>; 2]>,
    pub dtype: DType,
    pub fweights: Option<Vec<f64>>,
    pub aweights: Option<Vec<f64>>,
    pub ddof: i32,
    pub layout: u8,
}

pub fn case() -> impl Strategy<Value = Case> {
    let few = (1..7_usize, prop_oneof![4 => 1..36_usize, 1 => 480..560_usize]);
    prop_oneof![8 => few, 1 => (12..16_usize, 1..9_usize)].prop_flat_map(|(count, len)| {
        let rows = prop::collection::vec([variable(len), variable(len)], if len > 99 { 2 } else { count });
        let dtypes = prop_oneof![2 => Just(DType::F64), 1 => Just(DType::C128), 2 => prop::sample::select(DType::ALL)];
        let fweights = prop::option::weighted(0.3, prop::collection::vec((0..4).prop_map(f64::from), len));
        let trust = prop_oneof![4 => 0.0..1.0_f64, 1 => Just(0.0), 1 => Just(1e-12), 1 => Just(1e9)];
        let aweights = (prop::collection::vec(trust, len), prop::sample::select(vec![1.0, 1e200, 1e-200]))
            .prop_map(|(weights, unit)| weights.into_iter().map(|weight| weight * unit).collect());
        (rows, dtypes, fweights, prop::option::weighted(0.3, aweights), -1..2_i32, 0..4_u8)
            .prop_map(|(rows, dtype, fweights, aweights, ddof, layout)| Case { rows, dtype, fweights, aweights, ddof, layout })
    })
}

impl Case {
    pub fn observations(&self) -> usize {
        self.rows[0][0].len()
    }

    /// The input, with a row for each variable, in one of several layouts.
    pub fn array(&self, queue: &Queue) -> Array {
        let limit = match self.dtype.real() {
            DType::F16 => 6e4,
            DType::F32 => 3e38,
            _ => f64::MAX,
        };
        let pair = |[re, im]: &[Vec<f64>; 2], k: usize| {
            Complex::new(re[k].clamp(-limit, limit), im[k].clamp(-limit, limit))
        };
        let values =
            self.rows.iter().flat_map(|row| (0..self.observations()).map(move |k| pair(row, k)));
        let shape = [self.rows.len(), self.observations()];
        let array = match self.dtype.is_complex() {
            true => Array::from_vec(queue, values.collect(), &shape),
            false => Array::from_vec(queue, values.map(|z| z.re).collect(), &shape),
        };
        let array = array.unwrap().astype(self.dtype).unwrap();
        let backwards = [Slice::step(-1); 2];
        match self.layout {
            0 => array.transpose().copy().unwrap().transpose(),
            1 => array.slice(&backwards).unwrap().copy().unwrap().slice(&backwards).unwrap(),
            _ => array,
        }
    }

    /// The exact matrix, and whether the weights sum to zero.
    pub fn want(&self, array: &Array, ddof: i32) -> (Option<Vec<Variable>>, bool) {
        let real = |value: Exact| [value, Exact::default()];
        let values: Variable = match self.dtype {
            DType::I64 => {
                array.to_vec::<i64>().unwrap().into_iter().map(|value| real(value.into())).collect()
            }
            DType::U64 => {
                array.to_vec::<u64>().unwrap().into_iter().map(|value| real(value.into())).collect()
            }
            _ => array
                .to_vec::<Complex<f64>>()
                .unwrap()
                .into_iter()
                .map(|z| [z.re.into(), z.im.into()])
                .collect(),
        };
        let variables: Vec<_> = values.chunks(self.observations()).map(<[_]>::to_vec).collect();
        let [f, a] = [&self.fweights, &self.aweights]
            .map(|given| given.clone().unwrap_or(vec![1.0; self.observations()]));
        (
            reference::cov(&variables, &f, &a, ddof.into()),
            f.iter().zip(&a).all(|(f, a)| f * a == 0.0),
        )
    }
}

fn complex(array: &Array) -> Vec<Complex<f64>> {
    match array.dtype().is_complex() {
        true => array.to_vec().unwrap(),
        false => array.to_vec::<f64>().unwrap().into_iter().map(Complex::from).collect(),
    }
}

pub fn check_cov(got: &Array, want: &Option<Vec<Variable>>) {
    let got = complex(got);
    let Some(want) = want else { return assert!(got.iter().all(|z| z.re.is_nan()), "{got:?}") };
    for (at, z) in got.iter().enumerate() {
        let (i, j) = (at / want.len(), at % want.len());
        let scale = (&want[i][i][0] * &want[j][j][0]).sqrt();
        for (part, value) in want[i][j].iter().zip([z.re, z.im]) {
            assert!(
                part.admits(value, 1e-13, &scale),
                "[{i}, {j}]: {value:e} for {:e}",
                part.to_f64()
            );
        }
        assert_eq!(*z, got[j * want.len() + i].conj());
    }
}

pub fn check_corrcoef(got: &Array, want: &[Variable]) {
    for (at, z) in complex(got).iter().enumerate() {
        let (i, j) = (at / want.len(), at % want.len());
        let scale = (&want[i][i][0] * &want[j][j][0]).sqrt();
        if scale.is_zero() {
            assert!(z.re.is_nan(), "[{i}, {j}]: {z} for a constant");
            continue;
        }
        assert!(i != j || z.re == 1.0);
        for (part, value) in want[i][j].iter().zip([z.re, z.im]) {
            assert!(
                (part / &scale).admits(value, 1e-13, &1.0.into()) && value.abs() <= 1.0,
                "[{i}, {j}]: {z}"
            );
        }
    }
}

/// Checks `cov` and `corrcoef` on each of `devices`, for an input that lives on `home`.
pub fn check(case: &Case, home: &Queue, devices: &[Device]) {
    let array = case.array(home);
    let (want, weightless) = case.want(&case.array(Queue::global().unwrap()), case.ddof);
    let unweighted = case.fweights.is_none() && case.aweights.is_none();
    for queue in devices.iter().map(Queue::new) {
        let (top, rest) =
            (array.slice(&[(..1).into()]).unwrap(), array.slice(&[(1..).into()]).unwrap());
        let mut call = if case.layout == 2 {
            cov(&top).y(&rest)
        } else {
            cov(array.transpose()).rowvar(false)
        };
        if let Some(weights) = &case.fweights {
            call = call.fweights(weights);
        }
        if let Some(weights) = &case.aweights {
            call = call.aweights(weights);
        }
        match call.ddof(case.ddof).on(&queue).run() {
            Ok(got) if !weightless => check_cov(&got, &want),
            other => assert!(weightless && other.unwrap_err().fault() == Some(Fault::ZeroDivision)),
        }
        if let Some(want) = want.as_ref().filter(|_| unweighted) {
            check_corrcoef(&corrcoef(&array).on(&queue).run().unwrap(), want);
        }
    }
}
