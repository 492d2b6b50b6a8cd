//! The facts of the runs under some directories, stored between visits. Nothing of an encrypted run is stored.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::discovery::{RunSource, SourceKind, compute_hash, read_size_and_time};
use super::facts::{RunCategory, RunFacts, TriagedRun};
use super::reader::RunReader;
use crate::base::files::{create_private_directory, read_file, write_file_atomically};
use crate::run::encode_postcard;
use crate::vision::models::find_ocr_models;

pub(super) struct FactsCache {
    file: PathBuf,
    /// The directories named `bundles` above the roots, and the bundles below them.
    nearby_bundles: Vec<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct CacheContent<F> {
    bundles_fingerprint: u64,
    /// Keyed by the hash of a run's path and fingerprint.
    facts: HashMap<u64, F>,
}

fn compute_cache_key(source: &RunSource) -> u64 {
    compute_hash((&source.path, source.fingerprint))
}

impl FactsCache {
    pub fn new(reader: &RunReader, roots: &[PathBuf], bundle_files: &[PathBuf]) -> Self {
        let canonical_roots: Vec<_> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
        let ancestors: BTreeSet<_> = canonical_roots.iter().flat_map(|root| root.ancestors()).collect();
        let nearby_bundles = ancestors.iter().map(|ancestor| ancestor.join("bundles"));
        // Another build may derive other facts, and so may this one once it has the models or a key.
        let environment = (
            std::env::current_exe().ok().and_then(|executable| read_size_and_time(&executable)),
            find_ocr_models(reader.vision_cache.get_models_directory()).is_some(),
            std::env::var_os(crate::base::encryption::KEY_VARIABLE).is_some(),
        );
        let name = format!("{:016x}", compute_hash((roots, &canonical_roots, &reader.bundle_path, environment)));
        Self {
            file: reader.data_directory.get_triage_cache_directory().join(name),
            nearby_bundles: nearby_bundles.chain(bundle_files.iter().cloned()).collect(),
        }
    }

    fn compute_bundles_fingerprint<'f>(&self, facts: impl Iterator<Item = &'f RunFacts>) -> u64 {
        let files: BTreeSet<_> = facts.filter_map(|facts| facts.program_file.as_ref()).collect();
        compute_hash(
            files.into_iter().chain(&self.nearby_bundles).map(|file| read_size_and_time(file)).collect::<Vec<_>>(),
        )
    }

    /// Returns a function that takes a run's facts out of the cache, if they are current.
    pub fn load_facts(&self) -> impl FnMut(&RunSource) -> Option<RunFacts> + use<> {
        let content = read_file(&self.file).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        let mut content: CacheContent<RunFacts> = content.unwrap_or_default();
        let has_same_bundles = self.compute_bundles_fingerprint(content.facts.values()) == content.bundles_fingerprint;
        move |source| {
            let is_current = has_same_bundles || source.kind != SourceKind::OpenAdapt;
            content.facts.remove(&compute_cache_key(source)).filter(|_| is_current)
        }
    }

    pub fn store_facts<'r>(&self, runs: impl Iterator<Item = &'r TriagedRun>) {
        let runs = runs.filter(|run| {
            !run.facts.is_encrypted
                && run.facts.category != RunCategory::Unreadable
                && run.source.kind != SourceKind::Parent
        });
        let facts: HashMap<_, _> = runs.map(|run| (compute_cache_key(&run.source), &run.facts)).collect();
        let bundles_fingerprint = self.compute_bundles_fingerprint(facts.values().copied());
        let mut bytes = Vec::new();
        encode_postcard(&CacheContent { bundles_fingerprint, facts }, &mut bytes);
        // A failed write only causes a later cache miss.
        let _ = self.file.parent().map(create_private_directory).map(|_| write_file_atomically(&self.file, &bytes));
    }
}
