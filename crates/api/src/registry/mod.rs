//! The function registry: (name, input element types, backend) gives an [`Entry`].
//!
//! Every typed function looks its entry up here on each call, so a replaced entry takes effect at
//! once, in every language.

mod entry;
mod params;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use entry::Key;
pub use entry::{Entry, KernelFn, Signature};
pub use params::{FromValue, Params, Value};

use crate::dtype::listed;
use crate::{Backend, DType, Error, Fault, Function, Result};

/// A function, by enum or by string.
#[derive(Clone, Copy, Debug)]
pub enum Name<'a> {
    /// A built-in function.
    Builtin(Function),
    /// A name that is looked up on each use.
    Text(&'a str),
}

impl From<Function> for Name<'_> {
    #[inline]
    fn from(function: Function) -> Self {
        Self::Builtin(function)
    }
}

impl<'a> From<&'a str> for Name<'a> {
    fn from(name: &'a str) -> Self {
        name.parse().map_or(Self::Text(name), Self::Builtin)
    }
}

impl<'a> Name<'a> {
    fn text(self) -> &'a str {
        match self {
            Self::Builtin(function) => function.name(),
            Self::Text(name) => name,
        }
    }

    #[inline]
    fn builtin(self, key: Key, backend: Backend) -> Option<Entry> {
        let Self::Builtin(function) = self else { return None };
        let builtin = function.builtin();
        let on_backend = match backend {
            Backend::Cpu => true,
            #[cfg(feature = "gpu")]
            Backend::Gpu => crate::gpu::has_entry(function, key.0, key.1),
            _ => false,
        };
        let applies = on_backend && (key.1.is_none() || builtin.signature.keyed == 2);
        let result = applies.then(|| (builtin.result_dtype)(key.0, key.1))??;
        Some(Entry {
            signature: &builtin.signature,
            key,
            backend,
            result,
            kernel: function.kernel(),
            body: Some(builtin.body),
        })
    }
}

/// What users changed, by function name. `None` hides a built-in entry.
type Changes = BTreeMap<&'static str, Vec<(Key, Backend, Option<Entry>)>>;

static CHANGES: RwLock<Changes> = RwLock::new(BTreeMap::new());

/// Until a built-in is changed, looking it up takes no lock.
static CHANGED: [AtomicBool; Function::ALL.len()] =
    [const { AtomicBool::new(false) }; Function::ALL.len()];

fn with_changes<R>(read: impl FnOnce(&Changes) -> R) -> R {
    read(&CHANGES.read().unwrap_or_else(PoisonError::into_inner))
}

fn find_in(changes: &Changes, name: Name<'_>, key: Key, backend: Backend) -> Option<Entry> {
    let changed = changes
        .get(name.text())
        .and_then(|list| list.iter().find(|change| (change.0, change.1) == (key, backend)));
    changed.map_or_else(|| name.builtin(key, backend), |change| change.2)
}

#[inline(always)]
pub(crate) fn find(name: Name<'_>, key: Key, backend: Backend) -> Option<Entry> {
    match name {
        Name::Builtin(function) if !CHANGED[function as usize].load(Ordering::Acquire) => {
            name.builtin(key, backend)
        }
        _ => with_changes(|changes| find_in(changes, name, key, backend)),
    }
}

fn signature_in(changes: &Changes, name: Name<'_>) -> Option<&'static Signature> {
    match name {
        Name::Builtin(function) => Some(function.signature()),
        Name::Text(name) => {
            changes.get(name)?.iter().find_map(|change| change.2).map(|entry| entry.signature)
        }
    }
}

/// The names of a function's arguments. An unknown function is [`Fault::Unknown`].
#[inline(always)]
pub fn signature<'a>(name: impl Into<Name<'a>>) -> Result<&'static Signature> {
    match name.into() {
        Name::Builtin(function) => Ok(function.signature()),
        name => {
            with_changes(|changes| signature_in(changes, name)).ok_or_else(|| unknown(name.text()))
        }
    }
}

/// The entry for a function, the element types of its keyed inputs, and a backend.
///
/// An unknown name is [`Fault::Unknown`]. Element types that the function does not take are
/// [`Fault::Type`], with the name of the input at fault. Both say what exists.
pub fn lookup<'a>(name: impl Into<Name<'a>>, dtypes: &[DType], backend: Backend) -> Result<Entry> {
    let name = name.into();
    let signature = signature(name)?;
    let key = match *dtypes {
        [first] => (first, None),
        [first, second] if signature.keyed == 2 => (first, Some(second)),
        _ => {
            let cause =
                format!("{} is keyed by {}, got {}", signature.name, signature.keyed, dtypes.len());
            return Err(Fault::Value.of("dtypes", cause));
        }
    };
    find(name, key, backend)
        .ok_or_else(|| unsupported(signature, signature.inputs[0], key, backend))
}

