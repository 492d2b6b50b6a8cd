//! Connects to an RDP server: TLS, then CredSSP with NTLM if the server asks for it, then the capabilities.

use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use ironrdp::connector::sspi::network_client::NetworkClient;
use ironrdp::connector::{BitmapConfig, ClientConnector, Config, ConnectionResult, Credentials, DesktopSize, sspi};
use ironrdp::pdu::gcc::KeyboardType;
use ironrdp::pdu::rdp::capability_sets::{BitmapCodecs, MajorPlatformType};
use ironrdp_blocking::Framed;
use rustls::{ClientConnection, StreamOwned};
use x509_cert::der::Decode;

use crate::base::files::{create_private_directory, write_file_atomically};
use crate::base::{Error, ErrorKind, Result};
use crate::services::RdpTarget;
use crate::services::tls::{CertificatePin, ServerChain, TrustRule, start_tls_client};

pub(super) const NETWORK_TIMEOUT: Duration = Duration::from_secs(30);
/// The size, the colour depth and the keyboard that the runtime requests, and so those of a bundle's templates.
const DESKTOP_SIZE: DesktopSize = DesktopSize { width: 1280, height: 800 };
const COLOUR_DEPTH: u32 = 16;
const US_KEYBOARD_LAYOUT: u32 = 0x409;

pub(super) struct EstablishedConnection {
    pub result: ConnectionResult,
    pub stream: StreamOwned<ClientConnection, TcpStream>,
    /// The bytes that were received after the last message of the handshake.
    pub unread_bytes: Vec<u8>,
}

/// Servers have self-signed certificates. `check_known_certificate` decides after the TLS handshake.
#[derive(Debug)]
struct AnyCertificate;

impl TrustRule for AnyCertificate {
    fn check_chain(&self, _: ServerChain) -> Result<(), rustls::Error> {
        Ok(())
    }
}

/// Only Kerberos would contact another host.
struct NoKerberos;

impl NetworkClient for NoKerberos {
    fn send(&self, _: &sspi::NetworkRequest) -> sspi::Result<Vec<u8>> {
        Err(sspi::Error::new(sspi::ErrorKind::NoAuthenticatingAuthority, "Kerberos is not supported"))
    }
}

fn build_config(target: &RdpTarget) -> Config {
    Config {
        credentials: Credentials::UsernamePassword {
            username: target.username.clone(),
            password: target.password.clone(),
        },
        domain: target.domain.clone(),
        enable_tls: true,
        enable_credssp: true,
        autologon: true,
        desktop_size: DESKTOP_SIZE,
        desktop_scale_factor: 0,
        bitmap: Some(BitmapConfig {
            lossy_compression: false,
            color_depth: COLOUR_DEPTH,
            codecs: BitmapCodecs(Vec::new()),
        }),
        keyboard_type: KeyboardType::IbmEnhanced,
        keyboard_subtype: 0,
        keyboard_layout: US_KEYBOARD_LAYOUT,
        keyboard_functional_keys_count: 12,
        client_name: "flowstep".to_owned(),
        client_build: 0,
        client_dir: String::new(),
        platform: MajorPlatformType::UNSPECIFIED,
        enable_server_pointer: false,
        pointer_software_rendering: false,
        enable_audio_playback: false,
        ime_file_name: String::new(),
        dig_product_id: String::new(),
        alternate_shell: String::new(),
        work_dir: String::new(),
        request_data: None,
        compression_type: None,
        multitransport_flags: None,
        hardware_id: None,
        license_cache: None,
        performance_flags: Default::default(),
        timezone_info: Default::default(),
    }
}

/// Trusts the first certificate that an address presents, and afterwards only that one. Call it before any
/// credential is sent.
fn check_known_certificate(certificate: &[u8], target: &RdpTarget, pin_directory: &Path) -> Result<()> {
    let file = pin_directory.join(target.address.authority().replace([':', '[', ']'], "_"));
    let pin = CertificatePin::from_certificate(certificate);
    match std::fs::read_to_string(&file) {
        Ok(text) if CertificatePin::from_hex(&text).as_ref() == Some(&pin) => Ok(()),
        Ok(_) => {
            let message = format!(
                "the certificate of {} is not the one that it presented before, so the password was not sent",
                target.address
            );
            let hint = format!("if it was renewed, and its SHA-256 is {}, remove {}", pin.format_hex(), file.display());
            Err(Error::new(ErrorKind::Refused, message).with_hint(hint))
        }
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            create_private_directory(pin_directory)?;
            write_file_atomically(&file, pin.format_hex().as_bytes())
        }
        Err(cause) => Err(Error::from_file_error("read", &file, cause)),
    }
}

fn open_socket(target: &RdpTarget) -> std::io::Result<TcpStream> {
    let mut result = Err(std::io::ErrorKind::AddrNotAvailable.into());
    for address in target.address.socket_addrs(|| None)? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, NETWORK_TIMEOUT));
    }
    let socket = result?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(NETWORK_TIMEOUT))?;
    socket.set_write_timeout(Some(NETWORK_TIMEOUT))?;
    Ok(socket)
}

pub(super) fn establish_connection(target: &RdpTarget, pin_directory: &Path) -> Result<EstablishedConnection> {
    let build_error = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Driver, format!("cannot connect to {}: {cause}", target.address))
            .with_hint("check --rdp-host, and backend.rdp_port, rdp_username and rdp_password in the deployment file")
    };
    let host = target.address.host_str().unwrap_or_default();
    let socket = open_socket(target).map_err(|cause| build_error(&cause))?;
    let local_address = socket.local_addr().map_err(|cause| build_error(&cause))?;
    let mut connector = ClientConnector::new(build_config(target), local_address);
    let mut framed = Framed::new(socket);
    let should_upgrade =
        ironrdp_blocking::connect_begin(&mut framed, &mut connector).map_err(|cause| build_error(&cause.report()))?;

    let tls = start_tls_client(host, AnyCertificate).map_err(|cause| build_error(&cause))?;
    let mut stream = StreamOwned::new(tls, framed.into_inner().0);
    stream.conn.complete_io(&mut stream.sock).map_err(|cause| build_error(&cause))?;
    let certificate = stream.conn.peer_certificates().and_then(<[_]>::first);
    let certificate = certificate.ok_or_else(|| build_error(&"it has no certificate"))?;
    check_known_certificate(certificate, target, pin_directory)?;
    let certificate = x509_cert::Certificate::from_der(certificate).map_err(|cause| build_error(&cause))?;
    let public_key = certificate.tbs_certificate.subject_public_key_info.subject_public_key.raw_bytes().to_vec();

    let upgraded = ironrdp_blocking::mark_as_upgraded(should_upgrade, &mut connector);
    let mut framed = Framed::new(stream);
    let result = ironrdp_blocking::connect_finalize(
        upgraded,
        connector,
        &mut framed,
        &mut NoKerberos,
        host.into(),
        public_key,
        None,
    )
    .map_err(|cause| build_error(&cause.report()))?;
    let (stream, unread_bytes) = framed.into_inner();
    Ok(EstablishedConnection { result, stream, unread_bytes: unread_bytes.to_vec() })
}
