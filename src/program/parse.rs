//! Converts a validated tree to the program's types.

use std::sync::Arc;

use indexmap::IndexMap;

use super::IdentityPolicy;
use super::gate::GatedStep;
use super::parse_live::{
    parse_hover, parse_read_gate, parse_read_spec, parse_step_surface, parse_submit_binding, parse_surface,
};
use super::parse_values::{parse_clamped_int, parse_int_array, parse_list, parse_map, parse_name, parse_region};
use super::parse_web_form::{build_form_body, link_form_steps, parse_web_form};
use super::readback::parse_readbacks;
use super::schema::list_step_nodes;
use super::unsupported_features::list_unsupported_features;
use super::{
    Anchor, ApiBinding, ApiRequest, Decision, DecisionOption, DismissAction, Edge, Effect, EffectKind, Expression,
    Graph, Guard, IdentityToken, Interstitial, Landmark, Locator, Loop, OcrIdentity, ParamSpec, Postcondition,
    PostconditionKind, Predicate, Program, RecordLookup, RegionSnapshot, RowIdentity, Selector, State, StateKind, Step,
    StepAction, TerminalOutcome, UndoSpec, Wait, Worklist,
};
use crate::base::Name;
use crate::document::{Node, NodeValue, SourceFile};

pub fn parse_program(workflow: &Node, source: Arc<SourceFile>) -> Program {
    let is_linear = !workflow["program"].is_present();
    let mut states = IndexMap::new();
    let main = if is_linear {
        parse_linear_graph(workflow["steps"].get_items(), &mut states)
    } else {
        parse_graph(&workflow["program"], &mut states)
    };
    let subflows = workflow["subflows"]
        .iter_entries()
        .filter(|_| !is_linear)
        .map(|(name, node)| (name.into(), parse_graph(node, &mut states)))
        .collect();
    let undos = parse_undos(workflow);
    attach_identity_policies(workflow, &mut states);

    let typed_secrets = states
        .values()
        .chain(undos.iter().flat_map(|undo| &undo.states))
        .filter_map(|state| state.get_step()?.get_secret_param().cloned());
    Program {
        name: parse_name(&workflow["name"]),
        source,
        is_linear,
        params: parse_map(&workflow["params"], parse_name),
        param_specs: parse_map(&workflow["param_specs"], parse_param_spec),
        secrets: parse_list(&workflow["secret_params"], parse_name).into_iter().chain(typed_secrets).collect(),
        relations: parse_map(&workflow["data_sources"], |relation| {
            Arc::new(parse_worklist(relation["rows"].get_items()))
        }),
        param_offsets: parse_map(&workflow["params"], |node| node.offset),
        row_offsets: parse_map(&workflow["data_sources"], |relation| parse_list(&relation["rows"], |row| row.offset)),
        interstitials: parse_list(&workflow["interstitials"], parse_interstitial),
        surfaces: parse_list(&workflow["surfaces"], parse_surface),
        surface_binding: super::SurfaceBinding::from_workflow(workflow),
        unsupported_features: list_unsupported_features(workflow),
        undos,
        main,
        subflows,
        states,
        misspelt_keys: Vec::new(),
    }
}

fn attach_identity_policies(workflow: &Node, states: &mut IndexMap<Name, State>) {
    let policies = &workflow["qualification"]["identity_policies"];
    if policies.iter_entries().len() == 0 {
        return;
    }
    let anchors: IndexMap<_, _> =
        list_step_nodes(workflow).into_iter().map(|step| (step["id"].as_str(), &step["anchor"])).collect();
    for state in states.values_mut() {
        if let StateKind::Action(step) = &mut state.kind
            && let Some((policy, anchor)) = policies[&*step.id].as_option().zip(anchors.get(&*step.id))
        {
            step.identity_policy = Some(Box::new(IdentityPolicy::from_node(policy, anchor)));
        }
    }
}

fn parse_timeout(node: &Node) -> f64 {
    node["timeout_s"].as_number().unwrap_or(0.0)
}

/// Formats a parameter's value as JavaScript does. The runtime types, compares and binds this text.
pub fn format_param_value(node: &Node) -> Option<Name> {
    match node.value {
        NodeValue::Bool(boolean) => Some(boolean.to_string().into()),
        NodeValue::Int(number) => Some(number.to_string().into()),
        NodeValue::BigInt(ref number) => Some(number.as_str().into()),
        NodeValue::Float(number) => Some(ryu_js::Buffer::new().format(number).into()),
        _ => node.to_name(),
    }
}

