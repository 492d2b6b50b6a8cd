//! Screen capture and input for live apps. A driver measures and acts; it knows nothing of verdicts or runs.

pub mod browser;
mod capabilities;
mod desktop;
mod driver;
pub mod fake;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::base::Result;

pub use capabilities::{
    DialogRecord, ElementTree, EqualRow, HitTestResult, Navigator, RequestLog, RequestMonitor, RowDescription,
    WindowInfo, WindowManager,
};
pub use driver::{
    CaptureOptions, CaptureStatus, CapturedFrame, DeviceInput, Driver, DriverFactory, DriverOptions, DriverStatus,
    InputConditions, MouseButton,
};

/// Returns the reader of a `ui_readback` store's pages. It starts nothing until it is used.
pub fn build_page_reader() -> Box<dyn crate::services::RecordPageReader> {
    Box::<browser::BrowserPageReader>::default()
}

/// Connects to the desktop that the options name, or else to a browser.
pub struct DefaultDriverFactory;

impl DriverFactory for DefaultDriverFactory {
    fn check_available(&self, options: &DriverOptions) -> Result<()> {
        if options.desktop.is_some() { Ok(()) } else { browser::BrowserFactory.check_available(options) }
    }

    fn connect_driver(&self, options: &DriverOptions, interrupt: Arc<AtomicBool>) -> Result<Box<dyn Driver>> {
        match &options.desktop {
            Some(target) => desktop::connect_desktop(target, options, interrupt),
            None => browser::BrowserFactory.connect_driver(options, interrupt),
        }
    }
}
