//! The configuration files, and how far a project's are trusted.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, anyhow, bail};
use coppice_sandbox::Level;
use coppice_tools::schema::nearest;
use coppice_workspace::text::read_document;
use serde::Deserialize;

use crate::{
    exit::{Exit, Usage, refuse},
    launch::Context,
    options::Options,
    terminal,
};

const VERSION: u32 = 1;
const USER_FILES: [&str; 2] = ["mcp.json", "config.toml"];
pub const PROJECT_FILES: [&str; 2] = [".mcp.json", ".coppice/config.toml"];

/// The user's files under the project's.
pub fn load(context: &Context) -> anyhow::Result<Options> {
    let mut options = Options::default();
    for (path, text) in existing(&context.places.config, USER_FILES)? {
        options = parse(&path, &text)?.over(&options);
    }
    for (path, text) in existing(context.root(), PROJECT_FILES)? {
        let mut own = parse(&path, &text)?;
        if !seal(context, &path, &text).exists() {
            let harmless = harmless(&own);
            let ignored: Vec<String> =
                own.given().into_iter().map(|(key, _)| key).filter(|key| !harmless.given().contains_key(key)).collect();
            if !ignored.is_empty() {
                let (path, ignored) = (path.display(), ignored.join(", "));
                terminal::warn(&format!(
                    "{path} is not trusted, so these are ignored: {ignored}. Read it, then run `agent trust`."
                ));
            }
            own = harmless;
        }
        options = own.over(&options);
    }
    Ok(options)
}

/// What cannot send anything anywhere, start a program, loosen the sandbox or raise a limit.
fn harmless(options: &Options) -> Options {
    let Options { version, window, policy, keep_last, sandbox, .. } = *options;
    Options {
        version,
        window,
        policy,
        keep_last,
        protect: options.protect.clone(),
        sandbox: sandbox.filter(|level| *level == Level::ReadOnly),
        ..Options::default()
    }
}

/// Trust is given to a file's text, so a change by a pull or by the model takes it away.
fn seal(context: &Context, path: &Path, text: &str) -> PathBuf {
    context.places.trusted().join(coppice_runtime::hash(&format!("{}\0{text}", path.display())))
}

pub fn trust(context: &Context) -> anyhow::Result<Exit> {
    let files = existing(context.root(), PROJECT_FILES).usage()?;
    if files.is_empty() {
        return refuse(format!("{} has no {}", context.root().display(), PROJECT_FILES.join(" or ")));
    }
    fs::create_dir_all(context.places.trusted())?;
    for (path, text) in files {
        let keys: Vec<String> = parse(&path, &text).usage()?.given().into_iter().map(|(key, _)| key).collect();
        fs::write(seal(context, &path, &text), "")?;
        terminal::print(&format!("Trusted {} until it changes. It sets: {}", path.display(), keys.join(", ")));
    }
    Ok(Exit::Done)
}

fn existing(folder: &Path, names: [&str; 2]) -> anyhow::Result<Vec<(PathBuf, String)>> {
    let read = |path: PathBuf| match read_document(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => None,
        outcome => Some(outcome.with_context(|| path.display().to_string()).map(|text| (path, text))),
    };
    names.into_iter().filter_map(|name| read(folder.join(name))).collect()
}

fn parse(path: &Path, text: &str) -> anyhow::Result<Options> {
    #[derive(Deserialize)]
    struct McpFile {
        #[serde(rename = "mcpServers", default)]
        servers: std::collections::BTreeMap<String, coppice_tools::ServerConfig>,
    }
    if path.extension().is_some_and(|extension| extension == "json") {
        let file: McpFile = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
            .with_context(|| path.display().to_string())?;
        return Ok(Options { mcp_servers: file.servers, ..Options::default() });
    }
    let mut options: Options = toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        anyhow!("{}, line {line}: {}", path.display(), explain(error.message()))
    })?;
    if let Some(version) = options.version.filter(|version| *version > VERSION) {
        bail!("{} has version {version}, which needs a newer Coppice", path.display());
    }
    for allowed in &mut options.allow_write {
        if let Some((rest, home)) = allowed.strip_prefix("~").ok().zip(std::env::home_dir()) {
            *allowed = home.join(rest);
        }
    }
    Ok(options)
}

/// Serde lists every key that it knows. The nearest is more use.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let hint = quoted
        .next()
        .filter(|_| message.starts_with("unknown field"))
        .and_then(|key| Some((key, nearest(key, quoted)?)));
    hint.map_or(message.trim().into(), |(key, near)| format!("unknown key `{key}`; did you mean `{near}`?"))
}

/// Adds the model to the user's file, above any table.
pub fn remember_model(context: &Context, model: &str) -> anyhow::Result<PathBuf> {
    let path = context.places.config.join("config.toml");
    let earlier = if path.exists() { read_document(&path)? } else { format!("version = {VERSION}\n") };
    fs::create_dir_all(&context.places.config)?;
    fs::write(&path, format!("model = {}\n{earlier}", toml::Value::from(model)))?;
    Ok(path)
}
