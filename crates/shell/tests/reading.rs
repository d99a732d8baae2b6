//! Reading fixed scripts, and seeded random ones.

use coppice_shell::{Script, Status};
use fastrand::Rng;

fn read(text: &str) -> Script {
    Script::parse(text).unwrap_or_else(|_| panic!("not understood: {text}"))
}

#[test]
fn words_lose_their_quotes_and_nothing_is_expanded() {
    let script = read(r#"A=1 gi\t 2>&1 "com"mit -m 'a; b' >out "$HOME/é" ~/x *.rs # no"#);
    let [command] = &script.commands[..] else {
        panic!("{script:?}")
    };
    assert_eq!(
        command.words,
        ["git", "commit", "-m", "a; b", "$HOME/é", "~/x", "*.rs"]
    );
}

#[test]
fn success_proves_only_the_commands_that_decide_it() {
    for (text, deciding) in [
        ("a && b", "a b"),
        ("a; b", "b"),
        ("a && b || c && d", "d"),
        ("a && b 2>&1 | c", "a c"),
        ("{ a; b; } && (c)", "b c"),
        ("a $(b) &", ""),
        ("while a; do b; done", ""),
        ("sh -c 'a; b'", "b sh"),
    ] {
        let script = read(text);
        let found = script
            .commands
            .iter()
            .filter(|it| it.place.status == Status::Decides);
        assert_eq!(
            Vec::from_iter(found.map(|it| it.program())).join(" "),
            deciding,
            "{text}"
        );
    }
}

#[test]
fn what_the_grammar_misreads_is_read_right_or_refused() {
    for (text, commands) in [
        ("a | b | c\nd 2>&1 e", "a,b,c,d e"),
        ("a\n\\b", "a,b"),
        ("a <<'END' 2>&1 | b\nENDPOINT=1\n END\nEND\nc", "a,b,c"),
        ("a <<A <<-B; b\n  $(c)\nA\n\t`d`\n\tB", "c,d,a,b"),
        ("x=\"$(a <<'END'\nIt's :)\nEND\n)\"", "a"),
        ("x=${y:-`a`}${y#$(b)}", "a,b"),
        ("( (a) )", "a"),
    ] {
        let found = read(text).commands.into_iter().map(|it| it.words.join(" "));
        assert_eq!(Vec::from_iter(found).join(","), commands, "{text}");
    }
    for text in ["a `b` `c`", "time { a; }", "a <<END\nb"] {
        assert!(Script::parse(text).is_err(), "{text}");
    }
}

/// Puts a script inside other shell text. Returns whether the shell would still run it.
fn nest(script: &mut String, random: &mut Rng) -> bool {
    let quoted = format!("'{}'", script.replace('\'', r"'\''"));
    let end = format!("END{}", random.u32(..));
    let forms = [
        (format!("true &&\n{{ {script}\n}} | cat"), true),
        (format!("if true; then {script}\nfi"), true),
        (format!("for n in 1; do {script}\ndone"), true),
        (format!("(cd é\n{script}\n) >/dev/null"), true),
        (format!("A=1 nice -n 1 bash -ec {quoted}"), true),
        (format!("eval {quoted}"), true),
        (format!("echo \"$(eval {quoted})\""), true),
        (format!("sh <<'{end}'\n{script}\n{end}"), true),
        (format!("cat <<'{end}'\n{script}\n{end}"), false),
        (format!("echo {quoted}"), false),
    ];
    let (text, runs) = random.choice(forms).expect("there are forms");
    *script = text;
    runs
}

#[test]
fn a_command_is_found_wherever_it_would_run_and_nowhere_else() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let mut text = String::from("marker 'a b' c");
        let mut runs = true;
        for _ in 0..random.u8(1..4) {
            runs &= nest(&mut text, &mut random);
        }
        let script = read(&text);
        let is_found = script
            .commands
            .iter()
            .any(|it| it.words == ["marker", "a b", "c"]);
        assert_eq!(is_found, runs, "seed {seed}: {text}");
    }
}

#[test]
fn any_text_is_read_or_refused() {
    let pieces = Vec::from_iter(
        "a,é, , ,\n,',\",`,$(,${,$((,(,),)),{,},|,&,;,<<,<<-,<,>,2>,\\,#,!,=,[[,]],~,99999999999,$,if ,then ,fi,case ,sh -c ,eval "
            .split(','),
    );
    let mut understood = 0;
    for seed in 0..5_000 {
        let mut random = Rng::with_seed(seed);
        let count = random.usize(..12);
        let text: String = (0..count)
            .filter_map(|_| random.choice(&pieces).copied())
            .collect();
        if let Ok(script) = Script::parse(&text) {
            understood += 1;
            assert!(
                script.commands.iter().all(|it| !it.unwrapped().is_empty()),
                "{text}"
            );
        }
    }
    assert!(understood > 500);
}

#[test]
fn deep_nesting_is_refused() {
    for (open, close) in [("$(", ")"), ("( ", " )"), ("{ ", "; }"), ("${a:-", "}")] {
        let text = format!("{}a{}", open.repeat(5_000), close.repeat(5_000));
        assert!(Script::parse(&text).is_err(), "{open}");
    }
}
