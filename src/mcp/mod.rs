//! The MCP front end.
//!
//! ```text
//! host ── stdio ─► `basalt mcp` ─┬─ handshake, tool list ─► session
//!                                └─ tool calls ─► proxy port ─► engine ─► tools ─► pipeline
//! ```

mod calls;
mod message;
mod session;
mod stdio;

pub use calls::Tools;
pub use message::Answer;
pub use session::Listing;

/// Serves tools that run in this process, on standard input and output.
pub async fn serve_stdio(listing: Listing, tools: impl Tools) -> anyhow::Result<()> {
    stdio::serve(&listing, calls::Calls::new(tools, stdio::StandardOutput)).await
}
