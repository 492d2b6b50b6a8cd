//! Measures the local recovery model on the screens in `tests/data/recovery`, whose README gives their notation.

use std::sync::Arc;

use flowstep::base::{FileSource, Name, Region, compute_distance};
use flowstep::engine::{
    Control, ControlEvidence, FrameReaderHandle, RecoveryModel, Screen, ScreenSource, ScreenText, UiSnapshot,
};
use flowstep::program::{Anchor, Landmark, Locator};
use flowstep::run::DataDirectory;
use flowstep::services::recovery::RecoveryOptions;
use flowstep::vision::{CachedFrameReader, ColorImage, VisionCache, crop_image};
use image::Rgb;

use crate::support::{Sandbox, get_project_path};

const PAGE_COLOUR: [u8; 3] = [250; 3];

/// A text or a control of a screen.
struct ScreenItem {
    text: Name,
    text_region: Region,
    control: Option<Control>,
    colour: [u8; 3],
    is_target: bool,
}

/// Lays out `screen` in rows from the top left.
fn parse_screen(screen: &str) -> Vec<ScreenItem> {
    let mut items = Vec::new();
    for (row, y) in screen.split(" / ").zip((40..).step_by(48)) {
        let mut x = 100;
        for item in row.split('|') {
            let text = item.trim_matches(|character| "@[]<>{}*!".contains(character));
            let width = 8 * text.len() as i64;
            let (role, padding, colour) = match item.trim_start_matches('@').as_bytes() {
                [b'[', b'*', ..] => (Some("button"), 16, [30, 90, 200]),
                [b'[', b'!', ..] => (Some("button"), 16, [200, 40, 40]),
                [b'[', ..] => (Some("button"), 16, [210; 3]),
                [b'<', ..] => (Some("link"), 0, PAGE_COLOUR),
                [b'{', ..] => (Some("textbox"), 0, [255; 3]),
                _ => (None, 0, PAGE_COLOUR),
            };
            let region = if role == Some("textbox") { [x + 180, y, 240, 32] } else { [x, y, width + 2 * padding, 32] };
            let build_control = |role: &str| Control {
                label: text.into(),
                role: Some(role.into()),
                is_field: role == "textbox",
                region: region.into(),
                ..Control::default()
            };
            let (text_region, control) = ([x + padding, y + 8, width, 16].into(), role.map(build_control));
            items.push(ScreenItem {
                text: text.into(),
                text_region,
                control,
                colour,
                is_target: item.starts_with('@'),
            });
            x += region[2] + 12;
        }
    }
    items
}

fn render_screen(items: &[ScreenItem]) -> ColorImage {
    let mut frame = ColorImage::from_pixel(800, 400, Rgb(PAGE_COLOUR));
    for (item, Control { region, .. }) in items.iter().filter_map(|item| Some((item, item.control.as_ref()?))) {
        let fill = ColorImage::from_pixel(region.width as u32, region.height as u32, Rgb(item.colour));
        image::imageops::replace(&mut frame, &fill, region.x, region.y);
    }
    frame
}

/// Records the target as OpenAdapt's compiler does: a 160×64 template, and the two nearest texts outside it.
fn record_anchor(sandbox: &Sandbox, items: &[ScreenItem]) -> Anchor {
    let target = items.iter().find(|item| item.is_target).unwrap().control.as_ref().unwrap();
    let point @ [x, y] = target.region.get_centre();
    let (template, region) = crop_image(&render_screen(items), [x - 80, y - 32, 160, 64].into()).unwrap();
    template.save(sandbox.get_path("template.png")).unwrap();
    let mut texts: Vec<_> = items.iter().filter(|item| item.text_region.find_intersection(region).is_none()).collect();
    texts.sort_by_key(|item| compute_distance(item.text_region.get_centre(), point) as i64);
    let build_landmark = |item: &&ScreenItem| {
        let [text_x, text_y] = item.text_region.get_centre();
        Landmark { text: item.text.clone(), is_exact: false, offset: [x - text_x, y - text_y], is_measured: true }
    };
    Anchor {
        names: vec![target.label.clone()],
        text: Some(target.label.clone()),
        template: "template.png".into(),
        region,
        point,
        landmarks: texts.iter().take(2).map(build_landmark).collect(),
        locator: Some(Box::new(Locator { role: target.role.clone(), ..Locator::default() })),
        ..Anchor::default()
    }
}

fn build_screen(sandbox: &Sandbox, items: &[ScreenItem]) -> Screen {
    render_screen(items).save(sandbox.get_path("frame.png")).unwrap();
    let files = FileSource::from_directory(&sandbox.get_path(""));
    let reader =
        CachedFrameReader::new(&VisionCache::new(&sandbox.get_path("home")), &files, "frame.png", Some(&files));
    let (lines, line_regions) = items.iter().map(|item| (item.text.clone(), item.text_region)).unzip();
    Screen {
        source: ScreenSource::Live(Arc::new(UiSnapshot { line_regions, ..UiSnapshot::default() })),
        text: Some(Arc::new(ScreenText::new(lines))),
        frame_reader: FrameReaderHandle(Some(Arc::new(reader))),
        ..Screen::default()
    }
}

/// Returns the numbers of right and of wrong choices, and prints each case that has another result than its answer.
fn count_choices(model: &dyn RecoveryModel, file_name: &str) -> [u32; 2] {
    let (sandbox, mut counts) = (Sandbox::new(), [0; 2]);
    for line in std::fs::read_to_string(get_project_path("tests/data/recovery").join(file_name)).unwrap().lines() {
        let [recorded, current] = <[_; 2]>::from(line.split_once('\t').unwrap()).map(parse_screen);
        let anchor = record_anchor(&sandbox, &recorded);
        let needs_field = anchor.locator.as_ref().unwrap().role.as_deref() == Some("textbox");
        let (controls, are_targets): (Vec<_>, Vec<_>) = current
            .iter()
            .filter_map(|item| Some((item.control.clone()?, item.is_target)))
            .filter(|(control, _)| !needs_field || control.role.as_deref() == Some("textbox"))
            .unzip();
        let labels: Vec<_> = controls.iter().map(|control| control.label.clone()).collect();
        let evidence = ControlEvidence::compare_controls(&anchor, &controls, &build_screen(&sandbox, &current));
        let result = model.choose_label(&format!("click '{}'", anchor.get_label()), &labels, &evidence);
        let choice = result.choice.ok();
        if choice != are_targets.iter().position(|is_target| *is_target) {
            println!("{choice:?} of {:.2?}: {line}", result.scores);
        }
        choice.into_iter().for_each(|index| counts[usize::from(!are_targets[index])] += 1);
    }
    println!("{file_name}: {} right, {} wrong", counts[0], counts[1]);
    counts
}

fn load_model() -> Arc<dyn RecoveryModel> {
    let models_directory = DataDirectory::from_environment().unwrap().resolve_path("models");
    RecoveryOptions { endpoint: None, budget: 1 }.build_model(&models_directory).unwrap()
}

#[test]
#[ignore = "needs the recovery model"]
fn makes_no_wrong_choice_on_tuning_screens() {
    let [right_count, wrong_count] = count_choices(&*load_model(), "tuning.tsv");
    assert!(right_count >= 64 && wrong_count == 0);
}

#[test]
#[ignore = "needs the recovery model"]
fn recovers_targets_on_held_out_screens() {
    let [right_count, wrong_count] = count_choices(&*load_model(), "held_out.tsv");
    assert!(right_count >= 18 && wrong_count == 0);
}
