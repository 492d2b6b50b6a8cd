//! The script that runs in every frame.

/// The script that defines `flowstep` in a frame's isolated world. Its files share one function's scope.
pub const PROBE_SOURCE: &str = concat!(
    "(() => {",
    include_str!("probe/dom.js"),
    include_str!("probe/aria.js"),
    include_str!("probe/css.js"),
    include_str!("probe/selectors.js"),
    include_str!("probe/targets.js"),
    include_str!("probe/guards.js"),
    include_str!("probe/rows.js"),
    include_str!("probe/submit.js"),
    include_str!("probe/inspection.js"),
    include_str!("probe.js"),
    "})()"
);
