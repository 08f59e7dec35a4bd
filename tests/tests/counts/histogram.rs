use proptest::prelude::*;
use proptest::test_runner::TestRng;
use quernel::{
    BinRule, Complex, DType, Device, Fault, Queue, Result, digitize, histogram, histogram2d,
};
use quernel_tests::counts::{self, Point, bin_of};
use quernel_tests::{config, device_with_threads};

use quernel_tests::counts::columns::{
    Column, Expected, below, lengths, points, queues, real_dtypes, rng, stored, unit,
};

/// The start and the length of a stretch of numbers: plain, far from the origin, tiny or huge.
fn stretches() -> impl Strategy<Value = (f64, f64)> {
    let far = 2_f64.powi(62);
    let choices = vec![
        (0.0, 1.0),
        (0.0, 0.7),
        (-100.0, 220.0),
        (0.0, 255.0),
        (1e6, 3e3),
        (far, 1e5),
        (-far, 4.0 * far),
        (0.0, 1e-310),
        (-8e307, 1.6e308),
    ];
    prop::sample::select(choices)
}

fn bin_counts() -> impl Strategy<Value = usize> {
    prop_oneof![1..16_usize, 1..300_usize, Just(256), 300..5_000_usize, 16_000..40_000_usize]
}

/// Ascending edges: even, growing or random, some with repeats or infinite ends.
fn draw_edges(
    rng: &mut TestRng,
    dtype: DType,
    (start, span): (f64, f64),
    bins: usize,
) -> Vec<Point> {
    let style = below(rng, 4);
    let share = |i| match (style, i as f64 / bins as f64) {
        (0 | 1, even) => even,
        (2, even) => 1e-6_f64.powf(1.0 - even),
        _ => unit(rng),
    };
    let mut edges: Vec<_> = (0..=bins).map(share).map(|share| start + span * share).collect();
    edges.sort_by(f64::total_cmp);
    for (end, infinity) in [(0, f64::NEG_INFINITY), (bins, f64::INFINITY)] {
        if below(rng, 6) == 0 {
            edges[end] = infinity;
        }
    }
    edges.into_iter().map(|edge| stored(edge.into(), dtype).0).collect()
}

fn column_of(rng: &mut TestRng, dtype: DType, values: &[Point]) -> Column {
    let mut each = values.iter();
    Column::new(rng, dtype, &[values.len()], |_| *each.next().unwrap())
}

/// Draws values in and around a stretch. A share of them are on an edge, next to one, or not finite.
fn near(
    edges: &[Point],
    (start, span): (f64, f64),
    rarity: usize,
) -> impl FnMut(&mut TestRng) -> Point {
    move |rng| {
        if below(rng, rarity) > 0 {
            return (start + span * (1.1 * unit(rng) - 0.05)).into();
        }
        let edge @ Point(near, rest) = edges[below(rng, edges.len())];
        match below(rng, 10) {
            0 => near.next_down().into(),
            1 => near.next_up().into(),
            2 => f64::from((near as f32).next_down()).into(),
            3 => f64::from((near as f32).next_up()).into(),
            4 => Point(near, rest - 1),
            5 => Point(near, rest + 1),
            6 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, f64::MAX][below(rng, 5)].into(),
            _ => edge,
        }
    }
}

fn rarities() -> impl Strategy<Value = usize> {
    prop::sample::select(vec![1, 3, 200])
}

