//! Posts `web_form` bindings in the session of the live app.

use url::Url;

use super::live_backend::LiveBackend;
use crate::engine::{ApiResponse, FormAccess, Scope};
use crate::program::{ApiBinding, WebForm};
use crate::services::WebFormClient;

impl LiveBackend<'_> {
    fn build_form_client(&mut self) -> Result<WebFormClient<'_>, String> {
        let session = self.get_synced_session().ok_or("the app is out of sync with the run")?;
        let page_url = session.capture_screen().url.as_ref().and_then(|url| Url::parse(url).ok());
        let origin = page_url.and_then(|url| Url::parse(&url.origin().ascii_serialization()).ok());
        Ok(WebFormClient { session, origin: origin.ok_or("the page has no origin")? })
    }
}

impl FormAccess for LiveBackend<'_> {
    fn has_replaced_previous_step(&self) -> bool {
        self.runner.fork_state.is_in_form_span
    }

    fn prepare_form(&mut self, binding: &ApiBinding, form: &WebForm, scope: &Scope) -> Result<(), String> {
        self.runner.prepared_form = None;
        let lookup = |name: &str| scope.get_value(name).map(str::to_owned);
        self.runner.prepared_form = Some(self.build_form_client()?.prepare_form(binding, form, &lookup)?);
        Ok(())
    }

    fn post_form(&mut self) -> Result<ApiResponse, String> {
        let prepared = self.runner.prepared_form.take().ok_or("the form was not prepared")?;
        self.build_form_client()?.post_form(prepared)
    }
}
