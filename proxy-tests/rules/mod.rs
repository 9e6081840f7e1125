//! The rules, the read-tracking rewrite and the catalogue cache, through the real engine.

mod changes;
mod hidden;
mod meaning;
mod settings;
mod statements;
mod tracking;

use postgres::Client;

use crate::harness::{Failure, Sql};

const PETS: &str = "
create table owners (id int primary key, name text not null);
create table pets (id serial primary key, owner_id int references owners, name text, age int, tags text[], doc jsonb);
create table breeds (id int primary key, name text);
insert into owners values (1, 'Ada'), (2, 'Bo'), (3, 'Cy');
insert into pets (owner_id, name, age, doc)
values (1, 'Rex', 3, '{\"a\": [1, 2]}'), (1, 'Tom', 3, null), (2, 'Kit', 7, null), (null, 'Stray', null, null);
insert into breeds values (1, 'Pug'), (2, 'Manx');
";
const PETS_GRANTS: &str = "--write owners,pets --read breeds";

/// Asserts that the rules refuse a statement on the wire for this reason.
#[track_caller]
fn refused(client: &mut Client, sql: &str, reason: &str) -> Failure {
    let failure = client.fails(sql);
    assert_eq!(
        (
            failure.sql_state.as_str(),
            failure.detail["reason"].as_str()
        ),
        ("BS007", Some(reason)),
        "{sql:.200}: {failure:?}"
    );
    failure
}
