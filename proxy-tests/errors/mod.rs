//! Provokes every code and reason of the catalogue through the real binary.

mod approvals;
mod outages;
mod reverts;
mod scene;
mod statements;

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use self::scene::Scene;
use crate::harness::{basalt, repo_path, run, text};

/// `CODE` or `CODE/REASON`, and what gets that error's body.
type Case = (&'static str, fn(&mut Scene) -> Value);

const TABLES: [&[Case]; 4] = [
    statements::CASES,
    approvals::CASES,
    reverts::CASES,
    outages::CASES,
];

/// The cases of a table share a scene, in their order.
fn provoke(cases: &[Case]) {
    let mut scene = Scene::new();
    for (expected, provoke) in cases {
        let body = provoke(&mut scene);
        let parts = [body["code"].as_str(), body["reason"].as_str()];
        let found = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
        assert_eq!(found, *expected, "{body:#}");
        check_shape(&body);
    }
}

fn check_shape(body: &Value) {
    let code = text(&body["code"]);
    assert!(!text(&body["message"]).is_empty(), "{body:#}");
    let anchor = code.to_lowercase().replace('_', "-");
    assert!(text(&body["docsUrl"]).ends_with(&format!("/reference/errors/#{anchor}")));
    assert_eq!(
        body["errorId"].is_string(),
        matches!(code, "UNAVAILABLE" | "INTERNAL"),
        "{body:#}"
    );
    let steps = body["nextSteps"].as_array().unwrap();
    assert!(!steps.is_empty(), "{body:#}");
    for command in steps.iter().filter_map(|step| step["command"].as_str()) {
        // The parser reaches --help only if it took every word before it.
        let words = command.strip_prefix("basalt ").unwrap();
        run(&mut basalt(&format!("{words} --help"))).ok();
        assert!(!command.contains(['{', '<']), "{command}");
    }
}

/// A unit test keeps `docs/errors.md` equal to the catalogue.
#[test]
fn the_tables_reach_every_code_and_reason() {
    let page = fs::read_to_string(repo_path("docs/errors.md")).unwrap();
    let mut catalogued = BTreeSet::new();
    for section in page
        .split("\n## ")
        .filter(|section| section.contains("\nSQLSTATE `"))
    {
        let code = section.lines().next().unwrap();
        for row in section
            .lines()
            .filter(|line| line.starts_with("| "))
            .skip(1)
        {
            let reason = row.split('|').nth(1).unwrap().trim().trim_matches('`');
            catalogued.insert(format!("{code}/{reason}").trim_end_matches('/').to_owned());
        }
    }
    let cases = TABLES.into_iter().flatten();
    let provoked: BTreeSet<_> = cases.map(|(name, _)| (*name).to_owned()).collect();
    assert_eq!(provoked, catalogued);
}