fn shape_of(len: usize, rows: usize) -> Vec<usize> {
    if rows < 2 { vec![len] } else { vec![rows, len / rows / 2, 2] }
}

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn given_edges_are_compared_exactly(
        seed: u64, dtype in real_dtypes(), edge_dtype in real_dtypes(), len in lengths(), rows in 0..5_usize,
        stretch in stretches(), bins in bin_counts(), rarity in rarities(),
        weights in prop::option::weighted(0.2, real_dtypes()),
    ) {
        let (rng, shape) = (&mut rng(seed), shape_of(len, rows));
        let edges = draw_edges(rng, edge_dtype, stretch, bins);
        let (a, given) = (Column::new(rng, dtype, &shape, near(&edges, stretch, rarity)), column_of(rng, edge_dtype, &edges));
        let weights = weights.map(|dtype| Column::weights(rng, dtype, &shape));
        let places: Vec<_> = a.values.iter().map(|&value| bin_of(value, &edges)).collect();
        let expected = Expected::new(&places, weights.as_ref(), bins);
        for queue in queues() {
            let call = histogram(a.host()).edges(given.host()).on(queue);
            let (totals, returned) = weights.iter().fold(call, |call, weights| call.weights(weights.host())).run().unwrap();
            prop_assert!(returned.dtype() == edge_dtype && points(&returned) == edges);
            expected.check(&totals);
        }
    }

    #[test]
    fn counts_agree_with_the_even_edges_returned(
        seed: u64, dtype in real_dtypes(), len in lengths(), stretch in stretches(), bins in bin_counts(),
        rarity in rarities(), ranged: bool,
    ) {
        let (rng, (start, span)) = (&mut rng(seed), stretch);
        let ideal: Vec<_> = (0..=bins).map(|i| (start + i as f64 * (span / bins as f64)).into()).collect();
        let mut draw = near(&ideal, stretch, rarity);
        let a = Column::new(rng, dtype, &[len], |rng| Some(draw(rng)).filter(|value| ranged || value.0.is_finite()).unwrap_or(start.into()));
        for queue in queues() {
            let call = histogram(a.host()).bins(bins).on(queue);
            match if ranged { call.range(start, start + span) } else { call }.run() {
                Ok((counts, edges)) => {
                    let edges = points(&edges);
                    let places: Vec<_> = a.values.iter().map(|&value| bin_of(value, &edges)).collect();
                    prop_assert!(ranged || places.iter().all(Option::is_some));
                    Expected::new(&places, None, bins).check(&counts);
                }
                Err(error) => prop_assert!(["Too many bins", "not finite"].iter().any(|cause| error.to_string().contains(cause)), "{error}"),
            }
        }
    }

    #[test]
    fn digitize_matches_the_reference(
        seed: u64, dtype in real_dtypes(), edge_dtype in real_dtypes(), len in lengths(), rows in 0..5_usize,
        stretch in stretches(), bins in bin_counts(), rarity in rarities(), descending: bool, right: bool,
    ) {
        let (rng, shape) = (&mut rng(seed), shape_of(len, rows));
        let mut edges = draw_edges(rng, edge_dtype, stretch, bins);
        if descending {
            edges.reverse();
        }
        let (x, given) = (Column::new(rng, dtype, &shape, near(&edges, stretch, rarity)), column_of(rng, edge_dtype, &edges));
        let expected: Vec<_> = x.values.iter().map(|&value| counts::digitize(value, &edges, right) as i64).collect();
        for queue in queues() {
            let found = digitize(x.host(), given.host()).right(right).on(queue).run().unwrap();
            prop_assert!(found.shape() == shape && found.to_vec::<i64>().unwrap() == expected);
        }
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn histogram2d_matches_the_reference(
        seed: u64, dtypes in [real_dtypes(), real_dtypes()], len in lengths(), stretch in stretches(),
        bins in [1..20_usize, 1..400_usize], weights in prop::option::weighted(0.3, real_dtypes()),
    ) {
        let rng = &mut rng(seed);
        let edges = bins.map(|bins| draw_edges(rng, DType::F64, stretch, bins));
        let [x, y] = [0, 1].map(|axis| Column::new(rng, dtypes[axis], &[len], near(&edges[axis], stretch, 10)));
        let [x_edges, y_edges] = [0, 1].map(|axis| column_of(rng, DType::F64, &edges[axis]));
        let weights = weights.map(|dtype| Column::weights(rng, dtype, &[len]));
        let cell = |(&x, &y)| Some(bin_of(x, &edges[0])? * bins[1] + bin_of(y, &edges[1])?);
        let places: Vec<_> = x.values.iter().zip(&y.values).map(cell).collect();
        let expected = Expected::new(&places, weights.as_ref(), bins[0] * bins[1]);
        for queue in queues() {
            let call = histogram2d(x.host(), y.host()).x_edges(x_edges.host()).y_edges(y_edges.host()).on(queue);
            let (totals, ..) = weights.iter().fold(call, |call, weights| call.weights(weights.host())).run().unwrap();
            prop_assert!(totals.shape() == bins && totals.dtype() == DType::F64);
            expected.check(&totals);
        }
    }
}

