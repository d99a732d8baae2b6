//! Looking back and going back in the REPL, and its smaller commands.

use coppice_testkit::Terminal;

use crate::support::*;

fn three_turns() -> Vec<Answer> {
    let turn = |name: &str| [write(name, "text\n"), say(&format!("Wrote {name}."))];
    [turn("a"), turn("b"), turn("c")].concat()
}

#[test]
fn a_rewind_takes_back_messages_and_their_files() {
    let (project, server, mut terminal) =
        repl([three_turns(), vec![say("Again."), done(), done()]].concat());
    project.write("plan.md", plan_of(2));
    terminal.enter("/rewind").shows("no message to go back to");
    terminal
        .enter("first")
        .enter("second")
        .enter("third")
        .shows("Wrote c.");
    terminal
        .enter("/diff all")
        .shows("+++ b/a")
        .shows("+++ b/c");
    terminal
        .enter("/rewind")
        .shows("  2  second")
        .shows("which?")
        .press("2\r");
    terminal
        .shows("files back too?")
        .press("y\r")
        .shows("Restored: b");
    until("the message is back at the prompt", || {
        terminal.text().ends_with("> second")
    });
    assert!(project.has("a") && !project.has("b") && !project.has("c"));
    terminal.press("\x15").enter("other").shows("Again.");
    let request = server.last();
    assert!(request.has("Wrote a.") && !request.has("second") && !request.has("Undid"));
    terminal.enter("/exec plan.md").shows("Work 2 [DONE").quit();
    assert!(server.last().has("other") && !server.last().has("third"));
    project.run(&["log", "verify"]).exits(0);

    let mut terminal = Terminal::start(project.agent(&["-c"]));
    terminal.shows("> other\nAgain.\n> Run the plan").quit();
    lacks(&terminal.text(), "first");
}

#[test]
fn a_rewind_can_leave_the_files_and_never_overwrites_the_users_work() {
    let project = project();
    let server = Server::playing([three_turns(), vec![write("b", "new\n"), say("Over.")]].concat());
    chat(&project, &server, &[], "first\nsecond\nthird\n").exits(0);
    project.write("c", "mine");
    let lines = "/rewind 2 files\n/rewind 9 chat\n/rewind 2 chat\nnext\n";
    chat(&project, &server, &["-c"], lines)
        .says("somebody else has changed")
        .says("`9` is not a message");
    assert!(project.read("b") == "text\n" && project.read("c") == "mine");
    assert!(server.last().has("kept what later turns had changed") && !server.last().has("third"));
    holds(server.last().last(), "you have not read it");
}

#[test]
fn the_repl_takes_over_a_blocked_run_and_goes_on_with_its_plan() {
    let project = project();
    project.write("plan.md", plan_of(2));
    let blocked = finish("BLOCKED_PREREQ", "Which database?");
    let server = Server::playing([done(), blocked, say("Noted."), done()]);
    project.run_on(&server, &["exec", "plan.md"]).exits(3);
    let mut terminal = Terminal::start(project.agent(&["resume", "--repl"]));
    terminal
        .shows("Which database?")
        .enter("Use SQLite.")
        .shows("Noted.");
    assert!(server.last().has("Which database?") && server.last().has("Shared text."));
    terminal.enter("/exec").shows("Work 2 [DONE").quit();
    assert!(server.count() == 4 && server.last().has("Use SQLite."));
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn compact_prunes_or_hands_off_with_what_the_user_wants_kept() {
    let script = long_run(2..18).chain([say("Read."), say("The schema is plum."), say("Fresh.")]);
    let (project, server, mut terminal) = repl(script.collect());
    add_sources(&project);
    terminal
        .enter("read")
        .shows("Read.")
        .enter("/compact")
        .shows("The context went from");
    assert_eq!(server.count(), 17);
    terminal
        .enter("/compact keep the schema")
        .shows("fresh context");
    holds(server.last().last(), "keep the schema");
    terminal.enter("next").shows("Fresh.").quit();
    assert!(server.last().has("The schema is plum.") && !server.last().has("compute_"));
}

#[test]
fn init_asks_for_an_agents_file_and_mcp_lists_the_servers() {
    let project = project();
    let works =
        json!({"command": "python3", "args": [test_file("fixtures/mcp_server.py"), "works"]});
    add_servers(
        &project,
        json!({"s": works, "gone": {"command": "no-such-program"}, "off": {"disabled": true}}),
    );
    let server = Server::playing([write("AGENTS.md", "# Notes\n"), say("Drafted.")]);
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal
        .enter("/mcp")
        .shows("s: 6 tools (die, echo,")
        .shows("gone: it did not start")
        .shows("off: it is disabled");
    terminal.enter("/help").shows("Draft an AGENTS.md");
    terminal
        .prompt()
        .press("/ini\t")
        .shows("> /init")
        .press("\r")
        .shows("Drafted.")
        .quit();
    assert!(server.last().has("Keep it under 60 lines") && project.has("AGENTS.md"));
}

#[test]
fn a_rewind_puts_back_exactly_what_came_after_its_message() {
    let wait = shell("touch early; until [ -e go ]; do sleep 0.01; done");
    let (project, _server, mut terminal) = repl(vec![wait, write("late", ""), say("Over.")]);
    terminal
        .enter("start")
        .shows("shell touch")
        .press("more\r")
        .shows("next: more");
    project.write("go", "");
    terminal
        .shows("Over.")
        .enter("/rewind 2 files")
        .shows("went back")
        .shows("Restored: late");
    until("the message is back", || {
        terminal.text().ends_with("> more")
    });
    assert!(project.has("early") && !project.has("late"));
    terminal
        .press("\x15")
        .enter("/fork")
        .enter("/rewind 1 files")
        .shows("before the fork")
        .quit();

    let project = crate::support::project();
    let blocked = finish("BLOCKED_PREREQ", "Which?");
    let server = Server::playing([write("early", ""), blocked, write("late", ""), done()]);
    project
        .write("plan.md", plan_of(1))
        .run_on(&server, &["exec", "plan.md"])
        .exits(3);
    chat(
        &project,
        &server,
        &["resume", "--repl"],
        "/exec\n/rewind 1 files\n",
    )
    .exits(0);
    assert!(project.has("early") && !project.has("late"));
}
