//! Everything in MCP but tool calls: the handshake, discovery, pings and the tool list.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

/// What a server tells hosts about itself.
pub struct Listing {
    pub instructions: &'static str,
    /// A JSON array of MCP tool definitions.
    pub tools_json: &'static str,
}

#[derive(Clone)]
pub struct Session {
    instructions: &'static str,
    tools: Vec<Tool>,
}

impl Session {
    pub fn new(listing: &Listing) -> serde_json::Result<Self> {
        Ok(Self {
            instructions: listing.instructions,
            tools: serde_json::from_str(listing.tools_json)?,
        })
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}

impl ServerHandler for Session {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("basalt", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    /// Calls of listed tools are taken out before they reach the session.
    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let names: Vec<&str> = self.tools.iter().map(|tool| &*tool.name).collect();
        Err(ErrorData::invalid_params(
            format!("No such tool. The tools are {}.", names.join(", ")),
            None,
        ))
    }
}