#[test]
fn values_on_rounded_edges_go_where_the_edges_say() -> Result<()> {
    let mut values: Vec<_> = (0..8).map(|i| f64::from(i) * (0.7 / 7.0)).collect();
    values[7] = 0.7;
    let (counts, edges) = histogram(&values).bins(7).range(0.0, 0.7).run()?;
    assert_eq!(counts.to_vec::<i64>()?, [1, 1, 1, 1, 1, 1, 2]);
    assert_eq!(edges.to_vec::<f64>()?, values);
    Ok(())
}

#[test]
fn extreme_ranges_lose_no_value() -> Result<()> {
    let (counts, edges) = histogram(&[-1.5e308, 1e300, 1.5e308]).bins(2).run()?;
    assert_eq!(
        (counts.to_vec::<i64>()?, edges.to_vec::<f64>()?),
        (vec![1, 2], vec![-1.5e308, 0.0, 1.5e308])
    );
    let (counts, _) = histogram(&[(1_i64 << 62) - 1, (1 << 62) + (1 << 20) + 1]).bins(2).run()?;
    assert_eq!(counts.to_vec::<i64>()?, [1, 1]);
    Ok(())
}

#[test]
fn rules_do_not_depend_on_the_scale_or_on_values_outside_the_range() -> Result<()> {
    use BinRule::{Auto, Doane, Fd, Rice, Scott, Sqrt, Stone, Sturges};
    // NumPy's answers for the squares of 500 evenly spaced numbers from 0 to 1, doubled, less 1.
    let rules = [
        (Auto, 10),
        (Doane, 13),
        (Fd, 8),
        (Rice, 16),
        (Scott, 8),
        (Sqrt, 23),
        (Stone, 74),
        (Sturges, 10),
    ];
    for (rule, bins) in rules {
        for scale in [1.0, 2_f64.powi(-900), 1.9 * 2_f64.powi(1023)] {
            let mut a: Vec<_> =
                (0..500).map(|i| ((f64::from(i) / 499.0).powi(2) * 2.0 - 1.0) * scale).collect();
            assert_eq!(histogram(&a).rule(rule).run()?.0.len(), bins, "{rule:?} at {scale}");
            a.extend([f64::NAN, f64::MAX, f64::NEG_INFINITY]);
            assert_eq!(
                histogram(&a).rule(rule).range(-scale, scale).run()?.0.len(),
                bins,
                "{rule:?} at {scale}"
            );
        }
    }
    Ok(())
}

#[test]
fn rules_read_a_range_in_place() -> Result<()> {
    let a: Vec<f32> = (0..1_000_000).map(|i| (i * 7_919_i64 % 100_003) as f32).collect();
    let inside: Vec<_> = a.iter().copied().filter(|a| (500.0..=70_000.0).contains(a)).collect();
    for rule in [BinRule::Auto, BinRule::Doane, BinRule::Fd, BinRule::Scott, BinRule::Sturges] {
        let queue = Queue::new(&Device::builder().threads(2).build()?);
        let counts = |a: &[f32]| histogram(a).rule(rule).range(500, 70_000).on(&queue).run();
        assert_eq!(counts(&a)?.0.to_vec::<i64>()?, counts(&inside)?.0.to_vec::<i64>()?);
        assert!(queue.device().memory_stats().peak < size_of_val(&a[..]) / 3, "{rule:?}");
    }
    Ok(())
}

#[test]
fn nan_is_not_in_a_bin_that_ends_at_infinity() -> Result<()> {
    let edges = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, f64::INFINITY];
    let (counts, _) = histogram(&[f64::NAN, 7.0, 4.5, f64::INFINITY]).edges(&edges).run()?;
    assert_eq!(counts.to_vec::<i64>()?, [0, 0, 0, 0, 1, 2]);
    Ok(())
}

