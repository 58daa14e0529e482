//! How a node group in a Terraform plan finds a launch template that has no id yet.

use serde_json::{Value as Json, json};

use super::sources::{XDP, as_mime, assert_says, change};
use super::*;

const UNBOUND: &str = "note instance-type-unknown";

fn resource(module: &str, name: &str, after: &Json) -> Json {
    let mut resource = change(name, after, &json!({}));
    if !module.is_empty() {
        resource["address"] = format!("{module}.{name}").into();
        resource["module_address"] = module.into();
    }
    resource
}

fn template(module: &str, name: &str) -> Json {
    resource(
        module,
        &format!("aws_launch_template.{name}"),
        &json!({"user_data": base64(as_mime(XDP))}),
    )
}

fn group(module: &str, name: &str) -> Json {
    let after = json!({"instance_types": ["m7g.medium"], "launch_template": [{}]});
    resource(module, &format!("aws_eks_node_group.{name}"), &after)
}

/// A module whose group `g` has these references.
fn refers_to(references: &[&str]) -> Json {
    let expressions = json!({"launch_template": [{"id": {"references": references}}]});
    json!({"resources": [{"address": "aws_eks_node_group.g", "expressions": expressions}]})
}

fn lint_plan(changes: &[Json], root: &Json) -> Vec<Diagnosis> {
    let plan = json!({"format_version": "1.2", "terraform_version": "1.11.4", "resource_changes": changes,
        "configuration": {"root_module": root}});
    as_fragment(plan.to_string())
}

#[track_caller]
fn assert_binds(changes: &[Json], root: &Json, address: &str) {
    assert_says(
        &lint_plan(changes, root),
        &[&format!("error prejoin-instance-type f ({address},")],
    );
}

#[test]
fn a_group_has_the_template_that_it_refers_to() {
    let two = [template("", "a"), template("", "b"), group("", "g")];
    assert_binds(
        &two,
        &refers_to(&["aws_launch_template.b.id", "aws_launch_template.b"]),
        "aws_launch_template.b",
    );
    let either = refers_to(&[
        "var.c",
        "aws_launch_template.a.id",
        "aws_launch_template.b.id",
    ]);
    assert_says(&lint_plan(&two, &either), &[UNBOUND]);

    let counted = [
        template("", "a[0]"),
        template("", "a[1]"),
        group("", "g[1]"),
    ];
    assert_binds(
        &counted,
        &refers_to(&["aws_launch_template.a", "count.index"]),
        "aws_launch_template.a[1]",
    );
    let first = refers_to(&[
        "aws_launch_template.a[0].id",
        "aws_launch_template.a[0]",
        "aws_launch_template.a",
    ]);
    assert_binds(&counted, &first, "aws_launch_template.a[0]");
    assert_says(
        &lint_plan(
            &counted,
            &refers_to(&["aws_launch_template.a", "local.which"]),
        ),
        &[UNBOUND],
    );
}

#[test]
fn a_reference_is_followed_through_outputs_and_variables() {
    let module = r#"module.nodes["a.b"]"#;
    let changes = [
        template("module.t", "a"),
        template(module, "other"),
        group(module, "g"),
    ];
    let root = json!({"module_calls": {
        "t": {"module": {"outputs": {"id": {"expression": {"references": ["aws_launch_template.a.id"]}}}}},
        "nodes": {"expressions": {"id": {"references": ["module.t.id", "module.t"]}}, "module": refers_to(&["var.id"])},
    }});
    assert_binds(&changes, &root, "module.t.aws_launch_template.a");
}

#[test]
fn without_a_reference_only_a_modules_one_new_template_is_the_groups() {
    let none = json!({});
    assert_binds(
        &[template("", "a"), group("", "g")],
        &none,
        "aws_launch_template.a",
    );
    for other in [template("", "b"), template("module.t", "b")] {
        assert_says(
            &lint_plan(&[template("", "a"), other, group("", "g")], &none),
            &[UNBOUND],
        );
    }
    assert_says(
        &lint_plan(
            &[template("", "a"), group("", "g")],
            &refers_to(&["var.id"]),
        ),
        &[UNBOUND],
    );
}
