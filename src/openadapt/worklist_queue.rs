//! Reads the SQLite queue of a pool of workers, which is all that a running or killed pool has.

use rusqlite::Connection;
use serde::Deserialize;

use super::report::RawParams;
use crate::base::files::write_files;
use crate::base::{Error, FileSource, Name, Result};

pub(super) const QUEUE_FILE: &str = "worklist_queue.sqlite3";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RawPoolItem {
    pub idx: u32,
    pub state: String,
    pub worker: Option<Name>,
    pub row: RawParams,
}

/// SQLite creates files beside a database even to read it, so it is given a private copy.
pub(super) fn read_queue(pool_files: &FileSource) -> Result<Vec<RawPoolItem>> {
    let path = pool_files.get_path().join(QUEUE_FILE);
    let copy = tempfile::tempdir().map_err(|cause| Error::from_file_error("copy", &path, cause))?;
    let log_name = format!("{QUEUE_FILE}-wal");
    let log = pool_files.read_file(&log_name).ok().map(|bytes| (&*log_name, bytes));
    write_files(copy.path(), log.into_iter().chain([(QUEUE_FILE, pool_files.read_file(QUEUE_FILE)?)]))?;
    let read_item = |row: &rusqlite::Row| {
        Ok(RawPoolItem {
            idx: row.get(0)?,
            state: row.get(1)?,
            worker: row.get::<_, Option<String>>(2)?.map(Name::from),
            row: serde_json::from_str(&row.get::<_, String>(3)?).unwrap_or_default(),
        })
    };
    let read_items = || -> rusqlite::Result<_> {
        let connection = Connection::open(copy.path().join(QUEUE_FILE))?;
        let mut statement = connection.prepare("SELECT idx, state, worker, row_json FROM items ORDER BY idx")?;
        statement.query_map([], read_item)?.collect()
    };
    read_items().map_err(|cause| Error::from_file_error("read", &path, cause))
}
