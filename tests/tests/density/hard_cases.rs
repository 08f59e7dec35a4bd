use quernel::{Array, Bandwidth, Call, DType, Fault, HostArray, KdeKernel, KernelDensity, Queue};
use quernel::{kde, kde_bandwidth, kde_scores, kde_self};

fn values<F>(call: Call<'_, F>) -> Vec<f64> {
    call.run().unwrap().to_vec().unwrap()
}

#[track_caller]
fn close(got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance * want.abs().max(1.0), "{got} for {want}");
}

#[test]
fn log_densities_are_right_in_a_thousand_dimensions_and_far_into_the_tails() {
    for dtype in [DType::F32, DType::F64, DType::I8] {
        let zeros = |shape: &[usize]| Array::zeros(Queue::global().unwrap(), shape, dtype);
        let at_zero = |h: f64| values(kde(zeros(&[1, 1000]), zeros(&[2, 1000]), h).log(true))[0];
        close(at_zero(1.0), -918.938_53, 1e-7);
        close(at_zero(0.1), 1_383.646_56, 1e-7);
    }
    close(values(kde(&[40.0_f32], &[0.0_f32], 1.0).log(true))[0], -800.918_94, 1e-7);
    close(
        values(kde(&[1e200], &[0.0, -1e200], 1.0).kernel("exponential").log(true))[0],
        -1e200,
        1e-12,
    );
    close(values(kde(&[1e200], &[0.0], 1e99).log(true))[0], -5e201, 1e-12);
    assert_eq!(values(kde(&[1e300], &[0.0], 1e-9).log(true)), [f64::NEG_INFINITY]);
}

#[test]
fn extreme_bandwidths_and_offsets_lose_nothing() {
    let peak = -0.918_938_533_204_672_7;
    for h in [1e-300_f64, 1e-30, 1e30, 1e307] {
        close(values(kde(&[-8.0 * h], &[10.0 * h], h).log(true))[0], peak - 162.0 - h.ln(), 1e-12);
    }
    let data = [[0.0, 0.0], [1e15, 1e15], [-1e15, 0.0]];
    let got = values(kde(&[[1e15 + 0.375, 1e15]], &data, &[0.3, 0.7][..]).log(true))[0];
    close(got, 2.0 * peak - 0.5 * 1.25 * 1.25 - (3.0 * 0.3 * 0.7_f64).ln(), 1e-12);
}

/// The values are from 60-digit arithmetic.
#[test]
fn a_normaliser_that_cancels_the_exponent_takes_no_digits() {
    let at = |gap: f64, width: usize, bandwidth: Bandwidth, kernel: &'static str, low: f64| {
        let (x, data) = (vec![gap; width], vec![0.0; width]);
        let [x, data] = [&x, &data].map(|row| HostArray::new(row, &[1, width]));
        let mut bounds = vec![[f64::NEG_INFINITY, f64::INFINITY]; width];
        bounds[0][0] = low;
        values(kde(x, data, bandwidth).kernel(kernel).bounds(&bounds).log(true))[0]
    };
    let (narrow, open) = (Bandwidth::Scalar(3e-280), f64::NEG_INFINITY);
    close(
        at(1.0755795e-278, 1000, narrow.clone(), "gaussian", open),
        0.019_205_210_017_299_73,
        1e-13,
    );
    close(
        at(1.0755795e-278, 1000, narrow.clone(), "gaussian", 0.0),
        0.712_352_390_577_245_1,
        1e-13,
    );
    close(at(6.0692209e-276, 1000, narrow, "exponential", open), -0.004_469_855_545_950_405, 1e-13);
    close(at(0.0, 40_000, Bandwidth::Scalar(48.4), "tophat", open), 1.031_471_307_257_087, 1e-13);
    let row = |i| (0..200).map(|j| if i == j { 3e-280 } else { 1e-280 }).collect();
    let tilted = Bandwidth::Covariance((0..200).map(row).collect());
    close(at(3.6016425e-138, 200, tilted, "gaussian", open), -0.001_132_638_161_669_819, 1e-12);
}

