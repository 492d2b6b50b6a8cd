//! The safety gate, and the lints of `check`.

use std::sync::Arc;

use flowstep::document::SourceFile;
use flowstep::program::LoadedProgram;
use flowstep::verification::list_safety_warnings;

use crate::support::{Sandbox, get_project_path};

const PROGRAM: &str = r#"
params: {mode: go, note: n}
param_specs: {verdict: {type: enum, choices: [pay, stop], required: false}}
program:
  states:
    open: {step: {action: click, anchor: {ocr_text: Open, context_text: Ada Park 1980}}, transitions: [which]}
    which: {transitions: [{guard: mode == "go", target: ask}, done]}
    ask:
      decision:
        question: Pay?
        authorized_roles: [lead]
        output_param: verdict
        revalidation: [text "Form"]
        options: [{id: pay, label: Pay, value: pay, target: save}, {id: stop, label: Stop, value: stop, target: done}]
    save:
      step:
        action: click
        anchor: Save
        guard: text "Form" and not text "Locked"
        risk: irreversible
        effects: [{kind: record_written, match: {note: {param: note}, kind: memo}}]
      transitions: [done]
    done: {outcome: success}
"#;

fn load_program(text: &str) -> std::sync::Arc<flowstep::program::Program> {
    Arc::new(LoadedProgram::new(SourceFile::new("p.yaml", text), None).into_program().unwrap().0)
}

#[test]
fn warns_only_about_edits_that_weaken_a_write() {
    let cases = [
        ("save", "store", ""),
        ("text \"Form\" and not text \"Locked\"", "text_absent \"locked\" and text \"Form\"", ""),
        ("and not text \"Locked\"", "and not text \"Locked\" and text \"Ada\"", ""),
        ("{guard: mode == \"go\", target: ask}, done", "{guard: mode != \"go\", target: done}, ask", ""),
        ("kind: memo", "kind: memo, by: me", ""),
        (" and not text \"Locked\"", "", "save can now also write when \"Locked\" is on screen"),
        ("mode == \"go\"", "(mode == \"go\" or mode == \"go \")", "save can now also write when mode is \"go␣\""),
        (
            "mode == \"go\"",
            "(mode == \"go\" or text \"Test\")",
            "save can now also write when \"Test\" is on screen and mode is not \"go\"",
        ),
        ("mode == \"go\"", "mode != \"halt\"", "save can now also write when mode is not \"halt\" or \"go\""),
        ("target: ask}, done]", "target: ask}, save]", "save can now also write when"),
        ("value: stop, target: done", "value: stop, target: save", "save can now also write when verdict is \"stop\""),
        ("[lead]", "[lead, anyone]", "ask may be answered by more roles"),
        (", context_text: Ada Park 1980", "", "open no longer checks the identity of its record"),
        ("risk: irreversible", "risk: reversible", "save is no longer marked irreversible"),
        (", kind: memo", "", "save no longer verifies"),
        ("      transitions: [done]", "      transitions: [done]\n      on_exception: done", "save has a new handler"),
        ("anchor: Save", "anchor: Delete", "save acts on another target"),
        (
            "done: {outcome: success}",
            "done: {step: {action: key, key: Enter, risk: irreversible}}",
            "done would be a new write",
        ),
    ];
    for (old_text, new_text, expected) in cases {
        assert!(PROGRAM.contains(old_text), "{old_text}");
        let warnings = list_safety_warnings(
            &load_program(PROGRAM),
            &load_program(&PROGRAM.replace(old_text, new_text)),
            &Default::default(),
        );
        let messages: Vec<_> = warnings.iter().map(|warning| &warning.message).collect();
        assert!(
            messages.len() == usize::from(!expected.is_empty())
                && messages.iter().all(|message| message.starts_with(expected)),
            "{new_text}: {messages:?}"
        );
    }
}

