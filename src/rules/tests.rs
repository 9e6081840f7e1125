//! The rules against a small made-up catalogue. `proxy-tests/rules` runs them against Postgres.

use serde_json::{Value, json};

use super::settings::{self, Setting};
use super::*;
use crate::problem::Cause;

fn catalog() -> Catalog {
    let table = |oid: u32, schema: &str, name: &str, columns: &[&str]| {
        let columns: Vec<Value> = columns
            .iter()
            .map(|name| {
                json!([
                    name,
                    *name != "pin",
                    true,
                    false,
                    4 * u8::from(*name == "id")
                ])
            })
            .collect();
        json!({
            "oid": oid, "root": oid, "schema": schema, "name": name, "qualified": format!("{schema}.{name}"),
            "kind": "r", "columns": columns, "key": ["id"], "rowSecurity": false, "versioned": true, "changeable": true, "heirs": [],
            "privileges": ["SELECT", "INSERT", "UPDATE", "DELETE"],
        })
    };
    let contents = json!({
        "role": "bot", "searchPath": "\"$user\", public", "unsafeOperators": [], "types": [],
        "relations": [
            table(1, "public", "pets", &["id", "name"]),
            table(2, "shop", "pets", &["id", "price"]),
            table(3, "public", "owners", &["id", "pin", "name"]),
        ],
        "functions": [
            ["pg_catalog", "pg_sleep", false, false, true, "pg_catalog"],
            ["pg_catalog", "set_config", false, false, false, "pg_catalog"],
            ["pg_catalog", "count", true, true, true, "pg_catalog"],
        ],
    });
    let policy = serde_json::from_value(json!({ "allowedFunctions": [], "guarded": [1, 2, 3] }));
    Catalog::new(
        serde_json::from_value(contents).expect("contents"),
        &policy.expect("policy"),
    )
}

fn check_on(path: &SearchPath, sql: &str) -> Result<Vec<Statement>, Box<Refused>> {
    let catalog = catalog();
    let judged =
        |piece: Piece| Statement::new(&piece, judge(piece.sql, Mode::Wire, &catalog, path)?.into());
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let run = || {
            Script::scan(sql, Mode::Wire)?
                .pieces()
                .map(judged)
                .collect()
        };
        thread
            .spawn_scoped(scope, run)
            .expect("a thread")
            .join()
            .expect("no panic")
    })
}

fn check(sql: &str) -> Result<Vec<Statement>, Box<Refused>> {
    check_on(&SearchPath::default(), sql)
}

fn one(sql: &str) -> Statement {
    check(sql)
        .unwrap_or_else(|refused| panic!("{sql}: {}", refused.problem))
        .remove(0)
}

fn cause(sql: &str) -> Option<Cause> {
    check(sql).err().map(|refused| refused.problem.cause())
}

fn shape(sql: &str) -> String {
    let script = Script::scan(sql, Mode::Wire).expect("tokens");
    script
        .pieces()
        .map(|piece| piece.shape(Mode::Wire, &SearchPath::default()))
        .collect()
}

/// `#` marks each place that takes an expression.
const PLACES: &[&str] = &[
    "select distinct on (#) #, (#)::numeric(#), x[#:#], -#, # + #, # collate \"C\", not #, # is null, # is true \
     from pets tablesample system (#) repeatable (#) join lateral (select #) s on # \
     where # between # and # or # in (#, #) or # in (select #) or # = any(array[#]) or # like # escape # \
     group by grouping sets ((#), rollup (#)) having # window w as (partition by # order by # rows between # preceding and # following) \
     order by # limit # offset #",
    "select case # when # then # else # end, coalesce(#, #), greatest(#), nullif(#, #), row(#), grouping(#), \
     f(a => #), f(variadic #), f(# order by #) filter (where #) over (order by #), f(#) within group (order by #), \
     # at time zone #, extract(year from #), substring(# from # for #), exists (select #), array(select #), (#).a",
    "with recursive r as (values (#) union select # order by # limit #) cycle a set b using c select 1 from r, \
     f(#) as g(a numeric(#)), rows from (f(#), f(#) as (a numeric(#)))",
    "select xmlelement(name a, xmlattributes(# as b), #), xmlforest(# as a), xmlserialize(content # as numeric(#)), \
     xmlparse(content #), xmlexists(# passing #), # is document from xmltable(xmlnamespaces(# as n), # passing # \
     columns a numeric(#) path # default #) x",
    "select json(#), json_scalar(#), json_serialize(# returning numeric(#)), json_object(# : # returning numeric(#)), \
     json_array(#), json_array(select #), json_arrayagg(# order by #) filter (where #) over (order by #), \
     json_objectagg(# : #), # is json, json_exists(#, # passing # as a), \
     json_value(#, # returning numeric(#) default # on empty default # on error) \
     from json_table(#, '$' passing # as a columns (a numeric(#) default # on empty default # on error, \
     nested '$' columns (b int default # on empty)) default # on error) j",
    "with w as (select #) insert into pets (id, name[#]) values (#, #) on conflict (id, (#)) where # \
     do update set name = #, (id, name[#]) = (select #, #) where # returning #",
    "with w as (select #) update pets set name[#] = #, (id, name) = (#, #) from (select #) s where # returning #",
    "with w as (select #) delete from pets using (select #) s where # returning #",
    "declare c cursor for select #",
];

