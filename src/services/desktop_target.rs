//! The desktop that a run drives: the `backend` section of the deployment file, overridden by the flags.

use serde::{Deserialize, Serialize};
use url::Url;

use super::settings::{build_unsupported_problem, is_loopback, parse_url_node, parse_web_url};
use super::tls::CertificatePin;
use crate::base::text::{format_suggestion, quote_text};
use crate::base::{Name, Region};
use crate::document::{Node, Problem, Problems};
use crate::program::SurfaceBinding;

const BACKEND_KINDS: [&str; 6] = ["web", "windows", "linux", "rdp", "macos", "citrix"];

/// The flags that choose a backend, as `openadapt-flow replay` names them. They are stored with the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "A desktop", about = None, long_about = None)]
#[serde(default)]
pub struct DesktopFlags {
    /// The kind of app [default: the program's `surface`, or web]
    #[arg(long, value_name = "web|windows|linux|rdp", value_parser = parse_backend_kind)]
    pub backend: Option<String>,
    /// Run a program on another backend than it was recorded on
    #[arg(long)]
    pub allow_surface_override: bool,
    /// The address of OpenAdapt's agent on a Windows desktop
    #[arg(long, value_name = "URL", value_parser = parse_web_url)]
    pub agent_url: Option<Url>,
    /// The AT-SPI name of a Linux application
    #[arg(long, value_name = "NAME")]
    pub linux_app: Option<String>,
    /// The whole title of its window
    #[arg(long, value_name = "TITLE")]
    pub linux_window_title: Option<String>,
    /// Let steps use the real pointer and keyboard in that window
    #[arg(long)]
    pub linux_allow_physical_input: bool,
    /// The host name or address of a remote desktop
    #[arg(long, value_name = "HOST")]
    pub rdp_host: Option<String>,
    /// Text that must be on the remote screen before each input
    #[arg(long, value_name = "TEXT")]
    pub rdp_readiness_text: Option<String>,
    /// These three are accepted only to be refused by name.
    #[arg(long, hide = true)]
    pub rdp_window: Option<String>,
    #[arg(long, hide = true)]
    pub rdp_window_title: Option<String>,
    #[arg(long, hide = true, alias = "macos-window-title", overrides_with = "macos_app")]
    pub macos_app: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DesktopKind {
    Windows,
    Linux,
    Rdp,
}

#[derive(Debug, Clone, PartialEq)]
pub enum DesktopTarget {
    Windows(AgentTarget),
    Linux(LinuxTarget),
    Rdp(RdpTarget),
}

#[derive(Debug, Clone, PartialEq)]
pub struct AgentTarget {
    pub url: Url,
    pub token: Option<String>,
    pub pin: Option<CertificatePin>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LinuxTarget {
    pub app_name: String,
    pub window_title: String,
    pub allows_physical_input: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RdpTarget {
    /// The host and the port, under the scheme `rdp`.
    pub address: Url,
    pub username: String,
    pub password: String,
    pub domain: Option<String>,
    /// The texts that must be on screen before each input, each with the lowest similarity that counts.
    pub markers: Vec<(Name, f64)>,
    pub frame_contract: Option<FrameContract>,
}

/// The regions of a remote screen, such as a clock, that may change between a check and its input.
#[derive(Debug, Clone, PartialEq)]
pub struct FrameContract {
    pub frame_size: [u32; 2],
    pub volatile_regions: Vec<Region>,
}

fn parse_backend_kind(text: &str) -> Result<String, String> {
    match text.trim().to_lowercase() {
        kind if ["remote-display", "remote_display"].contains(&&*kind) => Ok("rdp".to_owned()),
        kind if BACKEND_KINDS.contains(&&*kind) => Ok(kind),
        kind => Err(format_suggestion(&kind, BACKEND_KINDS)),
    }
}

impl DesktopFlags {
    /// Returns these flags, with those of `previous` as defaults.
    pub fn merge_with_previous(self, previous: Self) -> Self {
        Self {
            backend: self.backend.or(previous.backend),
            allow_surface_override: self.allow_surface_override || previous.allow_surface_override,
            agent_url: self.agent_url.or(previous.agent_url),
            linux_app: self.linux_app.or(previous.linux_app),
            linux_window_title: self.linux_window_title.or(previous.linux_window_title),
            linux_allow_physical_input: self.linux_allow_physical_input || previous.linux_allow_physical_input,
            rdp_host: self.rdp_host.or(previous.rdp_host),
            rdp_readiness_text: self.rdp_readiness_text.or(previous.rdp_readiness_text),
            ..self
        }
    }
}

impl DesktopKind {
    pub const ALL: [Self; 3] = [Self::Windows, Self::Linux, Self::Rdp];

    pub fn get_name(self) -> &'static str {
        ["windows", "linux", "rdp"][self as usize]
    }
}

/// The sources of a desktop's settings, in order of precedence.
pub struct DesktopSettings<'a> {
    pub flags: &'a DesktopFlags,
    pub section: &'a Node<'a>,
    pub binding: &'a SurfaceBinding,
    /// True under a production profile, which also demands the markers of the application and its environment.
    pub is_governed: bool,
}

impl DesktopSettings<'_> {
    fn find_text(&self, flag: &Option<String>, key: &str) -> Option<String> {
        let text = flag.as_deref().or(self.section[key].as_text()).map(str::trim);
        text.filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn build_problem(&self, key: &str, message: impl Into<String>, hint: impl Into<String>) -> Problem {
        let offset = self.section[key].as_option().unwrap_or(self.section).offset;
        Problem::new_error("deployment", offset, message.into()).with_hint(hint.into())
    }

    fn build_missing_problem(&self, key: &str) -> Problem {
        let flag = key.replace('_', "-");
        let hint = format!("give it with --{flag}, or as backend.{key} in the deployment file");
        self.build_problem(key, format!("the desktop's `{key}` is not set"), hint)
    }

    fn require_text(&self, flag: &Option<String>, key: &str) -> Result<String, Problem> {
        self.find_text(flag, key).ok_or_else(|| self.build_missing_problem(key))
    }

    /// Returns `None` for the web backend, and after a problem.
    pub fn parse_target(&self, problems: &mut Problems) -> Option<DesktopTarget> {
        let kind = self.find_text(&self.flags.backend, "kind");
        let kind = kind.as_deref().or(self.binding.get_default_kind().map(|kind| &**kind)).unwrap_or("web");
        let refuse_backend = |name: String| {
            let hint = "run it with OpenAdapt, and open the run's directory";
            Err(build_unsupported_problem(&self.section["kind"], name, hint))
        };
        let target = match parse_backend_kind(kind).as_deref() {
            Ok("web") => return None,
            Ok("windows") => self.parse_agent(problems).map(DesktopTarget::Windows),
            Ok("linux") => self.parse_linux_window().map(DesktopTarget::Linux),
            Ok("rdp")
                if self.find_text(&self.flags.rdp_host, "rdp_host").is_none()
                    && self.find_text(&self.flags.rdp_window, "rdp_window").is_some() =>
            {
                refuse_backend("`rdp_window`, the window of a local client".to_owned())
            }
            Ok("rdp") => self.parse_remote_desktop().map(DesktopTarget::Rdp),
            Ok(kind) => refuse_backend(format!("the backend {}", quote_text(kind))),
            Err(hint) => Err(self.build_problem("kind", format!("{} is not a backend", quote_text(kind)), hint)),
        };
        target.map_err(|problem| problems.add_problem(problem)).ok()
    }

    fn parse_agent(&self, problems: &mut Problems) -> Result<AgentTarget, Problem> {
        let url = self.flags.agent_url.clone().or_else(|| parse_url_node(&self.section["agent_url"], problems));
        let url = url.ok_or_else(|| self.build_missing_problem("agent_url"))?;
        let parse_pin = |text: String| {
            let hint = "give the SHA-256 of the certificate's DER bytes, as 64 hexadecimal digits";
            CertificatePin::from_hex(&text)
                .ok_or_else(|| self.build_problem("agent_tls_pin", "`agent_tls_pin` is not a hash", hint))
        };
        let pin = self.find_text(&None, "agent_tls_pin").map(parse_pin).transpose()?;
        if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url) && pin.is_none()) {
            let message = "an agent that is on another machine, or has a pinned certificate, needs an https address";
            return Err(self.build_problem("agent_url", message, "start the agent with a certificate"));
        }
        Ok(AgentTarget { url, token: self.find_text(&None, "agent_token"), pin })
    }

    fn parse_linux_window(&self) -> Result<LinuxTarget, Problem> {
        Ok(LinuxTarget {
            app_name: self.require_text(&self.flags.linux_app, "linux_app")?,
            window_title: self.require_text(&self.flags.linux_window_title, "linux_window_title")?,
            allows_physical_input: self.flags.linux_allow_physical_input
                || self.section["linux_allow_physical_input"].is_true(),
        })
    }

    fn parse_remote_desktop(&self) -> Result<RdpTarget, Problem> {
        let host = self.require_text(&self.flags.rdp_host, "rdp_host")?;
        let host = host.parse::<std::net::Ipv6Addr>().map_or(host, |address| format!("[{address}]"));
        let port = self.section["rdp_port"].as_int().unwrap_or(3389);
        let address = url::Host::parse(&host).and_then(|host| Url::parse(&format!("rdp://{host}:{port}")));
        let address = address.map_err(|cause| {
            let hint = "give the host alone, and the port as backend.rdp_port";
            self.build_problem(
                "rdp_host",
                format!("{} with the port {port} is no address: {cause}", quote_text(&host)),
                hint,
            )
        })?;
        let readiness_text = self.find_text(&self.flags.rdp_readiness_text, "rdp_readiness_text").map(Name::from);
        let readiness_text = readiness_text.or(self.binding.readiness_text.clone());
        let min_similarity = self.section["rdp_readiness_min_ratio"].as_number().unwrap_or(0.85);
        let governed_keys = ["rdp_application_marker", "rdp_application_version_marker", "rdp_environment_marker"];
        let marker_keys = governed_keys.into_iter().filter(|_| self.is_governed).chain(["rdp_session_marker"]);
        let markers = marker_keys.filter_map(|key| Some((self.find_text(&None, key)?.into(), 1.0)));
        Ok(RdpTarget {
            address,
            username: self.section["rdp_username"].as_str().to_owned(),
            password: self.section["rdp_password"].as_str().to_owned(),
            domain: self.find_text(&None, "rdp_domain"),
            markers: readiness_text.map(|text| (text, min_similarity)).into_iter().chain(markers).collect(),
            frame_contract: self.section["remote_frame_contract"].as_option().map(parse_frame_contract).transpose()?,
        })
    }
}

