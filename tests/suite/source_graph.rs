//! Parses a crate's sources into its definitions and the graph of imports between its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};

/// The segments of a Rust path.
type Segments = Vec<String>;

/// For each importing file, the files that it imports from, each with the imported names.
pub type ImportGraph = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// A file's module, or an inline module in it.
#[derive(Default)]
pub struct Module {
    /// The path of the file, relative to the source directory.
    pub file: String,
    imports: Vec<Import>,
    /// The paths outside `use` items. That of an invoked macro ends in `!`.
    code_paths: BTreeSet<Segments>,
    inherent_impl_types: Vec<Segments>,
    /// Alternative definitions under `cfg` count as one.
    pub type_names: BTreeSet<String>,
    /// Excludes the methods of trait implementations, whose names the trait determines.
    pub function_names: Vec<String>,
}

struct Import {
    local_name: String,
    path: Segments,
    is_reexport: bool,
}

#[derive(Default)]
pub struct SourceGraph {
    pub modules: BTreeMap<Segments, Module>,
}

impl Module {
    /// Formats the paths that can name an item outside the module: imports, qualified paths and macros.
    pub fn format_qualified_paths(&self) -> impl Iterator<Item = String> {
        let code_paths = self.code_paths.iter().filter(|path| path.len() > 1 || path[0].ends_with('!'));
        self.imports.iter().map(|import| &import.path).chain(code_paths).map(|path| path.join("::"))
    }
}

impl SourceGraph {
    pub fn from_directory(source_directory: &Path) -> Self {
        let mut graph = Self::default();
        for entry in walkdir::WalkDir::new(source_directory) {
            let entry = entry.unwrap();
            if entry.path().extension().is_some_and(|extension| extension == "rs") {
                let file = entry.path().strip_prefix(source_directory).unwrap().to_string_lossy().replace('\\', "/");
                graph.add_file(&file, &std::fs::read_to_string(entry.path()).unwrap());
            }
        }
        graph
    }

    pub fn add_file(&mut self, file: &str, source: &str) {
        let syntax = syn::parse_file(source).unwrap_or_else(|error| panic!("cannot parse {file}: {error}"));
        let segments = file.trim_end_matches(".rs").split('/').filter(|segment| !["mod", "lib"].contains(segment));
        let mut visitor = ModuleVisitor { graph: self, file, module_path: segments.map(str::to_owned).collect() };
        visitor.get_module();
        visitor.visit_file(&syntax);
    }

    /// Follows imports and re-exports from `path` in `module_path` to the defining file and the item's name there.
    /// Returns `None` for a module, for a path into another crate, and for an unqualified local name.
    fn resolve_path(&self, module_path: &[String], path: &[String]) -> Option<(&str, String)> {
        let mut current = module_path.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let remaining = &path[index + 1..];
            let child = [&current[..], &path[index..=index]].concat();
            match segment.as_str() {
                "crate" => current.clear(),
                "self" => {}
                "super" => current.truncate(current.len().checked_sub(1)?),
                _ if !remaining.is_empty() && self.modules.contains_key(&child) => current = child,
                _ => {
                    let module = self.modules.get(&current)?;
                    return match module.imports.iter().find(|import| import.local_name == *segment) {
                        // In `use glob::glob`, the first segment is a crate, not the imported name.
                        Some(import) if import.path[0] == *segment && !self.modules.contains_key(&child) => None,
                        Some(import) => self.resolve_path(&current, &[&import.path[..], remaining].concat()),
                        None if index == 0 || self.modules.contains_key(&child) => None,
                        None => Some((&module.file, segment.clone())),
                    };
                }
            }
        }
        None
    }

    /// An import through a re-export is an edge to the defining file. A parent's re-export of a descendant's item is
    /// an edge only if the parent's code uses the item.
    pub fn build_import_graph(&self) -> ImportGraph {
        let mut graph = ImportGraph::new();
        for (module_path, module) in &self.modules {
            let resolve_path = |path: &Segments| self.resolve_path(module_path, path);
            let child_directory = format!("{}/", module_path.join("/"));
            let imported_items = module.imports.iter().filter_map(|import| {
                resolve_path(&import.path).filter(|(file, _)| {
                    !(import.is_reexport && (module_path.is_empty() || file.starts_with(&child_directory)))
                })
            });
            for (file, name) in imported_items.chain(module.code_paths.iter().filter_map(resolve_path)) {
                if file != module.file {
                    graph.entry(module.file.clone()).or_default().entry(file.to_owned()).or_default().insert(name);
                }
            }
        }
        graph
    }

    /// Lists the inherent `impl` blocks of imported types, as the block's file, the type's file and the type's name.
    pub fn list_inherent_impls(&self) -> Vec<(&str, &str, String)> {
        let mut impls = Vec::new();
        for (module_path, module) in &self.modules {
            let types = module.inherent_impl_types.iter().filter_map(|path| self.resolve_path(module_path, path));
            impls.extend(types.map(|(type_file, type_name)| (module.file.as_str(), type_file, type_name)));
        }
        impls
    }
}

