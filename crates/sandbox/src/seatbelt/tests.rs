use std::os::unix::{ffi::OsStrExt, net::UnixListener};

use regex::{Captures, Regex};

use super::*;
use crate::Home;

/// A home folder with a workspace in it, and one of each kind of exception.
fn layout(home: &Path) -> Layout {
    Layout {
        writable: vec![home.join("work")],
        read_only: vec![home.join("work/.git/hooks")],
        hidden: vec![home.join(".cargo/credentials.toml")],
        masked: vec![home.join("work/app/keys/key")],
        home: Some(Home {
            folder: home.into(),
            shown: vec![home.join(".cargo")],
            links: Vec::new(),
        }),
        ..Layout::default()
    }
}

/// The profile's rules, each on one line, with the paths in place of their parameters.
fn rules(layout: &Layout) -> Vec<String> {
    let arguments = Profile::new(layout).arguments();
    let arguments: Vec<_> = arguments.iter().map(|it| it.to_str().unwrap()).collect();
    let parameter = Regex::new(r#"\(param "(\w+)"\)"#).unwrap();
    let text = parameter.replace_all(arguments[1], |found: &Captures| {
        let start = format!("-D{}=", &found[1]);
        let mut values = arguments.iter().filter_map(|it| it.strip_prefix(&start));
        values.next().unwrap().to_owned()
    });
    let lines = text.lines().filter(|line| !line.trim().starts_with(';'));
    let text = lines.collect::<Vec<_>>().join("\n").replace("\n  ", " ");
    let rules = text.lines().filter(|line| !line.is_empty());
    rules.map(Into::into).collect()
}

fn open(mut layout: Layout) -> Layout {
    layout.network.is_open = true;
    layout
}

#[test]
fn everything_is_denied_first_and_exceptions_follow_what_they_override() {
    let base = rules(&Layout::default());
    assert_eq!(base[..2], ["(version 1)", "(deny default)"]);
    let guarded = |filter: &str| {
        let paths = [
            "/u/work/.git/hooks",
            "/u/.cargo/credentials.toml",
            "/u/work/app/keys/key",
        ];
        paths.map(|path| filter.replace('_', path)).join(" ")
    };
    assert_eq!(
        rules(&layout("/u".as_ref()))[base.len()..],
        [
            "(deny file-read-data (prefix /u/.))",
            "(allow file-read-data (subpath /u/.cargo))",
            "(deny file-read* file-read-data (subpath /u/.cargo/credentials.toml))",
            "(deny file-read-data (subpath /u/work/app/keys/key))",
            "(allow file-write* (subpath /u/work))",
            &format!("(deny file-write* {})", guarded("(subpath _)")),
            "(allow network-bind network-inbound (local unix-socket (subpath /u/work)))",
            &format!(
                "(deny network-bind network-inbound {})",
                guarded("(local unix-socket (subpath _))")
            ),
            "(allow network-outbound (remote unix-socket (subpath /u/work)))",
            &format!(
                "(deny network-outbound {})",
                guarded("(remote unix-socket (subpath _))")
            ),
            "(deny file-write-unlink (literal /u/work) (literal /u/work/.git) \
             (literal /u/work/app) (literal /u/work/app/keys))",
        ]
    );
}

#[test]
fn a_wildcard_denial_names_each_narrower_operation_that_is_allowed() {
    let rules = rules(&open(layout("/u".as_ref())));
    let operations = |action: &str| -> Vec<Vec<&str>> {
        let rules = rules.iter().filter_map(|rule| rule.strip_prefix(action));
        let heads = rules.filter_map(|rule| rule.split(['(', ')']).next());
        heads.map(|it| it.split_whitespace().collect()).collect()
    };
    let allowed = operations("(allow").concat();
    assert!(allowed.contains(&"file-read-data"));
    for denied in operations("(deny") {
        for family in denied.iter().filter_map(|it| it.strip_suffix('*')) {
            for operation in allowed.iter().filter(|it| it.starts_with(family)) {
                assert!(denied.contains(operation), "{operation} beats {denied:?}");
            }
        }
    }
}

#[test]
fn each_rule_is_whole_and_only_harmless_ones_lack_a_filter() {
    let mut unfiltered = Vec::new();
    for rule in rules(&open(Layout::default())) {
        assert_eq!(rule.matches('(').count(), rule.matches(')').count());
        assert_eq!(rule.matches('"').count() % 2, 0, "{rule}");
        if rule.starts_with("(allow") && rule.matches('(').count() == 1 {
            unfiltered.push(rule);
        }
    }
    assert_eq!(
        unfiltered,
        [
            "(allow process-exec process-fork)",
            "(allow ipc-posix-sem ipc-posix-shm ipc-sysv-sem ipc-sysv-shm)",
            "(allow user-preference-read)",
            "(allow iokit-get-properties)",
            "(allow file-read*)",
            "(allow pseudo-tty)",
        ]
    );
}

#[test]
fn other_processes_are_out_of_reach() {
    let text = rules(&open(Layout::default())).join("\n");
    let all = |pattern: &str| -> Vec<&str> {
        let pattern = Regex::new(pattern).unwrap();
        let found = pattern.captures_iter(&text);
        found.map(|it| it.get(1).unwrap().as_str()).collect()
    };
    assert_eq!(
        all(r"(?m)^(\(\w+ (signal|process-info).*)"),
        [
            "(allow signal (target same-sandbox))",
            "(deny process-info* process-info-pidinfo)",
            "(allow process-info* process-info-pidinfo (target self) (target same-sandbox))",
        ]
    );
    let sysctls = all(r#"sysctl-name[a-z-]* "(.*?)""#);
    assert!(sysctls.contains(&"hw."));
    assert!(!sysctls.iter().any(|it| "kern.procargs2".starts_with(it)));
}

#[test]
fn an_open_network_adds_hosts_and_the_resolver_but_no_other_socket() {
    let outbound = |layout: Layout| {
        let mut rules = rules(&layout);
        rules.retain(|rule| rule.contains("network-outbound") || rule.contains("network*"));
        rules
    };
    let loopback = r#"(allow network-outbound (remote ip "localhost:*"))"#;
    let hosts =
        r#"(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))"#;
    assert_eq!(outbound(Layout::default()), [loopback]);
    assert_eq!(outbound(open(Layout::default())), [loopback, hosts]);
}

#[test]
fn a_path_is_only_a_parameter_and_keeps_its_bytes() {
    let odd = Path::new(OsStr::from_bytes(b"/a_\"))(allow default)\n\\=\xff"));
    let arguments = Profile::new(&layout(odd)).arguments();
    let plain = Profile::new(&layout("/u".as_ref())).arguments();
    assert_eq!(arguments[..2], plain[..2]);
    let first = [b"-DP0=", odd.as_os_str().as_bytes(), b"/."].concat();
    assert_eq!(arguments[2].as_bytes(), first);
}

#[test]
fn java_is_led_to_loopback_and_tmpdir_and_keeps_the_users_options() {
    let mut command = Command::new("java");
    command.env("TMPDIR", "/a b").env(JAVA_OPTIONS, "-Xmx1g");
    assert_eq!(
        java_options(&command, &Layout::default()),
        r#"-Djava.net.preferIPv4Stack=true -Djava.io.tmpdir="/a b" -Xmx1g"#
    );
    command.env_remove(JAVA_OPTIONS);
    assert_eq!(
        java_options(&command, &open(Layout::default())),
        r#"-Djava.io.tmpdir="/a b""#
    );
}

#[test]
fn a_withheld_variable_is_not_read_back() {
    let mut command = Command::new("sh");
    assert!(variable(&command, "PATH").is_some());
    assert_eq!(variable(command.env_remove("PATH"), "PATH"), None);
}

#[test]
fn shims_replace_only_the_systems_programs() {
    let path = with_shims("/gnu:/usr/bin:/bin".as_ref(), "/shims".as_ref());
    assert_eq!(path.unwrap(), "/gnu:/shims:/usr/bin:/bin");
}

#[test]
fn mktemp_uses_tmpdir_unless_it_is_given_a_place() {
    let seatbelt = Seatbelt::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let temporary = folder.path().join("a b");
    fs::create_dir(&temporary).unwrap();
    for (arguments, start, is_folder) in [
        ("", "a b/tmp.", false),
        ("-d", "a b/tmp.", true),
        ("--quiet --directory", "a b/tmp.", true),
        ("-dt name", "a b/name.", true),
        ("-d here.XXXXXX", "here.", true),
    ] {
        let output = Command::new("/bin/sh")
            .arg(seatbelt.shims.path().join("mktemp"))
            .args(arguments.split_whitespace())
            .current_dir(&folder)
            .env("TMPDIR", &temporary)
            .output()
            .unwrap();
        let name = String::from_utf8(output.stdout).unwrap();
        let made = folder.path().join(name.trim());
        let name = made.strip_prefix(&folder).unwrap().to_str().unwrap();
        assert!(name.starts_with(start), "mktemp {arguments}: {name}");
        assert_eq!(made.metadata().unwrap().is_dir(), is_folder, "{name}");
    }
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "needs macOS")]
fn the_system_enforces_the_profile() {
    // A socket's path must be short, and the usual temporary folder's is long.
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let home = folder.path().canonicalize().unwrap();
    let files = ".history .cargo/config.toml .cargo/credentials.toml work/.git/hooks/hook \
                 work/app/keys/key";
    for file in files.split_whitespace().map(|file| home.join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "text").unwrap();
    }
    let _sockets = ["outside", "work/inside"].map(|it| UnixListener::bind(home.join(it)).unwrap());
    let python = |code: &str| format!("python3 -c 'from socket import *; {code}'");
    let connect = |path: &str| python(&format!(r#"socket(AF_UNIX).connect("{path}")"#));
    let serve = |family: &str, address: &str| {
        python(&format!(
            "s = socket({family}); s.bind({address}); s.listen(); \
             socket({family}).connect(s.getsockname()); s.accept()"
        ))
    };
    // 1 and 49 are CTL_KERN and KERN_PROCARGS2.
    let read_environment = |process: &str| {
        python(&format!(
            "import os; from ctypes import *; size = c_size_t(1 << 18); \
             name = (c_int * 3)(1, 49, {process}); into = create_string_buffer(size.value); \
             exit(CDLL(None).sysctl(name, 3, into, byref(size), None, c_size_t(0)))"
        ))
    };
    let cases = [
        ("echo > new && mv new newer && rm newer", true),
        ("echo > ../new", false),
        ("cat ../.cargo/config.toml", true),
        ("cat ../.cargo/credentials.toml", false),
        ("cat ../.history", false),
        ("ls -l app/keys/key", true),
        ("cat app/keys/key", false),
        ("echo > .git/hooks/hook", false),
        ("mv .git moved", false),
        ("mv app moved", false),
        ("mktemp && mktemp -dt name", true),
        ("cat <<END\ntext\nEND", true),
        ("zsh -fc 'cat <<< text'", true),
        ("sleep 9 & kill $!", true),
        ("kill -0 $PPID", false),
        (&read_environment("os.getpid()"), true),
        (&read_environment(&std::process::id().to_string()), false),
        (&connect("inside"), true),
        (&connect("../outside"), false),
        (&serve("AF_UNIX", r#""own""#), true),
        (&serve("AF_INET", r#"("localhost", 0)"#), true),
        (&python("import os; os.openpty()"), true),
    ];
    let seatbelt = Seatbelt::new().unwrap();
    let mut wrong = Vec::new();
    for (script, is_allowed) in cases {
        let work = home.join("work");
        let mut command = Command::new("/usr/bin/env");
        command.current_dir(&work).env("TMPDIR", &work);
        seatbelt.confine(&mut command, layout(&home)).unwrap();
        let output = command.args(["/bin/sh", "-c", script]).output().unwrap();
        if output.status.success() != is_allowed {
            wrong.push(format!("{script}: {output:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
