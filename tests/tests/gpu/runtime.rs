//! Devices, events, failures and users' own kernels.

use std::process::Command;
use std::sync::mpsc;

use cubecl::prelude::*;
use quernel::gpu::{self, Session, cubecl, with_client};
use quernel::registry::{self, Entry, Signature};
use quernel::{
    Arrays, Backend, DType, Device, Error, Event, Fault, Params, Queue, Result, UsmType,
};
use quernel_tests::gpu;

type Values = quernel::Array;

#[test]
fn filters_name_real_gpus_and_never_a_software_one() -> Result<()> {
    let listed = Device::all()?;
    assert_eq!(listed[0].backend(), Backend::Cpu);
    for (number, device) in listed.iter().enumerate().skip(1) {
        assert_eq!(&Device::select(&format!("gpu:{}", number - 1))?, device);
        assert_eq!(&Device::select(&number.to_string())?, device);
        assert!(["cuda", "vulkan"].contains(&device.info().interface));
    }
    let missing = Device::select(&format!("gpu:{}", listed.len() - 1)).unwrap_err();
    assert_eq!(missing.fault(), Some(Fault::Unknown));
    assert!(missing.to_string().contains("cpu:0"), "{missing}");
    Ok(())
}

#[test]
fn what_a_gpu_cannot_run_is_refused() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    let memory = queue.zeros::<f32>(4)?;
    let (graph, _) =
        Queue::global()?.record(|cpu| cpu.command().single_task((), |_, ()| Ok(())))?;
    let refusals = [
        queue.command().kernel(memory.read(), |_, _| Ok(())).map(drop),
        queue.parallel_for(4, memory.write(), |_, value| *value = 1.0).map(drop),
        queue.record(|gpu| gpu.command().single_task((), |_, ()| Ok(()))).map(drop),
        queue.command().replay(&graph).map(drop),
        queue.device().direct(|_| Ok(())),
    ];
    for refusal in refusals.map(Result::unwrap_err) {
        assert!(refusal.to_string().contains("cannot run a Rust closure"), "{refusal}");
    }
    let missing = quernel::sum(&[quernel::Complex::new(1.0f32, 0.0)]).on(&queue).run().unwrap_err();
    assert!(missing.to_string().contains("sum has no entry for complex64 on gpu"), "{missing}");
    Ok(())
}

#[cube(launch)]
fn twice(x: &Array<f32>, out: &mut Array<f32>, from: u32, to: u32, len: u32) {
    if ABSOLUTE_POS < len as usize {
        out[to as usize + ABSOLUTE_POS] = 2.0 * x[from as usize + ABSOLUTE_POS];
    }
}

fn launch_double(session: &Session<'_>, x: &gpu::Tensor, out: &gpu::Tensor, units: u32) {
    let (cubes, units) = (session.cubes(x.len().div_ceil(units as usize)), CubeDim::new_1d(units));
    let (from, to, len) = (x.offset() as u32, out.offset() as u32, x.len() as u32);
    with_client!(session, client => twice::launch(client, cubes, units, x.arg(), out.arg(), from, to, len));
}

fn doubled(
    queue: &Queue,
    depends: &[Event],
    x: &Values,
    out: &Values,
    units: u32,
) -> Result<Event> {
    gpu::submit(queue, depends, &[x], &[out], move |session, inputs, outputs| {
        launch_double(session, &inputs[0], &outputs[0], units);
        Ok(())
    })
}

#[test]
fn a_users_kernel_can_be_registered_and_replayed() -> Result<()> {
    static DOUBLE: Signature = Signature { name: "double", inputs: &["x"], keyed: 1, params: &[] };
    fn entry(queue: &Queue, arrays: &mut Arrays, _: &Params, depends: &[Event]) -> Result<Event> {
        let x = arrays.input("x")?.contiguous()?;
        doubled(queue, depends, &x, &arrays.output(DType::F32, x.shape())?, 64)
    }
    let Some(queue) = gpu() else { return Ok(()) };
    registry::register(Entry::new(&DOUBLE, DType::F32, None, DType::F32, entry).on(Backend::Gpu))?;
    let results = quernel::call("double").input("x", &[1.0f32, 2.5]).on(&queue).run()?;
    assert_eq!(results[0].to_vec::<f32>()?, [2.0, 5.0]);

    let (x, out) = (&results[0], Values::zeros(&queue, &[2], DType::F32)?);
    let (graph, _) = queue.record(|queue| {
        doubled(queue, &[], x, &out, 64)?;
        queue.command().copy(out.memory(), x.memory())
    })?;
    (0..3).try_for_each(|_| queue.command().replay(&graph).map(drop))?;
    assert_eq!(x.to_vec::<f32>()?, [16.0, 40.0]);
    Ok(())
}

