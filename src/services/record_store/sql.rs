//! A record store that runs one query on SQLite or PostgreSQL, in a read-only connection or transaction.

use std::error::Error;
use std::path::{Path, PathBuf};

use super::options::{StoreAddress, StoreParams, build_missing_setting_problem, build_setting_problem};
use super::postgresql::PostgresDatabase;
use super::sqlite;
use crate::base::text::quote_text;
use crate::document::{Node, Problem};
use crate::engine::Record;
use crate::services::settings::build_unsupported_problem;

/// The runtime rejects a query that contains one of these keywords.
const FORBIDDEN_KEYWORDS: &str = "insert update delete drop alter create replace truncate merge grant revoke attach detach pragma vacuum \
    exec execute call into returning nextval setval lastval lo_import lo_export load_extension pg_sleep sleep benchmark";

/// The runtime sets no limit on a query, so `timeout_s` can only raise this one.
const MIN_TIMEOUT_SECONDS: f64 = 60.0;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct SqlRecordStore {
    query: String,
    database: SqlDatabase,
    timeout_seconds: f64,
}

#[derive(Debug, Clone, PartialEq)]
enum SqlDatabase {
    Sqlite(PathBuf),
    Postgres(PostgresDatabase),
}

/// Returns the reason that the runtime would reject `query`, if any.
fn find_query_error(query: &str) -> Option<String> {
    let lower = query.to_lowercase();
    let mut tokens = lower.split(|c: char| !c.is_alphanumeric() && c != '_');
    if !matches!(tokens.next(), Some("select" | "with")) || query.contains(';') {
        return Some("is not a single SELECT".to_owned());
    }
    let comment_marker = ["--", "/*", "#"].into_iter().find(|marker| query.contains(marker));
    let find_keyword = || {
        tokens
            .find(|token| token.starts_with("dblink") || FORBIDDEN_KEYWORDS.split(' ').any(|keyword| keyword == *token))
    };
    comment_marker.or_else(find_keyword).map(|forbidden| format!("may not contain `{forbidden}`"))
}

impl SqlRecordStore {
    pub fn from_node(effects: &Node, base_directory: &Path) -> Result<Self, Problem> {
        let query =
            effects["sql_query"].as_text().ok_or_else(|| build_missing_setting_problem(effects, "sql_query"))?;
        let query = query.trim().strip_suffix(';').unwrap_or(query.trim()).to_owned();
        if let Some(reason) = find_query_error(&query) {
            return Err(build_setting_problem(&effects["sql_query"], format!("the query {reason}"))
                .with_hint("a record store is read-only"));
        }
        let resolve_sqlite = |name| SqlDatabase::Sqlite(base_directory.join(sqlite::parse_database_name(name)));
        let database = match (effects["sqlite_database"].as_str(), effects["sql_driver"].as_str()) {
            ("", "") => return Err(build_missing_setting_problem(effects, "sqlite_database or sql_driver")),
            ("", "sqlite3") => resolve_sqlite(effects["sql_connect_args"]["database"].as_str()),
            ("", "psycopg" | "psycopg2") => {
                SqlDatabase::Postgres(PostgresDatabase::from_node(effects, base_directory)?)
            }
            ("", other) => {
                return Err(build_unsupported_problem(
                    &effects["sql_driver"],
                    format!("the driver {}", quote_text(other)),
                    "use sqlite3, psycopg or psycopg2",
                ));
            }
            (name, _) => resolve_sqlite(name),
        };
        Ok(Self { query, database, timeout_seconds: effects["timeout_s"].as_number().unwrap_or(0.0) })
    }

    pub fn from_sqlite_table(file: &Path, table_name: &str) -> Self {
        let database = SqlDatabase::Sqlite(file.to_owned());
        Self { query: format!("SELECT * FROM {table_name}"), database, timeout_seconds: 0.0 }
    }

    pub fn get_address(&self) -> StoreAddress<'_> {
        match &self.database {
            SqlDatabase::Sqlite(file) => StoreAddress::Path(file),
            SqlDatabase::Postgres(database) => StoreAddress::Database(database.format_address()),
        }
    }

    pub fn check_credentials(&self) -> Result<(), String> {
        match &self.database {
            SqlDatabase::Sqlite(_) => Ok(()),
            SqlDatabase::Postgres(database) => database.resolve_settings().map(drop),
        }
    }

    pub fn read_records(&self, params: &StoreParams) -> Result<Vec<Record>, String> {
        let query_timeout = crate::base::to_duration(self.timeout_seconds.max(MIN_TIMEOUT_SECONDS));
        let records = match &self.database {
            SqlDatabase::Sqlite(file) => sqlite::run_query(file, &self.query, params),
            SqlDatabase::Postgres(database) => database.run_query(&self.query, params, query_timeout),
        };
        records.map_err(|cause| format_error_chain(&*cause))
    }
}

fn format_error_chain(cause: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> =
        std::iter::successors(Some(cause), |cause| (*cause).source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
