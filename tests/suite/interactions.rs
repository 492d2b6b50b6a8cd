//! Stepping, explaining, rewinding and editing a program with nested loops, by keys in a pseudo-terminal.

use std::num::NonZeroU16;

use portable_pty::PtySize;

use crate::pty::PseudoTerminal;
use crate::support::Sandbox;

const CTRL_P: &str = "\x10";
const ESC: &str = "\x1b";

impl PseudoTerminal {
    fn spawn_at_halt(sandbox: &Sandbox) -> Self {
        let mut terminal = Self::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
        terminal.wait_for_text("READY").send_keys("c").wait_for_text("#56 of 56");
        terminal
    }

    fn resize_window(&mut self, columns: u16, rows: u16) -> &mut Self {
        let [row_count, column_count] = [rows, columns].map(|count| NonZeroU16::new(count).unwrap());
        self.parser = vt100::Parser::new(row_count, column_count, 0);
        self.master.resize(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
        self
    }

    /// Waits for a row that matches the regular expression `pattern`.
    fn wait_for_row(&mut self, pattern: &str) -> &mut Self {
        let regex = regex::Regex::new(pattern).unwrap();
        self.wait_for_screen(pattern, |screen| screen.rows(0, u16::MAX).any(|row| regex.is_match(&row)))
    }

    fn wait_for_absence(&mut self, text: &str) -> &mut Self {
        self.wait_for_screen(&format!("absence of {text:?}"), |screen| !screen.contents().contains(text))
    }

    /// Returns the colour of the first character of the last occurrence of `text` in the first row that has it.
    fn get_text_color(&self, text: &str) -> vt100::Color {
        let screen = self.parser.screen();
        let find_cell =
            |(row, row_index): (String, u16)| screen.cell(row_index, row[..row.rfind(text)?].chars().count() as u16);
        screen.rows(0, u16::MAX).zip(0..).find_map(find_cell).unwrap().fgcolor()
    }
}

#[test]
fn shows_and_accepts_row_paths() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    terminal.wait_for_row("#55 +row 4.3 +line_done").wait_for_row("#56 +row 4 +save_order");
    terminal.send_keys(":rewind row 2\r").wait_for_text("Fork 2 starts at #19");
    terminal.send_keys(":break row 3.2\rcs").wait_for_row("row 3.2 of 5 +#38 of 38");
}

#[test]
fn switches_renames_compares_and_deletes_forks_in_picker() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    terminal.send_keys("c").wait_for_text("no fork is added");
    terminal.send_keys("grow 4\rmbefore-d\rK").wait_for_text("⚑ before-d  #47").send_keys("jr");
    terminal.wait_for_text("Fork 2 starts at #47").send_keys(":set region=EU\rc").wait_for_text("SUCCEEDED");
    terminal.send_keys("K").wait_for_row("fork 2 · current +succeeded").wait_for_text("from ⚑ before-d to #");
    terminal.wait_for_text("set region=\"EU\"").send_keys("nby-hand\r").wait_for_text("fork 2 · by-hand · current");
    terminal.send_keys("c").wait_for_text("#56, row 4, save_order: verdict").wait_for_absence("Enter switch");
    terminal
        .send_keys("K")
        .wait_for_text("Enter switch")
        .send_keys("kk\r")
        .wait_for_text("On fork 1.")
        .wait_for_text("HALTED");
    terminal.send_keys("K").wait_for_text("Enter switch").send_keys("d").wait_for_text("fork 1 cannot be deleted");
    terminal.send_keys("jjd").wait_for_text("Delete this permanently?").send_keys("n").wait_for_text("Enter switch");
    terminal.send_keys("dy").wait_for_text("Fork 2 is deleted.").wait_for_absence("by-hand");
}

#[test]
fn offers_latest_stored_run_of_program() {
    let sandbox = Sandbox::from_orders();
    PseudoTerminal::spawn_at_halt(&sandbox).send_keys("q").assert_clean_exit();
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["program.yaml"], &[]);
    terminal.wait_for_text("stored run, halted: guard at #56. `last` (l)").send_keys("l").wait_for_text("#56 of 56");
    sandbox.edit_file("program.yaml", "\"US\")", "\"US\" or region == \"EU \")");
    terminal
        .wait_for_text("differs at #56")
        .send_keys("R")
        .wait_for_text("SUCCEEDED")
        .send_keys("q")
        .assert_clean_exit();
    assert_eq!(sandbox.get_data_directory().list_runs().len(), 1);
}

#[test]
fn moves_between_visits_of_selected_state_at_its_call_site() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    terminal
        .send_keys(&format!("{CTRL_P}type_sku\r"))
        .wait_for_row("❯.*type_sku.*×12")
        .wait_for_text("Enter latest visit");
    terminal.send_keys("\r").wait_for_text("Visit 12 of 12").wait_for_text("#54 of 56");
    terminal.send_keys("[[").wait_for_text("#50 of 56").send_keys("]").wait_for_text("#52 of 56");
    terminal.send_keys("/open_aud\r").wait_for_row("❯.*open_audit.*").send_keys("\r").wait_for_text("Visit 1 of 1.");
    terminal.send_keys(":goto end\r").wait_for_text("#56 of 56").send_keys("/audit_order\r jb");
    terminal.wait_for_row("●.*❯.*○ open_audit +×3").send_keys("\r").wait_for_text("Visit 3 of 3.");
    terminal.send_keys("/done\r\r").wait_for_text("done has not run on this fork; `toggle` (b)");
    terminal.send_keys("/type \"B\"\r").wait_for_text("#20 of 56");
}

