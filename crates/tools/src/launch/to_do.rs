//! What is left for the operator to do once a file has been edited.

use std::collections::BTreeSet;

use prejoin_core::config::Config;
use prejoin_core::config::setting::{ObjectSource, without_credentials};
use prejoin_core::finding::list;
use prejoin_core::text::contains_any;
use serde_json::json;

use super::edit::Edit;

/// `binaries` are the URLs that the edit has put in.
pub fn left_to_do(edit: &Edit, config: &Config, binaries: BTreeSet<String>) -> Vec<String> {
    let mut urls = binaries;
    for program in config.interfaces.iter().flat_map(|rule| &rule.program) {
        if let Some(ObjectSource::Url(url)) = &program.object {
            urls.insert(url.clone());
        }
    }
    let mut steps = Vec::new();
    if !urls.is_empty() {
        let shown = list(urls.iter().map(|url| without_credentials(url)));
        steps.push(format!("Check that nodes can fetch {shown}."));
    }
    let resources: Vec<_> = urls
        .iter()
        .filter_map(|url| url.strip_prefix("s3://"))
        .map(|object| arn_of(object, partition_in(edit.text())))
        .collect();
    if !resources.is_empty() {
        let statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": resources});
        steps.push(format!(
            "Give the nodes' IAM role this statement: {statement}"
        ));
    }
    steps.push(format!(
        "Apply {}. Only nodes that are launched after that have the change.",
        edit.path().display()
    ));
    steps
}

/// IAM would take these three for wildcards or a variable.
fn arn_of(bucket_and_key: &str, partition: &str) -> String {
    let text = bucket_and_key
        .replace('$', "${$}")
        .replace('*', "${*}")
        .replace('?', "${?}");
    format!("arn:{partition}:s3:::{text}")
}

/// By a region or an ARN that the file names.
fn partition_in(file: &str) -> &'static str {
    if contains_any(file, &["cn-north", "arn:aws-cn:"]) {
        "aws-cn"
    } else if contains_any(file, &["us-gov-", "arn:aws-us-gov:"]) {
        "aws-us-gov"
    } else {
        "aws"
    }
}
