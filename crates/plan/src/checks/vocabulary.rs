//! The words by which checks are known. Each table lists the alternatives of a regular expression.

use std::sync::LazyLock;

use regex::Regex;

use crate::words::pattern;

/// Labels under which any command is a check.
const VERIFY_LABELS: &[&str] = &[
    "(?:automated |final )?verif(?:y|ication)(?: commands?)?",
    "(?:자동 |최종 )?검증(?: ?(?:명령어?|방법))?",
    "验证",
    "検証",
];
/// Labels that mostly have prose and names under them, so only a known program is a check.
const CRITERIA_LABELS: &[&str] = &[
    "(?:automated |final )?(?:validation|verification)(?: (?:commands?|check ?list|steps|criteria|gates?))?",
    "(?:acceptance|success|exit|completion) criteria",
    "acceptance",
    "definition of done",
    "done when",
    "검증 ?(?:기준|체크리스트)",
    "완료 ?(?:조건|기준)",
    "验收标准",
    "完了条件",
];
const MANUAL_LABELS: &[&str] = &[
    "(?:manual|human)(?: (?:verification|validation|testing|tests?|checks?|steps?|qa))?",
    "수동 ?(?:검증|확인|테스트)?",
    "사용자 확인",
    "手动验证",
    "手動確認",
];
/// How command lines start.
const PROGRAMS: &[&str] = &[
    r"\.{1,2}/\S",
    r"/\S*(?:bin/\S|\.sh\b)",
    r"(?:true|false)$",
    r"make(?: [\w-]+)?$",
    r"test -|\[ |! \w|exit [0-9]",
    r"cd \S+ &&",
    r"go (?:test|build|vet|run)",
    r"(?:cargo|npm|npx|pnpm|yarn|bun|bunx|deno|node|tsc|eslint|vitest|jest)(?: |$)",
    r"(?:python3?|pytest|uv|poetry|ruff|mypy|tox)(?: |$)",
    r"(?:sh|bash|grep|rg|git|diff|cmp|just|shellcheck)(?: |$)",
    r"(?:mvn|gradle|dotnet|swift|ctest|cmake|bundle|rspec|golangci-lint|xcodebuild|phpunit)(?: |$)",
    r"(?:flutter|dart|mix|composer|zig|bazel) (?:test|build|analyze|compile)",
];
/// Commands whose other words are only what they look at, such as `pytest tests/deploy`.
const READERS: &[&str] = &[
    r"(?:grep|rg|test|\[|ls|cat|head|wc|diff|cmp|echo|shellcheck|ruff|mypy|pytest)\s",
    r"(?:cargo|go|npm|pnpm|yarn|bun|dotnet) (?:test|nextest|clippy|vet|build)\s",
    r"(?:python3? -m|uv run) (?:pytest|unittest)\s",
    r"\S*/\S*test\S*\s",
    r"npx (?:vitest run|jest|eslint|playwright test)\s",
];
/// Commands that never end.
const SERVERS: &[&str] = &[
    r"(?:npm|pnpm|yarn|bun)(?: run)? (?:dev|start|serve|watch|preview|storybook|\S+:(?:dev|watch))(?:\s|$)",
    r"(?:^|npx )(?:vite(?: dev| preview)?$|(?:next|nuxt|astro|expo|wrangler) (?:dev|start)|ng serve)",
    r"^(?:uv run |poetry run |python3? -m )?(?:uvicorn|gunicorn|nodemon|flask run|streamlit run|http\.server)\b",
    r"manage\.py runserver|rails s(?:erver)?\b|artisan serve|mkdocs serve|cargo watch|tail -[fF]",
    r"^make (?:dev|serve|watch)$",
    r"compose up(?: --build)?(?: [a-z][\w-]*)*$",
];
/// Commands that throw data or work away.
const WIPERS: &[&str] = &[
    r"\bgit (?:reset|checkout|restore|clean|revert|stash)\b",
    r"\b(?:db|database|migrate|migration|schema)[ :_-](?:reset|drop|wipe|fresh|refresh|purge)\b",
    r"\b(?:reset|drop|wipe)[:_-]?(?:db|database)\b",
    r"--force-reset|--accept-data-loss|manage\.py flush|alembic downgrade base|\bflush(?:all|db)\b",
    r"compose down.* (?:-v|--volumes)\b|docker (?:system|volume) (?:prune|rm)",
    r"\b(?:terraform|tofu|pulumi|cdk) destroy|kubectl delete",
];
/// Commands that send something to other people.
const PUBLISHERS: &[&str] = &[
    r"\b(?:git|docker|db|gem) push\b|\bgit commit\b",
    r"[ /](?:deploy|publish|release)(?::\S+|\.sh)?(?:\s|$)",
    r"\bgh (?:pr (?:create|merge)|workflow run)|twine upload|^(?:npx )?vercel\b",
    r"\b(?:terraform|tofu|kubectl) apply|pulumi up|helm (?:install|upgrade)",
];
/// Commands that are a step of the work. Only an explicit label makes one a check.
const CHANGERS: &[&str] = &[
    r"^git (?:add|am|apply|branch -[a-zA-Z]|cherry-pick|merge|mv|pull|rebase|rm|switch|tag|worktree)",
    r"^(?:npm|pnpm|yarn|bun|cargo|uv|poetry|pip3?|bundle) (?:add|remove|uninstall|update|upgrade|link)\b",
    r"^(?:npm|pnpm|bun|cargo|pip3?) (?:i|install) (?:-\S+ )*[\w@]",
    r"[ :](?:migrate|seed)\b|[:-]prod(?:uction)?\b",
    r"^(?:mv|ssh|scp|kill|pkill)\s",
];
/// With these, any of them ends and changes nothing that matters.
const HARMLESS: &[&str] = &[
    r"--dry-?run|--help|--version",
    r"^dotnet publish|(?:-c|--configuration|--profile|--preset|--config) release",
];
/// What may be removed, since a build makes it again.
const REBUILT: &[&str] = &[
    r"(?:^|/)(?:build|dist|out|target|coverage|node_modules|tmp|__pycache__|\.next|\.\w*cache)(?:/|$)",
    r"^\W*\$",
];
const PLACEHOLDERS: &[&str] = &[
    r"(?:^|[^$])\{\{?[a-z][\w-]*\}",
    r"\s\[[A-Za-z][\w-]{2,}\](?:\s|$)",
    r"\s(?:\.\.\.|…)(?:\s|$)",
    r"path/to/|\bYOUR_|\byour[-_]",
];
/// A single word that names a file, a folder, a page or a function.
const NAMES: &[&str] = &[
    r"https?://\S*",
    r"/[^ .]*",
    r"\S+/",
    r"\S+\.(?:[cm]?[jt]sx?|md|json|ya?ml|toml|txt|rs|go|java|kt|swift|cs|css|html|sql|vue|[ch](?:pp)?|lock|env)",
    r"(?:(?:src|tests?|lib|app)/\S+|[\w-]+)\.(?:py|rb|php)",
    r"[\w.:]+\(.*\)",
];
/// Under a heading for checks, what follows a paragraph with these is something else.
const OTHER_SUBJECTS: &[&str] = &[
    r"roll ?back|revert|\bundo",
    r"^\W*(?:if|when|expected|output|example|otherwise|clean ?up|commit)\b",
    "되돌|롤백|실패|예상|기대|출력|커밋",
];
/// The command is meant to exit with an error, or to find nothing.
const FAILURES: &[&str] = &[
    r"nothing|\bempty|\b(?:no|zero|0) (?:match|result|hit|output|occurrence|line)",
    r"non-?zero|\bfails?\b|\bred\b|exit(?:s| code| status|s with(?: code)?) [1-9]",
    "없어야|결과 ?없|실패해야|0 ?건",
];
/// An exit status of 0 shows all that these ask for.
const SUCCESSES: &[&str] = &[
    r"\bpass(?:es|ed|ing)?\b|\bsuccee?d?s?(?:s|sful(?:ly)?)?\b|\bgreen\b|\bok\b",
    r"\b(?:no|zero|0|without) (?:\w+ )?(?:errors|failures)|exits?(?: with)?(?: code| status)? 0",
    "통과|성공",
];
/// Words beside those that ask for nothing more.
const SMALL_WORDS: &[&str] = &[
    r"\b(?:all|both|must|should|still|is|are|be|now|with|tests?|clean|completes|compiles)\b",
    r"before (?:the )?(?:next )?task(?: \d+)?",
    "[가이을를]|모두|전체|한다|함|확인|해야",
];