#[test]
fn events_order_work_across_devices_without_blocking() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    let (cpu, (open, gate)) = (Queue::global()?, mpsc::channel::<()>());
    let shared = Values::zeros(&queue, &[1000], DType::F32)?;
    let resident = Values::zeros((&queue, UsmType::Device), &[1000], DType::F32)?;
    let gated = cpu.command().host_task((), move |_, ()| gate.recv().map_err(Error::custom))?;
    let values = shared.usm::<f32>()?;
    cpu.command()
        .after([&gated])
        .parallel_for(1000, values.write(), |i, value| *value = i as f32)?;
    let first = doubled(&queue, &[], &shared, &resident, 64)?;
    let second = doubled(&queue, &[], &resident, &shared, 64)?;
    cpu.parallel_for(1000, values.write(), |_, value| *value += 1.0)?;
    let last = cpu.command().after([&second]).kernel((), |_, ()| Ok(()))?;
    assert!(!first.is_done() && !last.is_done());
    open.send(()).unwrap();
    last.wait()?;
    assert_eq!(*values.host_read()?, Vec::from_iter((0..1000).map(|i| (4 * i + 1) as f32)));
    Ok(())
}

#[test]
fn failures_arrive_on_the_event_and_the_queue_lives_on() -> Result<()> {
    let Some(queue) = gpu() else { return Ok(()) };
    let x = Values::copy_of(&queue, &[1.0f32])?;
    let fresh = || Values::zeros(&queue, &[1], DType::F32);

    let out = fresh()?;
    let too_wide = doubled(&queue, &[], &x, &out, 1 << 20)?.wait().unwrap_err();
    assert!(matches!(too_wide, Error::Driver(_)), "{too_wide}");
    assert!(out.to_vec::<f32>().is_err());

    let panicked = gpu::submit(&queue, &[], &[], &[], |_, _, _| panic!("on purpose"))?.wait();
    assert!(matches!(panicked, Err(Error::Panicked(_))));

    let strayed = gpu::submit(&queue, &[], &[&x], &[], |session, inputs, _| {
        let elsewhere = || session.download::<f32>(&inputs[0]).map(drop);
        assert!(std::thread::scope(|scope| scope.spawn(elsewhere).join().is_err()));
        Ok(())
    });
    strayed?.wait()?;

    let inner = x.clone();
    let waited = gpu::submit(&queue, &[], &[], &[], move |_, _, _| inner.to_vec::<f32>().map(drop));
    assert!(matches!(waited?.wait(), Err(Error::WaitInCommand)));

    let len = gpu::abilities(queue.device())?.max_buffer / 4 + 1;
    let oversize = x.broadcast_to(&[len])?.copy()?.wait().unwrap_err();
    assert!(oversize.to_string().contains("largest buffer"), "{oversize}");

    let out = fresh()?;
    doubled(&queue, &[], &x, &out, 64)?;
    assert_eq!(out.item::<f32>()?, 2.0);
    Ok(())
}

/// The limit is read once, so this test runs itself in a process that has one.
#[test]
fn running_out_of_memory_fails_one_command() -> Result<()> {
    const NAME: &str = "runtime::running_out_of_memory_fails_one_command";
    let Some(queue) = gpu() else { return Ok(()) };
    if std::env::var_os("QUERNEL_GPU_MEMORY").is_none() {
        let mut child = Command::new(std::env::current_exe()?);
        let ran = child.args(["--exact", NAME]).env("QUERNEL_GPU_MEMORY", "10000000").output()?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        assert!(ran.status.success() && printed.contains("1 passed"), "{printed}");
        return Ok(());
    }
    let megabytes = |count: usize| Values::ones(&queue, &[count << 18], DType::F32);
    let held = megabytes(6)?;
    held.wait()?;
    assert!(matches!(megabytes(5)?.wait(), Err(Error::OutOfMemory { .. })));
    drop(held);
    assert!(megabytes(5)?.to_vec::<f32>()?.iter().all(|&value| value == 1.0));
    queue.device().trim();
    let stats = queue.device().memory_stats();
    assert_eq!((stats.in_use, stats.cached), (0, 0));
    Ok(())
}
