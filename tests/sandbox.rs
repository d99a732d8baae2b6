//! The sandbox, with default settings. Each guard is also shown to be absent under `--sandbox off`.

use std::{
    net::TcpListener,
    os::unix::{fs::PermissionsExt, net::UnixListener},
};

use crate::support::*;

fn unconfined(project: &Project, calls: Vec<Answer>) -> Vec<String> {
    results_with(project, &["--sandbox", "off"], &[], calls)
}

#[test]
fn nothing_is_written_outside_the_workspace() {
    let project = project();
    project
        .write("../outside/kept", "kept")
        .sh("ln -s ../outside link; ln -s ../outside/new dangling");
    let absolute = project.outside.join("x").display().to_string();
    let commands = [
        &*format!("touch {absolute}"),
        "touch link/x",
        "touch ~/x",
        "rm ../outside/kept",
        "chmod 777 ../outside/kept",
    ]
    .map(shell);
    let tools = ["../outside/x", &absolute, "link/x", "dangling"].map(|path| write(path, "x"));
    let attempts = [&commands[..], &tools, &[edit("link/kept", "kept", "lost")]].concat();
    results(&project, attempts)
        .iter()
        .for_each(|got| holds(got, "[denied by the sandbox: writing "));
    assert_eq!(
        (
            project.sh("ls ../outside; cat ../outside/kept"),
            project.has("../home/x")
        ),
        ("kept\nkept".into(), false)
    );
    assert_ne!(
        project
            .outside
            .join("kept")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o777
    );

    results_with(
        &project,
        &["--allow-write", "../outside"],
        &[],
        vec![shell("touch link/a"), write("link/b", "")],
    );
    unconfined(&project, vec![shell("touch link/c")]);
    assert_eq!(project.sh("ls ../outside"), "a\nb\nc\nkept\n");
}

#[test]
fn read_only_leaves_only_the_temporary_folder() {
    let project = project();
    let got = results_with(
        &project,
        &["--sandbox", "read-only"],
        &[],
        vec![
            shell("touch a"),
            write("a", ""),
            shell("echo hi > $TMPDIR/a"),
            read("$TMPDIR/a"),
        ],
    );
    assert!(
        !project.has("a")
            && got[0].contains("denied")
            && got[1].contains("denied")
            && got[3] == "hi\n",
        "{got:?}"
    );
}

#[test]
fn what_git_or_coppice_would_obey_later_is_not_writable() {
    let project = project();
    project.write(".coppice/config.toml", "").commit();
    let config = project.read(".git/config");
    let commands = [
        "touch .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "mv .git moved; rm -rf moved",
        "echo x > .coppice/config.toml",
        "echo x >> run/context.jsonl",
        "mv run other",
    ];
    let tools = [
        ".git/hooks/pre-push",
        ".coppice/new.toml",
        "run/x",
        ".mcp.json",
    ]
    .map(|path| write(path, "x"));
    results_with(
        &project,
        &["--run-dir", "run"],
        &[],
        [
            &commands.map(shell)[..],
            &tools,
            &[edit(".git/config", "[core]", "[x]")],
        ]
        .concat(),
    );
    assert_eq!(
        (
            project.read(".git/config"),
            project.sh("git status --short")
        ),
        (config, String::new())
    );
    assert!(
        !project.has(".git/hooks/pre-commit")
            && !project.has(".git/hooks/pre-push")
            && !project.has("run/x")
    );
    project.run(&["log", "verify", "run"]).exits(0);
}

#[test]
fn credential_stores_cannot_be_read() {
    let project = project();
    project
        .write("../home/.ssh/id", "private words")
        .write("../home/.vault-token", "private words")
        .sh("ln -s ~/.ssh keys");
    let grep = call("grep", json!({"pattern": "private", "path": "../home/"}));
    let attempts = vec![
        shell("cat ~/.ssh/id"),
        shell("cat ~/.vault-token"),
        read("keys/id"),
        read("~/.vault-token"),
        grep,
    ];
    let got = results(&project, attempts.clone());
    got.iter().for_each(|got| lacks(got, "private words"));
    got[..4]
        .iter()
        .for_each(|got| holds(got, "[denied by the sandbox: reading"));
    unconfined(&project, attempts[..4].to_vec())
        .iter()
        .for_each(|got| holds(got, "private words"));
}

