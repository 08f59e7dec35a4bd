//! Copies, conversions and elementwise functions.
//!
//! Each case compiles a kernel, so the cases are samples. `PROPTEST_CASES` asks for more.

use proptest::prelude::*;
use quernel::{Array, DType, Fault, Layout, Queue, Result, Scalar, call, f16, registry};
use quernel_tests::elementwise::checks::{
    NAMES, agrees, broadcasting, large_quotients_are_floored,
};
use quernel_tests::elementwise::samples::{Sample, assert_holds, mix, values};
use quernel_tests::elementwise::shapes::shapes;
use quernel_tests::layouts::layouts;
use quernel_tests::{config, gpu};

fn dtypes() -> impl Strategy<Value = DType> {
    prop::sample::select(&DType::ALL[..=DType::F64 as usize])
}

fn check(queue: &Queue, name: &str, dtypes: [DType; 2], layouts: [Layout; 2], seed: u64) {
    let dtypes = &dtypes[..registry::signature(name).unwrap().keyed];
    if registry::lookup(name, dtypes, quernel::Backend::Cpu).is_ok() {
        agrees(&[queue.device().clone()], name, dtypes, layouts, seed);
    }
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn a_copy_writes_its_places_and_no_others(
        dtypes in [dtypes(), dtypes()],
        (from, to) in shapes().prop_flat_map(|shape| (broadcasting(&shape), layouts(&shape, false))),
        seed: u64,
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let (from, to) = (Sample::new(dtypes[0], from, seed), Sample::new(dtypes[1], to, 1));
        let [on_cpu, on_gpu] = [Queue::global()?, &queue].map(|queue| {
            let (target, memory) = to.tracked(queue);
            quernel::assign(&target, &from.tracked(queue).0).run().unwrap();
            memory
        });
        assert_holds(&on_gpu, values(&on_cpu));
    }

    #[test]
    fn any_types_and_layouts_broadcast(
        name in prop::sample::select(&NAMES),
        dtypes in [dtypes(), dtypes()],
        layouts in shapes().prop_flat_map(|shape| [broadcasting(&shape), broadcasting(&shape)]),
        seed: u64,
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        check(&queue, name, dtypes, layouts, seed);
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn where_and_clip_pick_what_the_cpu_does(
        dtypes in [dtypes(), dtypes(), dtypes()],
        layouts in shapes().prop_flat_map(|shape| [(); 3].map(|()| broadcasting(&shape))),
    ) {
        let Some(queue) = gpu() else { return Ok(()) };
        let [x, y, z] = [0, 1, 2].map(|i| Sample::new(dtypes[i], layouts[i].clone(), i as u64));
        let calls = || {
            [quernel::r#where(x.host(), y.host(), z.host()), quernel::clip(x.host(), y.host(), z.host()), quernel::clip(x.host(), 1, 2)]
        };
        for (on_cpu, on_gpu) in calls().into_iter().zip(calls()) {
            assert_holds(&on_gpu.on(&queue).run()?, values(&on_cpu.run()?));
        }
    }
}

#[test]
fn every_function_agrees_with_the_reference() {
    let Some(queue) = gpu() else { return };
    for (number, name) in NAMES.into_iter().enumerate() {
        let whole = DType::ALL[number % (DType::I64 as usize + 1)];
        for dtype in [whole, [DType::F16, DType::F32, DType::F64][number % 3]] {
            let layout = Layout::row_major(&[600 + number]).unwrap();
            check(&queue, name, [dtype; 2], [layout.clone(), layout], 2 * number as u64);
        }
    }
}

#[test]
fn a_short_tail_leaves_its_neighbours_alone() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    for dtype in [DType::U8, DType::I16, DType::F32, DType::I64] {
        for len in 0..10 {
            let memory = Array::ones(&queue, &[16], dtype)?;
            let target = memory.slice(&[(4..4 + len).into()])?;
            quernel::add(&target, &target).out(&target).run()?;
            let expected: Vec<_> =
                (0..16).map(|i| 1.0 + f64::from((4..4 + len).contains(&i))).collect();
            assert_eq!(memory.to_vec::<f64>()?, expected);
        }
    }
    Ok(())
}

/// The bits of floats of every size, with a share of subnormal, special, whole and moderate ones.
fn float_bits(dtype: DType, seed: u64) -> Vec<u64> {
    let bits_of = |value: f64| {
        if dtype == DType::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    };
    let draw = |i: usize| {
        let (random, kind) = (mix(seed, i), mix(!seed, i / 2) % 8);
        let unit = (random >> 11) as f64 / (1_u64 << 53) as f64;
        match kind {
            0 => (random >> (72 - 8 * dtype.size())) >> (random % 20),
            1 => bits_of(
                [0.0, 1.0, 2.0, f64::INFINITY, f64::NAN][random as usize % 5].copysign(unit - 0.5),
            ),
            2 => bits_of((unit * 80.0 - 40.0).round() / 2.0),
            3 => bits_of(unit * 1600.0 - 800.0),
            4 => bits_of(0.5 + unit),
            _ => random >> (64 - 8 * dtype.size()),
        }
    };
    (0..20_000).map(draw).collect()
}

/// Compares float functions with the CPU's, which are within two units and often exact.
fn matches_the_cpu<T: Scalar + Into<f64>>(
    queue: &Queue,
    from_bits: fn(u64) -> T,
    to_bits: fn(T) -> u64,
) -> Result<()> {
    let [a, b] = [1, 2]
        .map(|seed| float_bits(T::DTYPE, seed).into_iter().map(from_bits).collect::<Vec<_>>());
    let exact = ["add", "multiply", "divide", "sqrt", "remainder"].map(|name| (name, 0));
    for (name, units) in
        exact.into_iter().chain([("exp", 3), ("log", 3), ("power", 4), ("floor_divide", 1)])
    {
        let on = |queue: &Queue| {
            let inputs = registry::signature(name)?.inputs.iter().zip([&a, &b]);
            let given = inputs.fold(call(name), |call, (name, input)| call.input(name, input));
            given.on(queue).run()?[0].to_vec::<T>()
        };
        for (i, (found, expected)) in on(queue)?.into_iter().zip(on(Queue::global()?)?).enumerate()
        {
            let is_close = to_bits(found).abs_diff(to_bits(expected)) <= units;
            let [a, b, found, expected]: [f64; 4] = [a[i], b[i], found, expected].map(T::into);
            assert!(
                is_close || found.is_nan() && expected.is_nan(),
                "{name} of {a:e}, {b:e}: {found:e}, not {expected:e}"
            );
        }
    }
    Ok(())
}

#[test]
fn float_functions_hold_over_the_whole_range() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    matches_the_cpu(&queue, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into())?;
    matches_the_cpu(&queue, f64::from_bits, f64::to_bits)
}

