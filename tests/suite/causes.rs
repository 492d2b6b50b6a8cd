//! Typed causes and hazards: their codes, their size, and the masking and redaction of their text.

use flowstep::engine::{
    Cause, CheckId, ElementSummary, Fact, FieldState, Hazard, IdentityResult, IdentitySource, IdentityStatus,
    IntendedSource, Moment, Obstruction, Rung, RungAttempt, Secrets, Stop, TargetCandidate, TypingFault,
};
use serde_json::{Value, json};

use crate::support::Sandbox;

const APP: &str = "{start: a, screens: {a: {text: [Zanzibar ready], targets: [Save]}}, rules: [{action: click, target: Save, insert: {note: x}}]}";

fn explain_run(program: &str, flags: &[&str]) -> (Sandbox, Value) {
    let sandbox = Sandbox::from_program_and_app(program, APP);
    sandbox.run_flowstep(&[&["run", "."], flags].concat());
    let explanation = sandbox.run_flowstep(&["why", "last", "--json"]).parse_json();
    (sandbox, explanation)
}

#[test]
fn reports_cause_code_with_halt_kind() {
    for (fields, halt_kind, cause) in [
        ("anchor: Save", None, None),
        ("anchor: Other", Some("target_not_found"), Some("target_not_found")),
        ("anchor: Save, guard: text 'Nothing like it'", Some("guard"), Some("guard_false")),
        ("anchor: Save, expect: [text 'Nothing like it']", Some("postcondition"), Some("expected_text_missing")),
        (
            "anchor: Save, effects: [{kind: record_written, match: {note: y}}]",
            Some("effect_refuted"),
            Some("record_missing"),
        ),
    ] {
        let (_, explanation) = explain_run(&format!("steps: [{{action: click, {fields}}}]"), &[]);
        assert_eq!((&explanation["halt_kind"], explanation.get("cause")), (&json!(halt_kind), Some(&json!(cause))));
    }
}

#[test]
fn redacts_cause_and_hazard_in_export_without_values() {
    let loose_match = "steps: [{action: click, anchor: Save, guard: text 'Zanzibar reddy'}]";
    let invalid_date = "{param_specs: {day: {type: date}}, steps: [{action: type, anchor: Save, param: day}]}";
    for (program, flags) in [(loose_match, &["--allow-hazard=all"]), (invalid_date, &["--param=day=Zanzibar"])] {
        let (sandbox, explanation) = explain_run(program, flags);
        assert!(format!("{}{}", explanation["summary"], explanation["hazards"]).contains("Zanzibar"), "{explanation}");
        sandbox.run_flowstep(&["runs", "export", "last", "run.flowstep", "--no-values"]);
        let redacted = sandbox.run_flowstep(&["why", "run.flowstep", "--json"]).parse_json();
        assert!(!redacted.to_string().contains("Zanzibar"), "{redacted}");
        assert_eq!(redacted["cause"], explanation["cause"]);
        assert_eq!(redacted["hazards"][0]["kind"], explanation["hazards"][0]["kind"]);
    }
}

#[test]
fn masks_secret_in_typed_facts() {
    const SECRET: &str = "qzx-71-wvk";
    let build_text = || format!("pin {SECRET}").into();
    let identity = IdentityResult {
        status: IdentityStatus::Mismatch,
        row_text: build_text(),
        source: IdentitySource::Ocr,
        matching_row_count: 0,
    };
    let attempt = RungAttempt { rung: Rung::Ocr, is_ambiguous: true, note: build_text() };
    let focus_after = Some(FieldState { field: build_text(), value: build_text() });
    let candidate =
        TargetCandidate { frames: vec![build_text()], selector: build_text(), text: build_text(), is_visible: true };
    let cover = Obstruction::Covered(ElementSummary { selector: build_text(), text: build_text() });
    let causes = [
        Cause::Identity(identity.clone()),
        Cause::TargetAmbiguous { candidate_count: None, attempt: Some(attempt.clone()), candidates: vec![candidate] },
        Cause::TargetObstructed { locator: build_text(), obstruction: cover.clone(), was_resolved: false },
        Cause::Typing(TypingFault::NotAppended {
            previous_value: build_text(),
            focus_after: focus_after.clone().unwrap(),
        }),
        Cause::InvalidParam(vec![(build_text(), build_text())]),
        Cause::Typing(TypingFault::OptionMissing { text: build_text(), options: vec![build_text()] }),
        Cause::Typing(TypingFault::Mismatch {
            field_before: Some(build_text()),
            focus_after,
            requests: vec![build_text()],
        }),
    ];
    let source = IntendedSource::UnreadColumn { relation: build_text(), column: build_text() };
    let mut facts = vec![
        Fact::IdentityChecked(Box::new(identity)),
        Fact::RungTried { check_id: CheckId::Target, attempt: Box::new(attempt) },
        Hazard::ObstructedClick { label: build_text(), obstruction: cover }.into(),
        Hazard::LooseMatch { expected: build_text(), line: Some(build_text()), score: 0.9 }.into(),
        Hazard::ExampleValue { step_id: build_text(), param: build_text(), value: build_text(), source }.into(),
    ];
    facts.extend(causes.map(|cause| Fact::Handled(cause.into())));
    let stop = Some(Cause::DialogMismatch { message: build_text() }.into());
    let mut moment = Moment { facts, stop, ..Moment::default() };
    let expected = format!("{moment:?}").replace(SECRET, Secrets::MASK);
    Secrets::new([("pin".into(), SECRET.into())]).mask_moment(&mut moment);
    assert_eq!(format!("{moment:?}"), expected);
}

#[test]
fn limits_size_of_fact_and_stop() {
    assert!(size_of::<Fact>() <= 48 && size_of::<Stop>() <= 24, "{} {}", size_of::<Fact>(), size_of::<Stop>());
}