#[test]
fn follows_rename_and_recovers_lost_position_with_one_key() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
    terminal.wait_for_text("READY").send_keys("/save_order\rbc").wait_for_text("#13 of 13");
    sandbox.edit_file("program.yaml", "save_order", "store_order");
    terminal.wait_for_text("save_order is now store_order").wait_for_row("●▶.*store_order");
    terminal.send_keys("c").wait_for_text("#27 of 27");
    terminal.send_keys("s").wait_for_text("#28 of 28");
    let program = sandbox.read_file("program.yaml");
    sandbox.write_file("program.yaml", program.replace("[audit_order]", "[order_done]").replace("audit_order:", "#"));
    terminal.wait_for_text("POSITION LOST").wait_for_text("`rewind` (r)").send_keys("r");
    terminal.wait_for_text("Fork 2 starts at #27").wait_for_absence("POSITION LOST");
    sandbox.edit_file("program.yaml", "store_order", "press_order");
    terminal.wait_for_text("store_order is now press_order");
    sandbox.write_file(
        "program.yaml",
        program.replace("store_order", "other_order").replace("anchor: Save", "anchor: Sku"),
    );
    terminal
        .wait_for_text("POSITION LOST")
        .send_keys(":break\r")
        .wait_for_text("inactive: no such state")
        .send_keys("d");
    terminal.wait_for_text("There are no breakpoints.");
}

#[test]
fn gives_example_of_what_edit_allows() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    sandbox.edit_file("program.yaml", "\"US\")", "\"US\" or region == \"EU \")");
    terminal
        .wait_for_text("differs at #56")
        .send_keys("7")
        .wait_for_row("can now also write when region is \"EU␣\" +reach");
    terminal.send_keys("\r").wait_for_text("Review of the edit");
}

#[test]
fn shows_previous_values_and_changed_lines() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    terminal.wait_for_row("row 4 since #47 +was #33").wait_for_row("region +\"EU␣\" was \"US\"");
    terminal
        .send_keys(":set region=EU\r")
        .wait_for_row("user-set since #55 +was #47")
        .wait_for_text("\"EU\" was \"EU␣\"");
    terminal.send_keys("g2\r8").wait_for_row("- Order form +\\+ Audit log").wait_for_text("- gone  + new");
    let colors = ["Order form  ", "Audit log  ", "[Sku]"].map(|text| terminal.get_text_color(text));
    assert!(colors[0] != colors[1] && colors[0] == colors[2], "{colors:?}");
}

#[test]
fn names_row_that_wrote_same_values_in_headline() {
    let sandbox = Sandbox::from_orders();
    let effect = "effects: [{kind: record_written, match: {order: {param: order}}}]";
    sandbox.edit_file("program.yaml", "risk: irreversible", effect);
    sandbox.edit_file("program.yaml", "{order: C,", "{order: A,");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
    terminal.wait_for_text("READY").send_keys("c");
    terminal.wait_for_text("Row 3: save_order was sent, but row 1 wrote the same values at #14");
}

#[test]
fn shows_density_of_writes_on_timeline_strip() {
    let sandbox = Sandbox::from_orders();
    sandbox.edit_file("program.yaml", "risk: irreversible\n          guard: ", "risk: irreversible\n          # ");
    sandbox.edit_file("program.yaml", "[each_line]", "[{guard: region == \"US\", target: each_line}, save_order]");
    let rows: String = (0..200).map(|index| format!("{index},{}\n", if index < 100 { "US" } else { "EU" })).collect();
    sandbox.write_file("orders.csv", format!("order,region\n{rows}"));
    let mut terminal =
        PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &[".", "--worklist", "orders=orders.csv"], &[]);
    terminal.wait_for_text("READY").send_keys("c").wait_for_text("200 writes").wait_for_row("[▁▂]{60}.*[▃▄▅]{10}.*◆");
}

#[test]
fn sizes_panes_by_content() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    terminal
        .resize_window(150, 48)
        .wait_for_text("anchor \"Save\"")
        .wait_for_row("^│ .*│ +not text \"Locked by another user\"|  .*another user\" +[│┃]$");
    terminal
        .resize_window(80, 24)
        .wait_for_row("save_order write( guard)? +×4")
        .wait_for_row("each_line lines +3 rows");
    terminal.send_keys("5").wait_for_row("^│ +.*another user\" +[│┃]$");
    let mut start_screen = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &[], &[]);
    start_screen.wait_for_row("front-desk  [A-Z]").wait_for_text("Recent runs");
}

#[test]
fn guides_newcomer_by_help_advice_and_completion() {
    let sandbox = Sandbox::from_orders();
    let mut terminal = PseudoTerminal::spawn_at_halt(&sandbox);
    terminal.send_keys("?").wait_for_text("Start here").wait_for_row("K  forks ").send_keys("\x1b[F");
    terminal
        .wait_for_text("Terms")
        .send_keys("/breakpoint condition")
        .wait_for_text("/ breakpoint condition")
        .wait_for_row("● ◉ +A breakpoint");
    terminal.wait_for_absence("Terms").send_keys(ESC).wait_for_text("Start here").send_keys("/explain\r");
    terminal.wait_for_text("Tab :set region=EU").send_keys("\t\r").wait_for_text("region is \"EU\" from #55");
    terminal.send_keys(":break sav\tif reg\t=\tU\t\r").wait_for_text("save_order if region == \"US\"");
    terminal.send_keys(":set ord\tB\t\r").wait_for_text("order is \"B\"");
}
