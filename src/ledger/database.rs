//! The ledger's SQLite file, which all processes that use one data directory share. A commit returns once it is
//! synced to the disk.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

use super::encrypted_write::encode_write;
use super::{RunIdentity, Write, WriteId};
use crate::base::files::create_private_directory;
use crate::base::{Error, ErrorKind, Result, RunId};

const FILE_NAME: &str = "ledger.sqlite3";
const SCHEMA_VERSION: u32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// `revision` increases whenever a write is stored. `released_at` is the largest integer until the write is released.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE writes (
        revision INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        lineage TEXT NOT NULL,
        released_at INTEGER NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX writes_by_lineage ON writes (lineage);
    CREATE INDEX writes_by_release ON writes (released_at);
    CREATE TABLE runs (id TEXT PRIMARY KEY, lineage TEXT NOT NULL, commit_count INTEGER NOT NULL, is_complete INTEGER NOT NULL);";

pub struct Ledger {
    connection: Connection,
    path: PathBuf,
    /// False for a run that is not encrypted, which must not copy the values of an encrypted one.
    pub decrypts_writes: bool,
}

/// Reads the ledger, inside or outside a transaction.
#[derive(Clone, Copy)]
pub struct LedgerReader<'l> {
    connection: &'l Connection,
    path: &'l Path,
    decrypts_writes: bool,
}

/// What the ledger has imported of one stored run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RunRegistration {
    /// The run's commit count at the import.
    pub commit_count: u64,
    /// False if the run's store was already damaged at its first import, so that writes may be missing.
    pub is_complete: bool,
}

fn build_damage_error(path: &Path, cause: impl Display) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("the ledger of writes at {} is damaged, so nothing is sent: {cause}", path.display()),
    )
    .with_hint(
        "restore it from a backup, or move it away; it is then rebuilt from the stored runs, without removed runs",
    )
}

fn build_error(path: &Path, cause: rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    match cause.sqlite_error_code() {
        Some(DatabaseCorrupt | NotADatabase) | None => build_damage_error(path, cause),
        Some(_) => Error::new(ErrorKind::Io, format!("cannot use the ledger of writes at {}: {cause}", path.display()))
            .with_source(cause)
            .with_hint("check the disk's free space and the directory's permissions"),
    }
}

/// Creates the file with its schema in one rename, so that an existing file without a schema is a damaged one.
fn create_database(directory: &Path, path: &Path) -> Result<()> {
    create_private_directory(directory)?;
    let temporary_file =
        tempfile::NamedTempFile::new_in(directory).map_err(|cause| Error::from_file_error("create", path, cause))?;
    Connection::open(temporary_file.path())
        .and_then(|connection| connection.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {SCHEMA_VERSION};")))
        .map_err(|cause| build_error(path, cause))?;
    match temporary_file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(Error::from_file_error("create", path, failure.error))
        }
        _ => Ok(()),
    }
}

impl Ledger {
    /// Opens the ledger in `data_directory`, and creates it if there is none.
    pub fn open_or_create(data_directory: &Path) -> Result<Self> {
        let path = data_directory.join(FILE_NAME);
        if !path.exists() {
            create_database(data_directory, &path)?;
        }
        let connect = || {
            let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;")?;
            let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok((connection, version))
        };
        match connect().map_err(|cause| build_error(&path, cause))? {
            (connection, SCHEMA_VERSION) => Ok(Self { connection, path, decrypts_writes: false }),
            (_, 0) => Err(build_damage_error(&path, "it has no schema")),
            (_, version) => Err(Error::new(
                ErrorKind::Unsupported,
                format!("the ledger of writes has schema version {version}, and this flowstep reads {SCHEMA_VERSION}"),
            )
            .with_hint("upgrade flowstep")),
        }
    }

