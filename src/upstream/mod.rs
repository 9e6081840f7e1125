//! The way to a Postgres server: connection strings, TLS, login, frames and connections.

mod cancel;
mod certificate;
mod connection;
mod dial;
mod driver;
mod error;
pub mod frames;
mod link;
mod login;
mod param;
mod pool;
mod replies;
pub mod send;
mod server_error;
mod statements;
mod stream;
mod target;
mod tls;

pub use cancel::Canceller;
pub use connection::{Connection, is_transaction_pooler};
pub use driver::client;
pub use error::Error;
pub use frames::{Column, Fields, FrameError};
pub use link::{Link, Message};
pub use param::{Bytea, Json, Param, ToParam, push_array_element};
pub use pool::{Lease, Pool};
pub use replies::{Replies, Rows};
pub use server_error::ServerError;
pub use stream::Stream;
pub use target::Target;
pub use tls::crypto_provider;
