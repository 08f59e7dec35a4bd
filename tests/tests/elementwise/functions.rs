//! Every function, for every element type that it takes, against the reference.

use proptest::prelude::*;
use quernel::{Array, Backend, DType, Fault, Layout, Queue, registry};
use quernel_tests::elementwise::checks::{NAMES, agrees, broadcasting, compute};
use quernel_tests::elementwise::evaluate;
use quernel_tests::layouts::layouts;
use quernel_tests::{config, device_per_level, device_with_threads};

use quernel_tests::elementwise::samples::{Sample, assert_holds, values};
use quernel_tests::elementwise::shapes::shapes;

#[test]
fn every_entry_agrees_with_the_reference() {
    let entries = NAMES.iter().flat_map(|&name| registry::entries_of(name, Backend::Cpu));
    for (number, entry) in entries.enumerate() {
        let layout = Layout::row_major(&[130 + number % 131]).unwrap();
        agrees(
            device_per_level(),
            entry.signature().name,
            &entry.dtypes(),
            [layout.clone(), layout],
            number as u64,
        );
    }
}

fn dtypes() -> impl Strategy<Value = DType> {
    prop::sample::select(DType::ALL)
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn any_layouts_broadcast(
        name in prop::sample::select(vec!["add", "multiply", "less", "maximum", "abs"]),
        dtypes in [dtypes(), dtypes()],
        layouts in shapes().prop_flat_map(|shape| [broadcasting(&shape), broadcasting(&shape)]),
        seed: u64,
    ) {
        agrees(device_per_level(), name, &dtypes[..registry::signature(name).unwrap().keyed], layouts, seed);
    }

    #[test]
    fn out_may_be_the_first_input(
        dtype in prop::sample::select(vec![DType::U8, DType::I64, DType::F16, DType::C128]),
        (target, other) in shapes().prop_flat_map(|shape| (layouts(&shape, false), broadcasting(&shape))),
    ) {
        let (x, y) = (Sample::new(dtype, target, 1), Sample::new(dtype, other, 3));
        let (target, memory) = x.tracked(Queue::global().unwrap());
        let mut expected = values(&memory);
        let apart = quernel::subtract(x.host(), y.host()).run().unwrap();
        x.layout.offsets().zip(values(&apart)).for_each(|(at, value)| expected[at] = value);
        quernel::subtract(&target, y.host()).out(&target).run().unwrap();
        assert_holds(&memory, expected);
    }

    #[test]
    fn where_and_clip_pick_among_their_inputs(
        dtype in dtypes(),
        layouts in shapes().prop_flat_map(|shape| [(); 3].map(|()| broadcasting(&shape))),
        seed: u64,
    ) {
        let mut seeds = (0..).map(|i| seed ^ i << 20);
        let [x, y, z] = layouts.map(|layout| Sample::new(dtype, layout, seeds.next().unwrap()));
        for queue in device_per_level().iter().map(Queue::new) {
            let chosen = quernel::r#where(x.host(), y.host(), z.host()).on(&queue).run().unwrap();
            let clipped = quernel::clip(x.host(), y.host(), z.host()).on(&queue).run().unwrap();
            let [x, y, z] = [&x, &y, &z].map(|input| input.values(chosen.shape()));
            let extreme = |name, a, b| evaluate(name, dtype, a, b).unwrap();
            assert_holds(&chosen, (0..x.len()).map(|i| if x[i].complex() == 0.0.into() { z[i] } else { y[i] }));
            assert_holds(&clipped, (0..x.len()).map(|i| extreme("minimum", extreme("maximum", x[i], y[i]), z[i])));
        }
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let layouts = [
        Layout::row_major(&[701, 333]).unwrap(),
        Layout::row_major(&[333, 701]).unwrap().transposed(),
    ];
    let inputs = layouts.map(|layout| Sample::new(DType::F32, layout, 1));
    let bits = |threads| {
        let result = compute(&device_with_threads(threads), "power", &inputs);
        result.to_vec::<f32>().unwrap().into_iter().map(f32::to_bits).collect::<Vec<_>>()
    };
    assert!([2, 3, 8].map(bits) == [1; 3].map(bits));
}

#[test]
fn operators_chain_and_numbers_keep_the_arrays_type() -> quernel::Result<()> {
    let a = Array::copy_of(Queue::global()?, &[1.0_f32, 2.0, 4.0])?;
    assert_eq!(((&a + 1) * &a / &a - (2.0 * &a)?)?.to_vec::<f32>()?, [0.0, -1.0, -3.0]);
    assert_eq!((-(7 % &a)?)?.to_vec::<f32>()?, [0.0, -1.0, -3.0]);
    let (low, high) = (quernel::less(&a, 3).submit()?, quernel::greater(&a, 1).submit()?);
    assert_eq!((&low & &high)?.to_vec::<bool>()?, [false, true, false]);
    assert_eq!((!&low | (&low ^ &high)?)?.to_vec::<bool>()?, [true, false, true]);
    assert_eq!(quernel::clip(&a, 1.5, 3).run()?.to_vec::<f32>()?, [1.5, 2.0, 3.0]);
    assert_eq!(quernel::clip(&[0_u8, 255], -1, 300).run()?.to_vec::<u8>()?, [0, 255]);
    Ok(())
}

#[test]
fn signed_and_unsigned_integers_compare_exactly() -> quernel::Result<()> {
    let (signed, unsigned) = ([i64::MAX, i64::MAX, -1], [1 << 63, i64::MAX as u64, u64::MAX]);
    assert_eq!(quernel::equal(&signed, &unsigned).run()?.to_vec::<bool>()?, [false, true, false]);
    assert_eq!(quernel::greater(&unsigned, &signed).run()?.to_vec::<bool>()?, [true, false, true]);
    Ok(())
}

#[test]
fn mistakes_are_typed_errors() {
    let fault = |call: quernel::Call<'_>| call.run().unwrap_err().fault();
    assert_eq!(fault(quernel::add(&[1, 2], &[1, 2, 3])), Some(Fault::Shape));
    assert_eq!(fault(quernel::add(&[1_u8], 300)), Some(Fault::Overflow));
    assert_eq!(fault(quernel::subtract(&[true], &[true])), Some(Fault::Type));
    assert_eq!(fault(quernel::bitwise_and(&[1.0], &[1])), Some(Fault::Type));
    assert_eq!(fault(quernel::power(&[2, 2], &[1, -1])), Some(Fault::Value));
    assert_eq!(fault(quernel::clip(&[1_u8], 300, 400)), Some(Fault::Overflow));
}
