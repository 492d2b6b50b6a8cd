//! Shares a tab's cookies with requests that are sent without the browser.

use cookie_store::RawCookie;
use serde_json::json;
use url::Url;

use super::cdp_client::CdpClient;

impl CdpClient {
    /// Returns the `Cookie` and `User-Agent` headers that the tab of `session` would send to `url`.
    pub(super) fn list_session_headers(&mut self, session: &str, url: &Url) -> Vec<(String, String)> {
        let reply =
            self.call_method(session, "Network.getCookies", json!({"urls": [url.as_str()]})).unwrap_or_default();
        let pairs: Vec<_> = (reply["cookies"].as_array().into_iter().flatten())
            .filter_map(|cookie| Some(format!("{}={}", cookie["name"].as_str()?, cookie["value"].as_str()?)))
            .collect();
        let version = self.call_method("", "Browser.getVersion", json!({})).unwrap_or_default();
        let headers =
            [("Cookie", &*pairs.join("; ")), ("User-Agent", version["userAgent"].as_str().unwrap_or_default())]
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
        headers.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Applies the header `set_cookie` of a response from `url`. Like a browser, ignores one that is invalid.
    pub(super) fn store_cookie(&mut self, session: &str, url: &Url, set_cookie: &str) {
        let Ok(cookie) = RawCookie::parse(set_cookie) else { return };
        let now = jiff::Timestamp::now().as_second();
        let expiry_time = cookie.max_age().map(|age| now.saturating_add(age.whole_seconds()));
        let expiry_time = expiry_time.or(cookie.expires_datetime().map(|time| time.unix_timestamp()));
        let default_path = url.path().rsplit_once('/').map(|(directory, _)| directory).filter(|path| !path.is_empty());
        let mut params = json!({
            "url": url.as_str(),
            "name": cookie.name(),
            "value": cookie.value(),
            "domain": cookie.domain().map(|domain| format!(".{domain}")),
            "path": cookie.path().or(default_path).unwrap_or("/"),
            "secure": cookie.secure(),
            "httpOnly": cookie.http_only(),
            "sameSite": cookie.same_site().map(|policy| policy.to_string()),
            // CDP takes a negative time for a cookie that lasts as long as the session.
            "expires": expiry_time.map(|time| time.max(1)),
        });
        params.as_object_mut().into_iter().for_each(|params| params.retain(|_, value| !value.is_null()));
        let _ = self.call_method(session, "Network.setCookie", params);
    }
}
