//! Keeps other websites from driving or reading the node through its operator's browser.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::Refusal;

const CONFINEMENT: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub(super) async fn check(State(uses_tls): State<bool>, request: Request, next: Next) -> Result<Response, Refusal> {
    let is_page = request.uri().path() == "/";
    judge(request.headers(), is_page, uses_tls).map_err(|cause| (StatusCode::FORBIDDEN, format!("{cause}\n")))?;
    Ok(next.run(request).await)
}

/// Has the browser load nothing from elsewhere, take no text for markup, and show the reply to no other site.
pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in CONFINEMENT {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn judge(headers: &HeaderMap, is_page: bool, uses_tls: bool) -> Result<(), &'static str> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header("host").unwrap_or_default();
    // Any site can point a name of its own at this address. Over TLS, the certificate gives that away.
    if !uses_tls && !host.parse().is_ok_and(|host| is_beyond_dns(&host)) {
        return Err("Ask for this node by its IP address, or as localhost.");
    }
    let own = format!("{}://{host}", if uses_tls { "https" } else { "http" });
    let is_foreign = header("origin").is_some_and(|origin| !origin.eq_ignore_ascii_case(&own))
        // A link may lead to the page, which acts on nothing in its address.
        || !is_page && header("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    if is_foreign { Err("This node takes no requests from other websites.") } else { Ok(()) }
}

fn is_beyond_dns(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(headers: &[(&'static str, &'static str)], is_page: bool, uses_tls: bool) -> bool {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        judge(&headers, is_page, uses_tls).is_ok()
    }

    #[test]
    fn a_name_that_another_site_could_own_passes_only_over_tls() {
        for host in ["127.0.0.1:9180", "127.0.0.1", "[::1]:9180", "localhost:8000", "LOCALHOST"] {
            assert!(passes(&[("host", host)], false, false), "{host}");
        }
        for host in ["other.test:9180", "127.0.0.1.other.test", "localhost.other.test"] {
            assert!(!passes(&[("host", host)], true, false) && passes(&[("host", host)], true, true), "{host}");
        }
        assert!(!passes(&[], true, false));
    }

    #[test]
    fn another_site_may_only_link_to_the_page() {
        let with = |header, is_page| passes(&[("host", "127.0.0.1:9180"), header], is_page, false);
        assert!(with(("origin", "http://127.0.0.1:9180"), false) && with(("sec-fetch-site", "none"), false));
        for origin in ["null", "http://127.0.0.1:8000", "https://127.0.0.1:9180", "http://other.test"] {
            assert!(!with(("origin", origin), true), "{origin}");
        }
        for site in ["cross-site", "same-site"] {
            assert!(!with(("sec-fetch-site", site), false) && with(("sec-fetch-site", site), true), "{site}");
        }
    }
}
