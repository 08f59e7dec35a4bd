//! A filter selects exactly the device that it names. Any other text is refused by name, and the
//! other names that quernel parses survive being printed and parsed again.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use libfuzzer_sys::fuzz_target;
use quernel::{DType, Device, Error, Format, SimdLevel, UsmType};
use quernel_fuzz::agreed;

/// The device that has `filter` among its spellings. As in SYCL, `*` stands for any backend.
fn named(filter: &str) -> Option<Device> {
    let filter = filter.to_ascii_lowercase();
    let spells = |kind: &str, number: usize| match filter.strip_prefix(kind) {
        Some("") => number == 0,
        rest => rest.and_then(|rest| rest.strip_prefix(':')).map(str::parse) == Some(Ok(number)),
    };
    let mut backends = Vec::new();
    Device::all().unwrap().into_iter().enumerate().find_map(|(overall, device)| {
        let number = backends.iter().filter(|&&earlier| earlier == device.backend()).count();
        backends.push(device.backend());
        let is_named = filter.parse() == Ok(overall)
            || spells("*", overall)
            || spells(&device.backend().to_string(), number);
        is_named.then_some(device)
    })
}

fn round_trip<T: FromStr<Err = Error> + Display + Debug + PartialEq>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => assert_eq!(value.to_string().parse::<T>().unwrap(), value),
        Err(error) => assert!(error.fault().is_some(), "{error}"),
    }
}

fuzz_target!(|text: &str| {
    let selected = Device::select(text);
    if let Err(error) = &selected {
        assert!(error.to_string().starts_with("filter: "), "{error}");
    }
    if let Some((selected, named)) = agreed(selected, named(text)) {
        assert_eq!(selected, named);
    }
    round_trip::<DType>(text);
    round_trip::<Format>(text);
    round_trip::<SimdLevel>(text);
    round_trip::<UsmType>(text);
});
