//! Contents that git's packs hold already, and that a first snapshot therefore does not copy.
//!
//! The packs are cloned or hard-linked into a bare repository in the store, so the contents outlast
//! `git gc` and `rm -rf .git`. A list there gives git's id of each content.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write as _,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    process::Child,
    sync::Mutex,
};

use coppice_sandbox::lock;
use sha1::{Digest as _, Sha1};

use super::objects::damaged;
use crate::{
    fingerprint::{Digest, Stamp, stamp},
    git::GitCommand,
};

const LIST_FILE: &str = "borrowed-contents";
/// Its presence says that a pack has proved unreadable, so that nothing more may rely on any.
const DAMAGED_FILE: &str = "damaged";
/// A smaller repository is quicker to copy.
const FEWEST_FILES: usize = 1_000;

pub struct Packs {
    repository: PathBuf,
    /// The list as it was last read.
    known: Mutex<(Option<Stamp>, HashMap<Digest, String>)>,
    /// A running `git cat-file`, since one command may change thousands of files.
    reader: Mutex<Option<Child>>,
}

/// Finds the contents of one snapshot that the packs hold.
pub struct PackLookup<'a> {
    packs: &'a Packs,
    /// The ids in the workspace's index that the packs hold.
    packed: HashSet<String>,
    list: Mutex<String>,
}

impl Packs {
    pub fn new(store: &Path) -> Self {
        Self {
            repository: store.join("borrowed"),
            known: Mutex::default(),
            reader: Mutex::default(),
        }
    }

    /// Git's id of a content, if the list has it. Other processes may have changed the list.
    fn id_of(&self, digest: Digest) -> Option<String> {
        let path = self.repository.join(LIST_FILE);
        let now = Some(stamp(&path.metadata().ok()?));
        let mut known = lock(&self.known);
        if known.0 != now {
            let entry = |line: &str| {
                let (digest, id) = line.strip_suffix('.')?.split_once(' ')?;
                Some((digest.to_owned().try_into().ok()?, id.into()))
            };
            let list = fs::read_to_string(&path).ok()?;
            *known = (now, list.lines().filter_map(entry).collect());
        }
        known.1.get(&digest).cloned()
    }

    /// Whether a new snapshot may leave a content to the packs.
    pub fn hold(&self, digest: Digest) -> bool {
        self.id_of(digest).is_some() && !self.are_damaged()
    }

    pub fn are_damaged(&self) -> bool {
        self.repository.join(DAMAGED_FILE).exists()
    }

    /// Notes it if a pack has been overwritten in place, which a hard link does not prevent. A pack
    /// ends with the checksum that it is named after.
    pub fn check(&self) -> io::Result<()> {
        let is_whole = |path: &Path| {
            let mut pack = File::open(path).ok()?;
            let mut checksum = [0; 20];
            pack.seek(SeekFrom::End(-20))
                .and_then(|_| pack.read_exact(&mut checksum))
                .ok()?;
            let name = in_hex(&checksum);
            path.to_string_lossy().contains(&name).then_some(())
        };
        let packs = fs::read_dir(self.repository.join("objects/pack"))
            .into_iter()
            .flatten();
        let mut packs = packs.flatten().map(|it| it.path());
        if packs.any(|path| path.extension() == Some("pack".as_ref()) && is_whole(&path).is_none())
        {
            fs::write(self.repository.join(DAMAGED_FILE), "")?;
        }
        Ok(())
    }

    /// Reads a content, if the list has it.
    pub fn read(&self, digest: Digest) -> Option<io::Result<Vec<u8>>> {
        let id = self.id_of(digest)?;
        let mut reader = lock(&self.reader);
        let batch = ["cat-file", "--batch=%(objectsize)"];
        let git = match &mut *reader {
            Some(git) => git,
            None => match GitCommand::new(batch).spawn_in(&self.repository) {
                Ok(git) => reader.insert(git),
                Err(error) => return Some(Err(error)),
            },
        };
        let content = ask(git, &id).ok().filter(|it| Digest::of(it) == digest);
        Some(content.ok_or_else(|| {
            stop(reader.take());
            let noted = fs::write(self.repository.join(DAMAGED_FILE), "");
            let error = damaged(&self.repository, "one of git's packs has changed");
            noted.err().unwrap_or(error)
        }))
    }

