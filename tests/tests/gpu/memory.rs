//! Memory on a GPU, and its way to and from the host.

use quernel::{Array, Queue, UsmKind};
use quernel_tests::gpu;

#[test]
fn arrays_go_there_and_back() {
    let Some(gpu) = gpu() else { return };
    let values = Vec::from_iter((0..100_000).map(|i| i as f32));
    for kind in [UsmKind::Host, UsmKind::Shared, UsmKind::Device] {
        let here = Array::copy_of(Queue::global().unwrap(), &values).unwrap();
        let there = Array::copy_of((&gpu, kind), &here).unwrap().copy().unwrap();
        assert_eq!(there.to_vec::<f32>().unwrap(), values);
        let back = Array::copy_of(here.queue(), &there).unwrap();
        assert_eq!(back.to_vec::<f32>().unwrap(), values);
    }
}
