//! The structure of `src`: the direction of imports, import cycles, and the names of types and functions.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::source_graph::{SourceGraph, find_cycles, format_edges};
use crate::support::get_project_path;

/// The paths that only `tui` and `cli` may use.
const TERMINAL_PATHS: [&str; 6] = ["ratatui", "ratatui_image", "crossterm", "println!", "eprintln!", "io::stdout"];

/// The layers from lowest to highest, each with the segments that no path in its code may contain.
const LAYERS: [(&str, &[&str]); 21] = [
    ("base", &["sled", "tokio"]),
    ("document", &["sled", "tokio"]),
    ("program", &["sled", "tokio"]),
    ("engine", &["sled", "tokio", "std::fs", "std::env", "std::thread", "Instant", "SystemTime", "now"]),
    ("vision", &["sled", "tokio"]),
    ("services", &["sled"]),
    ("drivers", &["sled", "tokio"]),
    ("ledger", &["sled", "tokio", "crate::services", "crate::vision", "crate::drivers"]),
    ("openadapt", &["sled", "tokio", "crate::drivers"]),
    ("run", &["tokio", "crate::drivers"]),
    ("import", &["sled", "tokio", "crate::drivers"]),
    ("backends", &["sled", "tokio", "crate::drivers"]),
    ("analysis", &["sled", "tokio", "crate::drivers", "crate::backends"]),
    ("verification", &["sled", "tokio", "crate::drivers"]),
    ("authoring", &["sled", "tokio", "crate::drivers"]),
    ("execution", &["sled", "tokio", "drivers::browser", "drivers::fake"]),
    ("debugger", &["sled", "drivers::browser", "drivers::fake"]),
    ("dap", &["sled", "tokio", "crate::drivers", "crate::backends"]),
    ("triage", &["sled", "tokio", "crate::drivers"]),
    ("tui", &["sled", "crate::drivers", "crate::backends"]),
    ("cli", &["sled", "crate::drivers", "crate::backends"]),
];

const ONE_WORD_FUNCTION_NAMES: [&str; 4] = ["new", "main", "len", "iter"];

static SOURCES: LazyLock<SourceGraph> = LazyLock::new(|| SourceGraph::from_directory(&get_project_path("src")));

/// Returns the index in `LAYERS` of the layer that contains `file`, or `None` for a crate root.
fn find_layer_index(file: &str) -> Option<usize> {
    if ["lib.rs", "main.rs"].contains(&file) {
        return None;
    }
    let layer_index = LAYERS.iter().position(|(layer, _)| file.starts_with(&format!("{layer}/")));
    Some(layer_index.unwrap_or_else(|| panic!("{file} is in no layer of LAYERS")))
}

#[track_caller]
fn assert_no_violations(description: &str, violations: &[String]) {
    assert!(violations.is_empty(), "{description}:\n{}", violations.join("\n"));
}

#[test]
fn restricts_imports_to_lower_layers() {
    let mut graph = SOURCES.build_import_graph();
    for (importer, edges) in &mut graph {
        let importer_index = find_layer_index(importer).unwrap_or(LAYERS.len());
        edges.retain(|file, _| find_layer_index(file).is_none_or(|layer_index| layer_index > importer_index));
    }
    assert_no_violations("imports from a higher layer", &format_edges(&graph));
}

#[test]
fn excludes_forbidden_paths_from_each_layer() {
    let mut violations = Vec::new();
    for module in SOURCES.modules.values() {
        let Some(layer_index) = find_layer_index(&module.file) else { continue };
        let (layer, layer_paths) = LAYERS[layer_index];
        let terminal_paths = if ["tui", "cli"].contains(&layer) { &[][..] } else { &TERMINAL_PATHS };
        for path in module.format_qualified_paths() {
            let delimited_path = format!("::{path}::");
            if layer_paths.iter().chain(terminal_paths).any(|part| delimited_path.contains(&format!("::{part}::"))) {
                violations.push(format!("{} uses {path}", module.file));
            }
        }
    }
    assert_no_violations("forbidden paths", &violations);
}

