//! Small edits of a program's source text, which preserve its layout and style.

use serde_json::{Value, json};

use super::load::parse_predicate_json;
use super::{LoadedProgram, Program, StateSlot};
use crate::base::text::{quote_json, quote_text};
use crate::base::{Error, ErrorKind, Result};
use crate::document::{Format, KeyPath, SourceFile, get_value_at, parse_values, splice_value};

/// Accumulates edits of a program's source text.
pub struct ProgramEditor<'p> {
    program: &'p Program,
    source: SourceFile,
    values: Value,
    /// New files for the bundle, by their paths there.
    files: Vec<(String, Vec<u8>)>,
}

/// A finished edit.
pub struct EditedProgram {
    pub program: std::sync::Arc<Program>,
    pub files: Vec<(String, Vec<u8>)>,
}

/// Returns the first anchor under `node` that has `label` as one of its names.
fn find_anchor<'v>(node: &'v Value, label: &Value) -> Option<&'v Value> {
    let locator = &node["structural"];
    if node["template"].is_string() && node["click_point"].is_array() {
        let names =
            [&node["ocr_text"], &locator["name"], &locator["selector"], &locator["automation_id"], &node["template"]];
        return names.contains(&label).then_some(node);
    }
    iter_children(node).find_map(|(_, child)| find_anchor(child, label))
}

fn iter_children(node: &Value) -> impl Iterator<Item = (String, &Value)> {
    let items = node.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    items.chain(node.as_object().into_iter().flatten().map(|(key, item)| (key.clone(), item)))
}

/// Appends to `changes` the path and new value of each string under `node` that equals or quotes `old`.
fn collect_replacements(node: &Value, path: KeyPath, [old, new]: [&str; 2], changes: &mut Vec<(KeyPath, Value)>) {
    let Value::String(text) = node else {
        let is_text_field =
            |(key, _): &(String, _)| !["kind", "param", "template", "landmarks", "on_unmet"].contains(&&**key);
        return iter_children(node)
            .filter(is_text_field)
            .for_each(|(key, child)| collect_replacements(child, [&path[..], &[key]].concat(), [old, new], changes));
    };
    let replaced = if text == old {
        new.to_owned()
    } else {
        text.replace(&quote_json(old), &quote_json(new)).replace(&format!("'{old}'"), &quote_json(new))
    };
    if replaced != *text && (text == old || path.last().is_none_or(|key| key != "intent")) {
        changes.push((path, json!(replaced)));
    }
}

impl<'p> ProgramEditor<'p> {
    pub fn from_program(program: &'p Program) -> Result<Self> {
        let source = SourceFile::new(&program.source.path, &program.source.text);
        Ok(Self { program, values: parse_values(&source)?, source, files: Vec::new() })
    }

    pub fn get_value(&self, path: &[String]) -> &Value {
        get_value_at(&self.values, path)
    }

    pub fn set_value(&mut self, path: &[String], value: &Value) -> Result<()> {
        self.source = splice_value(&self.source, path, value)?;
        self.values = parse_values(&self.source)?;
        Ok(())
    }