/// The value is from 60-digit arithmetic.
#[test]
fn a_nearly_singular_covariance_takes_no_digits() {
    let needle =
        Bandwidth::Covariance(vec![vec![3.0, 3.872_983_346_2], vec![3.872_983_346_2, 5.0]]);
    let got = values(kde(&[[1.7, 2.19469]], &[[0.0, 0.0]], needle).log(true))[0];
    close(got, 9.462_219_402_033_602, 1e-12);
}

#[test]
fn huge_integers_give_the_densities_of_their_differences() {
    fn all<T: quernel::Scalar + Copy>(points: &[[T; 2]], low: f64, rule: bool) -> Vec<f64> {
        let bounds = [[low, f64::INFINITY], [f64::NEG_INFINITY, f64::INFINITY]];
        let tilted = Bandwidth::Covariance(vec![vec![50.0, 9.0], vec![9.0, 30.0]]);
        let forms =
            [Bandwidth::Scalar(7.0), Bandwidth::PerAxis(vec![6.5, 9.1]), tilted, Bandwidth::Scott];
        let (mut all, x) = (Vec::new(), &points[..40]);
        for bandwidth in &forms[..3 + usize::from(rule)] {
            for kernel in ["gaussian", "exponential", "tophat", "epanechnikov"] {
                let h = || bandwidth.clone();
                let fitted = KernelDensity::of(points, h()).kernel(kernel).fit().unwrap();
                all.extend(values(fitted.log_density(x)));
                all.extend(values(kde(x, points, h()).kernel(kernel).bounds(&bounds).log(true)));
                all.extend(values(kde_self(points, h()).kernel(kernel).log(true)));
                let scores = kde_scores(points, &[1.0, 3.0]).bandwidth(h());
                all.extend(values(scores.kernel(kernel).bounds(&bounds)));
            }
        }
        all
    }
    for (len, apart) in [(90, 0), (90, 1 << 62), (1300, 1 << 61)] {
        // The near copy's clusters are out of each other's reach too.
        let cloud = |origin: i128, apart: i128| -> Vec<[i128; 2]> {
            (0..len).map(|k| [origin + k * k % 61, origin + k * 7 % 53 + k % 2 * apart]).collect()
        };
        let near = cloud(0, apart.min(1 << 20)).into_iter().map(|row| row.map(|v| v as f64));
        let want = all(&near.collect::<Vec<_>>(), 0.0, apart == 0);
        let (low, high) = (-1_i128 << 62, 5_i128 << 61);
        let signed: Vec<_> = cloud(low, apart).iter().map(|row| row.map(|v| v as i64)).collect();
        let unsigned: Vec<_> = cloud(high, apart).iter().map(|row| row.map(|v| v as u64)).collect();
        for got in [all(&signed, low as f64, apart == 0), all(&unsigned, high as f64, apart == 0)] {
            let pairs = got.into_iter().zip(&want).filter(|(got, want)| got != *want);
            pairs.for_each(|(got, &want)| close(got, want, 1e-12));
        }
    }
    let beside = values(kde(&[(1_i64 << 62) + 1], &[2_f64.powi(62)], 1.0).log(true))[0];
    close(beside, -1.418_938_533_204_672_7, 1e-13);
}

#[test]
fn a_mirror_image_is_not_rounded() {
    // The image lies past 1, where floats are twice as far apart.
    let (step, h) = (f64::EPSILON / 2.0, 1e-15);
    let got = values(kde(&[1.0 - 3.0 * step], &[1.0 - 4.0 * step], h).bounds(&[[0.0, 1.0]]))[0];
    let term = |steps: f64| (-0.5 * (steps * step / h).powi(2)).exp();
    close(got * h * std::f64::consts::TAU.sqrt(), term(1.0) + term(7.0), 1e-12);
}

#[test]
fn weights_count_in_any_unit() {
    for unit in [1.0, 5e307, 1e-320] {
        close(
            values(kde(&[0.0], &[0.0, 2.0], 1.0).weights(&[3.0 * unit, unit]).log(true))[0],
            -1.162_497,
            1e-6,
        );
    }
    let lopsided = values(kde_self(&[0.0, 2.0], 1.0).weights(&[1e300, 1e-300]).log(true));
    lopsided.into_iter().for_each(|log| close(log, -2.918_938_533_204_672_7, 1e-12));
}

