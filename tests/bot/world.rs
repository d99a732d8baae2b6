//! A repository on a mock forge, and the three CI jobs that an event starts there.

use std::{cell::Cell, path::Path, process::Command};

use crate::support::*;

pub const TOKEN: &str = "made-up-forge-token-4711";
pub const BOT: &str = "github-actions[bot]";
pub const ISSUE: u64 = 7;

pub struct World {
    /// A maintainer's checkout. The forge keeps its data in the folder `outside`.
    pub home: Project,
    pub is_gitlab: bool,
    forge: Listening,
    runs: Cell<u64>,
}

/// One event, whose jobs can be run any number of times.
pub struct CiRun<'a> {
    world: &'a World,
    id: u64,
    name: String,
    event: Value,
    /// What the jobs so far have uploaded.
    artifacts: Project,
}

pub fn user(login: &str) -> Value {
    let (id, kind) = match login {
        "maintainer" => (1, "User"),
        BOT => (3, "Bot"),
        _ => (2, "User"),
    };
    json!({"id": id, "login": login, "type": kind})
}

impl World {
    pub fn new() -> Self {
        let home = project();
        let state = json!({"comments": [], "pulls": [], "reviews": []});
        home.write("rows", numbered_rows(40))
            .write("../outside/state.json", state.to_string())
            .write("../outside/faults", "")
            .commit()
            .sh(
                "git config user.name Maintainer; git config user.email m@localhost
                git clone -q --bare . ../outside/r.git; git remote add origin ../outside/r.git",
            );
        let mut node = Command::new("node");
        node.arg(test_file("sdks/forge.mjs"))
            .arg(&home.outside)
            .arg(TOKEN);
        Self {
            forge: Listening::start(&mut node),
            home,
            is_gitlab: false,
            runs: Cell::new(100),
        }
    }

    pub fn state(&self) -> Value {
        assert_eq!(self.home.read("../outside/faults"), "");
        serde_json::from_str(&self.home.read("../outside/state.json")).unwrap()
    }

    pub fn set(&self, name: &str, value: Value) {
        let mut state = self.state();
        state[name] = value;
        self.home.write("../outside/state.json", state.to_string());
    }

    /// Adds an item to one of the forge's lists, and gives it an id.
    pub fn add(&self, list: &str, mut item: Value) -> Value {
        let mut items = self.state()[list].as_array().unwrap().clone();
        item["id"] = json!(1000 + items.len());
        items.push(item.clone());
        self.set(list, items.into());
        item
    }

    /// Runs a script in the forge's repository.
    pub fn git(&self, script: &str) -> String {
        self.home
            .sh(&format!("cd ../outside/r.git; {script}"))
            .trim()
            .into()
    }

    /// The bot's comment in a thread, of which there must be exactly one.
    #[track_caller]
    pub fn said(&self, thread: u64) -> String {
        let state = self.state();
        let comments = state["comments"].as_array().unwrap().iter();
        let own = Vec::from_iter(comments.filter(|it| it["user"] == BOT && it["thread"] == thread));
        assert_eq!(own.len(), 1, "{own:?}");
        own[0]["body"].as_str().unwrap().into()
    }

    /// The only pull request.
    #[track_caller]
    pub fn pull(&self) -> Value {
        let pulls = self.state()["pulls"].take();
        assert_eq!(pulls.as_array().unwrap().len(), 1, "{pulls}");
        pulls[0].clone()
    }

    pub fn event(&self, name: &str, mut event: Value) -> CiRun<'_> {
        if !self.is_gitlab {
            event["repository"] = json!({"id": 1, "default_branch": "main"});
            self.set("event", json!([name, event]));
        }
        CiRun {
            world: self,
            id: self.runs.replace(self.runs.get() + 1),
            name: name.into(),
            event,
            artifacts: project(),
        }
    }

    pub fn comment(&self, issue: &Value, login: &str, body: &str) -> CiRun<'_> {
        let id = self.add(
            "comments",
            json!({"thread": issue["number"], "user": login, "body": body}),
        )["id"]
            .take();
        let comment = json!({"id": id, "body": body, "user": user(login)});
        self.event(
            "issue_comment",
            json!({"action": "created", "issue": issue, "comment": comment, "sender": user(login)}),
        )
    }

    /// A pull request as an event holds it.
    pub fn payload_of(&self, pull: &Value) -> Value {
        let end = |branch: &Value, repository: u64| {
            let commit = self.git(&format!("git rev-parse '{}'", branch.as_str().unwrap()));
            json!({"ref": branch, "sha": commit, "repo": {"id": repository}})
        };
        json!({
            "number": pull["number"], "title": pull["title"], "body": pull["body"], "draft": pull["draft"],
            "state": "open", "node_id": "node", "html_url": "http://github.localhost/o/r/pull",
            "head": end(&pull["head"], if pull["fork"] == true { 2 } else { 1 }),
            "base": end(&pull["base"], 1),
        })
    }
}

