use std::sync::mpsc;

use quernel::{Array, DType, Error, Event, Fault, Queue, Slice, UsmType, astype, s};
use quernel_tests::device_with_threads;
use rayon::prelude::*;

use crate::{blame, counting, queue};

/// An event that is pending until the sender is dropped.
fn gate(queue: &Queue) -> (mpsc::Sender<()>, [Event; 1]) {
    let (open, opened) = mpsc::channel();
    let wait = move |_: &quernel::Cx<'_>, ()| {
        opened.recv().ok();
        Ok(())
    };
    (open, [queue.command().host_task((), wait).unwrap()])
}

#[test]
fn a_submitted_call_returns_at_once_and_owns_its_borrowed_input() {
    let in_order = Queue::builder(queue().device()).in_order(true).build();
    let (open, gate) = gate(&in_order);
    let mut data = vec![1, 2, 3];
    let call = astype(&data, DType::F64).on(&in_order).after(&gate).launch().unwrap();
    let next = call.results().unwrap().astype(DType::F32).unwrap();
    data.fill(9);
    assert!(!call.event().is_done());
    drop(open);
    assert_eq!(next.to_vec::<f32>().unwrap(), [1.0, 2.0, 3.0]);
    assert_eq!(next.queue(), &in_order);
}

#[test]
fn a_failed_dependency_fails_every_road_and_poisons_the_results() {
    let own = Queue::new(queue().device());
    let failed = [own.command().kernel((), |_, ()| Err(Fault::Value.of("first", "bad"))).unwrap()];
    let later = astype(&[1], DType::F32).after(&failed).submit().unwrap().copy().unwrap();
    assert_eq!(blame(later.to_vec::<f32>()), ("first", Fault::Value));
    assert_eq!(blame(later.wait()), ("first", Fault::Value));
    assert_eq!(blame(later.host_view()), ("first", Fault::Value));
    assert_eq!(later.to_string(), "<first: bad>");
    assert_eq!(blame(astype(&[1], DType::F32).after(&failed).run()), ("first", Fault::Value));
    later.assign(4).unwrap();
    assert_eq!(later.item::<f32>().unwrap(), 4.0);
}

#[test]
fn a_cancelled_call_leaves_no_stale_result() {
    let own = Queue::new(queue().device());
    let (open, gate) = gate(&own);
    let call = astype(counting(&[100_000]), DType::F64).on(&own).after(&gate).launch().unwrap();
    call.event().cancel();
    drop(open);
    assert!(matches!(call.results().unwrap().to_vec::<f64>(), Err(Error::Cancelled)));
}

#[test]
fn results_go_to_the_first_arrays_queue_in_the_inputs_kind_of_memory() {
    let other = Queue::new(&device_with_threads(1));
    for kind in [UsmType::Host, UsmType::Shared, UsmType::Device] {
        let input = Array::ones((&other, kind), &[100], DType::U8).unwrap();
        for result in [astype(&input, DType::F32).run(), astype(&input, DType::F32).submit()]
            .map(Result::unwrap)
        {
            assert_eq!((result.queue(), result.usm_type()), (&other, kind));
        }
        assert_eq!(input.to_queue(queue()).unwrap().copy().unwrap().queue(), queue());
    }
}

#[test]
fn out_may_be_strided_wider_or_an_input() {
    let table = Array::zeros(queue(), &[2, 3], DType::F64).unwrap();
    astype(&[1, 2], DType::F32).out(&table.slice(s![.., 1]).unwrap()).run().unwrap();
    assert_eq!(table.to_vec::<f64>().unwrap(), [0.0, 1.0, 0.0, 0.0, 2.0, 0.0]);

    let row = counting(&[5]);
    astype(row.slice(s![Slice::step(-1)]), DType::I64).out(&row).submit().unwrap();
    assert_eq!(row.to_vec::<i64>().unwrap(), [4, 3, 2, 1, 0]);

    assert_eq!(blame(astype(&[1, 2], DType::I64).out(&row).run()), ("out", Fault::Shape));
    assert_eq!(blame(astype(&row, DType::F64).out(&row).run()), ("out", Fault::Type));
    assert_eq!(row.to_vec::<i64>().unwrap(), [4, 3, 2, 1, 0]);
}

#[test]
fn a_blocking_call_fills_out_in_its_turn_and_poisons_it_if_it_fails() {
    let out = Array::zeros(queue(), &[2], DType::I64).unwrap();
    let (open, gate) = gate(queue());
    let before = astype(&out, DType::I64).after(&gate).submit().unwrap();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| quernel::add(&[1_i64, 2], 10).out(&out).run());
        drop(open);
        assert!(call.join().unwrap().unwrap().overlaps(&out));
    });
    assert_eq!(before.to_vec::<i64>().unwrap(), [0, 0]);
    assert_eq!(out.to_vec::<i64>().unwrap(), [11, 12]);

    let overflowing = quernel::sum(&[[i64::MAX, 0], [1, 0]]).axis(0).out(&out).run();
    assert_eq!(blame(overflowing), ("a", Fault::Overflow));
    assert_eq!(blame(out.to_vec::<i64>()), ("a", Fault::Overflow));
    assert_eq!(blame(quernel::nonzero(&[1, 1]).out(&out).run()), ("out", Fault::Unsupported));
    quernel::assign(&out, 7).run().unwrap();
    assert_eq!(out.to_vec::<i64>().unwrap(), [7, 7]);
}

#[test]
fn unknown_and_missing_arguments_are_named() {
    let call = || quernel::call("astype");
    assert_eq!(blame(call().run()), ("x", Fault::Type));
    assert_eq!(blame(call().input("y", 1).run()), ("inputs", Fault::Type));
    assert_eq!(blame(call().input("x", 1).param("type", 1).run()), ("params", Fault::Type));
    assert_eq!(blame(call().input("x", 1).param("dtype", 1.5).run()), ("dtype", Fault::Type));
}

#[test]
fn blocking_calls_work_inside_kernels_and_the_users_own_rayon_pool() {
    let data: Vec<i32> = (0..300_000).collect();
    let last = |data: &[i32]| astype(data, DType::F64).run()?.slice(s![-1])?.item::<f64>();
    assert!((0..8).into_par_iter().all(|_| last(&data).unwrap() == 299_999.0));
    for threads in [1, 2] {
        let own = Queue::new(&device_with_threads(threads));
        let inside = |_: &quernel::Cx<'_>, ()| {
            astype(7, DType::F32).on(&own).item().map(|seven: f32| assert_eq!(seven, 7.0))
        };
        own.run().kernel((), inside).unwrap();
    }
}

#[test]
fn calls_are_recorded_and_replayed_on_new_data() {
    let input = counting(&[3]);
    let (graph, output) =
        queue().record(|recording| astype(&input, DType::F32).on(recording).submit()).unwrap();
    for value in [5, 6] {
        input.assign(value).unwrap();
        queue().replay(&graph).unwrap();
        assert_eq!(output.to_vec::<f32>().unwrap(), [value as f32; 3]);
    }
}
