//! The configuration files, and how far a project's are trusted.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use coppice_sandbox::{git_folders, paths::in_home};
use coppice_tools::{ServerConfig, schema::nearest};
use coppice_workspace::{instructions::claude_home, text::read_document};
use serde::Deserialize;

use super::{Config, Places, Untrusted, claude};
use crate::{
    Result, Warning,
    error::{IoContext, invalid},
};

const VERSION: u32 = 1;
const USER_FILES: [&str; 2] = ["mcp.json", "config.toml"];
const SHARED_SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const PROJECT_FILES: [&str; 4] = [
    SHARED_SETTINGS,
    LOCAL_SETTINGS,
    ".mcp.json",
    ".coppice/config.toml",
];
/// Where an organization puts the settings that it manages.
const MANAGED: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// What the configuration files come to.
#[derive(Default)]
pub(crate) struct Loaded {
    pub config: Config,
    /// What they set, and has no effect here.
    pub lacking: Vec<String>,
}

/// A configuration file that exists.
struct File {
    path: PathBuf,
    text: String,
    /// For a project's file: the folder that it is for, from the git root.
    project: Option<PathBuf>,
}

/// The user's files, under those of the project that `folder` is in, under their organization's.
pub(crate) fn load(
    places: &Places,
    root: &Path,
    folder: &Path,
    warn: &dyn Fn(Warning),
) -> Result<Loaded> {
    let of_project = project_files(root, folder)?;
    let mut files = existing(&claude_home(), &["settings.json"])?;
    files.retain(|own| of_project.iter().all(|it| it.path != own.path));
    files.extend(existing(&places.config, &USER_FILES)?);
    files.extend(of_project);
    files.extend(managed_files(MANAGED.as_ref())?);

    let mut loaded = Loaded::default();
    for file in files {
        let is_sealed = || {
            seal(places, &file.path, &file.text)
                .try_exists()
                .unwrap_or_else(|error| {
                    warn(Warning::Unread(format!(
                        "{}: {error}",
                        places.trusted().display()
                    )));
                    false
                })
        };
        let is_trusted = file.project.is_none() || is_sealed();
        loaded.add(file, is_trusted, warn)?;
    }
    loaded
        .lacking
        .extend(claude::unsupported(&loaded.config, root));
    Ok(loaded)
}

impl Loaded {
    /// Puts a file's settings on top.
    fn add(
        &mut self,
        File {
            path,
            text,
            project,
        }: File,
        is_trusted: bool,
        warn: &dyn Fn(Warning),
    ) -> Result<()> {
        // It may be meant for another agent alone, so it must not stand in the way.
        let may_be_others =
            is_json(&path) && (!is_trusted || (project.is_none() && claude::is_settings(&path)));
        let mut own = match parse(&path, &text, &mut self.lacking) {
            Err(error) if may_be_others && !claude::may_restrict(&path, &text) => {
                warn(Warning::Unread(error.to_string()));
                return Ok(());
            }
            own => own?,
        };
        for hook in own
            .hooks
            .values_mut()
            .flatten()
            .flat_map(|group| &mut group.hooks)
        {
            hook.is_users_own = project.is_none();
            hook.project = project.clone().unwrap_or_default();
        }
        let disables_hooks = is_trusted && claude::disables_hooks(&path, &text);
        if !is_trusted {
            let mut keys = Vec::from_iter(own.given()?.into_iter().map(|(key, _)| key));
            own = own.allowed_from(Untrusted::Project);
            let allowed = own.given()?;
            keys.retain(|key| !allowed.contains_key(key));
            if !keys.is_empty() {
                warn(Warning::Untrusted { path, keys });
            }
        }
        self.config = own.over(std::mem::take(&mut self.config));
        if disables_hooks {
            self.config.hooks.clear();
        }
        Ok(())
    }
}

/// Those of the git root, of the folder that the work starts in, and of a worktree's main checkout.
fn project_files(root: &Path, folder: &Path) -> Result<Vec<File>> {
    let mut files = existing(root, &PROJECT_FILES)?;
    let shared = git_folders(root).into_iter().nth(1);
    if let Some(main) = shared.filter(|it| it.ends_with(".git")) {
        files.splice(..0, existing(&main.with_file_name(""), &[LOCAL_SETTINGS])?);
    }
    files
        .iter_mut()
        .for_each(|it| it.project = Some(PathBuf::new()));
    if let Some(inner) = folder.strip_prefix(root).ok().filter(|_| folder != root) {
        let own = existing(folder, &[SHARED_SETTINGS, LOCAL_SETTINGS])?.into_iter();
        files.extend(own.map(|file| File {
            project: Some(inner.into()),
            ..file
        }));
    }
    Ok(files)
}

fn managed_files(folder: &Path) -> Result<Vec<File>> {
    let parts = folder
        .join("managed-settings.d")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let mut parts = Vec::from_iter(parts.map(|it| it.path()).filter(|it| is_json(it)));
    parts.sort();
    parts.insert(0, "managed-settings.json".into());
    existing(folder, &parts)
}

/// Trust is given to a file's text, so a change by a pull or by the model takes it away.
fn seal(places: &Places, path: &Path, text: &str) -> PathBuf {
    places
        .trusted()
        .join(crate::hash(&format!("{}\0{text}", path.display())))
}

/// Returns each file that is now trusted, with the settings that it has.
pub(crate) fn trust(
    places: &Places,
    root: &Path,
    folder: &Path,
) -> Result<Vec<(PathBuf, Vec<String>)>> {
    let files = project_files(root, folder)?;
    if files.is_empty() {
        return invalid(format!(
            "{} has no {}",
            root.display(),
            PROJECT_FILES.join(" or ")
        ));
    }
    fs::create_dir_all(places.trusted()).about(places.trusted().display())?;
    let mut trusted = Vec::new();
    for File { path, text, .. } in files {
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

fn existing(folder: &Path, names: &[impl AsRef<Path>]) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for path in names.iter().map(|name| folder.join(name)) {
        match read_document(&path) {
            Ok(text) => files.push(File {
                path,
                text,
                project: None,
            }),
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
