//! What makes a check pass, and what is said when the check itself was changed.

use crate::support::*;

#[test]
fn the_exit_status_decides_and_a_pipe_hides_no_failure() {
    let project = project();
    project.write("bad_test.sh", "echo 'all is well'; exit 1").write("tool", "echo usage; exit 2");
    project.write("good_test.sh", "echo 'ok 1 - locks after 3 failed logins'; echo 'FAIL is a word'; echo 1..1");
    for (check, code) in [
        ("sh good_test.sh", 0),
        ("sh good_test.sh | tail -3", 0),
        ("sh bad_test.sh | tail -3", 1),
        ("sh bad_test.sh | grep well", 1),
        ("sh tool | head -1", 1),
        ("sh tool | grep -v noise", 1),
        ("sh tool | grep -q usage", 0),
        ("! sh tool | grep -q usage", 1),
        ("seq 1000000 | head -1", 0),
        ("seq 1000000 | head -1 && false", 1),
        ("! grep -q absent tool | cat | grep x\nsh tool | cat", 1),
    ] {
        let ran = project.run_on(&Server::playing(vec![done(); 3]), &["exec", "-p", "go", "--verify", check]);
        assert_eq!(ran.code, code, "{check}: {ran:?}");
    }
    let piped = ["test", "shell"].map(|tool| call(tool, json!({"command": "sh bad_test.sh | cat"})));
    for got in results(&project, piped.into()) {
        holds(&got, "exit 1");
    }
}
