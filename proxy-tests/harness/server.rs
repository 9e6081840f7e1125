//! Postgres servers that the tests start for themselves.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Process, free_port, run, scratch_dir, try_connect};

/// Durability is given up for speed: no test cuts the power.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
max_connections = 400
max_locks_per_transaction = 256
fsync = off
full_page_writes = off
jit = off
";

/// `BASALT_TEST_PG_BIN`, else what `pg_config` names.
static BIN_DIR: LazyLock<PathBuf> =
    LazyLock::new(|| match std::env::var_os("BASALT_TEST_PG_BIN") {
        Some(dir) => dir.into(),
        None => run(Command::new("pg_config").arg("--bindir"))
            .ok()
            .stdout
            .trim()
            .into(),
    });

/// Postgres refuses to run as root, so root lends it an account.
static SERVER_USER: LazyLock<Option<User>> = LazyLock::new(|| {
    let nobody = || {
        User::from_name("nobody")
            .ok()
            .flatten()
            .expect("the user `nobody` exists")
    };
    Uid::effective().is_root().then(nobody)
});

/// A program of the Postgres version under test, deaf to the caller's `PG*` settings.
pub fn pg_command(program: &str) -> Command {
    let mut command = Command::new(BIN_DIR.join(program));
    super::stack::forget_caller(&mut command);
    command
}

/// A server on loopback that takes SCRAM passwords. Its socket is in `data_dir`.
pub struct Postgres {
    pub port: u16,
    pub data_dir: PathBuf,
    postmaster: Mutex<Option<Process>>,
}

impl Postgres {
    pub const SUPERUSER_PASSWORD: &str = "superuser-secret";

    /// The server that tests share, each in a database of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::private);
        &SHARED
    }

    /// A server that one test may restart or reconfigure.
    pub fn private() -> Self {
        let server = Self::create();
        server.start();
        server
    }

    /// A private server with a certificate for `localhost` and `127.0.0.1` from [`Self::ca_file`].
    pub fn with_tls() -> Self {
        let server = Self::create();
        server.issue_certificate().expect("a test certificate");
        server.configure("ssl = on");
        server.start();
        server
    }

    pub fn ca_file(&self) -> PathBuf {
        self.data_dir.join("ca.crt")
    }

    pub fn superuser_url(&self, database: &str) -> String {
        format!(
            "postgres://postgres:{}@127.0.0.1:{}/{database}",
            Self::SUPERUSER_PASSWORD,
            self.port
        )
    }

    /// The major version.
    pub fn version(&self) -> u32 {
        let version = fs::read_to_string(self.data_dir.join("PG_VERSION")).expect("PG_VERSION");
        version.trim().parse().expect("a major version")
    }

    /// Returns once the server takes logins.
    pub fn start(&self) {
        let mut postmaster = Process::spawn(&mut self.as_server_user("postgres"));
        let url = self.superuser_url("postgres");
        postmaster.wait_while_running("a first login", |_| try_connect(&url).ok());
        *self.postmaster.lock() = Some(postmaster);
    }

    /// Stops the server with no checkpoint, so that the next start has to recover.
    pub fn crash(&self) {
        self.stop(Signal::SIGQUIT);
    }

    pub fn restart(&self) {
        self.stop(Signal::SIGINT);
        self.start();
    }

    fn stop(&self, mode: Signal) {
        if let Some(mut postmaster) = self.postmaster.lock().take() {
            postmaster.stop(mode);
        }
    }

    fn create() -> Self {
        let server = Self {
            port: free_port(),
            data_dir: scratch_dir(),
            postmaster: Mutex::default(),
        };
        hand_over(&server.data_dir);
        let password_file = scratch_dir().join("password");
        write_private(&password_file, Self::SUPERUSER_PASSWORD);
        run(server
            .as_server_user("initdb")
            .args(["--username=postgres", "--auth=scram-sha-256", "--no-sync"])
            .args(["--encoding=UTF8", "--locale=C", "--pwfile"])
            .arg(password_file))
        .ok();
        server.configure(&format!(
            "{SETTINGS}port = {}\nunix_socket_directories = '{}'",
            server.port,
            server.data_dir.display()
        ));
        server
    }

    fn configure(&self, settings: &str) {
        let file = self.data_dir.join("postgresql.conf");
        let current = fs::read_to_string(&file).expect("postgresql.conf");
        fs::write(file, format!("{current}\n{settings}\n")).expect("postgresql.conf is writable");
    }

    fn as_server_user(&self, program: &str) -> Command {
        let mut command = pg_command(program);
        command.arg("-D").arg(&self.data_dir).current_dir("/");
        if let Some(user) = &*SERVER_USER {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    fn issue_certificate(&self) -> Result<(), rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "Test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["localhost".into(), "127.0.0.1".into()])?
            .signed_by(&key, &authority)?;
        write_private(&self.ca_file(), &authority.pem());
        write_private(&self.data_dir.join("server.crt"), &certificate.pem());
        write_private(&self.data_dir.join("server.key"), &key.serialize_pem());
        Ok(())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

fn write_private(file: &Path, content: &str) {
    fs::write(file, content).expect("a scratch file");
    fs::set_permissions(file, Permissions::from_mode(0o600)).expect("the file is ours");
    hand_over(file);
}

fn hand_over(path: &Path) {
    if let Some(user) = &*SERVER_USER {
        chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())).expect("root may chown");
    }
}
