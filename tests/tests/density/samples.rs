use quernel::{Bandwidth, KdeKernel, KernelDensity, Queue};
use quernel_tests::device_with_threads;

const COUNT: usize = 40_000;

#[test]
fn samples_fall_into_cells_as_often_as_the_density_says() {
    const CELLS: usize = 6;
    const FINE: usize = CELLS * 20;
    let (data, tilted) =
        ([[0.1, 0.2], [0.7, 0.6]], Bandwidth::Covariance(vec![vec![0.09, 0.05], vec![0.05, 0.06]]));
    let centres: Vec<_> = (0..FINE * FINE)
        .map(|at| [at / FINE, at % FINE].map(|k| (k as f64 + 0.5) / FINE as f64))
        .collect();
    let cell = |point: &[f64; 2]| {
        (point[0] * CELLS as f64) as usize * CELLS + (point[1] * CELLS as f64) as usize
    };
    for &(name, kernel) in KdeKernel::NAMED {
        let fitted = KernelDensity::of(&data, tilted.clone())
            .kernel(kernel)
            .weights(&[1, 3])
            .bounds(&[[0.0, 1.0]])
            .rtol(1e-3)
            .fit()
            .unwrap();
        let (mut expected, mut seen) = ([0.0; CELLS * CELLS], [0.0; CELLS * CELLS]);
        for (centre, density) in
            centres.iter().zip(fitted.density(&centres).run().unwrap().to_vec::<f64>().unwrap())
        {
            expected[cell(centre)] += density * (COUNT as f64 / centres.len() as f64);
        }
        for point in fitted.sample(COUNT, 1).run().unwrap().to_vec::<f64>().unwrap().as_chunks().0 {
            assert!(point.iter().all(|value| (0.0..1.0).contains(value)));
            seen[cell(point)] += 1.0;
        }
        for (seen, expected) in seen.into_iter().zip(expected) {
            assert!(
                (seen - expected).abs() < 4.5 * expected.sqrt() + 10.0,
                "{name}: {seen} for {expected}"
            );
        }
    }
}

#[test]
fn a_seed_fixes_the_first_rows_on_any_threads() {
    let fitted = KernelDensity::of(&[0.0_f32, 5.0, 6.0], "scott").fit().unwrap();
    let draw = |count, seed, threads| {
        fitted
            .sample(count, seed)
            .on(&Queue::new(&device_with_threads(threads)))
            .run()
            .unwrap()
            .to_vec::<f32>()
            .unwrap()
    };
    assert_eq!(draw(COUNT, u64::MAX, 3)[..9000], draw(9000, u64::MAX, 1));
    assert_ne!(draw(1, 1, 1), draw(1, 2, 1));
}
