//! The proxy port's certificate.

use std::sync::Arc;

use anyhow::Context;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::config::Config;
use crate::upstream;

pub struct Tls {
    pub acceptor: TlsAcceptor,
    /// SCRAM bound to the certificate.
    pub scram: ScramServerAuth,
}

impl Tls {
    pub fn load(config: &Config) -> anyhow::Result<Option<Self>> {
        let Some(files) = &config.tls else {
            return Ok(None);
        };
        let about_certificate = || {
            format!(
                "cannot use the TLS certificate {}",
                files.certificate.display()
            )
        };
        let about_key = || format!("cannot use the TLS key {}", files.key.display());

        let pem = std::fs::read(&files.certificate).with_context(about_certificate)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&pem)
            .collect::<Result<_, _>>()
            .with_context(about_certificate)?;
        anyhow::ensure!(
            !chain.is_empty(),
            "{}: it holds no PEM certificate",
            about_certificate()
        );
        let key = PrivateKeyDer::from_pem_file(&files.key).with_context(about_key)?;
        let mut server = ServerConfig::builder_with_provider(upstream::crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(about_key)?;
        // `sslnegotiation=direct` insists on this name.
        server.alpn_protocols = vec![b"postgresql".to_vec()];

        let mut scram = ScramServerAuth::new();
        // RFC 5929 defines no binding for a signature without a separate hash, such as Ed25519.
        if let Err(error) = scram.configure_certificate(&pem) {
            tracing::warn!(%error, "this certificate cannot be used for SCRAM channel binding");
        }
        Ok(Some(Self {
            acceptor: TlsAcceptor::from(Arc::new(server)),
            scram,
        }))
    }
}
