//! Record stores, and the deployment file that configures them.

use flowstep::base::Result;
use flowstep::run::{Deployment, LiveOptions};
use serde_json::json;

use crate::mock_server::MockServer;
use crate::support::Sandbox;

pub fn load_deployment(sandbox: &Sandbox, yaml: &str) -> Result<Deployment> {
    let config = Some(sandbox.write_file("deploy.yaml", yaml).into());
    Deployment::from_options(&LiveOptions {
        config,
        api: true,
        base_directory: sandbox.get_path(""),
        ..LiveOptions::default()
    })
}

/// Reads the store that `effects` configures, and returns each record as `field=text` pairs.
pub fn read_records(sandbox: &Sandbox, effects: &str) -> Result<Vec<String>, String> {
    let records = load_deployment(sandbox, &format!("effects: {{{effects}}}"))
        .unwrap()
        .record_store
        .unwrap()
        .read_records()?
        .records;
    let format_fields = |record: &flowstep::engine::Record| {
        record.to_selector().iter().map(|(field, text)| format!("{field}={text}")).collect::<Vec<_>>()
    };
    Ok(records.iter().map(|record| format_fields(record).join(" ")).collect())
}

#[test]
fn reads_all_rest_pages_and_rejects_incomplete_results() {
    let server = MockServer::from_handler(|request, _| {
        let body = match &*request.line {
            "GET /a%2Fb" => {
                json!({"items": [{"id": 1, "n": 1.0, "x": 0}, 7], "meta": {"next": "two", "total": 3, "wrong": 4, "away": "http://127.0.0.1:1/"}})
            }
            "GET /two" => json!({"items": [{"id": 2, "n": null, "tags": ["a", true]}]}),
            _ => return None,
        };
        Some((200, body.to_string()))
    });
    let sandbox = Sandbox::new();
    let url = &server.url;
    let read_pages = |paging_options: &str| {
        read_records(
            &sandbox,
            &format!(
                "kind: rest, base_url: {url:?}, records_path: '/{{p}}', path_params: {{p: a/b}}, records_key: items, records_drop_fields: [x], {paging_options}"
            ),
        )
    };
    assert_eq!(
        read_pages("records_next_path: meta.next, records_total_path: meta.total").unwrap(),
        ["id=1 n=1.0", "id=2 n=None tags=['a', True]"]
    );
    assert!(
        read_pages("records_next_path: meta.next, records_total_path: meta.wrong").unwrap_err().contains("total is 4")
    );
    assert!(read_pages("records_next_path: meta.away").unwrap_err().contains("origin"));
}

#[test]
fn sends_credential_to_store_without_persisting_it() {
    let server = MockServer::start_default();
    let sandbox = crate::mock_server::build_front_desk_sandbox();
    sandbox.edit_file("program.yaml", "  file_message:\n", "  file_message:\n    entry: save\n");
    server.write_deployment(&sandbox);
    sandbox.edit_file("deploy.yaml", "kind: rest", "kind: rest, auth: {bearer_env: DESK_TOKEN}");
    let arguments = ["run", "program.yaml", "--config", "deploy.yaml"];
    let output = sandbox.run_flowstep(&arguments);
    assert!(
        output.exit_code == 2 && output.stderr.contains("DESK_TOKEN") && server.list_requests("").is_empty(),
        "{}",
        output.stderr
    );
    assert!(sandbox.build_process(&arguments).env("DESK_TOKEN", "t0ken-of-mine").output().unwrap().status.success());
    assert!(
        server
            .list_requests("GET")
            .iter()
            .all(|request| request.headers.contains(&("authorization".into(), "Bearer t0ken-of-mine".into())))
    );
    assert!(!sandbox.has_stored_text("t0ken-of-mine"));
}

#[test]
fn reads_sqlite_store_without_creating_database() {
    let sandbox = Sandbox::new();
    let setup_sql =
        "CREATE TABLE t (id, who, size, raw); INSERT INTO t VALUES (1, 'o''k', 2.0, x'0aff'), (2, 'no', NULL, NULL)";
    rusqlite::Connection::open(sandbox.get_path("a.db")).unwrap().execute_batch(setup_sql).unwrap();
    let store_options =
        "kind: sql, sql_query: 'SELECT * FROM t WHERE who = :who;', sql_query_params: {who: o'k}, sqlite_database";
    assert_eq!(
        read_records(&sandbox, &format!("{store_options}: a.db")).unwrap(),
        ["id=1 who=o'k size=2.0 raw=0x0aff"]
    );
    assert!(
        read_records(&sandbox, &format!("{store_options}: absent.db")).is_err()
            && !sandbox.get_path("absent.db").exists()
    );
}

