//! Finds a tool call that a model wrote into its reply's text, where nothing runs it.

use std::sync::LazyLock;

use coppice_context::ToolSpec;
use coppice_tools::is_argument;
use regex::{Captures, Regex};

/// Markup in a code block with this much prose after it is an example in an explanation.
const EXPLANATION_BYTES: usize = 100;
/// Tools whose names are everyday words, and so are often seen in brackets.
const EVERYDAY_NAMES: [&str; 6] = ["test", "task", "note", "todo", "skill", "checkpoint"];

/// The patterns use ASCII classes. Every answer waits for them, and Unicode ones compile slowly.
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

/// What chat templates put around a call, and servers fail to take out again.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)</?tool_calls?>|<function(=| name=)|<function_calls?>|<([[:word:]]+:)?invoke name=|\[TOOL_(CALLS|REQUEST)\]|",
        r"<\|(python_tag|tool_call[[:word:]]*)\|>|<｜tool▁call|\bto=functions\.|^\s*```tool_(call|code|use)|^\s*\[ran r\d+ |",
        r#"^Action: [[:word:]]+\s+Action Input:|"name"\s*:\s*"[[:word:].-]+"\s*,\s*"arguments"\s*:\s*\{"#
    ))
});
static INLINE_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)(^|[^`])`[^`\n]+`"));
/// A name in JSON, and the key after it.
static JSON: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?([[:word:]-]+)["']\s*,\s*"#,
        r#"["']([[:word:]]+)["']\s*:\s*(\S)"#
    ))
});
/// A name and its first argument's: `name(key=`, `name {"key":`, `"name": {"key":` or `<name key=`.
static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"([[:word:]-]+)(?:\(\s*\{?|"?:?[ ]*\{|[ ])\s*["']?([A-Za-z_]+)["']?[ ]*(?:=[ ]*["'\d]|:\s*["'])"#,
    )
});
/// `[name arguments]`, `<name>` or `name("argument")`. A Markdown link goes on with a parenthesis.
static BARE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)\[([[:word:]-]+)[ :(][^\n\]]*\](?:[^(\n]|$)|^\s*<([[:word:]-]+)>|^\s*([[:word:]]+_[[:word:]]+)\(["'].*\)\s*$"#,
    )
});

/// Whether a reply's text holds a call of one of these tools, as opposed to words about one.
pub(crate) fn holds_call(text: &str, tools: &[ToolSpec]) -> bool {
    let tool = |name: &str| tools.iter().find(|tool| tool.name == name);
    let is_keyword_call =
        |found: Captures| tool(&found[1]).is_some_and(|tool| is_argument(&found[2], tool));
    let is_json_call = |found: Captures| {
        let is_wrapper =
            ["arguments", "args", "parameters", "input", "action_input"].contains(&&found[2]);
        tool(&found[1])
            .is_some_and(|tool| (is_wrapper && &found[3] != "[") || is_flat(&found[2], tool))
    };
    let is_bare_call = |found: Captures| {
        let name = found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |name| name.as_str());
        tool(name).is_some() && !EVERYDAY_NAMES.contains(&name)
    };
    let mut prose_after = 0;
    parts(text).into_iter().rev().any(|part| {
        let (text, is_prose) = match &part {
            Part::Prose(text) => (text, true),
            Part::Code(text) => (text, false),
        };
        let is_example = !is_prose && prose_after >= EXPLANATION_BYTES;
        prose_after += if is_prose { text.trim().len() } else { 0 };
        // In code, a bare name is more likely a section or a function of the user's.
        (!is_example && MARKUP.is_match(text))
            || JSON.captures_iter(text).any(is_json_call)
            || KEYWORD.captures_iter(text).any(is_keyword_call)
            || (is_prose && BARE.captures_iter(text).any(is_bare_call))
    })
}

/// Whether `{"name": TOOL, KEY: ...}` is a call. Settings files have a `command` beside a `name`
/// such as `test` too.
fn is_flat(key: &str, tool: &ToolSpec) -> bool {
    is_argument(key, tool) && !EVERYDAY_NAMES.contains(&tool.name.as_str())
}

