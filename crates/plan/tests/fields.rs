//! What is read from a phase's text: its checks, its commit message and its dependencies.

use coppice_plan::parse;

fn first_phase(text: &str) -> coppice_plan::Phase {
    parse(&format!("## Phase 1\n\n{text}\n\n## Phase 2\n"))
        .phases
        .remove(0)
}

#[test]
fn checks_as_other_tools_write_them() {
    for (text, checks, manual) in [
        (
            "Run: `pytest a`\nExpected: FAIL\n\nRun: `pytest a`\nExpected: PASS",
            "pytest a",
            0,
        ),
        ("Run: `pytest a`\nExpected: FAIL", "", 1),
        (
            "Run:\n```sh\nnpm test\n```\n\n**Expected:** all 3 tests pass",
            "npm test",
            0,
        ),
        ("Run: `grep -c x a`\nExpected: 3", "", 1),
        (
            "- [ ] run `go test ./...` - must pass before task 2",
            "go test ./...",
            0,
        ),
        ("Run `npm install` first.", "", 0),
        (
            "### Validation Commands\n- `make test`\n- `parse_all`",
            "make test",
            1,
        ),
        ("**완료 조건:**\n- `npm test` 전체 통과", "npm test", 0),
        (
            "### Acceptance Criteria\n| What | How |\n|-|-|\n| a | `npm test` |",
            "",
            1,
        ),
        ("Validation: reject empty names", "", 0),
        (
            "### Acceptance Criteria\n- `git rm -r old` passes\n- `node server.js` starts it\n- `npm run migrate` succeeds",
            "",
            3,
        ),
        (
            "### Validation\n```sh\nnpm test\ngit merge main\n```",
            "",
            1,
        ),
        (
            "<verify>\n  <automated>a &amp;&amp; b</automated>\n  <manual>Look</manual>\n</verify>",
            "a && b",
            1,
        ),
        (
            "<verify><automated>MISSING - no test yet</automated></verify>",
            "",
            1,
        ),
        (
            "<verify>\n    `npx tsc` passes\n    The page loads\n</verify>",
            "npx tsc",
            1,
        ),
    ] {
        let phase = first_phase(text);
        assert_eq!(
            (&*phase.checks.join("|"), phase.manual.len()),
            (checks, manual),
            "{text}"
        );
    }
}

#[test]
fn what_must_not_be_run_is_listed() {
    for command in [
        "src/app.ts",
        "tests/test_a.py",
        "pytest <test file>",
        "cargo test ...",
        "npm run dev -- --port 3",
        "npx jest --watch",
        "docker compose up",
        "npx supabase db reset",
        "npx prisma migrate reset --force",
        "psql -c 'DROP TABLE a'",
        "rm -rf data && make",
        "npm test && npm publish",
        "./deploy.sh",
        "make release",
        "pytest <file> -q",
        "CI=1 rm -rf data",
        "sh -c 'git push'",
        "for d in a b; do rm -r data/$d; done",
        "pytest 'unclosed",
    ] {
        let phase = first_phase(&format!("Verify: `{command}`"));
        assert_eq!(
            (phase.checks.len(), phase.manual.len()),
            (0, 1),
            "{command}"
        );
    }
    for command in [
        "scripts/check.sh",
        "pytest tests/deploy",
        "cargo build --release",
        "npm publish --dry-run",
        "grep -q '<div>' index.html",
        "rm -rf build && make",
        "npx jest --watchAll=false",
        "timeout 5 sh -c 'npm run dev'",
        "./tool 'a; git push' # and then publish",
        "sh -c 'exit 0' && test ${HOME} != x",
    ] {
        assert_eq!(
            first_phase(&format!("Verify: `{command}`")).checks,
            [command]
        );
    }
}

#[test]
fn a_phase_gives_its_commit_message() {
    for (text, message) in [
        ("**Commit:** `feat: a`", Some("feat: a")),
        (
            "```sh\ngit add .\ngit commit -m \"fix: b\"\n```",
            Some("fix: b"),
        ),
        ("Commit: 3fa9c1e (old)", None),
    ] {
        assert_eq!(first_phase(text).commit.as_deref(), message, "{text}");
    }
}

#[test]
fn dependencies_make_waves() {
    let waves = |lines: [&str; 4]| {
        let names = ["Setup", "Api", "Page", "Docs"]
            .into_iter()
            .zip(lines)
            .zip(1..);
        let phase = |((name, line), number)| format!("## Phase {number}: {name}\n{line}\n\n");
        parse(&names.map(phase).collect::<String>()).waves()
    };
    let diamond = Ok(vec![vec![0], vec![1, 2], vec![3]]);
    for lines in [
        [
            "",
            "",
            "**Depends on**: Phase 1 (the schema)",
            "Depends on: Phases 2 and 3",
        ],
        [
            "의존성: 없음",
            "의존성: Phase 1 완료.",
            "의존성: 1",
            "의존성: Phase 1 ~ 3 완료",
        ],
        [
            "Dependencies: serde, tokio",
            "",
            "Depends on: Setup",
            "Depends on: 2-3",
        ],
        ["Wave: 1", "Wave: 2", "Wave: 2", "Wave: 3"],
        [
            "",
            "",
            "",
            "```json\n{\"waves\": [{\"tasks\": [\"1\"]}, {\"tasks\": [\"2.1\", \"3\"]}, {\"tasks\": [\"4\"]}]}\n```",
        ],
    ] {
        assert_eq!(waves(lines), diamond, "{lines:?}");
    }
    assert_eq!(
        waves(["", "### Task\nDepends on: none", "", ""])
            .unwrap()
            .len(),
        4
    );
    let foreign = [
        "Depends on: #123",
        "Depends on: Phase 0 (merged)",
        "Depends on: Phase 7 of the RFC",
        "",
    ];
    assert_eq!(waves(foreign).unwrap().len(), 4);
    assert!(
        waves(["Depends on: Phase 2", "", "", ""])
            .unwrap_err()
            .contains("cycle")
    );
    assert!(
        waves(["", "Depends on: Phase 9", "", ""])
            .unwrap_err()
            .contains("\"Phase 9\"")
    );
}

#[test]
fn each_decision_names_its_line() {
    let text =
        "## Phase 1\n- [x] a\n\n## Phase 2\nDepends on: none\nVerify: `make`\n\nManual: look\n";
    let sources = coppice_plan::sources(text);
    assert_eq!((sources[0].done, sources[1].depends_on), (Some(2), Some(5)));
    assert_eq!(
        (&sources[1].checks[..], &sources[1].manual[..]),
        (&[6][..], &[8][..])
    );
}
