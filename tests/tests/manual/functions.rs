//! Generates the tables of `docs/functions.md` from the registry.

use std::collections::BTreeMap;

use quernel::registry::{self, Entry};
use quernel::{Backend, DType, Kind};

use crate::{read, root};

const PAGE: &str = "docs/functions.md";
/// The backends of this build. The page's sections on any others are left as they are.
const BACKENDS: &[Backend] =
    if cfg!(feature = "gpu") { &[Backend::Cpu, Backend::Gpu] } else { &[Backend::Cpu] };

/// Names a set of types, by their families where it has all of one.
fn set(dtypes: &[DType]) -> String {
    use Kind::{Bool, Complex, Float, Signed, Unsigned};
    const FAMILIES: [(&str, &[Kind]); 7] = [
        ("any", &[Bool, Unsigned, Signed, Float, Complex]),
        ("real", &[Bool, Unsigned, Signed, Float]),
        ("integer", &[Unsigned, Signed]),
        ("unsigned", &[Unsigned]),
        ("signed", &[Signed]),
        ("float", &[Float]),
        ("complex", &[Complex]),
    ];
    let mut names = BTreeMap::from_iter(dtypes.iter().map(|&dtype| (dtype, dtype.name())));
    for (family, kinds) in FAMILIES {
        let members = DType::ALL.iter().filter(|dtype| kinds.contains(&dtype.kind()));
        let members = Vec::from_iter(members.copied());
        if members.iter().all(|dtype| names.get(dtype) == Some(&dtype.name())) {
            names.retain(|dtype, _| !members.contains(dtype));
            names.insert(members[0], family);
        }
    }
    Vec::from_iter(names.into_values()).join(", ")
}

/// What `describe` says of each type of the first input, with those that it says the same of.
fn grouped(
    by_first: &BTreeMap<DType, Vec<Entry>>,
    describe: impl Fn(DType, &[Entry]) -> String,
) -> Vec<(String, Vec<DType>)> {
    let mut groups: Vec<(String, Vec<DType>)> = Vec::new();
    for (&first, entries) in by_first {
        let text = describe(first, entries);
        match groups.iter_mut().find(|(known, _)| *known == text) {
            Some((_, firsts)) => firsts.push(first),
            None => groups.push((text, vec![first])),
        }
    }
    groups
}

fn takes(by_first: &BTreeMap<DType, Vec<Entry>>) -> String {
    let partners = |_, entries: &[Entry]| {
        let seconds = Vec::from_iter(entries.iter().filter_map(|e| e.dtypes().get(1).copied()));
        match seconds.len() {
            0 => String::new(),
            count if count == entries.len() => format!(" with {}", set(&seconds)),
            _ => format!(" with {} or none", set(&seconds)),
        }
    };
    let groups = grouped(by_first, partners).into_iter();
    Vec::from_iter(groups.map(|(seconds, firsts)| set(&firsts) + &seconds)).join("; ")
}

fn gives(by_first: &BTreeMap<DType, Vec<Entry>>) -> String {
    let mut unmixed = by_first.clone();
    unmixed.retain(|&first, entries| {
        entries.retain(|entry| entry.dtypes().iter().all(|&dtype| dtype == first));
        !entries.is_empty()
    });
    let named = grouped(&unmixed, |_, entries| entries[0].result_dtype().to_string());
    let relative = grouped(&unmixed, |first, entries| match entries[0].result_dtype() {
        same if same == first => "the same".into(),
        other => other.to_string(),
    });
    match if named.len() <= relative.len() { named } else { relative }.as_slice() {
        [(only, _)] => only.clone(),
        groups => {
            let rules = groups.iter().map(|(result, firsts)| format!("{} → {result}", set(firsts)));
            Vec::from_iter(rules).join("; ")
        }
    }
}

/// The body of a backend's section.
fn table(backend: Backend) -> String {
    let mut table = String::from(
        "\n| Function | Arrays | Takes | Gives | Parameters |\n|---|---|---|---|---|\n",
    );
    for name in registry::names() {
        let mut by_first = BTreeMap::<_, Vec<_>>::new();
        for entry in registry::entries_of(name, backend) {
            by_first.entry(entry.dtypes()[0]).or_default().push(entry);
        }
        if !by_first.is_empty() {
            let signature = registry::signature(name).unwrap();
            let (keyed, others) = signature.inputs.split_at(signature.keyed);
            let arrays = keyed.iter().map(|name| format!("**{name}**"));
            let arrays = Vec::from_iter(arrays.chain(others.iter().map(|&name| name.into())));
            let (arrays, params) = (arrays.join(", "), signature.params.join(", "));
            let (takes, gives) = (takes(&by_first), gives(&by_first));
            table += &format!("| `{name}` | {arrays} | {takes} | {gives} | {params} |\n");
        }
    }
    table
}

#[test]
fn the_page_of_functions_lists_the_registry() {
    let page = read(PAGE);
    let mut fresh = page.clone();
    for &backend in BACKENDS {
        let heading = format!("\n## Backend `{backend}`\n");
        let (before, rest) = fresh.split_once(&heading).unwrap_or((&fresh, ""));
        let after = rest.find("\n## ").map_or("", |next| &rest[next..]);
        fresh = format!("{before}{heading}{}{after}", table(backend));
    }
    if std::env::var_os("QUERNEL_REGENERATE").is_some() {
        std::fs::write(root().join(PAGE), fresh).unwrap();
    } else {
        assert!(page == fresh, "{PAGE} is stale: run this test with QUERNEL_REGENERATE=1");
    }
}
