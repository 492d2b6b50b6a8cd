//! A `web_form` binding: one request that replaces the steps which fill in and save a form.

use serde_json::Value;

use crate::base::Name;

#[derive(Debug, PartialEq)]
pub struct WebForm {
    /// The id of the first step that it replaces.
    pub first_step_id: Name,
    /// The path of the page that has the form, with `{param}` placeholders.
    pub form_path: Name,
    pub fields: Vec<(Name, FormValue)>,
    /// The names of the form's controls at recording time. If empty, they are not compared.
    pub controls: Vec<Name>,
    /// The page's validate.js constraints at recording time, or null.
    pub client_rules: Value,
    pub prechecks: Vec<FormPrecheck>,
    /// Must be found in the response's `Location` header or its body.
    pub success_pattern: Option<Name>,
    /// The parameters that identify the record, which must not be empty.
    pub identity_params: Vec<Name>,
    /// Why the steps must run on the screen in any run of this program.
    pub obstacle: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub enum FormValue {
    Param(Name),
    /// The value of the option whose label is this parameter's value.
    OptionLabel(Name),
    /// The value that the page has at run time, such as a CSRF token.
    Session,
    /// The form's default, which must still be this.
    Default(Name),
}

/// A page that must contain all of `required_texts` before the form is posted, such as a search for duplicates.
#[derive(Debug, PartialEq)]
pub struct FormPrecheck {
    pub path: Name,
    pub query: Vec<(Name, Name)>,
    pub required_texts: Vec<Name>,
}
