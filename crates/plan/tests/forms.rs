//! The forms in which people write plans. In each fixture, `»` marks a line where a phase starts.

use coppice_plan::{Plan, asks_to_run, parse};

#[track_caller]
fn read(marked: &str) -> Plan {
    let text = marked.replace('»', "");
    let plan = parse(&text);
    let starts = marked
        .lines()
        .zip(1..)
        .filter(|(line, _)| line.starts_with('»'));
    assert_eq!(
        plan.phases
            .iter()
            .map(|phase| phase.line)
            .collect::<Vec<_>>(),
        starts.map(|start| start.1).collect::<Vec<usize>>(),
        "{marked}"
    );
    assert_whole(&plan, &text);
    plan
}

/// No text falls between the phases.
#[track_caller]
fn assert_whole(plan: &Plan, text: &str) {
    let mut kept: Vec<char> = plan
        .phases
        .iter()
        .flat_map(|phase| phase.body.chars())
        .chain(plan.shared.chars())
        .collect();
    let mut all: Vec<char> = text.chars().collect();
    kept.sort_unstable();
    all.sort_unstable();
    assert_eq!(kept, all, "{text}");
}

#[test]
fn series_of_every_name_label_and_level() {
    for titles in [
        &["Phase 0: a", "Phase 1", "Phase 2b - c", "Phase 3.5 d"][..],
        &["Stage A: a", "Stage B: b"],
        &["STEP 1. a", "step 2. b"],
        &["Task #1", "Task #2"],
        &["Milestone I", "Milestone II"],
        &["M1 — a", "M2 — b"],
        &["Prompt 1", "Prompt 2"],
        &["Phase One", "Phase Two"],
        &["🚀 **Phase 1**: a", "⚙️ **Phase 2: b**"],
        &["4.1 Phase 1: a", "4.2 Phase 2: b"],
        &["1단계: 준비", "2단계. 구현"],
        &["단계 1 준비", "단계 2 구현"],
        &["第一阶段：准备", "第二阶段：实现"],
        &["阶段 1", "阶段 2"],
        &["フェーズ１：準備", "フェーズ２：実装"],
        &["ステップ1", "ステップ2"],
    ] {
        for level in 1..=4 {
            read(
                &titles
                    .iter()
                    .map(|title| format!("»{} {title}\n\nWork.\n\n", "#".repeat(level)))
                    .collect::<String>(),
            );
        }
    }
}

#[test]
fn other_structures() {
    for plan in [
        "---\ntitle: x\n# Phase 9\n---\n»Phase 1\n-------\na\n\n»Phase 2\n-------\nb\n",
        "# Plan\n»**Phase 1: a**\n\nx\n\n»**Phase 2: b**\n\ny\n## Notes\n",
        "# Tasks\n»- [ ] 1. a\n  - [ ] 1.1 x\n- [ ] 1.2 y\n»- [x] 2. b\n",
        "»##\u{a0}Phase\u{a0}1\n»## Phase 2\n",
        "# Tasks\n»1. [ ] a\n»2. [ ] b\n",
        "# 계획\n»## 로그인\n### 복붙 프롬프트\nx\n»## 결제\n### 복붙 프롬프트\ny\n## 전체를 한 번에 착수\n### 복붙 프롬프트\nz\n## PR 마감\n### 복붙 프롬프트\n",
        "# 계획\n## 단계 → 커밋\n| 단계 | 커밋 |\n|---|---|\n»| 1 | feat: a |\n»| 2 | feat: b |\n| PR 마감 | x |\n",
        "»## Phase 1\n### Step 1\n### Step 2\n### Step 3\n»## Phase 2\n### Phase 2.1\n### Phase 2.2\n",
        "# Phase 2 plan\n»## Task 1\n»## Task 2\n",
        "## Part 1\n»### Step 1 a\n»### Step 2 b\n## Part 2\n»### Step 1 c\n»### Step 2 d\n",
        "## Backend\n»### Step 1: model\n»### Step 2: api\n## Frontend\n»### Step 1: form\n»### Step 2: page\n## Rollback\n### Step 1: stop\n### Step 2: restore\n",
        "»## Phase 1: Delete all at once\n»## Phase 2: Tests and PR wrap-up\n",
        "»## Phase 1\na\n## Aside\nshared\n»## Phase 2\n»## Phase 2: numbered twice\n",
    ] {
        read(plan);
    }
}

