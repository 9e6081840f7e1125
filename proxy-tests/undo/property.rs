//! Random schemas, random runs and random edits by a person, from fixed seeds.
//!
//! After the undo every row is as it was before the run or as the person left it. When the
//! person did nothing, every row is as it was before.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Scene, cause, items};
use crate::harness::{Sql, text};

const SCHEMAS: u64 = 6;
const ROUNDS_PER_SCHEMA: u64 = 8;
const TABLES: usize = 4;
/// Few keys and few values, so that writes collide.
const KEYS: u32 = 9;

const VALUE_TYPES: [(&str, &[&str]); 8] = [
    ("text", &["''", "'NULL'", r#"'a "b", \c'"#, "null"]),
    (
        "json",
        &[
            r#"'{"b":1,  "a":2}'"#,
            r#"'{"a":2,"b":1}'"#,
            "'null'",
            "null",
        ],
    ),
    ("jsonb", &["'null'", "'1.0'", "'1'", "null"]),
    ("int[]", &["'[0:1]={5,6}'", "'{5,6}'", "'{NULL}'", "null"]),
    ("float8", &["'-0'", "0", "'NaN'", "0.30000000000000004"]),
    ("numeric", &["1.0", "1.00", "'NaN'", "null"]),
    (
        "interval",
        &["'1 day'", "'24 hours'", "'-1 mon +1 sec'", "null"],
    ),
    (
        "point",
        &["'(1,2)'", "'(0.1,-0)'", "'(1,2.0000000001)'", "null"],
    ),
];
const KEY_TYPES: [&str; 4] = ["int", "bigint", "text", "numeric"];
const ON_DELETE: [&str; 5] = ["cascade", "cascade", "set null", "no action", "restrict"];
const ON_UPDATE: [&str; 3] = ["cascade", "set null", "no action"];

#[test]
fn every_row_ends_as_before_the_run_or_as_the_person_left_it() {
    let (mut restored, mut conflicts) = (0, BTreeSet::new());
    for seed in 0..SCHEMAS {
        let mut world = World::new(seed);
        for round in 0..ROUNDS_PER_SCHEMA {
            let preview = world.play(round % 2 == 1, &format!("seed {seed}, round {round}"));
            for line in preview.iter().flat_map(items) {
                match line["conflict"].as_str() {
                    Some(conflict) => drop(conflicts.insert(conflict.to_owned())),
                    None => restored += 1,
                }
            }
        }
    }
    assert!(
        restored > 100 && conflicts.len() >= 4,
        "too tame: {restored} rows, {conflicts:?}"
    );
}

/// Rows by table and key, as text.
type Rows = BTreeMap<String, String>;

struct World {
    scene: Scene,
    rng: Rng,
    tables: Vec<Table>,
    story: String,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let key_type = KEY_TYPES[rng.usize(..KEY_TYPES.len())];
        let tables: Vec<_> = (0..TABLES)
            .map(|number| Table::new(number, &mut rng))
            .collect();
        let mut story = tables
            .iter()
            .map(|table| table.create(key_type, &mut rng))
            .collect::<String>();
        story.extend(tables.iter().map(|table| table.link(&mut rng)));
        Self {
            scene: Scene::new(&story),
            rng,
            tables,
            story,
        }
    }

    /// One run and its undo. Gives the preview, unless there was nothing to undo.
    fn play(&mut self, person_edits: bool, label: &str) -> Option<Value> {
        for _ in 0..40 {
            let sql = self.tables[self.rng.usize(..TABLES)].insert(&mut self.rng);
            self.as_person(&sql);
        }
        let before = self.rows();
        let run = self.agent_run();
        let after_run = self.rows();
        for _ in 0..if person_edits { 8 } else { 0 } {
            let sql = self.statement();
            self.as_person(&sql);
        }
        let left = self.rows();

        let preview = self.undo(&run);

        let undone = self.rows();
        let context = format!("{label}\n{}\n{preview:#?}", self.story);
        if !person_edits {
            assert_eq!(undone, before, "{context}");
        }
        for key in before.keys().chain(left.keys()).chain(undone.keys()) {
            let (row, persons) = (undone.get(key), left.get(key));
            assert!(
                row == persons || row == before.get(key),
                "{key} is {row:?} in {context}"
            );
            let edited = persons.is_some() && persons != after_run.get(key);
            assert!(
                row == persons || !edited,
                "a person's {key} became {row:?} in {context}"
            );
        }
        preview
    }

    fn agent_run(&mut self) -> Value {
        let run = self.scene.run(&[]);
        for _ in 0..self.rng.usize(4..14) {
            let sql = self.statement();
            match self.scene.try_write(&run, &sql) {
                Ok(_) => writeln!(self.story, "{sql}; -- agent").expect("a string"),
                Err(error) => assert_eq!(
                    error["code"], "SQL_ERROR",
                    "{sql}: {error:#}\n{}",
                    self.story
                ),
            }
        }
        run
    }

    fn undo(&mut self, run: &Value) -> Option<Value> {
        self.story.push_str("-- undo\n");
        match self
            .scene
            .mcp
            .try_call("preview_revert", super::with(run, json!({ "limit": 200 })))
        {
            Ok(preview) => {
                assert_eq!(self.scene.undo(run)["rows"], preview["rows"]);
                let misjudged = "select count(*) from basalt_guard.requests r where basalt_guard.has_other_contents(r) and purpose = 'UNDO'";
                assert_eq!(self.scene.app.value(misjudged), "0", "{}", self.story);
                Some(preview)
            }
            Err(error) => {
                assert_eq!(
                    text(&error["code"]),
                    "NOTHING_TO_REVERT",
                    "{}",
                    cause(&error)
                );
                None
            }
        }
    }

    /// Many random statements break a constraint; those are simply not part of the story.
    fn as_person(&mut self, sql: &str) {
        if self.scene.app.batch_execute(sql).is_ok() {
            writeln!(self.story, "{sql};").expect("a string");
        }
    }

    fn statement(&mut self) -> String {
        self.tables[self.rng.usize(..TABLES)].any_write(&mut self.rng)
    }

    fn rows(&mut self) -> Rows {
        let selects: Vec<_> = (0..TABLES)
            .map(|n| format!("select 't{n} ' || id, t::text from t{n} t"))
            .collect();
        let rows = self.scene.app.rows(&selects.join(" union all "));
        let split = |row: &String| {
            row.split_once('|')
                .map(|(key, row)| (key.into(), row.into()))
        };
        rows.iter().filter_map(split).collect()
    }
}

/// `id`, a `parent` in any table (itself too), a `slot` that may be unique, and a `value`.
struct Table {
    number: usize,
    value_type: &'static str,
    values: &'static [&'static str],
}

