//! Queries PostgreSQL with the connection rules of libpq, and the value types of psycopg.

mod connection;
mod settings;
mod tls;
mod values;

use std::path::{Path, PathBuf};
use std::time::Duration;

use postgres::SimpleQueryMessage;

use self::settings::ConnectionSettings;
use self::values::PythonDriver;
use super::options::{SqlResult, StoreParams, build_setting_problem, get_query_param, read_env_variable};
use crate::base::Name;
use crate::document::{Node, Problem};
use crate::engine::{Record, RecordValue};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct PostgresDatabase {
    /// The settings in the deployment file.
    settings: ConnectionSettings,
    password_variable: Option<Name>,
    driver: PythonDriver,
    /// The directory against which the paths of certificates and password files are resolved.
    base_directory: PathBuf,
}

/// Formats `text` as a string literal of unknown type. Every ASCII symbol is escaped, so `text` cannot become SQL even
/// if its placeholder is inside another literal.
fn quote_literal(text: &str) -> String {
    let escape_character = |character: char| match character {
        _ if character.is_ascii_alphanumeric() || !character.is_ascii() => character.to_string(),
        _ => format!("\\x{:02x}", character as u8),
    };
    format!(" E'{}'", text.chars().map(escape_character).collect::<String>())
}

/// Replaces each `%(name)s` in `query` with a literal, and `%%` with `%`. Without `params`, `query` is no template.
fn bind_query_params(query: &str, params: &StoreParams) -> SqlResult<String> {
    if params.is_empty() {
        return Ok(query.to_owned());
    }
    let mut bound = String::new();
    let mut rest = query;
    while let Some((before, after)) = rest.split_once('%') {
        bound += before;
        let placeholder = after.strip_prefix('(').and_then(|after| after.split_once(')'));
        rest = match placeholder.and_then(|(name, after)| Some((name, after.strip_prefix(['s', 't', 'b'])?))) {
            Some((name, after)) => {
                bound += &quote_literal(get_query_param(params, name)?);
                after
            }
            None => {
                bound.push('%');
                after.strip_prefix('%').ok_or("in a query with parameters, a percent sign is written %%")?
            }
        };
    }
    Ok(bound + rest)
}

impl PostgresDatabase {
    pub fn from_node(effects: &Node, base_directory: &Path) -> Result<Self, Problem> {
        let arguments = &effects["sql_connect_args"];
        let is_version_2 = effects["sql_driver"].as_str() == "psycopg2";
        Ok(Self {
            settings: ConnectionSettings::from_arguments(arguments)
                .map_err(|cause| build_setting_problem(arguments, cause))?,
            password_variable: effects["sql_password_env"].to_name(),
            driver: if is_version_2 { PythonDriver::Psycopg2 } else { PythonDriver::Psycopg3 },
            base_directory: base_directory.to_owned(),
        })
    }

    fn apply_defaults(&self) -> Result<ConnectionSettings, String> {
        self.settings.clone().with_defaults(&|variable| std::env::var(variable).ok())
    }

    /// Returns the settings with their defaults and the password. Fails if the password's variable is not set.
    pub fn resolve_settings(&self) -> Result<ConnectionSettings, String> {
        let mut settings = self.apply_defaults()?;
        if let Some(variable) = &self.password_variable {
            settings.set_value("password", read_env_variable(variable)?);
        }
        Ok(settings)
    }

    /// Formats the hosts, the ports and the database. The ledger stores a hash of this, so its form must not change.
    pub fn format_address(&self) -> String {
        let settings = self.apply_defaults().unwrap_or_else(|_| self.settings.clone());
        let mut config = postgres::Config::new();
        let servers = settings.list_servers().unwrap_or_default();
        servers.iter().for_each(|server| _ = config.host(server.host));
        let port_count = settings.get_value("port").map_or(1, |ports| ports.split(',').count());
        let ports: Vec<_> = servers.iter().map(|server| server.port).take(port_count).collect();
        format!("{:?} {ports:?} {}", config.get_hosts(), settings.get_database().unwrap_or_default())
    }

    pub fn run_query(&self, query: &str, params: &StoreParams, timeout: Duration) -> SqlResult<Vec<Record>> {
        let query = bind_query_params(query, params)?;
        let mut client = connection::open_connection(&self.resolve_settings()?, &self.base_directory)?;
        let time_zone = std::env::var("PGTZ").map(|zone| format!("SET LOCAL TIME ZONE {}", quote_literal(&zone)));
        client.batch_execute(&format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {}; SET LOCAL DateStyle = ISO; \
             SET LOCAL IntervalStyle = postgres; SET LOCAL bytea_output = hex; {}",
            timeout.as_millis().min(i32::MAX as u128),
            time_zone.unwrap_or_default()
        ))?;
        // Only a prepared statement has the columns' types, and only the simple protocol returns text.
        let statement = client.prepare(&query)?;
        let names: Vec<Name> = statement.columns().iter().map(|column| column.name().into()).collect();
        let mut records = Vec::new();
        for message in client.simple_query(&query)? {
            let SimpleQueryMessage::Row(row) = message else { continue };
            let mut record = Record::default();
            for (index, (name, column)) in names.iter().zip(statement.columns()).enumerate() {
                let value = row.try_get(index)?.map(|text| self.driver.convert_value(text, column.type_()));
                record.set_field(name, value.unwrap_or(RecordValue::Null));
            }
            records.push(record);
        }
        Ok(records)
    }
}
