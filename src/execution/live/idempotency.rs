//! Reserves an idempotency key for one run and its copies. As in OpenAdapt, a key is never freed.

use std::path::{Path, PathBuf};

use crate::base::{Error, ErrorKind, Result};
use crate::openadapt::{check_key_unused, hash_idempotency_key, list_key_ledgers};
use crate::run::{Deployment, Run};

/// Creates the claim for `key_hash`, unless it exists. Returns true if it belongs to the lineage of `run`.
fn claim_key(run: &Run, key_hash: &str) -> Result<bool> {
    let lineage = run.get_origin().lineage.as_bytes();
    Ok(run.get_data_directory().read_or_create_key_file(key_hash, lineage)? == lineage)
}

/// Lists OpenAdapt's ledgers: those that the environment names, and those near the deployment file and the OpenAdapt run.
fn list_openadapt_ledgers(run: &Run, deployment: &Deployment) -> Vec<PathBuf> {
    let options = &deployment.options;
    let named_paths = std::env::var_os("FLOWSTEP_KEY_LEDGERS").unwrap_or_default();
    let named_paths = std::env::split_paths(&named_paths).filter(|path| !path.as_os_str().is_empty());
    let run_parents = run.get_openadapt_directory().into_iter().flat_map(|path| path.ancestors().skip(1).take(2));
    let directories = options.config.as_deref().and_then(Path::parent).into_iter().chain([&*options.base_directory]);
    named_paths.chain(directories.chain(run_parents).flat_map(list_key_ledgers)).collect()
}

/// Reserves the key of the OpenAdapt run that `run` continues, and the key in the deployment's variable. Fails if
/// another run has used either.
pub(super) fn reserve_keys(run: &Run, deployment: &Deployment) -> Result<()> {
    let origin = run.get_origin();
    if origin.is_key_reused {
        return Err(Error::new(
            ErrorKind::Refused,
            "OpenAdapt suppressed this run, since another run had used its idempotency key, so it cannot continue on a live app",
        )
        .with_hint("open the run that used the key first, and check its writes"));
    }
    let variable_key = deployment.key_variable.as_deref().and_then(|variable| std::env::var(variable).ok());
    let variable_key = variable_key.filter(|key| !key.is_empty());
    let variable_hash = variable_key.as_deref().map(hash_idempotency_key);
    if let Some(key) = variable_key.filter(|_| variable_hash != origin.key_hash && run.get_resend_time().is_none()) {
        list_openadapt_ledgers(run, deployment)
            .iter()
            .try_for_each(|ledger_file| check_key_unused(ledger_file, &key))?;
    }
    for key_hash in origin.key_hash.iter().chain(&variable_hash) {
        if !claim_key(run, key_hash)? && run.get_resend_time().is_none() {
            return Err(Error::new(
                ErrorKind::Refused,
                "another run has used this idempotency key, so nothing was sent",
            )
            .with_hint("`flowstep resume` that run, set a new key, or add --again to use this key once more"));
        }
    }
    Ok(())
}
