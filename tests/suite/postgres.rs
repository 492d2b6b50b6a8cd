//! The PostgreSQL record store, on the server that `FLOWSTEP_TEST_POSTGRES` names.

use crate::record_stores::read_records;
use crate::support::{Sandbox, read_json_lines};

/// Reads a store with `driver`, `query` and further `settings`. `keywords` override the connection string.
fn query_store(driver: &str, keywords: &str, query: &str, settings: &str) -> Result<Vec<String>, String> {
    let connection = std::env::var("FLOWSTEP_TEST_POSTGRES").unwrap();
    let arguments = format!("{{conninfo: {connection:?}, {keywords}}}");
    read_records(
        &Sandbox::new(),
        &format!("kind: sql, sql_driver: {driver}, sql_connect_args: {arguments}, sql_query: {query:?}, {settings}"),
    )
}

#[test]
#[ignore = "needs PostgreSQL, named in FLOWSTEP_TEST_POSTGRES"]
fn queries_postgres_store_in_read_only_mode() {
    let sandbox = Sandbox::new();
    let connection = std::env::var("FLOWSTEP_TEST_POSTGRES").unwrap();
    let setup_sql = "DROP TABLE IF EXISTS visits; CREATE TABLE visits (id int, who text, paid numeric, seen bool, day date, share float8);
        INSERT INTO visits VALUES (1, 'o''k', 1.50, true, '2027-01-02', 2), (2, 'no', NULL, false, NULL, NULL);
        CREATE OR REPLACE FUNCTION wipe() RETURNS int AS 'DELETE FROM visits RETURNING id' LANGUAGE sql";
    postgres::Client::connect(&connection, postgres::NoTls).unwrap().batch_execute(setup_sql).unwrap();
    let run_query = |query: &str| {
        read_records(
            &sandbox,
            &format!(
                "kind: sql, sql_driver: psycopg, sql_connect_args: {{conninfo: {connection:?}}}, sql_query: {query:?}, sql_query_params: {{id: '1', who: o'k}}"
            ),
        )
    };
    assert!(run_query("SELECT wipe()").unwrap_err().contains("read-only"));
    assert_eq!(
        run_query("SELECT * FROM visits WHERE id = %(id)s AND who = %(who)s AND who LIKE 'o%%'").unwrap(),
        ["id=1 who=o'k paid=1.50 seen=True day=2027-01-02 share=2.0"]
    );
}

/// `postgres_values.jsonl` has the text that openadapt-flow 2.4.0 compared for each value, with each driver.
#[test]
#[ignore = "needs PostgreSQL, named in FLOWSTEP_TEST_POSTGRES"]
fn formats_values_as_each_python_driver_does() {
    for driver in ["psycopg2", "psycopg"] {
        let cases = read_json_lines("postgres_values.jsonl");
        let cases: Vec<_> = cases.iter().filter_map(|case| case["sql"].as_str().zip(case[driver].as_str())).collect();
        let columns: Vec<_> =
            cases.iter().enumerate().map(|(index, (sql, _))| format!("{sql} AS \"|{index}\"")).collect();
        let query = format!("SELECT {}", columns.join(", "));
        let record = query_store(driver, "options: -cTimeZone=UTC", &query, "").unwrap().remove(0);
        let fields: Vec<_> = record[1..].split(" |").collect();
        let expected: Vec<_> = cases.iter().enumerate().map(|(index, (_, text))| format!("{index}={text}")).collect();
        assert_eq!(fields, expected, "{driver}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, named in FLOWSTEP_TEST_POSTGRES"]
fn binds_parameters_as_literals_of_unknown_type() {
    let params = r#"sql_query_params: {one: '1', text: "a'); SELECT '\\ é%", day: '2027-01-05'}"#;
    let run_query =
        |query| query_store("psycopg2", "autocommit: true, client_encoding: utf8, sslmode: allow", query, params);
    assert_eq!(
        run_query("SELECT %(text)s AS a, date %(day)s AS b WHERE %(one)s IS NULL OR 1 = %(one)s").unwrap(),
        [r"a=a'); SELECT '\ é% b=2027-01-05"]
    );
    assert!(run_query("SELECT '%(text)s'").unwrap_err().contains("syntax error"));
    assert!(run_query("SELECT 'a%'").unwrap_err().contains("%%"));
}