#[test]
fn what_only_looks_like_a_phase() {
    for plan in [
        "»## Phase 1\n```\n## Phase 7\n```\n»## Phase 2\n```markdown\n```sh\nx\n```\n## Phase 8\n```\n> ## Phase 9\n",
        "## Overview\n### Phase 1\n### Phase 2\n## Work\n»### Phase 1: a\nx\n»### Phase 2: b\ny\n## Checklist\n- [ ] Phase 1\n- [ ] Phase 2\n",
        "»## Phase 1: a\nA lot of text.\n## Phase 1 checklist\n»## Phase 2: b\nMore.\n## Recap\n### Phase 1\n### Phase 2\n## Phase 1-2 risks\n",
        "»## Step 1\n»## Step 2\n## Step 3: do it all at once\n## Step 4: PR wrap-up\n",
        "| 단계 | 커밋 |\n|---|---|\n| 1 | `3fa9c1e` |\n| 2 | `77b0d2a` |\n",
        "| 단계 | 커밋 |\n|---|---|\n| 1 | feat: only one |\n",
        "# Tool\n## Installation\n### Step 1\n### Step 2\n",
        "# Guide\n## 1. Clone\n## 2. Build\n- [ ] tidy\n- [ ] test\n",
        "## Phase 1\nAlone.\n",
    ] {
        read(plan);
    }
}

#[test]
fn what_marks_a_phase_as_done() {
    for (phase, is_done) in [
        ("Phase 1 ✅", true),
        ("Phase 1: a (done)", true),
        ("~~Phase 1: a~~", true),
        ("Phase 1: a — DONE", true),
        ("Phase 1: 준비 (완료)", true),
        ("Phase 1\n**Status:** Complete", true),
        ("Phase 1\n- [x] a\n- [X] b", true),
        ("Phase 1\n- [x] a\n  - [ ] b", false),
        ("Phase 1: Complete the parser", false),
        ("Phase 1: Definition of done", false),
        ("Phase 1 (not done)", false),
        ("Phase 1: Show ✅ beside finished items", false),
        (
            "Phase 1\nPrerequisites:\n- [x] a backup\n\nNow migrate.",
            false,
        ),
        ("Phase 1\n```\nStatus: done\n```", false),
        ("Phase 1: 완료 처리 구현", false),
        ("Phase 1\nStatus: done when it builds", false),
    ] {
        assert_eq!(
            read(&format!("»## {phase}\n\n»## Phase 2\n")).phases[0].done,
            is_done,
            "{phase}"
        );
    }
}

#[test]
fn checks_are_commands_and_the_rest_is_for_a_person() {
    for (text, checks, manual) in [
        (
            "Verify: `make lint` and `./check`",
            &["make lint", "./check"][..],
            &[][..],
        ),
        ("**Verify:** cargo test -p x", &["cargo test -p x"], &[]),
        ("- Verify: `pytest` passes", &["pytest"], &[]),
        (
            "검증:\n\n```bash\na\nb\n```\n\n```\noutput\n```",
            &["a\nb"],
            &[],
        ),
        ("Verify:\n```console\n$ a\nok\n```", &["a"], &[]),
        (
            "### Verification\n- Tests pass: `npm test`\n- The page loads\n### Next\n- `no`",
            &["npm test"],
            &["The page loads"],
        ),
        (
            "Verify: `config.toml` has a port",
            &[],
            &["`config.toml` has a port"],
        ),
        (
            "Verify: `npm run dev`\nVerify: `/settings`",
            &[],
            &["`npm run dev`", "`/settings`"],
        ),
        (
            "### Verify\n`make`\n\nIf it breaks:\n```sh\nrm -r out\n```",
            &["make"],
            &[],
        ),
        (
            "Verify:\n```sh\ngit reset --hard\n```",
            &[],
            &["git reset --hard"],
        ),
        (
            "Verify: `grep -r old src` returns nothing",
            &[],
            &["`grep -r old src` returns nothing"],
        ),
        (
            "Verify: `./count` prints 3",
            &["./count"],
            &["`./count` prints 3"],
        ),
        ("Add it. Verify with `make test`.", &["make test"], &[]),
        (
            "Verify: make sure that it works",
            &[],
            &["make sure that it works"],
        ),
        (
            "Verify: python3 -m pytest tests/*_a.py tests/*_b.py __init__.py",
            &["python3 -m pytest tests/*_a.py tests/*_b.py __init__.py"],
            &[],
        ),
        (
            "Manual verification:\n- Open it\n\nThen:\n- [ ] Rotate the key (manual)",
            &[],
            &["Open it", "Rotate the key (manual)"],
        ),
        ("```\nVerify: `no`\n```", &[], &[]),
    ] {
        let plan = read(&format!("»## Phase 1\n\n{text}\n\n»## Phase 2\n"));
        assert_eq!(
            (
                plan.phases[0].checks.join("|"),
                plan.phases[0].manual.join("|")
            ),
            (checks.join("|"), manual.join("|")),
            "{text}"
        );
    }
}