/// The name of every function, in order.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = Function::ALL.iter().map(|function| function.name()).collect();
    with_changes(|changes| {
        names.extend(changes.keys().filter(|&&name| signature_in(changes, name.into()).is_some()))
    });
    names.sort_unstable();
    names.dedup();
    names
}

/// Every entry of one function on one backend.
pub fn entries_of<'a>(name: impl Into<Name<'a>>, backend: Backend) -> Vec<Entry> {
    let name = name.into();
    let seconds = || std::iter::once(None).chain(DType::ALL.iter().copied().map(Some));
    let keys = DType::ALL.iter().flat_map(|&first| seconds().map(move |second| (first, second)));
    keys.filter_map(|key| find(name, key, backend)).collect()
}

/// Every entry on one backend, by name and then by element types.
pub fn entries(backend: Backend) -> Vec<Entry> {
    names().into_iter().flat_map(|name| entries_of(name, backend)).collect()
}

/// Adds an entry. It is an error if there is one under its key already.
pub fn register(entry: Entry) -> Result<()> {
    change(entry, |old| match old {
        Some(old) => Err(Fault::Value.of("entry", format!("{old:?} exists: replace or remove it"))),
        None => Ok(Some(entry)),
    })
    .map(drop)
}

/// Adds an entry in place of any under its key, and returns that one so that it can be put back.
pub fn replace(entry: Entry) -> Result<Option<Entry>> {
    change(entry, |_| Ok(Some(entry)))
}

/// Takes an entry out, built-in ones too, and returns it.
pub fn remove<'a>(name: impl Into<Name<'a>>, dtypes: &[DType], backend: Backend) -> Result<Entry> {
    let entry = lookup(name, dtypes, backend)?;
    Ok(change(entry, |_| Ok(None))?.unwrap_or(entry))
}

/// Puts what `decide` makes of the old entry under the key of `entry`, and returns the old one.
fn change(
    entry: Entry,
    decide: impl FnOnce(Option<Entry>) -> Result<Option<Entry>>,
) -> Result<Option<Entry>> {
    let Entry { signature, key, backend, .. } = entry;
    let keyed = 1 + usize::from(key.1.is_some());
    if !(keyed..=signature.inputs.len().min(2)).contains(&signature.keyed) {
        let cause = format!(
            "`keyed` is {}, for {} inputs and {keyed} element types",
            signature.keyed,
            signature.inputs.len()
        );
        return Err(Fault::Value.of("entry", cause));
    }
    let name = Name::from(signature.name);
    let mut changes = CHANGES.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = signature_in(&changes, name).filter(|&known| known != signature) {
        return Err(Fault::Value.of("entry", format!("its signature differs from {known:?}")));
    }
    let old = find_in(&changes, name, key, backend);
    let new = decide(old)?;
    let list = changes.entry(signature.name).or_default();
    list.retain(|change| (change.0, change.1) != (key, backend));
    list.push((key, backend, new));
    if let Name::Builtin(function) = name {
        CHANGED[function as usize].store(true, Ordering::Release);
    }
    Ok(old)
}

#[cold]
fn unknown(name: &str) -> Error {
    Fault::Unknown
        .of("function", format!("{name:?} is not registered; there are {}", listed(names())))
}

#[cold]
pub(crate) fn missing(name: &'static str) -> Error {
    Fault::Type.of(name, "this argument is required")
}

/// Why `key` has no entry. `first` names the input that gave its first element type.
#[cold]
pub(crate) fn unsupported(
    signature: &Signature,
    first: &'static str,
    key: Key,
    backend: Backend,
) -> Error {
    let (name, entries) = (signature.name, entries_of(signature.name, backend));
    let partners: Vec<_> =
        entries.iter().filter(|entry| entry.key.0 == key.0).map(|entry| entry.key.1).collect();
    if partners.is_empty() {
        let mut firsts: Vec<_> = entries.iter().map(|entry| entry.key.0).collect();
        firsts.dedup();
        let takes = if firsts.is_empty() { "nothing there".to_owned() } else { listed(firsts) };
        return Fault::Type.of(
            first,
            format!("{name} has no entry for {} on {backend}; it takes {takes}", key.0),
        );
    }
    let second = signature.inputs[usize::from(first == signature.inputs[0])];
    let Some(dtype) = key.1 else { return missing(second) };
    let takes = listed(partners.into_iter().map(|partner| partner.map_or("none", DType::name)));
    Fault::Type.of(
        second,
        format!(
            "{name} has no entry for {} with {dtype} on {backend}; beside {0} it takes {takes}",
            key.0
        ),
    )
}
