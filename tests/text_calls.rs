//! Models that write their calls as text.

use crate::support::*;

const WRITTEN: &str =
    "<tool_call>\n{\"name\": \"write_file\", \"arguments\": {\"path\": \"b\"}}\n</tool_call>";

#[test]
fn a_call_written_as_text_is_never_an_answer() {
    let project = project();
    project.write("plan.md", plan_of(2));
    for front_end in [&["exec", "-p", "go"][..], &["exec", "plan.md"], &[]] {
        let server = Server::playing(vec![say(WRITTEN); 9]);
        chat(&project, &server, front_end, "go\n")
            .exits(3)
            .says("writing its tool calls as text");
        assert_eq!(server.count(), 3);
        holds(server.last().last(), "nothing ran");
        lacks(&server.last().raw, "response_format");
    }
}

#[test]
fn a_model_that_heeds_the_reminder_goes_on() {
    let project = project();
    let server = Server::playing([say("[write_file b]"), write("b", "x"), say("Made b.")]);
    project.run_on(&server, &["exec", "-p", "go"]).exits(0);
    assert_eq!(project.read("b"), "x");
}

#[test]
fn nothing_that_stands_for_an_old_call_looks_like_one() {
    let project = project();
    let bulky = |step| shell(&format!("echo {step} # {}", "a long command ".repeat(60)));
    let server = Server::playing((0..40).map(bulky).chain([done()]));
    project
        .run_on(&server, &["exec", "-p", "go", "--window", "8000"])
        .exits(0)
        .says("collapsed");
    assert!(server.last().has(" output of echo "));
    assert!(!server.last().has("[ran "));
}
