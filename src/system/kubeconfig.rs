//! kubelet's kubeconfig, made ready for one conversation with the API server.

use std::fs;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper_util::client::proxy::matcher::Matcher;
use prejoin_core::config::yaml;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::text::redact;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use ureq::Proxy;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::kubelet::KubeletArguments;
use super::process;

const DEFAULT_PATH: &str = "/var/lib/kubelet/kubeconfig";
const TIME_TO_RESOLVE: Duration = Duration::from_secs(3);
/// EKS gives two.
const MOST_ADDRESSES: usize = 3;

/// It has no `Debug`, so that the token cannot be printed by accident.
#[derive(Clone)]
pub struct Credentials {
    pub server: String,
    pub tls: TlsConfig,
    pub proxy: Option<Proxy>,
    pub token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Kubeconfig {
    current_context: String,
    contexts: Vec<Named<Context>>,
    clusters: Vec<Named<Cluster>>,
    users: Vec<Named<User>>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    entry: T,
}

#[derive(Deserialize)]
struct Context {
    cluster: String,
    user: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Cluster {
    server: String,
    certificate_authority: Option<String>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: bool,
    proxy_url: Option<String>,
}

/// nodeadm writes `exec`. On Outposts, kubelet replaces that with a certificate.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    exec: Option<Plugin>,
    token: Option<String>,
    client_certificate: Option<String>,
    client_certificate_data: Option<String>,
    client_key: Option<String>,
    client_key_data: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plugin {
    api_version: String,
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

pub fn path() -> PathBuf {
    let arguments = KubeletArguments::read().ok();
    let given = arguments
        .as_ref()
        .and_then(|arguments| arguments.value_of("--kubeconfig"));
    given.unwrap_or(DEFAULT_PATH).into()
}

/// Where kubelet opens its connections: to the API server, or to the proxy for it. None where that cannot be found out
/// quickly. It is found out once.
pub fn api_server_addresses() -> &'static [SocketAddr] {
    static ADDRESSES: OnceLock<Vec<SocketAddr>> = OnceLock::new();
    ADDRESSES.get_or_init(|| {
        let (sender, resolved) = mpsc::channel();
        // A name lookup cannot be interrupted.
        let _ = std::thread::Builder::new().spawn(move || sender.send(resolve_server()).is_ok());
        resolved
            .recv_timeout(TIME_TO_RESOLVE)
            .ok()
            .flatten()
            .unwrap_or_default()
    })
}

fn resolve_server() -> Option<Vec<SocketAddr>> {
    resolve_without_modules();
    let (cluster, _) = read(&path()).ok()?;
    let uri = match proxy(&cluster).ok()? {
        Some(proxy) => proxy.uri().clone(),
        None => cluster.server.parse().ok()?,
    };
    let port = uri
        .port_u16()
        .unwrap_or(if uri.scheme_str() == Some("http") {
            80
        } else {
            443
        });
    let addresses = format!("{}:{port}", uri.host()?).to_socket_addrs().ok()?;
    Some(addresses.take(MOST_ADDRESSES).collect())
}

/// A static glibc would load the modules that nsswitch.conf names, which are built for the machine's other glibc.
#[cfg_attr(
    target_env = "gnu",
    expect(unsafe_code, reason = "no crate wraps this call")
)]
fn resolve_without_modules() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            // SAFETY: the declaration is that of <nss.h>, both strings end in NUL, and no lookup has begun.
            _ = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) }
        });
    }
}

pub fn load(path: &Path, deadline: Deadline) -> Result<Credentials> {
    resolve_without_modules();
    let (cluster, user) = read(path).map_err(|cause| unusable(path, &cause))?;
    let tls = tls(path, &cluster, &user).map_err(|cause| unusable(path, &cause))?;
    let proxy = proxy(&cluster).map_err(|cause| unusable(path, &cause))?;
    let token = match user.exec {
        Some(plugin) => Some(plugin.run(deadline)?),
        None => user.token,
    };
    Ok(Credentials {
        server: cluster.server.trim_end_matches('/').to_owned(),
        tls,
        proxy,
        token,
    })
}

fn unusable(path: &Path, cause: &str) -> Finding {
    let message = format!(
        "cannot use kubelet's kubeconfig, {}: {cause}",
        path.display()
    );
    Finding::error(
        message,
        "run prejoin as root, on a node where nodeadm-config has succeeded; for a file elsewhere in /var or /run \
         than /var/lib/kubelet, add it to BindReadOnlyPaths= of prejoin-publish.service",
    )
}

