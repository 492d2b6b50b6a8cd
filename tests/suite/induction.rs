//! Programs induced from several runs.

use serde_json::{Value, json};

use crate::demo_app::{assert_openadapt_loads, format_corpus_path};
use crate::support::{ProcessOutput, Sandbox};

/// Returns a scripted form app that shows a survey after each save whose 1-based index is in `survey_ordinals`.
fn format_app(survey_ordinals: &[u32]) -> String {
    format!(
        "start: form
screens:
  form: {{text: [New entry], targets: [Desk, Name, Day, Add, Close]}}
  survey: {{text: [New entry, Rate your visit], targets: [Later]}}
rules:
- {{action: click, target: Add, nth: {:?}, insert: &row {{name: '{{Name}}', day: '{{Day}}', desk: '{{Desk}}'}}, goto: survey}}
- {{action: click, target: Add, insert: *row}}
- {{action: click, target: Later, goto: form}}",
        [survey_ordinals, &[999]].concat()
    )
}

/// Runs each demonstration, then `induce` on those runs. `Name=x` clicks the field and types `x`; `Name` only clicks.
fn induce_program(sandbox: &Sandbox, demonstrations: &[(&str, &[u32])]) -> ProcessOutput {
    let record_demonstration = |(actions, survey_ordinals): &(&str, &[u32])| {
        let steps = actions.split_whitespace().flat_map(|action| {
            let (target, text) = action.split_once('=').map_or((action, None), |(target, text)| (target, Some(text)));
            [
                Some(json!({"action": "click", "anchor": target})),
                text.map(|text| json!({"action": "type", "text": text})),
            ]
        });
        sandbox.write_file("demo/program.yaml", json!({"steps": steps.flatten().collect::<Value>()}).to_string());
        sandbox.write_file("demo/app.yaml", format_app(survey_ordinals));
        sandbox.run_flowstep(&["run", "demo", "--json"]).parse_json()["run"].as_str().unwrap().to_owned()
    };
    let run_ids: Vec<_> = demonstrations.iter().map(record_demonstration).collect();
    sandbox.run_flowstep(
        &[&["induce", "--out", "out", "--json"], &run_ids.iter().map(String::as_str).collect::<Vec<_>>()[..]].concat(),
    )
}

#[test]
fn infers_loops_parameters_branches_and_orderings() {
    let sandbox = Sandbox::new();
    let output = induce_program(
        &sandbox,
        &[
            ("Desk=north Name=ann Day=2027-01-01 Add Later Day=2027-01-02 Name=bob Add Close", &[1]),
            (
                "Desk=south Name=cyd Day=2027-01-03 Add Name=dee Day=2027-01-04 Add Name=eli Day=2027-01-05 Add Later Close",
                &[3],
            ),
        ],
    );
    let induction_report = &output.parse_json()["account"];
    assert_eq!(
        induction_report["parameters"],
        json!(["desk: string, for the whole run", "name: string, a column of rows", "day: date, a column of rows"])
    );
    assert_eq!(
        induction_report["branches"],
        json!(["the click on 'Later' is done only if \"Rate your visit\" is on screen"])
    );
    assert_eq!(
        induction_report["incidental"],
        json!(["typing into 'Name' and typing into 'Day' may come in either order"])
    );
    assert_eq!(
        induction_report["essential"],
        json!(["the click on 'Add' writes, and always comes after typing into 'Name', typing into 'Day'"])
    );
    sandbox.write_file("rows.csv", "name,day\nfay,2028-02-02\ngus,2028-03-03\n");
    sandbox.write_file("app.yaml", format_app(&[1, 2]));
    let report = sandbox
        .run_flowstep(&["run", "out", "--app", "app.yaml", "--worklist", "rows.csv", "--param", "desk=east", "--json"])
        .parse_json();
    assert_eq!(report["records"][1], json!({"id": 2, "name": "gus", "day": "2028-03-03", "desk": "east"}));
    assert_eq!(
        sandbox.run_flowstep(&["run", "out", "--app", "app.yaml", "--json"]).parse_json()["halt_kind"],
        "missing_param"
    );
}

#[test]
fn rejects_ambiguous_runs_and_suggests_next_demonstration() {
    let cases = [
        (["Name=a Add Name=b Add", "Name=c Add Name=d Add"], "with 3 rows instead of 2"),
        (["Name=a Day=x Add", "Name=b Add Day=y"], "the write where it belongs"),
        (["Name=a Add", "Name=b"], "another case in which it is done"),
        (["Name=a Close Add", "Name=b Add"], "only where the screen requires it"),
    ];
    for ([first, second], expected_suggestion) in cases {
        let sandbox = Sandbox::new();
        let output = induce_program(&sandbox, &[(first, &[]), (second, &[])]);
        assert!(
            output.exit_code == 1
                && output.parse_json()["next"].as_str().unwrap().contains(expected_suggestion)
                && !sandbox.get_path("out").exists(),
            "{}",
            output.stdout
        );
    }
}

