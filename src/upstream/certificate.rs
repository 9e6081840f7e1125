//! Judges a server's certificate as libpq does. Databases often have certificates that a browser
//! would refuse: self-signed ones, and ones whose only name is the common name.

use ring::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::oid_registry as oid;
use x509_parser::signature_algorithm::SignatureAlgorithm;
use x509_parser::x509::AttributeTypeAndValue;

#[derive(Debug)]
pub struct Verifier {
    /// With no roots any certificate is taken, as `sslmode=require` has it.
    pub trust: Option<Trust>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub struct Trust {
    pub roots: Vec<CertificateDer<'static>>,
    pub chains: std::sync::Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        if trust.roots.iter().any(|root| root == certificate) {
            if !parse(certificate)?.validity().is_valid() {
                return Err(CertificateError::Expired.into());
            }
        } else {
            // The name is the last thing that rustls checks, so these errors mean a good chain.
            match trust
                .chains
                .verify_server_cert(certificate, intermediates, name, ocsp, now)
            {
                Ok(_)
                | Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                )) => {}
                Err(error) => return Err(error),
            }
        }
        if self.checks_name && !common_name_matches(&parse(certificate)?, name) {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    // Both signatures are checked against the bare key, since rustls cannot read the version 1
    // certificates that older `openssl x509 -req` makes.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(certificate)?;
        let key = &certificate.public_key().subject_public_key.data;
        (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| {
                algorithm
                    .verify_signature(key, message, signed.signature())
                    .is_ok()
            })
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(certificate)?;
        let key = certificate.public_key().raw.into();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    let parsed = x509_parser::parse_x509_certificate(certificate);
    Ok(parsed.map_err(|_| CertificateError::BadEncoding)?.1)
}

/// The common name counts only when no alternative name is of the host's kind.
fn common_name_matches(certificate: &X509Certificate<'_>, name: &ServerName<'_>) -> bool {
    let Ok(alternatives) = certificate.subject_alternative_name() else {
        return false;
    };
    let is_address = matches!(name, ServerName::IpAddress(_));
    let mut alternatives = alternatives
        .iter()
        .flat_map(|names| &names.value.general_names);
    if alternatives.any(|alternative| match alternative {
        GeneralName::DNSName(_) => !is_address,
        GeneralName::IPAddress(_) => is_address,
        _ => false,
    }) {
        return false;
    }
    let common_name = certificate.subject().iter_common_name().next();
    let Some(Ok(pattern)) = common_name.map(AttributeTypeAndValue::as_str) else {
        return false;
    };
    let host = name.to_str();
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(suffix), Some((_, parent))) if !is_address => suffix.eq_ignore_ascii_case(parent),
        _ => pattern.eq_ignore_ascii_case(&host),
    }
}

/// `tls-server-end-point` of RFC 5929: the certificate under the hash that signed it, with SHA-256
/// in place of weaker ones. A signature that names no hash, such as Ed25519, has none.
pub fn end_point_hash(certificate: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let parsed = parse(certificate).ok()?;
    let signature = &parsed.signature_algorithm;
    let named = match SignatureAlgorithm::try_from(signature) {
        Ok(SignatureAlgorithm::RSASSA_PSS(parameters)) => {
            parameters.hash_algorithm_oid().to_owned()
        }
        _ => signature.algorithm.to_owned(),
    };
    let sha256 = [
        oid::OID_PKCS1_MD5WITHRSAENC,
        oid::OID_PKCS1_SHA1WITHRSA,
        oid::OID_PKCS1_SHA256WITHRSA,
        oid::OID_SIG_ECDSA_WITH_SHA256,
        oid::OID_NIST_HASH_SHA256,
    ];
    let sha384 = [
        oid::OID_PKCS1_SHA384WITHRSA,
        oid::OID_SIG_ECDSA_WITH_SHA384,
        oid::OID_NIST_HASH_SHA384,
    ];
    let sha512 = [
        oid::OID_PKCS1_SHA512WITHRSA,
        oid::OID_SIG_ECDSA_WITH_SHA512,
        oid::OID_NIST_HASH_SHA512,
    ];
    let (_, algorithm) = [
        (&sha256[..], &digest::SHA256),
        (&sha384[..], &digest::SHA384),
        (&sha512[..], &digest::SHA512),
    ]
    .into_iter()
    .find(|(names, _)| names.contains(&named))?;
    Some(digest::digest(algorithm, certificate).as_ref().to_vec())
}
