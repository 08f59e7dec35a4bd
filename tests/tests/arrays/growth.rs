//! Results that nobody waits for do not pile up.

use quernel::{Array, Device, Queue, Result};

#[test]
fn ten_thousand_unawaited_distance_matrices_take_the_memory_of_a_few() -> Result<()> {
    const RESULT_BYTES: usize = 8 << 20;
    let queue = Queue::new(&Device::builder().threads(2).build()?);
    let x = Array::from_vec(&queue, (0..1_024).map(f64::from).collect(), &[1_024, 1])?;
    for _ in 0..10_000 {
        quernel::cdist(&x, &x).submit()?;
    }
    queue.wait()?;
    let stats = queue.device().memory_stats();
    assert!((RESULT_BYTES..=4 * RESULT_BYTES).contains(&stats.peak), "{stats:?}");
    assert_eq!(stats.in_use, 0);
    Ok(())
}