#[test]
fn nan_spoils_its_own_query_or_as_data_all() {
    for len in (1..=70).chain([1025, 3000]) {
        let mut points: Vec<f32> = (0..len).map(|at| at as f32).collect();
        let clean = points.clone();
        points[len * 5 / 7] = f32::NAN;
        for &(_, kernel) in KdeKernel::NAMED {
            let got = values(kde(&points, &clean, 2.0).kernel(kernel));
            assert!(got.iter().zip(&points).all(|(density, x)| density.is_nan() == x.is_nan()));
            assert!(
                values(kde(&clean, &points, 2.0).kernel(kernel))
                    .iter()
                    .all(|density| density.is_nan())
            );
        }
    }
    assert!(values(kde(&[0.0], &[0.0, f64::NAN, 1.0], "scott"))[0].is_nan());
    assert_eq!(values(kde(&[f64::INFINITY], &[0.0], 1.0)), [0.0]);
}

#[test]
fn a_point_on_a_tophats_edge_is_outside() {
    let grid: Vec<[f64; 2]> =
        (0..2500).map(|at| [f64::from(at / 50) * 49.0, f64::from(at % 50) * 0.375]).collect();
    let got = values(kde(&grid, &grid, &[49.0, 0.375][..]).kernel("tophat"));
    got.into_iter().for_each(|density| {
        close(density * 2500.0 * std::f64::consts::PI * 49.0 * 0.375, 1.0, 1e-12)
    });
    assert_eq!(values(kde(&[[3.0, 4.0]], &[[0.0, 0.0]], 5.0).kernel("tophat")), [0.0]);
}

#[test]
fn every_kernel_integrates_to_one_with_and_without_walls() {
    const SIDE: usize = 300;
    let data = [[0.1, 0.2], [0.9, 0.6]];
    let tilted = Bandwidth::Covariance(vec![vec![0.09, 0.04], vec![0.04, 0.16]]);
    for &(_, kernel) in KdeKernel::NAMED {
        let open = if kernel == KdeKernel::Exponential { 5.0 } else { 2.5 };
        for (low, high, bounds) in
            [(-open, open, [f64::NEG_INFINITY, f64::INFINITY]), (0.0, 1.0, [0.0, 1.0])]
        {
            let side = if low == 0.0 { SIDE / 5 } else { SIDE };
            let step = (high - low) / side as f64;
            let cells: Vec<_> = (0..side * side)
                .map(|at| [at / side, at % side].map(|k| low + (k as f64 + 0.5) * step))
                .collect();
            let total: f64 = values(
                kde(&cells, &data, tilted.clone()).kernel(kernel).bounds(&[bounds]).rtol(1e-3),
            )
            .iter()
            .sum();
            close(total * step * step, 1.0, 6e-3);
        }
    }
}

#[test]
fn a_query_far_along_an_open_axis_needs_few_images() {
    let bounds = [[0.0, 1.0], [f64::NEG_INFINITY, f64::INFINITY]];
    let got = values(kde(&[[0.5, 1e9]], &[[0.5, 0.0]], 1.0).bounds(&bounds).log(true))[0];
    close(got, -5e17, 1e-12);
}

#[test]
fn rules_scale_the_datas_covariance() {
    let data = [[0.0, 4.0], [1.0, 1.0], [2.0, 1.0]];
    let squared = 3_f64.powf(-1.0 / 3.0);
    for rule in [Bandwidth::Scott, Bandwidth::Silverman] {
        values(kde_bandwidth(&data, rule))
            .into_iter()
            .zip([1.0, -1.5, -1.5, 3.0])
            .for_each(|(got, want)| close(got, want * squared, 1e-14));
    }
    close(values(kde_bandwidth(&[0.0, 1.0, 2.0], "silverman"))[0], 2.25_f64.powf(-0.4), 1e-14);
    // For two points the likeliest Gaussian is as wide as their gap.
    close(values(kde_bandwidth(&[0.0, 3.0], "likelihood"))[0].sqrt(), 3.0, 0.05);
}

