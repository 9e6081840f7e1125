//! A Postgres server of the demo's own, which never outlives it.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use secrecy::ExposeSecret;

use crate::config::write_private;
use crate::pipeline::admin::new_password;
use crate::upstream::Target;

const SUPERUSER: &str = "postgres";

/// Where packages keep Postgres when they keep it off the PATH: a folder, and what the name of a
/// version's folder in it starts with.
const PACKAGE_FOLDERS: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// Waits for its input to close, which also happens when the demo is killed, and cleans up.
const JANITOR: &str = r#"read -r _; "$1" stop --pgdata "$2/data" --mode immediate; rm -rf "$2""#;

pub struct Postgres {
    pub superuser: Target,
    janitor: Child,
}

/// Postgres refuses to run as root, so root runs its programs as another user.
struct Programs {
    folder: PathBuf,
    user: Option<User>,
}

impl Postgres {
    pub fn start() -> Result<Self> {
        let programs = Programs::find()?;
        let password = new_password();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
            .local_addr()?
            .port();
        let url = format!("postgresql://127.0.0.1:{port}/postgres?sslmode=disable");
        let superuser = Target::parse(&url)?.with_login(SUPERUSER, password.expose_secret());

        let folder = programs.new_folder()?;
        let janitor = programs
            .command(Path::new("/bin/sh"))
            .args(["-c", JANITOR, "sh"])
            .args([&programs.folder.join("pg_ctl"), &folder])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let server = Self { superuser, janitor };

        let (data, log) = (folder.join("data"), folder.join("log"));
        let password_file = folder.join("password");
        write_private(&password_file, password.expose_secret().as_bytes())?;
        programs.hand_over(&password_file)?;
        let mut initdb = programs.postgres("initdb");
        initdb.args([
            "--username",
            SUPERUSER,
            "--auth",
            "scram-sha-256",
            "--no-sync",
        ]);
        initdb.args(["--encoding", "UTF8", "--no-locale", "--pwfile"]);
        finish(initdb.args([&password_file, &data]), &log)?;

        let options = format!(
            "-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        );
        let mut pg_ctl = programs.postgres("pg_ctl");
        pg_ctl.args(["start", "--wait", "--options", &options]);
        finish(
            pg_ctl.arg("--pgdata").arg(&data).arg("--log").arg(&log),
            &log,
        )?;
        Ok(server)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // This closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}

impl Programs {
    fn find() -> Result<Self> {
        let on_path = which::which("initdb")
            .ok()
            .and_then(|it| it.canonicalize().ok());
        let initdb = on_path.filter(|it| has_server(it)).or_else(packaged_initdb);
        let folder = initdb.as_deref().and_then(Path::parent).context(
            "the demo needs Postgres 14 or later on this machine, and found no initdb. Install it \
             with `apt install postgresql` or `brew install postgresql@18`, or put its bin folder on the PATH",
        )?;
        let user = if Uid::effective().is_root() {
            let nobody = User::from_name("nobody")?;
            Some(nobody.context("Postgres will not run as root, and there is no user `nobody`")?)
        } else {
            None
        };
        Ok(Self {
            folder: folder.to_owned(),
            user,
        })
    }

    fn new_folder(&self) -> Result<PathBuf> {
        // Root's own temporary folder may be closed to other users.
        let parent = match self.user {
            Some(_) => PathBuf::from("/tmp"),
            None => std::env::temp_dir(),
        };
        let folder = tempfile::Builder::new()
            .prefix("basalt-demo-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::path::absolute(parent)?)?;
        self.hand_over(folder.path())?;
        Ok(folder.keep())
    }

    fn hand_over(&self, path: &Path) -> Result<()> {
        if let Some(user) = &self.user {
            chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
        Ok(())
    }

    fn postgres(&self, program: &str) -> Command {
        self.command(&self.folder.join(program))
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        // In a group of its own, Ctrl-C reaches only the demo, which stops things in order.
        command
            .process_group(0)
            .current_dir("/")
            .stdin(Stdio::null());
        command.env_clear().env("LC_ALL", "C");
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }
}

fn finish(command: &mut Command, log: &Path) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed:\n{}{}",
        String::from_utf8_lossy(&output.stderr),
        fs::read_to_string(log).unwrap_or_default()
    );
    Ok(())
}

/// Homebrew's libpq has an initdb and no server.
fn has_server(initdb: &Path) -> bool {
    initdb.is_file() && initdb.with_file_name("postgres").is_file()
}

fn packaged_initdb() -> Option<PathBuf> {
    let version = |name: OsString, prefix: &str| {
        let rest = name.to_str()?.strip_prefix(prefix)?.trim_start_matches('@');
        Some(rest.parse::<u32>().unwrap_or_default())
    };
    let candidates = PACKAGE_FOLDERS.iter().flat_map(|(folder, prefix)| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|it| {
            Some((
                version(it.file_name(), prefix)?,
                it.path().join("bin/initdb"),
            ))
        })
    });
    let (_, newest) = candidates.filter(|(_, initdb)| has_server(initdb)).max()?;
    Some(newest)
}
