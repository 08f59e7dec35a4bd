use proptest::prelude::*;
use quernel::{HostArray, Layout, Queue, Scalar, kde, kde_scores};
use quernel_tests::layouts::{laid_out, layouts};
use quernel_tests::{config, device_per_level, device_with_threads};

use crate::cases::{Cloud, Recipe, Road, all_kernels, recipe};

fn check(recipe: Recipe) -> Result<(), TestCaseError> {
    let case = recipe.draw();
    let allowed = case.allowed();
    for device in device_per_level() {
        let got = case.log_densities(&Queue::new(device));
        prop_assert!(!got.iter().any(|log| log.is_nan()));
        for &(at, [low, high]) in &allowed {
            prop_assert!(
                (low..=high).contains(&got[at]),
                "[{at}] is {} and not {low}..{high} at {}",
                got[at],
                device.simd_level()
            );
        }
    }
    Ok(())
}

fn check_scores(recipe: Recipe) -> Result<(), TestCaseError> {
    let (rtol, usual) = (recipe.rtol, if recipe.single { 1e-5 } else { 1e-12 });
    let (case, multiples) = (recipe.draw(), [1.0, 0.3, 0.04]);
    let estimate = &case.estimate;
    let rows: Vec<_> =
        estimate.data.iter().zip(0..).map(|(point, row)| (&point[..], Some(row))).collect();
    let want = multiples.map(|multiple| {
        let logs = estimate.log_densities(&rows, 1.0 / multiple);
        let terms = logs.iter().zip(&estimate.weights).filter(|(_, weight)| **weight > 0.0);
        let sum: f64 = terms.map(|(log, weight)| log * weight).sum();
        sum / estimate.weights.iter().sum::<f64>() - estimate.root.len() as f64 * multiple.ln()
    });
    for device in device_per_level() {
        let data = case.array(&Queue::new(device), &estimate.data);
        let mut call = kde_scores(data, &multiples).bandwidth(case.bandwidth.clone());
        if estimate.weights.iter().any(|&weight| weight != 1.0) {
            call = call.weights(&estimate.weights);
        }
        let got = call.kernel(estimate.kernel).bounds(&estimate.bounds).rtol(rtol).run().unwrap();
        for (got, want) in got.to_vec::<f64>().unwrap().into_iter().zip(want) {
            let allowed = rtol.max(usual) * want.abs().max(1.0);
            prop_assert!(got == want || (got - want).abs() < allowed, "{got} for {want}");
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 40, ..config(400) })]

    #[test]
    fn small_estimates_match_the_reference(recipe in recipe(0..40, 2..150, &[1, 2, 3, 4, 7, 17, 70], &all_kernels())) {
        check(recipe)?;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 20, ..config(40) })]

    #[test]
    fn estimates_on_tiles_match_the_reference(recipe in recipe(1200..1400, 1100..2200, &[1, 1, 2, 3, 5], &all_kernels())) {
        check(recipe)?;
    }

    #[test]
    fn estimates_of_few_points_match_the_reference(recipe in recipe(32..1100, 2..520, &[1, 2, 3, 7, 16], &all_kernels())) {
        check(recipe)?;
    }

    #[test]
    fn estimates_by_products_match_the_reference(recipe in recipe(24..60, 512..1200, &[3, 5, 8, 32, 70], &["gaussian"])) {
        check(recipe)?;
    }

    #[test]
    fn estimates_on_lattices_match_the_reference(recipe in recipe(1500..2500, 2500..4500, &[1, 1, 2, 2, 3], &["gaussian"])) {
        check(recipe)?;
    }

    #[test]
    fn scores_are_mean_leave_one_out_log_densities(recipe in recipe(0..1, 2..140, &[1, 2, 6], &all_kernels())) {
        check_scores(recipe)?;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..config(10) })]

    #[test]
    fn scores_of_many_rows_match_the_reference(recipe in recipe(0..1, 520..700, &[1, 4], &all_kernels())) {
        check_scores(Recipe { bounded: recipe.bounded && recipe.place[2] < 0.1, ..recipe })?;
    }

    #[test]
    fn bits_do_not_depend_on_the_threads(recipe in recipe(600..1600, 4200..5000, &[1, 2, 3, 6], &all_kernels())) {
        let case = Recipe { bounded: false, ..recipe }.draw();
        let runs = [1, 2, 3, 8].map(|threads| case.log_densities(&Queue::new(&device_with_threads(threads))));
        prop_assert!(runs.iter().all(|run| *run == runs[0]));
    }
}

