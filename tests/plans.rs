//! `agent plan`. The forms of plans are tested in `crates/plan`.

use crate::support::*;

const PLAN: &str =
    "# 계획\n\n## 1단계: 준비 ✅\n\n## 2단계: 구현\n\n검증: `make test`\n\n## 3단계: 정리\n";

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let project = project();
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{PLAN}")
            .encode_utf16()
            .flat_map(order)
            .collect::<Vec<u8>>()
    };
    let decomposed = PLAN
        .replace("단계", "\u{1103}\u{1161}\u{11ab}\u{1100}\u{1168}")
        .replace("검", "\u{1100}\u{1165}\u{11b7}");
    let expected = project
        .write("plan.md", PLAN)
        .run(&["plan", "plan.md", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        expected["phases"][1],
        json!({"title": "2단계: 구현", "line": 5, "done": false, "checks": ["make test"], "manual": [], "commit": null, "depends_on": [1],
               "lines": {"done": null, "checks": [7], "manual": [], "commit": null, "depends_on": null}})
    );
    let texts = [
        PLAN.replace('\n', "\r\n"),
        PLAN.replace('\n', "\r"),
        format!("\u{feff}{PLAN}"),
        PLAN.trim().into(),
        decomposed,
    ];
    for saved in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
    {
        assert_eq!(
            project
                .write("plan.md", saved)
                .run(&["plan", "plan.md", "--json"])
                .exits(0)
                .json(),
            expected
        );
    }
    project
        .run(&["plan", "plan.md"])
        .says("skipped: it is marked as done")
        .says("check: make test")
        .says("unchecked");
}

#[test]
fn a_plan_that_cannot_be_run_names_the_cause() {
    let project = project();
    project
        .write("empty.md", "\u{feff} \r\n")
        .write("binary.md", b"\0\x01")
        .write("huge.md", "x".repeat(5 << 20));
    for (name, cause) in [
        ("empty.md", "is empty"),
        ("none.md", "No such file"),
        (".", "a folder"),
        ("binary.md", "not text"),
        ("huge.md", "the limit is"),
    ] {
        project.run(&["plan", name]).exits(2).says(cause);
        project.run(&["exec", name]).exits(2).says(cause);
    }
}

#[test]
fn the_model_drafts_a_plan_without_changing_anything() {
    let draft = plan_of(2) + "\nVerify: `make test`";
    let project = project();
    let server = Server::playing([write("x", ""), call("ls", json!({})), say(&draft)]);
    project
        .run_on(&server, &["plan", "--write", "add a cache", "draft.md"])
        .exits(0)
        .says("draft.md has 2 phases");
    assert_eq!(
        (project.read("draft.md"), project.has("x")),
        (draft + "\n", false)
    );
    project
        .run_on(&server, &["plan", "--write", "again", "draft.md"])
        .exits(2)
        .says("exists already");
}
