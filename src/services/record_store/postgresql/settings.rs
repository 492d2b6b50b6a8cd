//! libpq's connection settings: their two syntaxes, the service file, the environment and the password file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::base::text::format_suggestion;
use crate::document::Node;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_HOST: &str = cfg_select! {
    target_os = "linux" => "/var/run/postgresql",
    unix => "/tmp",
    _ => "localhost",
};

/// The keys that are obeyed, each with the variable that gives its default, if there is one.
const OBEYED_KEYS: [(&str, &str); 18] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// The keys of libpq and of psycopg that cannot change the result of one read-only query.
const IGNORED_KEYS: &str = "autocommit prepare_threshold client_encoding fallback_application_name keepalives \
    keepalives_idle keepalives_interval keepalives_count keepalives_retries tcp_user_timeout load_balance_hosts \
    sslcompression sslsni ssl_min_protocol_version ssl_max_protocol_version gssencmode gsslib krbsrvname";

/// The keys that restrict which servers are trusted. Ignoring one would accept a server that libpq refuses.
const UNSUPPORTED_KEYS: [&str; 6] =
    ["sslcrl", "sslcrldir", "sslpassword", "sslcertmode", "requirepeer", "require_auth"];

const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// Returns the value of an environment variable, given its name.
type VariableLookup<'l> = &'l dyn Fn(&str) -> Option<String>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ConnectionSettings(BTreeMap<String, String>);

/// One of the servers that are tried in order.
pub struct ServerAddress<'s> {
    /// A host name, or the directory of a Unix socket.
    pub host: &'s str,
    pub ip_address: Option<&'s str>,
    pub port: u16,
}

/// Returns the path of a file in the user's home directory.
pub fn resolve_home_file(name: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(name)
}

fn remove_backslashes(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| characters.next().and_then(|next| if next == '\\' { characters.next() } else { Some(next) }))
        .collect()
}

/// Parses `key=value` pairs. The error omits `text`, which may contain a password.
fn parse_keyword_form(text: &str) -> Result<Vec<(String, String)>, String> {
    let pattern = Regex::new(r"(?s)^(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])(?:\\.|\S)*|$))");
    let pattern = pattern.expect("the pattern is valid");
    let mut pairs = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let pair = pattern.captures(rest).ok_or("the connection string is neither a URL nor key=value pairs")?;
        let value = pair.get(2).or(pair.get(3)).map_or("", |value| value.as_str());
        pairs.push((pair[1].to_owned(), remove_backslashes(value)));
        rest = rest[pair[0].len()..].trim_start();
    }
    Ok(pairs)
}

/// Parses what follows `postgresql://`. It is no standard URL, since it may list several hosts.
fn parse_url_form(text: &str) -> Vec<(String, String)> {
    let authority_end = text.find('/').unwrap_or(text.len());
    let (credentials, rest) =
        text[..authority_end].find('@').map_or(("", text), |end| (&text[..end], &text[end + 1..]));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    let split_server = |server| match str::rsplit_once(server, ':').filter(|_| !server.ends_with(']')) {
        Some((host, port)) => (host.trim_matches(['[', ']']), port),
        None => (server.trim_matches(['[', ']']), ""),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_server).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let options = query.split('&').filter_map(|option| option.split_once('='));
    let options = options.map(|option| if option == ("ssl", "true") { ("sslmode", "require") } else { option });
    let decode_text = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = parts.into_iter().filter(|(_, value)| !value.is_empty()).chain(options);
    pairs.map(|(key, value)| (decode_text(key), decode_text(value))).collect()
}

