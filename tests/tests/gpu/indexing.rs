//! Reading and writing by indices and by masks.
//!
//! Each case compiles kernels, so the cases are samples. `PROPTEST_CASES` asks for more.

use proptest::prelude::*;
use quernel::{DType, Fault, OutOfBounds, Result};
use quernel_tests::elementwise::indexing::{check_indices, check_mask, indexed};
use quernel_tests::{config, gpu};

const DTYPES: &[DType] = &[DType::U8, DType::I16, DType::F32, DType::I64];

proptest! {
    #![proptest_config(config(8))]

    #[test]
    fn indices_pick_what_the_reference_does(indexed in indexed(DTYPES), seed: u64, few: bool) {
        let Some(queue) = gpu() else { return Ok(()) };
        check_indices(&[queue.device().clone()], indexed, seed, few);
    }

    #[test]
    fn a_mask_picks_what_the_reference_does(indexed in indexed(DTYPES), seed: u64, repeated: bool) {
        let Some(queue) = gpu() else { return Ok(()) };
        check_mask(&[queue.device().clone()], indexed, seed, repeated);
    }
}

#[test]
fn an_index_out_of_bounds_is_refused_wrapped_or_clipped() -> Result<()> {
    let Some(queue) = &gpu() else { return Ok(()) };
    let with = |x: &[i32], mode| {
        quernel::take(x, &[-4, -1, 7, -6]).mode(mode).on(queue).run()?.to_vec::<i32>()
    };
    let error = with(&[10, 20, 30], OutOfBounds::Raise).unwrap_err();
    assert_eq!(error.to_string(), "indices: index -6 is out of bounds for size 3");
    assert_eq!(with(&[10, 20, 30], OutOfBounds::Wrap)?, [30, 30, 20, 10]);
    assert_eq!(with(&[10, 20, 30], OutOfBounds::Clip)?, [10, 10, 30, 10]);
    assert_eq!(with(&[], OutOfBounds::Clip).unwrap_err().fault(), Some(Fault::OutOfRange));
    assert_eq!(quernel::ravel_index(&[1, 2], -1, 3).on(queue).run()?.to_vec::<i64>()?, [5, 8]);
    Ok(())
}
