//! Runs a `web_form` binding: reads the form's page, checks that the form is as recorded, and posts it.

mod markup;
mod validation;

use serde_json::Value;
use ureq::http::{Response, header};
use url::Url;

use self::markup::{FormControl, FormMarkup, find_form};
use self::validation::{find_violated_attribute, find_violated_rule};
use super::http::{HttpRequest, HttpSession, RedirectPolicy, join_url};
use crate::base::Name;
use crate::base::text::{format_list, quote_text};
use crate::engine::ApiResponse;
use crate::program::{
    ApiBinding, FormPrecheck, FormValue, ParamLookup, PythonRegex, WebForm, fill_url, get_param_value,
};

const TIMEOUT_SECONDS: f64 = 30.0;
const SUBMIT_LISTENER_PATTERN: &str = r#"(addEventListener|\.on)\(\s*['"]submit['"]|\.submit\(\s*function"#;
const CLIENT_RULES_PATTERN: &str = r"var constraints = (\{.*?\});";

/// The session of a browser, in which requests are sent without it.
pub trait BrowserSession {
    /// Returns the headers that identify the session to `url`, such as its cookies.
    fn list_session_headers(&mut self, url: &Url) -> Vec<(String, String)>;
    /// Applies a `Set-Cookie` header of the response from `url`.
    fn store_cookie(&mut self, url: &Url, set_cookie: &str);
}

pub struct WebFormClient<'a> {
    pub session: &'a mut dyn BrowserSession,
    /// The origin of the page that the browser shows.
    pub origin: Url,
}

/// A request that is ready to be posted. It has session values, so it is never stored.
pub struct PreparedForm {
    request: HttpRequest,
    expected_statuses: Vec<i64>,
    success_pattern: Option<Name>,
}

fn contains_pattern(pattern: &str, text: &str) -> bool {
    PythonRegex::new(pattern).and_then(|regex| regex.has_match(text)).unwrap_or(false)
}

/// Fails if the form differs from the recording, or if a script would take part in submitting it.
fn check_markup(form: &WebForm, markup: &FormMarkup, html: &str) -> Result<(), String> {
    let added = markup.controls.keys().map(String::as_str).filter(|name| !form.controls.contains(&Name::from(*name)));
    let removed = form.controls.iter().map(|name| &**name).filter(|name| !markup.controls.contains_key(*name));
    let changed_names: Vec<_> = added.chain(removed).collect();
    if !form.controls.is_empty() && !changed_names.is_empty() {
        return Err(format!("the form has gained or lost {} since the recording", format_list(changed_names)));
    }
    let rules_json = PythonRegex::new(CLIENT_RULES_PATTERN)?.list_first_groups(html).into_iter().next();
    if rules_json.and_then(|json| serde_json::from_str::<Value>(json).ok()).unwrap_or_default() != form.client_rules {
        return Err("the form's validation rules have changed since the recording".to_owned());
    }
    let sent_controls = form.fields.iter().filter_map(|(name, _)| markup.controls.get(&**name));
    let mut tags = sent_controls.map(|control| &control.attributes).chain([&markup.attributes]);
    if tags.any(|attributes| attributes.has_event_handler()) || contains_pattern(SUBMIT_LISTENER_PATTERN, html) {
        return Err("the form has a script that a request would bypass".to_owned());
    }
    Ok(())
}

fn resolve_field(name: &str, source: &FormValue, control: &FormControl, lookup: ParamLookup) -> Result<String, String> {
    let default = control.get_default();
    let value = match source {
        FormValue::Param(param) => get_param_value(param, lookup)?,
        FormValue::OptionLabel(param) => {
            let label = get_param_value(param, lookup)?;
            let value = control.find_option_value(&label);
            value.ok_or_else(|| format!("{name} has no single option {}", quote_text(&label)))?.to_owned()
        }
        FormValue::Session if default.is_empty() => return Err(format!("the form has no value for {name}")),
        FormValue::Default(recorded) if **recorded != *default => {
            return Err(format!("the default of {name} has changed since the recording"));
        }
        FormValue::Session | FormValue::Default(_) => default.to_owned(),
    };
    match find_violated_attribute(control, &value) {
        Some(attribute) => Err(format!("the value of {name} violates the field's {attribute}")),
        None => Ok(value),
    }
}

