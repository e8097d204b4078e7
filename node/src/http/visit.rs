//! Lets a request in: the node must be serving and, on a secured ring, the request must log in.

use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use base64::prelude::{BASE64_STANDARD, Engine};
use gyre_coordinator::{Coordinator, Session};
use gyre_cql::Error;
use gyre_model::access::Secret;
use gyre_replica::Replica;

use super::Site;
use crate::gate::{Listener, Seat};

pub(super) struct Visit {
    pub coordinator: Arc<Coordinator>,
    pub replica: Arc<Replica>,
    pub session: Session,
}

impl FromRequestParts<Site> for Visit {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, site: &Site) -> Result<Self, Response> {
        let (coordinator, replica) = site.serving().map_err(IntoResponse::into_response)?;
        let ConnectInfo(seat): &ConnectInfo<Seat> = request.extensions.get().expect("the server adds it");
        let (user, password) = match credentials(request) {
            Some(credentials) => credentials,
            None if site.gate.requires_login() => return Err(challenge("Log in with a role's name and password")),
            None => (String::new(), Secret(String::new())),
        };
        let metadata = coordinator.services().log.current();
        let session = match site.gate.log_in(&metadata.roles, seat.client(), &user, password).await {
            Ok(session) => session,
            Err(Error::BadCredentials(cause)) => return Err(challenge(&cause)),
            Err(error) => return Err((StatusCode::SERVICE_UNAVAILABLE, format!("{error}.\n")).into_response()),
        };
        seat.admit(&session);
        Ok(Self { coordinator, replica, session })
    }
}

impl Connected<IncomingStream<'_, Listener>> for Seat {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.io().seat().clone()
    }
}

/// By HTTP Basic.
fn credentials(request: &Parts) -> Option<(String, Secret)> {
    let (scheme, encoded) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((user.to_owned(), Secret(password.to_owned())))
}

/// Has a browser ask its user.
fn challenge(cause: &str) -> Response {
    let header = (WWW_AUTHENTICATE, r#"Basic realm="Gyre", charset="UTF-8""#);
    (StatusCode::UNAUTHORIZED, [header], format!("{cause}.\n")).into_response()
}
