//! Moments gathered in pieces are those of the whole.

use proptest::prelude::*;
use quernel::{DType, Fault, Layout, Moments, Result, Slice};
use quernel_tests::config;
use quernel_tests::reductions::{total, variance};

use quernel_tests::reductions::inputs::{Random, Sample};
use quernel_tests::reductions::oracle::{agrees, elements, shown};

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn pieces_merge_in_any_order(seed: u64, rows in 1..300_usize, skip_nan: bool) {
        let random = &mut Random::new(seed);
        let dtype = random.pick(&[DType::F32, DType::F64, DType::I64, DType::U8]);
        let sample = Sample::hostile(random, dtype, Layout::row_major(&[rows, 2]).unwrap());
        let (whole, mut first) = (sample.array(), 0);
        let mut accumulators = [(); 3].map(|()| Moments::along(&[0]).skip_nan(skip_nan));
        while first < rows as isize {
            let end = first + random.pick(&[0, 1, 1, 7, 90]);
            accumulators[random.below(3)].update(whole.slice(&[Slice::from(first..end)])).unwrap();
            first = end;
        }
        let [mut merged, others @ ..] = accumulators;
        others.iter().for_each(|other| merged.merge(other).unwrap());
        let results = [merged.mean(), merged.std(1)].map(|call| elements(&call.run().unwrap()));
        for column in 0..2 {
            let values = sample.elements.iter().skip(column).step_by(2).map(|element| element[0]);
            let values: Vec<_> = values.filter(|value| !(skip_nan && value.is_nan())).collect();
            let weights = vec![1.0; values.len()];
            for (result, expected) in results.iter().zip([total(&values, &weights, true), variance(&[values], &weights, 1.0, true)]) {
                let got = result[column][0];
                prop_assert!(agrees(got, DType::F64, &expected), "{got:?} is not {}", shown(&expected));
            }
        }
    }
}

#[test]
fn a_refused_piece_leaves_the_accumulator_as_it_was() -> Result<()> {
    let mut moments = Moments::along(&[0]);
    assert_eq!(moments.count().item::<f64>()?, 0.0);
    moments.update_weighted(&[0.0, 4.0], &[3, 1])?;
    assert_eq!(moments.update_weighted(&[1.0], &[-1]).unwrap_err().fault(), Some(Fault::Value));
    assert_eq!(moments.update(&[[1.0, 2.0]]).unwrap_err().fault(), Some(Fault::Shape));
    assert_eq!(
        [moments.count(), moments.mean(), moments.var(1)].map(|call| call.item::<f64>().unwrap()),
        [4.0, 1.0, 4.0]
    );
    Ok(())
}