#[test]
fn induces_program_for_unseen_rows_from_random_demonstrations() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..6 {
        let sandbox = Sandbox::new();
        let mut value_id = 0;
        let mut generate_demonstration = |row_count: u32| {
            let survey_ordinals: Vec<_> =
                (1..=row_count).filter(|row| *row == 1 || random.bool() && *row != 2).collect();
            let row = |row| {
                value_id += 1;
                let mut fields = [format!("Name=n{value_id}"), format!("Day=d{value_id}")];
                random.shuffle(&mut fields);
                format!("{} Add {}", fields.join(" "), if survey_ordinals.contains(&row) { "Later " } else { "" })
            };
            ((1..=row_count).map(row).collect::<String>(), survey_ordinals)
        };
        let demonstrations = [2, 5, 3].map(&mut generate_demonstration);
        assert_eq!(
            induce_program(
                &sandbox,
                &demonstrations.each_ref().map(|(actions, survey_ordinals)| (&**actions, &**survey_ordinals))
            )
            .exit_code,
            0,
            "{demonstrations:?}"
        );
        sandbox.write_file("rows.csv", "name,day\na,b\nc,d\ne,f\n");
        sandbox.write_file("app.yaml", format_app(&[2, 3]));
        let report =
            sandbox.run_flowstep(&["run", "out", "--app", "app.yaml", "--worklist", "rows.csv", "--json"]).parse_json();
        assert_eq!([&report["outcome"], &report["records"][2]["day"]], ["success", "f"], "{demonstrations:?}");
    }
}

#[test]
#[ignore = "needs the corpus, openadapt-flow and the OCR models"]
fn induces_loadable_bundle_from_openadapt_runs() {
    let sandbox = Sandbox::with_ocr_models();
    let output = sandbox.run_flowstep(&[
        "induce",
        &format_corpus_path("runs/triage-ok"),
        &format_corpus_path("runs/triage-theme"),
        "--out",
        "out",
    ]);
    assert_eq!(output.exit_code, 0, "{}{}", output.stdout, output.stderr);
    assert_openadapt_loads(&sandbox.get_path("out"));
}

/// Runs `induce` on two OpenAdapt runs that each click a row. Their bundles store the row's text only as a salted hash.
fn induce_from_rows(row_texts: [&str; 2]) -> ProcessOutput {
    let sandbox = Sandbox::new();
    for (index, row_text) in row_texts.into_iter().enumerate() {
        let anchor = json!({"template": "templates/open.png", "region": [0, 0, 9, 9], "click_point": [4, 4],
            "ocr_text": "Open", "identity_template": {"salt": format!("0{index}"), "structured": format!("f{index}")}});
        let step = json!({"id": "open", "intent": "click 'Open'", "action": "click", "anchor": anchor});
        sandbox.write_file(&format!("source{index}/workflow.json"), json!({"name": "n", "steps": [step]}).to_string());
        let sealed = sandbox.run_flowstep(&["seal", &format!("source{index}"), "--json"]).parse_json();
        let result = json!({"step_id": "open", "intent": "click 'Open'", "ok": true,
            "identity": {"status": "verified", "observed": row_text}});
        let report = json!({"workflow_name": "n", "success": true, "results": [result],
            "bundle_content_digest": sealed["digest"]});
        sandbox.write_file(&format!("run{index}/report.json"), report.to_string());
    }
    sandbox.run_flowstep(&["induce", "run0", "run1", "--out", "out"])
}

#[test]
fn distinguishes_records_whose_text_contains_quotes() {
    let different = induce_from_rows(["Robert \"Bob\" Ames", "Robert \"Bob\" Zane"]);
    assert!(different.exit_code == 1 && (different.stdout + &different.stderr).contains("is on another record"));
    let same = induce_from_rows(["Robert \"Bob\" Ames"; 2]);
    assert_eq!(same.exit_code, 0, "{}{}", same.stdout, same.stderr);
}

#[test]
fn distinguishes_records_whose_text_has_a_long_common_prefix() {
    let prefix = "Ward 7 ".repeat(40);
    let output = induce_from_rows([&format!("{prefix}Ames"), &format!("{prefix}Zane")]);
    assert!(output.exit_code == 1 && (output.stdout + &output.stderr).contains("is on another record"));
}
