//! Getting a signing page in front of the person.

use std::env;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use console::style;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::hint;
use crate::config::{Config, reachable};
use crate::pages;
use crate::pipeline::Engine;

/// Time for the open page to fetch the outcome before its server goes away.
const LINGER: Duration = Duration::from_millis(1200);

/// The pages, served by this process unless an engine has their address.
pub struct Pages(Option<(CancellationToken, JoinHandle<io::Result<()>>)>);

impl Pages {
    /// Passkeys are bound to the pages' origin, so no other port will do.
    pub async fn ensure(engine: &Arc<Engine>) -> Result<Self> {
        let address = engine.config().pages;
        let listener = match pages::Listener::bind(address).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Ok(Self(None)),
            bound => bound.with_context(|| format!("cannot serve the page on {address}"))?,
        };
        let stop = CancellationToken::new();
        let server = tokio::spawn(pages::serve(listener, Arc::clone(engine), stop.clone()));
        Ok(Self(Some((stop, server))))
    }

    pub async fn close(self) {
        if let Some((stop, server)) = self.0 {
            sleep(LINGER).await;
            stop.cancel();
            let _ = timeout(LINGER, server).await;
        }
    }
}

/// Prints the link, and opens it if this machine has a screen.
pub fn offer_link(config: &Config, purpose: &str, link: &str) {
    eprintln!("{purpose}:\n\n  {}\n", style(link).cyan().for_stderr());
    if has_display() {
        // The link is on the screen, so a browser that fails to start loses nothing.
        let _ = open::that_detached(link);
    } else if config.pages_origin.is_none() {
        let address = reachable(config.pages);
        let host = nix::unistd::gethostname().unwrap_or_default();
        hint(format_args!(
            "This machine has no display. On the one with your browser, first run:\n  \
             ssh -N -L {}:{address} {}",
            address.port(),
            host.display(),
        ));
    }
}

fn has_display() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(target_os = "macos") {
        !is_set("SSH_CONNECTION")
    } else {
        is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")
    }
}
