//! The guard's SQL as this binary ships it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

use ring::digest::{Context, SHA256};

#[derive(rust_embed::Embed)]
#[folder = "guard"]
struct Embedded;

/// A migration's folder is `NNNN`, or this after it if programs on either side of it still work.
const COMPATIBLE_SUFFIX: &str = "-compatible";

pub struct Release {
    migrations: Vec<Migration>,
    functions: String,
    fingerprint: String,
}

pub struct Migration {
    pub version: u32,
    pub breaking: bool,
    pub(super) sql: String,
}

impl Release {
    pub fn shipped() -> &'static Self {
        static SHIPPED: LazyLock<Release> = LazyLock::new(|| Release::from_files(&files()));
        &SHIPPED
    }

    fn from_files(files: &BTreeMap<String, String>) -> Self {
        let mut migrations = Vec::<Migration>::new();
        let mut functions = String::new();
        let mut hash = Context::new(&SHA256);
        for (path, sql) in files {
            let text = match path.split('/').collect::<Vec<_>>()[..] {
                ["functions", ..] => {
                    hash.update(sql.as_bytes());
                    &mut functions
                }
                ["migrations", folder, _] => &mut migration_in(folder, &mut migrations).sql,
                _ => continue,
            };
            let _ = writeln!(text, "-- guard/{path}\n{sql}");
        }
        Self {
            migrations,
            functions,
            fingerprint: hex::encode(hash.finish()),
        }
    }

    pub fn version(&self) -> u32 {
        self.migrations.last().map_or(0, |last| last.version)
    }

    /// The hash of the function definitions.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub(super) fn functions(&self) -> &str {
        &self.functions
    }

    pub fn migrations_after(&self, version: u32) -> &[Migration] {
        let applied = self.migrations.partition_point(|it| it.version <= version);
        &self.migrations[applied..]
    }

    /// The statements that bring a guard of that version (0: none) up to this release.
    /// They must run in one transaction.
    pub fn script(&self, installed: u32) -> String {
        let mut script = "set local check_function_bodies = off;\n".to_owned();
        for Migration {
            version,
            breaking,
            sql,
        } in self.migrations_after(installed)
        {
            let _ = writeln!(
                script,
                "{sql}insert into basalt_guard.migrations values ({version}, {breaking});\n"
            );
        }
        let _ = write!(
            script,
            "{}select basalt_guard.finish_install('{}');",
            self.functions, self.fingerprint
        );
        script
    }
}

fn migration_in<'a>(folder: &str, migrations: &'a mut Vec<Migration>) -> &'a mut Migration {
    let compatible = folder.strip_suffix(COMPATIBLE_SUFFIX);
    let version = compatible
        .unwrap_or(folder)
        .parse()
        .expect("a migration's folder is named by its number");
    if migrations.last().is_none_or(|last| last.version != version) {
        migrations.push(Migration {
            version,
            breaking: compatible.is_none(),
            sql: String::new(),
        });
    }
    migrations.last_mut().expect("one was just added")
}

/// The SQL files by their path under `guard/`.
fn files() -> BTreeMap<String, String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let files = Embedded::iter()
        .filter(|path| path.ends_with(".sql"))
        .filter_map(|path| Some((path.to_string(), text(&Embedded::get(&path)?.data))))
        .collect();
    #[cfg(debug_assertions)]
    let files = overlaid(files);
    files
}

/// Lets the upgrade tests play another release: the variable names a JSON file of paths and
/// their SQL. Release builds do not have this.
#[cfg(debug_assertions)]
fn overlaid(mut files: BTreeMap<String, String>) -> BTreeMap<String, String> {
    if let Some(path) = std::env::var_os("BASALT_TEST_GUARD_OVERLAY") {
        let json = std::fs::read(path).expect("the overlay is readable");
        let overlay: BTreeMap<_, _> = serde_json::from_slice(&json).expect("the overlay is JSON");
        files.extend(overlay);
    }
    files
}
