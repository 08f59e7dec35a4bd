//! A matrix product in work-groups that stage tiles in local memory, as one would write it in SYCL.
//!
//! `cargo run --release --example tiled_matmul`

use quernel::{Device, Event, NdRange, Queue, Result, Usm, local};

/// A group computes this many rows and columns of the product.
const TILE: usize = 64;

/// Submits `c = a b`, for row-major `a` of `m` by `k` and `b` of `k` by `n`.
fn matmul(queue: &Queue, [a, b, c]: [&Usm<f32>; 3], [m, k, n]: [usize; 3]) -> Result<Event> {
    let tile = || local::<[f32; TILE]>(TILE);
    let access = (a.read(), b.read(), c.overwrite(), tile(), tile(), tile());
    queue.named("matmul").groups(
        NdRange::new([m, n], [TILE, TILE]),
        access,
        // A body this long is compiled for the device's SIMD level only if it is inlined.
        #[inline(always)]
        move |group, (a, b, mut c, a_tile, b_tile, sums)| {
            let ([top, left], [rows, columns]) = (group.origin(), group.size());
            for start in (0..k).step_by(TILE) {
                let depth = TILE.min(k - start);
                // Local memory is a plain slice, so the group loads it with plain copies.
                for row in 0..rows {
                    a_tile[row][..depth].copy_from_slice(&a[(top + row) * k + start..][..depth]);
                }
                for step in 0..depth {
                    b_tile[step][..columns]
                        .copy_from_slice(&b[(start + step) * n + left..][..columns]);
                }
                // Each row of sums stays in vector registers while the tile of `b` streams past.
                for (sums, a_row) in sums.iter_mut().zip(&*a_tile).take(rows) {
                    let mut row = *sums;
                    for (a, b_row) in a_row[..depth].iter().zip(&*b_tile) {
                        for column in 0..TILE {
                            row[column] += a * b_row[column];
                        }
                    }
                    *sums = row;
                }
            }
            group.items(|item| c[item.local] = sums[item.local[0]][item.local[1]]);
        },
    )
}

fn main() -> Result<()> {
    let queue = Queue::builder(Device::global()?).profiling(true).build();
    // No side is a whole number of tiles. Small whole numbers make the product exact.
    let [m, k, n] = [500, 300, 700];
    let matrix = |len: usize, period: usize| {
        Usm::from_vec((0..len).map(|i| (i % period) as f32 - 3.0).collect())
    };
    let (a, b, c) = (matrix(m * k, 7), matrix(k * n, 11), queue.zeros(m * n)?);

    let event = matmul(&queue, [&a, &b, &c], [m, k, n])?;

    let (a, b, c) = (a.host_read()?, b.host_read()?, c.host_read()?);
    for at in (0..m * n).step_by(13) {
        let expected: f32 = (0..k).map(|step| a[at / n * k + step] * b[step * n + at % n]).sum();
        assert_eq!(c[at], expected, "at row {}, column {}", at / n, at % n);
    }
    let time = event.times().expect("the queue is profiling").duration();
    let rate = 2e-9 * (m * k * n) as f64 / time.as_secs_f64();
    println!("{m} x {k} x {n} on {}: {time:.1?}, {rate:.0} GFLOP/s", queue.device());
    Ok(())
}
