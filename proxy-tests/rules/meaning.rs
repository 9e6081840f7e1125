//! The rewrite never changes what a query means: the proxy and Postgres give the same answer or error.

use fastrand::Rng;
use postgres::{Client, SimpleQueryMessage};

use super::{PETS, PETS_GRANTS};
use crate::harness::*;

/// The column names and sorted rows, or the SQLSTATE.
pub fn outcome(client: &mut Client, sql: &str) -> Result<(Vec<String>, Vec<String>), String> {
    let messages = client
        .simple_query(sql)
        .map_err(|error| Failure::from(error).sql_state)?;
    let (mut names, mut rows) = (Vec::new(), Vec::new());
    for message in messages {
        match message {
            SimpleQueryMessage::RowDescription(columns) => {
                names.extend(columns.iter().map(|column| column.name().to_owned()));
            }
            SimpleQueryMessage::Row(row) => rows.push(format!(
                "{:?}",
                (0..row.len()).map(|at| row.get(at)).collect::<Vec<_>>()
            )),
            _ => {}
        }
    }
    rows.sort();
    Ok((names, rows))
}

#[test]
fn the_hard_cases_keep_their_meaning() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let (mut wire, mut direct) = (stack.wire(), stack.direct());
    let widest = format!("select {} from pets", vec!["id"; 1664].join(","));
    for sql in [
        "select name from pets order by 1",
        "select name from pets order by 2",
        "select name from pets order by - -1",
        "select name from pets order by - -2",
        "select distinct on (2) name from pets",
        "select (select max(p.age)) from pets p",
        "select (select max(age) from owners) from pets",
        "select (select count(*) filter (where p.age > 3) from breeds limit 1) from pets p",
        "select (select max(age) from generate_series(1, 2)) from pets",
        "select (select max(key) from jsonb_each('{\"a\": 1}')) from pets",
        "select (select max(key) from generate_series(1, 1)) from pets, jsonb_each(doc)",
        "select p.count from pets p",
        "select (age).max from pets",
        "select 1 from pets order by count(*)",
        "select 1 from pets having true",
        "select 1 from pets group by ()",
        "select from pets",
        "select s, row_to_json(s), (s).*, row(s.*) from (select id from pets) s",
        "select (s.*), s.* as x from (select id from pets) s",
        "select s.to_json from (select id from pets) s",
        "select * from (select id from pets) s (a, b)",
        "select * from (select id, id from pets) s, breeds",
        "select * from (select age + 1, age::text, 1::int from pets) s, breeds",
        "select * from (table pets) a natural join (table pets) b",
        "select * from (table owners) a full join (table pets) b using (id), breeds",
        "select j.* from ((table owners) a cross join breeds) j",
        "with p as (table pets) select * from p where (id, name) in (select id, name from p) and exists (table p)",
        "with p as (select id from pets) select id from p where id in (select * from p)",
        "with p as (select id from pets) select p.id, (select json_agg(x) from p x) from p",
        "with recursive a as (select * from b), b as (select id from pets) select b.id, a.* from a, b",
        "with p (x) as (select id from pets) select * from p a, p b",
        "select xmin from pets p (xmin)",
        "select 1 from pets p (a, a)",
        "select id as \"basalt.1\" from pets order by \"basalt.1\"",
        "select name from pets order by \"basalt.2\"",
        "select * from pets, lateral (select pets.*) s",
        "select*from pets--",
        "(select name from pets) order by id limit 2",
        "select p.name as as from pets p",
        "select 1 is not distinct from age distinct from pets",
        &widest,
    ] {
        assert_eq!(
            outcome(&mut wire, sql),
            outcome(&mut direct, sql),
            "{sql:.200}"
        );
    }
}

/// Makes queries whose FROM items all have, or seem to have, the columns `id` and `name`.
pub struct Queries {
    random: Rng,
    names: usize,
    tables: Vec<String>,
}

impl Queries {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            names: 0,
            tables: ["pets", "owners", "breeds"].map(String::from).into(),
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    pub fn query(&mut self, depth: u8) -> String {
        match self.random.u8(..10) {
            0 => format!("table {}", self.pick(&self.tables.clone())),
            1..=3 if depth > 0 => {
                let (name, body) = (self.name(), self.query(depth - 1));
                self.tables
                    .extend([name.clone(), name.clone(), name.clone()]);
                let select = self.select(depth - 1);
                self.tables.truncate(self.tables.len() - 3);
                format!("with {name} as ({body}) {select}")
            }
            _ => self.select(depth),
        }
    }

    fn select(&mut self, depth: u8) -> String {
        let (a, b) = (self.name(), self.name());
        let mut from = self.item(depth, &a);
        let mut other = a.clone();
        if self.random.bool() {
            let item = self.item(depth, &b);
            from += &self.pick(&[
                format!(" join {item} on {a}.id = {b}.id"),
                format!(" left join {item} on {a}.id = {b}.id + 1"),
                format!(" right join {item} using (id)"),
                format!(" full join {item} using (id, name)"),
                format!(" natural left join {item}"),
                format!(", {item} where {a}.id <= {b}.id"),
            ]);
            other = b;
        }
        let table = self.pick(&self.tables.clone());
        let targets = self.pick(&[
            "*".to_owned(),
            "*".to_owned(),
            format!("{a}.*"),
            format!("{other}.*"),
            format!("{other}.*, 1 as one"),
            format!("{a}.id as first, {other}.*"),
            format!("{a}.*, {other}.name as second"),
            format!("{a}.id, {other}.name"),
            format!("{a}.id, {other}.name, count(*) over ()"),
            format!("{a}.id, {a}.name, (select count(*) from (table {table}) x)"),
            format!("distinct {a}.id, {other}.name"),
            format!("max({a}.id) as id, min({other}.name) as name"),
        ]);
        let order = self.pick(&["", "", "", " order by 1", " order by 3"]);
        format!("select {targets} from {from}{order}")
    }

    fn item(&mut self, depth: u8, alias: &str) -> String {
        if depth > 0 && self.random.bool() {
            format!("({}) {alias}", self.query(depth - 1))
        } else {
            format!("{} {alias}", self.pick(&self.tables.clone()))
        }
    }
}

#[test]
fn random_queries_keep_their_meaning() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let (mut wire, mut direct) = (stack.wire(), stack.direct());
    let mut answered = 0;
    for seed in 0..500 {
        let sql = Queries::new(seed).query(2);
        let expected = outcome(&mut direct, &sql);
        assert_eq!(outcome(&mut wire, &sql), expected, "seed {seed}: {sql}");
        answered += usize::from(expected.is_ok());
    }
    assert!(answered > 250, "only {answered} queries were valid");
}
