use std::fmt::Write;

use strum::IntoEnumIterator;

use super::facts::Filler;
use super::reference::{SAMPLE_AUDIENCE, describe_steps, sample_facts};
use super::*;

const WIRE: Audience<'static> = Audience {
    channel: Channel::Wire,
    ..SAMPLE_AUDIENCE
};

#[test]
fn every_cause_has_a_next_step_even_with_no_facts() {
    for cause in Cause::iter() {
        for audience in [SAMPLE_AUDIENCE, WIRE] {
            let body = Problem::new(cause).body(&audience);
            assert!(!body.next_steps.is_empty(), "{cause:?}");
        }
    }
}

#[test]
fn every_template_names_only_known_facts_and_commands() {
    let entries = Cause::iter()
        .map(catalogue::of)
        .chain(Finding::iter().map(Finding::entry))
        .chain(Warning::iter().map(Warning::entry))
        .map(|entry| (entry.person, entry.steps))
        .chain(Situation::iter().map(Situation::texts));
    let facts = &sample_facts();
    let fillers = [&SAMPLE_AUDIENCE, &WIRE].map(|audience| Filler { facts, audience });
    for (person, steps) in entries {
        for line in person.lines() {
            assert!(fillers[0].text(line).is_some(), "{line}");
        }
        for one in steps {
            let fills = |filler| !step::fill(&[*one], filler).is_empty();
            let (_, _, text) = one.outline(OperatedBy::Person);
            assert!(fillers.into_iter().any(fills), "{text}");
        }
    }
}

#[test]
fn a_table_name_stays_one_word_in_a_command() {
    let table = "public.\"a b\"; rm -rf '{agent}'";
    let body = Problem::new(Cause::PermissionDenied)
        .with(Fact::Table, table)
        .with(Fact::Access, "read")
        .body(&SAMPLE_AUDIENCE);
    let command = body.next_steps.into_iter().find_map(|step| step.command);
    let words = shlex::split(&command.unwrap()).unwrap();
    assert_eq!(
        words,
        ["basalt", "init", "--agent", "NAME", "--read", table]
    );
}

#[test]
fn a_hold_ends_its_wire_message_with_the_link() {
    let url = "http://localhost:8787/approvals/7#s=secret";
    let held = Problem::new(Cause::Held)
        .with(Fact::Id, 7)
        .with(Fact::Url, url);
    let message = held.wire_message(&WIRE);
    assert!(message.starts_with("APPROVAL_REQUIRED"), "{message}");
    assert!(message.ends_with(url), "{message}");
}

#[test]
fn the_guards_errors_keep_their_cause_and_facts() {
    let detail = r#"{"code":"ROW_LIMIT_EXCEEDED","reason":null,"facts":{"limit":50,"odd":1}}"#;
    let problem = Problem::from_guard("ROW_LIMIT_EXCEEDED: too many", detail).unwrap();
    assert_eq!(problem.cause(), Cause::RowLimitExceeded);
    assert_eq!(problem.message(), "too many");
    assert_eq!(
        problem.body(&SAMPLE_AUDIENCE).next_steps[1].max_rows,
        Some(50)
    );
    assert!(Problem::from_guard("x", "Key (id)=(1) already exists.").is_none());
}

/// Set `BASALT_UPDATE_DOCS` to write the page anew.
#[test]
fn the_error_reference_matches_the_catalogue() {
    const MARK: &str = "<!-- The rest is generated from src/problem: BASALT_UPDATE_DOCS=1 cargo test error_reference -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/errors.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (introduction, _) = page.split_once(MARK).unwrap();
    let expected = format!("{introduction}{MARK}{}", reference_markdown());
    if std::env::var_os("BASALT_UPDATE_DOCS").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "docs/errors.md is out of date");
    }
}

fn reference_markdown() -> String {
    let mut page = String::new();
    for code in reference() {
        let (name, state, meaning) = (code.code, code.sql_state, code.meaning);
        writeln!(page, "\n## {name}\n\nSQLSTATE `{state}`. {meaning}\n").unwrap();
        page.push_str("| Reason | Case | The agent | You |\n|---|---|---|---|\n");
        for case in code.cases {
            let reason = case.reason.map(|reason| format!("`{reason}`"));
            let (agent, person) = (case.agent.join(" "), case.person.join(" "));
            let (reason, message) = (reason.unwrap_or_default(), case.message);
            writeln!(page, "| {reason} | {message} | {agent} | {person} |").unwrap();
        }
    }
    page.push_str("\n## Warnings\n\n| Code | Case | You |\n|---|---|---|\n");
    for warning in Warning::iter() {
        let entry = warning.entry();
        let person = describe_steps(entry.steps, Actor::Person).join(" ");
        writeln!(page, "| `{warning}` | {} | {person} |", entry.message).unwrap();
    }
    page.push_str("\n## Status problems\n\n| Code | Severity | Case | You |\n|---|---|---|---|\n");
    for finding in Finding::iter() {
        let (entry, severity) = (finding.entry(), finding.severity());
        let person = describe_steps(entry.steps, Actor::Person).join(" ");
        writeln!(
            page,
            "| `{finding}` | {severity} | {} | {person} |",
            entry.message
        )
        .unwrap();
    }
    page
}
