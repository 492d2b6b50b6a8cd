//! Stray quotes in worklists, YAML aliases, and characters that an output format forbids.

use serde_json::json;

use crate::support::{Sandbox, ScriptRunner};

/// Runs the `intake` sample on `csv`, and returns the stored notes or the error.
fn run_worklist(csv: &str) -> Result<Vec<String>, String> {
    let sandbox = Sandbox::from_fixed_intake();
    let flag = format!("--worklist={}", sandbox.write_file("rows.csv", csv));
    let mut debugger = sandbox.try_open_target("program.yaml", &[&flag]).map_err(|error| error.format_line())?;
    debugger.run_script("continue");
    Ok(debugger.list_field_values("note"))
}

#[test]
fn rejects_stray_quotes_with_line_and_value() {
    for (csv, expected) in [
        (
            "chart,note\nA,\"Big toe\nB,Knee\nC,5 ft 3\" tall\nD,Hip\n",
            ":2: the quote that opens `\"Big toe` closes in the middle of a cell, before `tall`",
        ),
        ("chart,note\nA,\"Big toe\nB,Knee\nC,5 ft 3\"\nD,Hip\n", ":2: the quote that opens `\"Big toe` joins 3 lines"),
        ("chart,note\nA,\"Big toe\n\nB,\"Knee\"\n", ":2: the quote that opens `\"Big toe` closes in the middle"),
        ("chart;note\nA;Knee\nB;\"\n\nC;\"\n", ":3: the quote that opens `\"` joins 2 lines"),
        ("note\tchart\n\"Big toe\tA\n3\"\tB\n", ":2: the quote that opens `\"Big toe\tA` joins 2 lines"),
        ("chart,note\nA,Knee\n\nB,\"Big\" toe\n", ":4: the quote that opens `\"Big\" toe` closes in the middle"),
        ("chart,note,\"size\nA,Knee,3\" long\nB,Hip,4\n", ":1: the quote that opens `\"size` closes in the middle"),
        ("chart,note\nA,3\" long\nB,\"Knee", ":3: the quote that opens `\"Knee` never closes"),
    ] {
        for line_ending in ["\n", "\r\n", "\r"] {
            let message = run_worklist(&csv.replace('\n', line_ending)).unwrap_err();
            assert!(message.contains(expected) && message.contains("twice"), "{line_ending:?}: {message}");
        }
    }
}

#[test]
fn reads_multiline_cells_and_inch_marks() {
    for (row, expected) in [
        ("A,5 ft 3\" tall", "5 ft 3\" tall"),
        ("A,3\"", "3\""),
        ("A,\"\"\"Big\"\" toe, 3\"\"\"", "\"Big\" toe, 3\""),
        ("A,\"Knee\n\nHip\"", "Knee\n\nHip"),
        ("A,\"1 High St\nSalem, OR 97301\"", "1 High St\nSalem, OR 97301"),
        ("A,\"a,b\nc,d\"", "a,b\nc,d"),
        ("\"A\",\"Knee\nB,Hip\"", "Knee\nB,Hip"),
    ] {
        assert_eq!(run_worklist(&format!("chart,note\n{row}\nZ,4\"\n")).unwrap(), [expected, "4\""]);
    }
}

#[test]
fn limits_bytes_copied_by_aliases_in_every_yaml_file() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut long_text = format!("steps: [{{action: wait}}]\na0: &a0 {}\n", "x".repeat(100_000));
    for level in 1..4 {
        long_text += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 10].join(","));
    }
    let aliases = format!("{}{}{}", "[".repeat(100), "*a,".repeat(500), "]".repeat(100));
    let deep_nesting = format!("steps: [{{action: wait}}]\na: &a [{}]\nb: {aliases}\n", "0,".repeat(1000));
    for yaml in [long_text, deep_nesting] {
        sandbox.write_file("large.yaml", yaml);
        for arguments in [
            &["seal", "large.yaml", "--out", "bundle"][..],
            &["check", "large.yaml"],
            &["run", ".", "--app", "large.yaml"],
            &["run", ".", "--params-file", "large.yaml"],
            &["run", ".", "--config", "large.yaml"],
        ] {
            let output = sandbox.run_flowstep(arguments);
            assert!(
                (output.stdout + &output.stderr).contains("aliases copy more than 32 MiB"),
                "{arguments:?}: {}",
                output.stderr
            );
        }
    }
}

#[test]
fn replaces_forbidden_characters_in_reports_and_graphs() {
    let text = "a\u{ffff}\u{fffe}\u{1}\u{85}z";
    let format_program = |key: &str| {
        let step = json!({"action": "key", "key": key, "intent": text});
        let transitions = json!([{"target": "done", "label": text}]);
        let states = json!({text: {"step": step, "transitions": transitions}, "done": {"outcome": "success"}});
        let escaped = json!({"name": text, "program": {"states": states}}).to_string();
        escaped.replace('\u{ffff}', "\\uffff").replace('\u{fffe}', "\\ufffe").replace('\u{85}', "\\u0085")
    };
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", format_program(text));
    sandbox.run_flowstep(&["debug", "program.yaml", "--dry", "-x", "continue"]);
    sandbox.run_flowstep(&["why", "last", "--html", "page.html"]);
    sandbox.write_file("program.yaml", format_program("Tab"));
    assert_eq!(sandbox.run_flowstep(&["test", "program.yaml", "last", "--junit", "report.xml"]).exit_code, 1);
    let [dot, mermaid] =
        ["dot", "mermaid"].map(|format| sandbox.run_flowstep(&["graph", ".", "--format", format]).stdout);
    for output in [sandbox.read_file("report.xml"), sandbox.read_file("page.html"), dot, mermaid] {
        assert!(output.contains("a\u{fffd}\u{fffd}␁\u{fffd}z"), "{output}");
        assert!(!output.contains(['\u{ffff}', '\u{fffe}', '\u{1}', '\u{85}']), "{output}");
    }
}