#[test]
fn a_forbidden_function_is_found_in_every_place() {
    for template in PLACES {
        let parts: Vec<_> = template.split('#').collect();
        assert_eq!(cause(&parts.join("f(1)")), None, "{template}");
        for place in 1..parts.len() {
            let sql = format!(
                "{}pg_sleep(1){}",
                parts[..place].join("f(1)"),
                parts[place..].join("f(1)")
            );
            assert_eq!(cause(&sql), Some(Cause::FunctionNotAllowed), "{sql}");
        }
    }
}

#[test]
fn a_field_is_a_call_unless_it_is_surely_a_column() {
    for sql in [
        "select (1::float8).pg_sleep",
        "select g.pg_sleep from f(1) g",
        "select (select g.pg_sleep from f(1) g) from (select 1 as pg_sleep) g",
        "select (select float8.pg_sleep from cast(1 as float8)) from (select 1 as pg_sleep) float8",
        "select (select 1 from (select 1 as pg_sleep) g, (select g.pg_sleep) s) from f(1) g",
        "select (select 1 from (select 1 as pg_sleep) g, pets join owners on g.pg_sleep is null) from f(1) g",
    ] {
        assert_eq!(cause(sql), Some(Cause::FunctionNotAllowed), "{sql}");
    }
    assert_eq!(
        cause("select s.pg_sleep, pg_sleep from (select 1 as pg_sleep) s"),
        None
    );
}

#[test]
fn the_deepest_trees_fit_the_stack() {
    // Each is (start, repeated opening, middle, repeated closing).
    for (start, open, middle, close) in [
        ("select ", "", "1", "+1"),
        ("select ", "(select ", "1", ")"),
        ("select ", "f(", "1", ")"),
        ("select ", "not ", "true", ""),
        ("", "", "select 1", " union select 1"),
        ("select 1 from ", "(select 1 from ", "pets", ") s"),
        ("select 1 from pets", "", "", " cross join f()"),
    ] {
        let sql = |depth: usize| {
            format!(
                "{start}{}{middle}{}",
                open.repeat(depth),
                close.repeat(depth)
            )
        };
        assert_eq!(cause(&sql(100)), None, "{open}{close}");
        for depth in [200, 400, 800, 1600, 2400, 4900] {
            assert!(
                matches!(cause(&sql(depth)), None | Some(Cause::ParseError)),
                "{open}{close}"
            );
        }
        assert_eq!(
            cause(&sql(50_000)),
            Some(Cause::ParseError),
            "{open}{close}"
        );
    }
}

#[test]
fn stars_that_multiply_are_refused_before_memory_runs_out() {
    let steps: Vec<_> = (1..40)
        .map(|n| format!("w{n} as (select *, *, * from w{})", n - 1))
        .collect();
    let sql = format!("with w0 as (table pets), {} select 1", steps.join(", "));
    assert_eq!(cause(&sql), Some(Cause::ParseError));
}

#[test]
fn a_source_that_the_parser_would_copy_endlessly_is_refused() {
    let assign = |columns: usize, values: &str| {
        format!(
            "update pets set ({}) = ({values})",
            vec!["name"; columns].join(",")
        )
    };
    assert_eq!(cause(&assign(50, &vec!["1"; 50].join(","))), None);
    assert_eq!(
        cause(&assign(50_000, &vec!["1"; 50_000].join(","))),
        Some(Cause::ParseError)
    );
    let nested = (0..40).fold("select 1, 1".to_owned(), |inner, _| {
        format!("with w as ({}) select 1, 1", assign(2, &inner))
    });
    assert_eq!(cause(&nested), Some(Cause::ParseError));
}