/// `store_reads.jsonl` has the records that openadapt-flow 2.4.0 read from each set of files; null if it failed.
#[test]
#[cfg(unix)]
fn reads_same_records_from_files_as_openadapt() {
    for case in crate::support::read_json_lines("store_reads.jsonl") {
        let sandbox = Sandbox::new();
        for (name, content) in case["files"].as_object().unwrap() {
            let name = format!("root/{name}");
            let Some(text) = content.as_str() else {
                std::os::unix::fs::symlink(content["link"].as_str().unwrap(), sandbox.get_path(&name)).unwrap();
                continue;
            };
            let modified_time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000);
            std::fs::File::open(sandbox.write_file(&name, text)).unwrap().set_modified(modified_time).unwrap();
        }
        let config = Some(sandbox.write_file("deploy.json", json!({"effects": case["effects"]}).to_string()).into());
        let options =
            LiveOptions { config, api: true, base_directory: sandbox.get_path("root"), ..LiveOptions::default() };
        let listing = Deployment::from_options(&options).unwrap().record_store.unwrap().read_records();
        let records = listing.ok().map(|listing| {
            let maps = listing.records.iter().map(|record| indexmap::IndexMap::<_, _>::from_iter(record.to_selector()));
            maps.collect::<Vec<_>>()
        });
        assert_eq!(json!(records), case["records"], "{} {}", case["effects"], case["files"]);
    }
}

#[test]
fn reads_fhir_pages_and_rejects_incomplete_bundles() {
    let server = MockServer::from_handler(|request, _| {
        let host = &request.headers.iter().find(|(name, _)| name == "host")?.1;
        let build_page = |total: u32, next: &str| {
            let resource = json!({"id": "1", "code": {"coding": [{"display": "Triage"}]}, "note": [{"text": "a"}]});
            json!({"resourceType": "Bundle", "total": total, "entry": [{"resource": resource}], "link": [{"relation": "next", "url": next}]})
        };
        let body = match &*request.line {
            "GET /Complete?_count=1&patient=p+1" => build_page(1, &format!("http://{host}/second")),
            "GET /Short?_count=1&patient=p+1" => build_page(2, ""),
            "GET /Away?_count=1&patient=p+1" => build_page(2, "http://127.0.0.1:1/second"),
            "GET /Moved?_count=1&patient=p+1" => return Some((302, "/second".into())),
            "GET /second" => {
                json!({"resourceType": "Bundle", "entry": [{"resource": {"id": "2"}, "search": {"mode": "include"}}]})
            }
            _ => json!({"resourceType": "OperationOutcome"}),
        };
        Some((200, body.to_string()))
    });
    let read_resources = |resource_type: &str| {
        let settings = "search_params: {_count: '1', patient: other}, search_param_exprs: {patient: p 1}, access_token: t, \
                        field_paths: {type: code.coding.display, note: note}";
        read_records(
            &Sandbox::new(),
            &format!("kind: fhir, base_url: {:?}, resource_type: {resource_type}, {settings}", server.url),
        )
    };
    assert_eq!(
        read_resources("Complete").unwrap(),
        ["type=Triage note={'text': 'a'} id=1", "type=None note=None id=2"]
    );
    assert!(server.list_requests("GET /second")[0].headers.contains(&("authorization".into(), "Bearer t".into())));
    for (resource_type, expected_error) in
        [("Short", "total is 2"), ("Away", "origin"), ("Moved", "302"), ("Other", "OperationOutcome")]
    {
        assert!(read_resources(resource_type).unwrap_err().contains(expected_error), "{resource_type}");
    }
}

#[test]
fn exchanges_signed_assertion_for_one_smart_token() {
    use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair, UnparsedPublicKey};
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
    let key = EcdsaKeyPair::generate(&signature::ECDSA_P384_SHA384_FIXED_SIGNING).unwrap();
    let server = MockServer::from_handler(|request, _| {
        let host = &request.headers.iter().find(|(name, _)| name == "host")?.1;
        let body = match &*request.line {
            "GET /.well-known/smart-configuration" => json!({"token_endpoint": format!("http://{host}/token")}),
            "POST /token" => json!({"access_token": "granted", "token_type": "Bearer", "expires_in": 300}),
            _ if request.headers.contains(&("authorization".into(), "Bearer granted".into())) => {
                json!({"resourceType": "Bundle"})
            }
            _ => return None,
        };
        Some((200, body.to_string()))
    });
    let sandbox = Sandbox::new();
    let encoded_key = BASE64_STANDARD.encode(key.to_pkcs8v1().unwrap());
    sandbox.write_file("key.pem", format!("-----BEGIN {0}-----\n{encoded_key}\n-----END {0}-----\n", "PRIVATE KEY"));
    let client = "{client_id: me, scope: system/Observation.rs, kid: k, private_key_file: key.pem}";
    let yaml = format!("effects: {{kind: fhir, base_url: {:?}, smart_backend: {client}}}", server.url);
    let store = load_deployment(&sandbox, &yaml).unwrap().record_store.unwrap();
    assert_eq!([store.read_records().unwrap().records, store.read_records().unwrap().records], [[], []]);
    let [grant] = &server.list_requests("POST")[..] else { panic!("expected one token request") };
    let (message, signature) = grant.body.split_once("client_assertion=").unwrap().1.rsplit_once('.').unwrap();
    UnparsedPublicKey::new(&signature::ECDSA_P384_SHA384_FIXED, key.public_key())
        .verify(message.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap())
        .unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(message.split_once('.').unwrap().1).unwrap();
    let claims: serde_json::Value = serde_json::from_slice(&claims).unwrap();
    assert_eq!((&claims["iss"], &claims["aud"]), (&json!("me"), &json!(format!("{}token", server.url))));
}

