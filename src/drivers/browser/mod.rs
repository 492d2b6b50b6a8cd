//! Drives Chromium through the Chrome DevTools Protocol (CDP).

mod capture;
mod cdp_client;
mod cdp_transport;
mod chromium;
mod cookies;
mod driver;
mod event_log;
mod frames;
mod input;
mod inspection;
mod keyboard;
mod launch;
mod lookup;
mod probe;
mod probe_source;
mod record_page;

pub use driver::BrowserFactory;
pub use launch::find_browser_executable;
pub use record_page::BrowserPageReader;
