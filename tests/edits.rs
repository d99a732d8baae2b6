//! How `edit_file` finds its place, and notebooks.

use crate::support::*;

#[test]
fn several_edits_are_made_in_order_all_or_none() {
    let project = project();
    project.write("a", "one\r\ntwo\r\n");
    let edits = |last: &str| {
        let edits = json!([{"old": "one", "new": "1\n1b"}, {"oldText": last, "newText": "x"}]);
        call("edit_file", json!({"path": "a", "edits": edits}))
    };
    let got = results(
        &project,
        vec![edits("three"), shell("cp a untouched"), edits("1b\ntwo")],
    );
    holds(&got[0], "No edit was made, because of edit 2");
    assert_eq!(got[2], "Edited a at line 1, then at line 2.");
    assert_eq!(
        (project.read("untouched"), project.read("a")),
        ("one\r\ntwo\r\n".into(), "1\r\nx\r\n".into())
    );
}

#[test]
fn white_space_that_cannot_be_seen_does_not_stop_a_unique_match() {
    let project = project();
    project.write(
        "a",
        "kept  \ndef f(): \t\n    x\u{a0}= 1\u{200b}0\nkept  \n",
    );
    let got = results(
        &project,
        vec![
            edit("a", "def f():\n    x = 10", "def g():\n    pass"),
            edit("a", "kept\n", ""),
        ],
    );
    holds(
        &got[0],
        "at line 2 (its trailing or invisible white space differed",
    );
    holds(&got[1], "more than once (line 1, 4)");
    assert_eq!(project.read("a"), "kept  \ndef g():\n    pass\nkept  \n");
}

#[test]
fn any_other_difference_is_named() {
    let project = project();
    project.write("a", "if ready:\n\tsay(“hi”)\n");
    for (old, named) in [
        (
            "if ready:\n    say(“hi”)",
            "Line 2 is indented by 1 tab, and `old` by 4 spaces.",
        ),
        (
            "\tsay(\"hi\")",
            "Line 2 has `“hi”)` (U+201C) where `old` has `\"hi\")`.",
        ),
        ("1\tif ready:\n2\t\tsay(“hi”)", "Leave out the line numbers"),
    ] {
        holds(&results(&project, vec![edit("a", old, "x")])[0], named);
    }
    holds(
        &results(&project, vec![edit("a", "ready", "ready")])[0],
        "Nothing changed",
    );
}

const NOTEBOOK: &str = r##"{
 "cells": [
  {"cell_type": "markdown", "metadata": {"scale": 1e-05}, "source": "# Caf\u00e9"},
  {
   "cell_type": "code",
   "outputs": [
    {"output_type": "display_data", "data": {"image/png": "iVBORw0KGgo="}},
    {"output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["\u001b[31mKeyError\u001b[0m: 'a'"]}
   ],
   "source": [
    "x = load(\"a\")\n",
    "draw(x)"
   ]
  }
 ],
 "nbformat": 4
}
"##;

#[test]
fn a_notebook_is_read_and_edited_as_cells() {
    let project = project();
    project.write("n.ipynb", NOTEBOOK);
    let change = edit("n.ipynb", "load(\"a\")\ndraw", "load(\"b\")\nshow");
    let got = results(
        &project,
        vec![read("n.ipynb"), write("n.ipynb", "x = 1\n"), change],
    );
    assert_eq!(
        got[0],
        "[cell 1: markdown]\n# Café\n[cell 2: code]\nx = load(\"a\")\ndraw(x)\n\
         [output of cell 2]\n(image/png, not shown)\n[output of cell 2]\nKeyError: 'a'\n"
    );
    holds(&got[1], "not a notebook's JSON");
    assert_eq!(got[2], "Edited n.ipynb in cell 2.");
    assert_eq!(
        project.read("n.ipynb"),
        NOTEBOOK
            .replace(r#"\"a\""#, r#"\"b\""#)
            .replace("draw", "show")
    );
}

#[test]
fn an_edit_that_breaks_a_files_syntax_says_so() {
    let project = project();
    project
        .write("a.py", "\u{feff}def f():\r\n    return 1\r\n")
        .write("a.sh", "if true; then :; fi\n")
        .write("a.toml", "a = 1\nb = 2\n")
        .write("commented.json", "// Not strict.\n{\"a\": 1}\n");
    let calls = vec![
        edit("a.py", "return 1", "return 2"),
        edit("a.py", "return 2", "x = 2\n  return x"),
        edit("a.sh", "; fi", ""),
        edit("a.toml", "b = 2", "b = "),
        write("new.JSON", "{\"a\": 1,}"),
        edit("commented.json", "1", "2"),
    ];
    let results = results(&project, calls);
    let complaints = Vec::from_iter(results.iter().map(|it| it.contains("a syntax error now")));
    assert_eq!(
        complaints,
        [false, true, true, true, true, false],
        "{results:?}"
    );
    holds(&results[1], "line 3: unindent");
    holds(&results[3], "line 2");
}
