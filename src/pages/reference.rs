//! The error reference, where each error's `docsUrl` points. It is plain HTML, since agents fetch it too.

use std::fmt::{self, Display, Write};

use axum::response::Html;

use crate::problem::{CodeReference, reference};

const TEMPLATE: &str = include_str!("reference.html");

pub async fn errors() -> Html<String> {
    let mut content = String::new();
    write_reference(&mut content, &reference()).expect("a string takes any text");
    Html(TEMPLATE.replace("<!-- codes -->", &content))
}

fn write_reference(html: &mut String, codes: &[CodeReference]) -> fmt::Result {
    html.push_str(r#"<nav class="row" aria-label="Codes">"#);
    for CodeReference { code, anchor, .. } in codes {
        write!(
            html,
            r##"<a class="badge info" href="#{anchor}">{code}</a>"##
        )?;
    }
    html.push_str("</nav>\n");
    codes.iter().try_for_each(|code| write_code(html, code))
}

fn write_code(
    html: &mut String,
    CodeReference {
        code,
        anchor,
        sql_state,
        meaning,
        cases,
    }: &CodeReference,
) -> fmt::Result {
    writeln!(
        html,
        r#"<section class="card" id="{anchor}"><header class="padded stack tight"><div class="row apart">"#
    )?;
    writeln!(
        html,
        r##"<h2><a href="#{anchor}">{code}</a></h2><span class="badge">SQLSTATE {sql_state}</span></div>"##
    )?;
    writeln!(html, "<p>{}</p></header>", Prose(meaning))?;
    html.push_str(
        "<table><thead><tr><th>Case</th><th>The agent</th><th>You</th></tr></thead><tbody>\n",
    );
    for case in cases {
        html.push_str("<tr><td>");
        if let Some(reason) = case.reason {
            write!(html, "<code>{reason}</code>")?;
        }
        write!(
            html,
            r#"<p class="muted sentence">{}</p></td>"#,
            Prose(case.message)
        )?;
        for (actor, steps) in [("Agent", &case.agent), ("You", &case.person)] {
            write!(html, r#"<td data-actor="{actor}">"#)?;
            steps
                .iter()
                .try_for_each(|step| write!(html, "<p>{}</p>", Prose(step)))?;
            html.push_str("</td>");
        }
        html.push_str("</tr>\n");
    }
    html.push_str("</tbody></table></section>\n");
    Ok(())
}

/// The catalogue's text, in which backticks mark code.
struct Prose<'a>(&'a str);

impl Display for Prose<'_> {
    fn fmt(&self, html: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = self
            .0
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        escaped
            .split('`')
            .enumerate()
            .try_for_each(|(index, part)| match index % 2 {
                0 => html.write_str(part),
                _ => write!(html, "<code>{part}</code>"),
            })
    }
}