fn parse_param_spec(node: &Node) -> ParamSpec {
    ParamSpec {
        kind: parse_name(&node["type"]),
        example: format_param_value(&node["example"]),
        required: node["required"].is_true(),
        choices: parse_list(&node["choices"], parse_name),
        offset: node.offset,
    }
}

fn parse_worklist(rows: &[Node]) -> Worklist {
    let mut worklist = Worklist::default();
    rows.iter().for_each(|row| worklist.push_row(row.iter_entries().map(|(column, cell)| (column, cell.as_str()))));
    worklist
}

fn parse_linear_graph(steps: &[Node], states: &mut IndexMap<Name, State>) -> Graph {
    for (index, node) in steps.iter().enumerate() {
        let next = steps.get(index + 1).map(|next| Edge {
            guard: None,
            target: parse_name(&next["id"]),
            label: "".into(),
            offset: next.offset,
        });
        let id = parse_name(&node["id"]);
        let kind = StateKind::Action(Box::new(parse_step(node)));
        states.insert(id.clone(), State { edges: next.into_iter().collect(), ..State::new(id, node.offset, kind) });
    }
    link_form_steps(steps, states);
    Graph { entry: states.keys().next().cloned(), states: 0..states.len() }
}

fn parse_graph(node: &Node, states: &mut IndexMap<Name, State>) -> Graph {
    let start_index = states.len();
    states.extend(
        node["states"].iter_entries().map(|(_, node)| parse_state(node)).map(|state| (state.id.clone(), state)),
    );
    Graph { entry: node["entry"].to_name(), states: start_index..states.len() }
}

fn parse_state(node: &Node) -> State {
    let parse_edge = |node: &Node| Edge {
        guard: node["guard"].as_option().map(parse_predicate_node),
        target: parse_name(&node["target"]),
        label: parse_name(&node["label"]),
        offset: node.offset,
    };
    State {
        id: parse_name(&node["id"]),
        offset: node.offset,
        kind: parse_state_kind(node),
        edges: parse_list(&node["transitions"], parse_edge),
        handler: node["on_exception"].to_name(),
        misspelt_keys: Vec::new(),
    }
}

fn parse_state_kind(state: &Node) -> StateKind {
    let spec = &state["loop"];
    match state["kind"].as_str() {
        "action" => StateKind::Action(Box::new(parse_step(&state["step"]))),
        "loop" => StateKind::Loop(Loop {
            relation: parse_name(&spec["relation"]),
            body: parse_name(&spec["body"]),
            max_iterations: spec["max_iterations"].as_int().unwrap_or(0),
        }),
        "subflow_call" => StateKind::Call(parse_name(&state["subflow"])),
        "business_decision" => StateKind::Decision(parse_decision(&state["decision"])),
        "terminal" => {
            let outcome = [TerminalOutcome::Halt, TerminalOutcome::Escalate]
                .into_iter()
                .find(|outcome| outcome.get_keyword() == state["outcome"].as_str());
            StateKind::Terminal {
                outcome: outcome.unwrap_or(TerminalOutcome::Success),
                reason: parse_name(&state["reason"]),
            }
        }
        _ => StateKind::Branch,
    }
}

fn parse_decision(node: &Node) -> Decision {
    let parse_option = |node: &Node| DecisionOption {
        id: parse_name(&node["id"]),
        label: parse_name(&node["label"]),
        value: parse_name(&node["value"]),
        target: parse_name(&node["target"]),
        evidence: parse_list(&node["required_evidence"], parse_name),
    };
    Decision {
        question: parse_name(&node["question"]),
        roles: parse_list(&node["authorized_roles"], parse_name),
        output_param: parse_name(&node["output_param"]),
        options: parse_list(&node["options"], parse_option),
        evidence: parse_list(&node["evidence_requirements"], |node| {
            (parse_name(&node["id"]), parse_name(&node["label"]))
        }),
        expiry_seconds: node["expires_after_s"].as_int().unwrap_or(0),
    }
}

fn parse_interstitial(node: &Node) -> Interstitial {
    let dismiss_action = node["dismiss_anchor"]
        .as_option()
        .map_or(DismissAction::Escape, |node| DismissAction::Click(Box::new(parse_anchor(node))));
    Interstitial {
        name: parse_name(&node["name"]),
        detect: parse_predicate_node(&node["detect"]),
        dismissal: node["clearance"].as_option().map(|clearance| (dismiss_action, parse_predicate_node(clearance))),
        offset: node.offset,
    }
}

