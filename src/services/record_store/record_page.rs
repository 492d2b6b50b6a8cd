//! The `ui_readback` store: the app's own record page, read in a second browser that signs in separately.

use jiff::fmt::strtime;
use serde::{Deserialize, Serialize};
use url::Url;

use super::options::{StoreParams, build_missing_setting_problem, build_setting_problem};
use super::options::{find_param_value, read_env_variable};
use crate::base::text::quote_text;
use crate::base::{Name, to_duration};
use crate::document::{Node, Problem};
use crate::program::{Expression, encode_url_component};
use crate::services::settings::{build_unsupported_problem, parse_web_url};

/// The name under which the record's identifier is bound. It is not a valid placeholder.
const IDENTITY_PARAM: &str = "identity.value";

/// Reads record pages in a browser.
pub trait RecordPageReader: Send {
    /// Loads `url` afresh, signed in, and sends no request that could write. The error is the reason for a failure.
    fn read_page(&mut self, page: &RecordPage, url: &Url) -> Result<PageContent, String>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct RecordPage {
    url_template: String,
    /// The URL with its placeholders unfilled.
    pub base_url: Url,
    pub sign_in: SignInForm,
    pub layout: PageLayout,
    /// The field under which each record gets the page's identifier.
    identity_field: Option<Name>,
    /// The path prefixes to which the page may post in order to read.
    pub read_post_paths: Vec<Name>,
    truncation_markers: Vec<Name>,
    pub timeout: std::time::Duration,
    pub is_headed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SignInForm {
    pub url: Url,
    /// The selector of each field, and the environment variable that has its value.
    fields: [(Name, Name); 2],
    pub submit_selector: Name,
    pub signed_in_selector: Name,
}

/// The CSS selectors of a record page.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PageLayout {
    ready: Name,
    not_found: Option<Name>,
    empty: Option<Name>,
    row: Name,
    identity: FieldLocation,
    fields: Vec<(Name, FieldLocation)>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct FieldLocation {
    /// Empty for the row itself.
    selector: Name,
    attribute: Option<Name>,
    date_format: Option<Name>,
    ignores_case: bool,
}

/// What a loaded record page shows.
#[derive(Debug, Deserialize)]
pub struct PageContent {
    is_not_found: bool,
    has_empty_marker: bool,
    identity: Option<String>,
    /// The text of each field of each row. `None` if the row has no element for it.
    rows: Vec<Vec<Option<String>>>,
}

/// A displayed value in its normal form.
pub(super) struct PageValue {
    pub field: Name,
    pub text: String,
    /// True if it is shortened, or is not in its field's date format.
    pub is_partial: bool,
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn parse_date(text: &str, format: &str) -> Option<String> {
    Some(strtime::parse(format, text).and_then(|time| time.to_date()).ok()?.to_string())
}

impl FieldLocation {
    fn from_node(node: &Node) -> Self {
        let get_text = |key| node[key].to_name().filter(|text| !text.is_empty());
        Self {
            selector: node["selector"].as_str().into(),
            attribute: get_text("attribute"),
            date_format: get_text("date_format"),
            ignores_case: node["casefold"].is_true(),
        }
    }

    /// Returns the normal form of a displayed `text`, or `None` if it is not in the date format.
    fn normalize_displayed(&self, text: &str) -> Option<String> {
        let text = collapse_whitespace(text);
        match &self.date_format {
            Some(format) => parse_date(&text, format),
            None => Some(if self.ignores_case { caseless::default_case_fold_str(&text) } else { text }),
        }
    }

    /// Returns the normal form of an expected `text`, in which a date may also be in ISO format.
    pub(super) fn normalize_expected(&self, text: &str) -> String {
        let iso_date = self.date_format.as_ref().and_then(|_| parse_date(text.trim(), "%Y-%m-%d"));
        iso_date.or_else(|| self.normalize_displayed(text)).unwrap_or_else(|| collapse_whitespace(text))
    }
}

impl SignInForm {
    /// Returns the selector and the value of the user name's field, and then of the password's.
    pub fn read_credentials(&self) -> Result<Vec<(&str, String)>, String> {
        self.fields.iter().map(|(selector, variable)| Ok((&**selector, read_env_variable(variable)?))).collect()
    }
}

fn check_settings(page: &Node) -> Result<(), Problem> {
    let identity = &page["identity"];
    if page["reference"].is_present() {
        let hint = "name the record by a parameter, in `url_params` and `identity.value`";
        return Err(build_unsupported_problem(&page["reference"], "`ui_readback.reference`".to_owned(), hint));
    }
    if page["browser"].as_str() != "chromium" {
        let feature = format!("the browser {}", quote_text(page["browser"].as_str()));
        return Err(build_unsupported_problem(&page["browser"], feature, "use chromium"));
    }
    let rules = [
        (page["fields"].iter_entries().len() == 0, "`fields` must name at least one field"),
        (!identity["value"].is_present(), "`identity` needs a `value`"),
        (identity["reader"]["selector"].as_str().trim().is_empty(), "`identity.reader` needs a `selector`"),
        (page["fields"][identity["field"].as_str()].is_present(), "`identity.field` must not be one of `fields`"),
        (page["navigation_timeout_s"].as_number() <= Some(0.0), "`navigation_timeout_s` must be positive"),
        (
            page["read_post_paths"].get_items().iter().any(|path| !path.as_str().starts_with('/')),
            "each of `read_post_paths` must start with a slash",
        ),
    ];
    rules.iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, rule)| Err(build_setting_problem(page, *rule)))
}

impl RecordPage {
    /// Returns the page of `effects`, and the expressions of its URL's placeholders and of its identifier.
    pub(super) fn from_node(effects: &Node) -> Result<(Self, Vec<(Name, Expression)>), Problem> {
        let page = effects["ui_readback"].as_option();
        let page = page.ok_or_else(|| build_missing_setting_problem(effects, "the section ui_readback"))?;
        check_settings(page)?;
        let parse_url = |node: &Node| parse_web_url(node.as_str()).map_err(|cause| build_setting_problem(node, cause));
        let get_text = |node: &Node| Name::from(node.as_str());
        let list_texts = |node: &Node| node.get_items().iter().map(get_text).collect();
        let form = &page["sign_in"];
        let parse_credential =
            |name| (get_text(&form[&*format!("{name}_selector")]), get_text(&form[&*format!("{name}_env")]));
        let record_page = Self {
            url_template: page["record_url"].as_str().to_owned(),
            base_url: parse_url(&page["record_url"])?,
            sign_in: SignInForm {
                url: parse_url(&form["url"])?,
                fields: ["username", "password"].map(parse_credential),
                submit_selector: get_text(&form["submit_selector"]),
                signed_in_selector: get_text(&form["signed_in_selector"]),
            },
            layout: PageLayout {
                ready: get_text(&page["ready_selector"]),
                not_found: page["not_found_selector"].to_name(),
                empty: page["empty_selector"].to_name(),
                row: get_text(&page["row_selector"]),
                identity: FieldLocation::from_node(&page["identity"]["reader"]),
                fields: (page["fields"].iter_entries())
                    .map(|(name, node)| (name.into(), FieldLocation::from_node(node)))
                    .collect(),
            },
            identity_field: page["identity"]["field"].to_name(),
            read_post_paths: list_texts(&page["read_post_paths"]),
            truncation_markers: (page["truncation_markers"].as_option())
                .map_or_else(|| vec!["…".into(), "...".into()], list_texts),
            timeout: to_duration(page["navigation_timeout_s"].as_number().unwrap_or(0.0)),
            is_headed: !page["headless"].is_true(),
        };
        let values = page["url_params"].iter_entries().chain([(IDENTITY_PARAM, &page["identity"]["value"])]);
        Ok((record_page, values.map(|(name, node)| (name.into(), Expression::from_node(node))).collect()))
    }

