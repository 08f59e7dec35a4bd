//! Rust samples run as the doctests of `tests/src/manual.rs`, Python ones under pytest, and C
//! ones in `.ci/c`.

use crate::{read, root};

/// Commands, settings and diagrams, which are not programs.
const NOT_CODE: [&str; 3] = ["sh", "toml", "text"];

#[test]
fn every_sample_is_of_a_kind_that_a_test_runs() {
    let pages = std::fs::read_dir(root().join("docs")).unwrap();
    let pages = pages.map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    let doctests = read("tests/src/manual.rs");
    for page in pages.filter(|page| page.ends_with(".md")).chain(["README.md".into()]) {
        let text = read(&page);
        let fences = text.lines().filter(|line| line.trim_start().starts_with("```"));
        for opening in fences.step_by(2) {
            let is_run = match opening.strip_prefix("```") {
                Some("rust") => doctests.contains(&format!("{page:?}")),
                Some("python") => true,
                Some("c") => page == "docs/c.md",
                language => language.is_some_and(|language| NOT_CODE.contains(&language)),
            };
            assert!(is_run, "no test runs the sample that {page} opens with {opening}");
        }
    }
}