#[test]
fn conversions_round_and_saturate_as_on_the_cpu() -> Result<()> {
    use DType::*;
    let Some(queue) = gpu() else { return Ok(()) };
    let cpu = Queue::global()?;
    let halves: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    let singles: Vec<_> =
        float_bits(F32, 1).into_iter().map(|bits| f32::from_bits(bits as u32)).collect();
    let mut doubles: Vec<_> = float_bits(F64, 1).into_iter().map(f64::from_bits).collect();
    doubles.extend([2_049.0, 2_049.000_001, 65_519.9, 65_520.0, 2_f64.powi(63), 2_f64.powi(-25)]);
    let wholes: Vec<_> = (0..5_000).map(|i| mix(3, i) as i64 >> (i % 64)).collect();
    for (source, targets) in [
        (Array::copy_of(cpu, &halves)?, &[F32, F64][..]),
        (Array::copy_of(cpu, &singles)?, &[F16, F64, U8, I32, Bool]),
        (Array::copy_of(cpu, &doubles)?, &[F16, F32, I64, U64]),
        (Array::copy_of(cpu, &wholes)?, &[F32, F64, I8]),
    ] {
        for &dtype in targets {
            let found = quernel::astype(source.host_view()?.array(), dtype).on(&queue).run()?;
            assert_holds(&found, values(&source.astype(dtype)?));
        }
    }
    Ok(())
}

#[test]
fn ramps_have_the_cpus_bits() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    let ramps = |queue: &Queue| -> Result<[Array; 5]> {
        let real = |start: f64, step: f64, dtype: DType| {
            let ramp = call("arange").input("start", start).param("step", step).param("num", 1_000);
            Ok::<_, quernel::Error>(
                ramp.param("last", 7.0).param("dtype", dtype).on(queue).run()?.remove(0),
            )
        };
        let whole = call("arange").input("start", 90).param("step", -7).param("num", 99).on(queue);
        Ok([
            whole.run()?.remove(0),
            real(-3.0, 0.01, DType::F64)?,
            real(-1.7e308, 3.3e305, DType::F64)?,
            real(0.1, 0.3, DType::F32)?,
            real(-30.0, 0.1, DType::I16)?,
        ])
    };
    for (found, expected) in ramps(&queue)?.iter().zip(ramps(Queue::global()?)?) {
        assert_holds(found, values(&expected));
    }
    Ok(())
}

#[test]
fn integers_compare_exactly_and_refuse_negative_powers() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    let (signed, unsigned) = ([i64::MAX, i64::MAX, -1], [1 << 63, i64::MAX as u64, u64::MAX]);
    let greater = quernel::greater(&unsigned, &signed).on(&queue).run()?;
    assert_eq!(greater.to_vec::<bool>()?, [true, false, true]);
    let error = quernel::power(&[2, 2], &[1, -1]).on(&queue).run().unwrap_err();
    assert_eq!(error.fault(), Some(Fault::Value));
    Ok(())
}

#[test]
fn floor_division_is_exact() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    large_quotients_are_floored(&queue, DType::F32, 24)?;
    large_quotients_are_floored(&queue, DType::F64, 53)
}
