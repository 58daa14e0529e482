//! The few requests that prejoin makes of the API server, all as the node itself.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Explain;
use prejoin_core::text::redact;
use serde_json::Value as Json;
use ureq::http::{Method, Request, StatusCode, header};
use ureq::{Agent, Body};

use super::kubeconfig;
use super::node::{Node, NodeName};
use super::pace::Setback;

const USER_AGENT: &str = concat!("prejoin/", env!("CARGO_PKG_VERSION"));
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// The API server ends a watch within an hour. One that lasts longer has lost its connection.
const LONGEST_WATCH: Duration = Duration::from_secs(65 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct ApiServer {
    agent: Agent,
    server: String,
    token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("cannot use kubelet's kubeconfig, {}: {cause}", path.display())]
    Kubeconfig { path: PathBuf, cause: String },
    #[error("cannot get a token for the API server: `{program}` {cause}")]
    NoToken { program: String, cause: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server answered {status}: {message}")]
    Answered { status: StatusCode, message: String },
}

impl ApiServer {
    /// Gets a token, and sends nothing yet.
    pub fn connect(kubeconfig: &Path, deadline: Deadline) -> Result<Self, ApiError> {
        resolve_without_modules();
        let kubeconfig::Credentials { server, tls, proxy, token } = kubeconfig::load(kubeconfig, deadline)?;
        let config = Agent::config_builder().tls_config(tls).proxy(proxy).user_agent(USER_AGENT);
        let config = config.http_status_as_error(false).max_redirects(0).timeout_connect(Some(TIME_TO_ANSWER));
        Ok(Self { agent: config.build().into(), server, token })
    }

    pub fn node(&self, name: &NodeName) -> Result<Option<Node>, ApiError> {
        match self.send(Method::GET, &format!("nodes/{name}"), None, TIME_TO_ANSWER) {
            Err(ApiError::Answered { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            body => serde_json::from_slice(&body?.read_to_vec().map_err(unreachable)?).map(Some).map_err(unreachable),
        }
    }

    pub fn patch_node(&self, name: &NodeName, patch: &Json) -> Result<(), ApiError> {
        self.send(Method::PATCH, &format!("nodes/{name}/status"), Some(patch), TIME_TO_ANSWER).map(drop)
    }

    /// A node may not use `events.k8s.io`, and the events of an object without a namespace go in `default`.
    pub fn create_event(&self, event: &Json) -> Result<(), ApiError> {
        self.send(Method::POST, "namespaces/default/events", Some(event), TIME_TO_ANSWER).map(drop)
    }

    /// Holds one watch open, and says whether the Node appeared before the watch ended or `gives_up`.
    pub fn wait_for_node(&self, name: &NodeName, gives_up: &dyn Fn() -> bool) -> Result<bool, ApiError> {
        let path = format!("nodes?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{name}");
        let (server, (sender, result)) = (self.clone(), mpsc::channel());
        let watch = move || {
            let events = server.send(Method::GET, &path, None, LONGEST_WATCH)?;
            let first = BufReader::new(events.into_reader()).lines().next().and_then(Result::ok);
            Ok(first
                .and_then(|line| serde_json::from_str::<Json>(&line).ok())
                .is_some_and(|event| event["type"] == "ADDED"))
        };
        // A read cannot be interrupted, so a watch that is given up is left to end by itself.
        std::thread::Builder::new().spawn(move || sender.send(watch()).is_ok()).map_err(unreachable)?;
        loop {
            match result.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) if !gives_up() => {}
                ended => return ended.unwrap_or(Ok(false)),
            }
        }
    }

    fn send(&self, method: Method, path: &str, body: Option<&Json>, allowed: Duration) -> Result<Body, ApiError> {
        tracing::debug!("asking the API server: {method} {path}");
        let content_type =
            if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        let mut request = Request::builder().method(method).uri(format!("{}/api/v1/{path}", self.server));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request =
            request.header(header::CONTENT_TYPE, content_type).body(body.map(Json::to_string).unwrap_or_default());
        let request = self.agent.configure_request(request.map_err(unreachable)?).timeout_global(Some(allowed)).build();
        let (head, mut body) = self.agent.run(request).map_err(unreachable)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let refusal: Json = serde_json::from_slice(&body.read_to_vec().unwrap_or_default()).unwrap_or_default();
        let message = redact::log_line(refusal["message"].as_str().unwrap_or("no reason was given"));
        Err(ApiError::Answered { status: head.status, message })
    }
}

/// A static glibc would load the modules that nsswitch.conf names, which are built for the machine's other glibc.
#[cfg_attr(target_env = "gnu", expect(unsafe_code, reason = "no crate wraps this call"))]
fn resolve_without_modules() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: the declaration is that of <nss.h>, both strings end in NUL, and no lookup has begun.
        ONCE.call_once(|| _ = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) });
    }
}

fn unreachable(error: impl std::fmt::Display) -> ApiError {
    ApiError::Unreachable(redact::log_line(error.to_string().trim_start_matches("io: ")))
}

impl ApiError {
    pub fn setback(&self) -> Setback {
        match self {
            Self::Answered { status, .. } if status.is_client_error() && *status != StatusCode::TOO_MANY_REQUESTS => {
                Setback::Refused
            }
            _ => Setback::Unavailable,
        }
    }
}

impl Explain for ApiError {
    fn fix(&self) -> String {
        match self {
            Self::Kubeconfig { .. } => "run prejoin as root, on a node where nodeadm-config has succeeded",
            Self::NoToken { .. } => "check that the instance has a profile with the node's role, and can reach IMDS",
            _ if self.setback() == Setback::Refused => {
                "check that kubelet itself is let in, with `prejoin explain`, and that no admission policy forbids a \
                 node the labels `prejoin/*`"
            }
            _ => "check that kubelet reaches it, with `prejoin explain`; give prejoin-publish.service kubelet's proxy",
        }
        .to_owned()
    }
}
