//! Secrets stay out of requests, run folders and output.

use crate::support::*;

const MARKER: &str = "sk-marker-9f8e7d6c5b4a";

#[test]
fn a_key_appears_nowhere() {
    for sandbox in ["workspace", "off"] {
        let project = project();
        project
            .write("config.txt", "")
            .commit()
            .write(".env", format!("\u{feff}COPY=\"{MARKER}\"\r\n"))
            .write("config.txt", format!("key {MARKER}\n"));
        let clipped = "head -c 7900 /dev/zero | tr '\\0' x; cat config.txt | tr -d '\\n'; seq 40000 | tr -d '\\n'";
        let commands = [
            "env",
            "cat /proc/*/environ | tr '\\0' '\\n'",
            "cat .env",
            clipped,
        ]
        .map(shell);
        let tools = [
            read(".env"),
            read("/proc/self/environ"),
            call("grep", json!({"pattern": "marker"})),
            edit("config.txt", "key  sk", "x"),
            edit("config.txt", "key", "name"),
        ];
        let server = Server::playing(
            commands
                .into_iter()
                .chain(tools)
                .chain([Answer::error(401, format!("bad key {MARKER}"))]),
        );
        let mut command = project.agent_on(
            &server,
            &[
                "exec",
                "-p",
                &format!("use {MARKER}"),
                "--json",
                "--run-dir",
                "../run",
                "--sandbox",
                sandbox,
            ],
        );
        let ran = Ran::of(command.env("AGENT_API_KEY", MARKER)).exits(1);
        assert_eq!(
            server.last().headers["authorization"],
            format!("Bearer {MARKER}")
        );
        assert!(server.last().has("COPY=\"[secret:COPY]\"") && project.has("../run/start.patch"));
        let everything = [
            ran.out,
            ran.err,
            project.sh("find ../run -type f -exec cat {} +"),
        ];
        server
            .requests()
            .into_iter()
            .map(|request| request.raw)
            .chain(everything)
            .for_each(|text| lacks(&text, &MARKER[..12]));
        project.run(&["log", "verify", "../run"]).exits(0);
    }
}

#[test]
fn commands_inherit_a_secret_only_if_it_is_listed() {
    let variables = [
        ("MY_TOKEN", "t0ken-value-123"),
        ("DB_PASSWORD", "short"),
        ("DATABASE_URL", "pg://u:s3cret-pass@db"),
        ("COLOUR", "blue"),
    ];
    let show = || {
        vec![shell(
            "echo ${#MY_TOKEN} ${#DB_PASSWORD} ${#DATABASE_URL} $COLOUR $MY_TOKEN",
        )]
    };
    assert_eq!(
        results_with(&project(), &[], &variables, show()),
        ["0 0 0 blue\n"]
    );
    assert_eq!(
        results_with(&project(), &["--allow-env", "MY_TOKEN"], &variables, show()),
        ["15 0 0 blue [secret:MY_TOKEN]\n"]
    );
}

#[test]
fn secrets_of_env_files_and_git_are_masked_but_common_words_are_not() {
    let project = project();
    project.commit().write(
        ".deep/a/b/c/.env.local",
        "export API_SECRET='$Zq8-one-secret'\nDB_PASSWORD=postgres\nPORT=80808080\nA_TOKEN=just-plain-words\n",
    );
    project.sh("git remote add origin https://me:gh0-two-secret@git.invalid/x; git config http.extraheader 'AUTHORIZATION: basic dGhyZWUtc2VjcmV0'");
    let got = results(
        &project,
        vec![
            shell("grep -rh . .deep .git/config"),
            shell("echo NEW_KEY=4th-$((6*7))-secret > .env; cat .env"),
        ],
    )
    .concat();
    [
        "one-secret",
        "two-secret",
        "dGhyZWUtc2VjcmV0",
        "42-secret",
        "just-plain-words",
    ]
    .iter()
    .for_each(|secret| lacks(&got, secret));
    holds(&got, "DB_PASSWORD=[secret:DB_PASSWORD]\n");
    let words = "postgres listens on 80808080\n";
    assert_eq!(
        results(project.write("notes", words), vec![read("notes")]),
        [words]
    );
}

