//! The EC2 instance metadata service, version 2 only.

use std::time::Duration;

use ureq::Agent;
use ureq::http::{Response, StatusCode};

use super::files::read_bounded;
use crate::deadline::{Deadline, back_off};
use crate::finding::Explain;

const ENDPOINT_VARIABLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
const DISABLED_VARIABLE: &str = "AWS_EC2_METADATA_DISABLED";
const EC2_ENDPOINT: &str = "http://169.254.169.254";
const DMI_VENDOR: &str = "/sys/class/dmi/id/sys_vendor";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const TIME_ALLOWED: Duration = Duration::from_secs(10);
const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Imds {
    endpoint: String,
    agent: Agent,
}

#[derive(Debug, thiserror::Error)]
pub enum ImdsError {
    #[error("the metadata service may not be asked: {DISABLED_VARIABLE} is true")]
    Disabled,
    #[error("the metadata service may not be asked: DMI does not say that this is Amazon EC2")]
    NotEc2,
    #[error("cannot get {path} from the metadata service at {endpoint}: {cause}")]
    Failed {
        endpoint: String,
        path: &'static str,
        cause: Failure,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it answered the request for a token with {0}")]
    Token(StatusCode),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error(transparent)]
    Transport(#[from] ureq::Error),
}

impl Imds {
    pub fn from_environment() -> Result<Self, ImdsError> {
        let vendor = std::fs::read_to_string(DMI_VENDOR).unwrap_or_default();
        let endpoint = choose_endpoint(
            variable(DISABLED_VARIABLE).as_deref(),
            variable(ENDPOINT_VARIABLE).as_deref(),
            &vendor,
        )?;
        // Neither a proxy nor the target of a redirect may see the token.
        let agent = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .build();
        Ok(Self {
            endpoint,
            agent: agent.into(),
        })
    }

    /// `None` for a 404, which is how an instance without user data answers.
    pub fn get(
        &self,
        path: &'static str,
        deadline: Deadline,
    ) -> Result<Option<Vec<u8>>, ImdsError> {
        let deadline = deadline.within(TIME_ALLOWED);
        let mut pauses =
            (0..ATTEMPTS - 1).map(|doublings| back_off(FIRST_PAUSE, doublings, TIME_ALLOWED));
        loop {
            let cause = match self.attempt(path, deadline) {
                Ok(body) => return Ok(body),
                Err(cause) => cause,
            };
            let may_retry = cause.may_pass()
                && pauses
                    .next()
                    .is_some_and(|pause| deadline.sleep(pause).is_ok());
            if !may_retry {
                return Err(ImdsError::Failed {
                    endpoint: self.endpoint.clone(),
                    path,
                    cause,
                });
            }
        }
    }

    pub fn user_data(&self) -> Result<Option<Vec<u8>>, ImdsError> {
        self.get("user-data", Deadline::after(TIME_ALLOWED))
    }

    fn attempt(&self, path: &str, deadline: Deadline) -> Result<Option<Vec<u8>>, Failure> {
        let root = format!("{}/latest", self.endpoint);
        let request = self
            .agent
            .put(format!("{root}/api/token"))
            .header("X-aws-ec2-metadata-token-ttl-seconds", "60");
        let answer = request
            .config()
            .timeout_global(Some(timeout(deadline)))
            .build()
            .send_empty()?;
        if answer.status() != StatusCode::OK {
            return Err(Failure::Token(answer.status()));
        }
        let token = body(answer)?;
        let request = self
            .agent
            .get(format!("{root}/{path}"))
            .header("X-aws-ec2-metadata-token", token.trim_ascii());
        let answer = request
            .config()
            .timeout_global(Some(timeout(deadline)))
            .build()
            .call()?;
        match answer.status() {
            StatusCode::OK => Ok(Some(body(answer)?)),
            StatusCode::NOT_FOUND => Ok(None),
            status => Err(Failure::Status(status)),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// For one request.
fn timeout(deadline: Deadline) -> Duration {
    deadline.left().min(REQUEST_TIMEOUT)
}

fn body(answer: Response<ureq::Body>) -> Result<Vec<u8>, ureq::Error> {
    Ok(read_bounded(answer.into_body().into_reader())?)
}

fn choose_endpoint(
    disabled: Option<&str>,
    endpoint: Option<&str>,
    vendor: &str,
) -> Result<String, ImdsError> {
    match endpoint {
        _ if disabled.is_some_and(|value| value.eq_ignore_ascii_case("true")) => {
            Err(ImdsError::Disabled)
        }
        Some(endpoint) => Ok(endpoint.trim_end_matches('/').to_owned()),
        None if vendor.trim() == "Amazon EC2" => Ok(EC2_ENDPOINT.to_owned()),
        None => Err(ImdsError::NotEc2),
    }
}

impl Failure {
    fn may_pass(&self) -> bool {
        match self {
            // A 401 is a token that has run out, and each attempt gets a new one.
            Self::Token(status) | Self::Status(status) => {
                status.is_server_error()
                    || [StatusCode::TOO_MANY_REQUESTS, StatusCode::UNAUTHORIZED].contains(status)
            }
            Self::Transport(error) => !matches!(
                error,
                ureq::Error::BadUri(_) | ureq::Error::Http(_) | ureq::Error::TlsRequired
            ),
        }
    }
}

impl Explain for ImdsError {
    fn fix(&self) -> String {
        match self {
            Self::Disabled => format!("unset {DISABLED_VARIABLE}, or name a file with -c"),
            Self::NotEc2 => format!("name a file with -c, or set {ENDPOINT_VARIABLE}"),
            Self::Failed { .. } => format!(
                "check that the instance has its metadata endpoint enabled, with a hop limit of 2 for a container, \
                 and that {ENDPOINT_VARIABLE}, if set, is an http:// URL; or name a file with -c"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_address_is_chosen_only_on_ec2_and_never_when_disabled() {
        let own = Some("http://127.0.0.1:8/");
        assert_eq!(
            choose_endpoint(None, None, "Amazon EC2\n").unwrap(),
            EC2_ENDPOINT
        );
        assert_eq!(
            choose_endpoint(Some("false"), own, "Amazon EC2\n").unwrap(),
            "http://127.0.0.1:8"
        );
        assert!(matches!(
            choose_endpoint(None, None, "QEMU\n"),
            Err(ImdsError::NotEc2)
        ));
        assert!(matches!(
            choose_endpoint(None, None, ""),
            Err(ImdsError::NotEc2)
        ));
        assert!(matches!(
            choose_endpoint(Some("TRUE"), own, "Amazon EC2\n"),
            Err(ImdsError::Disabled)
        ));
    }
}
