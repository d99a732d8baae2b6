//! A night in small: limits, outages, cut streams, kills and messages, all in one plan.

use std::time::Duration;

use crate::support::*;

const RUN: &str = "../run";

/// Its answer depends on the request alone, so it goes on well after any kill.
fn work(request: &Request, phases: usize) -> Answer {
    let is_asked = |phase: &usize| request.has(&format!("Do work {phase}."));
    let phase = (1..=phases).find(is_asked).unwrap();
    let has_seen = |text| request.results().iter().any(|it| it.contains(text));
    if has_seen("is-written") {
        done()
    } else {
        shell(&format!("echo {phase} > file{phase}; echo is-written"))
    }
}

/// Its limits last for milliseconds where real ones last for hours.
fn faulty_server(phases: usize, mut random: fastrand::Rng) -> Server {
    Server::start(Rules::default(), move |request| match random.u8(0..12) {
        0 | 1 => limit(&format!("0.{:03}", random.u16(0..200))),
        2 | 3 => Answer::error(503, "down"),
        4 => Answer::Torn {
            whole: write("never", "x").into(),
            tail: String::new(),
        },
        _ => work(request, phases),
    })
}

fn soak(phases: usize, seed: u64) {
    let first = [
        "exec",
        "plan.md",
        "--run-dir",
        RUN,
        "--commit",
        "--verify",
        "ls file*",
    ];
    let [calm, disturbed] = [project(), project()];
    for project in [&calm, &disturbed] {
        project.write("plan.md", plan_of(phases)).commit();
        project.sh("git config user.name Test; git config user.email test@localhost");
    }
    let steady = Server::start(Rules::default(), move |request| work(request, phases));
    calm.run_on(&steady, &first).exits(0);

    let mut random = fastrand::Rng::with_seed(seed);
    let server = faulty_server(phases, random.fork());
    let (mut told, mut kills) = (Vec::new(), 0);
    let ran = loop {
        let arguments = if kills == 0 {
            &first[..]
        } else {
            &["resume", RUN]
        };
        let mut child = start(&disturbed, &server, arguments);
        let mut pass_time = |child: &mut std::process::Child| {
            let count = server.count() + random.usize(1..5);
            until("more is asked", || {
                server.count() >= count || child.try_wait().unwrap().is_some()
            });
            std::thread::sleep(Duration::from_millis(random.u64(0..150)));
        };
        pass_time(&mut child);
        let message = format!("Remember note {}!", told.len());
        if disturbed.run(&["tell", RUN, &message]).code == 0 {
            told.push(message);
        }
        pass_time(&mut child);
        child.kill().unwrap();
        let ran = ending_of(child);
        if ran.code != -1 {
            break ran;
        }
        kills += 1;
    };
    ran.exits(0);

    let tree = |project: &Project| {
        project.sh("git status --short; git rev-parse HEAD^{tree}; git rev-list --count HEAD")
    };
    assert_eq!(tree(&disturbed), tree(&calm), "seed {seed}");
    disturbed.run(&["log", "verify", RUN]).exits(0);
    assert!(kills > 0 && told.len() > 1);
    // The last two may have come after the last request.
    for message in &told[..told.len() - 2] {
        assert_eq!(server.last().raw.matches(message).count(), 1, "{message}");
    }
}

#[test]
fn a_short_night_ends_in_the_same_tree() {
    soak(6, 1);
}

#[test]
#[ignore = "takes minutes: cargo test --test end-to-end a_long_night -- --ignored"]
fn a_long_night_ends_in_the_same_tree() {
    (0..3).for_each(|seed| soak(50, seed));
}
