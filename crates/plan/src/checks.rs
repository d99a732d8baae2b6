//! What a phase says about how it is verified: commands for the runtime, and steps for a person.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    outline::{Block, Kind},
    words::pattern,
};

static VERIFY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:^\W*|[.!] )(?:(?:automated |final )?verif(?:y|ication)(?: commands?)?|(?:자동 |",
        r"최종 )?검증(?: ?(?:명령어?|방법))?|验证|検証) *(?:[:：]|$|with\b|by running\b)(.*)"
    ))
});
static MANUAL_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\W*(?:(?:manual|human)(?: (?:verification|testing|tests?|checks?|steps?|qa))?|",
        r"수동 ?(?:검증|확인|테스트)?|사용자 확인|手动验证|手動確認) *(?:[:：]|",
        r"$)(.*)"
    ))
});
static MANUAL_MARK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[(\[](?:manual(?:ly)?|human|by hand|수동)[)\]]"));
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern("`([^`]+)`"));
/// The words that may stand before or between commands.
static FILLER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(?:[\s,;.&+]|\b(?:run|and|then|with|by|running|command:))*$"));
static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^`:：]{1,60}[:：] *`"));
/// Without backticks, only what starts like a command line counts as one.
static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:\.{1,2}/\S|/\S*(?:bin/\S|\.sh\b)|(?:true|false)$|make(?: [\w-]+)?$|test -|\[ |exit [0-9]|",
        r"go (?:test|build|vet|run)|(?:cargo|npm|npx|pnpm|yarn|bun|deno|node|python3?|pytest|uv|",
        r"ruff|mypy|tox|sh|bash|grep|rg|git|diff|cmp|mvn|gradle|dotnet|swift|just|ctest|cmake|bundle|tsc)(?: |$))"
    ))
});
/// A server for a person to look at, which would never end, or an address to open.
static FOR_LOOKING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:(?:npm|pnpm|yarn|bun)(?: run)? (?:dev|start|serve|watch)$|https?://|/[^ .]*$)")
});
/// Under a heading for checks, what follows such a paragraph is something else.
static OTHER_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)roll ?back|revert|\bundo|^\W*(?:if|when|expected|output|example|otherwise|clean ?up|",
        r"commit)\b|되돌|롤백|실패|예상|기대|출력|커밋"
    ))
});
/// No check throws work away or publishes it.
static DESTROYS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bgit (?:reset|checkout|restore|clean|revert|stash|push)\b"));
/// The command is meant to exit with an error, or to find nothing.
static EXPECTS_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)nothing|\bempty|\b(?:no|zero|0) (?:match|result|hit|output|occurrence|line)|non-?zero|",
        r"\bfails?\b|\bred\b|없어야|결과 ?없|실패해야|0 ?건"
    ))
});
static EXPECTS_SUCCESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(?:\W|\b(?:all|both|must|should|still|is|are|be|now|pass(?:es)?|succeeds?|green|clean|",
        r"exits? (?:with )?0)\b|[가이을를]|모두|통과\w*|성공\w*|한다|함|확인)*$"
    ))
});
const SHELLS: [&str; 8] = [
    "",
    "sh",
    "bash",
    "zsh",
    "shell",
    "console",
    "text",
    "shell-session",
];