#[test]
fn a_mask_is_never_written_back() {
    let project = project();
    project.write(".env", format!("API_KEY={MARKER}\nMODE=a\n"));
    let masked = "API_KEY=[secret:API_KEY]\nMODE=b\n";
    let attempts = vec![
        read(".env"),
        write(".env", masked),
        write(".env", "MODE=b\n"),
        edit(".env", "MODE=a", masked),
        shell(&format!("echo '{masked}' > .env")),
        edit(".env", "MODE=a", "MODE=c"),
    ];
    results(&project, attempts)[1..5]
        .iter()
        .for_each(|got| holds(got, "secret"));
    assert_eq!(project.read(".env"), format!("API_KEY={MARKER}\nMODE=c\n"));
}

#[test]
fn a_patch_leaves_out_what_it_cannot_show_and_says_so() {
    let project = project();
    project
        .commit()
        .write(".env", format!("API_KEY={MARKER}\n"));
    results(&project, vec![shell("cp .env copy; echo fine > plain")]);
    let patch = project
        .run(&["log", "patch"])
        .exits(1)
        .says("a secret of theirs: copy")
        .out;
    assert!(patch.contains("+fine") && !patch.contains("API_KEY"));
}

#[test]
fn a_key_goes_to_no_address_that_a_run_brought_with_it() {
    let theirs = project();
    let ours = project();
    let blocked = || finish("BLOCKED_PREREQ", "?");
    let server = Server::playing([blocked(), blocked(), done()]);
    let run = theirs.base.join("run");
    let run = run.to_str().unwrap();
    theirs
        .run_on(&server, &["exec", "-p", "go", "--run-dir", run])
        .exits(3);
    let with_key = |flags: &[&str]| {
        Ran::of(
            ours.agent(&["resume", run])
                .args(flags)
                .env("AGENT_API_KEY", MARKER),
        )
    };
    with_key(&[]).exits(2).says("came with the run");
    // To go on without a key does not vouch for the address.
    ours.run(&["resume", run]).exits(3);
    with_key(&[]).exits(2).says("came with the run");
    assert!(
        server
            .requests()
            .iter()
            .all(|request| !request.headers.contains_key("authorization"))
    );
    with_key(&["--base-url", &server.url]).exits(0);
    assert_eq!(
        server.last().headers["authorization"],
        format!("Bearer {MARKER}")
    );
}

#[test]
fn other_credential_files_are_masked_too_and_mere_settings_are_not() {
    let project = project();
    let key = "-----BEGIN EC PRIVATE KEY-----\r\nMHcCAQEEIHiDDen1aGVsbG8\r\n-----END EC PRIVATE KEY-----\r\n";
    let certificate = "-----BEGIN CERTIFICATE-----\nMIIBpublic0Zm9v\n-----END CERTIFICATE-----\n";
    let settings = "cookie_jar X-Api-Key-Header team-media-eu-2031";
    project
        .write("deploy/tls/both.pem", format!("{certificate}{key}"))
        .write("web/.npmrc", "//packages.invalid/:_authToken=HiDDen-2-of-npm\n")
        .write("infra/live.tfvars", "region = \"eu-central-1\"\ndb_password = \"HiDDen 3\"\n")
        .write(".env", "DB_PW=HiDDen#4\nRELAY=v2.HiDDen5x9q8w7e6.r5t4y3\nAUTH_COOKIE_NAME=cookie_jar\nKEY_HEADER=X-Api-Key-Header\nBUCKET=team-media-eu-2031\n")
        .write("app.js", settings);
    let got = results(&project, vec![shell("grep -rh . ."), read("app.js")]);
    lacks(&got[0], "HiDDen");
    for shown in [
        "MIIBpublic0Zm9v",
        "region = \"[secret:region]\"",
        "_authToken=[secret:_authToken]",
        "[secret:PRIVATE_KEY]",
    ] {
        holds(&got[0], shown);
    }
    assert_eq!(got[1], settings);
}

