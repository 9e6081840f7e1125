//! Plain HTTP calls to a stack's pages.

use serde_json::Value;
use ureq::http::{Request, Response, request::Builder};

use crate::harness::Stack;

/// A request as the pages' own script would address it.
pub fn request(stack: &Stack, method: &str, path: &str) -> Builder {
    Request::builder()
        .method(method)
        .uri(format!("{}{path}", stack.origin()))
        .header("content-type", "application/json")
}

pub fn send(request: Builder, body: &str) -> Response<String> {
    let settings = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None);
    let response = settings
        .build()
        .new_agent()
        .run(request.body(body).unwrap())
        .unwrap();
    response.map(|mut body| body.read_to_string().unwrap())
}

pub fn get(stack: &Stack, path: &str) -> Response<String> {
    send(request(stack, "GET", path), "")
}

pub fn post(stack: &Stack, path: &str, body: &Value) -> Response<String> {
    send(
        request(stack, "POST", path).header("origin", stack.origin()),
        &body.to_string(),
    )
}