#[derive(Default)]
pub(crate) struct Checks {
    pub commands: Vec<String>,
    /// Whatever is asked for that is not a command.
    pub manual: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Under {
    Verify,
    Manual,
}

pub(crate) fn find(source: &str, blocks: &[Block]) -> Checks {
    let mut checks = Checks::default();
    // The label in force, and the block that bears it.
    let mut open: Option<(Under, &Block)> = None;
    for block in blocks {
        open.take_if(|(_, label)| !belongs_to(block, label));
        if let Kind::Code { language } = &block.kind {
            match open {
                Some((Under::Verify, _)) if DESTROYS.is_match(&block.text) => {
                    checks.manual.push(block.text.clone())
                }
                Some((Under::Verify, _)) if SHELLS.contains(&language.as_str()) => {
                    checks.commands.extend(script(&block.text))
                }
                _ => {}
            }
            // What follows a command's block is usually its expected output.
            open.take_if(|(_, label)| label.level().is_none());
            continue;
        }
        for line in block.text.lines() {
            let found = checks.commands.len();
            let labelled = [(Under::Verify, &VERIFY), (Under::Manual, &MANUAL_HEADING)]
                .into_iter()
                .find_map(|(under, label)| {
                    Some((under, label.captures(line)?.get(1)?.as_str().trim()))
                });
            match (labelled, open) {
                (Some((under, "")), _) => open = Some((under, block)),
                (Some((under, rest)), _) => checks.add(under, rest),
                (None, _) if MANUAL_MARK.is_match(line) => checks.add(Under::Manual, line),
                (None, Some((under, label)))
                    if matches!(block.kind, Kind::Item { .. })
                        || label.range == block.range
                        || line.starts_with('`') =>
                {
                    checks.add(under, line);
                }
                _ => {}
            }
            if let Some(bare) = checks
                .commands
                .get_mut(found)
                .filter(|_| !line.contains('`'))
            {
                *bare = as_written(bare, &source[block.range.clone()])
                    .unwrap_or(bare)
                    .to_owned();
            }
        }
    }
    let mut seen = std::collections::HashSet::new();
    checks
        .commands
        .retain(|command| seen.insert(command.clone()));
    checks
}

/// A command without backticks, with the `*`, `_` and `\` that Markdown took for markup.
fn as_written<'a>(command: &str, source: &'a str) -> Option<&'a str> {
    let plain = |text: &str| text.replace(['*', '_', '\\', '~'], "");
    let program = command.split(' ').next()?;
    let wanted = plain(command);
    let candidates = source.lines().flat_map(|line| {
        line.match_indices(program)
            .map(|(at, _)| line[at..].trim_end())
    });
    candidates
        .into_iter()
        .find(|written| plain(written) == wanted)
}

fn belongs_to(block: &Block, label: &Block) -> bool {
    match (&label.kind, &block.kind) {
        (Kind::Heading(_), kind) => {
            let changes_subject = *kind == Kind::Paragraph
                && OTHER_SUBJECT.is_match(&CODE.replace_all(&block.text, ""));
            !matches!(kind, Kind::Heading(_) | Kind::Bold | Kind::Rule) && !changes_subject
        }
        (Kind::Item { .. }, kind) => {
            label.range.contains(&block.range.start) || matches!(kind, Kind::Code { .. })
        }
        (_, kind) => matches!(kind, Kind::Item { .. } | Kind::Code { .. }),
    }
}

impl Checks {
    fn add(&mut self, under: Under, line: &str) {
        let commands = if under == Under::Verify && !MANUAL_MARK.is_match(line) {
            commands(line)
        } else {
            Vec::new()
        };
        let is_unfit = |command: &String| {
            DESTROYS.is_match(command)
                || (FOR_LOOKING.is_match(command) && !command.contains("bin/"))
        };
        let prose = line.rsplit_once('`').map_or("", |(_, after)| after);
        if commands.is_empty()
            || commands.iter().any(is_unfit)
            || (line.contains('`') && EXPECTS_FAILURE.is_match(&CODE.replace_all(line, "")))
        {
            return self.manual.push(line.into());
        }
        // An exit code cannot show that the output is as the line says.
        self.manual
            .extend((!EXPECTS_SUCCESS.is_match(prose)).then(|| line.into()));
        self.commands.extend(commands);
    }
}

/// The commands of a line. In "`config.toml` has a port", the code is not one.
fn commands(line: &str) -> Vec<String> {
    if !line.contains('`') {
        return PROGRAM
            .is_match(line)
            .then(|| line.into())
            .into_iter()
            .collect();
    }
    let mut end = LEAD_IN.find(line).map_or(0, |lead| lead.end() - 1);
    let is_alone = FILLER.is_match(&CODE.replace_all(line, ""));
    let mut commands = Vec::new();
    for found in CODE.captures_iter(line) {
        let whole = found.get_match();
        let command = &found[1];
        if !FILLER.is_match(&line[end.min(whole.start())..whole.start()])
            || !(is_alone || PROGRAM.is_match(command))
        {
            break;
        }
        commands.push(command.into());
        end = whole.end();
    }
    commands
}

/// In a transcript, only the lines with a prompt are commands.
fn script(block: &str) -> Option<String> {
    let typed: Vec<&str> = block
        .lines()
        .filter_map(|line| line.strip_prefix("$ "))
        .collect();
    Some(if typed.is_empty() {
        block.into()
    } else {
        typed.join("\n")
    })
    .filter(|script| !script.is_empty())
}
