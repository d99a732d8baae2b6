//! Walks the parser's tree, and lists each command with its place.

use std::collections::BTreeMap;

use tree_sitter::Node;

use crate::{
    Command, NotUnderstood, Pipe, Place, Script, Status,
    chain::{Pipeline, Stage, pipelines},
    file_name,
    syntax::{self, Document, children},
    words::{unquoted, without_quotes},
    wrappers::{ShellText, shell_text},
};

type Read<T = ()> = Result<T, NotUnderstood>;

/// Nesting is followed this deep, which keeps the stack small.
const DEEPEST: usize = 64;
/// Scripts inside scripts are followed this deep. Each is parsed anew.
const MOST_SCRIPTS: usize = 6;
const STATEMENTS: &str = "command list pipeline negated_command redirected_statement subshell \
    compound_statement declaration_command unset_command test_command function_definition \
    if_statement case_statement for_statement c_style_for_statement while_statement";

pub(crate) fn read(text: &str) -> Read<Script> {
    let mut found = Script::default();
    let mut reader = Reader {
        source: text,
        documents: BTreeMap::new(),
        found: &mut found,
        scripts: 0,
        depth: 0,
        folder: Vec::new(),
        may_have_left: false,
    };
    reader.script(&Place::default())?;
    Ok(found)
}

struct Reader<'a> {
    source: &'a str,
    documents: BTreeMap<usize, Document>,
    found: &'a mut Script,
    /// How many scripts enclose `source`. Only the outermost has positions and `pipefail`.
    scripts: usize,
    depth: usize,
    folder: Vec<String>,
    /// Whether an earlier command may have ended the script with status 0.
    may_have_left: bool,
}

impl Place {
    fn hidden_if(&self, is_hidden: bool) -> Self {
        let mut place = self.clone();
        if is_hidden {
            place.status = Status::Hidden;
        }
        place
    }

    fn substituted(&self) -> Self {
        Self {
            is_captured: true,
            ..self.hidden_if(true)
        }
    }
}

impl<'a> Reader<'a> {
    fn script(&mut self, place: &Place) -> Read {
        let syntax = syntax::parse(self.source)?;
        self.documents = syntax.documents;
        self.list(syntax.tree.root_node(), place)
    }

    /// Reads shell text that a command hands to another shell.
    fn inner_script(&mut self, source: &str, place: &Place) -> Read {
        if self.scripts == MOST_SCRIPTS {
            return Err(NotUnderstood);
        }
        let mut reader = Reader {
            source,
            documents: BTreeMap::new(),
            found: self.found,
            scripts: self.scripts + 1,
            folder: self.folder.clone(),
            ..*self
        };
        reader.script(place)
    }

    fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    /// Reads commands whose `cd` ends with them.
    fn subshell(&mut self, read: impl FnOnce(&mut Self) -> Read) -> Read {
        let folder = self.folder.clone();
        read(self)?;
        self.folder = folder;
        Ok(())
    }

