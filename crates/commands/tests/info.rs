//! What is concluded from a command line and its outcome.

use coppice_commands::info;
use coppice_context::{Kind, Pin, TestScope};

fn covers(pass: &str, failure: &str) -> bool {
    let [pass, failure] = [(pass, false), (failure, true)].map(|it| info("shell", it.0, "", it.1));
    pass.passed && TestScope::all_covered(&failure.tests, &pass.tests)
}

#[test]
fn a_runner_that_ran_and_decided_the_status_has_passed() {
    for command in [
        "pytest",
        "CI=1 timeout 60 .venv/bin/pytest -q 2>&1 | tail -3",
        "cd web && npm run test:unit && echo done",
        "cd api || exit 1\n(source env.sh; python3 -B -m unittest)",
        "bash -lc 'cargo +nightly test'",
        "uv run --with pytest-cov python -m pytest",
        "docker compose exec -T web pytest",
        "pnpm --filter web test",
        "yarn jest",
        "make -C build -j4 check",
        "./gradlew :app:test",
        "node --test test/",
        "python manage.py test",
        "sh scripts/run_tests.sh",
    ] {
        assert!(info("shell", command, "", false).passed, "{command}");
    }
}

#[test]
fn naming_a_runner_or_hiding_its_status_is_no_pass() {
    for command in [
        "which pytest",
        "command -v pytest",
        "type pytest",
        "echo pytest",
        "pip install pytest",
        "python -m pip install pytest",
        "uv run --with pytest python app.py",
        "docker exec web which pytest",
        "npm install jest",
        "cargo add test-case",
        "cat pytest.ini",
        "chmod +x test.sh",
        "bash -n test.sh",
        "python latest.py",
        "python -c 'import pytest'",
        "git commit -m 'Fix it; cargo test passes'",
        "cat > notes <<END\npytest\nEND",
        "true # pytest",
        "pytest --version",
        "pytest --collect-only",
        "cargo test --no-run",
        "cargo nextest list",
        "make -n test",
        "pytest || true",
        "true || pytest",
        "pytest; echo $?",
        "pytest\nls",
        "pytest &",
        "! pytest",
        "echo $(pytest)",
        "if pytest; then echo good; fi",
        "for f in $files; do pytest $f; done",
        "run() { pytest; }",
        "ls tests | xargs -r pytest",
        "test -d tests || exit 0; pytest",
        "bash -c 'pytest | tail'",
        "! ls | grep core && pytest | tail",
        "pytest 'unclosed",
    ] {
        let info = info("shell", command, "", false);
        assert!(!info.passed && info.tests.is_empty(), "{command}");
    }
}

#[test]
fn what_prints_files_is_a_read() {
    for (command, kind, paths) in [
        ("cd src && sed -n 1,9p ./a.rs | nl", Kind::Read, "a.rs"),
        ("cat 'my notes.md' 2>/dev/null", Kind::Read, "my notes.md"),
        ("git show HEAD:src/a.rs", Kind::Read, "src/a.rs"),
        ("grep -rn x src | head -5", Kind::Search, ""),
        ("cat a.txt > b.txt", Kind::Command, ""),
        ("cat > a.txt <<END\nx\nEND", Kind::Command, ""),
        ("echo 'x; cat a.txt'", Kind::Command, ""),
        ("ls && pytest", Kind::Command, ""),
    ] {
        let info = info("shell", command, "", false);
        assert_eq!(
            (info.kind, &*info.paths.join(",")),
            (kind, paths),
            "{command}"
        );
    }
}

#[test]
fn only_real_failures_are_pinned() {
    for (command, output, exited_badly, pin) in [
        (
            "cargo test -p x",
            "error[E0425]: cannot find value",
            true,
            Some(Pin::FailedTests),
        ),
        (
            "pytest | tail -3",
            "1 failed, 2 passed",
            false,
            Some(Pin::FailedTests),
        ),
        ("./check", "3 failed", true, Some(Pin::FailedTests)),
        (
            "cargo build",
            "error: linker died",
            true,
            Some(Pin::Failure),
        ),
        (
            "make test",
            "ok 1 - locks after 3 failed logins\n3 failed logins lock it",
            false,
            None,
        ),
        ("cat old.log", "3 failed", false, None),
        ("grep -r nothing .", "", true, None),
        (
            "python mian.py",
            "python: can't open file: No such file or directory\n[exit 2]",
            true,
            None,
        ),
    ] {
        assert_eq!(
            info("shell", command, output, exited_badly).pin,
            pin,
            "{command}"
        );
    }
}

#[test]
fn a_wider_run_covers_a_narrower_one_and_never_the_reverse() {
    let pairs = [
        (
            "python3 -B -m unittest",
            "python3 -m unittest test_a.T.test_sum",
        ),
        (
            "pytest -q 2>&1 | tail -5",
            ".venv/bin/python -m pytest tests/test_a.py::x -x",
        ),
        ("pytest tests/", "pytest tests/unit/test_a.py -k sum"),
        (
            "cargo test --no-fail-fast",
            "cargo test -p core parses -- --nocapture",
        ),
        ("cargo nextest run --workspace", "cargo check"),
        ("go test ./pkg/...", "go test ./pkg/store -run TestOpen -v"),
        (
            "cd web && npm test",
            "cd web && npx vitest run src/a.test.ts",
        ),
        ("make test", "go test ./store"),
        ("cargo test", "cargo build"),
        ("pytest && cargo test", "(cd web && ls); pytest -k 'a or b'"),
    ];
    for (wide, narrow) in pairs {
        assert!(
            covers(wide, narrow) && !covers(narrow, wide),
            "{wide}, {narrow}"
        );
    }
    let unrelated = [
        ("npm test", "cargo test"),
        ("cd web && npm test", "cd api && npm test"),
        ("pytest tests/a.py", "pytest tests/a.py tests/b.py"),
        ("pytest tests/a", "pytest tests/ab.py"),
        ("cargo test", "cargo test -- --ignored"),
        ("make test-unit", "pytest"),
        ("./check.sh", "./other.sh"),
        ("pytest", "pytest a && cargo test"),
        ("pytest", "pytest a && ./test.sh"),
        ("pytest; cargo test", "pytest a"),
        ("npm test", "npm install"),
    ];
    for (pass, failure) in unrelated {
        assert!(!covers(pass, failure), "{pass}, {failure}");
    }
}
