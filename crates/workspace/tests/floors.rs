//! The crate's modules stand in floors, so none can import another in a ring.

// A failed unwrap is a failed test, in helpers too.
#![allow(clippy::unwrap_used)]

use std::{fs, path::Path};

use regex::Regex;

#[test]
fn each_module_uses_only_those_that_are_listed_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let listing = fs::read_to_string(source.join("lib.rs")).unwrap();
    let modules = declaration
        .captures_iter(&listing)
        .map(|it| it[1].to_owned());
    let modules = Vec::from_iter(modules);

    let comment = Regex::new("//.*").unwrap();
    let import = Regex::new(r"crate::(?:\{([^;]*)\};|(\w+))").unwrap();
    let inner_list = Regex::new(r"\{[^{}]*\}").unwrap();
    for file in ignore::Walk::new(&source).map(Result::unwrap) {
        let inside = file.path().strip_prefix(&source).unwrap();
        let top = inside
            .iter()
            .next()
            .map(|name| Path::new(name).with_extension(""));
        let floor = modules.iter().position(|it| Some(it.into()) == top);
        let Some(floor) = floor.filter(|_| file.path().is_file()) else {
            continue;
        };
        let text = fs::read_to_string(file.path()).unwrap();
        for found in import.captures_iter(&comment.replace_all(&text, "")) {
            let list = found.get(1).or(found.get(2)).unwrap().as_str();
            let list = inner_list.replace_all(list, "");
            let list = inner_list.replace_all(&list, "");
            for path in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
                let module = path.split("::").next().unwrap().to_owned();
                assert!(
                    modules[..=floor].contains(&module),
                    "{inside:?} uses {module}"
                );
            }
        }
    }
}
