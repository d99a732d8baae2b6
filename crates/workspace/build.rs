//! Writes the rules of gitleaks (MIT licence) as a Rust table.
//!
//! The `secrets_scanner` crate keeps a current copy of them. Its own scanner compiles every rule
//! at once, which would take longer than all the rest of a run's start.

use std::{env, error::Error, fmt::Write, fs, path::Path};

use toml::Value;

/// The starts and ends of the names of rules that match identifiers and hashes, or what is public
/// by design. Private keys span lines, and are found apart.
const LEFT_OUT: &str = "
    -id -pub-key -public-key brave clipdrop generic-api-key kingfisher mistral mongodb my-internal
    private-key snowflake vapi xai
";

fn texts(value: Option<&Value>) -> Vec<&str> {
    let items = value.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let set: toml::Table = secrets_scanner::rules::BUNDLED_RULES.parse()?;
    let mut table = String::from("&[\n");
    for rule in set["rules"].as_array().ok_or("the set has no rules")? {
        let text = |key| rule.get(key).and_then(Value::as_str);
        let (Some(id), Some(pattern), None) = (text("id"), text("regex"), text("path")) else {
            continue;
        };
        if LEFT_OUT
            .split_whitespace()
            .any(|it| id.starts_with(it) || id.ends_with(it))
        {
            continue;
        }
        let keywords = texts(rule.get("keywords"));
        let entropy = rule.get("entropy");
        let entropy = entropy.and_then(|it| it.as_float().or(Some(it.as_integer()? as f64)));
        let lists = rule.get("allowlists").and_then(Value::as_array);
        let lists = lists.into_iter().flatten();
        let exceptions: Vec<_> = lists.flat_map(|list| texts(list.get("regexes"))).collect();
        writeln!(
            table,
            "Rule {{ id: {id:?}, pattern: {pattern:?}, keywords: &{keywords:?}, \
             least_entropy: {:?}, exceptions: &{exceptions:?} }},",
            entropy.unwrap_or_default()
        )?;
    }
    fs::write(
        Path::new(&env::var("OUT_DIR")?).join("rules.rs"),
        table + "]",
    )?;
    Ok(())
}
