//! Memory on a GPU, and its way to and from the host.

use std::sync::LazyLock;

use proptest::prelude::*;
use quernel::{Array, DType, Error, Fault, Format, Layout, Matrix, Queue, Result, Usm, UsmType};
use quernel_tests::{config, gpu};

const KINDS: [UsmType; 3] = [UsmType::Host, UsmType::Shared, UsmType::Device];

#[test]
fn arrays_go_there_and_back() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    for (kind, rows) in KINDS.into_iter().flat_map(|kind| [(kind, 0), (kind, 3), (kind, 20_000)]) {
        let values = Vec::from_iter((0..rows * 5).map(|i| i as f32));
        let here = Array::from_vec(Queue::global()?, values.clone(), &[rows, 5])?.transpose();
        let there = Array::copy_of((&gpu, kind), &here)?;
        assert_eq!((there.queue(), there.usm_type()), (&gpu, kind));
        assert_eq!(there.to_vec::<f64>()?, here.to_vec::<f64>()?);
        assert_eq!(Array::copy_of(here.queue(), there.transpose())?.to_vec::<f32>()?, values);
        assert_eq!(Array::copy_of((&gpu, kind), &values)?.copy()?.to_vec::<f32>()?, values);
    }
    Ok(())
}

#[test]
fn matrices_go_there_and_back() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let (cpu, values) = (Queue::global()?, vec![1.0f32, 2.0, 3.0]);
    let sparse = Matrix::sparse(cpu, Format::Csr, [2, 3], values, vec![2, 0, 2], vec![0, 3, 3])?;
    for here in [sparse.to_dense()?, sparse] {
        let there = Matrix::copy_of((&gpu, UsmType::Device), &here)?;
        assert_eq!(there.get::<f32>(0, 2)?, 4.0);
        there.set(0, 0, 7)?;
        assert_eq!(there.to_vec::<f32>()?, [7.0, 0.0, 4.0, 0.0, 0.0, 0.0]);
        let back = Matrix::copy_of(cpu, &there)?;
        assert_eq!((back.format(), back.to_vec::<f32>()?), (here.format(), there.to_vec()?));
    }
    let malformed = Matrix::pattern(&gpu, Format::Csr, [1, 3], vec![3], vec![0, 1]);
    assert!(malformed.unwrap_err().to_string().contains("indices[0]"));
    Ok(())
}

#[test]
fn a_call_never_moves_an_array_between_devices() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let there = Array::copy_of(&gpu, &[1.0f32, 2.0])?;
    let refused = quernel::sum(&there).on(Queue::global()?).run().unwrap_err();
    assert!(refused.to_string().contains("different device"), "{refused}");
    assert_eq!(there.to_queue(Queue::global()?).unwrap_err().fault(), Some(Fault::Value));
    Ok(())
}

#[test]
fn device_memory_is_kept_from_the_hosts_code() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let memory = Usm::from_slice(gpu.device(), &[1u32, 2], UsmType::Device)?;
    assert!(matches!(memory.host_read(), Err(Error::DeviceMemory)));
    let frozen = memory.freeze()?;
    let read = Queue::global()?.run().kernel(frozen.read(), |_, _| Ok(()));
    assert!(matches!(read, Err(Error::DeviceMemory)));
    assert_eq!(frozen.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn a_misaligned_view_is_refused() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let bytes = Usm::<u8>::zeroed(gpu.device(), 16, UsmType::Device)?.slice(2..10)?;
    let view = Array::from_bytes(&gpu, &bytes, DType::F32, &Layout::row_major(&[2])?);
    assert!(view.unwrap_err().to_string().contains("not aligned"));
    Ok(())
}

#[test]
fn a_failed_result_shows_nothing_of_an_earlier_one() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let secret = Array::copy_of(&gpu, &[7.0f32; 256])?;
    secret.copy()?.wait()?;
    let failed = Queue::global()?.command().kernel((), |_, ()| Err(Error::custom("no")))?;
    let result = quernel::astype(&secret, secret.dtype()).after(&[failed]).submit()?;
    assert!(result.to_vec::<f32>().is_err());
    Queue::global()?.run().kernel(result.memory().overwrite(), |_, _| Ok(()))?;
    assert_eq!(result.to_vec::<f32>()?, [0.0; 256]);
    Ok(())
}

const LEN: usize = 48;

/// One use of `len` bytes: what it does, on which allocations, from where to where, and a value.
type Step = (u8, [usize; 2], [usize; 2], usize, u8);

fn apply(step: Step, gpu: &Queue, memory: &[Usm<u8>], model: &mut [Vec<u8>]) -> Result<()> {
    let (action, [source, dest], [from, to], len, value) = step;
    let len = len.min(LEN - from.max(to));
    let (read, written) =
        (memory[source].slice(from..from + len)?, memory[dest].slice(to..to + len)?);
    let queue = if value % 2 == 0 { gpu } else { Queue::global()? };
    let (values, on_host) =
        (model[source][from..from + len].to_vec(), written.usm_type() != UsmType::Device);
    let expected = &mut model[dest][to..to + len];
    match action {
        0 if !read.overlaps(&written) => {
            queue.command().copy(&read, &written)?;
            expected.copy_from_slice(&values);
        }
        1 => {
            queue.command().fill(&written, value)?;
            expected.fill(value);
        }
        2 if on_host => {
            let add = move |bytes: &mut [u8]| bytes.iter_mut().for_each(|byte| *byte ^= value);
            queue.command().host_task(written.write(), move |_, bytes| {
                add(bytes);
                Ok(())
            })?;
            add(expected);
        }
        3 if on_host => {
            written.host_write()?.reverse();
            expected.reverse();
        }
        4 => {
            let view = |bytes| Array::from_usm(gpu, bytes, &[len]);
            view(&written)?.assign(view(&read)?)?;
            expected.copy_from_slice(&values);
        }
        5 => drop(gpu.command().prefetch(&read)?),
        _ => assert_eq!(read.to_vec()?, values),
    }
    Ok(())
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn any_uses_on_either_side_agree_with_plain_vectors(
        steps in prop::collection::vec((0u8..7, [0usize..5, 0..5], [0..LEN, 0..LEN], 0..=LEN, any::<u8>()), 0..30),
    ) {
        static GPU: LazyLock<Option<Queue>> = LazyLock::new(gpu);
        let Some(gpu) = &*GPU else { return Ok(()) };
        let counted = Vec::from_iter(0..LEN as u8);
        let mut model = vec![vec![0; LEN]; 3];
        let mut memory = KINDS.map(|kind| Usm::zeroed(gpu.device(), LEN, kind).unwrap()).to_vec();
        memory.push(Usm::from_slice(gpu.device(), &counted, UsmType::Device)?);
        memory.push(Usm::from_vec(counted.clone()));
        model.extend([counted.clone(), counted]);
        for step in steps {
            apply(step, gpu, &memory, &mut model)?;
        }
        for (memory, model) in memory.iter().zip(model) {
            prop_assert_eq!(memory.to_vec()?, model);
        }
    }
}