/// Returns the settings of the section `[service]`, from the user's service file or else the system's.
fn load_service(service: &str, lookup: VariableLookup) -> Result<Vec<(String, String)>, String> {
    let user_file = lookup("PGSERVICEFILE").map_or_else(|| resolve_home_file(".pg_service.conf"), PathBuf::from);
    let system_directory = lookup("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".to_owned());
    let read_section = |file: PathBuf| {
        let text = std::fs::read_to_string(file).ok()?;
        let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        lines.find(|line| *line == format!("[{service}]"))?;
        let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        Some(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    };
    let files = [user_file, Path::new(&system_directory).join("pg_service.conf")];
    files.into_iter().find_map(read_section).ok_or_else(|| format!("no service file defines the service {service}"))
}

impl ConnectionSettings {
    /// Converts the `arguments` of psycopg's `connect`. A keyword takes precedence over the connection string.
    pub fn from_arguments(arguments: &Node) -> Result<Self, String> {
        let text = arguments["dsn"].as_text().unwrap_or(arguments["conninfo"].as_str());
        let pairs = match text.strip_prefix("postgresql://").or(text.strip_prefix("postgres://")) {
            Some(url) => parse_url_form(url),
            None => parse_keyword_form(text)?,
        };
        let mut settings = Self(pairs.into_iter().collect());
        for (key, node) in arguments.iter_entries().filter(|(_, node)| node.is_present()) {
            let value = node.as_text().map_or_else(|| node.to_json().to_string(), str::to_owned);
            match key {
                "dsn" | "conninfo" => {}
                "database" => settings.set_value("dbname", value),
                _ => settings.set_value(key, value),
            }
        }
        settings.check_values().map(|()| settings)
    }

    /// Adds the settings of the service, and then those of the environment, for the keys that have no value.
    pub fn with_defaults(mut self, lookup: VariableLookup) -> Result<Self, String> {
        let service = self.get_value("service").map(str::to_owned).or_else(|| lookup("PGSERVICE"));
        let service_pairs = service.map(|service| load_service(&service, lookup)).transpose()?.unwrap_or_default();
        let variables = OBEYED_KEYS.iter().filter_map(|(key, variable)| Some(((*key).to_owned(), lookup(variable)?)));
        for (key, value) in service_pairs.into_iter().chain(variables) {
            self.0.entry(key).or_insert(value);
        }
        self.check_values()?;
        self.list_servers()?;
        Ok(self)
    }

    fn check_values(&self) -> Result<(), String> {
        let known_keys = OBEYED_KEYS.iter().map(|(key, _)| *key).chain(IGNORED_KEYS.split(' '));
        for (key, value) in &self.0 {
            if UNSUPPORTED_KEYS.contains(&&**key) || key == "gssencmode" && value == "require" {
                return Err(format!("flowstep does not support the connection setting {key}"));
            }
            if !known_keys.clone().any(|known| known == key) {
                return Err(format!("{key} is not a connection setting; {}", format_suggestion(key, known_keys)));
            }
        }
        match self.get_value("sslmode").filter(|mode| !SSL_MODES.contains(mode)) {
            Some(mode) => Err(format!("{mode} is not an sslmode; {}", format_suggestion(mode, SSL_MODES))),
            None => Ok(()),
        }
    }

    /// An empty value is no value.
    pub fn get_value(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn set_value(&mut self, key: &str, value: String) {
        self.0.insert(key.to_owned(), value);
    }

    pub fn get_ssl_mode(&self) -> &str {
        let default_mode = if self.get_value("sslrootcert") == Some("system") { "verify-full" } else { "prefer" };
        self.get_value("sslmode").unwrap_or(default_mode)
    }

    pub fn get_database(&self) -> Option<&str> {
        self.get_value("dbname").or(self.get_value("user"))
    }

    pub fn list_servers(&self) -> Result<Vec<ServerAddress<'_>>, String> {
        let [hosts, ip_addresses, ports] = ["host", "hostaddr", "port"]
            .map(|key| self.get_value(key).unwrap_or_default().split(',').map(str::trim).collect::<Vec<_>>());
        let server_count = hosts.len().max(ip_addresses.len());
        if ports.len() != 1 && ports.len() != server_count {
            return Err(format!("there are {} ports for {server_count} hosts", ports.len()));
        }
        let build_server = |index: usize| {
            let [host, ip_address] =
                [&hosts, &ip_addresses].map(|list| list.get(index).copied().filter(|item| !item.is_empty()));
            let port = match ports[index % ports.len()] {
                "" => DEFAULT_PORT,
                port => port.parse().map_err(|_| "a port is not a number from 0 to 65535")?,
            };
            Ok(ServerAddress { host: host.or(ip_address).unwrap_or(DEFAULT_HOST), ip_address, port })
        };
        (0..server_count).map(build_server).collect()
    }

    /// Returns the `password` setting, or else the first entry of the password file that matches `server`.
    pub fn find_password(&self, server: &ServerAddress, base_directory: &Path) -> Option<String> {
        if let Some(password) = self.get_value("password") {
            return Some(password.to_owned());
        }
        let file =
            self.get_value("passfile").map_or_else(|| resolve_home_file(".pgpass"), |file| base_directory.join(file));
        // libpq ignores a password file that other users can access.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
            return None;
        }
        let user = self.get_value("user").map(str::to_owned).or_else(|| std::env::var("USER").ok())?;
        let host = if server.host == DEFAULT_HOST { "localhost" } else { server.host };
        let expected_fields = [host, &server.port.to_string(), self.get_database().unwrap_or(&user), &user];
        let field_pattern = Regex::new(r"((?:\\.|[^:\\])*)(?::|$)").expect("the pattern is valid");
        std::fs::read_to_string(file).ok()?.lines().find_map(|line| {
            let fields: Vec<_> = field_pattern.captures_iter(line).map(|field| field[1].to_owned()).collect();
            let mut pairs = fields.iter().zip(expected_fields);
            let is_match = pairs.all(|(field, expected)| field == "*" || remove_backslashes(field) == expected);
            fields.get(4).filter(|_| is_match).map(|password| remove_backslashes(password))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_settings(connection_string: &str) -> Result<ConnectionSettings, String> {
        ConnectionSettings::from_arguments(&Node::from_entries(0, [("dsn", Node::from_text(0, connection_string))]))
    }

    #[test]
    fn parses_url_and_keyword_forms_to_equal_settings() {
        for (url, keywords) in [
            ("postgresql://", ""),
            (
                "postgres://a%40b:p%3A%27@h:1/d%20b?sslmode=allow",
                r"user=a@b password = 'p:\'' host=h port=1 dbname=d\ b sslmode=allow",
            ),
            ("postgresql://[::1]:1,b/d?ssl=true", "host=::1,b port=1, dbname=d sslmode=require"),
            ("postgresql://%2Frun%2Fpg/?options=-c%20a%3Db", "host=/run/pg options='-c a=b'"),
            ("postgresql:///d?host=/run/pg&user=a@b", "host=/run/pg dbname=d user=a@b"),
        ] {
            assert_eq!(parse_settings(url).unwrap(), parse_settings(keywords).unwrap(), "{url}");
        }
        assert!(!parse_settings("password='hunter2").unwrap_err().contains("hunter2"));
    }

    #[test]
    fn takes_defaults_from_service_then_environment_then_password_file() {
        let directory = tempfile::tempdir().unwrap();
        let service_file = directory.path().join("services");
        std::fs::write(&service_file, "[other]\nport=1\n[clinic]\n# host=x\nhost=db\nuser=service\n[last]\nport=2")
            .unwrap();
        let password_file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&password_file, "db:7:*:other:wrong\n*:7:reader:reader:a\\:b\n").unwrap();
        let lookup = |variable: &str| match variable {
            "PGSERVICEFILE" => Some(service_file.display().to_string()),
            "PGPASSFILE" => Some(password_file.path().display().to_string()),
            "PGHOST" => Some("variable".to_owned()),
            "PGPORT" => Some("7".to_owned()),
            _ => None,
        };
        let settings = parse_settings("service=clinic user=reader").unwrap().with_defaults(&lookup).unwrap();
        let server = &settings.list_servers().unwrap()[0];
        assert_eq!((server.host, server.port), ("db", 7));
        assert_eq!(settings.find_password(server, Path::new("")).as_deref(), Some("a:b"));
        assert!(parse_settings("service=absent").unwrap().with_defaults(&lookup).is_err());
    }
}