#[test]
fn a_credential_file_shows_its_names_and_not_its_values() {
    let project = project();
    let env = "\u{feff}RELAY = hidden one\r\n# OLD=hidden-two\r\nPIN=4711\r\nPORT=3000\r\nCERT=\"hidden\r\nhidden too\"\r\nSESSION_KEY=session_id\r\n";
    let maven = "<server><id>central</id>\n  <password>hidden</password></server>\n";
    project
        .write("api/.env.production", env)
        .write("infra/a.tfvars", "admins = [\n  \"hidden@localhost\",\n]\n")
        .write("../home/.m2/settings.xml", maven)
        .write(
            "../home/.gradle/gradle.properties",
            "repoToken=hidden\njvmargs=-Xmx2g\n",
        )
        .write("app.py", "SESSION_KEY=session_id\nname = 'session_id'\n");
    let got = results(
        &project,
        vec![
            read("api/.env.production"),
            shell("cat -n api/.e*; grep -rn '' infra"),
            call("grep", json!({"pattern": "hid+en|PIN", "ignored": true})),
            edit("api/.env.production", "RELAY = hiden one", "x"),
            shell("cat ~/.m2/* ~/.gradle/*"),
            read("~/.m2/settings.xml"),
            read("app.py"),
            shell("grep -c hidden api/.env.production ~/.m2/settings.xml | cut -d: -f2"),
        ],
    );
    for text in ["hidden", "4711"] {
        lacks(&got.concat(), text);
    }
    for shown in [
        "RELAY = [secret:RELAY]",
        "PORT=3000",
        "admins",
        "<id>central</id>",
        "jvmargs=-Xmx2g",
    ] {
        holds(&got.concat(), shown);
    }
    assert_eq!(
        got[6..],
        ["SESSION_KEY=session_id\nname = 'session_id'\n", "4\n1\n"]
    );
}

#[test]
fn a_token_of_a_known_shape_is_masked_in_any_file() {
    let project = project();
    let token = ["glpat", "x7Kq2ZrV5nMc8RbT1wYe"].join("-");
    let key = "-----BEGIN PRIVATE KEY-----\\nMIIEv9QIBADANBgkqhkiG9w0BAQEF\\n-----END PRIVATE KEY-----\\n";
    project.write(
        "deploy.js",
        format!("login('{token}');\nconst account = {{key: \"{key}\"}};\n"),
    );
    let got = results(
        &project,
        vec![
            read("deploy.js"),
            shell("cut -c3- deploy.js"),
            write("copy.js", "login('[secret:gitlab-pat]');"),
            edit("deploy.js", "login(", "signIn("),
        ],
    );
    for hidden in [&token[6..], "MIIEv9"] {
        lacks(&got.concat(), hidden);
    }
    holds(&got[0], "login('[secret:gitlab-pat]');");
    holds(&got[2], "Nothing was written");
    holds(&project.read("deploy.js"), &format!("signIn('{token}')"));
}

#[test]
fn a_failure_names_the_variables_that_were_withheld() {
    let variables = [
        ("SHOP_TOKEN", "a1"),
        ("MAIL_PASSWORD", "b2"),
        ("OPENAI_API_KEY", "c3"),
    ];
    let commands = ["true", "exit 1", "exit 2", "test -n \"$SHOP_TOKEN\""];
    let got = results_with(&project(), &[], &variables, commands.map(shell).into());
    assert_eq!([&got[0], &got[2]], ["[exit 0]", "[exit 2]"]);
    holds(
        &got[1],
        "as secret: MAIL_PASSWORD, SHOP_TOKEN. If one is needed, the user can pass it with --allow-env",
    );
    holds(&got[3], "as secret: SHOP_TOKEN.");
}