/// A plain estimate of lopsided or small inputs, which lie in memory in any way.
fn plain() -> impl Strategy<Value = (Recipe, Layout, Layout)> {
    const WIDTHS: &[usize] = &[1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 33];
    let sized = |queries, points| recipe(queries, points, WIDTHS, &["gaussian"]);
    let recipes = prop_oneof![
        6 => sized(1..70, 1..70),
        2 => sized(1..10, 200..5000),
        2 => sized(200..5000, 1..10),
        1 => sized(100..400, 100..400),
    ];
    recipes.prop_flat_map(|recipe| {
        let [m, n, width] = recipe.shape;
        let (form, weighted, bounded, rtol, road) = (0, false, false, 0.0, Road::Call);
        let recipe = Recipe { form, weighted, bounded, rtol, road, ..recipe };
        (Just(recipe), layouts(&[m, width], false), layouts(&[n, width], false))
    })
}

fn check_plain<T: Scalar>(
    recipe: Recipe,
    layouts: [Layout; 2],
    cast: fn(f64) -> T,
    [least, most]: [f64; 2],
) -> Result<(), TestCaseError> {
    let case = recipe.draw();
    let [x, data] =
        [(&case.queries, &layouts[0]), (&case.estimate.data, &layouts[1])].map(|(rows, layout)| {
            laid_out(rows.concat().into_iter().map(cast), layout, cast(f64::NAN))
        });
    let allowed = case.allowed();
    for (device, log) in device_per_level().iter().flat_map(|each| [(each, false), (each, true)]) {
        let [x, data] = [(&x, &layouts[0]), (&data, &layouts[1])]
            .map(|(memory, layout)| HostArray::strided(memory, layout.clone()));
        let got = kde(x, data, case.bandwidth.clone()).log(log).on(&Queue::new(device)).run()?;
        let got = got.to_vec::<f64>()?;
        prop_assert!(!got.iter().any(|value| value.is_nan()));
        for &(at, [low, high]) in &allowed {
            let highest = if high.exp() > most { f64::INFINITY } else { high.exp() + least };
            let range = if log { low..=high } else { low.exp().min(most) - least..=highest };
            prop_assert!(range.contains(&got[at]), "[{at}] is {} and not {range:?}", got[at]);
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 40, ..config(500) })]

    #[test]
    fn plain_estimates_match_the_reference_in_any_layout((recipe, x, data) in plain()) {
        match recipe.single {
            true => check_plain(recipe, [x, data], |value| value as f32, [f32::from_bits(1), f32::MAX].map(f64::from))?,
            false => check_plain(recipe, [x, data], |value| value, [f64::from_bits(1), f64::MAX])?,
        }
    }
}

#[test]
fn plain_bits_do_not_depend_on_the_threads() {
    let values: Vec<_> = (0..150_000).map(|at| (at as f32).sin()).collect();
    let rows = |len: usize| HostArray::new(&values[..3 * len], &[len, 3]);
    for (m, n) in [(3, 50_000), (50_000, 3), (300, 700)] {
        let runs = [1, 2, 3, 8].map(|threads| {
            let queue = Queue::new(&device_with_threads(threads));
            kde(rows(m), rows(n), 0.1).on(&queue).run().unwrap().to_vec::<f32>().unwrap()
        });
        assert!(runs.iter().all(|run| *run == runs[0]));
    }
}

#[test]
fn a_crowded_lattice_in_three_dimensions_keeps_its_tolerance() {
    for (rtol, road, cloud) in
        [(1e-4, Road::Call, Cloud::FarClusters), (0.0, Road::LeaveOneOut, Cloud::Uniform)]
    {
        let (seed, shape, place) = ([7; 16], [30_000, 30_000, 3], [3.0, 1.0, 0.1]);
        let recipe = Recipe {
            seed,
            shape,
            kernel: "gaussian",
            cloud,
            single: false,
            place,
            form: 2,
            weighted: true,
            bounded: false,
            rtol,
            road,
        };
        let case = recipe.draw();
        let got = case.log_densities(Queue::global().unwrap());
        assert!(
            case.allowed().into_iter().all(|(at, [low, high])| (low..=high).contains(&got[at]))
        );
    }
}
