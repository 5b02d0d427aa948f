//! Checkpoints, and restoring files from them.

use super::*;

fn edit(checkpoints: &Checkpoints, prompt: usize, path: &Path, text: &str) {
    checkpoints.before_write(prompt, path).unwrap();
    fs::write(path, text).unwrap();
    checkpoints.after_write(path).unwrap();
}

fn restore(checkpoints: &Checkpoints, prompt: usize, overwrite: bool) -> Result<RestoredFiles, RestoreError> {
    checkpoints.begin_rewind(RewindRequest { prompt, files: true, overwrite, ..RewindRequest::default() })
}

/// Three files that held `old`, after a prompt in which each was changed to `new`.
fn three_edited_files(folder: &Path, checkpoints: &Checkpoints) -> [PathBuf; 3] {
    ["a", "b", "c"].map(|name| {
        let path = folder.join("project").join(name);
        fs::create_dir_all(folder.join("project")).unwrap();
        fs::write(&path, "old").unwrap();
        edit(checkpoints, 0, &path, "new");
        path
    })
}

fn contents(paths: &[PathBuf; 3]) -> [String; 3] {
    paths.each_ref().map(|path| fs::read_to_string(path).unwrap())
}

#[test]
fn no_file_goes_back_when_one_cannot_be_written() {
    let (folder, store, id) = scratch();
    let checkpoints = store.create(&id).checkpoints();
    let paths = three_edited_files(folder.path(), &checkpoints);
    // Permissions do not bind root, so a folder takes the name that the last file's new content needs.
    fs::create_dir(folder.path().join("project/.brood-rewind-2")).unwrap();
    let error = restore(&checkpoints, 0, false).unwrap_err();
    assert!(matches!(error, RestoreError::Unchanged(_)) && error.to_string().contains("project/c"), "{error}");
    assert_eq!((contents(&paths), checkpoints.unfinished_rewind()), (["new"; 3].map(String::from), None));
    assert_eq!(fs::read_dir(folder.path().join("project")).unwrap().count(), 4);
}

#[test]
fn a_rewind_that_was_killed_halfway_is_finished_or_else_undone() {
    for (is_blocked, expected) in [(false, ["old", "mine", "old"]), (true, ["new", "mine", "new"])] {
        let (folder, store, id) = scratch();
        let checkpoints = saved(&store, &id, "/").checkpoints();
        let paths = three_edited_files(folder.path(), &checkpoints);
        restore(&checkpoints, 0, false).unwrap();
        // The kill came after the first file, and the user has changed the second since.
        fs::write(&paths[1], "mine").unwrap();
        fs::write(&paths[2], "new").unwrap();
        let hidden = folder.path().join("project/.brood-rewind-2");
        if is_blocked { fs::create_dir(&hidden) } else { fs::write(&hidden, "ol") }.unwrap();

        let (mut journal, _) = store.reopen(&id).unwrap();
        let checkpoints = journal.checkpoints();
        assert!(checkpoints.unfinished_rewind().is_some());
        assert_eq!(checkpoints.continue_rewind().is_err(), is_blocked);
        assert_eq!((contents(&paths), hidden.exists()), (expected.map(String::from), is_blocked));
        checkpoints.end_rewind();
        journal.flush().unwrap();
        assert!(!store.folder(&id).join("checkpoints/rewind").exists());
    }
}

#[test]
fn a_rewind_removes_the_folders_made_for_its_files_if_they_are_empty() {
    let (folder, store, id) = scratch();
    let checkpoints = store.create(&id).checkpoints();
    let project = folder.path().join("project");
    fs::create_dir_all(project.join("was-empty")).unwrap();
    for name in ["made/deep/a", "made/b", "shared/deep/c", "was-empty/d"] {
        let path = project.join(name);
        checkpoints.before_write(0, &path).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        edit(&checkpoints, 0, &path, "new");
    }
    fs::write(project.join("shared/mine"), "").unwrap();
    restore(&checkpoints, 0, false).unwrap();
    let exists = ["made", "shared/deep", "shared/mine", "was-empty"].map(|name| project.join(name).exists());
    assert_eq!(exists, [false, false, true, true]);
}

