//! The pages, in Chromium and over plain HTTP, and the notices that lead to them.

mod browser;
pub mod http;
mod monitoring;
mod notices;
mod perimeter;
