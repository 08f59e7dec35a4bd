//! What the fuzz targets share.

use std::sync::LazyLock;

use arbitrary::{Arbitrary, Unstructured};
use quernel::{Device, Error, Queue};

/// A queue whose device refuses large results, so that no input can exhaust the machine.
pub fn queue() -> &'static Queue {
    static QUEUE: LazyLock<Queue> = LazyLock::new(|| {
        Queue::new(&Device::builder().threads(1).memory_limit(1 << 20).build().unwrap())
    });
    &QUEUE
}

/// A number that is mostly small, and otherwise near a limit or anything at all.
#[derive(Clone, Copy, Debug)]
pub struct Int(pub isize);

impl Arbitrary<'_> for Int {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> arbitrary::Result<Self> {
        Ok(Self(match u8::arbitrary(bytes)? {
            small @ ..200 => isize::from(small % 7),
            negative @ ..240 => -isize::from(negative % 7),
            240..250 => 1isize.wrapping_shl(bytes.arbitrary()?),
            250..252 => isize::MAX,
            252..254 => isize::MIN,
            _ => bytes.arbitrary()?,
        }))
    }
}

/// The numbers as strides or positions.
pub fn signed(numbers: &[Int]) -> Vec<isize> {
    numbers.iter().map(|number| number.0).collect()
}

/// The numbers as lengths, where the negative ones become enormous.
pub fn unsigned(numbers: &[Int]) -> Vec<usize> {
    numbers.iter().map(|number| number.0 as usize).collect()
}

/// Both results, if the library and the model accept the input. They must agree on that, and a
/// refusal must blame an argument.
#[track_caller]
pub fn agreed<T, M>(found: Result<T, Error>, model: Option<M>) -> Option<(T, M)> {
    match (found, model) {
        (Ok(found), Some(model)) => Some((found, model)),
        (Err(Error::Argument(_)), None) => None,
        (Ok(_), None) => panic!("bad input was accepted"),
        (Err(error), _) => panic!("unexpected error: {error}"),
    }
}