fn read(path: &Path) -> Result<(Cluster, User), String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    let all: Kubeconfig =
        yaml::parse_like_nodeadm(&text).map_err(|_| "it is not a valid kubeconfig")?;
    let context = find(all.contexts, &all.current_context)?;
    Ok((
        find(all.clusters, &context.cluster)?,
        find(all.users, &context.user)?,
    ))
}

fn find<T>(list: Vec<Named<T>>, name: &str) -> Result<T, String> {
    let found = list.into_iter().find(|each| each.name == name);
    found
        .map(|named| named.entry)
        .ok_or_else(|| "its current context is incomplete".to_owned())
}

fn tls(kubeconfig: &Path, cluster: &Cluster, user: &User) -> Result<TlsConfig, String> {
    let authorities = pem(
        kubeconfig,
        cluster.certificate_authority.as_ref(),
        cluster.certificate_authority_data.as_ref(),
    )?;
    let authorities = certificates(&authorities.unwrap_or_default());
    if authorities.is_empty() && !cluster.insecure_skip_tls_verify {
        return Err("it has no certificate authority for its cluster".to_owned());
    }
    #[expect(
        deprecated,
        reason = "the provider with post-quantum key exchange is a far larger C library"
    )]
    let mut tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .root_certs(RootCerts::new_with_certs(&authorities))
        .disable_verification(cluster.insecure_skip_tls_verify);
    let key = pem(
        kubeconfig,
        user.client_key.as_ref(),
        user.client_key_data.as_ref(),
    )?;
    let chain = pem(
        kubeconfig,
        user.client_certificate.as_ref(),
        user.client_certificate_data.as_ref(),
    )?;
    if let Some((chain, key)) = chain.zip(key) {
        let key = PrivateKey::from_pem(&key).map_err(|_| "its client key is not valid")?;
        tls = tls.client_cert(Some(ClientCert::new_with_certs(&certificates(&chain), key)));
    }
    Ok(tls.build())
}

/// Given in the kubeconfig itself, or in a file beside it.
fn pem(
    kubeconfig: &Path,
    file: Option<&String>,
    data: Option<&String>,
) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = data {
        return Ok(Some(
            BASE64_STANDARD
                .decode(data)
                .map_err(|_| "a `-data` field is not base64")?,
        ));
    }
    let Some(file) = file else { return Ok(None) };
    fs::read(kubeconfig.with_file_name("").join(file))
        .map(Some)
        .map_err(|error| format!("cannot read {file}: {error}"))
}

fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    let items = parse_pem(pem).map_while(Result::ok);
    items
        .filter_map(|item| {
            if let PemItem::Certificate(certificate) = item {
                Some(certificate)
            } else {
                None
            }
        })
        .collect()
}

fn proxy(cluster: &Cluster) -> Result<Option<Proxy>, String> {
    let server: Uri = cluster
        .server
        .parse()
        .map_err(|_| "its server is not a URL")?;
    match &cluster.proxy_url {
        Some(url) => Proxy::new(url)
            .map(Some)
            .map_err(|_| "its proxy-url is not valid".to_owned()),
        None => Ok(Matcher::from_env()
            .intercept(&server)
            .and_then(|_| Proxy::try_from_env())),
    }
}

impl Plugin {
    /// Only the last line of its stderr is ever shown.
    fn run(self, deadline: Deadline) -> Result<String> {
        let mut command = Command::new(&self.command);
        let request = json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": {"interactive": false}});
        command
            .args(self.args.iter().flatten())
            .env("KUBERNETES_EXEC_INFO", request.to_string());
        command.envs(
            self.env
                .iter()
                .flatten()
                .map(|variable| (&variable.name, &variable.value)),
        );

        let mut last_line = None;
        let mut stdout = Vec::new();
        let ended = process::capture(command, &mut stdout, deadline, &mut |line| {
            last_line = Some(redact::log_line(line))
        });
        let reply: Json = serde_json::from_slice(&stdout).unwrap_or_default();
        let cause = match (ended, reply["status"]["token"].as_str()) {
            (Ok(()), Some(token)) if token.chars().all(|c| c.is_ascii_graphic()) => {
                return Ok(token.to_owned());
            }
            (Ok(()), _) => "printed no token".to_owned(),
            (Err(cause), _) => {
                last_line.map_or_else(|| cause.to_string(), |line| format!("{cause}: {line}"))
            }
        };
        Err(Finding::error(
            format!(
                "cannot get a token for the API server: `{}` {cause}",
                self.command
            ),
            "check that the instance has a profile with the node's role, and can reach IMDS",
        ))
    }
}