impl Table {
    fn new(number: usize, rng: &mut Rng) -> Self {
        let (value_type, values) = VALUE_TYPES[rng.usize(..VALUE_TYPES.len())];
        Self {
            number,
            value_type,
            values,
        }
    }

    fn create(&self, key_type: &str, rng: &mut Rng) -> String {
        let Self {
            number, value_type, ..
        } = self;
        let unique = ["", "unique", "unique", "unique deferrable"][rng.usize(..4)];
        format!(
            "create table t{number} (id {key_type} primary key, parent {key_type}, slot int {unique}, value {value_type});\n"
        )
    }

    fn link(&self, rng: &mut Rng) -> String {
        format!(
            "alter table t{} add foreign key (parent) references t{} on delete {} on update {};\n",
            self.number,
            rng.usize(..TABLES),
            ON_DELETE[rng.usize(..ON_DELETE.len())],
            ON_UPDATE[rng.usize(..ON_UPDATE.len())],
        )
    }

    fn insert(&self, rng: &mut Rng) -> String {
        let (id, parent, slot) = (key(rng), key_or_null(rng), key_or_null(rng));
        format!(
            "insert into t{} values ({id}, {parent}, {slot}, {})",
            self.number,
            self.value(rng)
        )
    }

    fn any_write(&self, rng: &mut Rng) -> String {
        let table = format!("t{}", self.number);
        let (one, some) = (
            key(rng),
            format!("{}, {}, {}", key(rng), key(rng), key(rng)),
        );
        match rng.u32(..9) {
            0 | 1 => self.insert(rng),
            2 => format!("delete from {table} where id = {one}"),
            3 => format!("delete from {table} where id in ({some})"),
            4 => format!("update {table} set id = {} where id = {one}", key(rng)),
            5 => format!(
                "update {table} set parent = {} where id in ({some})",
                key_or_null(rng)
            ),
            6 | 7 => format!(
                "update {table} set slot = {} where id = {one}",
                key_or_null(rng)
            ),
            _ => format!(
                "update {table} set value = {} where id in ({some})",
                self.value(rng)
            ),
        }
    }

    fn value(&self, rng: &mut Rng) -> &'static str {
        self.values[rng.usize(..self.values.len())]
    }
}

fn key(rng: &mut Rng) -> String {
    format!("'{}'", rng.u32(..KEYS))
}

fn key_or_null(rng: &mut Rng) -> String {
    if rng.u32(..4) == 0 {
        "null".into()
    } else {
        key(rng)
    }
}