#[test]
fn a_checkpoint_that_cannot_be_saved_is_reported_and_saved_later() {
    let (folder, store, id) = scratch();
    let mut journal = saved(&store, &id, "/");
    journal.checkpoints().preview(0);
    let obstacle = store.folder(&id).join("checkpoints");
    fs::write(&obstacle, "").unwrap();
    let paths = three_edited_files(folder.path(), &journal.checkpoints());
    assert!(journal.flush().is_err());
    fs::remove_file(obstacle).unwrap();
    journal.flush().unwrap();
    drop(journal);
    restore(&store.reopen(&id).unwrap().0.checkpoints(), 0, false).unwrap();
    assert_eq!(contents(&paths), ["old"; 3]);
}

/// macOS refuses such names.
#[cfg(target_os = "linux")]
#[test]
fn a_file_whose_path_is_not_utf_8_goes_back_after_a_restart() {
    let (folder, store, id) = scratch();
    let folder = folder.path().join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9"));
    let paths = three_edited_files(&folder, &saved(&store, &id, "/").checkpoints());
    restore(&store.reopen(&id).unwrap().0.checkpoints(), 0, false).unwrap();
    assert_eq!(contents(&paths), ["old"; 3]);
}

#[test]
fn files_go_back_to_any_prompt_after_a_restart() {
    let (folder, store, id) = scratch();
    let [script, link, new] = ["script", "link", "new"].map(|name| folder.path().join(name));
    fs::write(&script, b"zero\r\n\xff").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o751)).unwrap();
    std::os::unix::fs::symlink(&script, &link).unwrap();
    let checkpoints = saved(&store, &id, "/").checkpoints();
    for (prompt, path, text) in [(0, &link, "one\n"), (2, &link, "two\n"), (2, &link, "three\n"), (2, &new, "new\n")] {
        edit(&checkpoints, prompt, path, text);
    }

    let checkpoints = store.reopen(&id).unwrap().0.checkpoints();
    let preview: Vec<_> = checkpoints.preview(1).into_iter().map(|file| (file.diff, file.deletes)).collect();
    assert_eq!(preview, [("@@ -1 +1 @@\n-three\n+one\n".into(), false), ("@@ -1 +0,0 @@\n-new\n".into(), true)]);
    assert_eq!(restore(&checkpoints, 1, false).unwrap().restored.len(), 2);
    assert!(!new.exists() && checkpoints.preview(1).is_empty());
    assert_eq!(restore(&checkpoints, 0, false).unwrap().restored, [link.display().to_string()]);
    assert_eq!(fs::read(&script).unwrap(), b"zero\r\n\xff");
    assert!(link.is_symlink() && fs::metadata(&script).unwrap().permissions().mode() & 0o777 == 0o751);
}

#[test]
fn a_change_made_outside_is_overwritten_only_on_request_even_if_brood_wrote_after_it() {
    let (folder, store, id) = scratch();
    let (checkpoints, path) = (store.create(&id).checkpoints(), folder.path().join("file"));
    let skipped = RestoredFiles { skipped: vec![path.display().to_string()], ..RestoredFiles::default() };
    edit(&checkpoints, 0, &path, "ours");
    fs::write(&path, "theirs").unwrap();
    assert_eq!(restore(&checkpoints, 0, false).unwrap(), skipped);
    edit(&checkpoints, 1, &path, "theirs and ours");
    assert_eq!([0, 1].map(|prompt| checkpoints.preview(prompt)[0].changed_outside), [true, false]);
    assert_eq!(restore(&checkpoints, 0, true).unwrap().restored, skipped.skipped);
    assert!(!path.exists());
}
