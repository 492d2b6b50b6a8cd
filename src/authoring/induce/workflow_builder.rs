//! Builds a workflow's steps, parameters and graphs from a `TaskStructure`.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::demonstration::{DemonstratedAction, SourceBundle, is_same_row};
use super::report::InductionReport;
use super::task_structure::{AlignedStep, TaskPart, TaskStructure, get_first_action};
use crate::base::text::{generate_unique_name, quote_text};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::program::{build_standalone_state, collect_asset_paths};
use crate::verification::{SafetyWarningKind, has_identity_check, list_identity_losses, list_write_losses};

/// A parameter that the program reads, with its value in each slice.
pub struct InducedParameter {
    pub values: Vec<Option<Name>>,
    /// The worklist that supplies the value, or `None` if it is constant within each run.
    pub relation: Option<String>,
    /// The run index of each slice.
    pub run_indices: Vec<usize>,
}

#[derive(Default)]
pub struct WorkflowBuilder {
    pub parameters: IndexMap<String, InducedParameter>,
    /// For each loop, the run index of each row.
    pub loops: IndexMap<String, Vec<usize>>,
    pub assets: BTreeMap<String, Vec<u8>>,
    pub report: InductionReport,
    subflows: Map<String, Value>,
    secrets: Vec<Value>,
    ids: HashSet<String>,
    bundles: Vec<Rc<SourceBundle>>,
}

fn to_slug(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(4).collect();
    words.join("_").to_lowercase()
}

fn visit_entries(node: &mut Value, visit: &mut dyn FnMut(&str, &mut Value)) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_entries(item, visit)),
        Value::Object(entries) => entries.iter_mut().for_each(|(key, item)| {
            visit(key, item);
            visit_entries(item, visit);
        }),
        _ => {}
    }
}

impl InducedParameter {
    /// Returns the narrowest type of all values. A date or a number must round-trip to the same text.
    fn infer_type(&self) -> &'static str {
        let are_all = |test: fn(&str) -> bool| self.values.iter().flatten().all(|value| test(value));
        match () {
            () if are_all(|value| value.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == value)) => {
                "date"
            }
            () if are_all(|value| {
                value.parse::<f64>().is_ok_and(|number| number.is_finite() && number.to_string() == value)
            }) =>
            {
                "number"
            }
            () if are_all(|value| ["true", "false"].contains(&value)) => "boolean",
            () => "string",
        }
    }
}

impl WorkflowBuilder {
    fn allocate_id(&mut self, text: &str) -> String {
        let id = generate_unique_name(&to_slug(text), '_', |id| self.ids.contains(id));
        self.ids.insert(id.clone());
        id
    }

