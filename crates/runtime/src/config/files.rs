//! The configuration files, and how far a project's are trusted.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use coppice_sandbox::paths::in_home;
use coppice_tools::{ServerConfig, schema::nearest};
use coppice_workspace::text::read_document;
use serde::Deserialize;

use super::{Config, Places, Untrusted, claude};
use crate::{
    Result, Warning,
    error::{IoContext, invalid},
};

const VERSION: u32 = 1;
const USER_FILES: [&str; 2] = ["mcp.json", "config.toml"];
const PROJECT_FILES: [&str; 4] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".coppice/config.toml",
];

/// What the configuration files come to.
#[derive(Default)]
pub(crate) struct Loaded {
    pub config: Config,
    /// What they set, and has no effect here.
    pub lacking: Vec<String>,
}

/// The user's files under those of the project at `root`.
pub(crate) fn load(places: &Places, root: &Path, warn: &dyn Fn(Warning)) -> Result<Loaded> {
    let mut lacking = Vec::new();
    let mut config = Config::default();
    let home = std::env::home_dir().filter(|home| home != root);
    let settings = home.map(|home| existing(&home, &PROJECT_FILES[..1]));
    for (path, text) in settings.transpose()?.into_iter().flatten() {
        match parse(&path, &text, &mut lacking) {
            Ok(own) if claude::disables_hooks(&path, &text) => {
                config = own.allowed_from(Untrusted::Project)
            }
            Ok(own) => config = own,
            Err(error) if claude::may_restrict(&path, &text) => return Err(error),
            Err(error) => warn(Warning::Unread(error.to_string())),
        }
    }
    for (path, text) in existing(&places.config, &USER_FILES)? {
        config = parse(&path, &text, &mut lacking)?.over(config);
    }
    let groups = config.hooks.values_mut().flatten();
    for hook in groups.flat_map(|group| &mut group.hooks) {
        hook.is_users_own = true;
    }
    for (path, text) in existing(root, &PROJECT_FILES)? {
        let is_trusted = seal(places, &path, &text)
            .try_exists()
            .unwrap_or_else(|error| {
                let seals = places.trusted();
                warn(Warning::Unread(format!("{}: {error}", seals.display())));
                false
            });
        let disables_hooks = is_trusted && claude::disables_hooks(&path, &text);
        let mut own = match parse(&path, &text, &mut lacking) {
            // It may be meant for another agent alone, so it must not stand in the way.
            Err(error) if !is_trusted && is_json(&path) && !claude::may_restrict(&path, &text) => {
                warn(Warning::Unread(error.to_string()));
                continue;
            }
            own => own?,
        };
        if !is_trusted {
            let given = own.given()?;
            own = own.allowed_from(Untrusted::Project);
            let allowed = own.given()?;
            let keys: Vec<String> = given
                .into_iter()
                .map(|(key, _)| key)
                .filter(|key| !allowed.contains_key(key))
                .collect();
            if !keys.is_empty() {
                warn(Warning::Untrusted { path, keys });
            }
        }
        config = own.over(config);
        if disables_hooks {
            config.hooks.clear();
        }
    }
    lacking.extend(claude::unsupported(&config, root));
    Ok(Loaded { config, lacking })
}

/// Trust is given to a file's text, so a change by a pull or by the model takes it away.
fn seal(places: &Places, path: &Path, text: &str) -> PathBuf {
    places
        .trusted()
        .join(crate::hash(&format!("{}\0{text}", path.display())))
}

/// Returns each file that is now trusted, with the settings that it has.
pub(crate) fn trust(places: &Places, root: &Path) -> Result<Vec<(PathBuf, Vec<String>)>> {
    let files = existing(root, &PROJECT_FILES)?;
    if files.is_empty() {
        return invalid(format!(
            "{} has no {}",
            root.display(),
            PROJECT_FILES.join(" or ")
        ));
    }
    fs::create_dir_all(places.trusted()).about(places.trusted().display())?;
    let mut trusted = Vec::new();
    for (path, text) in files {
        let keys = parse(&path, &text, &mut Vec::new())?
            .given()?
            .into_iter()
            .map(|(key, _)| key)
            .collect();
        fs::write(seal(places, &path, &text), "").about(places.trusted().display())?;
        trusted.push((path, keys));
    }
    Ok(trusted)
}

fn existing(folder: &Path, names: &[&str]) -> Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    for path in names.iter().map(|name| folder.join(name)) {
        match read_document(&path) {
            Ok(text) => files.push((path, text)),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) => {}
            Err(error) => return invalid(format!("{}: {error}", path.display())),
        }
    }
    Ok(files)
}

fn is_json(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "json")
}

/// Adds to `lacking` what another agent's file sets, and has no effect here.
fn parse(path: &Path, text: &str, lacking: &mut Vec<String>) -> Result<Config> {
    let name = path.display();
    if claude::is_settings(path) {
        let (config, more) =
            claude::parse(text).or_else(|error| invalid(format!("{name}: {error}")))?;
        let file = path.file_name().unwrap_or_default();
        lacking.extend(
            more.iter()
                .map(|what| format!("{what} in {}", file.display())),
        );
        return Ok(config);
    }
    if is_json(path) {
        return parse_mcp(text).or_else(|error| invalid(format!("{name}: {error}")));
    }
    let mut config: Config = toml::from_str(text).or_else(|error| {
        let line = error
            .span()
            .map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        invalid(format!("{name}, line {line}: {}", explain(error.message())))
    })?;
    if let Some(version) = config.version.filter(|version| *version > VERSION) {
        return invalid(format!(
            "{name} has version {version}, which needs a newer Coppice"
        ));
    }
    config
        .validate()
        .or_else(|problem| invalid(format!("{name}: {problem}")))?;
    for allowed in config.allow_write.iter_mut().chain(&mut config.allow_read) {
        if let Some(path) = in_home(allowed) {
            *allowed = path;
        }
    }
    Ok(config)
}

fn parse_mcp(text: &str) -> serde_json::Result<Config> {
    #[derive(Deserialize)]
    struct McpFile {
        #[serde(rename = "mcpServers", default)]
        servers: BTreeMap<String, ServerConfig>,
    }
    let file: McpFile = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })?;
    Ok(Config {
        mcp_servers: file.servers,
        ..Config::default()
    })
}

/// Serde lists every key that it knows. The nearest is more use.
pub(crate) fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let hint = quoted
        .next()
        .filter(|_| message.starts_with("unknown field"))
        .and_then(|key| Some((key, nearest(key, quoted)?)));
    hint.map_or(message.trim().into(), |(key, near)| {
        format!("unknown key `{key}`; did you mean `{near}`?")
    })
}

/// Adds the model to the user's file, above any table.
pub(crate) fn remember_model(places: &Places, model: &str) -> Result<PathBuf> {
    let path = places.config.join("config.toml");
    let earlier = if path.exists() {
        read_document(&path).about(path.display())?
    } else {
        format!("version = {VERSION}\n")
    };
    let text = format!("model = {}\n{earlier}", toml::Value::from(model));
    fs::create_dir_all(&places.config)
        .and_then(|()| fs::write(&path, text))
        .about(path.display())?;
    Ok(path)
}
