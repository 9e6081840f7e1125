//! The MCP front end.
//!
//! ```text
//! host ── stdio ─► `basalt mcp` ─┬─ handshake, tool list ─► session
//!                                └─ tool calls ─► proxy port ─► engine ─► tools ─► pipeline
//! ```

mod bridge;
mod calls;
mod login;
mod message;
pub mod read_only;
mod session;
mod stdio;
mod stream;
mod tools;

pub use bridge::bridge;
pub use calls::Tools;
pub use login::{BridgeTarget, ask_status};
pub use message::Answer;
pub use session::Listing;
pub use stream::serve_stream;

/// Serves tools that run in this process, on standard input and output.
pub async fn serve_stdio(listing: Listing, tools: impl Tools) -> anyhow::Result<()> {
    stdio::serve(&listing, calls::Calls::new(tools, stdio::StandardOutput)).await
}