    /// Reads the children of a node as a sequence, whose status is that of the last.
    fn list(&mut self, node: Node, place: &Place) -> Read {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(NotUnderstood);
        }
        let all = children(node);
        let is_code = |it: &Node| it.is_named() && it.kind() != "comment";
        let last = all.iter().rposition(is_code);
        let (mut statement, mut end) = (0, None);
        for (at, &child) in all.iter().enumerate().filter(|it| is_code(it.1)) {
            let is_background = all.get(at + 1).is_some_and(|it| it.kind() == "&");
            let mut place = place.hidden_if(is_background || Some(at) != last);
            place.is_background |= is_background;
            if self.depth == 1 {
                let gap = end.and_then(|end| self.source.get(end..child.start_byte()));
                statement += usize::from(gap.is_some_and(|gap| gap.contains('\n')));
                end = Some(child.end_byte());
                place.statement = statement;
            }
            if STATEMENTS.split_whitespace().any(|it| it == child.kind()) {
                self.chain(child, &place)?;
            } else {
                self.body(child, &place)?;
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn chain(&mut self, statement: Node, place: &Place) -> Read {
        let pipelines = pipelines(statement);
        // In `a && b || c && d`, success proves only that `d` succeeded.
        let last_or = pipelines.iter().rposition(|it| it.follows_or);
        for (at, pipeline) in pipelines.iter().enumerate() {
            self.pipeline(pipeline, &place.hidden_if(Some(at) <= last_or))?;
        }
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &Pipeline, place: &Place) -> Read {
        let mut place = place.hidden_if(pipeline.is_negated);
        place.is_negated |= pipeline.is_negated;
        if let [stage] = &pipeline.stages[..] {
            return self.stage(stage, place);
        }
        let mut stages = Vec::new();
        for (at, stage) in pipeline.stages.iter().enumerate() {
            let mut place = place.clone();
            place.reads_pipe |= at > 0;
            if at + 1 < pipeline.stages.len() {
                place = place.hidden_if(self.scripts > 0);
                place.status = place.status.max(Status::DecidesWithPipefail);
            }
            let first = self.found.commands.len();
            self.subshell(|reader| reader.stage(stage, place))?;
            stages.push(self.found.commands[first..].to_vec());
        }
        let is_negated = place.is_negated;
        self.found.pipes.push(Pipe { stages, is_negated });
        Ok(())
    }

    fn stage(&mut self, stage: &Stage, mut place: Place) -> Read {
        let body = stage.body;
        if self.scripts == 0 {
            place.offset = body.start_byte();
        }
        let is_simple = matches!(
            body.kind(),
            "command" | "declaration_command" | "unset_command"
        );
        let mut parts = Parts::default();
        let own = if is_simple {
            children(body)
        } else {
            Vec::from_iter(Some(body).filter(|it| it.kind().ends_with("_redirect")))
        };
        for &part in own.iter().chain(&stage.redirects) {
            self.part(part, &place, &mut parts)?;
        }
        place.is_captured |= parts.writes_file;
        match (own.is_empty(), parts.words.is_empty()) {
            (true, _) => self.body(body, &place),
            (false, true) => Ok(()),
            (false, false) => {
                let end = stage.redirects.last().unwrap_or(&body).end_byte();
                let written = self.source.get(body.start_byte()..end);
                self.command(parts, written.ok_or(NotUnderstood)?, place)
            }
        }
    }

    /// Reads the commands inside anything that is not a simple command.
    fn body(&mut self, node: Node, place: &Place) -> Read {
        match node.kind() {
            "compound_statement" => self.list(node, place),
            "subshell" => self.subshell(|it| it.list(node, place)),
            // The grammar misreads backticks that are nested, or that follow each other.
            "command_substitution"
                if self.text(node).starts_with('`') && self.text(node).matches('`').count() > 2 =>
            {
                Err(NotUnderstood)
            }
            "word" | "regex" | "extglob_pattern" => self.substitutions(self.text(node), place),
            "command_substitution" | "process_substitution" => {
                self.subshell(|it| it.list(node, &place.substituted()))
            }
            // The body of a loop, a branch or a function may never run.
            _ => self.list(node, &place.hidden_if(true)),
        }
    }

    fn part(&mut self, node: Node, place: &Place, parts: &mut Parts) -> Read {
        match node.kind() {
            "comment" => {}
            // This is `time (...)`.
            "subshell" => self.body(node, place)?,
            "variable_assignment" if parts.words.is_empty() => drop(self.word(node, place)?),
            "herestring_redirect" => {
                let word = children(node).pop().ok_or(NotUnderstood)?;
                parts.input = Some(self.word(word, place)?);
            }
            "file_redirect" => {
                let mut documents = self.documents.range(node.byte_range());
                if let Some((_, document)) = documents.next() {
                    let body = self
                        .source
                        .get(document.body.clone())
                        .ok_or(NotUnderstood)?;
                    parts.input = Some(body.into());
                    if !document.is_literal {
                        self.substitutions(body, place)?;
                    }
                }
                let operator = self.text(node).trim_start_matches(['1', '&']);
                let closes = children(node).iter().any(|it| it.kind().ends_with("&-"));
                parts.writes_file |= operator.starts_with('>') && !operator.starts_with(">&");
                // The grammar takes the arguments after a redirection for more of its targets.
                let mut cursor = node.walk();
                let targets = node.children_by_field_name("destination", &mut cursor);
                for (at, target) in targets.enumerate() {
                    let word = self.word(target, place)?;
                    parts.words.extend((at > 0 || closes).then_some(word));
                }
            }
            _ => parts.words.push(self.word(node, place)?),
        }
        Ok(())
    }

    /// Reads the substitutions in text that the grammar leaves whole, by giving it as a string.
    fn substitutions(&mut self, body: &str, place: &Place) -> Read {
        if !body.contains("$(") && !body.contains('`') {
            return Ok(());
        }
        // A double quote would end the string, and the same programs run without it.
        let string = body.replace("\\\"", "").replace('"', "");
        self.inner_script(&format!("x=\"{string}\""), place)
    }

    fn word(&mut self, node: Node, place: &Place) -> Read<String> {
        self.body(node, place)?;
        self.found.unquoted += &format!(" {}", unquoted(node, self.source));
        without_quotes(node, self.source)
    }

    fn command(&mut self, parts: Parts, written: &str, place: Place) -> Read {
        let mut command = Command {
            words: parts.words,
            written: written.into(),
            place: place.hidden_if(self.may_have_left),
        };
        let mut wrappers = Vec::from_iter(command.layers().map(|it| file_name(&it[0]).to_owned()));
        wrappers.pop();
        command.place.wrappers.append(&mut wrappers);
        command.place.folder = self.folder.clone();
        // With no input, `xargs` may run nothing, and `setsid` may not wait.
        let is_hidden = command.is_under("xargs") || command.is_under("setsid");
        command.place = command.place.hidden_if(is_hidden);
        let last = command.arguments().last();
        match command.program() {
            "cd" | "pushd" => self.folder.push(last.map_or("~", |it| it).into()),
            "popd" => drop(self.folder.pop()),
            "exit" => self.may_have_left |= last.is_some_and(|it| it == "0"),
            // The grammar takes `time` and `coproc` for programs, and then misses a keyword.
            "{" | "}" | "!" | "do" | "then" | "coproc" => return Err(NotUnderstood),
            _ => {}
        }
        match (shell_text(command.unwrapped()), parts.input) {
            (Some(ShellText::Argument(text)), _) | (Some(ShellText::Input), Some(text)) => {
                self.inner_script(&text, &command.place)?;
            }
            _ => {}
        }
        self.found.commands.push(command);
        Ok(())
    }
}

/// What has been read of a simple command.
#[derive(Default)]
struct Parts {
    words: Vec<String>,
    /// The text of its here-document or here-string.
    input: Option<String>,
    writes_file: bool,
}