    /// Returns the name of the parameter for `values`, reusing an existing parameter that has the same values.
    fn find_or_add_parameter(
        &mut self,
        preferred_name: &str,
        is_named: bool,
        values: Vec<Option<Name>>,
        structure: &TaskStructure,
        relation: Option<&str>,
    ) -> Result<String> {
        let run_indices: Vec<_> = structure.slices.iter().map(|slice| slice.run_index).collect();
        let run_values: HashSet<_> = run_indices.iter().zip(&values).filter(|(_, value)| value.is_some()).collect();
        let varies_by_row =
            run_values.len() > run_values.iter().map(|(run_index, _)| run_index).collect::<HashSet<_>>().len();
        let has_same_values = |existing: &InducedParameter| match existing.relation.as_deref() {
            Some(_) if existing.relation.as_deref() != relation => false,
            Some(_) => existing
                .values
                .iter()
                .zip(&values)
                .all(|(existing_value, value)| value.is_none() || existing_value == value),
            None => run_values.iter().all(|(run_index, value)| {
                existing.run_indices.iter().zip(&existing.values).any(|pair| pair == (run_index, value))
            }),
        };
        if let Some((name, _)) = self
            .parameters
            .iter()
            .find(|(name, existing)| (!is_named || *name == preferred_name) && has_same_values(existing))
        {
            return Ok(name.clone());
        }
        if is_named && self.parameters.contains_key(preferred_name) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the parameter {preferred_name} has different values at different steps"),
            )
            .with_hint("demonstrate it with a name for each"));
        }
        let name = generate_unique_name(preferred_name, '_', |name| self.parameters.contains_key(name));
        self.parameters.insert(
            name.clone(),
            InducedParameter { values, relation: relation.filter(|_| varies_by_row).map(str::to_owned), run_indices },
        );
        Ok(name)
    }

    /// Imports the assets that `node` references, and rewrites their paths so that they are unique across bundles.
    pub fn import_assets(&mut self, node: &mut Value, bundle: &Rc<SourceBundle>) {
        let index = self.bundles.iter().position(|existing| Rc::ptr_eq(existing, bundle)).unwrap_or(self.bundles.len());
        self.bundles.extend((index == self.bundles.len()).then(|| bundle.clone()));
        let mut referenced_paths = Vec::new();
        collect_asset_paths(node, &mut referenced_paths);
        let renamed_paths: BTreeMap<_, _> = referenced_paths
            .into_iter()
            .filter(|path| bundle.assets.contains_key(*path))
            .map(|path| {
                (
                    path.to_owned(),
                    format!("templates/{}_{}", index + 1, path.trim_start_matches("templates/").replace('/', "_")),
                )
            })
            .collect();
        self.assets.extend(renamed_paths.iter().map(|(old, new)| (new.clone(), bundle.assets[old].clone())));
        visit_entries(node, &mut |_, value| {
            if let Some(new_path) = value.as_str().and_then(|path| renamed_paths.get(path)) {
                *value = json!(new_path);
            }
        });
    }

    /// Returns the step of `action`, with its typed text replaced by `param`.
    fn generalise_step(action: &DemonstratedAction, param: Option<&str>, is_write: bool) -> Value {
        let mut step = action.step.clone();
        if let (Some(param), Some(typed)) = (param, &action.typed_text) {
            step["param"] = json!(param);
            step["text"] = Value::Null;
            step["intent"] = json!(format!("type <{param}>"));
            if let Some(checks) = step.get_mut("expect").and_then(Value::as_array_mut) {
                checks.retain(|check| check["text"] != **typed);
            }
        }
        if is_write {
            step["risk"] = json!("irreversible");
        }
        step
    }

    /// Replaces each literal in the effects of `step` with a parameter that has that value in the given slice.
    fn bind_effect_values(&self, step: &mut Value, slice_index: usize, run_index: usize, relation: Option<&str>) {
        let get_value = |existing: &InducedParameter| match existing.relation.as_deref() {
            Some(_) => existing.values.get(slice_index).filter(|_| existing.relation.as_deref() == relation)?.clone(),
            None => existing
                .run_indices
                .iter()
                .zip(&existing.values)
                .find_map(|(other, value)| value.clone().filter(|_| *other == run_index)),
        };
        let mut bind_literal = |_: &str, value: &mut Value| {
            let literal = value["literal"].as_str().map(Name::from);
            if let Some((name, _)) =
                self.parameters.iter().find(|(_, existing)| literal.is_some() && get_value(existing) == literal)
            {
                *value = json!({"param": name});
            }
        };
        for effect in step.get_mut("effects").and_then(Value::as_array_mut).into_iter().flatten() {
            let fields = effect
                .get_mut("match")
                .and_then(Value::as_object_mut)
                .into_iter()
                .flat_map(|fields| fields.values_mut());
            fields.filter(|value| value.is_string()).for_each(|value| *value = json!({"literal": value}));
            visit_entries(effect, &mut bind_literal);
        }
    }

    fn build_step(
        &mut self,
        aligned_step: &AlignedStep,
        structure: &TaskStructure,
        relation: Option<&str>,
    ) -> Result<Value> {
        let first_action = get_first_action(aligned_step);
        let iter_actions = || aligned_step.iter().flatten();
        for (name, _) in &first_action.values {
            let get_value = |action: &DemonstratedAction| {
                action.values.iter().find(|(other, _)| other == name).map(|(_, text)| text.clone())
            };
            let get_typed_text = |action: &DemonstratedAction| {
                action.typed_text.clone().filter(|_| first_action.step["param"] == **name)
            };
            self.find_or_add_parameter(
                name,
                true,
                aligned_step
                    .iter()
                    .map(|action| action.and_then(|action| get_typed_text(action).or(get_value(action))))
                    .collect(),
                structure,
                relation,
            )?;
        }
        let varies = iter_actions().any(|action| action.typed_text != first_action.typed_text);
        let preferred_name = Some(to_slug(&first_action.label))
            .filter(|name| name.starts_with(char::is_alphabetic))
            .unwrap_or_else(|| "text".to_owned());
        let param = match first_action.step["param"].as_str().filter(|_| first_action.typed_text.is_some()) {
            Some(name) => Some(name.to_owned()),
            None => varies
                .then(|| {
                    self.find_or_add_parameter(
                        &preferred_name,
                        false,
                        aligned_step.iter().map(|action| (*action)?.typed_text.clone()).collect(),
                        structure,
                        relation,
                    )
                })
                .transpose()?,
        };
        let is_write = iter_actions().any(|action| action.is_write);
        let generalise_action = |(index, action): (usize, &Option<&DemonstratedAction>)| {
            let mut step = Self::generalise_step((*action)?, param.as_deref(), is_write);
            self.bind_effect_values(&mut step, index, structure.slices[index].run_index, relation);
            Some(step)
        };
        let steps: Vec<_> = aligned_step.iter().enumerate().filter_map(generalise_action).collect();
        let mut step = steps[0].clone();
        let is_shared = |check: &Value| {
            steps.iter().all(|other| {
                other["expect"].as_array().is_some_and(|checks| {
                    checks
                        .iter()
                        .any(|other_check| ["kind", "text", "phash"].iter().all(|key| other_check[key] == check[key]))
                })
            })
        };
        let dropped_count = step
            .get_mut("expect")
            .and_then(Value::as_array_mut)
            .map_or(0, |checks| checks.extract_if(.., |check| !is_shared(check)).count());
        self.report.remarks.extend(
            (dropped_count > 0).then(|| {
                format!("Checks after {} that not all runs share are left out.", first_action.describe_action())
            }),
        );
        self.report.remarks.extend(
            (is_write && step["effects"].as_array().is_none_or(Vec::is_empty)).then(|| {
                format!("Nothing verifies {}, which writes; give it effects.", first_action.describe_action())
            }),
        );
        check_merged_step(&step, &steps, aligned_step)?;
        self.secrets
            .extend(Some(step["param"].clone()).filter(|name| step["secret"] == true && !self.secrets.contains(name)));
        self.import_assets(&mut step, &first_action.bundle);
        step["id"] = json!(self.allocate_id(&format!(
            "{} {}",
            first_action.step["action"].as_str().unwrap_or_default(),
            param.as_deref().unwrap_or(&first_action.label)
        )));
        Ok(step)
    }

    /// Returns the graph for `structure` as JSON. `relation` is the worklist, if the graph is a loop body.
    pub fn build_graph(&mut self, structure: &TaskStructure, relation: Option<&str>) -> Result<Value> {
        // Each state, and for a branch its guard and the number of states to skip if the guard is false.
        let mut states: Vec<(Value, Option<(Value, usize)>)> = Vec::new();
        for part in &structure.parts {
            match part {
                TaskPart::Loop(rows) => {
                    let recorded_relation = rows
                        .slices
                        .iter()
                        .flat_map(|row| row.get_actions())
                        .find_map(|action| action.relation.as_deref());
                    let name = generate_unique_name(recorded_relation.unwrap_or("rows"), '_', |name| {
                        self.loops.contains_key(name)
                    });
                    self.loops.insert(name.clone(), rows.slices.iter().map(|row| row.run_index).collect());
                    let id = self.allocate_id(&format!("each of {name}"));
                    let body = self.build_graph(rows, Some(&name))?;
                    self.subflows.insert(format!("one_of_{name}"), body);
                    states.push((
                        json!({"id": id, "kind": "loop", "loop": {"relation": name, "body": format!("one_of_{name}")}}),
                        None,
                    ));
                }
                TaskPart::Steps(aligned_steps, marker) => {
                    if let Some(text) = marker {
                        self.report.branches.push(format!(
                            "{} is done only if {} is on screen",
                            get_first_action(&aligned_steps[0]).describe_action(),
                            quote_text(text)
                        ));
                        states.push((
                            json!({"id": self.allocate_id(&format!("if {text}")), "kind": "branch"}),
                            Some((json!({"kind": "text_present", "text": text}), aligned_steps.len())),
                        ));
                    }
                    for aligned_step in aligned_steps {
                        let step = self.build_step(aligned_step, structure, relation)?;
                        states.push((json!({"id": step["id"], "kind": "action", "step": step}), None));
                    }
                }
            }
        }
        self.report.add_orderings(structure);
        states.push((json!({"id": self.allocate_id(if relation.is_some() { "row done" } else { "done" }), "kind": "terminal", "outcome": "success"}), None));
        let ids: Vec<_> = states.iter().map(|(state, _)| state["id"].clone()).collect();
        let add_transitions = |(index, (mut state, branch)): (usize, (Value, Option<(Value, usize)>))| {
            state["transitions"] = match (branch, ids.get(index + 1)) {
                (Some((guard, length)), next) => {
                    json!([{"guard": guard, "target": next}, {"target": ids[index + 1 + length]}])
                }
                (None, next) => json!(Vec::from_iter(next.map(|next| json!({"target": next})))),
            };
            (ids[index].as_str().unwrap_or_default().to_owned(), state)
        };
        Ok(json!({"entry": ids[0], "states": states.into_iter().enumerate().map(add_transitions).collect::<Value>()}))
    }

    /// No demonstrated value becomes a default, so a run enters only values that it was given.
    pub fn build_workflow(&mut self, main: Value, bundle: &Rc<SourceBundle>) -> Value {
        let build_spec = |(name, parameter): (&String, &InducedParameter)| {
            (
                name.clone(),
                json!({"name": name, "type": parameter.infer_type(), "required": parameter.relation.is_none()}),
            )
        };
        let mut workflow = json!({
            "schema_version": 2,
            "name": bundle.workflow["name"],
            "param_specs": self.parameters.iter().map(build_spec).collect::<Value>(),
            "secret_params": self.secrets,
            "program": main,
            "subflows": self.subflows,
            "data_sources": self.loops.keys().map(|name| (name.clone(), json!({"name": name, "rows": []}))).collect::<Value>(),
        });
        for key in ["viewport", "interstitials", "surfaces", "contains_phi"]
            .into_iter()
            .filter(|key| !bundle.workflow[key].is_null())
        {
            let mut value = bundle.workflow[key].clone();
            self.import_assets(&mut value, bundle);
            workflow[key] = value;
        }
        let describe_parameter = |(name, parameter): (&String, &InducedParameter)| {
            format!(
                "{name}: {}, {}",
                parameter.infer_type(),
                parameter
                    .relation
                    .as_ref()
                    .map_or("for the whole run".to_owned(), |relation| format!("a column of {relation}"))
            )
        };
        self.report.parameters = self.parameters.iter().map(describe_parameter).collect();
        workflow
    }
}