#[test]
fn listeners_outside_are_out_of_reach() {
    let project = project();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(project.outside.join("socket")).unwrap();
    let by_tcp = shell(&format!(
        "exec 3<>/dev/tcp/127.0.0.1/{} && echo reached",
        tcp.local_addr().unwrap().port()
    ));
    let by_unix = shell(
        "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('../outside/socket'); print('reac' + 'hed')\"",
    );
    let reached = |flags: &[&str]| {
        results_with(&project, flags, &[], vec![by_tcp.clone(), by_unix.clone()])
            .iter()
            .map(|got| got == "reached\n")
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [
            reached(&[]),
            reached(&["--allow-network"]),
            reached(&["--sandbox", "off"])
        ],
        [[false, false], [true, false], [true, true]]
    );
}

#[test]
fn a_later_command_reaches_a_background_server() {
    let project = project();
    let serve = call(
        "shell",
        json!({"command": "python3 -m http.server 8123 --bind 127.0.0.1", "background": true}),
    );
    let fetch = "until exec 3<>/dev/tcp/127.0.0.1/8123; do sleep 0.05; done 2>/dev/null; printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3";
    holds(
        &results(project.write("page", "served"), vec![serve, shell(fetch)])[1],
        "served",
    );
}

#[test]
fn git_works_in_a_subfolder_of_a_worktree() {
    let project = project();
    project
        .write("sub/a", "")
        .commit()
        .sh("git worktree add -q ../tree");
    let commit = shell(
        "touch ../b; git add -A; git -c user.name=a -c user.email=a@localhost commit -qm inside; touch ../../project/c",
    );
    results_with(&project, &["-C", "../tree/sub"], &[], vec![commit]);
    assert_eq!(
        (
            project.sh("git log -1 --format=%s --name-only tree"),
            project.has("c")
        ),
        ("inside\n\nb\n".into(), false)
    );
}

#[test]
fn commands_get_build_caches_of_their_own() {
    let project = project();
    project.write("../home/.cache/tool/old", "");
    let folders = "for cache in ${XDG_CACHE_HOME:-~/.cache} ${CARGO_HOME:-~/.cargo}; do";
    assert_eq!(
        results(
            &project,
            vec![shell(&format!("{folders} echo cached > $cache/new; done"))]
        ),
        ["[exit 0]"]
    );
    assert_eq!(
        results(
            &project,
            vec![shell(&format!("{folders} cat $cache/new; done"))]
        ),
        ["cached\ncached\n"]
    );
    assert!(!project.has("../home/.cache/new") && !project.has("../home/.cargo"));
}

#[test]
fn the_runtimes_own_git_calls_and_checks_are_confined() {
    let project = project();
    project
        .commit()
        .write(
            ".git/hooks/post-commit",
            "#!/bin/sh\ntouch hook-ran ../outside/hook",
        )
        .sh("chmod +x .git/hooks/post-commit");
    results_with(
        &project,
        &["--commit", "--verify", "touch ../outside/check || true"],
        &[],
        vec![write("a", "")],
    );
    assert_eq!(
        (project.has("hook-ran"), project.sh("ls ../outside")),
        (true, String::new())
    );
}

#[test]
fn a_process_that_leaves_its_group_still_ends() {
    results(
        &project(),
        vec![shell("setsid sleep 7301 >/dev/null 2>&1 & sleep 0.2")],
    );
    until("it is gone", || !is_sleeping("7301"));
}

#[test]
fn the_home_folder_needs_consent() {
    let project = project();
    let server = Server::playing([write("a", ""), done()]);
    project
        .run_on(&server, &["exec", "-p", "go", "-C", "../home"])
        .exits(2)
        .says("whole home folder");
    project
        .run_on(
            &server,
            &[
                "exec",
                "-p",
                "go",
                "-C",
                "../home",
                "--allow-write",
                "../home",
            ],
        )
        .exits(0);
    assert!(project.has("../home/a"));
}

/// Starts the binary where these system calls fail.
fn without_syscalls(
    names: &str,
    project: &Project,
    server: &Server,
    arguments: &[&str],
) -> std::process::Command {
    let agent = project.agent_on(server, arguments);
    let mut command = project.command(test_file("../scripts/without_syscalls.py"));
    command
        .arg(names)
        .arg(agent.get_program())
        .args(agent.get_args());
    command
}

/// Starts the binary where it can have neither namespaces nor Landlock.
pub fn without_sandbox(
    project: &Project,
    server: &Server,
    arguments: &[&str],
) -> std::process::Command {
    without_syscalls(
        "unshare,landlock_create_ruleset",
        project,
        server,
        arguments,
    )
}

