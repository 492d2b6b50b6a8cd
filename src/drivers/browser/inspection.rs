//! Describes the app's frames after a failure.

use super::cdp_client::CdpClient;
use crate::engine::ScreenInspection;

impl CdpClient {
    /// Merges the inspections of the top frame of `tab_id` and of the frames that are not in another tab's process.
    pub fn inspect_screen(&mut self, tab_id: &str) -> ScreenInspection {
        let is_in_other_tab = |session: &str| self.tabs.iter().any(|(id, tab)| id != tab_id && tab.session == session);
        let mut contexts: Vec<_> =
            self.frame_contexts.clone().into_iter().filter(|(_, (session, _))| !is_in_other_tab(session)).collect();
        contexts.sort_by_key(|(frame_id, context)| (frame_id != tab_id, context.1));
        let mut merged = ScreenInspection::default();
        for (frame_id, _) in contexts {
            let Some(inspection) = self.call_probe::<ScreenInspection>(&frame_id, "inspectScreen", &[]) else {
                continue;
            };
            merged.messages.extend(inspection.messages);
            merged.has_sign_in_form |= inspection.has_sign_in_form;
            merged.modal_title = merged.modal_title.or(inspection.modal_title);
        }
        merged
    }
}