/// Returns each strongly connected component that has several files, with only the edges inside it.
pub fn find_cycles(graph: &ImportGraph) -> BTreeSet<ImportGraph> {
    let reachable: BTreeMap<_, _> = graph.keys().map(|file| (file, find_reachable_files(graph, file))).collect();
    let build_component = |start: &String| -> ImportGraph {
        let is_member = |file: &String| {
            reachable[start].contains(file) && reachable.get(file).is_some_and(|files| files.contains(start))
        };
        let mut component: ImportGraph = graph
            .iter()
            .filter(|(file, _)| is_member(file))
            .map(|(file, edges)| (file.clone(), edges.clone()))
            .collect();
        for edges in component.values_mut() {
            edges.retain(|file, _| is_member(file));
        }
        component
    };
    graph.keys().map(build_component).filter(|component| !component.is_empty()).collect()
}

fn find_reachable_files<'g>(graph: &'g ImportGraph, start: &'g String) -> BTreeSet<&'g String> {
    let mut reachable = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(file) = pending.pop() {
        pending.extend(graph.get(file).into_iter().flat_map(BTreeMap::keys).filter(|file| reachable.insert(*file)));
    }
    reachable
}

/// Formats each edge as `importer -> defining file (names)`.
pub fn format_edges(graph: &ImportGraph) -> Vec<String> {
    let mut lines = Vec::new();
    for (importer, edges) in graph {
        for (file, names) in edges {
            lines.push(format!("{importer} -> {file} ({})", Vec::from_iter(names.iter().cloned()).join(", ")));
        }
    }
    lines
}

struct ModuleVisitor<'g> {
    graph: &'g mut SourceGraph,
    file: &'g str,
    module_path: Segments,
}

fn list_segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

impl ModuleVisitor<'_> {
    fn get_module(&mut self) -> &mut Module {
        let create_module = || Module { file: self.file.to_owned(), ..Module::default() };
        self.graph.modules.entry(self.module_path.clone()).or_insert_with(create_module)
    }

    fn add_imports(&mut self, tree: &syn::UseTree, mut path: Segments, is_reexport: bool) {
        let (name, alias) = match tree {
            syn::UseTree::Path(prefix) => {
                path.push(prefix.ident.to_string());
                return self.add_imports(&prefix.tree, path, is_reexport);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_imports(item, path.clone(), is_reexport));
            }
            syn::UseTree::Name(leaf) => (leaf.ident.to_string(), None),
            syn::UseTree::Rename(leaf) => (leaf.ident.to_string(), Some(leaf.rename.to_string())),
            syn::UseTree::Glob(_) => {
                assert!(!is_reexport, "{} has a glob re-export, which hides the defining file", self.file);
                ("*".to_owned(), Some(String::new()))
            }
        };
        if name != "self" {
            path.push(name);
        }
        let local_name = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        self.get_module().imports.push(Import { local_name, path, is_reexport });
    }

    /// Adds the paths in the arguments of a macro or an attribute, which `syn` leaves as tokens.
    fn add_token_paths(&mut self, mut cursor: Cursor) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        while let Some((_, next)) = cursor.token_tree() {
            if let Some((punct, _)) = cursor.punct() {
                punctuation.push(punct.as_char());
            } else {
                if punctuation != "::" {
                    path.clear();
                }
                if let Some((contents, ..)) = cursor.any_group() {
                    self.add_token_paths(contents);
                } else if let Some((identifier, _)) = cursor.ident().filter(|_| punctuation != ".") {
                    path.push(identifier.to_string());
                    self.get_module().code_paths.insert(path.clone());
                }
                punctuation.clear();
            }
            cursor = next;
        }
    }
}

impl<'ast> Visit<'ast> for ModuleVisitor<'_> {
    fn visit_item(&mut self, item: &'ast syn::Item) {
        match item {
            syn::Item::Use(item) => {
                return self.add_imports(&item.tree, Vec::new(), !matches!(item.vis, syn::Visibility::Inherited));
            }
            syn::Item::Mod(item) if item.content.is_some() => {
                self.module_path.push(item.ident.to_string());
                visit::visit_item_mod(self, item);
                self.module_path.pop();
                return;
            }
            syn::Item::Struct(syn::ItemStruct { ident, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, .. })
            | syn::Item::Union(syn::ItemUnion { ident, .. })
            | syn::Item::Trait(syn::ItemTrait { ident, .. })
            | syn::Item::Type(syn::ItemType { ident, .. }) => {
                self.get_module().type_names.insert(ident.to_string());
            }
            syn::Item::Fn(function) => self.get_module().function_names.push(function.sig.ident.to_string()),
            syn::Item::Impl(block) if block.trait_.is_none() => {
                if let syn::Type::Path(self_type) = &*block.self_ty {
                    self.get_module().inherent_impl_types.push(list_segments(&self_type.path));
                }
                for member in &block.items {
                    if let syn::ImplItem::Fn(method) = member {
                        self.get_module().function_names.push(method.sig.ident.to_string());
                    }
                }
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_trait_item_fn(&mut self, method: &'ast syn::TraitItemFn) {
        self.get_module().function_names.push(method.sig.ident.to_string());
        visit::visit_trait_item_fn(self, method);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.get_module().code_paths.insert(list_segments(path));
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &'ast syn::Macro) {
        let mut path = list_segments(&invocation.path);
        path.last_mut().unwrap().push('!');
        self.get_module().code_paths.insert(path);
        self.add_token_paths(TokenBuffer::new2(invocation.tokens.clone()).begin());
    }

    fn visit_meta_list(&mut self, attribute: &'ast syn::MetaList) {
        self.visit_path(&attribute.path);
        self.add_token_paths(TokenBuffer::new2(attribute.tokens.clone()).begin());
    }
}
