//! What commands can reach, and how a refusal is named. Every server is the test's own.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use coppice_testkit::Terminal;

use crate::support::*;

/// Answers each connection with `hello`, and returns its port.
fn greeter(address: &str) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.write_all(b"hello\n").ok();
        }
    });
    port
}

/// It says nothing of a failure.
fn connect(host: &str, port: u16) -> Answer {
    shell(&format!(
        "python3 -c \"import socket; print(socket.create_connection(('{host}', {port}), 20).makefile().readline(), end='')\" 2>/dev/null"
    ))
}

#[test]
fn a_refused_connection_is_named_whatever_the_program_prints() {
    let port = greeter("127.0.0.1");
    let piped = shell("(exec 3<>/dev/tcp/other.invalid/443) 2>/dev/null | tail -1");
    let calls = vec![
        connect("packages.invalid", 443),
        piped,
        connect("127.0.0.1", port),
    ];
    let got = results(&project(), calls);
    holds(
        &got[0],
        "network access to packages.invalid. The user can allow it with --allow-host packages.invalid",
    );
    holds(
        &got[1],
        "[denied by the sandbox: network access to other.invalid.",
    );
    holds(
        &got[2],
        &format!("service on port {port}. The user can allow it with --allow-port {port}"),
    );
}

#[test]
fn only_a_real_refusal_blocks_a_task() {
    let ending = |command: &str| {
        let server = Server::playing([shell(command), say("That is all.")]);
        let code = project()
            .agent_on(&server, &["exec", "-p", "go"])
            .output()
            .unwrap()
            .status
            .code();
        (code.unwrap(), server.last().has("denied by the sandbox"))
    };
    let quoted = "echo 'curl: (6) Could not resolve host: x'; echo 'touch: /etc/x: Read-only file system'; exit 6";
    assert_eq!(ending(quoted).0, 0);
    assert_eq!(ending("exec 3<>/dev/tcp/127.0.0.1/9"), (0, false));
    assert_eq!(ending("getent hosts updates.invalid; true"), (0, true));
    assert_eq!(ending("exec 3<>/dev/tcp/needed.invalid/80"), (3, true));
    // A refused write is only guessed from the output.
    assert_eq!(ending("touch ../outside/x"), (0, true));
}

#[test]
fn one_port_or_host_can_be_allowed_without_the_others() {
    let [first, second] = [(); 2].map(|()| greeter("127.0.0.1"));
    let third = greeter("127.0.0.7");
    let reached = |flags: &[&str]| {
        let calls = vec![
            connect("localhost", first),
            connect("127.0.0.1", second),
            connect("127.0.0.7", third),
        ];
        let got = results_with(&project(), flags, &[], calls);
        got.iter().map(|got| got == "hello\n").collect::<Vec<_>>()
    };
    assert_eq!(
        reached(&["--allow-port", &first.to_string()]),
        [true, false, false]
    );
    assert_eq!(
        reached(&["--allow-host", "127.0.0.7"]),
        [false, false, true]
    );
    assert_eq!(
        reached(&["--allow-host", &format!("localhost:{second}")]),
        [false, true, false]
    );
    project()
        .run(&["exec", "-p", "go", "--allow-host", "https://a.invalid/"])
        .exits(2)
        .says("is not a host");
}

#[test]
fn an_allowed_name_is_reached_through_the_users_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let (sender, asked) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in proxy.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            sender.send(request[0].clone()).unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nhello\n").unwrap();
        }
    });
    let calls = vec![
        connect("files.packages.invalid", 443),
        connect("files.packages.invalid", 22),
        connect("packages.invalid", 443),
        shell("echo \"[$HTTPS_PROXY]\""),
    ];
    let flags = ["--allow-host", "*.packages.invalid:443"];
    let variables = [("HTTPS_PROXY", &*address), ("NO_PROXY", "127.0.0.1")];
    let got = results_with(&project(), &flags, &variables, calls);
    assert_eq!([&got[0], &got[3]], ["hello\n", "[]\n"]);
    holds(&got[1], "network access to files.packages.invalid:22");
    holds(&got[2], "network access to packages.invalid");
    assert_eq!(
        Vec::from_iter(asked.try_iter()),
        ["CONNECT files.packages.invalid:443 HTTP/1.1"]
    );
}

#[test]
fn the_user_reaches_a_server_that_the_model_starts() {
    let project = project();
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let root = project.write("page", "served").root.clone();
    let user = std::thread::spawn(move || {
        let mut page = String::new();
        until("the page is served", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok_and(|mut stream| {
                stream.write_all(b"GET /page HTTP/1.0\r\n\r\n").ok();
                stream
                    .read_to_string(&mut page)
                    .is_ok_and(|length| length > 0)
            })
        });
        std::fs::write(root.join("seen"), "").unwrap();
        page
    });
    let serve = format!("python3 -m http.server {port} --bind 127.0.0.1");
    let got = results(
        &project,
        vec![
            call("shell", json!({"command": serve, "background": true})),
            shell("until [ -e seen ]; do sleep 0.02; done"),
            call("shell", json!({"job": 1})),
        ],
    );
    holds(&user.join().unwrap(), "served");
    holds(
        &got.concat(),
        &format!("[the user can reach this server at localhost:{port}]"),
    );
}

#[test]
fn the_repl_offers_the_port_for_good_or_the_whole_network_once() {
    let [first, second] = [(); 2].map(|()| greeter("127.0.0.1"));
    let server = Server::playing([
        connect("127.0.0.1", first),
        connect("localhost", first),
        connect("127.0.0.1", second),
        say("All three answered."),
    ]);
    let project = project();
    let mut terminal = Terminal::start(project.agent_on(&server, &[]));
    terminal.prompt();
    terminal
        .enter("go")
        .shows(&format!("service on port {first}"));
    terminal
        .press("a\r")
        .shows(&format!("service on port {second}"));
    terminal.press("w\r").shows("All three answered.");
    assert!(
        server.requests()[1..]
            .iter()
            .all(|request| request.last().ends_with("hello\n"))
    );
}
