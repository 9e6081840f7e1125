//! How every command talks to a person.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use console::{Term, measure_text_width, style};
use dialoguer::theme::ColorfulTheme;
use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::signal::{SigSet, Signal};
use secrecy::SecretString;
use serde::Serialize;

/// Text from an agent or a database, on one line, with nothing in it that a terminal obeys.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, acts_on_terminal, as_in_rust)
}

/// Like [`visible`], but line breaks stay.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c != '\n' && acts_on_terminal(c), as_in_rust)
}

fn as_in_rust(c: char, shown: &mut String) {
    shown.extend(c.escape_default());
}

fn escape(
    text: &str,
    unwanted: impl Fn(char) -> bool,
    spell: fn(char, &mut String),
) -> Cow<'_, str> {
    if !text.contains(&unwanted) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if unwanted(c) {
            spell(c, &mut shown);
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// Controls, and the characters that reorder or hide the text around them.
fn acts_on_terminal(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{061c}'
                | '\u{200b}'
                | '\u{200e}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{2069}'
                | '\u{feff}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// Aligned columns. Cells may be styled, so callers pass others' text through [`visible`].
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let headings = headings.iter().map(|text| style(text).dim().to_string());
        Self {
            rows: vec![headings.collect()],
        }
    }

    /// For a list of labels and values.
    pub fn without_headings() -> Self {
        Self { rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) -> &mut Self {
        self.rows.push(cells.into_iter().collect());
        self
    }

    pub fn print(&self) {
        for line in self.lines() {
            println!("{line}");
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        const GAP: usize = 2;
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        self.rows.iter().map(move |row| {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(&widths) {
                line.push_str(cell);
                line.push_str(&" ".repeat(width + GAP - measure_text_width(cell)));
            }
            line.trim_end().to_owned()
        })
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    println!("{}", harmless_json(&serde_json::to_string_pretty(value)?));
    Ok(())
}

pub fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(harmless_json(&serde_json::to_string(value)?).into_owned())
}

/// JSON demands escapes only below U+0020, and the rest can occur only inside its strings.
fn harmless_json(json: &str) -> Cow<'_, str> {
    let unwanted = |c| c > ' ' && acts_on_terminal(c);
    escape(json, unwanted, |c, shown| {
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(shown, "\\u{unit:04x}");
        }
    })
}

/// Whether a person is there to answer questions.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn confirm(question: &str, default: bool) -> Result<bool> {
    ask(|theme| {
        dialoguer::Confirm::with_theme(theme)
            .with_prompt(question)
            .default(default)
            .wait_for_newline(true)
            .interact()
    })
}

/// A prompt hides the cursor and raises SIGINT itself on Ctrl-C. The signal is held back until the
/// cursor is there again.
pub fn ask<T>(prompt: impl FnOnce(&ColorfulTheme) -> dialoguer::Result<T>) -> Result<T> {
    let interrupt = SigSet::from(Signal::SIGINT);
    interrupt.thread_block()?;
    let answer = prompt(&ColorfulTheme::default());
    if answer.is_err() && is_interactive() {
        Term::stderr().show_cursor()?;
    }
    interrupt.thread_unblock()?;
    answer.context("cannot ask a question here")
}

/// Goes on only if `--yes` was given or the person agrees.
pub fn require_consent(given: bool, question: &str, default: bool) -> Result<()> {
    if given {
        return Ok(());
    }
    ensure!(
        is_interactive(),
        "nothing was changed, since nobody is here to answer this: {question} Add --yes to agree"
    );
    ensure!(confirm(question, default)?, "nothing was changed");
    Ok(())
}

pub fn secret(prompt: &str) -> Result<SecretString> {
    let answer = dialoguer::Password::with_theme(&ColorfulTheme::default())
        .with_prompt(prompt)
        .report(false)
        .interact()
        .context("cannot ask a question here")?;
    Ok(answer.into())
}

/// A bar on standard error, drawn only on a terminal.
pub fn progress(total: u64, label: &str) -> ProgressBar {
    let look = ProgressStyle::with_template("{msg} [{bar:30}] {human_pos}/{human_len} {eta}")
        .expect("the template is valid")
        .progress_chars("=> ");
    ProgressBar::new(total)
        .with_style(look)
        .with_message(label.to_owned())
}

pub fn success(text: impl Display) {
    eprintln!("{} {text}", style("✓").green().for_stderr());
}

pub fn warning(text: impl Display) {
    eprintln!("{} {text}", style("warning:").yellow().bold().for_stderr());
}

/// `1 row`, `1,200 rows`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", indicatif::HumanCount(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_reordering_become_text() {
        let text = "é\u{1b}[2J\u{202e}\r\n";
        assert_eq!(visible(text), r"é\u{1b}[2J\u{202e}\r\n");
        assert_eq!(visible_lines(text), "é\\u{1b}[2J\\u{202e}\\r\n");
    }

    #[test]
    fn json_keeps_its_meaning_and_loses_its_controls() {
        let text = "é\u{9b}\u{202e}\u{e0041}";
        let line = json_line(&text).expect("a string is JSON");
        assert_eq!(line, r#""é\u009b\u202e\udb40\udc41""#);
    }

    #[test]
    fn columns_line_up_by_display_width() {
        let mut table = Table::without_headings();
        table.row(["顧客".to_owned(), "a".to_owned()]);
        table.row(["x".to_owned(), "b".to_owned()]);
        assert_eq!(table.lines().collect::<Vec<_>>(), ["顧客  a", "x     b"]);
    }
}
