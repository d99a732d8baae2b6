//! Starts a workspace's commands, within its policy and without secrets in their environment.

use std::{ffi::OsString, path::Path};

use coppice_sandbox::{Launcher, Limits, quote};

use super::Workspace;
use crate::autorun::Vetted;

impl Workspace {
    /// Starts commands in the working folder, within the sandbox's limits. One that must obey the
    /// user's rules about files too is started through a [`Guard`](crate::Guard).
    pub fn launcher(&self) -> Launcher<'_> {
        self.launcher_within(self.command_limits(), false)
    }

    /// The limits for a command that is waited for.
    pub(crate) fn command_limits(&self) -> Limits {
        let vetted = match &self.recorder {
            Some(recorder) if recorder.failure().is_none() => Vetted::AtOnce,
            _ => Vetted::Late,
        };
        self.policy.command_limits(vetted)
    }

    pub(crate) fn launcher_within(&self, limits: Limits, is_background: bool) -> Launcher<'_> {
        Launcher {
            folder: &self.folder,
            root: &self.root,
            withheld: self.withheld_variables(),
            sandbox: self.sandbox(),
            variables: self
                .sandbox()
                .map_or(Vec::new(), |_| self.variables(&limits)),
            limits,
            prelude: self.exports(),
            publishes_ports: is_background,
        }
    }

    /// Sets the variables of the settings. One such as `LD_PRELOAD` can start code that the model has
    /// written, so they are set only once the command is confined.
    fn exports(&self) -> String {
        let given = self.given_variables.iter();
        let given = given.filter(|(name, value)| !self.withholds(name, value));
        given
            .map(|(name, value)| format!("export {}; ", quote(&format!("{name}={value}"))))
            .collect()
    }

    fn withholds(&self, name: &str, value: &str) -> bool {
        self.secrets.withholds(name, value)
            && !self.passed_variables.iter().any(|passed| passed == name)
    }

    /// The variables that a confined command gets from the workspace.
    fn variables(&self, limits: &Limits) -> Vec<(&'static str, OsString)> {
        let mut variables = Vec::new();
        // An activated virtual environment would lead to the checkout's code.
        for name in ["PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH"] {
            if let Some(value) = std::env::var(name).ok().filter(|_| self.checkout.is_some()) {
                variables.push((name, self.redirected(&value).into()));
            }
        }
        let mut settings = String::new();
        if self.store.classifier.own().config().signs_commits {
            // The key is out of reach, so every commit would fail.
            settings += " 'commit.gpgsign=false' 'tag.gpgsign=false'";
        }
        if !limits.masked.is_empty() {
            // A masked file keeps only its size and its time.
            settings += " 'core.checkStat=minimal' 'core.trustctime=false'";
        }
        if !settings.is_empty() {
            const SETTINGS: &str = "GIT_CONFIG_PARAMETERS";
            let all = std::env::var(SETTINGS).unwrap_or_default() + &settings;
            variables.push((SETTINGS, all.trim_start().into()));
        }
        variables
    }

    /// A command or a list of paths, with this worktree wherever it names the user's checkout.
    pub fn redirected(&self, text: &str) -> String {
        let Some(checkout) = self.checkout.as_deref().and_then(Path::to_str) else {
            return text.into();
        };
        let whole_path = format!(r#"(^|[\s:="']){}($|[\s/:;&"')])"#, regex::escape(checkout));
        let Ok(whole_path) = regex::Regex::new(&whole_path) else {
            return text.into();
        };
        let replace =
            |found: &regex::Captures| format!("{}{}{}", &found[1], self.root.display(), &found[2]);
        whole_path.replace_all(text, replace).into()
    }

    /// The variables that commands do not inherit.
    pub(crate) fn withheld_variables(&self) -> Vec<OsString> {
        std::env::vars_os()
            .filter(|(name, value)| {
                self.withholds(&name.to_string_lossy(), &value.to_string_lossy())
            })
            .map(|(name, _)| name)
            .collect()
    }
}
