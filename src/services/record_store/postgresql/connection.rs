//! Opens a connection to the first server that accepts one.

use std::path::Path;
use std::time::Duration;

use postgres::config::{ChannelBinding, SslMode, SslNegotiation, TargetSessionAttrs};
use postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::{ConnectionSettings, ServerAddress};
use super::tls::build_tls_config;
use crate::services::record_store::options::SqlResult;

/// libpq's default is to wait without a limit.
const DEFAULT_CONNECT_TIMEOUT_SECONDS: u64 = 30;

fn build_config(settings: &ConnectionSettings, server: &ServerAddress, base_directory: &Path) -> SqlResult<Config> {
    let mut config = Config::new();
    let seconds = settings.get_value("connect_timeout").and_then(|text| text.parse().ok()).filter(|count| *count > 0);
    let timeout = Duration::from_secs(seconds.unwrap_or(DEFAULT_CONNECT_TIMEOUT_SECONDS));
    config.host(server.host).port(server.port).connect_timeout(timeout).tcp_user_timeout(timeout);
    if let Some(ip_address) = server.ip_address {
        config.hostaddr(ip_address.parse()?);
    }
    settings.get_value("user").map(|user| config.user(user));
    settings.get_value("dbname").map(|database| config.dbname(database));
    settings.get_value("options").map(|options| config.options(options));
    settings.get_value("application_name").map(|name| config.application_name(name));
    settings.find_password(server, base_directory).map(|password| config.password(password));
    config.channel_binding(match settings.get_value("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        None | Some("prefer") => ChannelBinding::Prefer,
        Some(_) => ChannelBinding::Require,
    });
    config.target_session_attrs(match settings.get_value("target_session_attrs") {
        Some("read-write" | "primary") => TargetSessionAttrs::ReadWrite,
        Some("read-only" | "standby") => TargetSessionAttrs::ReadOnly,
        _ => TargetSessionAttrs::Any,
    });
    if settings.get_value("sslnegotiation") == Some("direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    Ok(config)
}

fn connect_to_server(
    settings: &ConnectionSettings,
    server: &ServerAddress,
    base_directory: &Path,
) -> SqlResult<Client> {
    let config = build_config(settings, server, base_directory)?;
    let connect_plain = || -> SqlResult<_> { Ok(config.clone().ssl_mode(SslMode::Disable).connect(NoTls)?) };
    let connect_tls = |mode| -> SqlResult<_> {
        let connector = MakeRustlsConnect::new(build_tls_config(settings, base_directory)?);
        Ok(config.clone().ssl_mode(mode).connect(connector)?)
    };
    // If both attempts fail, the error of the preferred one is reported.
    match settings.get_ssl_mode() {
        _ if server.host.starts_with('/') && server.ip_address.is_none() => connect_plain(),
        "disable" => connect_plain(),
        "allow" => connect_plain().or_else(|error| connect_tls(SslMode::Require).map_err(|_| error)),
        "prefer" => connect_tls(SslMode::Prefer).or_else(|error| connect_plain().map_err(|_| error)),
        _ => connect_tls(SslMode::Require),
    }
}

/// Returns the last server's error if none accepts a connection.
pub fn open_connection(settings: &ConnectionSettings, base_directory: &Path) -> SqlResult<Client> {
    let mut result = Err("there is no host".into());
    for server in settings.list_servers()? {
        result = result.or_else(|_| connect_to_server(settings, &server, base_directory));
    }
    result
}