#[test]
fn warns_about_edit_of_window_or_surface_before_write() {
    const DESKTOP: &str = "surface: windows\nsteps:
- {id: pick, action: click, anchor: {structural: {automation_id: row, window_name: Ledger}}}
- {id: post, action: key, key: Enter, risk: irreversible}
- {id: leave, action: click, anchor: {structural: {automation_id: ok, window_name: Receipt}}}";
    const TABS: &str = "surfaces: [{id: main, kind: web}, {id: bank, kind: web, opener: main, opener_link: none, origin: 'https://bank.test', url_pattern: x}]\nsteps:
- {id: open, action: click, anchor: Pay, surface: main, opens: [bank]}
- {id: enter, action: switch_surface, surface: bank}
- {id: post, action: key, key: Enter, surface: bank, risk: irreversible}";
    let load_program =
        |text: &str| Arc::new(LoadedProgram::new(SourceFile::new("p.yaml", text), None).into_program().unwrap().0);
    for (program, old_text, new_text, expected) in [
        (DESKTOP, "Ledger", "Payroll", "pick acts in another window"),
        (DESKTOP, ", window_name: Ledger", "", "pick acts in another window"),
        (DESKTOP, "surface: windows", "surface: rdp", "post may now be sent to another kind of app"),
        (DESKTOP, "Receipt", "Summary", ""),
        (TABS, "bank.test", "other.test", "enter acts on another surface"),
        (TABS, "bank, risk", "bank, dialog: {message: Pay, response: accept}, risk", "post accepts another dialog"),
    ] {
        let edited = load_program(&program.replace(old_text, new_text));
        let warnings = list_safety_warnings(&load_program(program), &edited, &Default::default());
        let message = warnings.first().map_or("", |warning| &warning.message);
        assert!(message.starts_with(expected) && message.is_empty() == expected.is_empty(), "{new_text}: {message}");
    }
}

fn list_problem_codes(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    let problems = sandbox.run_flowstep(&[&["check", ".", "--json"], flags].concat()).parse_json()["problems"].take();
    problems
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| format!("{} {}", problem["code"].as_str().unwrap(), problem["line"]))
        .collect()
}

#[test]
fn reports_each_lint_at_its_line() {
    let cases = [
        ("param: note}\n", "param: ntoe}\n", "undeclared_param 35"),
        ("example: North", "example: north", "bad_value 5"),
        ("note: Renew prescription, ", "", "column_misfit 13"),
        ("chart: ", "chrat: ", "column_misfit 10"),
        ("body: file_note", "body: file_note, max_iterations: 2", "too_many_rows 21"),
        ("target: flag, label", "target: save, label", "unreachable_state 42"),
        (
            "- save\n",
            "- {guard: urgent == \"yes\" and clinic == \"North\", target: save}\n          - save\n",
            "shadowed_edge 41",
        ),
        ("urgent == \"yes\"", "urgent == \"yes\" and urgent == \"no\"", "never_holds 40"),
        ("urgent == \"yes\"", "clinic == \"East\"", "never_holds 40"),
        ("not text \"Locked\"", "not text \"New notes\"", "lookalike_text 46"),
        ("{outcome: escalate,", "{outcome: success,", "masking_handler 48"),
        ("key: Enter, ", "", "incomplete_step 32"),
    ];
    assert_eq!(list_problem_codes(&Sandbox::from_sample("intake"), &[]), [""; 0]);
    for (old_text, new_text, expected) in cases {
        let sandbox = Sandbox::from_sample("intake");
        sandbox.edit_file("program.yaml", old_text, new_text);
        let codes = list_problem_codes(&sandbox, &[]);
        assert!(codes.iter().any(|code| code == expected), "{new_text}: {codes:?}");
    }
    let sandbox = Sandbox::from_sample("intake");
    sandbox.write_file("rows.csv", "chart,note,urgent,clinic\nA,b,no,East\n");
    assert_eq!(list_problem_codes(&sandbox, &["--worklist", "rows.csv"]), ["bad_value 21"]);
}

#[test]
fn generates_same_schema_as_docs() {
    let schema_path = get_project_path("docs/program.schema.json");
    let expected = Sandbox::new().run_flowstep(&["schema"]).stdout;
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&schema_path, &expected).unwrap();
    }
    assert_eq!(std::fs::read_to_string(schema_path).unwrap(), expected, "INSTA_UPDATE=always rewrites it");
}

#[test]
fn warns_of_every_write_in_long_chain_of_guards() {
    let format_state = |index: usize| {
        let step = format!("{{action: click, anchor: B{index}, risk: irreversible}}");
        format!("    s{index}: {{step: {step}, transitions: [{{guard: text 'T{index}', target: s{}}}]}}\n", index + 1)
    };
    let chain: String = (0..400).map(format_state).collect();
    let old = format!("program:\n  states:\n{chain}    s400: {{outcome: success}}");
    let new = old.replace("{guard: text 'T0', ", "{");
    let warnings = list_safety_warnings(&load_program(&old), &load_program(&new), &Default::default());
    let messages: Vec<_> = warnings.iter().map(|warning| &warning.message).collect();
    let [described, undescribed] = messages[..] else { panic!("{messages:?}") };
    assert!(described.starts_with("s1, s2") && described.ends_with("when \"T0\" is not on screen"), "{described}");
    assert!(undescribed.ends_with("can now write in more cases"), "{undescribed}");
}
