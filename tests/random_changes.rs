//! Seeded sequences of changes to files, for undo and for merges.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
};

use coppice_workspace::tree::TreePath;

use crate::{
    attribution::with_user_at,
    side_by_side::{independent, is_merge, phase_of, serving},
    support::*,
};

/// Each is a word for the shell. Some exist at the start, as files, folders or links.
const PATHS: [&str; 14] = [
    "a",
    "twin",
    "link",
    "dir",
    "dir/b",
    "dir/deep",
    "dir/deep/c",
    "new",
    "new/d",
    "'./-odd * name'",
    r#""$(printf 'caf\351')""#,
    r#""$(printf 'caf\351')"/e"#,
    r"'back\xE9slash'",
    "secret.local",
];
const IGNORED: [&str; 3] = ["data", "data/f", "data/g"];

const START: &str = r#"mkdir -p dir/deep data; chmod 750 dir/deep; n=0
for f in a dir/b dir/deep/c './-odd * name' "$(printf 'caf\351')" secret.local data/f; do
    n=$((n + 1)); seq -f "start $n line %g" 9 > "$f"
done
ln a twin; ln -s dir link; chmod 600 dir/b; seq 40 > shared"#;

/// What each path holds: its type and mode, and its content or target.
type State = BTreeMap<String, (u32, Vec<u8>)>;

fn state_of(root: &Path) -> State {
    let mut state = State::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, file) = (entry.path(), entry.metadata().unwrap());
            let content = match file.file_type() {
                _ if entry.file_name() == ".git" => continue,
                kind if kind.is_dir() => {
                    folders.push(path.clone());
                    Vec::new()
                }
                kind if kind.is_symlink() => {
                    TreePath::new(path.read_link().unwrap()).as_bytes().into()
                }
                _ => fs::read(&path).unwrap(),
            };
            let name = TreePath::new(path.strip_prefix(root).unwrap());
            state.insert(name.to_string(), (file.mode(), content));
        }
    }
    state
}

fn differences(one: &State, other: &State) -> BTreeSet<String> {
    let paths = one.keys().chain(other.keys());
    paths
        .filter(|path| one.get(*path) != other.get(*path))
        .cloned()
        .collect()
}

/// The lines of all the files that start with these words.
fn lines(state: &State, start: &str) -> BTreeSet<String> {
    let texts = state
        .values()
        .map(|(_, content)| String::from_utf8_lossy(content));
    let all = texts.flat_map(|text| Vec::from_iter(text.lines().map(str::to_owned)));
    all.filter(|line| line.starts_with(start)).collect()
}

/// A script of a few changes, any of which may fail. What it writes starts with `mark`.
fn changes(random: &mut fastrand::Rng, paths: &[&str], mark: &str) -> String {
    let change = |_| {
        let [one, other] = [(); 2].map(|()| paths[random.usize(..paths.len())]);
        let line = format!("{mark} {}", random.u32(..));
        match random.usize(..13) {
            0 | 1 => format!("echo {line} >> {one}"),
            2 => format!("echo {line} > {one}"),
            3 => format!("rm -rf {one}"),
            4..=6 => format!("mv -f {one} {other}"),
            7 => format!("cp -R {one} {other}"),
            8 => format!("mkdir -p {one}"),
            9 => format!("chmod {} {one}", ["700", "755", "711"][random.usize(..3)]),
            10 => format!("ln -f {one} {other}"),
            11 => format!("ln -sfn {one} {other}"),
            _ => format!("sed -i '2s/.*/{line}/' {one}"),
        }
    };
    let script = Vec::from_iter((0..3).map(change)).join("; ");
    format!("{{ {script}; }} 2>/dev/null; true")
}

