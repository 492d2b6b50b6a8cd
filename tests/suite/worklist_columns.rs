//! The columns that a CSV worklist must have.

use crate::support::Sandbox;

const PROGRAM: &str = "\
params: {clinic: North, chart: Example}
program:
  states:
    choose: {step: {action: type, anchor: Clinic, param: clinic}, transitions: [each]}
    each: {loop: {relation: tasks, body: row}}
subflows:
  row:
    states:
      find: {step: {action: type, anchor: Chart, param: chart}}
";

/// Every row of such a worklist would run on the default of `chart`.
#[test]
fn rejects_csv_whose_only_parameter_is_read_outside_the_loop() {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", PROGRAM);
    let open_with_header = |header: &str| {
        let worklist = sandbox.write_file("rows.csv", format!("{header}\nSouth,A\nSouth,B\n"));
        sandbox.try_open_target("program.yaml", &["--worklist", &worklist]).map(drop)
    };
    let error = open_with_header("clinic,patient").unwrap_err();
    assert_eq!(error.hint.as_deref(), Some("the header should name one of: chart"), "{error}");
    open_with_header("clinic,chart").unwrap();
}
