//! `AGENTS.md` files, and what Claude Code and Codex have in their place.

mod agents;
mod front_matter;
mod skills;

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use coppice_sandbox::paths::in_home;
use regex::Regex;

use crate::{secrets::is_credential_file, text, workspace::Workspace};
pub use agents::{Persona, Personas};
pub use skills::{Commands, Skill, Skills};

/// A file's name, and its text or why it is unread.
pub type Found = (String, Result<String, String>);

/// Claude Code follows imports this far.
const DEEPEST_IMPORT: usize = 5;

static CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)```.*?```|`[^`\n]*`").expect("a valid built-in pattern"));

/// In order of preference. Letter case does not matter.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// The folder of the user's own files for Claude Code.
pub fn claude_home() -> PathBuf {
    let given = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|it| !it.is_empty());
    let folder = given.map_or("~/.claude".into(), PathBuf::from);
    in_home(&folder).unwrap_or(folder)
}

fn find(folder: &Path, wanted: &[&str]) -> Option<PathBuf> {
    let mut names: Vec<_> = folder
        .read_dir()
        .ok()?
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    names.sort();
    wanted
        .iter()
        .find_map(|wanted| names.iter().find(|name| name.eq_ignore_ascii_case(wanted)))
        .map(|name| folder.join(name))
}

/// A repository's link must not bring in a file that the model may not read.
fn read_from_project(workspace: &Workspace, path: &Path) -> Result<String, String> {
    let name = workspace.name(path);
    let real = path.canonicalize().unwrap_or_default();
    if !real.starts_with(&workspace.root) {
        return Err(format!("{name} leads outside the workspace"));
    }
    if is_credential_file(&real.to_string_lossy()) {
        return Err(format!("{name} holds credentials"));
    }
    workspace
        .readable(&path.to_string_lossy())
        .map_err(|_| format!("{name} may not be read"))?;
    text::read_document(path).map_err(|error| format!("{name}: {error}"))
}

/// The Markdown files in a folder and below it, sorted.
fn markdown_in(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk
        .standard_filters(false)
        .sort_by_file_path(Ord::cmp)
        .build()
        .flatten();
    let is_markdown = |path: &PathBuf| {
        path.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("md"))
    };
    entries
        .map(ignore::DirEntry::into_path)
        .filter(is_markdown)
        .collect()
}

/// Whose a folder of commands, skills, agents or rules is.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Project,
}

impl Owner {
    /// Their folders of this name under `.claude`. A project has one in each folder from its root
    /// down to the working folder.
    fn folders(self, workspace: &Workspace, name: &str) -> Vec<PathBuf> {
        let mut folders = match self {
            Self::User => vec![claude_home()],
            Self::Project => workspace
                .folders_upwards()
                .map(|it| it.join(".claude"))
                .collect(),
        };
        folders.reverse();
        folders.iter().map(|it| it.join(name)).collect()
    }

    fn read(self, workspace: &Workspace, path: &Path) -> Result<String, String> {
        match self {
            Self::User => read_own(path),
            Self::Project => read_from_project(workspace, path),
        }
    }

    /// The Markdown files of those folders, each with its path from there.
    fn documents(self, workspace: &Workspace, name: &str) -> Vec<(PathBuf, String)> {
        let mut documents = Vec::new();
        for folder in self.folders(workspace, name) {
            for path in markdown_in(&folder) {
                let inside = path.strip_prefix(&folder).unwrap_or(&path);
                documents.extend(
                    self.read(workspace, &path)
                        .map(|text| (inside.to_owned(), text)),
                );
            }
        }
        documents
    }
}

fn read_own(path: &Path) -> Result<String, String> {
    text::read_document(path).map_err(|error| format!("{}: {error}", path.display()))
}

/// What the user's commands, skills and subagents ask for, and do not get.
pub fn unsupported(workspace: &Workspace) -> Vec<String> {
    let commands = Commands::find(workspace);
    let personas = Personas::find(workspace);
    let of_commands: Vec<&str> = commands.0.values().map(String::as_str).collect();
    let of_personas: Vec<&str> = personas.0.values().map(|it| it.text.as_str()).collect();
    let kinds = [
        (
            "commands and skills",
            &of_commands,
            &["hooks", "model", "context", "disallowed-tools"][..],
        ),
        (
            ".claude/agents",
            &of_personas,
            &[
                "hooks",
                "model",
                "maxTurns",
                "isolation",
                "mcpServers",
                "skills",
                "memory",
            ],
        ),
    ];
    let mut lacking = Vec::new();
    for (kind, texts, keys) in kinds {
        let sets = |text: &str, key: &str| {
            front_matter::field(text, key).is_some_and(|it| it != "inherit")
        };
        let used = keys
            .iter()
            .filter(|key| texts.iter().any(|text| sets(text, key)));
        let used: Vec<_> = used.map(|key| format!("`{key}`")).collect();
        lacking.extend((!used.is_empty()).then(|| format!("{} in {kind}", used.join(", "))));
    }
    if of_commands
        .iter()
        .any(|text| text.contains(" !`") || text.contains("\n!`"))
    {
        lacking.push("running a command's `!` lines beforehand".into());
    }
    if personas
        .0
        .values()
        .any(|it| it.allows("Edit") || it.allows("Write"))
    {
        lacking.push("edits by .claude/agents, which only read here".into());
    }
    if personas.0.values().any(Persona::names_part_of_a_tool) {
        lacking.push("a part of a tool in .claude/agents, which takes that whole tool away".into());
    }
    lacking
}

/// The instruction files of the folders from the root down to `folder`, each followed by those that
/// it imports.
pub fn on_the_way_to(workspace: &Workspace, folder: &Path) -> Vec<Found> {
    let folders = folder
        .ancestors()
        .take_while(|it| it.starts_with(&workspace.root));
    let mut reader = Reader::new(workspace);
    for folder in Vec::from_iter(folders).into_iter().rev() {
        // Beside `AGENTS.md`, a `CLAUDE.md` is usually its copy, unless it imports it.
        let adds_to_agents = |path: &PathBuf| {
            read_from_project(workspace, path).is_ok_and(|text| text.contains("@AGENTS.md"))
        };
        let files = [
            find(folder, &FILE_NAMES),
            Some(folder.join("CLAUDE.md")).filter(|path| path.exists() && adds_to_agents(path)),
            find(&folder.join(".claude"), &["CLAUDE.md"]),
            Some(folder.join("CLAUDE.local.md")).filter(|path| path.exists()),
        ];
        for path in files.into_iter().flatten() {
            reader.add(&path, 0);
        }
    }
    reader.found
}

/// The files of `.claude/rules` whose `paths` match one of these files. Without any, those that
/// always hold.
pub fn rules_for(workspace: &Workspace, files: &[PathBuf]) -> Vec<Found> {
    let matches = |glob: &String| {
        let matcher = globset::GlobBuilder::new(glob.trim_start_matches("./"))
            .literal_separator(true)
            .build();
        let mut paths = files
            .iter()
            .filter_map(|file| file.strip_prefix(&workspace.root).ok());
        matcher.is_ok_and(|glob| paths.any(|path| glob.compile_matcher().is_match(path)))
    };
    let rule = |(owner, path): (Owner, PathBuf)| {
        let text = owner.read(workspace, &path);
        let name = match path.strip_prefix(claude_home()) {
            Ok(inner) if owner == Owner::User => format!("the user's {}", inner.display()),
            _ => workspace.name(&path),
        };
        let globs = front_matter::list(text.as_deref().unwrap_or_default(), "paths");
        let holds = if files.is_empty() {
            globs.is_empty()
        } else {
            globs.iter().any(matches)
        };
        holds.then(|| (name, text.map(|text| front_matter::body(&text).into())))
    };
    let of = |owner: Owner| {
        let paths = owner
            .folders(workspace, "rules")
            .into_iter()
            .flat_map(|it| markdown_in(&it));
        paths.map(move |path| (owner, path))
    };
    of(Owner::User)
        .chain(of(Owner::Project))
        .filter_map(rule)
        .collect()
}

struct Reader<'a> {
    workspace: &'a Workspace,
    seen: HashSet<PathBuf>,
    found: Vec<Found>,
}

impl<'a> Reader<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            seen: HashSet::new(),
            found: Vec::new(),
        }
    }

    fn add(&mut self, path: &Path, depth: usize) {
        let real = path.canonicalize().unwrap_or(path.into());
        if !self.seen.insert(real.clone()) {
            return;
        }
        let name = self.workspace.name(if depth == 0 { path } else { &real });
        let text = read_from_project(self.workspace, path);
        let imported = text
            .as_deref()
            .map(|text| imports(text, path))
            .unwrap_or_default();
        self.found.push((name, text));
        for path in imported.iter().filter(|_| depth < DEEPEST_IMPORT) {
            self.add(path, depth + 1);
        }
    }
}

/// The files that a text names as `@path`, outside of code. `@someone` is no file.
fn imports(text: &str, own: &Path) -> Vec<PathBuf> {
    if !text.contains('@') {
        return Vec::new();
    }
    let prose = CODE.replace_all(text, " ");
    let names = prose
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('@'));
    let path =
        |name: &str| in_home(name.as_ref()).unwrap_or_else(|| own.with_file_name("").join(name));
    let paths = names.map(|name| path(name.trim_end_matches(['.', ',', ';', ':', ')'])));
    paths.filter(|path| path.is_file()).collect()
}

/// The user's own instructions: those in their configuration folder, or else those that they have
/// for Claude Code or Codex.
pub fn of_user(folder: &Path) -> Option<Result<String, String>> {
    let home = std::env::home_dir().unwrap_or_default();
    let folders = [folder.into(), claude_home(), home.join(".codex")];
    let path = folders
        .iter()
        .find_map(|folder| find(folder, &FILE_NAMES))?;
    Some(with_imports(&path))
}

/// The `CLAUDE.md` files of the folders above the project, outermost first. In a shared folder such
/// as `/tmp`, somebody else could have left one, so it must have the project's owner.
pub fn above(workspace: &Workspace) -> Vec<Found> {
    let root = workspace.checkout.as_ref().unwrap_or(&workspace.root);
    let owner = |path: &Path| path.symlink_metadata().map(|it| it.uid()).ok();
    let mut found = Vec::new();
    for (levels, folder) in root.ancestors().enumerate().skip(1) {
        for name in ["CLAUDE.local.md", "CLAUDE.md"] {
            let path = folder.join(name);
            if owner(&path).is_some_and(|it| Some(it) == owner(root)) {
                found.push(("../".repeat(levels) + name, with_imports(&path)));
            }
        }
    }
    found.reverse();
    found
}

/// A file of the user's own, followed by those that it imports.
fn with_imports(path: &Path) -> Result<String, String> {
    let text = read_own(path)?;
    let mut imported = imports(&text, path);
    imported.retain(|path| !is_credential_file(&path.to_string_lossy()));
    let texts = [Ok(text)]
        .into_iter()
        .chain(imported.iter().map(|it| read_own(it)));
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
}
