//! What keeps other sites away from the pages.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::{Context, MAX_BODY_BYTES};

const BODY_TIME: Duration = Duration::from_secs(10);

const SECURITY_HEADERS: [(HeaderName, &str); 7] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer` some browsers also blank the Origin header of the pages' own calls.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (
        HeaderName::from_static("cross-origin-opener-policy"),
        "same-origin",
    ),
    (
        HeaderName::from_static("cross-origin-resource-policy"),
        "same-origin",
    ),
];

pub async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Stops DNS rebinding, in which another site's name is pointed at this address.
pub async fn require_own_host(
    State(context): State<Context>,
    request: Request,
    next: Next,
) -> Response {
    let origin = &context.engine.site().origin;
    let own_host = origin.split_once("://").map_or("", |(_, host)| host);
    let host = header_text(request.headers(), &header::HOST);
    if host.eq_ignore_ascii_case(own_host) {
        return next.run(request).await;
    }
    // People type the address that they configured, but passkeys work only under a name.
    let is_local_alias = origin.starts_with("http://localhost") && is_address(host);
    if is_local_alias && request.method() == Method::GET {
        return Redirect::temporary(&format!("{origin}{}", request.uri().path())).into_response();
    }
    let advice = "These pages are served under another name. A proxy in front of them must pass the Host header on.";
    (StatusCode::MISDIRECTED_REQUEST, advice).into_response()
}

/// Also reads the body, so that a client that never finishes one cannot keep its connection.
pub async fn require_own_origin(
    State(context): State<Context>,
    request: Request,
    next: Next,
) -> Response {
    if header_text(request.headers(), &header::ORIGIN) != context.engine.site().origin {
        return (
            StatusCode::FORBIDDEN,
            "Only Basalt's own pages may call this.",
        )
            .into_response();
    }
    let (head, body) = request.into_parts();
    match tokio::time::timeout(BODY_TIME, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => next.run(Request::from_parts(head, Body::from(body))).await,
        Ok(Err(_)) => (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("A request may be at most {} KiB.", MAX_BODY_BYTES >> 10),
        )
            .into_response(),
        Err(_) => (
            StatusCode::REQUEST_TIMEOUT,
            "The request took too long to arrive.",
        )
            .into_response(),
    }
}

/// True for a host that no public site can have: an address, or a name of one label.
pub fn is_internal_host(headers: &HeaderMap) -> bool {
    let host = header_text(headers, &header::HOST);
    is_address(host) || !host.contains('.')
}

fn is_address(host: &str) -> bool {
    host.starts_with('[')
        || host
            .split(':')
            .next()
            .is_some_and(|name| name.parse::<std::net::Ipv4Addr>().is_ok())
}

pub fn header_text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}
