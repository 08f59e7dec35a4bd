//! A device with a cap on its memory.

use quernel::{Array, DType, Device, Error, Format, Matrix, Queue, Result};

const SIDE: usize = 400;

fn capped(bytes: usize) -> Result<Queue> {
    Ok(Queue::new(&Device::builder().threads(2).memory_limit(bytes).build()?))
}

/// Adopted memory, which the cap does not count.
fn table(queue: &Queue, shape: &[usize]) -> Result<Array> {
    let values = (0..shape.iter().product()).map(|i: usize| (i * i % 1_009) as f64);
    Array::from_vec(queue, values.collect(), shape)
}

#[test]
fn an_oversized_request_is_refused_and_the_next_succeeds() -> Result<()> {
    let queue = capped(16 << 20)?;
    let (small, large) = (table(&queue, &[1_000, 1])?, table(&queue, &[2_000, 1])?);
    for _ in 0..3 {
        let refused = quernel::cdist(&large, &large).submit();
        assert!(matches!(refused, Err(Error::OutOfMemory { bytes: 32_000_000 })));
        let distances = quernel::cdist(&small, &small).run()?;
        assert_eq!(distances.to_vec::<f64>()?[..4], [0.0, 1.0, 4.0, 9.0]);
    }
    Ok(())
}

#[test]
fn a_request_that_fits_only_an_empty_pool_succeeds_once_that_is_so() -> Result<()> {
    let queue = capped(16 << 20)?;
    let x = table(&queue, &[1_200, 1])?;
    let held = quernel::cdist(&x, &x).run()?;
    let second = quernel::cdist(&x, &x).submit()?;
    assert!(matches!(second.wait(), Err(Error::OutOfMemory { .. })));
    let expected = held.into_vec::<f64>()?;
    assert_eq!(quernel::cdist(&x, &x).run()?.to_vec::<f64>()?, expected);
    Ok(())
}

/// Raising the cap step by step makes each allocation of a call the one that fails.
#[test]
fn under_any_cap_a_call_is_right_or_refused_and_keeps_nothing() -> Result<()> {
    type Request = fn(&Array) -> Result<Array>;
    let requests: [(&str, Request); 12] = [
        ("add", |x| quernel::add(x, x.transpose()).run()),
        ("select_mask", |x| quernel::select_mask(x, quernel::less(x, 900).run()).run()),
        ("quantile", |x| quernel::quantile(x, quernel::divide(x, 1_009).run()).run()),
        ("cov", |x| quernel::cov(x).run()),
        ("correlate", |x| quernel::convolve(x.reshape(&[-1]), x.reshape(&[-1])).run()),
        ("bincount", |x| quernel::bincount(x.reshape(&[-1])?.astype(DType::I32)).run()),
        ("histogram", |x| Ok(quernel::histogram(x).bins(50_000).weights(x).run()?.0)),
        ("cdist", |x| quernel::cdist(x, x).metric("cosine").run()),
        ("knn", |x| Ok(quernel::knn(x, x, 100).run()?.1)),
        ("radius", |x| Ok(quernel::radius(x, x, 1e9).run()?.1)),
        ("kde", |x| quernel::kde(x.reshape(&[-1, 8]), x.reshape(&[-1, 8]), 20.0).run()),
        ("sparse", |x| quernel::pdist(&Matrix::try_from(x.clone())?.to_sparse(Format::Csr)?).run()),
    ];
    let free = capped(usize::MAX)?;
    for (name, request) in requests {
        let bytes = |queue: &Queue| request(&table(queue, &[SIDE, SIDE])?)?.memory().to_vec();
        let (expected, mut cap) = (bytes(&free)?, 64 << 10);
        loop {
            let queue = capped(cap)?;
            match bytes(&queue) {
                Ok(found) => break assert!(found == expected, "{name} is wrong under {cap}"),
                Err(Error::OutOfMemory { .. }) => cap += cap / 4,
                Err(other) => panic!("{name} under {cap}: {other}"),
            }
            queue.barrier()?.wait()?;
            assert_eq!(queue.device().memory_stats().in_use, 0, "{name} under {cap}");
            assert_eq!(quernel::sum(&[1, 2]).on(&queue).submit()?.item::<i64>()?, 3);
        }
    }
    Ok(())
}