/// A method call needs no import, so an `impl` block in a higher layer could hide an upward dependency.
#[test]
fn restricts_inherent_impls_to_the_layer_of_their_type() {
    let violations: Vec<_> = SOURCES
        .list_inherent_impls()
        .into_iter()
        .filter(|(impl_file, type_file, _)| find_layer_index(impl_file) != find_layer_index(type_file))
        .map(|(impl_file, type_file, type_name)| format!("{impl_file} implements {type_name} of {type_file}"))
        .collect();
    assert_no_violations("inherent impl blocks outside the type's layer", &violations);
}

#[test]
fn allows_no_import_cycle() {
    let violations: Vec<_> = find_cycles(&SOURCES.build_import_graph())
        .iter()
        .map(|cycle| format!("cycle of {} files:\n  {}", cycle.len(), format_edges(cycle).join("\n  ")))
        .collect();
    assert_no_violations("import cycles", &violations);
}

#[test]
fn defines_each_type_name_once() {
    let mut files_by_name = BTreeMap::<_, Vec<_>>::new();
    for module in SOURCES.modules.values() {
        for name in &module.type_names {
            files_by_name.entry(name).or_default().push(module.file.as_str());
        }
    }
    files_by_name.retain(|_, files| files.len() > 1);
    let violations: Vec<_> =
        files_by_name.iter().map(|(name, files)| format!("{name}: {}", files.join(", "))).collect();
    assert_no_violations("type names with several definitions", &violations);
}

#[test]
fn names_each_function_with_at_least_two_words() {
    let mut violations = Vec::new();
    for module in SOURCES.modules.values() {
        for name in &module.function_names {
            if !name.trim_matches('_').contains('_') && !ONE_WORD_FUNCTION_NAMES.contains(&name.as_str()) {
                violations.push(format!("{}: {name}", module.file));
            }
        }
    }
    assert_no_violations("function names of one word", &violations);
}

/// Returns the edges of the cycles in a crate that consists of `files`, given as paths and sources.
fn list_cycle_edges(files: &[(&str, &str)]) -> Vec<String> {
    let mut sources = SourceGraph::default();
    for (file, source) in [("lib.rs", "mod shapes;")].iter().chain(files) {
        sources.add_file(file, source);
    }
    find_cycles(&sources.build_import_graph()).iter().flat_map(format_edges).collect()
}

#[test]
fn detects_cycle_through_reexport() {
    let edges = list_cycle_edges(&[
        ("shapes/mod.rs", "mod circle; mod square; pub use circle::Circle as Round; pub use square::Square;"),
        ("shapes/circle.rs", "use super::Square; pub struct Circle(Box<Square>);"),
        ("shapes/square.rs", "pub struct Square(Option<crate::shapes::Round>);"),
    ]);
    assert_eq!(
        edges,
        ["shapes/circle.rs -> shapes/square.rs (Square)", "shapes/square.rs -> shapes/circle.rs (Circle)"]
    );
}

#[test]
fn counts_reexport_as_import_only_if_parent_uses_item() {
    let child = ("shapes/circle.rs", "use super::Radius; pub struct Circle(Radius);");
    let parent = "mod circle; pub use circle::Circle; pub struct Radius;";
    assert!(list_cycle_edges(&[("shapes/mod.rs", parent), child]).is_empty());
    for usage in ["fn draw_circle(_: Circle) {}", "fn build_circles() { vec![Circle::new()]; }"] {
        assert_eq!(
            list_cycle_edges(&[("shapes/mod.rs", &format!("{parent} {usage}")), child]),
            ["shapes/circle.rs -> shapes/mod.rs (Radius)", "shapes/mod.rs -> shapes/circle.rs (Circle)"]
        );
    }
}
