//! The spool cannot be written, fills its disk, or is found torn.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Command;

use super::audit::Audit;
use super::caller::{Caller, Told};
use super::{GRANTS, SCHEMA, spool_folder};
use crate::harness::{Process, Sql, Stack};

/// Kills the engine before it can deliver what `reads` left in the spool.
fn strand_reads(stack: &mut Stack, audit: &Audit, reads: usize) {
    let mut blocker = stack.admin();
    let mut caller = Caller::on_wire(stack.wire_url(), &audit.run);
    assert_eq!(audit.read(&mut caller), Told::Done);
    blocker.run("begin; lock table basalt_guard.spool_segments");
    for _ in 0..reads {
        assert_eq!(audit.read(&mut caller), Told::Done);
    }
    stack.kill_engine();
}

#[test]
fn with_a_state_folder_that_cannot_be_written_reads_are_still_recorded() {
    let mut stack = Stack::installed(SCHEMA, GRANTS);
    // A file in the folder's place stops root too, which permissions would not.
    let state = stack.home.join("state");
    fs::remove_dir_all(&state).ok();
    fs::write(&state, "").unwrap();
    stack.serve();
    let audit = Audit::start(&stack);

    audit.under_load(&mut stack, 1, Stack::serve);

    audit.verify(&stack);
    assert!(
        stack
            .cli("status --json")
            .text()
            .contains("LOCK_FILE_UNUSABLE")
    );
    let metrics = crate::pages::http::get(&stack, "/metrics").into_body();
    let down = format!("basalt_spool_up{{agent=\"{}\"}} 0", stack.agent);
    assert!(metrics.contains(&down), "{metrics}");
    let report = stack.cli("verify").failed().stdout;
    assert!(
        report.contains("hashed again") && report.contains("cannot be read or kept"),
        "{report}"
    );
}

#[test]
fn a_state_folder_that_vanishes_under_a_running_engine_comes_back() {
    let mut stack = Stack::serving(SCHEMA, GRANTS);
    let first = Audit::start(&stack);
    first.under_load(&mut stack, 0, |_| {});
    first.verify(&stack);
    stack.admin().run("delete from events where token > 0");

    fs::remove_dir_all(stack.home.join("state")).unwrap();

    let audit = Audit::start(&stack);
    audit.under_load(&mut stack, 0, |_| {});
    audit.verify(&stack);
}

#[test]
fn writes_to_the_spool_that_stop_short_lose_no_read() {
    let mut stack = Stack::installed(SCHEMA, GRANTS);
    // A limit on file size makes a write stop part way and the next one fail, as a full disk does.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 2; exec \"$0\" serve",
        env!("CARGO_BIN_EXE_basalt"),
    ]);
    let mut engine = Process::spawn(limited.env("BASALT_HOME", &stack.home));
    engine.wait_for("ready");
    let audit = Audit::start(&stack);

    audit.under_load(&mut stack, 2, |_| {});

    engine.wait_for("the spool cannot be written");
    drop(engine);
    stack.serve();
    audit.verify(&stack);
}

#[test]
fn a_torn_spool_gives_up_every_whole_entry() {
    let mut stack = Stack::serving(SCHEMA, GRANTS);
    let audit = Audit::start(&stack);
    let mut rng = fastrand::Rng::with_seed(7);
    let noise: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(3_000).collect();

    for tail in 0..3 {
        strand_reads(&mut stack, &audit, 10);
        let segments = fs::read_dir(spool_folder(&stack)).unwrap();
        let segment = segments
            .map(|found| found.unwrap().path())
            .max()
            .expect("a segment");
        let entries = fs::read(&segment).unwrap();
        let last_entry = entries
            .trim_ascii_end()
            .rsplit(|byte| *byte == b'\n')
            .next()
            .unwrap();
        let torn = [&last_entry[..last_entry.len() / 2], &[0; 4096], &noise][tail];
        OpenOptions::new()
            .append(true)
            .open(segment)
            .unwrap()
            .write_all(torn)
            .unwrap();
        stack.serve();
    }

    audit.under_load(&mut stack, 0, |_| {});
    audit.verify(&stack);
}

#[test]
#[ignore = "needs leave to make a mount namespace"]
fn a_disk_that_is_full_at_the_start_or_fills_up_loses_no_read() {
    let mut stack = Stack::installed(SCHEMA, GRANTS);
    let state = stack.home.join("state");
    fs::create_dir_all(&state).unwrap();
    let script =
        r#"mount -t tmpfs -o size=16k tmpfs "$1"; cat /dev/zero > "$1/filler"; exec "$0" serve"#;
    let mut confined = Command::new("unshare");
    confined.args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_basalt")]);
    let mut engine = Process::spawn(confined.arg(&state).env("BASALT_HOME", &stack.home));
    engine.wait_for("Basalt is ready");
    let disk = format!("/proc/{}/root{}", engine.id(), state.display());
    let filler = format!("{disk}/filler");
    let audit = Audit::start(&stack);

    let mut is_full = true;
    audit.under_load(&mut stack, 6, |_| {
        if is_full {
            fs::remove_file(&filler).unwrap();
        } else {
            fs::write(&filler, vec![0; 32 << 10]).unwrap_err();
        }
        is_full = !is_full;
    });

    engine.wait_for("the spool cannot be written");
    audit.verify(&stack);
    let segments = fs::read_dir(format!("{disk}/spool/{}", stack.agent)).unwrap();
    assert!(segments.count() <= 2);
}
