//! Looks up an idempotency key in OpenAdapt's ledgers. A ledger is a SQLite file wherever its caller put it, with a
//! directory of claims beside it.

use std::error::Error as StdError;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use sha2::{Digest, Sha256};

use crate::base::{Error, ErrorKind, Result};

const DEFAULT_NAMESPACE: &str = "openadapt-flow-runtime/v1";
/// Its keys are prefixed with a tenant's id and a colon.
const HOSTED_NAMESPACE: &str = "openadapt-hosted-runner/v1";

/// Lists the ledgers in `directory`, by their directories of claims.
pub fn list_key_ledgers(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter_map(|name| Some(directory.join(name.strip_prefix('.')?.strip_suffix(".claims")?))).collect()
}

fn has_claim(ledger_file: &Path, namespace: &str, key: &str) -> std::io::Result<bool> {
    let directory_name = format!(".{}.claims", ledger_file.file_name().unwrap_or_default().display());
    let hash = hex::encode(Sha256::digest(format!("{namespace}\0{key}")));
    ledger_file.with_file_name(directory_name).join(format!("{hash}.claim")).try_exists()
}

fn has_reservation(ledger_file: &Path, key: &str) -> Result<bool, Box<dyn StdError>> {
    // A claim is written before its row, and outlasts a restored or deleted database.
    if has_claim(ledger_file, DEFAULT_NAMESPACE, key)? {
        return Ok(true);
    }
    let connection = Connection::open_with_flags(ledger_file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let namespace: String = connection.query_row("SELECT namespace FROM ledger_metadata", [], |row| row.get(0))?;
    let query = "SELECT EXISTS (SELECT 1 FROM reservations \
                 WHERE reservation_key = ?1 OR namespace = ?2 AND substr(reservation_key, -length(?1) - 1) = ':' || ?1)";
    Ok(has_claim(ledger_file, &namespace, key)?
        || connection.query_row(query, [key, HOSTED_NAMESPACE], |row| row.get(0))?)
}

/// Fails if `key` is reserved in `ledger_file`, or if that cannot be read. It changes no file.
pub fn check_key_unused(ledger_file: &Path, key: &str) -> Result<()> {
    let path = ledger_file.display();
    let message = match has_reservation(ledger_file, key) {
        Ok(false) => return Ok(()),
        Ok(true) => format!("an OpenAdapt run has used this idempotency key, according to {path}"),
        Err(cause) => {
            format!("OpenAdapt may have used this idempotency key: its ledger {path} is unreadable ({cause})")
        }
    };
    Err(Error::new(ErrorKind::Refused, format!("{message}, so nothing was sent"))
        .with_hint("`flowstep resume` the run that used it, set a new key, or add --again to use this key once more"))
}
