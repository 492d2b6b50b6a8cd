//! The Network pane: the requests, errors and dialogs of a live app during one moment.

use crate::analysis::{MomentContext, format_event_line};
use crate::base::{Line, TextRole};

pub(super) fn build_network_pane(context: &MomentContext) -> Vec<Line> {
    let moment = context.get_moment();
    let page_url = moment.screens.iter().find_map(|screen| screen.url.as_deref());
    let lines: Vec<_> = moment.iter_app_events().map(|event| format_event_line(event, page_url)).collect();
    if !lines.is_empty() {
        return lines;
    }
    let note = match context.setup.options.backend.get_live_options().is_some_and(|live| live.desktop_kind.is_none()) {
        true => "The app made no request in this moment, and logged no error.",
        false => "Requests and console errors are recorded on live web apps.",
    };
    vec![Line::new(TextRole::Muted, note)]
}
