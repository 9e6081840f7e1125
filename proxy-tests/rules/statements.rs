//! What is refused, and what must not be.

use serde_json::json;

use super::{PETS, PETS_GRANTS, refused};
use crate::harness::*;

#[test]
fn each_kind_of_statement_is_refused_with_its_reason() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let (mut mcp, mut wire) = (stack.mcp(), stack.wire());
    let everywhere = [
        (
            "WITH g AS (DELETE FROM pets RETURNING id) SELECT * FROM g",
            "DATA_MODIFYING_WITH",
        ),
        (
            "SELECT * FROM (WITH g AS (UPDATE pets SET age = 0 RETURNING id) TABLE g) s",
            "DATA_MODIFYING_WITH",
        ),
        ("SELECT * INTO p2 FROM pets", "SELECT_INTO"),
        ("SELECT 1 INTO p2 UNION SELECT 2", "SELECT_INTO"),
        ("EXPLAIN ANALYZE DELETE FROM pets", "STATEMENT_NOT_ALLOWED"),
        (
            "DO $$ BEGIN DELETE FROM pets; END $$",
            "STATEMENT_NOT_ALLOWED",
        ),
        ("COPY pets TO STDOUT", "STATEMENT_NOT_ALLOWED"),
        ("PREPARE p AS DELETE FROM pets", "STATEMENT_NOT_ALLOWED"),
        ("PREPARE TRANSACTION 'x'", "STATEMENT_NOT_ALLOWED"),
        ("LOCK pets", "STATEMENT_NOT_ALLOWED"),
        ("NOTIFY x", "STATEMENT_NOT_ALLOWED"),
        ("CALL basalt.replay()", "STATEMENT_NOT_ALLOWED"),
        ("DROP TABLE pets", "DDL_NOT_ALLOWED"),
        ("TRUNCATE pets", "DDL_NOT_ALLOWED"),
        ("ALTER TABLE pets RENAME TO cats", "DDL_NOT_ALLOWED"),
        ("CREATE TEMP TABLE t AS SELECT 1", "DDL_NOT_ALLOWED"),
        (
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END",
            "DDL_NOT_ALLOWED",
        ),
        (
            "MERGE INTO pets USING owners ON false WHEN NOT MATCHED THEN DO NOTHING",
            "MERGE_NOT_ALLOWED",
        ),
        ("SELEC 1", "PARSE_ERROR"),
        ("SELECT 'open", "PARSE_ERROR"),
    ];
    for (sql, reason) in everywhere {
        assert_eq!(
            mcp.fails("query", json!({ "sql": sql }))["reason"],
            reason,
            "{sql}"
        );
        refused(&mut wire, sql, reason);
    }
    for (sql, reason) in [
        ("/* x */ COMMIT; DELETE FROM pets", "MULTIPLE_STATEMENTS"),
        ("DELETE FROM pets", "WRONG_TOOL"),
        (
            "SELECT * FROM (SELECT * FROM pets FOR SHARE) s",
            "LOCKING_READ",
        ),
        ("BEGIN", "STATEMENT_NOT_ALLOWED"),
        ("SET TimeZone = 'UTC'", "STATEMENT_NOT_ALLOWED"),
        (
            "SELECT set_config('TimeZone', 'UTC', false)",
            "FUNCTION_NOT_ALLOWED",
        ),
        ("SELECT nextval('pets_id_seq')", "FUNCTION_NOT_ALLOWED"),
        ("SELECT 1\0; DELETE FROM pets", "PARSE_ERROR"),
        ("-- nothing", "PARSE_ERROR"),
    ] {
        assert_eq!(
            mcp.fails("query", json!({ "sql": sql }))["reason"],
            reason,
            "{sql}"
        );
    }
    let read = json!({ "sql": "SELECT 1", "intent": "read" });
    assert_eq!(mcp.fails("write", read)["reason"], "WRONG_TOOL");

    // One refusal stops the whole string, even what would have committed before it.
    refused(
        &mut wire,
        "BEGIN; /* intent: x */ UPDATE pets SET age = 0; COMMIT; DROP TABLE pets",
        "DDL_NOT_ALLOWED",
    );
    // PUBLIC may update this view, which would change a setting.
    refused(
        &mut wire,
        "/* intent: x */ UPDATE pg_settings SET setting = '0' WHERE name = 'statement_timeout'",
        "NOT_ALLOWED",
    );
    assert_eq!(
        stack.admin().value("select count(*), sum(age) from pets"),
        "4|13"
    );
}

