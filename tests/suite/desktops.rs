//! The three desktop drivers on a real GTK program, judged by its database and by the buttons that it saw pressed.

use serde_json::{Value, json};

use crate::desktop_rig::{DesktopRig, LINUX_BACKEND};
use crate::support::Sandbox;

const STORED_NOTE: [&str; 1] = ["Brass hinges: Reorder soon"];

#[test]
#[ignore = "needs a desktop rig"]
fn stores_note_natively_on_linux_and_skips_it_after_rewind() {
    let rig = DesktopRig::start_desktop(Sandbox::new(), &[]);
    let reply = rig.run_script("program.yaml", "continue; rewind 2; continue; report");
    assert_eq!(reply["result"]["outcome"], "success", "{reply}");
    assert_eq!(rig.list_notes(), STORED_NOTE);
    assert_eq!(rig.list_presses(), ["open-1", "save"]);
    let listing = rig.run_flowstep(&["runs"]).stdout;
    assert!(listing.contains("linux"), "{listing}");
}

#[test]
#[ignore = "needs a desktop rig"]
fn withholds_input_from_wrong_target_on_linux() {
    for (fault, expected_cause, expected_presses) in [
        ("disabled", "target_disabled", &["open-1"][..]),
        ("twin", "target_ambiguous", &["open-1"]),
        ("read-only", "field_read_only", &["open-1"]),
        ("reordered", "identity_mismatch", &[]),
    ] {
        let rig = DesktopRig::start_desktop(Sandbox::new(), &[fault]);
        assert_eq!(rig.run_program(&[]), expected_cause);
        assert_eq!(rig.list_presses(), expected_presses, "{fault}");
        assert!(rig.list_notes().is_empty(), "{fault}");
    }
}

#[test]
#[ignore = "needs a desktop rig and the OCR models"]
fn halts_at_dialog_and_dismisses_it_once_taught_on_linux() {
    let rig = DesktopRig::start_desktop(Sandbox::with_shared_ocr_cache(), &["dialog"]);
    let script = "continue; teach; pick Dismiss; propose; accept";
    let output = rig.run_flowstep(&["debug", "program.yaml", "--config", "deploy.yaml", "-x", script]);
    let has_dialog_text = output.stdout.contains("\"Recall notice\" is open, and reads \"This batch was recalled\"");
    assert!(output.exit_code == 0 && has_dialog_text, "{} {}", output.stdout, output.stderr);
    assert_eq!(rig.run_program(&[]), Value::Null);
    assert_eq!(rig.list_presses(), ["open-1", "dismiss", "open-1", "dismiss", "save"]);
    assert_eq!(rig.list_notes(), STORED_NOTE);
}

#[test]
#[ignore = "needs a desktop rig"]
fn sends_physical_input_only_if_allowed_and_only_to_bound_window() {
    let mut rig = DesktopRig::start_desktop(Sandbox::new(), &[]);
    let keys = "[{action: click, anchor: {structural: {automation_id: note}}}, {action: key, key: Home}, \
                {action: type, text: 'Größe'}]";
    rig.sandbox.write_file("program.yaml", format!("steps: {keys}"));
    assert_eq!(rig.run_program(&[]), "physical_input_disabled");
    assert_eq!(rig.run_program(&["--linux-allow-physical-input"]), "key_unmapped");

    rig.start_program("xmessage -geometry 900x700+0+0 -title Cover 'Another program'");
    rig.run_tool("xdotool search --sync --onlyvisible --name Cover windowactivate --sync");
    rig.sandbox.edit_file("program.yaml", "'Größe'}", "'Lot #7: OK'}, {action: key, key: Enter}");
    assert_eq!(rig.run_program(&["--linux-allow-physical-input"]), "write_unchecked");
    assert_eq!(rig.list_notes(), [": Lot #7: OK"]);

    rig.write_deployment(&LINUX_BACKEND.replace("title: Stockroom", "title: Stockrom"));
    let output = rig.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml"]);
    assert!(output.exit_code == 2 && output.stderr.contains("did you mean `Stockroom`"), "{}", output.stderr);
}