#[test]
fn density_integrates_to_one() -> Result<()> {
    let (density, _) = histogram(&[0, 1, 1, 2, 9]).edges(&[0, 1, 5]).density(true).run()?;
    assert_eq!(density.to_vec::<f64>()?, [0.25, 0.1875]);
    let call = histogram2d(&[0.0, 3.0], &[0.0, 0.0]).x_edges(&[0, 1, 5]).bins(1, 1).y_range(0, 2);
    assert_eq!(call.weights(&[1, 3]).density(true).run()?.0.to_vec::<f64>()?, [0.125, 0.09375]);
    Ok(())
}

#[test]
fn weights_may_be_complex_and_integers_do_not_wrap() -> Result<()> {
    let weights = [Complex::new(1.0_f32, 2.0), Complex::new(-1.0, 1.0), Complex::new(2.0, 2.0)];
    let (sums, _) = histogram(&[1.3, 2.5, 2.3]).edges(&[0, 2, 3]).weights(&weights).run()?;
    assert_eq!(sums.to_vec::<Complex<f32>>()?, [Complex::new(1.0, 2.0), Complex::new(1.0, 3.0)]);
    assert_eq!(histogram(&[0, 0]).bins(1).weights(&[100_i8, 100]).run()?.0.to_vec::<i64>()?, [200]);
    Ok(())
}

#[test]
fn bits_do_not_depend_on_threads() {
    let rng = &mut rng(2);
    let [a, weights] =
        [0, 1].map(|_| Column::new(rng, DType::F64, &[300, 1_000], |rng| unit(rng).into()));
    let on = |threads| {
        let queue = Queue::new(&device_with_threads(threads));
        points(
            &histogram(a.host()).weights(weights.host()).density(true).on(&queue).run().unwrap().0,
        )
    };
    let first = on(1);
    assert!([2, 3, 8].into_iter().all(|threads| on(threads) == first));
}

#[test]
fn bad_arguments_are_named() {
    let a = &[1.0, 2.0];
    let cases = [
        (histogram(a).bins(0).run().err(), Fault::Value, "bins: must be positive"),
        (histogram(a).bins(usize::MAX).run().err(), Fault::Value, "limit"),
        (histogram(a).param("bins", "mad").run().err(), Fault::Value, "sturges"),
        (histogram(a).param("bins", 2.5).run().err(), Fault::Type, "bins: "),
        (histogram(a).range(1, 0).run().err(), Fault::Value, "range: "),
        (histogram(a).range(0.0, f64::NAN).run().err(), Fault::Value, "range: "),
        (histogram(&[1.0, f64::NAN]).run().err(), Fault::Value, "a: the autodetected range"),
        (histogram(a).edges(&[1, 0]).run().err(), Fault::Value, "bins: must increase"),
        (histogram(a).edges(&[0.0, f64::NAN]).run().err(), Fault::Value, "bins: must increase"),
        (histogram(a).edges(&[[0, 1]]).run().err(), Fault::Shape, "bins: must be 1d"),
        (histogram(a).weights(&[1]).run().err(), Fault::Shape, "weights: "),
        (histogram(a).weights(a).rule(BinRule::Auto).run().err(), Fault::Type, "weighted"),
        (
            histogram(&[0.0, 1e-9, 2e-9, 3e-9, 1e9]).rule(BinRule::Fd).run().err(),
            Fault::Value,
            "limit",
        ),
        (histogram2d(a, &[1.0]).run().err(), Fault::Shape, "same length"),
        (histogram2d(a, a).bins(1 << 20, 1 << 20).run().err(), Fault::Value, "limit"),
        (digitize(a, &[0, 2, 1]).run().err(), Fault::Value, "bins: must be monotonically"),
    ];
    for (error, fault, text) in cases {
        let error = error.expect(text);
        assert!(error.fault() == Some(fault) && error.to_string().contains(text), "{error}");
    }
}