impl CiRun<'_> {
    /// A job's own machine, with the artifacts so far in its output folder.
    fn machine(&self) -> Project {
        let machine = project();
        machine.write("../event.json", self.event.to_string());
        machine.sh(&format!(
            "cp -R {}/. ../outside",
            self.artifacts.outside.display()
        ));
        machine
    }

    fn step(&self, machine: &Project, name: &str) -> Command {
        let mut command = machine.agent(&["ci", name]);
        let (id, url) = (self.id.to_string(), &self.world.forge.url);
        let main = self.world.git("git rev-parse main");
        let variables = if self.world.is_gitlab {
            Vec::from([
                ("GITLAB_CI", "true"),
                ("TRIGGER_PAYLOAD", "../event.json"),
                ("CI_SERVER_URL", url),
                ("CI_PROJECT_ID", "1"),
                ("CI_PIPELINE_ID", &id),
                ("CI_JOB_ID", &id),
                ("CI_PIPELINE_URL", url),
                ("CI_COMMIT_REF_NAME", "main"),
                ("CI_COMMIT_SHA", &main),
                ("CI_PROJECT_DIR", machine.outside.to_str().unwrap()),
            ])
        } else {
            Vec::from([
                ("GITHUB_ACTIONS", "true"),
                ("GITHUB_EVENT_PATH", "../event.json"),
                ("GITHUB_EVENT_NAME", &self.name),
                ("GITHUB_SERVER_URL", "http://github.localhost"),
                ("GITHUB_REPOSITORY", "o/r"),
                ("GITHUB_RUN_ID", &id),
                ("GITHUB_SHA", &main),
            ])
        };
        command.env("GITHUB_OUTPUT", self.artifacts.base.join("outputs"));
        command
            .envs(variables)
            .env("COPPICE_OUTPUT", &machine.outside);
        command
    }

    fn step_with_token(&self, machine: &Project, name: &str) -> Ran {
        let programs = Path::new(&std::env::var("SDK_FOLDER").unwrap()).join("forges/bin");
        let mut command = self.step(machine, name);
        command.env(
            "PATH",
            format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()),
        );
        command.env(
            if self.world.is_gitlab {
                "GITLAB_TOKEN"
            } else {
                "GH_TOKEN"
            },
            TOKEN,
        );
        // Whatever these programs would send elsewhere ends at the mock too.
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &self.world.forge.url)));
        command.envs([
            ("GH_TELEMETRY", "0"),
            ("GLAB_SEND_TELEMETRY", "false"),
            ("GLAB_CHECK_UPDATE", "false"),
        ]);
        let ran = Ran::of(&mut command);
        self.world.state();
        ran
    }

    fn upload(&self, machine: &Project) {
        machine.sh(&format!(
            "rm -r {0}; cp -R ../outside {0}",
            self.artifacts.outside.display()
        ));
    }

    pub fn prepare(&self) -> Ran {
        let machine = self.machine();
        machine.sh("rm -rf ../outside/*");
        let ran = self.step_with_token(&machine, "prepare").exits(0);
        self.upload(&machine);
        ran
    }

    #[track_caller]
    pub fn is_declined(&self, why: &str) {
        self.prepare().says(why);
        assert!(!self.artifacts.has("../outside/request/request.json"));
    }

    /// The commit that the second job is told to install dependencies from.
    pub fn set_up_commit(&self) -> String {
        self.artifacts
            .sh("sed -n 's/^commit=//p' ../outputs")
            .trim()
            .into()
    }

    pub fn work_with(&self, server: &Server, flags: &str, variables: &[(&str, &str)]) -> Ran {
        let (machine, forge) = (self.machine(), self.world.home.outside.display());
        machine.sh(&format!(
            "git clone -q {forge}/r.git .; git checkout -q --detach"
        ));
        let arguments = format!(
            "--model scripted --base-url {} --window 128000 {flags}",
            server.url
        );
        let mut command = self.step(&machine, "run");
        let ran = Ran::of(
            command
                .env("COPPICE_ARGUMENTS", arguments)
                .envs(variables.iter().copied()),
        );
        self.upload(&machine);
        machine.sh(&format!(
            "rm -rf {forge}/{0}; cp -R ../outside {forge}/{0}",
            self.id
        ));
        ran
    }

    pub fn work(&self, server: &Server) -> Ran {
        self.work_with(server, "", &[])
    }

    pub fn publish(&self) -> Ran {
        let (machine, forge) = (self.machine(), self.world.home.outside.display());
        let url = &self.world.forge.url;
        machine.sh(&format!(
            "git clone -q --depth 1 file://{forge}/r.git .; git remote set-url origin {url}/r.git"
        ));
        self.step_with_token(&machine, "publish")
    }

    /// Runs the three jobs, of which the second must end with this code.
    #[track_caller]
    pub fn play(&self, answers: impl IntoIterator<Item = Answer>, exit: i32) -> Server {
        let server = Server::playing(answers);
        self.prepare();
        self.work(&server).exits(exit);
        self.publish().exits(0);
        server
    }
}
