//! Random sequences of allowed requests get the same replies through the proxy as from Postgres.

use fastrand::Rng;

use super::raw::{Frames, Raw, Replies};
use crate::harness::{Database, Postgres, Sql, Stack};

const SEEDS: u64 = 8;
const ROUNDS: usize = 150;

const SCHEMA: &str = "
    create table pets (id int primary key, name text, age int check (age < 900), chip int unique deferrable initially deferred);
    create table visits (pet int, day int, note text, primary key (pet, day));
    insert into pets select n, 'Pet ' || n, n, n from generate_series(1, 6) n;
    insert into visits select n % 3 + 1, n, null from generate_series(1, 5) n;";

/// Each with its number of result columns. `$1` is an integer.
const STATEMENTS: &[(&str, usize)] = &[
    ("select * from pets order by id", 4),
    ("select name, age from pets where id = $1", 2),
    (
        "select p.name, v.day from pets p left join visits v on v.pet = p.id order by p.id, v.day",
        2,
    ),
    ("select from pets where id > $1", 0),
    ("select count(*), 'é' from visits -- a comment", 2),
    (
        "select name from pets where id < 3 order by id for update",
        1,
    ),
    ("select 12 / (id - $1) from pets order by id", 1),
    ("select name from pets where missing", 1),
    ("update pets set age = age + 1 where id = $1", 0),
    (
        "update pets set name = name where id = $1 returning id, age",
        2,
    ),
    ("update pets set age = 1000 where id = $1", 0),
    ("update pets set chip = 1 where id = 2", 0),
    ("update pets set age = missing", 0),
    (
        "insert into visits select $1, max(day) + n from visits, generate_series(1, 3) n group by n order by n returning day",
        1,
    ),
    ("insert into pets (id) values ($1)", 0),
    ("begin", 0),
    ("begin", 0),
    ("commit", 0),
    ("commit and chain", 0),
    ("rollback", 0),
    ("rollback", 0),
    ("savepoint a", 0),
    ("release a", 0),
    ("rollback to a", 0),
    (
        "declare p cursor for select name, age from pets where id > $1 order by id",
        0,
    ),
    (
        "declare q cursor with hold for select note from visits order by pet, day",
        0,
    ),
    ("fetch 2 from p", 2),
    ("fetch q", 1),
    ("move 1 in p", 0),
    ("close p", 0),
    ("close all", 0),
    ("deallocate s", 0),
    ("deallocate all", 0),
    ("discard all", 0),
    ("reset application_name", 0),
    ("set application_name = 'other'", 0),
    ("set local basalt.intent = 'local'", 0),
    ("show basalt.intent", 1),
    ("", 0),
];