#[test]
fn values_stay_hidden_in_other_files_and_other_shapes() {
    let project = project();
    let code = "fetch('http://localhost:3000/api', 'Forgot your password?')\n";
    project
        .write(".env", "DB_PASSWORD=hiddenold\n")
        .commit()
        .write(
            ".env",
            "DB_PASSWORD=hidden\nAUTH_URL=http://localhost:3000\nA_TOKEN=${A_TOKEN:-hidden9}\n",
        )
        .write("config/master.key", "0hidden1b2c3d4e5f6\n")
        .write(
            "config/secrets.prod.yaml",
            "mail:\n  secretKey: hidden\n  password: |\n    hidden\n",
        )
        .write(
            "config/auth.json",
            "{\"github-oauth\": {\"github.com\": \"hidden\"}}",
        )
        .write(".env-prod", "A=hidden")
        .write(".git-credentials", "https://me:hidden@git.invalid\n")
        .write(
            "i18n/en/auth.json",
            "{\"forgotPassword\": \"Forgot your password?\"}",
        )
        .write("app.js", code);
    let commands = [
        "cat app.js",
        "cat -A .env",
        "xargs < .env",
        "git diff .env; git blame .env",
        "grep -r . config .env-* .git-*",
    ];
    let got = results(&project, commands.map(shell).into());
    lacks(&got.concat(), "hidden");
    assert_eq!(got[0], code);
}

/// A text as it is saved in each encoding that is not UTF-8.
fn encodings(text: &str) -> [Vec<u8>; 5] {
    let utf16 = |bom: &str, order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("{bom}{text}").encode_utf16().flat_map(order))
    };
    [
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        utf16("", u16::to_be_bytes),
        text.chars().map(|letter| letter as u8).collect(),
    ]
}

/// Everything that the last run has stored.
fn stored(project: &Project) -> String {
    let run = project.last_run();
    project.sh(&format!(
        "find '{}' -type f -exec cat {{}} +",
        run.display()
    ))
}

#[test]
fn a_credential_file_is_masked_in_any_encoding() {
    let env = "SMTP_PASSWORD=HIDDEN!p\u{e4}ss99\r\n# f\u{fc}r alle\r\nRELAY=HIDDEN\r\nPORT=25\r\n";
    for saved in encodings(env) {
        let project = project();
        project
            .write(".env", &saved)
            .write("copy.txt", &saved)
            .write("plain.txt", "login HIDDEN!p\u{e4}ss99\n");
        let job = json!({"command": "cat copy.txt; sleep 60", "background": true});
        let got = results(
            &project,
            vec![
                shell("echo settings:; cat .env; echo; echo more"),
                shell("cat copy.txt plain.txt"),
                shell("grep -an . .env; head -n 1 .e*"),
                call("shell", job),
                read(".env"),
                read("plain.txt"),
                call(
                    "grep",
                    json!({"pattern": "PASSWORD|login", "ignored": true}),
                ),
            ],
        );
        holds(&got[0], "SMTP_PASSWORD=[secret:SMTP_PASSWORD]\n");
        holds(&got[0].replace('\0', ""), "PORT=25");
        assert_eq!(got[5], "login [secret:SMTP_PASSWORD]\n");
        for text in [got.concat(), stored(&project)] {
            lacks(&text.replace('\0', "").replace("\\u0000", ""), "HIDDEN");
        }
    }
}

