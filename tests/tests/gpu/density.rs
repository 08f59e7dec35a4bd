//! Gaussian densities against a plain log-sum-exp.

use proptest::prelude::*;
use quernel::{Bandwidth, Call, Fault, Queue, kde, kde_self};
use quernel_tests::density::cases::{Cloud, Recipe, Road, recipe};
use quernel_tests::{config, gpu};

/// Checks some queries against the reference, and all against the CPU.
fn check(queue: &Queue, recipe: Recipe) {
    let road = if recipe.road == Road::Fitted { Road::Call } else { recipe.road };
    let recipe = Recipe { road, bounded: false, rtol: 0.0, ..recipe };
    let (case, tolerance) = (recipe.clone().draw(), if recipe.single { 1.5e-5 } else { 1.5e-12 });
    let got = case.log_densities(queue);
    assert!(got == case.log_densities(queue), "the bits differ from run to run");
    for (at, [low, high]) in case.allowed() {
        assert!(
            (low..=high).contains(&got[at]),
            "[{at}] is {} and not {low}..{high}: {recipe:?}",
            got[at]
        );
    }
    for (at, (got, want)) in
        got.iter().zip(case.log_densities(Queue::global().unwrap())).enumerate()
    {
        assert!(
            *got == want || (got - want).abs() <= tolerance * want.abs().max(1.0),
            "[{at}] is {got} and not {want}: {recipe:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(60) })]

    #[test]
    fn small_estimates_match_the_reference(recipe in recipe(0..40, 2..100, &[1, 2, 3, 7, 17, 70], &["gaussian"])) {
        let Some(queue) = gpu() else { return Ok(()) };
        check(&queue, recipe);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(20) })]

    #[test]
    fn every_rung_matches_the_reference(recipe in recipe(600..900, 1200..1400, &[3], &["gaussian"])) {
        let Some(queue) = gpu() else { return Ok(()) };
        check(&queue, recipe);
    }
}

#[test]
fn many_dimensions_match_the_reference() {
    let Some(queue) = gpu() else { return };
    for (shape, single, form, road) in [
        ([1100, 400, 7], true, 0, Road::Call),
        ([0, 420, 14], false, 1, Road::LeaveOneOut),
        ([200, 300, 40], true, 2, Road::Call),
        ([0, 250, 40], false, 0, Road::LeaveOneOut),
    ] {
        let (seed, kernel, cloud, place) = ([9; 16], "gaussian", Cloud::Uniform, [3.0, 1.0, 0.1]);
        let (weighted, bounded, rtol) = (form > 0, false, 0.0);
        check(
            &queue,
            Recipe {
                seed,
                shape,
                kernel,
                cloud,
                single,
                place,
                form,
                weighted,
                bounded,
                rtol,
                road,
            },
        );
    }
}

fn values<'a, F>(queue: &'a Queue, call: Call<'a, F>) -> Vec<f64> {
    call.on(queue).run().unwrap().to_vec().unwrap()
}

fn log<'a>(queue: &'a Queue, call: Call<'a, quernel::options::KdeOptions>) -> f64 {
    values(queue, call.log(true))[0]
}

#[track_caller]
fn close(got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance * want.abs().max(1.0), "{got} for {want}");
}

#[test]
fn tails_and_extreme_bandwidths_and_weights_lose_nothing() {
    let Some(queue) = gpu() else { return };
    close(log(&queue, kde(&[[0.0_f32; 1000]], &[[0.0_f32; 1000]; 2], 1.0)), -918.938_53, 1e-6);
    close(log(&queue, kde(&[[0.0; 1000]], &[[0.0; 1000]; 2], 0.1)), 1_383.646_56, 1e-7);
    close(log(&queue, kde(&[40.0_f32], &[0.0_f32], 1.0)), -800.918_94, 1e-6);
    close(log(&queue, kde(&[1e200], &[0.0], 1e99)), -5e201, 1e-12);
    assert_eq!(log(&queue, kde(&[1e300], &[0.0], 1e-9)), f64::NEG_INFINITY);
    let peak = -0.918_938_533_204_672_7;
    for h in [1e-300_f64, 1e30, 1e307] {
        close(log(&queue, kde(&[-8.0 * h], &[10.0 * h], h)), peak - 162.0 - h.ln(), 1e-12);
    }
    for unit in [1.0, 5e307, 1e-320] {
        close(
            log(&queue, kde(&[0.0], &[0.0, 2.0], 1.0).weights(&[3.0 * unit, unit])),
            -1.162_497,
            1e-6,
        );
    }
    close(log(&queue, kde_self(&[0.0, 2.0], 1.0).weights(&[1e300, 1e-300])), peak - 2.0, 1e-12);
    close(values(&queue, kde(&[14.0_f32], &[0.0_f32], 1.0))[0] / (peak - 98.0).exp(), 1.0, 0.02);
}

