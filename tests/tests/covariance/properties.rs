use proptest::prelude::*;
use quernel::{Array, Complex, Covariance, DType, Fault, HostArray, Queue, Slice, corrcoef, cov};
use quernel_tests::covariance::{self as reference, Variable};
use quernel_tests::exact::Exact;
use quernel_tests::{config, device_per_level, device_with_threads};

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
struct Case {
    /// Each variable's real parts and imaginary parts.
    rows: Vec<[Vec<f64>; 2]>,
    dtype: DType,
    fweights: Option<Vec<f64>>,
    aweights: Option<Vec<f64>>,
    ddof: i32,
    layout: u8,
}

fn case() -> impl Strategy<Value = Case> {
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
    fn len(&self) -> usize {
        self.rows[0][0].len()
    }

    /// The input, with a row for each variable, in one of several layouts.
    fn array(&self, queue: &Queue) -> Array {
        let limit = match self.dtype.real() {
            DType::F16 => 6e4,
            DType::F32 => 3e38,
            _ => f64::MAX,
        };
        let pair = |[re, im]: &[Vec<f64>; 2], k: usize| {
            Complex::new(re[k].clamp(-limit, limit), im[k].clamp(-limit, limit))
        };
        let values =
            self.rows.iter().flat_map(|row| (0..self.len()).map(move |k| pair(row, k))).collect();
        let array = Array::from_vec(queue, values, &[self.rows.len(), self.len()])
            .unwrap()
            .astype(self.dtype)
            .unwrap();
        let backwards = [Slice::step(-1); 2];
        match self.layout {
            0 => array.transpose().copy().unwrap().transpose(),
            1 => array.slice(&backwards).unwrap().copy().unwrap().slice(&backwards).unwrap(),
            _ => array,
        }
    }

    /// The exact matrix, and whether the weights sum to zero.
    fn want(&self, array: &Array, ddof: i32) -> (Option<Vec<Variable>>, bool) {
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
        let variables: Vec<_> = values.chunks(self.len()).map(<[_]>::to_vec).collect();
        let [f, a] = [&self.fweights, &self.aweights]
            .map(|given| given.clone().unwrap_or(vec![1.0; self.len()]));
        (
            reference::cov(&variables, &f, &a, ddof.into()),
            f.iter().zip(&a).all(|(f, a)| f * a == 0.0),
        )
    }
}

fn check_cov(got: &Array, want: &Option<Vec<Variable>>) {
    let got = got.to_vec::<Complex<f64>>().unwrap();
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

fn check_corrcoef(got: &Array, want: &[Variable]) {
    for (at, z) in got.to_vec::<Complex<f64>>().unwrap().iter().enumerate() {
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

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn covariances_and_correlations_match_exact_arithmetic(case in case()) {
        let array = case.array(Queue::global().unwrap());
        let (want, weightless) = case.want(&array, case.ddof);
        let unweighted = case.fweights.is_none() && case.aweights.is_none();
        for queue in device_per_level().iter().map(Queue::new) {
            let (top, rest) = (array.slice(&[(..1).into()]).unwrap(), array.slice(&[(1..).into()]).unwrap());
            let mut call = if case.layout == 2 { cov(&top).y(&rest) } else { cov(array.transpose()).rowvar(false) };
            if let Some(weights) = &case.fweights {
                call = call.fweights(weights);
            }
            if let Some(weights) = &case.aweights {
                call = call.aweights(weights);
            }
            match call.ddof(case.ddof).on(&queue).run() {
                Ok(got) if !weightless => check_cov(&got, &want),
                other => prop_assert!(weightless && other.unwrap_err().fault() == Some(Fault::ZeroDivision)),
            }
            if let Some(want) = want.as_ref().filter(|_| unweighted) {
                check_corrcoef(&corrcoef(&array).on(&queue).run().unwrap(), want);
            }
        }
    }

    #[test]
    fn merged_pieces_match_the_whole(case in case(), cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..5)) {
        let array = case.array(Queue::global().unwrap());
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(case.len())).chain([0, case.len()]).collect();
        cuts.sort();
        let mut halves = [Covariance::new(), Covariance::new()];
        for (turn, ends) in cuts.windows(2).enumerate() {
            let piece = array.slice(&[(..).into(), (ends[0] as isize..ends[1] as isize).into()]).unwrap();
            let [f, a] = [&case.fweights, &case.aweights].map(|all| all.as_ref().map(|all| &all[ends[0]..ends[1]]));
            match (f, a) {
                (None, None) => halves[turn % 2].update(&piece),
                (Some(f), None) => halves[turn % 2].update_weighted(&piece, f),
                (None, Some(a)) => halves[turn % 2].update_with(&piece, |call| call.aweights(a)),
                (Some(f), Some(a)) => halves[turn % 2].update_with(&piece, |call| call.fweights(f).aweights(a)),
            }
            .unwrap();
        }
        let [mut whole, other] = halves;
        whole.merge(&other).unwrap();
        let want = case.want(&array, case.ddof).0;
        check_cov(&whole.cov(case.ddof).run().unwrap(), &want);
        if let Some(want) = want {
            check_corrcoef(&whole.corrcoef().run().unwrap(), &want);
        }
    }
}

/// Small whole numbers, whose sums of products `i64` holds.
fn whole_numbers(count: usize) -> Vec<i16> {
    (0..count as u64)
        .map(|at| ((at * at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as i16 + 1000)
        .collect()
}

#[test]
fn every_cut_into_tiles_and_spans_is_right_and_the_same_on_any_threads() {
    let few = (1..=20).map(|variables| (variables, 1100 + variables));
    let shallow = (12..=70).map(|variables| (variables, 2 + variables % 23));
    let large = [(3, 70_001), (41, 3000), (257, 300), (530, 9), (67, 96), (290, 97)];
    for (variables, len) in few.chain(shallow).chain(large) {
        let values = whole_numbers(variables * len);
        let rows: Vec<_> = values.chunks(len).collect();
        let sum = |x: &[i16]| x.iter().map(|&x| i64::from(x)).sum::<i64>();
        let want = |at: usize| {
            let (x, y) = (rows[at / variables], rows[at % variables]);
            let both: i64 = x.iter().zip(y).map(|(&x, &y)| i64::from(x) * i64::from(y)).sum();
            (both * len as i64 - sum(x) * sum(y)) as f64 / (len * (len - 1)) as f64
        };
        let want: Vec<_> = (0..variables * variables).map(want).collect();
        let on = |device: &_| {
            let input = HostArray::new(&values, &[variables, len]);
            cov(input).on(&Queue::new(device)).run().unwrap().to_vec::<f64>().unwrap()
        };
        for got in device_per_level().iter().map(on) {
            assert!(
                got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-10),
                "{variables} x {len}"
            );
        }
        let runs = [1, 2, 3, 8].map(|threads| on(&device_with_threads(threads)));
        let by_columns: Vec<_> =
            (0..values.len()).map(|at| f32::from(rows[at % variables][at / variables])).collect();
        let transposed = cov(HostArray::new(&by_columns, &[len, variables])).rowvar(false);
        assert_eq!(transposed.run().unwrap().to_vec::<f64>().unwrap(), runs[0]);
        assert!(runs.iter().all(|run| *run == runs[0]));
    }
}