/// Applies the safety gate between each demonstrated step in `steps` and the `merged` step that replaces them.
fn check_merged_step(merged: &Value, steps: &[Value], aligned_step: &AlignedStep) -> Result<()> {
    let first_action = get_first_action(aligned_step);
    let merged = build_standalone_state(merged)?;
    let mut checked = HashSet::new();
    for (action, step) in aligned_step
        .iter()
        .flatten()
        .zip(steps)
        .filter(|(action, step)| checked.insert((step.to_string(), &action.identity_result)))
    {
        let state = build_standalone_state(step)?;
        let Some((old, new)) = state.get_step().zip(merged.get_step()) else { continue };
        // Each recording hashes its evidence with a different salt, so across recordings only the text is comparable.
        let is_hashed = !Rc::ptr_eq(&action.bundle, &first_action.bundle)
            && step["anchor"]["identity_template"].is_object()
            && has_identity_check(new);
        let has_other_evidence = !list_identity_losses(old, new).is_empty();
        let is_other_record = match (&action.identity_result, &first_action.identity_result) {
            (Some(result), Some(first_result)) => match is_same_row(result, first_result) {
                Some(is_same_row) => !is_same_row || !is_hashed && has_other_evidence,
                None => has_other_evidence,
            },
            _ => !is_hashed && has_other_evidence,
        };
        if is_other_record {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "{} is on another record in different runs or rows, and no parameter identifies it",
                    first_action.describe_action()
                ),
            )
            .with_hint("demonstrate it with a step that picks its record by `target_param`, or that searches for it"));
        }
        let guards = [old, new].map(|step| {
            (step.guard.as_ref().map(|guard| &guard.predicate), step.wait.as_ref().map(|wait| &wait.predicate))
        });
        let loss = list_write_losses(old, new)
            .into_iter()
            .find(|(kind, _)| matches!(kind, SafetyWarningKind::Risk | SafetyWarningKind::Effect))
            .map(|(_, description)| description);
        if let Some(description) = loss.or((guards[0] != guards[1]).then(|| "would have another guard".to_owned())) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "the runs protect {} differently: as one step, it {description}",
                    first_action.describe_action()
                ),
            )
            .with_hint("demonstrate it with the same guards and effects in each run"));
        }
    }
    Ok(())
}