#[test]
fn a_function_with_effects_is_refused_however_it_is_called() {
    let functions = "
        create function touch(int) returns int language sql as 'select 1';
        create function as_owner() returns int language sql stable security definer as 'select 1';
        create function twice(int) returns int language sql immutable as 'select 2 * $1';
        create function twice(text) returns text language sql as 'select $1 || $1';
        create aggregate touch_all(int) (sfunc = int4pl, stype = int, finalfunc = touch);
        create aggregate total(int) (sfunc = int4pl, stype = int);
        create operator ### (rightarg = int, function = touch);";
    let stack = Stack::serving(&format!("{PETS}{functions}"), PETS_GRANTS);
    stack.database.superuser().run("create extension tablefunc");
    let mut wire = stack.wire();
    for sql in [
        "SELECT 1 LIMIT length(pg_sleep(0)::text)",
        "UPDATE pets SET age = 1 WHERE id = 1 RETURNING pg_sleep(0)",
        "INSERT INTO pets (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET name = pg_sleep(0)::text",
        "SELECT sum(age) OVER (ORDER BY pg_sleep(0)::text) FROM pets",
        "SELECT tags[length(pg_sleep(0)::text)] FROM pets",
        "DECLARE c CURSOR WITH HOLD FOR SELECT pg_sleep(0)",
        "SELECT (1::float8).pg_sleep",
        "SELECT g.pg_try_advisory_lock FROM generate_series(7::int8, 7) g",
        "SELECT U&\"pg\\005fsleep\"(0)",
        "SELECT * FROM pg_catalog.PG_SLEEP(0)",
        "SELECT table_to_xml('pets', true, true, '')",
        "SELECT schema_to_xml('public', true, true, '')",
        "SELECT query_to_xml('select 1', true, true, '')",
        "SELECT ts_rewrite('a'::tsquery, 'select 1')",
        "SELECT ts_stat('select 1')",
        "SELECT pg_logical_emit_message(false, 'a', 'b')",
        "SELECT lo_create(0)",
        "SELECT setval('pets_id_seq', 1)",
        "SELECT pg_notify('a', 'b')",
        "SELECT pg_terminate_backend(0)",
        "SELECT pg_read_file('x')",
        "SELECT dblink('a', 'b')",
        "SELECT * FROM crosstab('select 1') AS t (a text, b text)",
        "SELECT basalt.pause()",
        "SELECT touch(1)",
        "SELECT as_owner()",
        "SELECT twice(1)",
        "SELECT touch_all(1)",
        "SELECT ### 1",
    ] {
        refused(
            &mut wire,
            &format!("/* intent: test */ {sql}"),
            "FUNCTION_NOT_ALLOWED",
        );
    }
    assert_eq!(wire.value("SELECT total(age) FROM pets"), "13");
    assert_eq!(wire.fails("SELECT no_such_function()").sql_state, "42883");

    let refusal = refused(&mut wire, "SELECT public.touch(1)", "FUNCTION_NOT_ALLOWED");
    assert!(
        refusal.detail["nextSteps"]
            .to_string()
            .contains("--allow-function touch"),
        "{refusal:?}"
    );
    stack.init("--allow-function touch");
    assert_eq!(wire.value("SELECT public.touch(1)"), "1");
}

