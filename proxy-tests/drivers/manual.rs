//! The snippets of `docs/drivers.md` run as they are printed.

use std::fs;
use std::process::Command;

use super::{Shop, java};
use crate::harness::*;

const JAVA_PROGRAM: &str = "import java.sql.*; import java.util.*;
    class Snippet { public static void main(String[] arguments) throws SQLException { BODY } }";

/// Rust would need compiling, and the shell lines that start with `basalt` have tests of their own.
fn program(language: &str, code: &str, url: &str) -> Option<Command> {
    let (program, flags): (_, &[_]) = match language {
        "sh" if !code.starts_with("basalt") => ("sh".into(), &["-c"]),
        "python" => (repo_path("target/venv/bin/python"), &["-c"]),
        "js" => ("node".into(), &["--input-type=module", "--eval"]),
        "java" => return Some(java_program(code, &url.parse().unwrap())),
        _ => return None,
    };
    let mut command = Command::new(program);
    command
        .args(flags)
        .arg(code)
        .current_dir(repo_path("proxy-tests"))
        .env("DATABASE_URL", url);
    Some(command)
}

fn java_program(code: &str, login: &postgres::Config) -> Command {
    let body = code
        .replace("AGENT", login.get_user().unwrap())
        .replace(
            "PROXY_PASSWORD",
            str::from_utf8(login.get_password().unwrap()).unwrap(),
        )
        .replace("6543", &login.get_ports()[0].to_string());
    let file = scratch_dir().join("Snippet.java");
    fs::write(&file, JAVA_PROGRAM.replace("BODY", &body)).unwrap();
    java(&file)
}

#[test]
fn each_snippet_makes_its_change() {
    let stack = Shop::open().stack;
    let (url, mut admin) = (stack.wire_url(), stack.admin());
    let manual = fs::read_to_string(repo_path("docs/drivers.md")).unwrap();
    let blocks = manual
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'));
    let mut programs: Vec<_> = blocks
        .filter_map(|(language, code)| program(language, code, &url))
        .collect();
    assert_eq!(programs.len(), 8);
    for program in &mut programs {
        admin.run("update customers set name = 'Zoe' where id = 1");
        run(program).ok();
        assert_eq!(
            admin.value("select name from customers where id = 1"),
            "Zoë",
            "{program:?}"
        );
    }
}