fn any(before: &str, table: &[&str], after: &str) -> Regex {
    pattern(&format!("{before}(?:{}){after}", table.join("|")))
}

type Words = LazyLock<Regex>;

/// Matches the words that ask for a verification, and captures the rest of the line.
pub(super) static VERIFY: Words = Words::new(|| {
    any(
        r"(?i)(?:^\W*|[.!] )",
        VERIFY_LABELS,
        r" *(?:[:：]|$|with\b|by running\b)(.*)",
    )
});
pub(super) static CRITERIA: Words =
    Words::new(|| any(r"(?i)^[\W\d]*", CRITERIA_LABELS, " *(?:[:：]|$)(.*)"));
pub(super) static MANUAL: Words =
    Words::new(|| any(r"(?i)^\W*", MANUAL_LABELS, " *(?:[:：]|$)(.*)"));

pub(super) static MANUAL_MARK: Words =
    Words::new(|| pattern(r"(?i)[(\[](?:manual(?:ly)?|human|by hand|수동)[)\]]"));
pub(super) static RUN: Words = Words::new(|| pattern(r"(?i)^(?:(?:re-?)?run\b|실행 *[:：])"));
pub(super) static EXPECTED: Words = Words::new(|| {
    pattern(r"(?i)^\W*(?:expected|예상|기대)(?: ?(?:result|output|결과))? *[:：](.*)")
});
/// What may stand before or between commands.
pub(super) static FILLER: Words =
    Words::new(|| pattern(r"(?i)^(?:[\s,;.&+]|\b(?:run:?|and|then|with|by|running|command:))*$"));
