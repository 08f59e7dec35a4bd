//! Work-groups.

use quernel_queue::combine::{Max, Sum};
use quernel_queue::{Error, NdRange, Usm, local};

use crate::support::*;

#[test]
fn groups_reduce_through_local_memory_and_the_last_may_be_short() {
    on_each_size(|queue| {
        let values = Vec::from_iter(0..100_001u64);
        let expected = Vec::from_iter(values.chunks(256).map(|group| group.iter().sum::<u64>()));
        let (x, sums) = (Usm::from_vec(values), queue.zeros(expected.len())?);
        let range = NdRange::new(x.len(), 256);
        for range in [range, range.shuffled(1)] {
            let access = (x.read(), sums.write().per_group(1), local::<u64>(256));
            queue.groups(range, access, |group, (x, sum, tile)| {
                assert!(tile.iter().all(|&stale| stale == 0));
                group.items(|item| tile[item.local] += x[item.global]);
                sum[0] = group.reduce(tile, Sum);
            })?;
            assert_eq!(sums.to_vec()?, expected);
        }
        Ok(())
    });
}

#[test]
fn collectives_scan_broadcast_and_vote() {
    on_each_size(|queue| {
        let x = queue.upload(&[3, 1, 4, 1, 5, 9, 2])?;
        queue.groups(NdRange::new(7, 4), (x.write(), local::<i32>(4)), |group, (x, copy)| {
            let copy = &mut copy[..group.size()];
            copy.copy_from_slice(x);
            assert_eq!(group.any(|item| copy[item.local] == 9), group.id() == 1);
            assert_eq!(group.all(|item| copy[item.local] > 1), group.origin() == 4);
            assert_eq!(group.inclusive_scan(copy, Max), group.reduce(x, Max));
            assert_eq!(copy, [&[3, 3, 4, 4][..], &[5, 9, 9]][group.id()]);
            assert_eq!(group.broadcast(copy, 2), copy[0]);
            assert_eq!(group.exclusive_scan(x, Sum), [9, 16][group.id()]);
            assert_eq!(group.count(), 2);
        })?;
        assert_eq!(x.to_vec()?, [0, 3, 4, 8, 0, 5, 14]);
        Ok(())
    });
}

#[test]
fn tiles_cover_ragged_ranges_exactly() {
    on_each_size(|queue| {
        let (flat, cube) = (queue.zeros::<usize>(37 * 53)?, queue.zeros::<usize>(5 * 6 * 7)?);
        queue.groups(NdRange::new([37, 53], [8, 16]), flat.write(), |group, mut tile| {
            let [top, left] = group.origin();
            for row in 0..tile.size()[0] {
                tile.row_mut([row, 0])
                    .iter_mut()
                    .zip((top + row) * 53 + left..)
                    .for_each(|(out, at)| *out += at);
            }
        })?;
        queue.groups(
            NdRange::new([5, 6, 7], [2, 4, 3]).shuffled(7),
            cube.write(),
            |group, mut tile| {
                group.items(|item| {
                    let ([i, j, k], [a, b, c]) = (item.global, item.local);
                    assert_eq!(item.linear, (a * 4 + b) * 3 + c);
                    tile[item.local] += (i * 6 + j) * 7 + k;
                });
            },
        )?;
        assert_eq!(flat.to_vec()?, Vec::from_iter(0..flat.len()));
        assert_eq!(cube.to_vec()?, Vec::from_iter(0..cube.len()));
        Ok(())
    });
}

#[test]
fn a_group_cannot_reach_outside_its_part() {
    on_each_size(|queue| {
        let x = queue.zeros::<u8>(16)?;
        assert_fault!(queue.groups(NdRange::new(16, 0), (), |_, ()| ()), Value);
        assert_fault!(queue.groups(NdRange::new([4, 5], [2, 2]), x.write(), |_, _| ()), Shape);
        assert_fault!(queue.groups(NdRange::new(16, 4), x.write().per_group(5), |_, _| ()), Shape);
        let outside = queue
            .run()
            .groups(NdRange::new([4, 4], [4, 3]), x.write(), |_, mut tile| tile[[0, 1]] = 1);
        assert_fails!(outside, Error::Panicked(_));
        Ok(())
    });
}

#[test]
fn shuffling_exposes_a_missing_barrier() {
    on_each_size(|queue| {
        let racy = |range: NdRange<usize>| {
            let x = queue.zeros::<u32>(64)?;
            queue.groups(range, x.write(), |group, x| {
                group.items(|item| x[item.local] = x[item.local.saturating_sub(1)] + 1);
            })?;
            x.to_vec()
        };
        let range = NdRange::new(64, 64);
        assert_ne!(racy(range)?, racy(range.shuffled(0))?);
        Ok(())
    });
}