struct Generator {
    random: Rng,
    log: Vec<String>,
    /// What was last parsed under each of [`Self::NAMES`], whether or not that worked.
    parsed: [(&'static str, usize); 3],
}

impl Generator {
    const NAMES: [&str; 3] = ["", "s", "t"];
    const PORTALS: [&str; 5] = ["", "", "w", "p", "q"];

    fn round(&mut self) -> Frames {
        (0..self.random.usize(1..6)).fold(Frames::new(), |frames, _| self.step(frames))
    }

    fn step(&mut self, frames: Frames) -> Frames {
        let slot = self.random.usize(..Self::NAMES.len());
        let (name, portal) = (Self::NAMES[slot], self.pick(&Self::PORTALS));
        let max_rows = self.pick(&[0, 0, 1, 2]);
        let choice = self.random.usize(..20);
        self.log.push(format!(
            "step {choice}: statement {name:?}, portal {portal:?}, limit {max_rows}"
        ));
        match choice {
            0..=4 => {
                let statements: Vec<_> = (0..self.pick(&[1, 1, 2, 3]))
                    .map(|_| self.statement().0)
                    .collect();
                // Executing what a failed Query leaves of the unnamed portal can crash Postgres.
                frames
                    .query(
                        &statements
                            .join("\n;")
                            .replace("$1", &self.random.u8(1..9).to_string()),
                    )
                    .close(b'P', "")
            }
            5..=9 => {
                let statement = self.statement();
                // Describing a FETCH later, when its cursor is gone, can crash Postgres.
                let name = if statement.0.starts_with("fetch") {
                    "fetch"
                } else {
                    ""
                };
                let frames = if name.is_empty() {
                    self.parsed[0] = statement;
                    frames
                } else {
                    frames.close(b'S', name).close(b'P', name)
                };
                self.bind(frames.parse(name, statement.0), name, name, statement)
                    .describe(b'P', name)
                    .execute(name, max_rows)
            }
            10 => self
                .parse(frames.close(b'S', name), slot)
                .describe(b'S', name),
            11 => self.parse(frames, slot),
            // FETCH names these portals, and the relay lets it fetch only from a read.
            12 | 13 if ["p", "q"].contains(&portal) => frames
                .close(b'S', "r")
                .parse("r", STATEMENTS[0].0)
                .bind(portal, "r", &[])
                .execute(portal, 1),
            12 => self.bind(frames, portal, name, self.parsed[slot]),
            13 => self
                .bind(frames, portal, name, self.parsed[slot])
                .execute(portal, max_rows),
            14 => frames.execute(portal, max_rows),
            15 => self.pick(
                &[(b'S', name), (b'P', portal)]
                    .map(|(target, name)| frames.clone().describe(target, name)),
            ),
            16 => frames.close(b'P', portal),
            17 => frames.flush(),
            _ => frames.sync(),
        }
    }

    fn parse(&mut self, frames: Frames, slot: usize) -> Frames {
        let mut statements = std::iter::repeat_with(|| self.statement());
        self.parsed[slot] = statements
            .find(|(sql, _)| !sql.starts_with("fetch"))
            .unwrap();
        frames.parse(Self::NAMES[slot], self.parsed[slot].0)
    }

    fn bind(
        &mut self,
        frames: Frames,
        portal: &str,
        name: &str,
        (sql, columns): (&str, usize),
    ) -> Frames {
        let (number, binary) = (self.random.i32(1..9), self.random.bool());
        let value = if binary {
            number.to_be_bytes().to_vec()
        } else {
            number.to_string().into_bytes()
        };
        let params = &[Some(&value[..])][..usize::from(sql.contains("$1"))];
        let results: Vec<_> = (0..self.pick(&[0, 1, columns]))
            .map(|_| self.random.u16(..2))
            .collect();
        frames.bind_as(portal, name, &[binary.into()], params, &results)
    }

    fn statement(&mut self) -> (&'static str, usize) {
        let statement = self.pick(STATEMENTS);
        self.log.push(format!("    {}", statement.0));
        statement
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }
}

/// How many `ReadyForQuery` a round gets depends on its errors, so its end is marked with replies
/// that change nothing and that no round is long enough to produce.
fn play(raw: &mut Raw, round: &Frames) -> Vec<String> {
    raw.send(
        &(0..9)
            .fold(round.clone().sync(), |frames, _| frames.close(b'S', "none"))
            .sync(),
    );
    let mut replies = Replies::default();
    while !replies.to_string().contains("3 3 3 3 3 3 3 3 3 Z") {
        let Some(reply) = raw.next_or_end() else {
            break;
        };
        replies.0.push(reply);
    }
    // Our own columns count in the numbers of this one message.
    let shown = |reply: &super::raw::Reply| match reply.tag {
        b'E' if reply.field(b'M').contains("result formats") => reply.to_string(),
        _ => format!("{reply:#}"),
    };
    replies.0.iter().map(shown).collect()
}

#[test]
fn random_requests_get_the_replies_that_postgres_gives() {
    // Odd sequences can find faults in Postgres itself, which other tests should not suffer from.
    let server = Postgres::private();
    let mut stack = Stack::on(&server, SCHEMA);
    stack.init("--write pets,visits --hold-over 100000 --refuse-over 100000 --budget off");
    stack.serve();
    let twin = Database::on(&server, SCHEMA);
    let startup = [("basalt.intent", "compare"), ("application_name", "test")];
    for seed in 0..SEEDS {
        let mut generator = Generator {
            random: Rng::with_seed(seed),
            log: Vec::new(),
            parsed: [("", 0); 3],
        };
        let (mut proxied, mut direct) = (
            Raw::with(&stack.wire_url(), &startup),
            Raw::with(&twin.admin_url(), &startup),
        );
        for round in 0..ROUNDS {
            generator.log.push(format!("round {round}"));
            let frames = generator.round();
            let (ours, theirs) = (play(&mut proxied, &frames), play(&mut direct, &frames));
            let recent = &generator.log[generator.log.len().saturating_sub(30)..];
            assert!(
                ours == theirs,
                "seed {seed}\n{}\nproxied: {}\ndirect:  {}",
                recent.join("\n"),
                ours.join(" "),
                theirs.join(" ")
            );
        }
        for raw in [&mut proxied, &mut direct] {
            raw.query("rollback");
        }
    }
    for table in ["pets", "visits"] {
        let rows = format!("select * from {table} order by 1, 2");
        assert_eq!(stack.admin().rows(&rows), twin.admin().rows(&rows));
    }
}