fn parse_step(node: &Node) -> Step {
    let api = node["api_binding"].as_option().map(parse_api_binding).map(Box::new);
    let anchor = node["anchor"].as_option().map(parse_anchor);
    let has_record_evidence = anchor.as_ref().is_some_and(Anchor::has_identity)
        || ["submit_binding", "submit_binding_unbound_reason"].iter().any(|key| node[*key].is_present());
    Step {
        id: parse_name(&node["id"]),
        intent: parse_name(&node["intent"]),
        action: parse_action(node),
        anchor,
        guard: node["guard"].as_option().map(|guard| Guard {
            predicate: parse_predicate_node(&guard["predicate"]),
            skip_if_unmet: guard["on_unmet"].as_str() == "skip",
            offset: guard.offset,
        }),
        wait: node["wait_until"].as_option().map(|wait| Wait {
            predicate: parse_predicate_node(wait),
            timeout: parse_timeout(wait),
            offset: wait.offset,
        }),
        expect: parse_list(&node["expect"], |node| Postcondition {
            check: parse_postcondition_kind(node),
            timeout: parse_timeout(node),
            offset: node.offset,
        }),
        effects: parse_list(&node["effects"], parse_effect),
        readbacks: parse_readbacks(node),
        identity_policy: None,
        irreversible: node["risk"].as_str() == "irreversible",
        needs_risk_review: node["risk_review_required"].is_true(),
        api_params: api.as_ref().map(|binding| binding.list_params()).unwrap_or_default(),
        api,
        target_param: node["target_param"].to_name(),
        surface: parse_step_surface(node),
        hover: parse_hover(&node["hover"]).map(Box::new),
        selection: node["selection_commit_key"].to_name().map(|commit_key| {
            Box::new(super::OptionSelection { commit_key, region: parse_region(&node["selection_region"]) })
        }),
        submit_binding: node["submit_binding"].as_option().map(parse_submit_binding),
        unbound_reason: node["submit_binding_unbound_reason"].to_name(),
        needs_record_tie: has_record_evidence && GatedStep::new(node, &Node::default()).is_consequential(),
        form_step_id: None,
        read_gate: node["read_gate"].as_option().map(parse_read_gate).map(Box::new),
        timeout: parse_timeout(node),
        anchor_offset: node["anchor"].as_option().unwrap_or(node).offset,
    }
}

fn parse_api_binding(node: &Node) -> ApiBinding {
    let parse_pairs = |map| parse_map(map, |text| text.as_str().to_owned());
    let body = &node["body_template"];
    let web_form = node["web_form"].is_present().then(|| parse_web_form(node));
    ApiBinding {
        template: ApiRequest {
            method: node["method"].as_str().to_uppercase().into(),
            url: node["url_template"].as_str().to_owned(),
            query: parse_pairs(&node["query"]),
            headers: parse_pairs(&node["headers"]),
            body: web_form.as_ref().map(build_form_body).or((body.iter_entries().len() > 0).then(|| body.to_json())),
            expected_statuses: parse_list(&node["expected_status"], parse_clamped_int),
            timeout: parse_timeout(node),
        },
        effects: parse_list(&node["effects"], parse_effect),
        is_required: node["on_unavailable"].as_str() == "halt",
        web_form,
    }
}

fn parse_action(step: &Node) -> StepAction {
    match step["action"].as_str() {
        "click" => StepAction::Click,
        "double_click" => StepAction::DoubleClick,
        "right_click" => StepAction::RightClick,
        "drag" => StepAction::Drag { to: step["drag_end_anchor"].as_option().map(parse_anchor).map(Box::new) },
        keyword @ ("type" | "select_option") => StepAction::Type {
            text: step["text"].to_name(),
            param: step["param"].to_name(),
            secret: step["secret"].is_true(),
            select: keyword != "type",
        },
        "key" | "hotkey" => {
            let format_chord = |key| {
                step["modifiers"].get_items().iter().map(Node::as_str).chain([key]).collect::<Vec<_>>().join("+").into()
            };
            StepAction::Key(step["key"].as_text().filter(|key| !key.is_empty()).map(format_chord))
        }
        "scroll" => StepAction::Scroll {
            dx: step["scroll_dx"].as_int().unwrap_or(0),
            dy: step["scroll_dy"].as_int().unwrap_or(0),
        },
        "read" => StepAction::Read(Box::new(parse_read_spec(&step["read"]))),
        "switch_surface" => StepAction::SwitchSurface,
        _ => StepAction::Wait,
    }
}