    pub(super) fn find_field(&self, field: &str) -> Option<&FieldLocation> {
        self.layout.fields.iter().find(|(name, _)| **name == *field).map(|(_, location)| location)
    }

    pub(super) fn build_url(&self, params: &StoreParams) -> Result<Url, String> {
        let fill_placeholder = |url: String, (name, value): &(Name, String)| {
            url.replace(&format!("{{{name}}}"), &encode_url_component(value))
        };
        let filled = params.iter().fold(self.url_template.clone(), fill_placeholder);
        let url = Url::parse(&filled).ok().filter(|url| url.origin() == self.base_url.origin());
        url.filter(|_| !filled.contains(['{', '}']))
            .ok_or_else(|| "url_params must fill each placeholder of record_url, and not change its origin".to_owned())
    }

    /// Returns the values of each row of `content`. Fails unless it is the requested record's, in the declared layout.
    pub(super) fn parse_rows(&self, content: PageContent, params: &StoreParams) -> Result<Vec<Vec<PageValue>>, String> {
        if content.is_not_found {
            return Ok(Vec::new());
        }
        let layout = &self.layout;
        let identifier = find_param_value(params, IDENTITY_PARAM).unwrap_or_default();
        match content.identity.and_then(|text| layout.identity.normalize_displayed(&text)) {
            None => return Err("the record page shows no readable identifier".to_owned()),
            Some(displayed) if displayed != layout.identity.normalize_expected(identifier) => {
                return Err("the record page shows the identifier of another record".to_owned());
            }
            Some(_) if content.rows.is_empty() && layout.empty.is_some() && !content.has_empty_marker => {
                return Err("the record page has neither rows nor the element of empty_selector".to_owned());
            }
            Some(_) => {}
        }
        let parse_value = |((field, location), text): (&(Name, FieldLocation), Option<String>)| {
            let text = text.ok_or_else(|| format!("a row of the record page has no element for the field {field}"))?;
            let is_shortened =
                self.truncation_markers.iter().any(|marker| !marker.is_empty() && text.trim_end().ends_with(&**marker));
            let normal_form = location.normalize_displayed(&text);
            let is_partial = is_shortened || normal_form.is_none();
            Ok(PageValue { field: field.clone(), text: normal_form.unwrap_or(text), is_partial })
        };
        let parse_row = |row: Vec<_>| {
            let identity = self.identity_field.clone();
            let identity =
                identity.map(|field| Ok(PageValue { field, text: identifier.to_owned(), is_partial: false }));
            layout.fields.iter().zip(row).map(parse_value).chain(identity).collect()
        };
        content.rows.into_iter().map(parse_row).collect()
    }
}
