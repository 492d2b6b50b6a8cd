//! Compares text and pixel checks with the results of openadapt-flow 2.4.0, which `tests/oracle/generate.py` recorded.

use base64::Engine;
use flowstep::base::is_full_match;
use flowstep::engine::parse_read_value;
use flowstep::program::{StepAction, build_standalone_state};
use flowstep::vision::{IdentityParams, OcrIdentityCheck, compare_identifiers, decode_png, is_volatile_line};
use serde_json::{Value, json};

/// For each case of `kind`, calls `evaluate` with the case and each of its inputs, and expects the recorded results.
fn assert_recorded_results(kind: &str, evaluate: impl Fn(&Value, &Value) -> Value) {
    let text = std::env::var("FLOWSTEP_TEST_ORACLE")
        .map_or(include_str!("../data/oracle.jsonl").to_owned(), |path| std::fs::read_to_string(path).unwrap());
    let cases =
        text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|case| case["kind"] == kind);
    let mut input_count = 0;
    let mut differences = Vec::new();
    for mut case in cases {
        for result in case["results"].take().as_array().unwrap() {
            let (input, expected) = result.as_array().unwrap().split_first().unwrap();
            let actual = evaluate(&case, input);
            input_count += 1;
            if actual != json!(expected) {
                differences.push(format!("{actual} for {result} in {case}").chars().take(400).collect::<String>());
            }
        }
    }
    println!("{kind}: {} of {input_count} differ", differences.len());
    assert!(input_count > 0 && differences.is_empty(), "{}", differences[..differences.len().min(12)].join("\n"));
}

#[test]
fn checks_row_identity_as_openadapt_does() {
    assert_recorded_results("identity", |case, row| {
        let state = build_standalone_state(&json!({"action": "click", "anchor": case["anchor"]})).unwrap();
        let identity = state.get_step().unwrap().anchor.as_ref().unwrap().identity.as_ref().unwrap();
        let [values, examples] = ["values", "examples"].map(|key| serde_json::from_value(case[key].clone()).unwrap());
        let check = OcrIdentityCheck::from_row(
            identity,
            row.as_str().unwrap(),
            &IdentityParams { values, examples, trusts_pixels: false },
        );
        json!([check.status, check.is_contradiction])
    });
}

#[test]
fn ignores_same_volatile_lines_as_openadapt() {
    assert_recorded_results("volatility", |case, line| {
        json!([is_volatile_line(line.as_str().unwrap(), case["today"].as_str().unwrap().parse().unwrap())])
    });
}

#[test]
fn matches_patterns_as_python_does() {
    assert_recorded_results("pattern", |case, text| {
        json!([is_full_match(case["pattern"].as_str().unwrap(), text.as_str().unwrap())])
    });
}

#[test]
fn rejects_same_identifier_crops_as_openadapt() {
    assert_recorded_results("pixels", |_, crops| {
        let decode_crop = |index: usize| {
            decode_png(&base64::prelude::BASE64_STANDARD.decode(crops[index].as_str().unwrap()).unwrap()).unwrap()
        };
        json!([compare_identifiers(&decode_crop(0), &decode_crop(1)) == flowstep::engine::IdentityStatus::Mismatch])
    });
}

#[test]
fn parses_read_values_as_openadapt_does() {
    assert_recorded_results("read", |case, text| {
        let mut field = case["field"].clone();
        field["name"] = json!("value");
        let read = json!({"schema_name": "record", "field": field, "region": [0, 0, 9, 9]});
        let state = build_standalone_state(&json!({"action": "read", "read": read})).unwrap();
        let StepAction::Read(spec) = &state.get_step().unwrap().action else { unreachable!() };
        json!([parse_read_value(spec, text.as_str().unwrap())])
    });
}