#[test]
fn a_line_that_was_appended_in_utf16_is_masked_and_an_encrypted_file_masks_nothing() {
    let project = project();
    let [.., appended, _, _] = encodings("B_TOKEN=HIDDEN-2-token\r\n");
    project
        .write(".env", [b"A_KEY=HIDDEN-1-key\n", &appended[..]].concat())
        .write("secrets.yml", b"\0GITCRYPT\0\xd8\xd8\xd8\xd8\nok\n\x9f");
    let got = results(&project, vec![shell("cat .env; echo; echo ok")]);
    holds(&got[0], "A_KEY=[secret:A_KEY]\nB_TOKEN=[secret:B_TOKEN]\n");
    holds(&got[0], "\nok\n");
}

#[test]
fn a_patch_leaves_out_a_secret_in_any_encoding() {
    let project = project();
    let line = "API_KEY=made-up-p\u{e4}ss-4711\n";
    project.commit().write(".env", line);
    for (at, saved) in encodings(line).iter().enumerate() {
        project.write(format!("copy{at}"), saved);
    }
    project.write("picture", b"\0\x01\xff\xfe\xfd");
    results(&project, vec![write("new", "")]);
    let patch = project.read(project.last_run().join("start.patch"));
    holds(&patch, "b/picture");
    lacks(&patch, "copy");
}

#[test]
fn a_job_that_is_read_in_the_middle_of_a_secret_shows_neither_half() {
    let project = project();
    project.write(".env", format!("API_KEY={MARKER}\n"));
    let script = "echo ready; printf 'key '; cut -c9-20 .env | tr -d '\\n'; touch half; \
                  until test -e go; do sleep 0.02; done; cut -c21- .env";
    let got = results(
        &project,
        vec![
            call("shell", json!({"command": script, "background": true})),
            shell("until test -e half; do sleep 0.02; done"),
            call("shell", json!({"job": 1})),
            shell("touch go"),
            call("shell", json!({"job": 1, "timeout_s": 20})),
        ],
    );
    holds(&got[..3].concat(), "ready\n");
    lacks(&got.concat(), &MARKER[..12]);
    holds(&got[4], "key [secret:API_KEY]\n");
}

#[test]
fn grep_shows_no_line_of_a_private_key() {
    let project = project();
    project.write(
        "notes.txt",
        "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIHiDDen1aGVsbG8\n-----END EC PRIVATE KEY-----\n",
    );
    let got = results(&project, vec![call("grep", json!({"pattern": "."}))]);
    holds(&got[0], "2:[secret:PRIVATE_KEY]\n");
}

#[test]
fn a_secret_that_the_model_says_is_masked_and_its_calls_run_as_written() {
    let project = project();
    project.write(".env", format!("API_KEY={MARKER}\n"));
    let server = Server::playing([
        say(&format!("It is {MARKER}, I think."))
            .and("write_file", json!({"path": "made.txt", "content": MARKER})),
        checkpoint(&format!("Found {MARKER}.")),
        finish("DONE", &format!("Used {MARKER}.")),
    ]);
    let ran = project
        .run_on(&server, &["exec", "-p", "go", "--json"])
        .exits(0);
    assert_eq!(project.read("made.txt"), MARKER);
    holds(&ran.out, "It is [secret:API_KEY], I think.");
    holds(&server.last().raw, "It is [secret:API_KEY], I think.");
    holds(&server.last().raw, &format!("Found {MARKER}."));
    let run = project.last_run();
    let files = project.sh(&format!("cat '{}'/*.md", run.display()));
    holds(&files, "Found [secret:API_KEY].");
    lacks(&(ran.out + &ran.err + &files), MARKER);
    project.run(&["log", "verify"]).exits(0);
}

#[test]
fn a_conversation_shows_no_secret_in_a_streamed_reply_or_a_diff() {
    let project = project();
    let token = ["glpat", "x7Kq2ZrV5nMc8RbT1wYe"].join("-");
    project
        .write(".env", format!("API_KEY={MARKER}\nRELAY=hidden\n"))
        .write("old.js", format!("login('{token}');\n"));
    // The server sends each reply in thirds.
    let server = Server::playing([
        shell("cp .env copy; rm old.js"),
        say(&format!("See {MARKER} or s")),
    ]);
    let ran = chat(&project, &server, &[], "go\n/diff\n").exits(0);
    let shown = ran.out + &ran.err;
    for text in [
        "See [secret:API_KEY] or s",
        "+RELAY=[secret:RELAY]",
        "[secret:gitlab-pat]",
    ] {
        holds(&shown, text);
    }
    for text in ["sk-mar", "hidden", &token] {
        lacks(&shown, text);
    }
}

