//! The identity policies of a qualified bundle, on a live page.

use serde_json::{Value, json};

use crate::mock_server::MockServer;
use crate::support::Sandbox;

const PAGE: &str = "<head><meta name=openadapt-workflow-state content=review></head><table><tr><td>Ada Park<td>MRN AB-2041\
                    <td><button id=open onclick=\"fetch('/opened')\">Open</button></table>";

/// The key and the hash are those that openadapt-flow 2.4.0 stores for `build_record_signal`.
const SIGNAL_HASH: [&str; 2] = [
    "structured|normalized|casefold|extract-sha256:4cb3aa4d30747d7d19219bbacf1c1baac2faa75ee732d6e221b019e5f338c059\
     |params-sha256:382a200e1f5ec4fb66d54b36c982786c7686dffbaad11806dc5d914ae3a98fdb",
    "1287ec266db4b15a8b1bd8b078789b1121889a8f0df58587ddf3ca8d339cd61e",
];

fn build_record_signal() -> Value {
    json!({
        "key": "record_id", "source": "structured", "match": "normalized", "normalizers": ["casefold"],
        "extract_pattern": r"MRN (?P<value>\S+)", "params": ["mrn"],
    })
}

#[test]
#[ignore = "needs Chromium"]
fn clicks_only_if_quorum_of_signals_is_verified() {
    let server = MockServer::from_handler(|_, _| Some((200, PAGE.to_owned())));
    let build_signal = |source: &str, value: &str| json!({"key": source, "source": source, "expected_value": value});
    let application = build_signal("application", server.url.trim_end_matches('/'));
    let [review, draft] = ["review", "draft"].map(|state| build_signal("workflow_state", state));
    let session = build_signal("session", &"a".repeat(64));
    let plain = json!({"structured_identity": "Bo Lee MRN ZZ-1000"});
    let hashed = json!({"identity_template": {"salt": "00ff", "signal_hashes": {SIGNAL_HASH[0]: SIGNAL_HASH[1]}}});
    for (evidence, mrn, other_signals, quorum, expected_text) in [
        (&plain, "ab-2041", json!([application, review]), 3, "succeeded"),
        (&hashed, "AB-2041", json!([session]), 1, "succeeded"),
        (&hashed, "AB-204", json!([review]), 1, "its record_id conflicts"),
        (&plain, "AB-2041", json!([draft]), 1, "its workflow_state conflicts"),
        (&plain, "AB-2041", json!([session]), 2, "requires 2 signals, and 1 could be verified"),
        (&plain, "AB-2041", json!([review, review]), 1, "requires 1 signal, and 0 could be verified"),
    ] {
        let mut anchor = evidence.clone();
        anchor["structural"] = json!({"selector": "#open"});
        let signals = [&[build_record_signal()], &other_signals.as_array().unwrap()[..]].concat();
        let environment = json!({
            "target_kind": "web", "application": "a", "application_version": "1", "environment_digest": "a",
            "runtime_version": "2.4.0",
        });
        let policies = json!({"open": {"step_id": "open", "signals": signals, "quorum": quorum}});
        let program = json!({
            "params": {"mrn": "ZZ-1000"}, "steps": [{"id": "open", "action": "click", "anchor": anchor}],
            "qualification": {"environment": environment, "identity_policies": policies},
        });
        let sandbox = Sandbox::new();
        sandbox.write_file("program.yaml", program.to_string());
        let previous_count = server.list_requests("GET /opened").len();
        let output =
            sandbox.run_flowstep(&["run", "program.yaml", "--url", &server.url, "--param", &format!("mrn={mrn}")]);
        assert!(output.stdout.contains(expected_text), "{expected_text}: {}{}", output.stdout, output.stderr);
        assert_eq!(
            server.list_requests("GET /opened").len() - previous_count,
            usize::from(expected_text == "succeeded")
        );
    }
}