    pub fn get_reader(&self) -> LedgerReader<'_> {
        LedgerReader { connection: &self.connection, path: &self.path, decrypts_writes: self.decrypts_writes }
    }

    /// Runs `operation` with the write lock held, and commits unless it fails.
    fn run_transaction<T>(&mut self, operation: impl FnOnce(LedgerReader) -> Result<T>) -> Result<T> {
        let path = &self.path;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let transaction = transaction.map_err(|cause| build_error(path, cause))?;
        let output = operation(LedgerReader { connection: &transaction, path, decrypts_writes: self.decrypts_writes })?;
        transaction.commit().map_err(|cause| build_error(path, cause))?;
        Ok(output)
    }

    /// Stores `write`, unless `has_conflict` returns true. No other process changes the ledger between the two.
    /// Returns whether it was stored.
    pub fn record_intent(
        &mut self,
        write: &Write,
        has_conflict: impl FnOnce(LedgerReader) -> Result<bool>,
    ) -> Result<bool> {
        self.run_transaction(|reader| {
            if has_conflict(reader)? {
                return Ok(false);
            }
            reader.store_write(write, "ABORT").map(|()| true)
        })
    }

    /// Deletes an intent that proved not to be a write.
    pub fn cancel_intent(&mut self, id: &WriteId) -> Result<()> {
        self.get_reader().execute_statement("DELETE FROM writes WHERE id = ?", params![id.0])
    }

    /// Applies `update` to the stored version of each of `writes`, or to the given version if none is stored, in
    /// one transaction. Returns the new versions.
    pub fn update_writes(&mut self, writes: &[Write], update: impl Fn(&mut Write)) -> Result<Vec<Write>> {
        self.run_transaction(|reader| {
            let update_write = |write: &Write| {
                let mut write = reader.find_write(&write.id)?.unwrap_or_else(|| write.clone());
                update(&mut write);
                reader.store_write(&write, "REPLACE").map(|()| write)
            };
            writes.iter().map(update_write).collect()
        })
    }

    /// Inserts those of a run's `writes` that are not in the ledger; a stored version is newer, and is retained.
    /// A run's first registration decides `is_complete`.
    pub fn register_run(
        &mut self,
        run_id: &RunId,
        lineage: &str,
        registration: RunRegistration,
        writes: &[Write],
    ) -> Result<()> {
        self.run_transaction(|reader| {
            for write in writes {
                reader.store_write(write, "IGNORE")?;
            }
            reader.execute_statement(
                "INSERT INTO runs VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET commit_count = ?3",
                params![&**run_id, lineage, registration.commit_count as i64, registration.is_complete],
            )
        })
    }

    /// Unregisters a removed run. Its writes remain, since an export or a copy may still be resumed. Once no stored
    /// run shares its lineage, the values of the writes that block no new run are redacted.
    pub fn unregister_run(&mut self, run_id: &RunId) -> Result<()> {
        self.run_transaction(|reader| {
            let condition = "lineage = (SELECT lineage FROM runs WHERE id = ?1)
                AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.lineage = writes.lineage AND runs.id != ?1)";
            for (_, mut write) in reader.query_writes(condition, params![&**run_id])? {
                if write.released_at.is_some() || !write.is_in_effect() {
                    write.redact_values();
                    reader.store_write(&write, "REPLACE")?;
                }
            }
            reader.execute_statement("DELETE FROM runs WHERE id = ?", params![&**run_id])
        })?;
        // The write-ahead log still has the deleted values.
        self.get_reader().execute_statement("PRAGMA wal_checkpoint(TRUNCATE)", [])
    }
}

impl LedgerReader<'_> {
    fn execute_statement(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<()> {
        let execute = || self.connection.prepare_cached(sql)?.query(parameters)?.next().map(drop);
        execute().map_err(|cause| build_error(self.path, cause))
    }

    /// `on_conflict` is SQLite's conflict resolution for an id that is already stored.
    fn store_write(&self, write: &Write, on_conflict: &str) -> Result<()> {
        let body = encode_write(write.encrypt_values()?.as_ref().unwrap_or(write))?;
        self.execute_statement(
            &format!("INSERT OR {on_conflict} INTO writes (id, lineage, released_at, body) VALUES (?, ?, ?, ?)"),
            params![write.id.0, &*write.sender.lineage, write.released_at.unwrap_or(i64::MAX), body],
        )
    }

    /// Returns the writes that satisfy the SQL `condition`, each with its revision.
    fn query_writes(&self, condition: &str, parameters: impl rusqlite::Params) -> Result<Vec<(i64, Write)>> {
        let query = || -> rusqlite::Result<Vec<(i64, String)>> {
            let mut statement =
                self.connection.prepare_cached(&format!("SELECT revision, body FROM writes WHERE {condition}"))?;
            statement.query_map(parameters, |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        };
        let rows = query().map_err(|cause| build_error(self.path, cause))?;
        let parse_row = |(revision, body): (i64, String)| {
            serde_json::from_str(&body)
                .map(|write: Write| (revision, if self.decrypts_writes { write.decrypt_values() } else { write }))
                .map_err(|cause| build_damage_error(self.path, cause))
        };
        rows.into_iter().map(parse_row).collect()
    }

    pub fn find_write(&self, id: &WriteId) -> Result<Option<Write>> {
        Ok(self.query_writes("id = ?", params![id.0])?.pop().map(|(_, write)| write))
    }

    /// Returns the writes that may block `run` and were stored after `revision`, in the order that they were sent,
    /// and advances `revision`. A `revision` of 0 returns all.
    pub fn list_changed_writes(&self, run: &RunIdentity, revision: &mut i64) -> Result<Vec<Write>> {
        // A unary plus prevents SQLite from using a column's index.
        let condition = match *revision {
            0 => "+revision > ?1 AND (lineage = ?2 OR released_at > ?3)",
            _ => "revision > ?1 AND (+lineage = ?2 OR +released_at > ?3)",
        };
        let rows = self.query_writes(condition, params![*revision, &*run.lineage, run.started_at])?;
        *revision = rows.iter().map(|(revision, _)| *revision).fold(*revision, i64::max);
        let mut writes: Vec<_> = rows.into_iter().map(|(_, write)| write).collect();
        writes.sort_by_key(|write| write.sent_at);
        Ok(writes)
    }

    pub fn find_registration(&self, run_id: &RunId) -> Result<Option<RunRegistration>> {
        let read_row = |row: &rusqlite::Row| {
            Ok(RunRegistration { commit_count: row.get::<_, i64>(0)? as u64, is_complete: row.get(1)? })
        };
        let statement = self.connection.prepare_cached("SELECT commit_count, is_complete FROM runs WHERE id = ?");
        let registration = statement.and_then(|mut statement| statement.query_row([&**run_id], read_row).optional());
        registration.map_err(|cause| build_error(self.path, cause))
    }

    /// True if the run, or a copy of it, has a write that blocks new runs.
    pub fn has_unreleased_writes(&self, run_id: &RunId) -> Result<bool> {
        let condition = "released_at = ?2 AND lineage = (SELECT lineage FROM runs WHERE id = ?1)";
        Ok(self.query_writes(condition, params![&**run_id, i64::MAX])?.iter().any(|(_, write)| write.is_in_effect()))
    }
}
