//! TLS clients that decide by their own rule whether to trust a server's certificate.

use std::io::{Read, Write};
use std::sync::Arc;

use aws_lc_rs::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

/// The certificates that a server presents, and the name by which it was reached.
pub struct ServerChain<'a> {
    pub end_entity: &'a CertificateDer<'a>,
    pub intermediates: &'a [CertificateDer<'a>],
    pub server_name: &'a ServerName<'a>,
    pub now: UnixTime,
}

pub trait TrustRule: std::fmt::Debug + Send + Sync + 'static {
    fn check_chain(&self, chain: ServerChain) -> Result<(), Error>;
}

/// Applies a `TrustRule`, and verifies that the server has the certificate's key.
#[derive(Debug)]
pub struct RuleVerifier<R>(pub R);

pub(super) fn get_signature_algorithms() -> WebPkiSupportedAlgorithms {
    rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms
}

impl<R: TrustRule> ServerCertVerifier for RuleVerifier<R> {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        server_name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chain = ServerChain { end_entity, intermediates, server_name, now };
        self.0.check_chain(chain).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &get_signature_algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &get_signature_algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        get_signature_algorithms().supported_schemes()
    }
}

/// Starts a connection to `host` that trusts a certificate by `rule`. It never resumes a session, as CredSSP demands.
pub fn start_tls_client(host: &str, rule: impl TrustRule) -> Result<ClientConnection, Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    let mut config = builder.with_custom_certificate_verifier(Arc::new(RuleVerifier(rule))).with_no_client_auth();
    config.resumption = rustls::client::Resumption::disabled();
    let server_name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
    ClientConnection::new(Arc::new(config), server_name.map_err(|cause| Error::General(cause.to_string()))?)
}

/// The SHA-256 or SHA-1 hash of a certificate's DER bytes. It replaces the checks of the chain and the host name.
#[derive(Debug, Clone, PartialEq)]
pub struct CertificatePin(Vec<u8>);

impl CertificatePin {
    /// Letter case, colons and spaces are ignored.
    pub fn from_hex(text: &str) -> Option<Self> {
        let hash = hex::decode(text.replace([':', ' '], "").trim()).ok()?;
        [digest::SHA256_OUTPUT_LEN, digest::SHA1_OUTPUT_LEN].contains(&hash.len()).then_some(Self(hash))
    }

    pub fn from_certificate(certificate: &[u8]) -> Self {
        Self(digest::digest(&digest::SHA256, certificate).as_ref().to_vec())
    }

    pub fn format_hex(&self) -> String {
        hex::encode(&self.0)
    }
}

impl TrustRule for CertificatePin {
    fn check_chain(&self, chain: ServerChain) -> Result<(), Error> {
        let is_sha1 = self.0.len() == digest::SHA1_OUTPUT_LEN;
        let algorithm = if is_sha1 { &digest::SHA1_FOR_LEGACY_USE_ONLY } else { &digest::SHA256 };
        match digest::digest(algorithm, chain.end_entity).as_ref() {
            hash if hash == self.0 => Ok(()),
            hash => {
                Err(Error::General(format!("its certificate has the hash {}, not the pinned one", hex::encode(hash))))
            }
        }
    }
}

/// Wraps an HTTP client's connection in TLS that trusts only the pinned certificate.
impl<In: Transport> Connector<In> for CertificatePin {
    type Out = PinnedTransport;

    fn connect(&self, details: &ConnectionDetails, chained: Option<In>) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(transport) = chained else { return Ok(None) };
        let mut connection = start_tls_client(details.uri.host().unwrap_or_default(), self.clone())?;
        let mut socket = TransportAdapter::new(transport.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(PinnedTransport { buffers, stream: StreamOwned::new(connection, socket) }))
    }
}

pub struct PinnedTransport {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl std::fmt::Debug for PinnedTransport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("PinnedTransport")
    }
}

impl Transport for PinnedTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let byte_count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(byte_count);
        Ok(byte_count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