    /// Returns the key path of `state`, followed by `keys`. In a linear program, a state's path is that of its step.
    pub fn build_path(&self, state: &str, keys: &[&str]) -> Result<KeyPath> {
        let program = self.program;
        let index = program
            .states
            .get_index_of(state)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("the program has no state {state}")))?;
        let index_key = index.to_string();
        let (state_path, keys) = match program.find_subflow_name(state) {
            _ if self.values["program"].is_null() => {
                (vec!["steps", &index_key], keys.strip_prefix(&["step"]).unwrap_or(keys))
            }
            Some(name) => (vec!["subflows", name, "states", state], keys),
            None => (vec!["program", "states", state], keys),
        };
        Ok(state_path.iter().chain(keys).map(|key| (*key).to_owned()).collect())
    }

    fn build_slot_path(&self, state: &str, slot: StateSlot) -> Result<KeyPath> {
        match slot {
            StateSlot::Guard => self.build_path(state, &["step", "guard"]),
            StateSlot::Wait => self.build_path(state, &["step", "wait_until"]),
            StateSlot::Anchor => self.build_path(state, &["step", "anchor"]),
            StateSlot::Expect(index) => self.build_path(state, &["step", "expect", &index.to_string()]),
            StateSlot::Edge(index) => self.build_path(state, &["transitions", &index.to_string(), "guard"]),
        }
    }

    /// Replaces each occurrence of the text `old` in `slot` with `new`.
    pub fn replace_text(&mut self, state: &str, slot: StateSlot, old: &str, new: &str) -> Result<()> {
        let path = self.build_slot_path(state, slot)?;
        let mut changes = Vec::new();
        collect_replacements(self.get_value(&path), path.clone(), [old, new], &mut changes);
        if changes.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{state} no longer has {} there", quote_text(old)),
            )
            .with_hint("it has been edited since"));
        }
        changes.iter().try_for_each(|(path, value)| self.set_value(path, value))
    }

    /// Converts `line`, a predicate in the one-line syntax, to the form that this file must store.
    pub fn build_predicate(&self, line: &str) -> Result<Value> {
        let mut predicate = parse_predicate_json(line)?;
        let has_full_anchor = self.resolve_anchor_labels(&mut predicate)?;
        Ok(if self.source.format == Format::Yaml && !has_full_anchor { json!(line) } else { predicate })
    }

    /// Replaces each anchor label in `predicate` with the program's matching anchor. Returns whether any was replaced.
    fn resolve_anchor_labels(&self, predicate: &mut Value) -> Result<bool> {
        let label = predicate["anchor"].clone();
        if let Some(name) = label.as_str() {
            return match find_anchor(&self.values, &label) {
                Some(anchor) => Ok(!std::mem::replace(&mut predicate["anchor"], anchor.clone()).is_null()),
                None if self.source.format == Format::Yaml => Ok(false),
                None => Err(Error::new(ErrorKind::NotFound, format!("the bundle has no anchor {}", quote_text(name)))
                    .with_hint("name the label of a step's target, or test for text")),
            };
        }
        let operands = predicate.get_mut("operands").and_then(Value::as_array_mut).into_iter().flatten();
        operands.map(|operand| self.resolve_anchor_labels(operand)).try_fold(false, |any, has| Ok(any | has?))
    }

    /// Replaces the predicate in `slot`, or removes it if `line` is `None`. Preserves its timeout and its `on_unmet`.
    pub fn set_predicate(&mut self, state: &str, slot: StateSlot, line: Option<&str>) -> Result<()> {
        let mut path = self.build_slot_path(state, slot)?;
        let Some(line) = line else { return self.set_value(&path, &Value::Null) };
        let previous_timeout =
            self.program.get_state(state).and_then(|state| state.get_step()).and_then(|step| match slot {
                StateSlot::Wait => Some(step.wait.as_ref()?.timeout),
                StateSlot::Expect(index) => Some(step.expect.get(index as usize)?.timeout),
                _ => None,
            });
        let has_explicit_timeout = parse_predicate_json(line)?.get("timeout_s").is_some();
        let retained_timeout = previous_timeout.filter(|seconds| !has_explicit_timeout && *seconds != 5.0);
        let mut value = self.build_predicate(
            &retained_timeout.map_or(line.to_owned(), |seconds| format!("{line} within {seconds}s")),
        )?;
        let parent_path = path[..path.len() - 1].to_vec();
        match slot {
            StateSlot::Guard if self.get_value(&path).get("predicate").is_some() => path.push("predicate".to_owned()),
            StateSlot::Guard if value.is_object() => value = json!({"predicate": value}),
            StateSlot::Edge(_) if self.get_value(&parent_path).is_string() => {
                (value, path) = (json!({"guard": value, "target": self.get_value(&parent_path)}), parent_path)
            }
            _ => {}
        }
        self.set_value(&path, &value)
    }

    pub fn is_yaml(&self) -> bool {
        self.source.format == Format::Yaml
    }

    pub fn add_file(&mut self, path: String, content: Vec<u8>) {
        self.files.push((path, content));
    }

    /// Converts a linear program to a graph of the same steps, since only a graph can branch.
    fn convert_to_graph(&mut self) -> Result<()> {
        if !self.values["program"].is_null() {
            return Ok(());
        }
        let build_state = |(linear_state, step): (&super::State, &Value)| {
            let id = &linear_state.id;
            let transitions: Vec<_> = linear_state.edges.iter().map(|edge| json!({"target": edge.target})).collect();
            (id.to_string(), json!({"id": id, "kind": "action", "step": step, "transitions": transitions}))
        };
        let states: Value = self
            .program
            .states
            .values()
            .zip(self.values["steps"].as_array().into_iter().flatten())
            .map(build_state)
            .collect();
        self.set_value(&["program".to_owned()], &json!({"entry": self.program.main.entry, "states": states}))?;
        self.set_value(&["steps".to_owned()], &json!([]))
    }

    /// Sets `key` on the state itself, not on its step.
    pub fn set_state_field(&mut self, state: &str, key: &str, value: &Value) -> Result<()> {
        self.convert_to_graph()?;
        self.set_value(&self.build_path(state, &[key])?, value)
    }

    /// Adds `state` to the graph that contains the state `sibling_id`.
    pub fn add_state(&mut self, sibling_id: &str, state: &Value) -> Result<()> {
        self.convert_to_graph()?;
        let mut path = self.build_path(sibling_id, &[])?;
        path.pop();
        self.set_value(&[path, vec![state["id"].as_str().unwrap_or_default().to_owned()]].concat(), state)
    }

    /// Redirects every edge, handler and graph entry that targets the state `old` to `new`.
    pub fn redirect_edges(&mut self, old: &str, new: &str) -> Result<()> {
        self.convert_to_graph()?;
        let graph = self.program.find_subflow_name(old).map_or(&self.program.main, |name| &self.program.subflows[name]);
        for state in self.program.states[graph.states.clone()].values() {
            let mut paths = vec![vec!["on_exception".to_owned()]];
            let state_path = self.build_path(&state.id, &[])?;
            for index in (0..state.edges.len()).map(|index| index.to_string()) {
                paths.extend(
                    [
                        &["transitions", &index][..],
                        &["transitions", &index, "target"],
                        &["decision", "options", &index, "target"],
                    ]
                    .map(|keys| keys.iter().map(|key| (*key).to_owned()).collect()),
                );
            }
            for path in paths.into_iter().map(|keys| [state_path.clone(), keys].concat()) {
                if self.get_value(&path) == old {
                    self.set_value(&path, &json!(new))?;
                }
            }
        }
        let state_path = self.build_path(old, &[])?;
        if graph.entry.as_deref() == Some(old) {
            self.set_value(&[&state_path[..state_path.len() - 2], &["entry".to_owned()]].concat(), &json!(new))
        } else {
            Ok(())
        }
    }

    /// Returns the edited program. Fails if the new text does not load.
    pub fn build_program(self) -> Result<EditedProgram> {
        let loaded = LoadedProgram::new(self.source, None).into_program();
        let wrap_error = |error: Error| Error {
            hint: error.hint,
            ..Error::new(ErrorKind::InvalidInput, format!("that edit would break the program: {}", error.message))
        };
        loaded.map(|(program, _)| EditedProgram { program: program.into(), files: self.files }).map_err(wrap_error)
    }
}
