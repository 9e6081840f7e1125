//! Function bodies are not checked when they are loaded, so they are checked here.

use super::Guarded;
use crate::harness::Sql;

const OURS: &str = "p.pronamespace in ('basalt'::regnamespace, 'basalt_guard'::regnamespace)";

/// What the checker says of itself at every query that is built as text.
const CANNOT_TELL: &str = "cannot determinate a result of dynamic SQL";

/// Planning a query may call `current_agent`, so the superuser has to pass for one.
fn superuser_as_agent(guard: &Guarded) -> postgres::Client {
    let mut superuser = guard.stack.database.superuser();
    superuser.run("update basalt_guard.agents set role_name = session_user");
    superuser
}

#[test]
fn plpgsql_check_finds_nothing() {
    let guard = Guarded::crm();
    let mut superuser = superuser_as_agent(&guard);
    superuser.run("create extension plpgsql_check; set search_path = pg_catalog, pg_temp");
    let findings = superuser.rows(&format!(
        "select p.oid::regproc, found.lineno, found.level, found.message, found.detail
         from pg_proc p join pg_language l on l.oid = p.prolang and l.lanname = 'plpgsql',
           public.plpgsql_check_function_tb(
             p.oid, coalesce((select min(t.tgrelid) from pg_trigger t where t.tgfoid = p.oid), 0), fatal_errors => false) found
         where {OURS} and found.message <> '{CANNOT_TELL}'"
    ));
    assert!(findings.is_empty(), "{}", findings.join("\n"));
}

#[test]
fn every_sql_function_compiles() {
    let guard = Guarded::crm();
    let mut superuser = superuser_as_agent(&guard);
    let checked = superuser.rows(&format!(
        "set search_path = pg_catalog, pg_temp;
         select fmgr_sql_validator(p.oid) from pg_proc p join pg_language l on l.oid = p.prolang where l.lanname = 'sql' and {OURS}"
    ));
    assert!(checked.len() > 50);
}

#[test]
fn indexed_text_has_one_collation() {
    let strays = Guarded::crm().admin.rows(
        "select i.indexrelid::regclass from pg_index i join pg_class c on c.oid = i.indrelid, unnest(i.indcollation) used
         where c.relnamespace = 'basalt_guard'::regnamespace and used not in (0, '\"C\"'::regcollation)",
    );
    assert_eq!(strays, [""; 0]);
}

/// Row images that were written under different settings would not compare equal.
#[test]
fn functions_that_pin_the_form_of_values_agree() {
    let strays = Guarded::crm().admin.rows(&format!(
        "select p.oid::regproc from pg_proc p, pg_proc model
         where {OURS} and model.oid = 'basalt.exact_text'::regproc
           and p.proconfig::text like '%extra_float_digits%' and not p.proconfig @> model.proconfig"
    ));
    assert_eq!(strays, [""; 0]);
}
