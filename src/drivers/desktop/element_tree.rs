//! Implements `ElementTree` on a desktop's accessibility interface. A desktop cannot withhold an event from an element,
//! so each connection checks the element, the window and the focus as it sends an input.

use super::connection::Accessibility;
use super::driver::DesktopDriver;
use crate::base::Point;
use crate::drivers::{ElementTree, HitTestResult, RowDescription};
use crate::engine::{
    Control, Delivery, Element, ElementLookup, ElementSummary, FocusedField, InputRefusal, ScreenInspection,
    SubmitProperties, TargetCandidate,
};
use crate::program::Locator;

impl DesktopDriver {
    fn query_accessibility<T: Default>(&mut self, query: impl FnOnce(&mut dyn Accessibility) -> T) -> T {
        self.connection.get_accessibility().map(query).unwrap_or_default()
    }
}

impl ElementTree for DesktopDriver {
    fn select_elements(&mut self, _: &Locator) -> Option<Vec<Element>> {
        None
    }

    fn locate_element(&mut self, locator: &Locator) -> ElementLookup {
        let is_usable = locator.automation_id.is_some() || locator.role.is_some() && locator.name.is_some();
        let lookup = self.query_accessibility(|accessibility| is_usable.then(|| accessibility.locate_element(locator)));
        self.located_element = match lookup {
            Some(ElementLookup::Unique { region, obstruction: None }) => Some((locator.clone(), region)),
            _ => None,
        };
        lookup.unwrap_or(ElementLookup::Missing)
    }

    /// The pointer does not move, since a click on the element is native.
    fn hover_element(&mut self, locator: &Locator, _: Point) -> ElementLookup {
        match &self.located_element {
            Some((located, region)) if located == locator => {
                ElementLookup::Unique { region: *region, obstruction: None }
            }
            _ => self.locate_element(locator),
        }
    }

    fn guard_click(&mut self) {}

    fn take_click_interceptor(&mut self) -> Option<ElementSummary> {
        None
    }

    fn describe_candidate(&mut self, _: Point) -> Option<TargetCandidate> {
        None
    }

    fn hit_test_point(&mut self, point: Point) -> HitTestResult {
        self.query_accessibility(|accessibility| accessibility.hit_test_point(point))
    }

    fn describe_row(&mut self, point: Point) -> RowDescription {
        self.query_accessibility(|accessibility| accessibility.describe_row(point))
    }

    fn describe_submit_control(&mut self, _: Point) -> Option<SubmitProperties> {
        None
    }

    fn list_controls(&mut self) -> Vec<Control> {
        self.query_accessibility(|accessibility| accessibility.list_controls())
    }

    fn inspect_screen(&mut self) -> ScreenInspection {
        let modal_title = self.query_accessibility(|accessibility| accessibility.find_dialog_title());
        ScreenInspection { modal_title, ..ScreenInspection::default() }
    }

    fn get_focused_field(&mut self) -> Option<FocusedField> {
        self.query_accessibility(|accessibility| accessibility.get_focused_field())
    }

    fn guard_typing(&mut self) -> Option<FocusedField> {
        None
    }

    fn find_unfocused_field(&mut self, _: Point) -> Option<FocusedField> {
        None
    }

    fn select_option(&mut self, _: usize) -> Delivery {
        InputRefusal::NoNativeAction.into()
    }
}