pub(super) static PROGRAM: Words = Words::new(|| any(r"^(?:[A-Z_]+=\S* )*", PROGRAMS, ""));
pub(super) static TESTS: Words =
    Words::new(|| pattern("test|lint|check|clippy|spec|build|tsc|vet|mypy"));
pub(super) static READER: Words = Words::new(|| any("^", READERS, ""));
pub(super) static SERVER: Words = Words::new(|| any("", SERVERS, ""));
pub(super) static WATCHES: Words = Words::new(|| pattern(r"\s--watch(?:All)?(?:\s|$)"));
pub(super) static WIPES_OR_PUBLISHES: Words =
    Words::new(|| any("(?i)", &[WIPERS, PUBLISHERS].concat(), ""));
pub(super) static WIPES_BY_SQL: Words = Words::new(|| {
    pattern(
        r"(?i)\b(?:psql|mysql|sqlite3)\b.*\b(?:drop (?:table|database|schema)|truncate|delete from)\b",
    )
});
pub(super) static CHANGER: Words = Words::new(|| any("", CHANGERS, ""));
pub(super) static IS_HARMLESS: Words = Words::new(|| any("(?i)", HARMLESS, ""));
pub(super) static IS_REBUILT: Words = Words::new(|| any("", REBUILT, ""));
pub(super) static PLACEHOLDER: Words = Words::new(|| any("", PLACEHOLDERS, ""));
pub(super) static ANGLED_PLACEHOLDER: Words =
    Words::new(|| pattern(r"<[A-Za-z][\w./-]*(?: [\w-]+){0,3}>"));
pub(super) static NAME: Words = Words::new(|| any("^", NAMES, "$"));
pub(super) static OTHER_SUBJECT: Words = Words::new(|| any("(?i)", OTHER_SUBJECTS, ""));
pub(super) static FAILURE: Words = Words::new(|| any("(?i)", FAILURES, ""));
pub(super) static SUCCESS: Words = Words::new(|| any("(?i)", SUCCESSES, ""));
/// As in "No output (success)", where the brackets say what the rest means.
pub(super) static GLOSSED_SUCCESS: Words = Words::new(|| any(r"(?i)\((?:", SUCCESSES, r")\)\W*$"));
/// Programs that fail when they find nothing.
pub(super) static SEARCH: Words = Words::new(|| pattern(r"\b(?:[ef]?grep|rg|ag|ack|which)\b"));
pub(super) static ONLY_SUCCESS: Words =
    Words::new(|| any(r"(?i)^(?:\W|", &[SUCCESSES, SMALL_WORDS].concat(), ")*$"));

/// The languages of code blocks that hold commands.
pub(super) const SHELLS: [&str; 8] = [
    "",
    "sh",
    "bash",
    "zsh",
    "shell",
    "console",
    "text",
    "shell-session",
];