fn parse_frame_contract(node: &Node) -> Result<FrameContract, Problem> {
    let frame_size = ["frame_width", "frame_height"].map(|key| node[key].as_int().unwrap_or(0) as u32);
    let frame = Region::from([0, 0, frame_size[0].into(), frame_size[1].into()]);
    let parse_regions = |key: &str, excluded: &[Region]| -> Result<Vec<Region>, Problem> {
        let parse_item = |item: &Node| {
            let region = crate::program::parse_region(item);
            let message = if region.find_intersection(frame) != Some(region) {
                format!("the region {region} is not inside the frame")
            } else if excluded.iter().any(|other| other.find_intersection(region).is_some()) {
                format!("the volatile region {region} overlaps a protected one")
            } else {
                return Ok(region);
            };
            Err(Problem::new_error("deployment", item.offset, message).with_hint("a region is [x, y, width, height]"))
        };
        node[key].get_items().iter().map(parse_item).collect()
    };
    let protected_regions = parse_regions("protected_regions", &[])?;
    Ok(FrameContract { frame_size, volatile_regions: parse_regions("volatile_regions", &protected_regions)? })
}

impl DesktopTarget {
    pub fn get_display_name(&self) -> &str {
        match self {
            Self::Windows(AgentTarget { url, .. }) | Self::Rdp(RdpTarget { address: url, .. }) => url.authority(),
            Self::Linux(window) => &window.app_name,
        }
    }

    pub fn get_kind(&self) -> DesktopKind {
        match self {
            Self::Windows(_) => DesktopKind::Windows,
            Self::Linux(_) => DesktopKind::Linux,
            Self::Rdp(_) => DesktopKind::Rdp,
        }
    }
}
