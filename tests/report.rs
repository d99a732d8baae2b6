//! `agent log report`: the data that goes into the page, and the page in a real browser.

use std::time::Duration;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn data_of(page: &str) -> Value {
    let (_, data) = page.split_once("<script id=\"data\"").unwrap();
    let data = &data[data.find('>').unwrap() + 1..data.find("</script>").unwrap()];
    serde_json::from_str(data).unwrap()
}

/// The text with this number, in a page that is too short to be compressed.
fn text_of(page: &str, number: &Value) -> String {
    let (_, texts) = page.split_once("data-first=\"0\">").unwrap();
    let texts: Value = serde_json::from_str(&texts[..texts.find("</script>").unwrap()]).unwrap();
    texts[number.as_u64().unwrap() as usize][1]
        .as_str()
        .unwrap()
        .into()
}

/// Each file of the net change, with its notes and its hunks.
fn files_in(page: &str) -> Vec<String> {
    let data = data_of(page);
    let describe = |it: &Value| {
        format!(
            "{} {} {}",
            it["path"],
            it["notes"],
            text_of(page, &it["diff"])
        )
    };
    data["outcome"]["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

fn report(project: &Project, arguments: &[&str]) -> String {
    let arguments = [&["log", "report"], arguments].concat();
    project.run(&arguments).exits(0).out
}

/// A Claude Code transcript of this many reads.
fn transcript(steps: usize, is_subagent: bool) -> String {
    let line = |role: &str, content: Value| {
        let message = json!({"content": content});
        let record = json!({"type": role, "isSidechain": is_subagent, "message": message});
        format!("{record}\n")
    };
    let step = |step: usize| {
        let id = format!("c{step}");
        let input = json!({"file_path": format!("/p/f{step}.py")});
        let rows = (0..80).map(|row| format!("value_{step}_{row} = '</script>'\n"));
        let asked = json!([{"type": "tool_use", "id": id, "name": "Read", "input": input}]);
        let text = String::from_iter(rows);
        let answered = json!([{"type": "tool_result", "tool_use_id": id, "content": text}]);
        line("assistant", asked) + &line("user", answered)
    };
    line("user", json!("go")) + &String::from_iter((0..steps).map(step))
}

/// Two phases side by side. The first changes files and passes its check, and the second is
/// blocked.
fn blocked_plan() -> Project {
    let project = project();
    let phase =
        |number, more| format!("## Phase {number}: P{number}\n\nDepends on: none\n{more}\n\n");
    project
        .write("plan.md", phase(1, "Verify: `cat a`") + &phase(2, ""))
        .write(".env", "DB_PASSWORD=first-secret-value\n")
        .commit();
    let server = Server::start(Rules::default(), |request| {
        let is_second = request.has("# Your phase (2 of");
        let answer = if is_second && request.results().is_empty() {
            write("b", "begun")
        } else if is_second {
            finish("BLOCKED_PREREQ", "It needs the <b>key</b>.")
        } else if request.results().is_empty() {
            shell(&format!(
                "echo '{MARKUP}' > a; sed -i.old s/first/second/ .env; rm .env.old"
            ))
        } else {
            finish("DONE", "Made a.")
        };
        Answer::Late(Duration::from_millis(50), answer.into())
    });
    let arguments = ["exec", "plan.md", "--jobs", "2"];
    project.run_on(&server, &arguments).exits(3);
    project
}

/// 64 requests, of which the second is a subagent's.
fn long_task() -> Project {
    let project = project();
    add_sources(&project);
    let start = [
        call("task", json!({"prompt": "Only the subagent is told this."})),
        finish("DONE", "Nothing is here."),
        shell(r"printf 'plain \033[31mred\033[0m'"),
    ];
    let end = finish("DONE", "The very end.");
    let server = Server::playing(
        start
            .into_iter()
            .chain(long_run(0..59))
            .chain([shell("seq -f 'line %g' 9000"), end]),
    );
    let arguments = ["exec", "-p", "go", "--window", "32000"];
    project.run_on(&server, &arguments).exits(0);
    project
}

#[test]
fn it_leads_with_the_outcome_and_each_phases_work_as_text_without_secrets() {
    let page = report(&blocked_plan(), &[]);
    lacks(&page, "<img");
    lacks(&page, "secret-value");
    let outcome = &data_of(&page)["outcome"];
    assert_eq!(outcome["exit"], 3);
    holds(&outcome["reason"].to_string(), "needs the <b>key");
    let [first, second] = [0, 1].map(|at| &outcome["phases"][at]);
    assert_eq!(first["status"], "DONE, 1 check passed");
    assert_eq!(first["checks"][0]["command"], "cat a");
    let diff = text_of(&page, &first["attempts"][0]["diff"]);
    holds(&diff, &format!("\n+{MARKUP}\n"));
    holds(
        &diff,
        ".env: only its line endings, its encoding or a secret changed",
    );
    assert_eq!(first["attempts"][1]["label"], "Phase 1: P1 (merge)");
    holds(&files_in(&page).concat(), &format!("\n+{MARKUP}\n"));
    holds(
        &outcome["for_a_person"].to_string(),
        r#"P2\" is not merged"#,
    );
    holds(&first["handoff"].to_string(), "Made a.");
    assert_eq!(second["status"], "BLOCKED_PREREQ");
}

#[test]
fn a_secret_that_the_first_command_removes_or_moves_reaches_neither_the_model_nor_the_page() {
    let project = project();
    project
        .write("a/.env", "DB_PASSWORD=zqB1xw93kkd\n")
        .write("b/.env", "PW=zq8y\n")
        .commit();
    let got = results(
        &project,
        vec![shell("cat a/.e*; rm -r a; mv b/.env b/old.txt")],
    );
    lacks(&got[0], "zqB1xw93kkd");
    let page = report(&project, &[]);
    holds(&page, "renamed from b/.env");
    lacks(&page, "zqB1xw93kkd");
    lacks(&page, "zq8y");
}

#[test]
fn a_phase_that_was_stopped_shows_its_changes_so_far() {
    let project = project();
    let server = Server::playing([write("a", "one\n"), shell("echo two >> a"), done()]);
    let arguments = ["exec", "-p", "go", "--max-steps", "1"];
    project.commit().run_on(&server, &arguments).exits(4);
    let outcome = || data_of(&report(&project, &[]))["outcome"].take();
    assert_eq!(outcome()["verdict"], "Stopped at a limit");
    holds(&files_in(&report(&project, &[]))[0], "+one\n");
    let arguments = ["resume", "--max-steps", "9"];
    project.run_on(&server, &arguments).exits(0);
    holds(&outcome()["verdict"].to_string(), "Finished");
    holds(&files_in(&report(&project, &[]))[0], "+one\n+two\n");
    project.run(&["undo"]).exits(0);
    holds(&outcome()["verdict"].to_string(), "undone");
}

#[test]
fn the_net_change_has_tests_first_and_whole_and_shows_renames_modes_and_links() {
    let project = project();
    project
        .write("old", numbered_rows(20))
        .write("run.sh", "true\n")
        .write("z_test.py", "def test_a():\n    assert a() == 1\n")
        .commit()
        .sh("git gc -q");
    let script =
        "mv old new; sed -i s/'row 2$'/two/ new; chmod 755 run.sh; ln -s new link; touch gone
        for n in 1 2 3; do seq 140000 > big$n; done; sed -i 's/assert .*/pass/' z_test.py";
    let server = Server::playing([shell(script), say("Done."), shell("rm gone"), say("Done.")]);
    chat(&project, &server, &[], "change it\nagain\n").exits(0);
    let page = report(&project, &[]);
    let data = data_of(&page);
    let files = data["outcome"]["files"].as_array().unwrap().iter();
    let files =
        Vec::from_iter(files.map(|it| format!("{} +{} {}", it["path"], it["added"], it["notes"])));
    let expected = r#""z_test.py" +1 []
"big1" +140000 ["new"]
"big2" +140000 ["new"]
"big3" +140000 ["new","lines left out for size"]
"link" +1 ["new link"]
"new" +1 ["renamed from old"]
"run.sh" +0 ["mode 644 to 755"]"#;
    assert_eq!(files.join("\n"), expected);
    holds(
        &data["outcome"]["for_a_person"].to_string(),
        "z_test.py:2: assertion removed",
    );
}

#[test]
fn a_conversation_is_not_called_finished_and_an_open_escape_code_hides_only_its_line() {
    let project = project();
    let verdict = || data_of(&report(&project, &[]))["outcome"]["verdict"].take();
    chat(
        &project,
        &Server::playing([say("one\x1b]0;x\nthe next line")]),
        &[],
        "hi\n",
    )
    .exits(0);
    assert_eq!(verdict(), "A conversation");
    holds(&report(&project, &[]), r"one\nthe next line");
    chat(
        &project,
        &Server::playing([Answer::error(400, "no")]),
        &[],
        "hi\n",
    )
    .exits(1);
    assert_eq!(verdict(), "Failed");
}

#[test]
fn each_request_has_its_own_conversation_its_reply_and_its_size_without_pruning() {
    let data = data_of(&report(&long_task(), &[]));
    let requests = data["requests"].as_array().unwrap();
    let owners = Vec::from_iter(requests[..4].iter().map(|it| &it["conversation"]));
    assert_eq!(owners, [0, 1, 0, 0]);
    assert!(requests.iter().all(|it| it["reply"].is_number()));
    // Nothing is pruned yet.
    for request in &requests[..4] {
        let parts = request["parts"].as_object().unwrap().values();
        assert_eq!(
            request["unpruned"],
            parts.flat_map(Value::as_u64).sum::<u64>()
        );
    }
}

#[test]
fn the_size_without_pruning_is_the_same_under_every_policy() {
    let project = project();
    project.write("t.jsonl", transcript(40, false));
    let [cached, eager, off] = ["cached", "eager", "off"].map(|policy| {
        let page = report(
            &project,
            &["t.jsonl", "--window", "16000", "--policy", policy],
        );
        data_of(&page)["requests"][39]["unpruned"].as_u64().unwrap()
    });
    assert!(cached > 16_000);
    assert_eq!([eager, off], [cached, cached]);
}

#[test]
fn a_subagents_transcript_is_shown_and_one_without_replies_is_refused() {
    let project = project();
    project
        .write("side.jsonl", transcript(0, false) + &transcript(3, true))
        .write("empty.jsonl", transcript(0, false));
    let data = data_of(&report(&project, &["side.jsonl"]));
    assert_eq!(data["requests"].as_array().unwrap().len(), 3);
    let refused = project.run(&["log", "report", "empty.jsonl"]);
    refused.exits(2).says("holds no reply");
}

#[test]
fn the_input_is_never_overwritten() {
    let project = project();
    let arguments = ["exec", "-p", "go", "--run-dir", "../run"];
    project
        .run_on(&Server::playing([done()]), &arguments)
        .exits(0);
    project
        .write("t.jsonl", transcript(1, false))
        .sh("ln -s t.jsonl soft.html; ln t.jsonl hard.html");
    for (source, output) in [
        ("t.jsonl", "./t.jsonl"),
        ("t.jsonl", "soft.html"),
        ("t.jsonl", "hard.html"),
        ("../run", "../run/conversations/1.jsonl"),
    ] {
        let refused = project.run(&["log", "report", source, "-o", output]);
        refused.exits(2).says("give -o another name");
    }
    assert_eq!(project.read("t.jsonl"), transcript(1, false));
    for _ in 0..2 {
        report(&project, &["../run", "-o", "../run/report.html"]);
    }
    project.run(&["log", "verify", "../run"]).exits(0);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_page_works_in_a_browser() {
    let project = project();
    project.write("long.jsonl", transcript(2_100, false));
    project
        .write("long.html", report(&project, &["long.jsonl"]))
        .write("plan.html", report(&blocked_plan(), &[]))
        .write("task.html", report(&long_task(), &[]));
    let mut script = std::process::Command::new("node");
    script.arg(test_file("sdks/report.mjs"));
    script.arg(std::env::var("BROWSER_PROGRAM").expect("scripts/sdk-check.sh sets it"));
    Ran::of(script.arg(&project.root)).exits(0);
}
