//! Tells the model when a file that it has just written can no longer be parsed.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use coppice_sandbox::{ExitReason, quote};
use coppice_workspace::Workspace;

use crate::{Output, ToolContext};

const LARGEST_TEXT: usize = 1 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(3);
const LINES_SHOWN: usize = 4;
const LONGEST_LINE: usize = 200;

/// The endings of files, and the command that parses `$file` and runs none of it.
const PARSERS: [(&[&str], &str); 7] = [
    (
        &["py", "pyi"],
        r#"python3 -I -S -W ignore -c 'import sys
try: compile(sys.stdin.buffer.read().decode(), "", "exec")
except SyntaxError as e: sys.exit(f"line {e.lineno}: {e.msg}")' <"$file""#,
    ),
    (&["js", "mjs", "cjs"], r#"node --check "$file""#),
    (&["sh", "bash"], r#"bash -n -O extglob <"$file""#),
    (&["go"], r#"gofmt <"$file" >/dev/null"#),
    // In a project, rustup might first fetch the toolchain that it names.
    (
        &["rs"],
        r#"cd / && rustfmt --edition 2021 <"$file" >/dev/null"#,
    ),
    (&["rb"], r#"ruby -W0 -c <"$file""#),
    (&["php"], r#"php -n -l <"$file""#),
];

/// What a tool that writes a file has done.
pub(super) struct Written {
    pub output: Output,
    pub path: PathBuf,
    pub old: String,
    pub new: String,
}

impl Written {
    /// The tool's output, with the parser's complaint if it had none of the old text. So a parser
    /// that is missing, or too old for the file, says nothing.
    pub async fn checked(mut self, context: &ToolContext) -> Output {
        let (workspace, path) = (&context.workspace, &self.path);
        if !context.is_preview()
            && self.new.len() <= LARGEST_TEXT
            && let Some(problem) = complaint(workspace, path, &self.new).await
            && complaint(workspace, path, &self.old).await.is_none()
        {
            let remark = format!("[the file has a syntax error now, so fix that first: {problem}]");
            self.output.add_remark(&remark);
        }
        self.output
    }
}

async fn complaint(workspace: &Workspace, path: &Path, text: &str) -> Option<String> {
    let ending = path.extension()?.to_str()?.to_lowercase();
    if ending == "json" {
        let error = serde_json::from_str::<serde::de::IgnoredAny>(text).err();
        return error.filter(|_| !text.is_empty()).map(|it| it.to_string());
    }
    if ending == "toml" {
        let error = text.parse::<toml::Table>().err()?;
        let before = text.get(..error.span()?.start)?;
        return Some(format!(
            "line {}: {}",
            before.split('\n').count(),
            error.message()
        ));
    }
    let (_, command) = PARSERS
        .iter()
        .find(|(endings, _)| endings.contains(&&*ending))?;
    let suffix = format!(".{ending}");
    let mut file = tempfile::NamedTempFile::with_suffix_in(suffix, workspace.temporary()).ok()?;
    // A parser quotes the lines that it objects to.
    let text = super::masked(
        workspace,
        path,
        coppice_workspace::text::with_line_feeds(text),
    );
    file.write_all(text.as_bytes()).ok()?;
    let name = file.path().to_str()?;
    let script = format!("file={}; {command}", quote(name));
    let (printed, reason) = workspace.launcher().run(&script, TIME_LIMIT).await.ok()?;
    matches!(reason, ExitReason::Exit(1..)).then_some(())?;
    let printed = printed.into_text().replace(name, &workspace.name(path));
    let lines = printed.lines().filter(|line| !line.trim().is_empty());
    let lines = lines.map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]);
    Some(Vec::from_iter(lines.take(LINES_SHOWN)).join("\n"))
}
