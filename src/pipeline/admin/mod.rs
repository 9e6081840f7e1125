//! All that needs the admin's connection: giving agents access, upgrading and removing the guard.

mod access;
mod hiding;
mod init;
mod login;
mod names;
mod policy;
mod privileges;
mod removal;
mod request;
mod review;
mod session;
mod setup_code;
mod survey;
mod upkeep;

pub use access::Level;
pub use init::{Plan, TableSummary};
pub use login::{Login, Password, is_person_login, new_password, role_name};
pub use names::split_list;
pub use policy::Limits;
pub use removal::Removal;
pub use request::{AgentRls, Budget, MAX_ROWS, Request};
pub use session::Session;
pub use setup_code::SetupCode;
pub use upkeep::{end_connections, pause, resume, tables, upgrade, upgrade_script};
