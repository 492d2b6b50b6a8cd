//! The `path`, `walk`, `only`, `diff` and `graph` commands.

use serde_json::json;

use crate::support::{Sandbox, ScriptRunner, read_json_lines};

#[test]
fn finds_and_walks_uncovered_branch() {
    let sandbox = Sandbox::from_fixed_intake();
    sandbox.edit_file("program.yaml", "urgent: \"yes\"", "urgent: \"no\"");
    let mut debugger = sandbox.open_program();
    assert_eq!(debugger.run_script("continue; coverage")["states"]["missed"], json!(["flag", "ask_staff"]));
    assert_eq!(
        debugger.run_script("path flag")["path"][5],
        json!({"state": "is_urgent", "needs": ["urgent == \"yes\" to be true"]})
    );
    debugger.run_script("walk flag; step");
    assert_eq!(debugger.get_position().unwrap().state.as_deref(), Some("flag"));
    assert_eq!(debugger.run_script("report")["forced"], true);
    assert_eq!(debugger.run_script("coverage")["states"]["covered"], 9);
}

#[test]
fn walks_to_reachable_states_in_dry_run() {
    let mut reached_count = 0;
    for case in read_json_lines("cases.jsonl")
        .iter()
        .filter(|case| case["expected"]["outcome"] == "success" && case["params"] == json!({}))
        .step_by(3)
    {
        let sandbox = Sandbox::new();
        sandbox.write_file("workflow.json", case["workflow"].to_string());
        let mut debugger = sandbox.try_open_target("workflow.json", &[]).unwrap();
        for state_id in debugger.get_setup().program.states.keys().cloned().collect::<Vec<_>>() {
            let Ok(reply) = debugger.try_command(&format!("walk {state_id}")) else { continue };
            let is_reached =
                debugger.get_position().unwrap().next == Some(state_id.clone()) && reply.data["stopped"].is_null();
            assert!(is_reached || reply.lines[0].to_string().contains("did not reach"), "{} {state_id}", case["name"]);
            reached_count += usize::from(is_reached);
        }
    }
    assert!(reached_count > 80, "{reached_count}");
}

#[test]
fn runs_single_row_or_state_in_isolation() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("step 3; only row 5");
    assert_eq!(debugger.list_field_values("chart"), ["E-590"]);
    assert_eq!(
        debugger.run_script("rewind 1; only find_chart; report")["visited"],
        json!(["open_tasks", "find_chart"])
    );
    assert!(debugger.try_command("only row 6").unwrap_err().format_line().contains("has 5 rows"));
}

#[test]
fn opens_diff_at_first_difference_and_aligns_later_moments() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue; rewind row 2; set urgent=yes; continue");
    assert_eq!(debugger.run_script("diff")["difference"]["kinds"], json!(["verdict"]));
    drop(debugger);
    let output = sandbox.run_flowstep(&["diff", "last@1", "last@2", "--json"]);
    let differences: Vec<_> = output.parse_json()["differences"]
        .as_array()
        .unwrap()
        .iter()
        .map(|difference| format!("{} {}", difference["moments"], difference["kinds"]))
        .collect();
    assert_eq!(differences, [r#"[12,12] ["verdict"]"#, r#"[null,13] ["path"]"#, r#"[13,14] ["records"]"#]);
    assert_eq!((output.exit_code, sandbox.run_flowstep(&["diff", "last", "last"]).exit_code), (1, 0));
}

#[test]
fn highlights_path_and_escapes_labels_in_graph() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.edit_file("program.yaml", "label: urgent", r#"label: 'a"]; <b>\'"#);
    sandbox.run_flowstep(&["run", "."]);
    let [mermaid, dot] =
        ["mermaid", "dot"].map(|format| sandbox.run_flowstep(&["graph", "last", "--format", format]).stdout);
    assert!(
        mermaid.contains(r#"s6 -->|"a#34;#93;#59; #60;b#62;#92;"| s7"#) && mermaid.contains("style s7 fill:#ffd9d9"),
        "{mermaid}"
    );
    assert!(
        dot.contains(r#"s6 -> s7 [label="a\"]; <b>\\", color"#)
            && dot.contains("s8 -> s9 [label=\"on failure\", style=dashed]"),
        "{dot}"
    );
}