fn parse_anchor(node: &Node) -> Anchor {
    let locator = &node["structural"];
    let names =
        [&node["ocr_text"], &locator["name"], &locator["selector"], &locator["automation_id"], &node["template"]];
    Anchor {
        names: names.into_iter().filter_map(Node::to_name).filter(|name| !name.is_empty()).collect(),
        text: node["ocr_text"].to_name(),
        template: parse_name(&node["template"]),
        region: parse_region(&node["region"]),
        point: parse_int_array(&node["click_point"]),
        search_padding: parse_clamped_int(&node["search_pad"]),
        landmarks: parse_list(&node["landmarks"], parse_landmark),
        identifier_region: node["identifier_region"].as_option().map(parse_region),
        identifier_crop: node["identifier_crop"].to_name().filter(|path| !path.is_empty()),
        identity: parse_ocr_identity(node).map(Box::new),
        locator: self::parse_locator(locator).map(Box::new),
        row_identity: parse_row_identity(node).map(Box::new),
    }
}

fn parse_locator(node: &Node) -> Option<Locator> {
    let [selector, role, label, automation_id, window_name] =
        ["selector", "role", "name", "automation_id", "window_name"]
            .map(|key| node[key].to_name().filter(|text| !text.is_empty()));
    (selector.is_some() || automation_id.is_some() || role.is_some() && label.is_some()).then(|| Locator {
        selector,
        role,
        name: label,
        frames: parse_list(&node["frame_path"], parse_name),
        automation_id,
        window_name,
    })
}

fn parse_row_identity(anchor: &Node) -> Option<RowIdentity> {
    let template = &anchor["identity_template"];
    let hashed = template["structured"].to_name().map(|hash| (hash, Some(parse_name(&template["salt"]))));
    let (text, salt) =
        hashed.or(anchor["structured_identity"].to_name().filter(|text| !text.is_empty()).map(|text| (text, None)))?;
    Some(RowIdentity {
        text,
        salt,
        params: parse_list(&template["structured_params"], parse_name),
        record_key: template["record_key"].to_name(),
    })
}

fn parse_landmark(node: &Node) -> Landmark {
    let is_measured = node["dx_px"].is_present() && node["dy_px"].is_present();
    let distance = parse_clamped_int(&node["distance_px"]);
    let offset = match node["relation"].as_str() {
        _ if is_measured => [parse_clamped_int(&node["dx_px"]), parse_clamped_int(&node["dy_px"])],
        "left_of" => [distance, 0],
        "right_of" => [-distance, 0],
        "above" => [0, distance],
        _ => [0, -distance],
    };
    Landmark {
        text: parse_name(&node["ocr_text"]),
        is_exact: node["match_mode"].as_str() == "exact",
        offset,
        is_measured,
    }
}

fn parse_ocr_identity(anchor: &Node) -> Option<OcrIdentity> {
    let template = &anchor["identity_template"];
    if template["tokens"].get_items().is_empty() {
        return anchor["context_text"].to_name().filter(|text| !text.is_empty()).map(OcrIdentity::Plain);
    }
    let parse_usize = |node: &Node| parse_clamped_int(node).max(0) as usize;
    let parse_token = |node: &Node| IdentityToken {
        exact_hash: parse_name(&node["r"]),
        folded_hash: parse_name(&node["c"]),
        length: parse_usize(&node["n"]),
        mostly_letters: node["alpha"].is_true(),
        could_be_name: node["name"].is_true(),
        has_digit: node["digit"].is_true(),
        is_identifier: node["idsh"].is_true(),
        is_confusable: node["glyph"].is_true(),
        is_suffix: node["gen"].is_true(),
    };
    Some(OcrIdentity::Hashed {
        salt: parse_name(&template["salt"]),
        length: parse_clamped_int(&template["band_len"]),
        tokens: parse_list(&template["tokens"], parse_token),
        joined_tokens: parse_list(&template["concats"], |node| {
            (parse_usize(&node["i"]), parse_usize(&node["size"]), parse_token(node))
        }),
        params: parse_map(&template["param_token_indices"], |indices| parse_list(indices, parse_usize)),
    })
}