#[test]
fn a_shape_ignores_only_literals_comments_and_spacing() {
    assert_eq!(
        shape("select 1, 'a', 1.5 from t"),
        shape("select/* c */22 ,$$b;$$,\n9e9 from t -- d")
    );
    assert_eq!(shape("select E'\\''"), shape("select 'a'\n'b'"));
    let all = [
        "select 1",
        "select 1.0",
        "select '1'",
        "select $1",
        "select $2",
        "select a",
        "select a b",
        "select ab",
        "select \"a b\"",
        "select \"a  b\"",
        "select U&\"a\"",
        "select U&\"b\"",
        "select U&\"a!0062\" uescape /* c */ '!'",
        "select U&\"a!0062\" uescape /* c */ '?'",
        "select 1 < = 2",
        "select 1 <= 2",
    ];
    let shapes: std::collections::HashSet<_> = all.iter().map(|sql| shape(sql)).collect();
    assert_eq!(shapes.len(), all.len());

    let script = Script::scan("table pets", Mode::Wire).expect("tokens");
    let piece = script.pieces().next().expect("a statement");
    let empty_path = SearchPath::parse("").expect("a path");
    assert_ne!(
        piece.shape(Mode::Wire, &empty_path),
        piece.shape(Mode::Wire, &SearchPath::default())
    );
    assert_ne!(
        piece.shape(Mode::Query, &empty_path),
        piece.shape(Mode::Wire, &empty_path)
    );
}

#[test]
fn a_verdict_covers_other_literals_unless_a_rule_read_them() {
    for (first, second, covered) in [
        (
            "select id from pets where id = 1 order by 1",
            "select id from pets where id = 2 order by 1",
            true,
        ),
        (
            "select id from pets where id = 1 order by 1",
            "select id from pets where id = 1 order by 2",
            false,
        ),
        (
            "select set_config('jit', 'off', false)",
            "select set_config('role', 'off', false)",
            false,
        ),
        (
            "set statement_timeout = 5",
            "set statement_timeout = 0",
            false,
        ),
        (
            "set client_encoding = 'utf8'",
            "set client_encoding = 'sjis'",
            false,
        ),
    ] {
        assert_eq!(shape(first), shape(second));
        let script = Script::scan(second, Mode::Wire).expect("tokens");
        assert_eq!(
            script
                .pieces()
                .all(|piece| one(first).verdict.covers(&piece)),
            covered,
            "{second}"
        );
    }
}

#[test]
fn a_cached_verdict_rewrites_text_with_other_literals() {
    let verdict = one("select 1, 'a' from pets where id = 1").verdict;
    let script = Script::scan(
        "/* é */ select 1000,'from'-- x\nfrom pets where id = 22;",
        Mode::Wire,
    )
    .expect("tokens");
    let statement =
        Statement::new(&script.pieces().next().expect("a statement"), verdict).expect("allowed");
    assert_eq!(
        statement.text(),
        "/* é */ select 1000,'from'-- x\n, \"pets\".xmin AS \"basalt.1\", \
         \"pets\".\"id\" AS \"basalt.2\" from pets where id = 22"
    );
}

#[test]
fn positions_map_back_to_the_whole_string() {
    let sql = "select 'é'; select 'ü', o.*, bad from owners o where worse";
    let statement = check(sql).expect("allowed").remove(1);
    let place =
        |text: &str, word: &str| text[..text.find(word).expect("the word")].chars().count() + 1;
    for word in ["'ü'", "bad", "from", "worse"] {
        assert_eq!(
            statement.position(place(statement.text(), word)),
            place(sql, word),
            "{word}"
        );
    }
    assert_eq!(
        statement.position(place(statement.text(), "\"name\"")),
        place(sql, "o.*")
    );
}

#[test]
fn each_statement_has_its_own_intent() {
    let sql = "/* Intent: fix: a; b */ delete from pets; delete /* other */ from pets where name = '/* intent: no */'; \
               delete from pets -- intent:  third \n; delete from pets; /* intent: last */";
    let statements = check(sql).expect("allowed");
    let intents: Vec<_> = statements.iter().map(Statement::intent).collect();
    assert_eq!(
        intents,
        [Some("fix: a; b"), None, Some("third"), Some("last")]
    );
    assert_eq!(
        cause(&format!(
            "/* intent: {} */ delete from pets",
            "é".repeat(500)
        )),
        None
    );
    assert_eq!(
        cause(&format!(
            "/* intent: {} */ delete from pets",
            "é".repeat(501)
        )),
        Some(Cause::InvalidArgument)
    );
    for empty in ["", " \n\x0b", ";;", "-- only", "/* a */ ; /* b */"] {
        assert!(check(empty).expect("allowed").is_empty(), "{empty:?}");
    }
}

#[test]
fn a_name_in_two_schemas_follows_the_search_path() {
    let path = SearchPath::parse(" \"no \"\"such\" , SHOP,public").expect("a path");
    let verdict = check_on(&path, "table pets")
        .expect("allowed")
        .remove(0)
        .verdict;
    assert_eq!(*verdict.table_names, ["shop.pets"]);
    assert!(verdict.rests_on(verdict.generation(), &path));
    assert!(!verdict.rests_on(verdict.generation(), &SearchPath::default()));
    assert_eq!(*one("table pets").verdict.table_names, ["public.pets"]);
    assert!(
        one("with pets as (select 1) table pets")
            .verdict
            .tables
            .is_empty()
    );
}