#[test]
fn a_normaliser_that_cancels_a_large_exponent_loses_nothing() {
    let Some(queue) = gpu() else { return };
    let (h, gap) = (1e-30, 11.7e-30_f32);
    let (x, data) = (vec![[gap; 3]; 1000], vec![[0.0_f32; 3]; 1000]);
    let want =
        -3.0 * (0.5 * (f64::from(gap) / h).powi(2) + (h * std::f64::consts::TAU.sqrt()).ln());
    values(&queue, kde(&x, &data, h).log(true)).into_iter().for_each(|got| close(got, want, 2e-6));
}

#[test]
fn nan_spoils_its_own_query_or_as_data_all() {
    let Some(queue) = gpu() else { return };
    for len in [1, 70, 900] {
        let clean: Vec<_> = (0..len).map(|at| [at as f32 / 100.0; 3]).collect();
        let mut points = clean.clone();
        points[len * 5 / 7][1] = f32::NAN;
        let got = values(&queue, kde(&points, &clean, 2.0));
        assert!(got.iter().zip(&points).all(|(density, x)| density.is_nan() == x[1].is_nan()));
        assert!(values(&queue, kde(&clean, &points, 2.0)).iter().all(|density| density.is_nan()));
    }
    assert!(values(&queue, kde(&[0.0], &[0.0, f64::NAN, 1.0], "scott"))[0].is_nan());
    assert_eq!(values(&queue, kde(&[f64::INFINITY], &[0.0], 1.0)), [0.0]);
}

#[test]
fn rules_give_what_they_do_on_the_cpu() {
    let Some(queue) = gpu() else { return };
    let data = [[0.0, 4.0], [1.0, 1.0], [2.0, 1.5], [1e-3, 0.5]];
    for (rule, weights) in
        [(Bandwidth::Scott, [1.0; 4]), (Bandwidth::Silverman, [1.0, 2.0, 0.5, 3.0])]
    {
        let [got, want] = [&queue, Queue::global().unwrap()]
            .map(|queue| values(queue, kde(&data, &data, rule.clone()).weights(&weights)));
        got.into_iter().zip(want).for_each(|(got, want)| close(got / want, 1.0, 1e-12));
    }
}

#[test]
fn bad_and_unsupported_arguments_are_named() {
    let Some(queue) = gpu() else { return };
    let (x, line) = ([[0.5, 0.5]], [[0.0, 0.0], [1.0, 2.0], [2.0, 4.0]]);
    let flat = Bandwidth::Covariance(vec![vec![1.0; 2]; 2]);
    for (call, fault, text) in [
        (kde(&x, &line, flat), Fault::Value, "bandwidth: must be positive definite"),
        (kde(&x, &line, "scott"), Fault::Value, "bandwidth: the data's covariance is singular"),
        (kde(&[0.0], &[1e300], 1e-300), Fault::Value, "bandwidth: is so small"),
        (kde(&[0.0], &[1.0, f64::INFINITY], 1.0), Fault::Value, "data: must be finite, but row 1"),
        (kde(&x, &line, 1.0).weights(&[1, -1, 1]), Fault::Value, "weights: must be finite"),
        (kde_self(&line, 1.0).weights(&[0, 1, 0]), Fault::Value, "weights: two must be"),
        (kde(&x, &line, 1.0).kernel("tophat"), Fault::Unsupported, "kernel: kde does not take"),
        (kde(&x, &line, 1.0).bounds(&[[0.0, 4.0]]), Fault::Unsupported, "bounds: kde does not"),
        (kde(&x, &line, "likelihood"), Fault::Unsupported, "bandwidth: kde does not take"),
    ] {
        let error = call.on(&queue).run().unwrap_err();
        assert!(error.fault() == Some(fault) && error.to_string().starts_with(text), "{error}");
    }
}
