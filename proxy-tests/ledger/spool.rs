use std::fs;

use super::{field, history, read};
use crate::harness::{Signal, Sql, Stack};

#[test]
fn a_segment_that_is_delivered_again_adds_nothing() {
    let mut stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Once");
    read(&mut mcp, &run, "select 1");
    let folder = stack.home.join("state/spool").join(&stack.agent);
    let segment = fs::read_dir(&folder)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(history(&mut mcp, &run).len(), 1);
    read(&mut mcp, &run, "select 2");
    let copy = fs::read(&segment).unwrap();

    stack.engine().signal(Signal::SIGTERM);
    stack.engine().wait().ok();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    fs::write(&segment, copy).unwrap();
    stack.serve();
    assert_eq!(
        field(&history(&mut stack.mcp(), &run), "statement"),
        ["select 1", "select 2"]
    );
    assert!(!segment.exists());
}

#[test]
fn a_streamed_read_is_one_record_with_its_row_count() {
    let stack = Stack::crm();
    let mut mcp = stack.mcp();
    let run = mcp.start_run("Stream");
    let mut wire = stack.wire();
    wire.run(&format!("set basalt.run = '{run}'"));
    wire.run("select l.*, n from leads l, generate_series(1, 500) n");
    let items = history(&mut mcp, &run);
    assert_eq!((items.len(), items[0]["rows"].as_u64()), (1, Some(50_000)));
}
