//! Looking entries up, calling their pointers, and changing them. Each test changes its own keys.

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use quernel::registry::{self, Entry, Signature};
use quernel::{
    Array, Arrays, Backend, DType, Error, Event, Fault, Function, Params, Queue, Result,
};

fn blame<T: std::fmt::Debug>(result: Result<T>) -> (&'static str, Fault, String) {
    match result {
        Err(Error::Argument(refusal)) => (refusal.name, refusal.fault, refusal.cause.clone()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_entry_holds_the_result_type_and_a_pointer_that_returns_an_event() {
    let queue = Queue::global().unwrap();
    let entry = registry::lookup(Function::Mean, &[DType::I32], Backend::Cpu).unwrap();
    assert_eq!(
        format!("{:?}", registry::lookup("mean", &[DType::I32], Backend::Cpu).unwrap()),
        "mean(int32) -> float64 on cpu"
    );
    assert_eq!(entry.result_dtype(), DType::F64);

    let table = Array::zeros(queue, &[2, 2], DType::I32).unwrap();
    let filled = table.assign(&[[1, 2], [3, 6]]).unwrap();
    let mut arrays = Arrays::new(&entry, queue, vec![Some(table)]).unwrap();
    let event =
        entry.kernel()(queue, &mut arrays, &Params::new().with("axis", 0), &[filled]).unwrap();
    event.wait().unwrap();
    assert_eq!(
        arrays.finish(event).unwrap().results().unwrap()[0].to_vec::<f64>().unwrap(),
        [2.0, 4.0]
    );

    let wrong = Array::zeros(queue, &[2], DType::F32).unwrap();
    assert_eq!(blame(Arrays::new(&entry, queue, vec![Some(wrong)]).map(drop)).0, "inputs");
}

#[test]
fn unknown_names_and_each_unsupported_dtype_are_distinct_and_say_what_exists() {
    let lookup = |name, dtypes: &[DType]| blame(registry::lookup(name, dtypes, Backend::Cpu));
    let (name, fault, cause) = lookup("maen", &[DType::F32]);
    assert!((name, fault) == ("function", Fault::Unknown) && cause.contains("mean"), "{cause}");
    let (first, fault, cause) = lookup("cdist", &[DType::C64, DType::F32]);
    assert!((first, fault) == ("x", Fault::Type) && cause.contains("float32"), "{cause}");
    let (second, fault, cause) = lookup("cdist", &[DType::F32, DType::C64]);
    assert!((second, fault) == ("y", Fault::Type) && cause.contains("float64"), "{cause}");
}

#[test]
fn every_builtin_is_listed_under_its_own_name() {
    let (names, entries) = (registry::names(), registry::entries(Backend::Cpu));
    for &function in Function::ALL {
        assert_eq!(function.name().parse::<Function>().unwrap(), function);
        assert!(names.contains(&function.name()));
        assert!(
            entries.iter().any(|entry| entry.signature() == function.signature()),
            "{function:?}"
        );
    }
}

fn scale(queue: &Queue, arrays: &mut Arrays, params: &Params, depends: &[Event]) -> Result<Event> {
    let by = params.get::<f64>("by")?.unwrap_or(10.0) as f32;
    let x = arrays.input("x")?.astype(DType::F32)?;
    let y = arrays.output(DType::F32, x.shape())?;
    queue.command().after(depends).kernel(
        (x.usm::<f32>()?.read(), y.usm::<f32>()?.write()),
        move |_, (x, y)| {
            y.iter_mut().zip(x).for_each(|(y, x)| *y = x * by);
            Ok(())
        },
    )
}

#[test]
fn a_users_function_is_registered_called_and_removed() {
    static SCALE: Signature =
        Signature { name: "scale", inputs: &["x"], keyed: 1, params: &["by"] };
    static CLASH: Signature = Signature { name: "scale", inputs: &["y"], keyed: 1, params: &[] };
    let entry = Entry::new(&SCALE, DType::F32, None, DType::F32, scale);
    registry::register(entry).unwrap();
    assert_eq!(blame(registry::register(entry)).0, "entry");
    assert_eq!(
        blame(registry::register(Entry::new(&CLASH, DType::F64, None, DType::F32, scale))).0,
        "entry"
    );
    assert!(registry::names().contains(&"scale"));

    let call = || quernel::call("scale").input("x", &[1f32, 2.0]).param("by", 3);
    assert_eq!(call().run().unwrap()[0].to_vec::<f32>().unwrap(), [3.0, 6.0]);
    let wider = Array::zeros(Queue::global().unwrap(), &[2], DType::F64).unwrap();
    call().out(&wider).submit().unwrap();
    assert_eq!(wider.to_vec::<f64>().unwrap(), [3.0, 6.0]);
    assert_eq!(blame(quernel::call("scale").input("x", &[1u8]).run()).1, Fault::Type);

    registry::remove("scale", &[DType::F32], Backend::Cpu).unwrap();
    assert_eq!(blame(call().run()).1, Fault::Unknown);
}

#[test]
fn typed_functions_follow_a_replaced_removed_and_restored_builtin() {
    fn seven(queue: &Queue, arrays: &mut Arrays, _: &Params, _: &[Event]) -> Result<Event> {
        let result = Array::full(queue, &[], 7, DType::F64)?;
        arrays.push(result.clone())?;
        result.event()
    }
    let mean = || quernel::mean(&[1u16, 2]).item::<f64>();
    let builtin = registry::lookup(Function::Mean, &[DType::U16], Backend::Cpu).unwrap();
    let old = registry::replace(builtin.with_kernel(seven)).unwrap().unwrap();
    assert_eq!(mean().unwrap(), 7.0);
    assert_eq!(quernel::mean(&[1u8, 2]).item::<f64>().unwrap(), 1.5);
    registry::remove(Function::Mean, &[DType::U16], Backend::Cpu).unwrap();
    assert_eq!(blame(mean()).1, Fault::Type);
    registry::register(old).unwrap();
    assert_eq!(mean().unwrap(), 1.5);
}

#[test]
fn a_call_of_two_commands_is_admitted_or_refused_whole() -> Result<()> {
    let (open, gate) = std::sync::mpsc::channel::<()>();
    let wait = move |_: &quernel::Cx<'_>, ()| gate.recv().map_err(Error::custom);
    let gated = [Queue::global()?.command().host_task((), wait)?];
    let queue = Queue::builder(quernel::Device::global()?).limit(1).build();
    let strided = Array::zeros(&queue, &[2, 2], DType::F64)?.transpose();
    let call =
        || quernel::cdist(&[[0.0], [1.0]], &[[3.0], [5.0]]).out(&strided).after(&gated).launch();

    let guard = strided.host_view()?;
    assert!(matches!(call(), Err(Error::HostBorrowed)));
    drop(guard);
    // The refused call's first command is cancelled, but holds its place until the gate opens.
    assert!(matches!(call(), Err(Error::Busy)));
    open.send(()).unwrap();
    assert!(matches!(queue.wait(), Ok(()) | Err(Error::Cancelled)));
    call()?.event().wait()?;
    assert_eq!(strided.to_vec::<f64>()?, [3.0, 5.0, 2.0, 4.0]);
    Ok(())
}

#[test]
fn a_call_that_is_refused_inside_a_task_leaves_nothing_running() -> Result<()> {
    static SLOW: Signature = Signature { name: "slow", inputs: &["x"], keyed: 1, params: &[] };
    static STAGE: AtomicU8 = AtomicU8::new(0);
    fn slow(queue: &Queue, arrays: &mut Arrays, _: &Params, _: &[Event]) -> Result<Event> {
        arrays.push(Array::zeros(queue, &[1], DType::F32)?)?;
        let event = queue.command().host_task((), |_, ()| {
            STAGE.store(1, SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(50));
            STAGE.store(2, SeqCst);
            Ok(())
        })?;
        while STAGE.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        Ok(event)
    }
    registry::register(Entry::new(&SLOW, DType::F32, None, DType::F32, slow))?;
    let queue = Queue::global()?;
    let out = Array::zeros(queue, &[1], DType::F32)?;
    let (inner, _held) = (out.clone(), out.memory().host_write()?);
    let task = queue.command().host_task((), move |_, ()| {
        let refused = quernel::call("slow").input("x", &[1.0f32]).out(&inner).launch();
        assert!(matches!(refused, Err(Error::HostBorrowed)));
        assert_eq!(STAGE.load(SeqCst), 2);
        Ok(())
    });
    task?.wait()
}