#[test]
fn honest_sql_runs_and_gives_what_postgres_gives() {
    let extra = "create extension pg_trgm; create function label(pets) returns text language sql stable as 'select $1.name';";
    let stack = Stack::serving(&format!("{PETS}{extra}"), PETS_GRANTS);
    let (mut wire, mut direct) = (stack.wire(), stack.direct());
    let chain = format!("SELECT name{} FROM pets ORDER BY id", " || 'x'".repeat(300));
    let arms = vec!["SELECT 1"; 200].join(" UNION ALL ");
    let alternatives = format!(
        "SELECT id FROM pets WHERE {} ORDER BY 1",
        vec!["age = 3"; 5000].join(" OR ")
    );
    for sql in [
        "SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY age) FROM pets",
        "SELECT name, rank() OVER w, sum(age) FILTER (WHERE age > 1) OVER w FROM pets WINDOW w AS (ORDER BY id) ORDER BY id",
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 5) SEARCH DEPTH FIRST BY i SET o SELECT * FROM n",
        "SELECT jsonb_path_query(doc, '$.a[*] ? (@ > 1)'), doc @? '$.a', doc['a'] FROM pets",
        "SELECT ts_rank(to_tsvector(name), q), ts_headline(name, q) FROM pets, websearch_to_tsquery('rex') q ORDER BY id",
        "SELECT name, similarity(name, 'Rexx') FROM pets WHERE name % 'Rexx' ORDER BY name <-> 'Rexx'",
        "SELECT gen_random_uuid() IS NULL, random() < 2, clock_timestamp() >= now(), sign(-2), int4('7'), uuid(md5('a'))",
        "SELECT owner_id, grouping(owner_id), count(*) FROM pets GROUP BY ROLLUP (owner_id) ORDER BY 1, 2",
        "SELECT p.label, label(p), row_to_json(p) FROM pets p TABLESAMPLE SYSTEM (100) ORDER BY id",
        "SELECT '2020-01-01'::timestamp AT TIME ZONE 'UTC', 'a' LIKE 'a' ESCAPE '!', 'a' SIMILAR TO 'a', trim(' a'), current_user",
        "SELECT pg_size_pretty(pg_table_size('pets')), pg_get_serial_sequence('pets', 'id'), (information_schema._pg_expandarray('{5}'::int[])).n",
        "SELECT relname FROM pg_class WHERE relname OPERATOR(pg_catalog.~) '^pets$' COLLATE pg_catalog.default",
        "SELECT * FROM xmltable('/a' PASSING '<a>1</a>' COLUMNS v int PATH '.')",
        "SELECT name FROM pets WHERE id = 1 FOR UPDATE",
        &chain,
        &arms,
        &alternatives,
    ] {
        assert_eq!(wire.rows(sql), direct.rows(sql), "{sql:.200}");
    }
}

#[test]
fn statements_past_a_limit_get_a_clear_error() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let mut wire = stack.wire();
    let deep = refused(
        &mut wire,
        &format!("SELECT 1{}", "+1".repeat(10_000)),
        "PARSE_ERROR",
    );
    assert!(deep.message.contains("nested too deeply"), "{deep:?}");
    refused(
        &mut wire,
        &format!("SELECT {}1{}", "(".repeat(50_000), ")".repeat(50_000)),
        "PARSE_ERROR",
    );

    let long = wire.fails(&format!("SELECT '{}'", "x".repeat(1 << 20)));
    assert!(long.message.contains("1048576"), "{}", long.message);
    assert_eq!(
        wire.value(&format!("SELECT length('{}')", "x".repeat(1_000_000))),
        "1000000"
    );

    let mut mcp = stack.mcp();
    let text =
        |chars: usize| json!({ "sql": format!("SELECT length('{}')", "é".repeat(chars - 17)) });
    assert_eq!(mcp.call("query", text(16_384))["rowCount"], 1);
    assert_eq!(mcp.fails("query", text(16_385))["code"], "INVALID_ARGUMENT");
}

#[test]
fn an_error_points_at_the_clients_own_text() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let position = |client: &mut postgres::Client, sql: &str| {
        let error = client.simple_query(sql).unwrap_err();
        error.as_db_error().unwrap().position().cloned().unwrap()
    };
    for sql in [
        "/* é */ SELECT name FROM pets WHERE nme = 'x'",
        "SELECT 'é' FROM pets; SELECT * FROM (TABLE pets) s ORDER BY nope",
    ] {
        assert_eq!(
            position(&mut stack.wire(), sql),
            position(&mut stack.direct(), sql),
            "{sql}"
        );
    }
}

#[test]
fn a_cached_verdict_does_not_cover_a_name_with_another_escape_character() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let mut wire = stack.wire();
    let call = |escape| format!(r#"select U&"pg_slee#0070" uescape '{escape}' (0)"#);
    assert_eq!(wire.fails(&call('!')).sql_state, "42883");

    refused(&mut wire, &call('#'), "FUNCTION_NOT_ALLOWED");
}

#[test]
fn lastval_is_refused_with_two_ways_that_work() {
    let tags = "create table tags (id int generated always as identity (start 7) primary key);";
    let stack = Stack::serving(&format!("{PETS}{tags}"), "--write pets,tags");
    let mut wire = stack.wire();
    wire.run("/* intent: test */ insert into tags default values");
    assert_eq!(wire.value("select currval('tags_id_seq')"), "7");
    let id = wire.value("/* intent: test */ insert into pets default values returning id");

    let message = refused(&mut wire, "select lastval()", "FUNCTION_NOT_ALLOWED").message;

    assert!(
        message.contains("RETURNING") && message.contains("currval"),
        "{message}"
    );
    assert_eq!(wire.value("select currval('pets_id_seq')"), id);
}
