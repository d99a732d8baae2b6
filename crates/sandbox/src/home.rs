//! The home folder. Its hidden files hold logins and history, so only those that toolchains need
//! are shown.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    layout::within,
    paths::{below, real_path},
};

/// Compilers, package managers, their caches and settings, and skills.
const TOOLCHAINS: &str = "
    .agents/skills .android/cache .asdf .asdfrc .bazelrc .bun .bundle .cabal .cache .cargo .ccache
    .choosenim .claude/skills .clang-format .conan2/p .conan2/profiles .conda .condarc
    .config/git .config/go .config/mise .config/nvm .config/pip .config/pnpm .config/ruff
    .config/uv .config/yarn .cpanm .dart-tool .deno .dotnet .editorconfig .elan .fnm .foundry/bin
    .gem .gemrc .ghcup .gitattributes .gitconfig .gitignore .gitignore_global .goenv .gradle .gvm
    .hex/packages .ivy2 .jdks .jenv .julia .juliaup .konan .linuxbrew .local/bin .local/include
    .local/lib .local/pipx .local/share/fnm .local/share/gem .local/share/hatch .local/share/mamba
    .local/share/mise .local/share/pdm .local/share/pipx .local/share/pnpm .local/share/pypoetry
    .local/share/uv .local/share/virtualenv .local/share/virtualenvs .local/state/fnm_multishells
    .local/state/mise .local/state/nix .luarocks .m2 .mamba .mix .nimble .nix-profile .node-gyp
    .node-version .nodenv .npm .npm-global .npmrc .nuget .nvm .nvmrc .opam .pip .pixi .platformio
    .proto .pub-cache .pyenv .python-version .rbenv .rubies .ruby-version .rustup .rvm .rye .sbt
    .sdkman .stack .swiftly .swiftpm .terraform.d/plugin-cache .tool-versions .venv .venvs
    .virtualenvs .volta .yarn .yarnrc .yarnrc.yml .zig
";

/// The variables that lead to toolchains and certificates, wherever the user keeps them.
const TOOLCHAIN_VARIABLES: &str = "
    PATH ANDROID_HOME ASDF_DATA_DIR BUN_INSTALL CARGO_HOME CARGO_TARGET_DIR CONDA_PREFIX
    CURL_CA_BUNDLE DOTNET_ROOT GEM_HOME GEM_PATH GIT_SSL_CAINFO GOMODCACHE GOPATH GOROOT
    GRADLE_USER_HOME JAVA_HOME LD_LIBRARY_PATH NODE_EXTRA_CA_CERTS NODE_PATH NVM_DIR PERL5LIB
    PIP_CERT PKG_CONFIG_PATH PNPM_HOME PYENV_ROOT PYTHONPATH RBENV_ROOT REQUESTS_CA_BUNDLE
    RUSTUP_HOME SSL_CERT_DIR SSL_CERT_FILE VIRTUAL_ENV VOLTA_HOME
";

/// The home folder as commands see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Home {
    /// Its real path.
    pub folder: PathBuf,
    /// The real paths among its hidden files that can be read.
    pub shown: Vec<PathBuf>,
    /// Other names for what is shown, each with the real path behind it.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Home {
    /// Looks for the toolchains that the user has.
    pub(crate) fn find() -> Option<Self> {
        let folder = env::home_dir()?.canonicalize().ok()?;
        folder.parent()?;
        let mut named: Vec<PathBuf> = TOOLCHAINS
            .split_whitespace()
            .map(|name| folder.join(name))
            .collect();
        for value in TOOLCHAIN_VARIABLES
            .split_whitespace()
            .filter_map(env::var_os)
        {
            for path in env::split_paths(&value).filter(|path| path.is_absolute()) {
                if path.ends_with("bin") {
                    named.extend(["lib", "libexec"].map(|name| path.with_file_name(name)));
                }
                named.push(path);
            }
        }
        let mut home = Self {
            folder,
            shown: Vec::new(),
            links: Vec::new(),
        };
        named.iter().for_each(|path| home.show(path));
        Some(home)
    }

    /// Makes a path readable, if it exists and is hidden.
    pub(crate) fn show(&mut self, path: &Path) {
        if !path.exists() {
            return;
        }
        let Ok(real) = real_path(path) else {
            return;
        };
        if real != path && self.hides(path) {
            self.links.push((path.into(), real.clone()));
        }
        if self.hides(&real) {
            self.shown.retain(|inner| !inner.starts_with(&real));
            self.shown.push(real);
        }
    }

    /// Whether a real path is among the hidden files that cannot be read.
    pub fn hides(&self, path: &Path) -> bool {
        below(&self.folder, path)
            .is_some_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."))
            && within(&self.shown, path).is_none()
    }

    /// Where hidden files that are links lead, as with a folder of dotfiles.
    pub(crate) fn link_targets(&self) -> Vec<PathBuf> {
        let folders = [self.folder.clone(), self.folder.join(".config")];
        let entries = folders.iter().flat_map(|folder| folder.read_dir());
        let is_shown = |target: &Path| self.links.iter().any(|(_, real)| real.starts_with(target));
        entries
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
            .map(|entry| entry.path())
            .filter(|link| self.hides(link))
            .filter_map(|link| link.canonicalize().ok())
            .filter(|target| target.starts_with(&self.folder) && *target != self.folder)
            .filter(|target| !is_shown(target))
            .collect()
    }
}