#[test]
fn timeouts_can_only_be_shortened() {
    let accepted = |value| settings::check("Statement_Timeout", value).ok();
    assert_eq!(
        accepted("750"),
        Some(Setting::StatementTimeout(std::time::Duration::from_millis(
            750
        )))
    );
    assert_eq!(
        accepted(" 0.5 min"),
        Some(Setting::StatementTimeout(settings::STATEMENT_TIMEOUT))
    );
    for value in [
        "0",
        "0.4",
        "400us",
        "0.001min",
        "31s",
        "-1",
        "",
        "1x",
        "0x0",
        "010",
        "1e99",
        "99999999999999999999d",
    ] {
        assert_eq!(accepted(value), None, "{value}");
    }
}

#[test]
fn options_split_as_postgres_splits_them() {
    let split =
        settings::split_options(" -c basalt.intent=fix\\ a=b\\\\  --search-path=x -cjit=off")
            .expect("settings");
    let pairs: Vec<_> = split
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .collect();
    assert_eq!(
        pairs,
        [
            ("basalt.intent", "fix a=b\\"),
            ("search_path", "x"),
            ("jit", "off")
        ]
    );
    for options in ["-c", "-c jit", "-c basalt.intent=two words", "-P"] {
        assert!(settings::split_options(options).is_err(), "{options}");
    }
}

#[test]
fn damaged_statements_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut words: Vec<&str> = PLACES
        .iter()
        .flat_map(|sql| sql.split_inclusive([' ', '(', ')']))
        .collect();
    words.extend([
        "*",
        ".*",
        " table ",
        " owners ",
        " natural join ",
        " using (id) ",
        ";",
        "'",
        "\"",
        "é",
        "\0",
        "/*",
        "--",
        "U&",
    ]);
    let seeds = [
        "select * from ( select * , o .* from owners o join pets using ( id ) ) s natural join ( table pets ) t order by 1",
        "with a ( x ) as ( table owners ) select a .* , 1 is distinct from 2 as from from a , lateral ( select * from pets ) b",
        "update owners o set name = 1 from pets returning * , old .*",
    ];
    for _ in 0..1500 {
        let mut parts: Vec<&str> = seeds[random.usize(..seeds.len())].split(' ').collect();
        let place = random.usize(..parts.len());
        match random.u8(..3) {
            0 => parts[place] = words[random.usize(..words.len())],
            1 => parts.insert(place, words[random.usize(..words.len())]),
            _ => drop(parts.remove(place)),
        }
        let sql = parts.join(" ").replace('#', "1");
        assert_ne!(cause(&sql), Some(Cause::Internal), "{sql}");
        for statement in check(&sql).unwrap_or_default() {
            assert!(
                pg_query::parse(statement.text(), pg_query::ParserOptions::DEFAULT).is_ok(),
                "{}",
                statement.text()
            );
        }
    }
}

#[test]
fn no_run_of_repeats_hides_a_forbidden_entry() {
    let runs = [
        ("select 1 from owners where id in (", "#", ",", ")"),
        ("select (select array[", "#", ",", "]) from owners"),
        ("select (values ", "(1, #)", ",", ") from owners"),
        (
            "select case ",
            "when id = 1 then #",
            " ",
            " end from owners",
        ),
        ("select 1 from owners where ", "id = #", " or ", ""),
    ];
    let harmless = [
        "1",
        "'a'",
        "-2",
        "null",
        "$1",
        "name",
        "f(1)",
        "(select 1)",
        "U&\"p!0069n\" uescape '?'",
    ];
    let forbidden = [
        "pin",
        "pg_sleep(1)",
        "(select pin)",
        "U&\"p!0069n\" uescape '!'",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..500 {
        let (start, entry, separator, end) = runs[random.usize(..runs.len())];
        let judged = |values: &[&str]| {
            let entries: Vec<_> = values.iter().map(|it| entry.replace('#', it)).collect();
            let sql = format!("{start}{}{end}", entries.join(separator));
            (cause(&sql), sql)
        };
        let mut values: Vec<_> = (0..12)
            .map(|_| harmless[random.usize(..harmless.len())])
            .collect();
        let (refusal, sql) = judged(&values);
        assert_eq!(refusal, None, "{sql}");
        values[random.usize(..12)] = forbidden[random.usize(..forbidden.len())];
        let (refusal, sql) = judged(&values);
        assert!(
            matches!(
                refusal,
                Some(Cause::ColumnHidden | Cause::FunctionNotAllowed)
            ),
            "{sql}"
        );
    }
}