enum Part {
    /// Without its inline code.
    Prose(String),
    Code(String),
}

/// Code that is the whole of a reply explains nothing, so it counts as prose.
fn parts(text: &str) -> Vec<Part> {
    let text = text.trim();
    let fences = text
        .lines()
        .filter(|line| line.trim_start().starts_with("```"))
        .count();
    if text.starts_with('`')
        && text.ends_with('`')
        && (fences == 2 || text.matches('`').count() == 2)
    {
        return vec![Part::Prose(
            if fences == 0 {
                text.trim_matches('`')
            } else {
                text
            }
            .into(),
        )];
    }
    let mut parts = Vec::new();
    let mut current = String::new();
    let mut is_in_block = false;
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with("```") {
            let ended = std::mem::take(&mut current);
            parts.push(if is_in_block {
                Part::Code(ended)
            } else {
                prose(&ended)
            });
            is_in_block = !is_in_block;
        }
        current += line;
    }
    parts.push(if is_in_block {
        Part::Code(current)
    } else {
        prose(&current)
    });
    parts
}

fn prose(text: &str) -> Part {
    Part::Prose(INLINE_CODE.replace_all(text, "$1…").into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tools() -> Vec<ToolSpec> {
        let tool = |(name, argument): (&str, &str)| ToolSpec {
            name: name.into(),
            description: String::new(),
            parameters: json!({"properties": {argument: {}}}),
        };
        [
            ("read_file", "path"),
            ("shell", "command"),
            ("test", "command"),
            ("task", "prompt"),
        ]
        .map(tool)
        .into()
    }

    #[test]
    fn finds_the_forms_that_models_write() {
        for text in [
            "<tool_call>\n{\"name\": \"made_up\"}",
            "First this.\n```json\n{\n \"name\": \"shell\",\n \"arguments\": {}\n}\n```\nThen we will see.",
            "{\"type\": \"function\", \"name\": \"test\", \"parameters\": {}}",
            "{\"shell\": {\"command\": \"ls\"}}",
            "I will look.\n[read_file a.py offset 0]\nThe bug is fixed.",
            "[ran r4 shell make]",
            "[TOOL_CALLS]shell[ARGS]{}",
            "<function=shell>\n<parameter=command>ls</parameter>",
            "<read_file>\n<path>a</path>\n</read_file>",
            "```python\nread_file(\"a.py\")\n```",
            "shell(cmd=\"touch b\")",
            "Action: shell\nAction Input: {}",
            "{\"tool\":\"read_file\",\"path\":\"b\"}",
            "{\"name\":\"Write\",\"arguments\":{}}",
            "1. I will call read_file(path=\"b\") now.",
            "`read_file(\"a\")`",
            "I will look. [read_file a.py offset 0]",
            &format!(
                "```\n{{\"name\": \"shell\", \"arguments\": {{}}}}\n```\n{}",
                "It is done now. ".repeat(9)
            ),
            "test(command=\"make\")",
            "shell {\"command\": \"ls\"}",
        ] {
            assert!(holds_call(text, &tools()), "{text}");
        }
    }

    #[test]
    fn leaves_answers_alone() {
        let explanation = "That is what the template expects. The server takes the tags out again, and hands the \
            object to the client as a call.";
        for text in [
            "The parser looks for `<tool_call>`, then calls `read_file(path)`.",
            "```js\ntest(\"adds\", () => {});\n```",
            "```toml\n[test]\nname = \"shell\"\n```",
            "[shell scripts](docs/shell.md), and\n[test results]",
            "{\"name\": \"test\", \"version\": \"1.0.0\"}",
            "<task>\nA step of the plan\n</task>",
            "shell scripts are fine.\nread_file is a tool.",
            &format!(
                "```\n<tool_call>\n{{\"name\": \"weather\", \"arguments\": {{}}}}\n```\n{explanation}"
            ),
            "Python prints <function f at 0x7f00> for it.",
            "Use this:\n```\n{\"name\": \"test\", \"args\": [\"-v\"]}\n[shell]\nread_file(\"config.yaml\")\n```",
        ] {
            assert!(!holds_call(text, &tools()), "{text}");
        }
    }
}
