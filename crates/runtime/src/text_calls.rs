//! Finds a tool call that a model wrote into its reply's text, where nothing runs it.

use std::sync::LazyLock;

use coppice_context::ToolSpec;
use regex::Regex;

/// A call in a code block with this much prose after it is an example in an explanation.
const EXPLANATION_BYTES: usize = 100;
/// Tools whose names are everyday words, and so are often seen in brackets or as a function in someone's code.
const EVERYDAY_NAMES: [&str; 6] = ["test", "task", "note", "todo", "skill", "checkpoint"];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

/// What chat templates put around a call, and servers fail to take out again.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)</?tool_calls?>|<function[ =]|<function_calls?>|<(\w+:)?invoke name=|\[TOOL_(CALLS|REQUEST)\]|",
        r"<\|(python_tag|tool_call\w*)\|>|<｜tool▁call|\bto=functions\.|^\s*```tool_(call|code|use)|^\s*\[ran r\d+ "
    ))
});
static INLINE_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)(^|[^`])`[^`\n]+`"));
static JSON_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?([\w-]+)["']"#)
});
static JSON_ARGUMENTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"["'](arguments|args|parameters|input|action_input)["']\s*:"#));
/// A line that opens with a name, as `name(`, `name {`, `[name `, `<name>` or `{"name":` do.
static OPENS_WITH_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^[ \t]*(\[|<|\{\s*")?(?:functions\.)?([\w-]+)(.*)$"#));
static FIRST_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^"?[:\s(]*\{?\s*["']?(\w+)["']?\s*[=:]"#));

/// Whether a reply's text holds a call of one of these tools, as opposed to words about one.
pub(crate) fn holds_call(text: &str, tools: &[ToolSpec]) -> bool {
    let text = without_examples(text);
    let is_tool = |name: &str| tools.iter().any(|tool| tool.name == name);
    let is_json_call = JSON_NAME.captures_iter(&text).any(|found| is_tool(&found[1])) && JSON_ARGUMENTS.is_match(&text);
    let is_written_call = |line: regex::Captures| {
        let opening = line.get(1).map_or("", |opening| opening.as_str());
        tools.iter().any(|tool| tool.name == line[2] && is_call(tool, opening, line[3].trim_end()))
    };
    MARKUP.is_match(&text) || is_json_call || OPENS_WITH_NAME.captures_iter(&text).any(is_written_call)
}

/// `opening` is what comes before the tool's name in its line, and `rest` what comes after.
fn is_call(tool: &ToolSpec, opening: &str, rest: &str) -> bool {
    let has_argument = FIRST_KEY.captures(rest).is_some_and(|key| tool.parameters["properties"].get(&key[1]).is_some());
    let is_distinctive = !EVERYDAY_NAMES.contains(&tool.name.as_str());
    match opening {
        _ if has_argument => true,
        // A Markdown link goes on after its bracket.
        "[" => is_distinctive && rest.ends_with(']') && rest.starts_with([' ', ':', '(', ']']) && !rest.contains("]("),
        "<" => is_distinctive && rest.starts_with([' ', '>']),
        "" => tool.name.contains('_') && rest.starts_with('(') && rest.ends_with(')'),
        _ => false,
    }
}

/// The text without inline code, and without the code blocks that it goes on to explain.
fn without_examples(text: &str) -> String {
    let mut parts: Vec<String> = vec![String::new()];
    for line in text.split_inclusive('\n') {
        let is_fence = line.trim_start().starts_with("```");
        let is_in_block = parts.len().is_multiple_of(2);
        if is_fence && !is_in_block {
            parts.push(String::new());
        }
        parts.last_mut().into_iter().for_each(|part| part.push_str(line));
        if is_fence && is_in_block {
            parts.push(String::new());
        }
    }
    let mut kept = Vec::new();
    let mut prose_after = 0;
    for (at, part) in parts.iter().enumerate().rev() {
        if at.is_multiple_of(2) {
            prose_after += part.trim().len();
            kept.push(INLINE_CODE.replace_all(part, "$1…"));
        } else if prose_after < EXPLANATION_BYTES {
            kept.push(part.into());
        }
    }
    kept.reverse();
    kept.concat()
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
        [("read_file", "path"), ("shell", "command"), ("test", "command"), ("task", "prompt")].map(tool).into()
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
            "[shell scripts](docs/shell.md) and [test results]",
            "{\"name\": \"test\", \"version\": \"1.0.0\"}",
            "<task>\nA step of the plan\n</task>",
            "shell scripts are fine.\nread_file is a tool.",
            &format!("```\n<tool_call>\n{{\"name\": \"shell\", \"arguments\": {{}}}}\n```\n{explanation}"),
        ] {
            assert!(!holds_call(text, &tools()), "{text}");
        }
    }
}