fn start() -> Project {
    let project = project();
    project.write(".gitignore", "/data/\n*.local\n").sh(START);
    project
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn undo_and_redo(sandbox: &str) {
    let mut exact = 0;
    for seed in seeds(20) {
        let mut random = fastrand::Rng::with_seed(seed);
        let paths = [&PATHS[..], &IGNORED[..random.usize(..2) * 3]].concat();
        let mut scripts = Vec::from_iter((0..3).map(|_| changes(&mut random, &paths, "run")));
        scripts[random.usize(..3)] += "; sed -i 's/^2$/two/' shared";
        let project = start();
        let mut before = state_of(&project.commit().root);

        let user = "echo saved >> shared; echo note > mine";
        let calls = scripts.iter().map(|script| shell(script)).collect();
        with_user_at(
            &project,
            &["--sandbox", sandbox],
            calls,
            random.usize(..4),
            user,
        );
        let after = state_of(&project.root);
        before.get_mut("shared").unwrap().1.extend(b"saved\n");
        before.insert("mine".into(), after["mine"].clone());

        let said = project.run(&["undo"]).out;
        let undone = state_of(&project.root);
        let about = format!("seed {seed}: {scripts:#?}\n{said}");
        let left = said
            .lines()
            .skip(1)
            .filter(|line| !line.starts_with("Restored") && !line.starts_with("If you saved"));
        let named =
            Vec::from_iter(left.flat_map(|line| line.split_once("): ").unwrap().1.split(", ")));
        let differing = differences(&before, &undone);
        for path in differing.iter().map(Path::new) {
            let is_named = named
                .iter()
                .map(Path::new)
                .any(|it| path.starts_with(it) || it.starts_with(path));
            assert!(is_named, "{path:?} is neither restored nor named. {about}");
        }
        let surviving = lines(&after, "start");
        assert!(
            surviving.is_subset(&lines(&undone, "start")),
            "a last copy is gone. {about}"
        );
        exact += usize::from(differing.is_empty());

        project.run(&["redo"]).exits(0);
        let differing = differences(&after, &state_of(&project.root));
        assert!(
            differing.is_empty(),
            "redo differs in {differing:?}. {about}"
        );
    }
    assert!(2 * exact > seeds(20).count(), "only {exact} were exact");
}

#[test]
fn undo_and_redo_give_the_exact_tree_or_name_the_rest_in_the_sandbox() {
    undo_and_redo("workspace");
}

#[test]
fn undo_and_redo_give_the_exact_tree_or_name_the_rest_without_a_sandbox() {
    undo_and_redo("off");
}

#[test]
fn a_merge_keeps_the_work_of_both_phases_and_ends_well_only_without_conflicts() {
    let mut endings = BTreeSet::new();
    for seed in seeds(14) {
        let mut random = fastrand::Rng::with_seed(seed);
        let paths = &PATHS[..PATHS.len() - 1];
        let scripts = ["one", "two"].map(|mark| changes(&mut random, paths, mark));
        let start = || {
            let project = start();
            // A worktree has neither ignored files nor hard links.
            project.sh("rm -r data secret.local twin; cp -p a twin; echo twin >> twin");
            project.write("plan.md", independent(&["", ""])).commit();
            project
        };
        let base = state_of(&start().root);
        let alone = scripts.clone().map(|script| {
            let project = start();
            project.sh(&format!("set +e; {script}"));
            state_of(&project.root)
        });

        let project = start();
        let played = scripts.clone();
        let server = serving(move |request| match phase_of(request) {
            _ if is_merge(request) => "true".into(),
            phase => played[phase - 1].clone(),
        });
        let ran = project.run_on(&server, &["exec", "plan.md", "--jobs", "2"]);
        let merged = state_of(&project.root);
        let about = format!("seed {seed}: {scripts:#?}\n{}{}", ran.out, ran.err);
        for (mark, state) in ["one", "two"].into_iter().zip(&alone) {
            assert!(
                lines(state, mark).is_subset(&lines(&merged, mark)),
                "{mark} is lost. {about}"
            );
        }
        let is_open = |path: &String| path.contains(".theirs") || path.ends_with(".conflict");
        let has_conflict = merged.keys().any(is_open) || !lines(&merged, "<<<<<<<").is_empty();
        assert_eq!(ran.code, i32::from(has_conflict), "{about}");
        endings.insert(ran.code);

        let [first, second] = alone.each_ref().map(|state| differences(&base, state));
        let overlap = |one: &String| {
            second
                .iter()
                .map(Path::new)
                .any(|it| it.starts_with(one) || Path::new(one).starts_with(it))
        };
        if !first.iter().any(overlap) {
            for (path, state) in first
                .iter()
                .map(|it| (it, &alone[0]))
                .chain(second.iter().map(|it| (it, &alone[1])))
            {
                assert_eq!(merged.get(path), state.get(path), "{path}. {about}");
            }
            assert_eq!(differences(&base, &merged), &first | &second, "{about}");
        }
    }
    assert_eq!(endings, [0, 1].into());
}
