//! Clients of external services: HTTP, the API tier, record stores and recovery models. They do not depend on screens
//! or runs.

mod api_client;
mod desktop_target;
pub mod http;
mod proxy;
mod python_json;
mod record_store;
pub mod recovery;
mod settings;
pub mod tls;
mod web_form;

pub use api_client::ApiClient;
pub use desktop_target::{
    AgentTarget, DesktopFlags, DesktopKind, DesktopSettings, DesktopTarget, FrameContract, LinuxTarget, RdpTarget,
};
pub use record_store::{
    EffectVerifier, PageContent, RecordListing, RecordPage, RecordPageReader, RecordStore, StoreAddress,
    StoreOverrides, StoreReader,
};
pub use settings::{build_unsupported_problem, is_loopback, parse_url_node, parse_web_url};
pub use web_form::{BrowserSession, PreparedForm, WebFormClient};