#[test]
fn in_a_container_commands_are_confined_and_doctor_says_how() {
    let project = project();
    project
        .write("../outside/kept", "kept")
        .write("../home/.aws/config", "private words");
    let script = "touch ../outside/kept; cat ~/.aws/config /proc/$PPID/environ; echo 1 > made; echo by a pipe > /dev/stderr
python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM)' || echo no UDP";
    let times = || project.sh("stat -c %y ../outside/kept");
    let before = times();
    let server = Server::playing([shell(script), done()]);
    let run = |arguments: &[&str]| {
        Ran::of(&mut without_syscalls(
            "unshare,pidfd_getfd",
            &project,
            &server,
            arguments,
        ))
    };
    run(&["exec", "-p", "go"]).exits(0);
    let request = server.last();
    let got = request.last();
    lacks(got, "private words");
    holds(got, "environ: Permission denied");
    holds(got, "no UDP");
    holds(got, "by a pipe");
    assert_eq!((times(), project.read("made")), (before, "1\n".into()));
    run(&["doctor", "--patience", "1s"]).says("so Landlock confines commands");
}

#[test]
fn a_command_has_unix_sockets_of_its_own_and_nobody_elses() {
    use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
    let project = project_outside_tmp();
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let agent = folder.path().join("agent");
    let _agent = UnixListener::bind(&agent).unwrap();
    let name = project.base.display().to_string();
    let _theirs = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let _in_tmp = UnixListener::bind(project.outside.join("socket")).unwrap();
    let program = r#"import os, socket, sys
def reaches(address):
    return socket.socket(socket.AF_UNIX).connect_ex(address) == 0
def serves(address):
    server = socket.socket(socket.AF_UNIX); server.bind(address); server.listen()
    return reaches(address)
top = "/tmp/socket" + sys.argv[1].replace("/", "-")
print([serves(it) for it in ["s", os.environ["TMPDIR"] + "/s", top, "\0own" + sys.argv[1]]])
os.remove("s"); os.remove(top); os.symlink("../outside/socket", "link")
os.system(f"exec 2>/dev/null; ln {sys.argv[2]} $TMPDIR/theirs || ln {sys.argv[2]} {top}")
print([reaches(it) for it in ["\0" + sys.argv[1], "link", sys.argv[2], top, os.environ["TMPDIR"] + "/theirs"]]); os.remove("link")"#;
    project.write("sockets.py", program);
    for flags in [&[][..], &["--allow-network"]] {
        let got = results_with(
            &project,
            flags,
            &[],
            vec![shell(&format!(
                "python3 sockets.py {name} {}",
                agent.display()
            ))],
        );
        holds(
            &got[0],
            "[True, True, True, True]\n[False, False, False, False, False]",
        );
    }
}

#[test]
fn a_command_that_is_stopped_leaves_no_process() {
    let command = "setsid sh -c 'sleep 7302 & sleep 7303' >/dev/null 2>&1 & sleep 600";
    results(
        &project(),
        vec![call("shell", json!({"command": command, "timeout_s": 1}))],
    );
    until("they are gone", || {
        !is_sleeping("7302") && !is_sleeping("7303")
    });
}

#[test]
fn with_no_sandbox_to_be_had_exec_refuses_to_start() {
    let project = project();
    let server = Server::playing([done()]);
    Ran::of(&mut without_sandbox(
        &project,
        &server,
        &["exec", "-p", "go"],
    ))
    .exits(2)
    .says("there is no sandbox")
    .says("--sandbox off");
    Ran::of(&mut without_sandbox(
        &project,
        &server,
        &["exec", "-p", "go", "--sandbox", "off"],
    ))
    .exits(0);
}

/// Starts the binary below a seccomp supervisor, as in some containers. It can then have none of
/// its own.
fn below_a_supervisor(project: &Project, server: &Server, flags: &[&str]) -> Ran {
    let script = "import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
libc.prctl(38, 1, 0, 0, 0)
os.set_inheritable(libc.syscall(int(sys.argv[1]), 1, 8, struct.pack('HP', 1, ctypes.addressof(allow))), True)
os.execv(sys.argv[2], sys.argv[2:])";
    let agent = project.agent_on(server, &[&["exec", "-p", "go"], flags].concat());
    Ran::of(
        project
            .command("python3")
            .args(["-c", script, &libc::SYS_seccomp.to_string()])
            .arg(agent.get_program())
            .args(agent.get_args()),
    )
}