/// Returns the URL-encoded body, or the reason why the browser would not have submitted these values.
fn encode_body(form: &WebForm, markup: &FormMarkup, lookup: ParamLookup) -> Result<String, String> {
    let absent_control = FormControl::default();
    let mut pairs = Vec::new();
    for (name, source) in &form.fields {
        let control = markup.controls.get(&**name).unwrap_or(&absent_control);
        pairs.push((&**name, resolve_field(name, source, control, lookup)?));
    }
    for (name, rules) in form.client_rules.as_object().into_iter().flatten() {
        let value = pairs.iter().rfind(|(field, _)| field == name).map_or("", |(_, value)| value);
        if let Some(rule) = find_violated_rule(rules, value) {
            return Err(format!("the value of {name} is not known to pass the page's rule `{rule}`"));
        }
    }
    Ok(url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

impl WebFormClient<'_> {
    fn build_request(&self, method: &str, path: &str) -> Result<HttpRequest, String> {
        let request = HttpRequest::new(method, join_url(&self.origin, path)?, TIMEOUT_SECONDS);
        Ok(HttpRequest { redirect_policy: RedirectPolicy::Never, ..request })
    }

    fn exchange_request(&mut self, mut request: HttpRequest) -> Result<Response<String>, String> {
        request.headers.extend(self.session.list_session_headers(&request.url));
        let response = HttpSession::default().fetch_response(&request)?;
        for cookie in response.headers().get_all(header::SET_COOKIE) {
            self.session.store_cookie(&request.url, &String::from_utf8_lossy(cookie.as_bytes()));
        }
        Ok(response.map(|body| String::from_utf8_lossy(&body).into_owned()))
    }

    /// Returns the page's URL and its text.
    fn fetch_page(&mut self, path: &str) -> Result<(Url, String), String> {
        let request = self.build_request("GET", path)?;
        let response = self.exchange_request(request.clone())?;
        match response.status().as_u16() {
            200 => Ok((request.url, response.into_body())),
            _ => Err(request.format_error(format!("returned {}", response.status()))),
        }
    }

    fn run_precheck(&mut self, precheck: &FormPrecheck, lookup: ParamLookup) -> Result<(), String> {
        let (url, text) = self.fetch_page(&precheck.build_path(lookup)?)?;
        match precheck.required_texts.iter().find(|required| !text.contains(&***required)) {
            Some(required) => Err(format!("its precheck {} does not have {}", url.path(), quote_text(required))),
            None => Ok(()),
        }
    }

    /// Sends only GET requests. The error is the reason why `form`, which belongs to `binding`, cannot be posted.
    pub fn prepare_form(
        &mut self,
        binding: &ApiBinding,
        form: &WebForm,
        lookup: ParamLookup,
    ) -> Result<PreparedForm, String> {
        let mut request = self.build_request(&binding.template.method, &fill_url(&binding.template.url, lookup)?)?;
        let (form_url, html) = self.fetch_page(&fill_url(&form.form_path, lookup)?)?;
        let markup = find_form(&html, request.url.path());
        let markup = markup.ok_or_else(|| format!("{} no longer has the recorded form", form_url.path()))?;
        check_markup(form, &markup, &html)?;
        request.body = Some(("application/x-www-form-urlencoded", encode_body(form, &markup, lookup)?));
        request.headers = vec![
            (header::REFERER.to_string(), form_url.into()),
            (header::ORIGIN.to_string(), self.origin.origin().ascii_serialization()),
        ];
        form.prechecks.iter().try_for_each(|precheck| self.run_precheck(precheck, lookup))?;
        let expected_statuses = binding.template.expected_statuses.clone();
        Ok(PreparedForm { request, expected_statuses, success_pattern: form.success_pattern.clone() })
    }

    /// Posts `prepared` once.
    pub fn post_form(&mut self, prepared: PreparedForm) -> Result<ApiResponse, String> {
        let response = self.exchange_request(prepared.request)?;
        let status = response.status().as_u16();
        let is_expected = match &prepared.expected_statuses[..] {
            [] => (200..400).contains(&status),
            statuses => statuses.contains(&status.into()),
        };
        let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
        let text = format!("{}\n{}", location.unwrap_or_default(), response.body());
        let has_signature = prepared.success_pattern.is_none_or(|pattern| contains_pattern(&pattern, &text));
        Ok(ApiResponse { status, is_accepted: is_expected && has_signature })
    }
}