#[test]
#[ignore = "needs a desktop rig and the OCR models"]
fn restores_desktop_only_by_repeatable_steps() {
    let rig = DesktopRig::start_desktop(Sandbox::with_shared_ocr_cache(), &[]);
    rig.run_script("program.yaml", "step 2");
    rig.run_tool("xdotool mousemove 520 185 click 1");
    crate::support::wait_until(|| (rig.list_presses() == ["open-1", "open-2"]).then_some(()));

    let explanation = rig.run_flowstep(&["resume", "last"]).stdout;
    assert!(
        explanation.replace(' ', "").contains("EditingBrasshinges") && explanation.contains("by hand"),
        "{explanation}"
    );
    assert!(rig.list_notes().is_empty());

    let reply = rig.run_script("last", "repeatable open; repeatable type; continue");
    assert_eq!(reply["result"]["stopped"], "end", "{reply}");
    assert_eq!(rig.list_notes(), STORED_NOTE);
}

#[test]
#[ignore = "needs a desktop rig and openadapt-flow"]
fn stores_note_through_agent_with_token_and_pin() {
    let mut rig = DesktopRig::start_desktop(Sandbox::new(), &[]);
    let backend = rig.start_agent();
    let wrong_pin = format!("{}'{}'", backend.split_at(backend.len() - 66).0, "0".repeat(64));
    for (backend, expected_message) in
        [(wrong_pin, "not the pinned one"), (backend.replace("qzx71wvk", "other"), "does not accept the token")]
    {
        rig.write_deployment(&backend);
        let output = rig.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml"]);
        assert!(output.exit_code == 2 && output.stderr.contains(expected_message), "{}", output.stderr);
    }
    rig.write_deployment(&backend);
    assert_eq!(rig.run_program(&[]), Value::Null);
    assert_eq!(rig.list_notes(), STORED_NOTE);
    assert_eq!(rig.list_presses(), ["open-1", "save"]);
    assert!(!rig.sandbox.has_stored_text("qzx71wvk"));
}

#[test]
#[cfg(feature = "rdp")]
#[ignore = "needs a desktop rig and the OCR models"]
fn stores_note_over_rdp_only_on_ready_and_unchanged_screen() {
    let mut rig = DesktopRig::start_desktop(Sandbox::with_shared_ocr_cache(), &["clock"]);
    let backend = rig.start_remote_desktop();
    let steps = json!([
        {"action": "click", "anchor": "Save", "risk": "irreversible"},
        {"action": "key", "key": "Shift+Tab"},
        {"action": "type", "text": "Reorder soon"},
        {"action": "key", "key": "Enter", "expect": ["text 'Written to the ledger'"]},
    ]);
    rig.sandbox.write_file("program.yaml", format!("steps: {steps}"));
    let contract =
        "remote_frame_contract: {frame_width: 1280, frame_height: 800, volatile_regions: [[490, 70, 110, 50]]}";
    rig.write_deployment(&backend);
    assert_eq!(rig.run_program(&[]), "frame_changed");
    rig.write_deployment(&format!("{backend}, {contract}"));
    assert_eq!(rig.run_program(&["--rdp-readiness-text", "Payroll is open"]), "session_not_ready");
    assert!(rig.list_presses().is_empty());

    assert_eq!(rig.run_program(&["--rdp-readiness-text", "Items in stock"]), "write_unchecked");
    assert_eq!(rig.list_notes(), [": ", ": Reorder soon"]);
    assert!(!rig.sandbox.has_stored_text("qzx71wvk"));

    let pin_file = std::fs::read_dir(rig.sandbox.get_path("home/rdp-certificates")).unwrap().next().unwrap().unwrap();
    std::fs::write(pin_file.path(), "0".repeat(64)).unwrap();
    let output = rig.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml", "--again"]);
    assert!(output.exit_code == 2 && output.stderr.contains("the password was not sent"), "{}", output.stderr);
}
