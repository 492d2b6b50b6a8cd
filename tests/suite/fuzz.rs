//! Fuzz tests of flowstep's parsers. `FLOWSTEP_TEST_FUZZ` multiplies the iteration count.

use flowstep::base::ErrorKind;
use flowstep::debugger::{COMMANDS, Command, split_script};
use flowstep::document::SourceFile;
use flowstep::program::{LoadedProgram, parse_predicate};

use crate::support::{Sandbox, ScriptRunner, get_project_path};

const MUTATION_TOKENS: [&str; 30] = [
    "",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ":",
    ": ",
    "- ",
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\t",
    ",",
    ";",
    "#",
    "*a",
    "&a ",
    "診",
    "\u{feff}",
    "\0",
    "-1",
    "1e999",
    "99999999999999999999",
    "null",
    " not ",
    "\\u",
];

/// Passes `iteration_count` mutated copies of `text` to `parse`, which must accept some, reject some and never panic.
fn fuzz_text(text: &str, iteration_count: usize, mut parse: impl FnMut(&str) -> bool) {
    let iteration_count =
        iteration_count * std::env::var("FLOWSTEP_TEST_FUZZ").map_or(1, |multiplier| multiplier.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(text.len() as u64);
    let mut accepted_count = 0;
    for _ in 0..iteration_count {
        let mut mutated: Vec<_> = text.chars().collect();
        for _ in 0..random.usize(1..3) {
            let start = random.usize(..=mutated.len());
            let end = mutated.len().min(start + [0, 1, 2, random.usize(..30)][random.usize(..4)]);
            mutated.splice(start..end, MUTATION_TOKENS[random.usize(..MUTATION_TOKENS.len())].chars());
        }
        let mutated = String::from_iter(mutated);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(&mutated)));
        accepted_count += usize::from(outcome.unwrap_or_else(|_| panic!("on {mutated:?}")));
    }
    assert!(
        accepted_count > 0 && accepted_count < iteration_count,
        "{accepted_count} of {iteration_count} were accepted: {text}"
    );
}

/// Mutates `file` repeatedly. Whenever `target` still opens, runs `script` on it and builds the view.
fn fuzz_file(sandbox: &Sandbox, file: &str, target: &str, flags: &[&str], script: &str) {
    let original = sandbox.read_file(file);
    fuzz_text(&original, 150, |text| {
        sandbox.write_file(file, text);
        let Ok(mut debugger) = sandbox.try_open_target(target, flags) else { return false };
        split_script(script).into_iter().for_each(|line| drop(debugger.try_command(line)));
        debugger.build_view().is_ok()
    });
    sandbox.write_file(file, original);
}

#[test]
fn parses_mutated_predicates_and_commands_without_panic() {
    let predicate = r#"not (text "a\"b" or mode != 'x') and anchor "Save" within 2.5s"#;
    for text in [predicate, "and(text_present('A'), not(param_equals('mode'=='go')))"] {
        fuzz_text(text, 3000, |text| parse_predicate(text).is_ok());
    }
    let scripts = [&format!("break save hit 3+ if {predicate}"), "guard of a edge 2 text 'b'; set a=b; goto row 3"];
    for text in scripts.into_iter().chain(["answer yes --evidence a='b c'; consent again 2"]) {
        fuzz_text(text, 3000, |text| split_script(text).into_iter().all(|line| Command::parse_line(line).is_ok()));
    }
}

#[test]
fn parses_mutated_arguments_of_every_command_without_panic() {
    fuzz_text("row 3", 200, |arguments| {
        for spec in COMMANDS.iter() {
            let line = format!("{} {arguments}", spec.name);
            match Command::parse_line(&line) {
                Ok(_) => assert!(!spec.arguments.is_empty() || arguments.trim().is_empty(), "accepted {line:?}"),
                Err(error) => assert!(
                    matches!(error.kind, ErrorKind::Usage | ErrorKind::InvalidInput) && !error.message.is_empty(),
                    "{line:?} was rejected with {error:?}"
                ),
            }
        }
        Command::parse_line(&format!("goto {arguments}")).is_ok()
    });
}

#[test]
fn reports_position_inside_file_for_every_rejected_program() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.run_flowstep(&["seal", "program.yaml", "--out", "sealed"]);
    for (directory, file) in [(".", "program.yaml"), ("sealed", "workflow.json")] {
        fuzz_text(&sandbox.read_file(&format!("{directory}/{file}")), 300, |text| {
            let loaded = LoadedProgram::new(SourceFile::new(file, text), None);
            for problem in loaded.problems.list_sorted() {
                assert!(problem.offset as usize <= text.len(), "{problem:?} is outside the file");
            }
            let Err(error) = loaded.into_program() else { return true };
            let location = error.message.strip_prefix(&format!("{file}:")).expect(&error.message);
            let line_number: usize = location.split(':').next().unwrap().parse().expect(&error.message);
            assert!((1..=text.split(['\n', '\r']).count()).contains(&line_number), "{}", error.message);
            false
        });
    }
}

#[test]
fn loads_and_edits_mutated_programs_without_panic() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.run_flowstep(&["seal", "program.yaml", "--out", "sealed"]);
    for file in ["program.yaml", "sealed/workflow.json"] {
        fuzz_file(
            &sandbox,
            file,
            file,
            &[],
            "guard of flag text 'x'; guard of save text 'y'; guard of flag none; path save",
        );
    }
    fuzz_file(&Sandbox::from_sample("refunds"), "program.yaml", "program.yaml", &[], "why");
}

#[test]
fn loads_mutated_apps_inputs_and_deployments_without_panic() {
    let sandbox = Sandbox::from_fixed_intake();
    fuzz_file(&sandbox, "app.yaml", "program.yaml", &[], "continue; why");
    for (flag, file, text) in [
        ("--worklist", "rows.csv", "Tasks\n\nchart;note\r\nA;\"b;\"\"c\"\n;\nD;e\n"),
        ("--worklist", "rows.json", r#"[{"chart": 1.5, "note": "a\u00e9"}, {"chart": true, "note": "b"}]"#),
        ("--params-file", "values.yaml", "clinic: &a South # of two\n"),
        (
            "--config",
            "deploy.yaml",
            "backend: {url: 'http://localhost:1/'}\neffects: {kind: file, root: ., timeout_s: 2}\n",
        ),
    ] {
        fuzz_file(&sandbox, file, "program.yaml", &[flag, &sandbox.write_file(file, text)], "why");
    }
}

#[test]
fn loads_mutated_reports_without_panic() {
    let sandbox = Sandbox::new();
    sandbox.write_file("run/report.json", std::fs::read(get_project_path("tests/data/report.json")).unwrap());
    fuzz_file(&sandbox, "run/report.json", "run", &[], "why; back; why; report");
}