#[test]
fn bad_arguments_are_named() {
    #[track_caller]
    fn refused<F>(call: Call<'_, F>, fault: Fault, text: &str) {
        let error = call.run().unwrap_err();
        assert!(error.fault() == Some(fault) && error.to_string().starts_with(text), "{error}");
    }
    let (x, line) = ([[0.5, 0.5]], [[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]]);
    for h in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        refused(kde(&x, &line, h), Fault::Value, "bandwidth: must be positive");
        refused(kde(&x, &line, &[1.0, h][..]), Fault::Value, "bandwidth: must be positive");
        refused(kde_scores(&line, &[1.0, h]), Fault::Value, "candidates");
    }
    let matrix = |rows: [[f64; 2]; 2]| Bandwidth::Covariance(rows.map(Vec::from).into());
    refused(
        kde(&x, &line, matrix([[1.0, 1.0], [1.0, 1.0]])),
        Fault::Value,
        "bandwidth: must be positive definite",
    );
    refused(
        kde(&x, &line, matrix([[1.0, 0.5], [0.0, 1.0]])),
        Fault::Value,
        "bandwidth: must be symmetric",
    );
    refused(kde(&x, &line, "scott"), Fault::Value, "bandwidth: the data's covariance is singular");
    refused(kde(&x, &line, "wide"), Fault::Value, "bandwidth");
    refused(kde(&x, &line, &[1.0][..]), Fault::Shape, "bandwidth: has 1 values");
    refused(kde(&[0.0], &[1e300], 1e-300), Fault::Value, "bandwidth: is so small");
    refused(kde(&x, HostArray::new::<f64>(&[], &[0, 2]), 1.0), Fault::Shape, "data: has no rows");
    refused(
        kde(&[0.0], &[1.0, f64::INFINITY], 1.0),
        Fault::Value,
        "data: must be finite, but row 1",
    );
    refused(kde(&[[1.0]], &line, 1.0), Fault::Shape, "x: its rows have width 1");
    refused(kde_self(&x, 1.0), Fault::Shape, "data: needs two rows");
    refused(
        kde_self(&line, 1.0).weights(&[0, 1, 0]),
        Fault::Value,
        "weights: two must be positive",
    );
    for weights in [[1.0, -1.0, 1.0], [0.0; 3], [1.0, f64::NAN, 1.0]] {
        refused(kde(&x, &line, 1.0).weights(&weights), Fault::Value, "weights");
    }
    refused(kde(&x, &line, 1.0).weights(&[1.0]), Fault::Shape, "weights");
    refused(kde(&x, &line, 1.0).kernel("box"), Fault::Value, "kernel");
    refused(kde(&x, &line, 1.0).rtol(-1.0), Fault::Value, "rtol");
    refused(kde(&x, &line, 1.0).bounds(&[[1.0, 1.0]]), Fault::Value, "bounds");
    refused(kde(&x, &line, 1.0).bounds(&[[0.0, 3.0]]), Fault::Value, "data: row 2 lies outside");
    refused(
        kde(&x, &line, 1e9).bounds(&[[0.0, 4.0]]),
        Fault::Value,
        "bounds: a query has more than",
    );
    assert!(KernelDensity::of(&[0.0, f64::NAN], 1.0).fit().is_err());
}

#[test]
fn rtol_bounds_the_relative_error_far_into_the_tails_of_a_wide_kernel() {
    for (width, step) in [8, 32, 64].into_iter().flat_map(|w| (1..=60).map(move |step| (w, step))) {
        let (gap, h) = (0.4 * (2.5 * step as f32 / width as f32).sqrt(), 0.4_f64);
        let (x, data) = (vec![gap; width], vec![0.0_f32; width]);
        let [x, data] = [&x, &data].map(|row| HostArray::new(row, &[1, width]));
        let axis = (-0.5 * (f64::from(gap) / h).powi(2)).exp() / (h * std::f64::consts::TAU.sqrt());
        close(values(kde(x, data, h).rtol(2e-5))[0] / axis.powi(width as i32), 1.0, 2e-5);
    }
}
