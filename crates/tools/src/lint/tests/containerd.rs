//! containerd's config after nodeadm's merge, and after a script's edit.

use super::sources::assert_says;
use super::*;

const OLD: &str = "plugins.'io.containerd.grpc.v1.cri'";
const IMAGES: &str = "plugins.'io.containerd.cri.v1.images'";
const RUNTIME: &str = "plugins.'io.containerd.cri.v1.runtime'";
const ERROR: &[&str] = &["error containerd-config"];
const WARNING: &[&str] = &["warning containerd-config"];

#[test]
fn the_parts_are_judged_as_one_file_with_nodeadms_template() {
    let mirror = "registry.mirrors.a.endpoint = ['https://a']";
    let kata = "containerd.runtimes.kata.runtime_type = 'a'";
    let default = "containerd.default_runtime_name = 'kata'";
    let cases = [
        (format!("{OLD}.{mirror}"), String::new(), ERROR),
        (format!("{IMAGES}.{mirror}"), String::new(), ERROR),
        (
            format!("{OLD}.{mirror}"),
            format!("{OLD}.registry.config_path = ''"),
            &[],
        ),
        (
            format!("{OLD}.registry.configs.a.tls.insecure_skip_verify = true"),
            String::new(),
            WARNING,
        ),
        (
            format!("{OLD}.registry.configs.a.auth.username = 'a'"),
            String::new(),
            &[],
        ),
        (
            format!("{OLD}.{kata}"),
            format!("{IMAGES}.snapshotter = 'a'"),
            WARNING,
        ),
        (
            format!("{OLD}.stream_server_port = '0'"),
            format!("{IMAGES}.snapshotter = 'a'"),
            &[],
        ),
        (format!("{OLD}.{kata}"), "version = 3".to_owned(), WARNING),
        (format!("{RUNTIME}.{kata}"), "version = 3".to_owned(), &[]),
        (format!("{OLD}.{default}"), String::new(), ERROR),
        (format!("{OLD}.{default}"), format!("{OLD}.{kata}"), &[]),
        (
            format!("{OLD}.{default}"),
            "imports = ['/a']".to_owned(),
            &[],
        ),
        (
            format!("{RUNTIME}.cni.bin_dirs = ['/a']"),
            String::new(),
            ERROR,
        ),
        (
            format!("{RUNTIME}.cni.bin_dirs = ['/a']"),
            format!("{RUNTIME}.cni.bin_dir = ''"),
            &[],
        ),
        (
            "disabled_plugins = ['cri']".to_owned(),
            String::new(),
            ERROR,
        ),
    ];
    for (first, second, wanted) in cases {
        let configs = [first, second]
            .map(|toml| format!("{HEAD}spec: {{containerd: {{config: \"{toml}\"}}}}"));
        let parts = configs
            .each_ref()
            .map(|config| ("application/node.eks.aws", config.as_str()));
        assert_says(&lint(mime(&parts)), wanted);
    }
}

#[test]
fn a_scripts_edit_is_judged_against_the_file_that_nodeadm_wrote() {
    let written = |toml: &str| {
        lint(script(&format!(
            "tee -a /etc/containerd/config.toml <<E\n{toml}\nE"
        )))
    };
    assert_says(&written(&format!("[{OLD}.containerd.runtimes.a]")), WARNING);
    assert_says(&written(&format!("[{IMAGES}.registry.mirrors.a]")), ERROR);
    assert_says(&written(&format!("[{RUNTIME}.containerd.runtimes.a]")), &[]);
    assert_says(&written(&format!("version = 2\n[{OLD}]")), &[]);
}
