//! Values as unsigned keys, and quantiles from those.

use cubecl::intrinsic;
use cubecl::prelude::*;

use crate::Item;
use crate::number::{Wide, from_key, is_nan, key_of};

define_scalar!(pub(super) Key);

/// Makes [`Key`] stand for a type that holds the keys of `item`, in the rest of the kernel.
#[cube]
#[allow(unused_variables)]
pub(super) fn use_keys_of(#[comptime] item: Item) {
    intrinsic!(|scope| {
        scope.register_type::<Key>(if item.size() == 8 { Item::U64 } else { Item::U32 }.storage())
    })
}

/// Every NaN has the highest key there is.
#[cube]
pub(super) fn ranked(bits: u64, #[comptime] item: Item) -> Key {
    Key::cast_from(select(is_nan(bits, item), item.mask(), key_of(bits, item)))
}

/// The point `fraction` of the way between the values of two keys. A NaN fraction gives NaN.
#[cube]
pub(super) fn between(
    low: u64,
    high: u64,
    fraction: u64,
    #[comptime] item: Item,
    #[comptime] result: Item,
) -> u64 {
    if result.is_float() {
        let start = Wide::of(from_key(low, item), item);
        let share = Wide::of(fraction, Item::F64);
        let rest = Wide::sum(Wide::one(), share.with_sign(true));
        let end = Wide::of(from_key(high, item), item);
        let point = Wide::sum(Wide::product(start, rest), Wide::product(end, share));
        Wide::pick(low == high || share.is_zero(), start, point)
            .unless(false, share.is_nan())
            .rounded(result)
    } else {
        from_key(low, item)
    }
}