#[test]
fn marks_file_arrived_by_size_mtime_and_content() {
    let sandbox = Sandbox::new();
    for (name, content) in [("a.csv", "total,3"), ("b.csv", ""), ("c.csv", "other"), ("d.txt", "total,3")] {
        sandbox.write_file(&format!("in [x]/{name}"), content);
    }
    let store_options =
        "kind: file, file_pattern: '*.csv', file_mtime_window_s: 600, file_content_probe: 'total,\\d', root";
    let arrived: Vec<_> = read_records(&sandbox, &format!("{store_options}: 'in [x]'"))
        .unwrap()
        .iter()
        .map(|record| record.ends_with("arrived=True"))
        .collect();
    assert_eq!(arrived, [true, false, false]);
    assert!(read_records(&sandbox, &format!("{store_options}: absent")).is_err());
}

#[test]
fn reports_unsupported_and_invalid_deployment_settings() {
    let sandbox = Sandbox::new();
    let cases = [
        (
            "effects:\n  kind: deferred_report",
            "2:3: flowstep does not support record stores of the kind \"deferred_report\"",
        ),
        ("effects: {candidates: [{kind: onscreen}, {kind: fresh-session}]}", "the kind \"fresh-session\""),
        ("effects: {kind: file, candidates: [{kind: onscreen}]}", "`candidates` excludes `kind`"),
        ("runtime: {allow_model_grounding: true, grounding_model: {enabled: true}}", "`runtime.allow_model_grounding`"),
        ("effects: {kind: graphql, base_url: 'http://a', graphql_query: 'mutation { a }'}", "contains a mutation"),
        ("effects: {kind: document, root: a, document_format: text}", "needs document_text_pattern"),
        ("effects: {kind: file, root: a, file_pattern: 'a**b'}", "must be a whole component"),
        ("effects: {kind: sql, sql_driver: psycopg, sql_query: SELECT 1, sql_connect_args: {hots: a}}", "`host`"),
        ("effects: {kind: sql, sql_driver: psycopg, sql_query: SELECT 1, sql_connect_args: {sslcrl: a}}", "sslcrl"),
        (
            "effects: {kind: fhir, base_url: 'http://a', smart_backend: {client_id: a, scope: system/*.rs, jwks_file: a}}",
            "needs https",
        ),
        (
            "effects: {kind: fhir, base_url: 'https://a', smart_backend: {client_id: a, scope: system/*.write, jwks_file: a}}",
            "only read scopes",
        ),
        ("backend: {kind: macos}", "the backend \"macos\""),
        ("idempotency: {key_env: UNRESOLVED}", "idempotency.key_env is unresolved"),
        ("policy: {policy: absent}", "the policy \"absent\" does not exist"),
        ("runtime: {layout_drift_check: true}", "`runtime.layout_drift_check`"),
        ("effects: {kind: rest, base_url: 'http://a', record_path: /x}", "did you mean `records_path`?"),
        ("efects: {kind: rest}", "did you mean `effects`?"),
        ("effects: {kind: rest}", "needs an address"),
        (
            "effects: {kind: sql, sqlite_database: a, sql_query: 'WITH x AS (DELETE FROM t) SELECT 1'}",
            "may not contain `delete`",
        ),
        ("effects: {kind: sql, sql_driver: pyodbc, sql_query: SELECT 1}", "the driver \"pyodbc\""),
        ("backend: {url: 'http://me:pw@a/'}", "cannot contain a password"),
    ];
    for (yaml, expected_message) in cases {
        let error = load_deployment(&sandbox, yaml).unwrap_err().format_line();
        assert!(error.contains(expected_message), "{yaml}: {error}");
    }
    assert!(load_deployment(&sandbox, "# nothing\n").unwrap().record_store.is_none());
    sandbox.write_file("program.yaml", "surface: windows\nsteps:\n- {action: click, anchor: Go}\n");
    let output = sandbox.run_flowstep(&["run", "program.yaml", "--backend", "web", "--url", "http://127.0.0.1:1/"]);
    assert!(output.exit_code == 2 && output.stderr.contains("recorded on the surface windows"), "{}", output.stderr);
}
