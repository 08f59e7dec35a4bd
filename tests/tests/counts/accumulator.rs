use proptest::prelude::*;
use quernel::{Array, DType, Fault, Histogram, Queue, Result};
use quernel_tests::config;
use quernel_tests::counts::bin_of;

use quernel_tests::counts::columns::{Column, Expected, points, real_dtypes, rng, unit};

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn pieces_merge_into_the_whole(
        seed: u64, bins in 1..50_usize, weighted: bool,
        pieces in prop::collection::vec((real_dtypes(), real_dtypes(), 0..2_000_usize, 0..3_usize), 0..6),
    ) {
        let (rng, empty) = (&mut rng(seed), Histogram::even(bins, -5.0, 40.0).unwrap());
        let (edges, mut parts) = (points(empty.edges()), vec![empty.clone(); 3]);
        let (mut places, mut all_weights) = (Vec::new(), Column::weights(rng, DType::F64, &[0]));
        for (dtype, weight_dtype, len, part) in pieces {
            let piece = Column::new(rng, dtype, &[len], |rng| (60.0 * unit(rng) - 10.0).into());
            let weights = Column::weights(rng, weight_dtype, &[len]);
            match weighted {
                true => parts[part].update_weighted(piece.host(), weights.host()).unwrap(),
                false => parts[part].update(piece.host()).unwrap(),
            }
            places.extend(piece.values.iter().map(|&value| bin_of(value, &edges)));
            all_weights.values.extend(weights.values);
        }
        let mut whole = empty;
        whole.merge_state(parts[0].state()).unwrap();
        parts[1..].iter().for_each(|part| whole.merge(part).unwrap());
        Expected::new(&places, weighted.then_some(&all_weights), bins).check(&whole.counts().run().unwrap());
    }
}

#[test]
fn many_small_pieces_are_not_lost() -> Result<()> {
    let mut histogram = Histogram::new(&[0, 1, 3])?;
    histogram.update(&[0.5, 2.0])?;
    histogram.update(Array::copy_of(Queue::global()?, &[3.0])?)?;
    assert_eq!(histogram.counts().run()?.dtype(), DType::I64);
    assert_eq!(histogram.density().run()?.to_vec::<f64>()?, [1.0 / 3.0, 1.0 / 3.0]);
    (0..4_096).try_for_each(|_| histogram.update_weighted(&[0.5], &[2_f32.powi(-54)]))?;
    assert_eq!(histogram.counts().run()?.to_vec::<f64>()?, [1.0 + 2_f64.powi(-42), 2.0]);
    Ok(())
}

#[test]
fn a_refused_piece_or_merge_changes_nothing() -> Result<()> {
    let mut histogram = Histogram::new(&[0, 1, 2])?;
    histogram.update_weighted(&[0], &[i64::MAX])?;
    let errors = [
        histogram.merge(&Histogram::new(&[0, 1])?),
        histogram.merge(&Histogram::new(&[0, 1, 3])?),
        histogram.update(&[0, 1]),
        histogram.update_weighted(&[1], &[u64::MAX]),
    ];
    let faults = errors.map(|result| result.unwrap_err().fault().unwrap());
    assert_eq!(faults, [Fault::Value, Fault::Value, Fault::Overflow, Fault::Overflow]);
    histogram.merge(&Histogram::even(2, 0.0, 2.0)?)?;
    assert_eq!(histogram.counts().run()?.to_vec::<i64>()?, [i64::MAX, 0]);
    Ok(())
}
