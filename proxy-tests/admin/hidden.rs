//! Hidden columns, as an agent with its database password meets them.

use super::*;

const USERS: &str = "
create table users (
  id int primary key,
  email text,
  salary int,
  password_hash text,
  token_count int,
  yearly int generated always as (salary * 12) stored
);
create table admins (level int, primary key (id)) inherits (users);
create view emails as select id, email from users;
create view pay as select id from users where salary > 100;
create view everything as select id, to_jsonb(users) as whole from users;
create view relayed as select id from pay;
insert into users values (1, 'a@example.com', 500, 'hunter2', 3);
insert into admins (id, salary) values (2, 900);
";

#[track_caller]
fn assert_denied(agent: &mut postgres::Client, statements: &[&str]) {
    for sql in statements {
        assert_eq!(agent.fails(sql).sql_state, PERMISSION_DENIED, "{sql}");
    }
}

#[test]
fn secrets_are_hidden_unless_shown() {
    let stack = Stack::new(USERS);
    assert_has(
        &stack.init("--write users").stderr,
        "  public.users.password_hash\n",
    );
    let mut agent = writer(&stack);
    agent.run("update users set token_count = token_count + 1, salary = 1 where id = 1");
    assert_denied(&mut agent, &["select password_hash from users"]);

    stack.init("--show users.password_hash");
    stack.init("--write users");
    assert_eq!(
        agent.value("select password_hash from users where id = 1"),
        "hunter2"
    );
}

#[test]
fn no_table_view_or_computed_column_gives_a_hidden_value_away() {
    let stack = Stack::installed(USERS, "--write 'public.*'");
    stack.init("--hide users.salary");
    let mut agent = writer(&stack);
    assert_denied(
        &mut agent,
        &[
            "table users",
            "select users from users",
            "select id from users order by salary",
            "update users set salary = 1 where id = 1",
            "insert into users (id, salary) values (5, 1)",
            "update users set email = '' where id = 1 returning salary",
            "select yearly from users",
            "select salary from admins",
            "table pay",
            "table everything",
            "table relayed",
        ],
    );
    agent.run("table emails; update users set email = 'b@example.com' where id = 1");
    assert_has(
        &stack.try_init("--read pay").failed().stderr,
        "reads public.users.salary",
    );
    assert_has(
        &stack.try_init("--show users.yearly").failed().stderr,
        "computed from",
    );
}

#[test]
fn a_column_stays_hidden_through_renames_and_later_runs() {
    let stack = Stack::installed(USERS, "--read users --hide users.salary");
    stack.admin().run("alter table users rename salary to wage");
    stack.init("--write users");
    assert_denied(&mut stack.direct(), &["select wage from users"]);
    stack.init("--show users.wage");
    assert_eq!(
        stack
            .direct()
            .value("select yearly from users where id = 1"),
        "6000"
    );
}

#[test]
fn a_column_that_everyone_reads_cannot_be_called_hidden() {
    let stack = Stack::new(&format!("{USERS} grant select on users to public"));
    let refusal = stack.try_init("--read users").failed().stderr;
    assert_has(&refusal, "REVOKE SELECT ON public.users FROM PUBLIC");
}
