//! TLS towards the server, set up from the `ssl*` keywords. Files are read for each connection, so
//! a renewed certificate needs no restart.

use std::sync::Arc;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::certificate::{Trust, Verifier};
use super::{Error, Stream, Target};

/// Asks for TLS. A server that has none is spoken to in the clear only if `sslmode` allows it.
pub async fn negotiate(
    target: &Target,
    host: &str,
    mut socket: TcpStream,
) -> Result<Stream, Error> {
    if !target.is("sslnegotiation", "direct") {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        // One byte exactly: whatever follows it in the clear must not pass for encrypted data.
        match socket.read_u8().await? {
            b'S' => {}
            b'N' if !target.requires_tls() => return Ok(Stream::Tcp(socket)),
            b'N' => {
                return Err(tls_error(
                    "the server does not offer it, and sslmode demands it",
                ));
            }
            _ => {
                return Err(Error::Protocol(
                    "the server did not answer as Postgres does",
                ));
            }
        }
    }
    let name = match ServerName::try_from(host.to_owned()) {
        Ok(name) => name,
        Err(_) if !target.is("sslmode", "verify-full") => socket.peer_addr()?.ip().into(),
        Err(error) => return Err(tls_error(error)),
    };
    let connector = TlsConnector::from(Arc::new(configure(target)?));
    let stream = connector.connect(name, socket).await.map_err(explain)?;
    Ok(Stream::Tls(Box::new(stream)))
}

/// The cryptography behind all of Basalt's TLS.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn configure(target: &Target) -> Result<ClientConfig, Error> {
    let versions: &[_] = if target.is("ssl_min_protocol_version", "TLSv1.3") {
        &[&rustls::version::TLS13]
    } else if target.is("ssl_max_protocol_version", "TLSv1.2") {
        &[&rustls::version::TLS12]
    } else {
        rustls::ALL_VERSIONS
    };
    let provider = crypto_provider();
    let verifier = Verifier {
        trust: trust(target, &provider)?,
        checks_name: target.is("sslmode", "verify-full"),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(tls_error)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match target.get("sslcert") {
        Some(path) if !target.is("sslcertmode", "disable") => {
            let key_path = target.get("sslkey").unwrap_or(path);
            let key = PrivateKeyDer::from_pem_file(key_path)
                .map_err(|error| unreadable("sslkey", key_path, error))?;
            let chain = read_all("sslcert", path)?;
            builder
                .with_client_auth_cert(chain, key)
                .map_err(tls_error)?
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    config.enable_sni = !target.is("sslsni", "0");
    Ok(config)
}

fn trust(target: &Target, provider: &Arc<CryptoProvider>) -> Result<Option<Trust>, Error> {
    let roots: Vec<CertificateDer<'static>> = match target.get("sslrootcert") {
        Some(path) if path != "system" => read_all("sslrootcert", path)?,
        // Anyone can get a certificate from a public authority, so its chain alone proves nothing.
        None if target.is("sslmode", "verify-ca") => {
            return Err(tls_error("sslmode=verify-ca needs sslrootcert"));
        }
        _ if target.is("sslmode", "verify-full") => rustls_native_certs::load_native_certs().certs,
        _ => return Ok(None),
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    let revoked: Vec<CertificateRevocationListDer<'static>> = match target.get("sslcrl") {
        Some(path) => read_all("sslcrl", path)?,
        None => Vec::new(),
    };
    let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider.clone())
        .with_crls(revoked)
        .build()
        .map_err(tls_error)?;
    Ok(Some(Trust { roots, chains }))
}

fn read_all<T: PemObject>(keyword: &str, path: &str) -> Result<Vec<T>, Error> {
    let found: Result<Vec<T>, _> = T::pem_file_iter(path).and_then(Iterator::collect);
    match found {
        Ok(found) if found.is_empty() => {
            Err(unreadable(keyword, path, "it has no such PEM section"))
        }
        found => found.map_err(|error| unreadable(keyword, path, error)),
    }
}

fn unreadable(keyword: &str, path: &str, error: impl std::fmt::Display) -> Error {
    tls_error(format!("cannot read {keyword} {path}: {error}"))
}

fn explain(error: std::io::Error) -> Error {
    let unknown_issuer = rustls::Error::from(rustls::CertificateError::UnknownIssuer);
    if error.get_ref().and_then(|inner| inner.downcast_ref()) == Some(&unknown_issuer) {
        return tls_error(
            "the server's certificate is from an unknown authority; name the authority's file in sslrootcert",
        );
    }
    tls_error(error)
}

fn tls_error(reason: impl std::fmt::Display) -> Error {
    Error::Tls(reason.to_string())
}
