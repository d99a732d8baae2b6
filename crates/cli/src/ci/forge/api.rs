//! Calls a forge's REST API through `gh api` or `glab api`, which take the same arguments.

use std::{
    io::{Seek, Write},
    process::{Command, Output, Stdio},
};

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub struct Api {
    pub program: &'static str,
    pub variables: Vec<(&'static str, String)>,
    /// The path of the repository, which the others start from unless they start with a slash.
    pub root: String,
}

/// A name as one part of a path or a query.
pub fn encoded(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

impl Api {
    fn start(&self, arguments: &[&str], input: Stdio) -> anyhow::Result<Output> {
        let mut command = Command::new(self.program);
        command
            .args(arguments)
            .envs(self.variables.clone())
            .stdin(input);
        command
            .output()
            .with_context(|| format!("`{}` could not be started", self.program))
    }

    fn succeeded(&self, arguments: &[&str], output: Output) -> anyhow::Result<Vec<u8>> {
        anyhow::ensure!(
            output.status.success(),
            "`{} {}` failed: {}",
            self.program,
            arguments[..2].join(" "),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }

    /// Runs the program with at least two arguments, and returns what it printed.
    pub fn run(&self, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
        self.succeeded(arguments, self.start(arguments, Stdio::null())?)
    }

    pub fn path(&self, path: &str) -> String {
        match path.strip_prefix('/') {
            Some(path) => path.into(),
            None => format!("{}/{path}", self.root),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        let json = self.run(&["api", &self.path(path)])?;
        serde_json::from_slice(&json).with_context(|| format!("the answer for {path}"))
    }

    /// Nothing, if the status is 404.
    pub fn find<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        let arguments = ["api", &self.path(path), "--include"];
        let output = self.start(&arguments, Stdio::null())?;
        if output.stdout.split(u8::is_ascii_whitespace).nth(1) == Some(b"404") {
            return Ok(None);
        }
        let answer = String::from_utf8(self.succeeded(&arguments, output)?)?;
        let (_, json) = answer
            .split_once("\n\r\n")
            .context("an answer has no body")?;
        serde_json::from_str(json).with_context(|| format!("the answer for {path}"))
    }

    pub fn pages<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let path = format!("{}{joint}per_page=100", self.path(path));
        let json = self.run(&["api", &path, "--paginate"])?;
        let pages = serde_json::Deserializer::from_slice(&json).into_iter();
        pages
            .collect::<Result<_, _>>()
            .with_context(|| format!("the answer for {path}"))
    }

    /// The items of all the pages of a list.
    pub fn list<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        Ok(self.pages::<Vec<T>>(path)?.into_iter().flatten().collect())
    }

    /// The body goes in as JSON, since `--field` would read a value that starts with `@` as a file.
    pub fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> anyhow::Result<T> {
        let mut input = tempfile::tempfile()?;
        input.write_all(body.to_string().as_bytes())?;
        input.rewind()?;
        let header = "--header=Content-Type: application/json";
        let arguments = [
            "api",
            &self.path(path),
            "--method",
            method,
            "--input",
            "-",
            header,
        ];
        let json = self.succeeded(&arguments, self.start(&arguments, input.into())?)?;
        serde_json::from_slice(&json).with_context(|| format!("the answer for {path}"))
    }

    /// Sends a request whose answer is of no interest.
    pub fn change(&self, method: &str, path: &str, body: &Value) -> anyhow::Result<()> {
        self.send::<Value>(method, path, body).map(drop)
    }
}
