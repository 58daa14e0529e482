//! The few requests that prejoin makes of the API server, all as the node itself.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::text::redact;
use serde_json::Value as Json;
use ureq::http::{Method, Request, Response, StatusCode, header};
use ureq::{Agent, Body};

use super::node::{Node, NodeName};
use super::pace::Setback;
use crate::system::kubeconfig::{self, Credentials};

const USER_AGENT: &str = concat!("prejoin/", env!("CARGO_PKG_VERSION"));
const CHECK_THE_ROUTE: &str = "check that kubelet reaches it, with `prejoin explain`; give prejoin-publish.service kubelet's proxy";
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// The API server ends a watch after this. One that lasts longer has lost its connection.
pub const WATCH_TIME: Duration = Duration::from_secs(5 * 60);

pub struct ApiServer {
    agent: Agent,
    server: String,
    token: Option<String>,
}

pub struct PublishError {
    pub finding: Finding,
    pub setback: Setback,
}

impl ApiServer {
    /// Gets a token, and sends nothing yet.
    pub fn connect(path: &Path, deadline: Deadline) -> Result<Self> {
        let Credentials {
            server,
            tls,
            proxy,
            token,
        } = kubeconfig::load(path, deadline)?;
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(proxy)
            .user_agent(USER_AGENT);
        let config = config
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(TIME_TO_ANSWER));
        Ok(Self {
            agent: config.build().into(),
            server,
            token,
        })
    }

    pub fn node(&self, name: &NodeName) -> Result<Option<Node>, PublishError> {
        let response = self.send(Method::GET, &format!("nodes/{name}"), None, TIME_TO_ANSWER)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let json = accepted(response)?.read_to_vec().map_err(unreachable)?;
        Ok(Some(serde_json::from_slice(&json).map_err(unreachable)?))
    }

    /// Says whether it was taken. It is not if the Node has changed since the version that the patch names.
    pub fn patch_node(&self, name: &NodeName, patch: &Json) -> Result<bool, PublishError> {
        let response = self.send(
            Method::PATCH,
            &format!("nodes/{name}/status"),
            Some(patch),
            TIME_TO_ANSWER,
        )?;
        if response.status() == StatusCode::CONFLICT {
            return Ok(false);
        }
        accepted(response)?;
        Ok(true)
    }

    /// A node may not use `events.k8s.io`, and the events of an object without a namespace go in `default`.
    pub fn create_event(&self, event: &Json) -> Result<(), PublishError> {
        accepted(self.send(
            Method::POST,
            "namespaces/default/events",
            Some(event),
            TIME_TO_ANSWER,
        )?)
        .map(drop)
    }

    /// Holds one watch open, and says whether the Node appeared before it ended.
    pub fn wait_for_node(&self, name: &NodeName) -> Result<bool, PublishError> {
        let seconds = WATCH_TIME.as_secs();
        let path = format!(
            "nodes?watch=true&timeoutSeconds={seconds}&resourceVersion=0&fieldSelector=metadata.name%3D{name}"
        );
        let events = accepted(self.send(Method::GET, &path, None, WATCH_TIME + TIME_TO_ANSWER)?)?;
        let Some(Ok(first)) = BufReader::new(events.into_reader()).lines().next() else {
            return Ok(false);
        };
        Ok(serde_json::from_str::<Json>(&first).is_ok_and(|event| event["type"] == "ADDED"))
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Json>,
        allowed: Duration,
    ) -> Result<Response<Body>> {
        tracing::debug!("asking the API server: {method} {path}");
        let content_type = if method == Method::PATCH {
            "application/strategic-merge-patch+json"
        } else {
            "application/json"
        };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}/api/v1/{path}", self.server));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request
            .header(header::CONTENT_TYPE, content_type)
            .body(body.map(Json::to_string).unwrap_or_default());
        let request = self
            .agent
            .configure_request(request.map_err(unreachable)?)
            .timeout_global(Some(allowed))
            .build();
        self.agent.run(request).map_err(unreachable)
    }
}

fn accepted(response: Response<Body>) -> Result<Body, PublishError> {
    let status = response.status();
    let mut body = response.into_body();
    if status.is_success() {
        return Ok(body);
    }
    let refusal: Json =
        serde_json::from_slice(&body.read_to_vec().unwrap_or_default()).unwrap_or_default();
    let reason = redact::log_line(refusal["message"].as_str().unwrap_or("no reason was given"));
    let message = format!("the API server answered {status}: {reason}");
    if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
        let fix = "check that kubelet itself is let in, with `prejoin explain`, and that no admission policy forbids a \
                   node the labels `prejoin/*`";
        return Err(PublishError {
            finding: Finding::error(message, fix),
            setback: Setback::Refused,
        });
    }
    Err(Finding::error(message, CHECK_THE_ROUTE).into())
}

pub fn unreachable(error: impl fmt::Display) -> Finding {
    let cause = redact::log_line(error.to_string().trim_start_matches("io: "));
    Finding::error(
        format!("cannot reach the API server: {cause}"),
        CHECK_THE_ROUTE,
    )
}

impl From<Finding> for PublishError {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            setback: Setback::Unavailable,
        }
    }
}
