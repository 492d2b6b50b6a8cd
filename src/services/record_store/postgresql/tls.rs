//! Verifies a server's certificate as far as libpq does for each `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, Error, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use super::settings::{ConnectionSettings, resolve_home_file};
use crate::services::record_store::options::SqlResult;
use crate::services::tls::{RuleVerifier, ServerChain, TrustRule, get_signature_algorithms};

#[derive(Debug)]
struct RootFileRule {
    /// If `None`, any certificate is accepted: the connection is encrypted, but the server is not authenticated.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_host_name: bool,
}

impl TrustRule for RootFileRule {
    fn check_chain(&self, chain: ServerChain) -> Result<(), Error> {
        let ServerChain { end_entity, intermediates, server_name, now } = chain;
        let Some(roots) = &self.roots else { return Ok(()) };
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &store,
            intermediates,
            now,
            get_signature_algorithms().all,
        ) {
            // `openssl req -x509` marks a self-signed certificate as a CA's, which webpki rejects for a server.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if roots.contains(end_entity) => {}
            result => result?,
        }
        if self.checks_host_name {
            verify_server_name(&certificate, server_name)?;
        }
        Ok(())
    }
}

fn format_file_error(file: &Path, cause: impl std::fmt::Display) -> String {
    format!("{} cannot be read ({cause})", file.display())
}

fn load_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|cause| format_file_error(file, cause))
}

/// A mode that verifies uses the system's certificates if there is no root file.
pub fn build_tls_config(settings: &ConnectionSettings, base_directory: &Path) -> SqlResult<ClientConfig> {
    let resolve_file = |key, default_name: &str| -> PathBuf {
        let configured = settings.get_value(key).map(|file| base_directory.join(file));
        configured.unwrap_or_else(|| resolve_home_file(".postgresql").join(default_name))
    };
    let must_verify = settings.get_ssl_mode().starts_with("verify");
    let root_file = resolve_file("sslrootcert", "root.crt");
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match settings.get_value("sslrootcert") {
        Some("system") => builder.with_platform_verifier()?,
        None if must_verify && !root_file.exists() => builder.with_platform_verifier()?,
        _ => {
            let rule = RootFileRule {
                roots: (must_verify || root_file.exists()).then(|| load_certificates(&root_file)).transpose()?,
                checks_host_name: settings.get_ssl_mode() == "verify-full",
            };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(RuleVerifier(rule)))
        }
    };
    let certificate_file = resolve_file("sslcert", "postgresql.crt");
    let mut config = if certificate_file.exists() {
        let key_file = resolve_file("sslkey", "postgresql.key");
        let key = PrivateKeyDer::from_pem_file(&key_file).map_err(|cause| format_file_error(&key_file, cause))?;
        builder.with_client_auth_cert(load_certificates(&certificate_file)?, key)?
    } else {
        builder.with_no_client_auth()
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}