    /// Links the packs of the repository at `root`, unless it is small or on another file system.
    pub fn link_from(&self, root: &Path) -> Option<PackLookup<'_>> {
        let git = root.join(".git");
        let index = GitCommand::new(["ls-files", "--stage"])
            .text_in(&git)
            .ok()?;
        let ids = Vec::from_iter(index.lines().filter_map(|line| line.split(' ').nth(1)));
        if ids.len() < FEWEST_FILES || self.are_damaged() {
            return None;
        }
        let objects = GitCommand::path_of("objects").text_in(&git).ok()?;
        self.link_all(objects.as_ref()).ok()?;
        let check = GitCommand::new(["cat-file", "--buffer", "--batch-check=%(objectname)"]);
        let answers = check.input(ids.join("\n")).text_in(&self.repository).ok()?;
        let found = answers.lines().filter(|it| !it.ends_with(" missing"));
        Some(PackLookup {
            packs: self,
            packed: found.map(Into::into).collect(),
            // The last line may have been torn by a kill.
            list: Mutex::new("\n".into()),
        })
    }

    fn link_all(&self, objects: &Path) -> io::Result<()> {
        let packs = self.repository.join("objects/pack");
        fs::create_dir_all(&packs)?;
        fs::create_dir_all(self.repository.join("refs"))?;
        let head = self.repository.join("HEAD");
        if !head.is_file() {
            fs::write(head, "ref: refs/heads/main\n")?;
        }
        for pack in fs::read_dir(objects.join("pack"))?.flatten() {
            let name = PathBuf::from(pack.file_name());
            if name.extension().is_some_and(|it| it == "pack") {
                for name in [name.clone(), name.with_extension("idx")] {
                    link(&objects.join("pack").join(&name), &packs.join(&name))?;
                }
            }
        }
        Ok(())
    }

    /// Lets go of git's files.
    pub fn clear(&self) -> io::Result<()> {
        stop(lock(&self.reader).take());
        // The list goes first, so that it never names what is gone.
        if fs::remove_file(self.repository.join(LIST_FILE)).is_ok() || self.repository.exists() {
            fs::remove_dir_all(&self.repository)?;
        }
        Ok(())
    }
}

impl Drop for Packs {
    fn drop(&mut self) {
        stop(lock(&self.reader).take());
    }
}

impl PackLookup<'_> {
    /// Lists these bytes, if a pack holds exactly them. It does not for a file with changes, or one
    /// that a filter converts.
    pub fn find(&self, bytes: &[u8]) -> Option<Digest> {
        let hash = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
        let id = in_hex(&hash.finalize());
        if !self.packed.contains(&id) {
            return None;
        }
        let digest = Digest::of(bytes);
        writeln!(lock(&self.list), "{digest} {id}.").ok()?;
        Some(digest)
    }

    /// The snapshot must not be used unless this succeeds.
    pub fn finish(&self) -> io::Result<()> {
        let path = self.packs.repository.join(LIST_FILE);
        let mut list = File::options().append(true).create(true).open(path)?;
        list.write_all(lock(&self.list).as_bytes())
    }
}

/// A clone shares the disk's blocks but not later writes, so it is safer than a hard link. A pack
/// is named by its content, so one that is there already will do.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    if !from.symlink_metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    } else if to.exists() {
        return Ok(());
    }
    let clone = to.with_added_extension(std::process::id().to_string());
    reflink_copy::reflink(from, &clone)
        .and_then(|()| fs::rename(&clone, to))
        .or_else(|_| fs::hard_link(from, to))
}

/// The answer is the size on a line, the content, and a line feed.
fn ask(git: &mut Child, id: &str) -> io::Result<Vec<u8>> {
    let pipes = git.stdin.as_mut().zip(git.stdout.as_mut());
    let (question, answer) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    question.write_all(format!("{id}\n").as_bytes())?;
    let mut answer = BufReader::new(answer);
    let mut size = String::new();
    answer.read_line(&mut size)?;
    let size: usize = size.trim().parse().map_err(io::Error::other)?;
    let mut content = vec![0; size + 1];
    answer.read_exact(&mut content)?;
    content.pop();
    Ok(content)
}

fn stop(git: Option<Child>) {
    if let Some(mut git) = git {
        git.kill().and_then(|()| git.wait()).ok();
    }
}

fn in_hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
