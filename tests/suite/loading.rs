//! Loading programs and scripted apps: shorthand syntax, errors and their source positions.

use flowstep::document::SourceFile;
use flowstep::program::{Anchor, LoadedProgram, Predicate, parse_predicate};
use flowstep::run::AppScript;
use insta::assert_snapshot;

use crate::support::{Sandbox, ScriptRunner, get_project_path};

fn format_problems(file_name: &str, text: &str) -> String {
    let loaded = LoadedProgram::new(SourceFile::new(file_name, text), None);
    let format_problem = |problem: &flowstep::document::Problem| {
        format!(
            "{} [{}] {}\n",
            problem.format_with_location(&loaded.source),
            problem.code,
            problem.hint.as_deref().unwrap_or("")
        )
    };
    loaded.problems.list_sorted().into_iter().map(format_problem).map(|line| line.replace(" \n", "\n")).collect()
}

#[test]
fn reports_all_program_errors_with_positions() {
    let program = "
program:
  states:
    a:
      step: {action: clik, gaurd: text 'x', timeout_s: soon}
      transitions: [{guard: txet 'y', target: bb}, c]
    b: {loop: {relation: rows, body: nowhere}, colour: red}
    c: {kind: terminal}
    c: {outcome: success, transitions: [a]}
";
    assert_snapshot!(format_problems("p.yaml", program));
}

#[test]
fn validates_json_as_strictly_as_openadapt() {
    assert_snapshot!([
        format_problems("w.json", "{\n \"name\": \"é\", \"params\": {\"n\": 3},\n \"steps\": [{\"id\": \"a\", \"action\": \"wait\", \"guard\": \"text 'x'\"}]}"),
        format_problems("w.json", "{\n \"name\": \"x\",\n}"),
        format_problems("w.json", "[]"),
        format_problems("w.json", r#"{"name": "x", "steps": [{"id": "a", "intent": "", "action": "wait", "timeout_s": "3", "secret": "no", "later_key": 1}]}"#),
    ]
    .concat());
}

#[test]
fn limits_nesting_depth_and_alias_expansion() {
    let doubling_aliases: String = (1..40).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(format_problems("p.yaml", &format!("k0: &a0 [x]\n{doubling_aliases}")).contains("too_large"));
    assert!(format_problems("p.yaml", &"[".repeat(200)).contains("p.yaml:1:"));
    assert!(format_problems("w.json", &"[".repeat(100_000)).contains("recursion limit"));
    assert!(parse_predicate(&"not ".repeat(10_000)).unwrap_err().message.contains("nested"));
}

#[test]
fn preserves_unquoted_yaml_scalars_in_text_fields() {
    let program = "
steps:
  - &typing {action: type, text: 007}
  - {<<: *typing, text: no}
  - {<<: *typing, text: 1.10}
";
    let report = Sandbox::from_program_and_app(program, "{start: a, screens: {a: }}")
        .open_program()
        .run_script("continue; report");
    assert_eq!(
        report["actions"].as_array().unwrap().iter().map(|action| action["text"].as_str().unwrap()).collect::<Vec<_>>(),
        ["007", "no", "1.10"]
    );
}

#[test]
fn loads_long_chain_of_unguarded_states() {
    let states: String =
        (0..5000).map(|n| format!("    s{n}: {{step: {{action: wait}}, transitions: [s{}]}}\n", n + 1)).collect();
    assert_eq!(format_problems("p.yaml", &format!("program:\n  states:\n{states}    s5000: {{outcome: success}}")), "");
}

#[test]
fn loads_samples_without_problems() {
    for sample in &flowstep::debugger::samples::SAMPLES {
        let file = get_project_path("samples").join(sample.name).join("program.yaml");
        assert_eq!(format_problems("p.yaml", &std::fs::read_to_string(file).unwrap()), "", "{}", sample.name);
    }
}

#[test]
fn reports_all_app_errors_with_positions() {
    let app = "start: from\nscreens: {form: {txet: [a]}}\nrules:\n  - {action: click, goto: done, insert: {id: 3, note: {Note}}}";
    let error = AppScript::new(SourceFile::new("app.yaml", app)).unwrap_err();
    assert_snapshot!(
        std::iter::once(&error)
            .chain(&error.related_errors)
            .map(|error| error.format_line() + "\n")
            .collect::<String>()
    );
}

fn generate_predicate(random: &mut fastrand::Rng, depth: u32) -> Predicate {
    let mut generate_text = || {
        (0..random.usize(1..6))
            .map(|_| ['a', ' ', '"', '\'', '\\', '\n', ')', 'é', ';', '\u{1}'][random.usize(..10)])
            .collect::<String>()
    };
    let first = generate_text();
    let second = generate_text();
    let generate_operands =
        |random: &mut fastrand::Rng| (0..random.usize(..4)).map(|_| generate_predicate(random, depth - 1)).collect();
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => Predicate::Text(first.into()),
        1 => Predicate::TextAbsent(first.into()),
        2 => Predicate::Equals {
            param: Some(["text", "not", "a.b", &first][random.usize(..4)].into()),
            value: Some(second.into()),
        },
        3 => Predicate::Resolves(Some(Box::new(Anchor {
            names: vec!["Save".into(), "templates/Save.png".into()],
            text: Some("Save".into()),
            template: "templates/Save.png".into(),
            search_padding: 80,
            ..Anchor::default()
        }))),
        4 => Predicate::And(generate_operands(random)),
        5 => Predicate::Or(generate_operands(random)),
        _ => Predicate::Not(Some(Box::new(generate_predicate(random, depth - 1)))),
    }
}

#[test]
fn round_trips_formatted_predicates() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let predicate = generate_predicate(&mut random, 3);
        assert_eq!(parse_predicate(&predicate.to_string()).unwrap(), predicate.clone(), "{predicate}");
    }
}
