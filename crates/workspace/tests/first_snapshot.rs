//! What a person saves while a run takes its first snapshot is not the run's work.

use std::fs;

use coppice_workspace::snapshot::{Recorder, Snapshots};

#[test]
fn a_save_that_the_first_snapshot_missed_is_seen_before_the_first_command() {
    for is_removed in [false, true] {
        let (root, stores) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let root = root.path().canonicalize().unwrap();
        let file = root.join("both");
        fs::write(&file, "old").unwrap();
        let snapshots = Snapshots::new(&root, stores.path(), Vec::new());
        let recorder = Recorder::new(snapshots, "run".into());

        // The recorder has not heard of this snapshot, as when another thread has only just taken it.
        recorder.snapshots.take().unwrap();
        if is_removed {
            fs::remove_file(&file).unwrap();
        } else {
            fs::write(&file, "the person's").unwrap();
        }
        recorder.scan(None);
        fs::write(&file, "the command's").unwrap();

        let shared = Vec::from_iter(recorder.changes().iter().map(|it| it.is_shared));
        assert_eq!(shared, [true]);
    }
}
