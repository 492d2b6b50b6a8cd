//! Worklists and parameters, in the formats and with the mistakes that users produce.

use insta::assert_snapshot;

use crate::support::{Sandbox, ScriptRunner};

fn run_worklist_file(file: &str, content: &[u8]) -> Result<Vec<String>, String> {
    let sandbox = Sandbox::from_fixed_intake();
    let flag = format!("--worklist={}", sandbox.write_file(file, content));
    let opened = sandbox
        .try_open_target("program.yaml", &[&flag])
        .map_err(|error| error.format_line().replace(&sandbox.get_path("").display().to_string(), ""));
    opened.map(|mut debugger| {
        debugger.run_script("continue");
        debugger.list_field_values("note")
    })
}

#[test]
fn reads_same_rows_from_every_file_dialect() {
    let utf16: Vec<u8> =
        "\u{feff}chart\tnote\r\nA\tZoë, 2 weeks\r\nB\t007\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&str, &[u8]); 8] = [
        ("a.csv", "chart; note\nA; Zoë, 2 weeks\nB; 007\n".as_bytes()),
        ("a.csv", "chart,note\nA,\"Zoë, 2 weeks\"\nB,007".as_bytes()),
        ("a.csv", "\u{feff}Chart;NOTE \r\n\r\nA;Zoë, 2 weeks\r\n;\r\nB;007\r\n".as_bytes()),
        ("a.CSV", "Tasks, January\n\n,chart,note,\n,A,\"Zoë, 2 weeks\",\n,B,007,\n".as_bytes()),
        ("a.csv", "sep=;\nchart;note\nA;Zoë, 2 weeks\nB;007\n".as_bytes()),
        ("a.csv", "note,chart\r\"Zoë, 2 weeks\",A\r007,B\r".as_bytes()),
        ("a.txt", &utf16),
        ("a.json", r#"[{"Chart": 1, "Note": "Zoë, 2 weeks"}, {"chart": true, "note": "007"}]"#.as_bytes()),
    ];
    for (file, content) in files {
        assert_eq!(
            run_worklist_file(file, content),
            Ok(vec!["Zoë, 2 weeks".to_owned(), "007".to_owned()]),
            "{}",
            String::from_utf8_lossy(content)
        );
    }
}

#[test]
fn rejects_malformed_worklists_with_cause() {
    let files: [(&str, &[u8]); 9] = [
        ("a.csv", b"chart,note\nA,one, two\n"),
        ("a.csv", b"chart,note\nA,one\nB\n"),
        ("a.csv", b"chart,note\nA,\"one\nB,two\n"),
        ("a.csv", b"A,one\nB,two\n"),
        ("a.csv", b"note,Note\n1,2\n"),
        ("a.csv", b"chart,note\nA,Zo\xeb\n"),
        ("a.csv", b"\n"),
        ("a.json", b"[{\"note\": [1]}]"),
        ("a.xlsx", b"PK"),
    ];
    assert_snapshot!(files.map(|(file, content)| run_worklist_file(file, content).unwrap_err() + "\n").concat());
}

#[test]
fn rejects_misspelled_parameter_and_relation_names() {
    let sandbox = Sandbox::from_fixed_intake();
    let worklist_flag = format!("--worklist=taks={}", sandbox.write_file("rows.csv", "chart,note\nA,b"));
    let get_open_error = |flag: &str| sandbox.try_open_target("program.yaml", &[flag]).err().unwrap().format_line();
    assert_eq!(get_open_error("--param=clinc=South"), "the program has no parameter `clinc`; did you mean `clinic`?");
    assert_eq!(get_open_error(&worklist_flag), "the program has no relation `taks`; did you mean `tasks`?");
}

#[test]
fn prefers_flag_over_file_over_example_value() {
    let sandbox = Sandbox::from_sample("refunds");
    let file_flag =
        format!("--params-file={}", sandbox.write_file("params.json", r#"{"Limit": 2.0, "notify": false}"#));
    let params = sandbox
        .try_open_target("program.yaml", &[&file_flag, "--param=notify=yes"])
        .unwrap()
        .run_script("where")["params"]
        .clone();
    assert_eq!([&params["limit"], &params["notify"], &params["booked_on"]], ["2", "yes", "2027-01-04"]);
}

#[test]
fn rejects_null_and_invalid_enum_values() {
    assert!(
        run_worklist_file("rows.json", br#"[{"chart": "A", "note": null}]"#).unwrap_err().contains("`note` contains")
    );
    assert!(
        run_worklist_file("rows.csv", b"note,clinic\na,North\nb,south\n")
            .unwrap_err()
            .contains("in row 2, \"south\" is not")
    );
    let error =
        Sandbox::from_fixed_intake().try_open_target("program.yaml", &["--param", "clinic=South."]).err().unwrap();
    assert_eq!(error.hint.as_deref(), Some("did you mean \"South\"?"));
}

#[test]
fn reports_files_that_openadapt_would_read_differently() {
    let sandbox = Sandbox::from_fixed_intake();
    for (flag, file, text, expected) in [
        ("--worklist", "a.csv", "chart,note\r\nA,\"b,c\"\r\n\r\n", None),
        ("--worklist", "a.csv", "chart;note\nA;b\n", Some("read 1 row, under the names \"chart;note\"")),
        ("--worklist", "a.csv", "\u{feff}chart,note\nA,b\n", Some("<byte-order mark>chart")),
        ("--worklist", "a.csv", "chart,note\nA,b\n,\n", Some("read 2 rows")),
        ("--worklist", "a.tsv", "chart\tnote\nA\tb\n", Some("neither .csv nor .json")),
        ("--worklist", "a.json", r#"[{"Chart": "A"}]"#, Some("\"Chart\"")),
        ("--params-file", "a.json", r#"{"clinic": "South"}"#, None),
        ("--params-file", "a.json", "\u{feff}{}", Some("byte-order mark")),
        ("--params-file", "a.yaml", "clinic: South", Some("not JSON")),
    ] {
        let report =
            sandbox.run_flowstep(&["check", ".", "--json", flag, &sandbox.write_file(file, text)]).parse_json();
        let matching_problem =
            report["problems"].as_array().unwrap().iter().find(|problem| problem["code"] == "read_differently");
        let message = matching_problem.map(|problem| problem["message"].as_str().unwrap());
        assert!(
            message.is_some() == expected.is_some()
                && message.unwrap_or_default().contains(expected.unwrap_or_default()),
            "{text}: {message:?}"
        );
    }
}

#[test]
fn reports_cause_of_copy_paste_errors() {
    for (file, text, expected_cause) in [
        ("a.json", "```json\n{}\n```", "Markdown fence"),
        ("a.yaml", "```yaml\na: b\n```", "Markdown fence"),
        ("a.json", "// a\n{}", "comments"),
        ("a.json", " ", "empty"),
        ("a.yaml", "a:\n\tb: c", "tabs"),
    ] {
        let sandbox = Sandbox::new();
        let stdout = sandbox.run_flowstep(&["check", &sandbox.write_file(file, text)]).stdout;
        assert!(stdout.contains(expected_cause), "{stdout}");
    }
}