#[test]
fn checks_outside_the_phases_follow_the_last_one() {
    let plan = read(
        "Verify: `make lint`\n»## Phase 1\n»## Phase 2\n## Final verification\n```sh\nmake e2e\n```\n",
    );
    assert_eq!(
        (plan.phases[0].checks.len(), plan.phases[1].checks.join("|")),
        (0, "make lint|make e2e".into())
    );
}

#[test]
fn only_an_explicit_verb_runs_a_plan() {
    for message in [
        "run p.md",
        "Please execute @p.md",
        "can you implement p.md?",
        "p.md 실행해줘",
        "p.md대로 진행해 주세요",
    ] {
        assert!(asks_to_run(message, "p.md"), "{message}");
    }
    for message in [
        "what does p.md run?",
        "don't run p.md",
        "review p.md",
        "run prettier on p.md",
        "run phase 2 of p.md",
        "should I run p.md",
        "p.md 실행하면 어떻게 돼?",
        "p.md 실행하지 마",
    ] {
        assert!(!asks_to_run(message, "p.md"), "{message}");
    }
}

#[test]
fn no_text_is_lost_from_any_document() {
    let pieces = [
        "## Phase 1",
        "### Phase 2: é",
        "# 3단계",
        "- [ ] 1. a",
        "- [x] 2. b",
        "  - c",
        "```",
        "```sh",
        "---",
        "a: b",
        "",
        "> q",
        "**Step 1**",
        "**Step 2**",
        "| 단계 | 커밋 |\n|-|-|",
        "| 1 | a |",
        "Verify:",
        "<task>",
        "</task>",
        "## 1. a",
        "## 복붙 프롬프트",
    ];
    for seed in 0..3_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = (0..random.usize(..25))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect::<Vec<_>>()
            .join("\n");
        assert_whole(&parse(&text), &text);
    }
}

#[test]
fn the_forms_of_openspec_kiro_and_gsd() {
    for (plan, done) in [
        (
            "»## 1. a\n- [x] 1.1 x\n»## 2. b\n- [ ] 2.1 y\n",
            [true, false],
        ),
        (
            "»## 1) a\n- [x] x\n- [~] y\n»## 2) b\n- [x] z\n",
            [false, true],
        ),
        (
            "»- [-] 1. a\n  - [x] 1.1 x\n»- [x] 2. b\n  - [ ]* 2.1 y\n",
            [false, false],
        ),
        (
            "»## Phase 1: Add auto-complete\n»## Phase 2: Mark todos as DONE\n",
            [false, false],
        ),
        (
            "»## Step 1: a - done\n»## Step 2 - Complete\n",
            [true, false],
        ),
        (
            "<tasks>\n»<task>\n**Step 1**\n\n**Step 2**\n<done>Yes</done></task>\n»<task type=\"auto\"></task>\n</tasks>",
            [false, false],
        ),
    ] {
        let phases = read(plan).phases;
        assert_eq!([phases[0].done, phases[1].done], done, "{plan}");
    }
    read(
        "# Design\n## 1. Goals\n## 2. Data\n## 3. Risks\n## 4. Work\n- [ ] a\n## 5. Tests\n- [ ] b\n",
    );
}

#[test]
fn a_check_is_a_command_whose_success_is_asked_for() {
    let cases: [(&str, &[&str]); 5] = [
        (
            "- Acceptance: `go test ./store` passes.",
            &["go test ./store"],
        ),
        ("Acceptance: the list is sorted.", &[]),
        (
            "Run: `bash -n run.sh`\nExpected: no output (exit 0)",
            &["bash -n run.sh"],
        ),
        ("Run: `grep -r old src`\nExpected: no output (success)", &[]),
        ("Verify:\n```sh\n./serve.sh &\n```", &[]),
    ];
    for (text, checks) in cases {
        let plan = coppice_plan::parse(&format!("## Phase 1: A\n{text}\n\n## Phase 2: B\nMore.\n"));
        assert_eq!(plan.phases[0].checks, checks, "{text}");
    }
}
