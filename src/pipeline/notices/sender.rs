//! Posts a notice. Redirects are not followed, and no error names the address, which is a secret.

use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http_body_util::Full;
use hyper::Request;
use hyper::header::{CONTENT_TYPE, USER_AGENT};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use jiff::Timestamp;
use rustls::{ClientConfig, RootCertStore};
use secrecy::ExposeSecret;

use super::message::{Announcement, signature};
use crate::config::Notice;
use crate::pipeline::metrics::HEALTH_HEADER;
use crate::upstream::crypto_provider;

/// Well within the time for which the guard lends a notice to one engine.
const SEND_TIME: Duration = Duration::from_secs(10);
const PROBE_TIME: Duration = Duration::from_secs(3);

pub struct Sender(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Sender {
    pub fn new() -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let tls = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .build();
        Self(
            Client::builder(TokioExecutor::new())
                .pool_max_idle_per_host(0)
                .build(connector),
        )
    }

    pub async fn send(
        &self,
        destination: &Notice,
        announcement: &Announcement<'_>,
    ) -> anyhow::Result<()> {
        let (request, body) = match destination {
            Notice::Slack { url } => (
                Request::post(url.expose_secret()),
                announcement.for_slack().to_string(),
            ),
            Notice::Webhook { url, secret } => {
                let (id, now) = (announcement.id.to_string(), Timestamp::now().as_second());
                let body = serde_json::to_string(announcement)?;
                let request = Request::post(url.expose_secret())
                    .header(
                        "webhook-signature",
                        signature(secret.expose_secret().as_bytes(), &id, now, &body),
                    )
                    .header("webhook-id", id)
                    .header("webhook-timestamp", now);
                (request, body)
            }
        };
        let request = request
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("basalt/", env!("CARGO_PKG_VERSION")))
            .body(Full::from(body))?;
        let response = tokio::time::timeout(SEND_TIME, self.0.request(request))
            .await
            .context("no answer in time")??;
        ensure!(
            response.status().is_success(),
            "the receiver answered {}",
            response.status()
        );
        Ok(())
    }
}

/// Whether the links in notices lead to an engine, healthy or not. The error says why they do not.
pub async fn reaches_basalt(origin: &str) -> Result<(), String> {
    let probe = async {
        let answer = Sender::new().0.get(format!("{origin}/healthz").parse()?);
        let response = tokio::time::timeout(PROBE_TIME, answer)
            .await
            .context("no answer in time")??;
        ensure!(
            response.headers().contains_key(HEALTH_HEADER),
            "something else answers there, with {}",
            response.status()
        );
        Ok(())
    };
    probe.await.map_err(|error| format!("{error:#}"))
}
