//! The files of the page, which are built into the binary as they are.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::{Site, Visit};

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, type and text.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/format.js", SCRIPT, include_str!("page/format.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/query.js", SCRIPT, include_str!("page/query.js")),
    ("/ring.js", SCRIPT, include_str!("page/ring.js")),
    ("/views.js", SCRIPT, include_str!("page/views.js")),
];

pub(super) fn routes() -> Router<Site> {
    FILES.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        routes.route(path, get(move |_: Visit| async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
