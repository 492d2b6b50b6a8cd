//! Stores and loads setups. Each program, app script and worklist is stored once, under its hash.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::store::{RunStore, StoreKey, build_corruption_error, encode_json, encode_postcard};
use super::{AppScript, RunOptions, Setup};
use crate::base::{Name, Result, RunId, SetupId};
use crate::document::SourceFile;
use crate::engine::{Inputs, Policy};
use crate::program::LoadedProgram;

#[derive(Serialize, Deserialize)]
struct StoredSetup {
    #[serde(rename = "recipe")]
    options: RunOptions,
    program: StoredFile,
    script: Option<StoredFile>,
    params: IndexMap<Name, Name>,
    worklists: IndexMap<Name, String>,
    edited: bool,
    #[serde(flatten)]
    policy: Policy,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    path: PathBuf,
    hash: String,
}

/// Reads and writes setups in a run's store, and caches them by id.
#[derive(Default)]
pub struct SetupStore(Mutex<HashMap<SetupId, Arc<Setup>>>);

fn write_blob(store: &mut RunStore, bytes: &[u8]) -> Result<String> {
    let hash = hex::encode(&Sha256::digest(bytes)[..16]);
    if !store.contains_key(StoreKey::Blob(&hash))? {
        store.write_values(&[(StoreKey::Blob(&hash), bytes)])?;
    }
    Ok(hash)
}

impl StoredFile {
    fn write_source(store: &mut RunStore, source: &SourceFile) -> Result<Self> {
        Ok(Self { path: source.path.clone(), hash: write_blob(store, source.text.as_bytes())? })
    }

    fn read_source(self, store: &RunStore) -> Result<SourceFile> {
        Ok(SourceFile::new(
            self.path,
            String::from_utf8(store.read_bytes(StoreKey::Blob(&self.hash))?).map_err(build_corruption_error)?,
        ))
    }
}

impl SetupStore {
    fn lock_cache(&self) -> MutexGuard<'_, HashMap<SetupId, Arc<Setup>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn find_setup_id(&self, setup: &Arc<Setup>) -> Option<SetupId> {
        self.lock_cache().iter().find(|(_, cached)| Arc::ptr_eq(cached, setup)).map(|(setup_id, _)| *setup_id)
    }

    pub fn write_setup(&self, store: &mut RunStore, setup_id: SetupId, setup: &Arc<Setup>) -> Result<()> {
        let mut worklists = IndexMap::new();
        for (relation, rows) in &setup.inputs.worklists {
            let mut bytes = Vec::new();
            encode_postcard(rows, &mut bytes);
            worklists.insert(relation.clone(), write_blob(store, &bytes)?);
        }
        let stored = StoredSetup {
            options: setup.options.clone(),
            program: StoredFile::write_source(store, &setup.program.source)?,
            script: setup.script.as_ref().map(|script| StoredFile::write_source(store, &script.source)).transpose()?,
            params: setup.inputs.params.clone(),
            worklists,
            edited: setup.is_edited,
            policy: setup.inputs.policy,
        };
        store.write_values(&[(StoreKey::Setup(setup_id), encode_json(&stored)?)])?;
        self.lock_cache().insert(setup_id, setup.clone());
        Ok(())
    }

    pub fn load_setup(&self, store: &RunStore, setup_id: SetupId, run_id: &RunId) -> Result<Arc<Setup>> {
        if let Some(setup) = self.lock_cache().get(&setup_id) {
            return Ok(setup.clone());
        }
        let StoredSetup { options, program, script, params, worklists, edited, policy } =
            store.read_json(StoreKey::Setup(setup_id))?;
        let worklists = worklists
            .into_iter()
            .map(|(relation, hash)| Ok((relation, store.read_postcard(StoreKey::Blob(&hash))?)))
            .collect::<Result<_>>()?;
        let loaded = LoadedProgram::new(program.read_source(store)?, None);
        let setup = Arc::new(Setup {
            problems: Arc::new(if options.program.is_some() { loaded.problems.clone() } else { Default::default() }),
            program: Arc::new(loaded.into_program_unchecked()),
            script: script.map(|script| AppScript::new(script.read_source(store)?).map(Arc::new)).transpose()?,
            inputs: Inputs { params, worklists, policy, run_id: run_id.clone(), ..options.build_base_inputs() },
            deployment: None,
            options,
            is_edited: edited,
        });
        self.lock_cache().insert(setup_id, setup.clone());
        Ok(setup)
    }
}