pub fn parse_predicate_node(node: &Node) -> Predicate {
    let operands = &node["operands"];
    match node["kind"].as_str() {
        "text_present" => Predicate::Text(parse_name(&node["text"])),
        "text_absent" => Predicate::TextAbsent(parse_name(&node["text"])),
        "param_equals" => Predicate::Equals { param: node["param"].to_name(), value: node["value"].to_name() },
        "anchor_resolves" => Predicate::Resolves(node["anchor"].as_option().map(parse_anchor).map(Box::new)),
        "and" => Predicate::And(parse_list(operands, parse_predicate_node)),
        "or" => Predicate::Or(parse_list(operands, parse_predicate_node)),
        _ => Predicate::Not(operands.get_items().first().map(parse_predicate_node).map(Box::new)),
    }
}

fn parse_postcondition_kind(node: &Node) -> PostconditionKind {
    let build_locator = |selector: &Node| {
        Box::new(Locator {
            selector: selector.to_name(),
            frames: parse_list(&node["candidate_frame_path"], parse_name),
            ..Locator::default()
        })
    };
    match node["kind"].as_str() {
        "region_stable" => PostconditionKind::RegionStable(
            node["region"].as_option().zip(node["phash"].to_name()).map(|(region, hash)| RegionSnapshot {
                region: parse_region(region),
                hash,
                tolerance: parse_clamped_int(&node["phash_tolerance"]),
                template: node["template"].to_name(),
            }),
        ),
        "url_changed" => PostconditionKind::UrlChanged,
        "title_changed" => PostconditionKind::TitleChanged,
        "new_tab_opened" => PostconditionKind::NewTab,
        "local_edit" => PostconditionKind::LocalEdit(node["field_selector"].as_option().map(build_locator)),
        "field_value" => PostconditionKind::FieldValue(node["param"].to_name()),
        "no_duplicate_candidate" => {
            let is_complete = node["candidate_rows"].is_present() && node["candidate_params"].is_present();
            PostconditionKind::NoDuplicate {
                rows: build_locator(&node["candidate_rows"]),
                params: parse_list(&node["candidate_params"], parse_name),
                empty: node["text"].to_name().filter(|_| is_complete).map(Predicate::Text),
            }
        }
        _ => PostconditionKind::Text(parse_predicate_node(node)),
    }
}

fn parse_effect(node: &Node) -> Effect {
    let parse_selector = |node: &Node| -> Selector<Expression> { parse_map(node, Expression::from_node) };
    let kind = [EffectKind::FieldEquals, EffectKind::ExactNewSet]
        .into_iter()
        .find(|kind| kind.get_keyword() == node["kind"].as_str());
    Effect {
        kind: kind.unwrap_or(EffectKind::RecordWritten),
        selector: parse_selector(&node["match"]),
        field: node["field"].to_name(),
        value: node["value"].as_option().map(Expression::from_node),
        count: node["expected_count"].as_int().unwrap_or(0),
        new_records: parse_list(&node["new_records"], parse_selector),
        identity_field: parse_name(&node["identity_field"]),
        key: node["idempotency_key"].as_option().map(Expression::from_node),
        key_field: parse_name(&node["key_field"]),
        new_only: node["count_new_only"].is_true(),
        forbid_loss: node["forbid_collateral_loss"].is_true(),
        forbid_change: node["forbid_collateral_change"].is_true(),
        irreversible: node["risk"].as_str() == "irreversible",
        placeholder: node["needs_operator_confirmation"].is_true(),
        timeout: parse_timeout(node),
        offset: node.offset,
    }
}

/// Omits each proposed undo that has no `approved_by`.
fn parse_undos(workflow: &Node) -> Vec<UndoSpec> {
    let parse_value = |node: &Node| node.to_name().map_or_else(|| Expression::from_node(node), Expression::Literal);
    let parse_lookup = |node: &Node, params| RecordLookup { selector: parse_map(&node["match"], parse_value), params };
    let parse_undo = |node: &Node| UndoSpec {
        step_id: parse_name(&node["undoes"]),
        intent: parse_name(&node["intent"]),
        states: parse_list(&node["steps"], |node| {
            State::new(parse_name(&node["id"]), node.offset, StateKind::Action(Box::new(parse_step(node))))
        }),
        added_record: node["locate"]
            .as_option()
            .map(|node| parse_lookup(node, vec![(parse_name(&node["field"]), parse_name(&node["param"]))])),
        changed_record: node["restore"]
            .as_option()
            .map(|node| parse_lookup(node, parse_map(&node["fields"], parse_name))),
    };
    let is_approved = |node: &&Node| !node["proposal"].is_present() || node["proposal"]["approved_by"].is_present();
    workflow["undo_steps"].get_items().iter().filter(is_approved).map(parse_undo).collect()
}
