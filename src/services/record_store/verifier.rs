//! Selects what verifies a run's effects, from the deployment file's `effects` section.

use super::options::{RedactionRule, StoreOverrides, build_setting_problem};
use super::{RecordStore, RecordStoreKind};
use crate::base::Region;
use crate::document::{Node, Problem};
use crate::engine::{FreshnessRule, VerifierKind, VerifierRules};

/// The runtime reads a `document-hash` store once, after a pause for the screen to settle that is about this long.
const HASH_WAIT_SECONDS: f64 = 0.5;

/// The runtime's kinds that sign in or start the app again. They rank between a store and the screen.
const SESSION_KINDS: [&str; 3] = ["ui_readback", "desktop_readback", "fresh_session"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct EffectVerifier {
    pub kind: VerifierKind,
    pub store: Option<RecordStore>,
    pub rules: VerifierRules,
}

fn normalize_kind(name: &str) -> String {
    Some(name.trim().to_lowercase()).filter(|name| name != "none").unwrap_or_default()
}

/// Ranks a candidate's evidence. Lower is stronger.
fn rank_candidate(candidate: &Node) -> u8 {
    match &*normalize_kind(candidate["kind"].as_str()).replace('-', "_") {
        "onscreen" => 2,
        kind => u8::from(SESSION_KINDS.contains(&kind)),
    }
}

/// Returns the first of the strongest candidates of `effects`. As in the runtime, the others are never a fallback.
fn select_candidate<'n>(effects: &'n Node<'n>, kind: &str) -> Result<Option<&'n Node<'n>>, Problem> {
    let candidates = effects["candidates"].get_items();
    if !candidates.is_empty() && !kind.is_empty() {
        return Err(build_setting_problem(&effects["candidates"], "`candidates` excludes `kind` and --effects-kind"));
    }
    let is_invalid = |candidate: &&Node| {
        normalize_kind(candidate["kind"].as_str()).is_empty() || !candidate["candidates"].get_items().is_empty()
    };
    match candidates.iter().find(is_invalid) {
        Some(candidate) => Err(build_setting_problem(candidate, "a candidate has a `kind`, and no candidates itself")),
        None => Ok(candidates.iter().min_by_key(|candidate| rank_candidate(candidate))),
    }
}

fn parse_screen_rules(effects: &Node) -> VerifierRules {
    let parse_region = |node: &Node| {
        Region::from(std::array::from_fn::<_, 4, _>(|index| {
            let coordinate = node.get_items().get(index).and_then(Node::as_int).unwrap_or(0);
            coordinate.clamp(-crate::base::MAX_COORDINATE, crate::base::MAX_COORDINATE)
        }))
    };
    VerifierRules {
        readback_region: effects["readback_region"].as_option().map(parse_region),
        readback_min_ratio: effects["readback_min_ratio"].as_number(),
        ..VerifierRules::default()
    }
}

fn parse_store_rules(effects: &Node, store: &RecordStore) -> VerifierRules {
    let freshness = effects["graphql_freshness_field"].to_name().zip(effects["graphql_freshness_window_s"].as_number());
    match &store.kind {
        RecordStoreKind::Graphql(_) => VerifierRules {
            freshness: freshness.map(|(field, window_seconds)| FreshnessRule { field, window_seconds }),
            ..VerifierRules::default()
        },
        RecordStoreKind::Directory(directory) if directory.is_hash_store() => {
            VerifierRules { max_wait_seconds: Some(HASH_WAIT_SECONDS), ..VerifierRules::default() }
        }
        _ => VerifierRules::default(),
    }
}

impl EffectVerifier {
    pub fn from_node(effects: &Node, overrides: &StoreOverrides) -> Result<Self, Problem> {
        let kind = normalize_kind(overrides.kind.unwrap_or(effects["kind"].as_str()));
        if let Some(candidate) = select_candidate(effects, &kind)? {
            let mut verifier = Self::from_node(candidate, &StoreOverrides { kind: None, ..*overrides })?;
            if let Some(store) = &mut verifier.store {
                store.redactions.extend(RedactionRule::from_node(effects));
            }
            return Ok(verifier);
        }
        match &*kind {
            "" if overrides.kind.is_none() && (overrides.base_url.is_some() || overrides.root.is_some()) => {
                Err(Problem::new_error("deployment", 0, "a store's address is given, but not its kind")
                    .with_hint("add --effects-kind, or --config"))
            }
            "" => Ok(Self { kind: VerifierKind::Absent, ..Self::default() }),
            "onscreen" => Ok(Self { kind: VerifierKind::Screen, store: None, rules: parse_screen_rules(effects) }),
            _ => {
                let store = RecordStore::from_node(&kind, effects, overrides)?;
                let is_page = matches!(store.kind, RecordStoreKind::Page(_));
                let kind = if is_page { VerifierKind::Session } else { VerifierKind::Store };
                Ok(Self { kind, rules: parse_store_rules(effects, &store), store: Some(store) })
            }
        }
    }
}