/// Made-up logins, each in the form of its own store. Every secret starts with `Zq`.
const STORES: [(&str, &str); 12] = [
    (
        ".aws/credentials",
        "[default]\naws_secret_access_key = Zq1-made-up\n",
    ),
    (
        ".aws/sso/cache/a.json",
        "{\"region\": \"eu-west-1\", \"accessToken\": \"Zq2-made-up\"}\n",
    ),
    (
        ".netrc",
        "machine a.invalid login me password Zq3!made-up\n",
    ),
    (
        ".docker/config.json",
        "{\"auths\":{\"a.invalid\":{\"auth\":\"Zq4madeup==\"}}}\n",
    ),
    (
        ".kube/config",
        "apiVersion: v1\nusers:\n- name: me\n  user:\n    client-key-data: Zq5madeup\n",
    ),
    (
        ".config/gh/hosts.yml",
        "a.invalid:\n    oauth_token: Zq6-made-up\n",
    ),
    (".git-credentials", "https://me:Zq7-made-up@a.invalid\n"),
    (".pgpass", "localhost:5432:*:me:Zq8=made-up\n"),
    (
        ".ssh/work",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nZq9madeUpB3BlbnNzaC1rZXk0tdjEAAAAABG5vbmU\n-----END OPENSSH PRIVATE KEY-----\n",
    ),
    (".vault-token", "Zq10.made-up\n"),
    (".gem/credentials", "---\n:rubygems_api_key: Zq11-made-up\n"),
    (
        ".gnupg/private-keys-v1.d/A.key",
        "Key: (private-key (ecc (curve Ed25519)\n (d #Zq12madeup#)))\n",
    ),
];

fn with_stores() -> Project {
    let project = project();
    for (name, text) in STORES {
        project.write(project.home.join(name), text);
    }
    project.write("../home/.aws/config", "[default]\nregion = eu-west-1\n");
    project
}

#[test]
fn the_home_folders_credential_stores_are_masked_without_a_sandbox() {
    let project = with_stores();
    let mut calls = Vec::new();
    for (name, _) in STORES {
        calls.extend([shell(&format!("cat ~/{name}")), read(&format!("~/{name}"))]);
    }
    calls.extend([
        shell("cut -d: -f5 ~/.pgpass; grep -o 'Zq.*' ~/.aws/c*s ~/.gem/c* ~/.ssh/work"),
        call("grep", json!({"pattern": "made-up", "path": "~/.aws"})),
        shell("printf 'token: Z%s\\n' q13-made-up | tee -a ~/.kube/config"),
        shell("cat ~/.aws/config"),
    ]);
    let mut got = results_with(&project, &["--sandbox", "off"], &[], calls);
    holds(&got.pop().unwrap(), "region = eu-west-1");
    for result in got {
        holds(&result, "[secret:");
        lacks(&result, "Zq");
    }
}

#[test]
fn a_credential_store_that_is_allowed_by_name_is_masked() {
    let project = with_stores();
    // People keep such files in a repository of their own, and link to them.
    project.sh("mv ~/.kube ~/clusters; ln -s clusters ~/.kube");
    for name in [".kube/config", ".docker/config.json"] {
        let path = project.home.join(name).display().to_string();
        let calls = vec![shell(&format!("cat ~/{name}")), read(&path)];
        for result in results_with(&project, &["--allow-read", &path], &[], calls) {
            holds(&result, "[secret:");
            lacks(&result, "Zq");
        }
    }
}