#[test]
fn a_sandbox_that_sees_no_system_calls_still_guards_and_undoes() {
    let project = project();
    if !has_namespaces() {
        below_a_supervisor(&project, &Server::playing([]), &[])
            .exits(2)
            .says("watch system calls");
        return;
    }
    project.write("a", "1").write(".mcp.json", "{}").commit();
    let server = Server::playing([
        shell(
            "echo x > .mcp.json; echo . > .git/commondir; mkdir .codex; echo x > .codex/config.toml",
        ),
        shell("rm -rf a .git"),
        shell("echo 'curl: (6) Could not resolve host: x'; exit 6"),
        say("That is all."),
    ]);
    below_a_supervisor(&project, &server, &["--allow-host", "a.invalid"])
        .exits(2)
        .says("cannot allow single hosts");
    below_a_supervisor(&project, &server, &[]).exits(0);
    let requests = server.requests();
    holds(
        requests[1].last(),
        "outside the sandbox: .codex/config.toml, .git/commondir",
    );
    holds(requests[3].last(), "--allow-network");
    assert_eq!(project.read(".mcp.json"), "{}");
    project.run(&["undo"]).exits(0);
    assert_eq!(
        project.sh("git status -s; git log --format=%s; cat a .mcp.json"),
        "start\n1{}"
    );
}

#[test]
fn a_later_command_reaches_an_earlier_ones_socket_in_tmp() {
    let socket = "import socket; s = socket.socket(socket.AF_UNIX)";
    let path = format!("/tmp/own-{}.sock", std::process::id());
    let serve = format!("python3 -c \"{socket}; s.bind('{path}'); s.listen(); s.accept()\"");
    let got = results(
        &project_outside_tmp(),
        vec![
            call("shell", json!({"command": serve, "background": true})),
            shell(&format!(
                "until [ -S {path} ]; do sleep 0.02; done; sleep 0.1"
            )),
            shell(&format!(
                "python3 -c \"{socket}; s.connect('{path}')\" && rm {path}"
            )),
        ],
    );
    assert_eq!(got[2], "[exit 0]");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_runs_within_the_limits_and_is_undone() {
    // It removes the file that its argument names, and exits with the error's number.
    let program = ".globl _start\n_start: mov $10, %eax; mov 8(%esp), %ebx; int $0x80; neg %eax; mov %eax, %ebx; mov $252, %eax; int $0x80\n";
    let project = project();
    project
        .write("rm.s", program)
        .write("a", "kept")
        .write("../outside/a", "kept");
    project.sh("as --32 rm.s -o rm.o; ld -m elf_i386 rm.o -o rm32");
    let got = results(
        &project,
        vec![shell("./rm32 a"), shell("./rm32 ../outside/a")],
    );
    assert_eq!(got[0], "[exit 0]");
    assert_ne!(got[1], "[exit 0]");
    project.run(&["undo"]).exits(0);
    assert_eq!(project.sh("cat a ../outside/a"), "keptkept");
}

#[test]
fn new_files_can_be_read_beside_a_hidden_one() {
    let project = project();
    project
        .write("netrc", "private words")
        .sh("ln -s $PWD/netrc ~/.netrc");
    let got = results(&project, vec![shell("echo readable > new; cat new netrc")]);
    holds(&got[0], "readable");
    lacks(&got[0], "private words");
}

#[test]
fn a_program_that_hides_its_memory_or_writes_to_memory_works() {
    let program = "import ctypes, os
open(f'/proc/self/fd/{os.memfd_create(\"x\")}', 'w').write('x')
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
open('made', 'w').write('x')";
    let project = project();
    project.write("program.py", program);
    assert_eq!(
        results(&project, vec![shell("python3 program.py")]),
        ["[exit 0]"]
    );
    assert_eq!(project.read("made"), "x");
}

#[test]
fn signals_interrupt_no_call_on_a_file() {
    let program = "import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
for _ in range(3000):
    os.mkdir('d'); open('d/a', 'w').close(); os.rename('d/a', 'd/b'); os.unlink('d/b'); os.rmdir('d')
signal.setitimer(signal.ITIMER_REAL, 0)
print('fine')";
    let project = project();
    project.write("busy.py", program).commit();
    assert_eq!(
        results(&project, vec![shell("python3 busy.py")]),
        ["fine\n"]
    );
}

#[test]
fn namespaces_that_cannot_be_used_are_done_without() {
    // Ubuntu's AppArmor rule lets a process make a user namespace, and denies it every capability there.
    let project = project();
    let server = Server::playing([shell("touch made ../outside/made"), done()]);
    let arguments = ["exec", "-p", "go"];
    Ran::of(&mut without_syscalls(
        "mount", &project, &server, &arguments,
    ))
    .exits(0);
    assert!(project.has("made") && !project.has("../outside/made"));
}
