//! The launch templates and manifests in what `terraform show -json` prints of a plan or a state.

mod groups;
mod plan;

use serde_json::Value as Json;
use serde_json::error::Category;

use self::groups::NodeGroups;
pub use self::plan::manifests;
use self::plan::{LARGEST_RESOURCE, LAUNCH_TEMPLATE, Plan, Resource};
use super::context::Context;
use super::findings::Findings;
use super::image::Image;
use super::manifest;
use super::nodes::NamedTypes;
use super::rules::{INSTANCE_TYPE_UNKNOWN, UNREADABLE, USER_DATA_UNKNOWN};
use super::template::Template;
use prejoin_core::finding::Mark;
use prejoin_core::source::manifest::NODE_CLASS;
use prejoin_core::text::SourceText;

pub fn check(file: &SourceText, context: &Context<'_>, findings: &mut Findings) {
    let plan = match Plan::parse(&file.content) {
        Ok(plan) => plan,
        Err(error) => return report_unreadable(file, &error, findings),
    };
    let groups = NodeGroups::of(&plan);
    let mut has_user_data = false;
    for resource in &plan.resources {
        let place = file.derived(&resource.address, String::new());
        if resource.has_unknown_user_data() {
            let fix = "lint a plan or the state after the apply, or apply first what the user data depends on";
            findings.add(
                &USER_DATA_UNKNOWN,
                place.whole(),
                "this user data or manifest is not known until the apply",
                fix,
            );
            has_user_data = true;
        } else if let Some(text) = resource.manifest().filter(|text| text.contains(NODE_CLASS)) {
            has_user_data |=
                manifest::check(&place.with(text).to_yaml(), context, findings).has_user_data;
        } else if resource.kind == LAUNCH_TEMPLATE {
            let template = read_template(resource, groups.using(resource));
            if let Some(encoded) = resource.text("user_data") {
                template.check_encoded(
                    &place.with(encoded.to_owned()),
                    "decoded",
                    context,
                    findings,
                );
                has_user_data = true;
            } else {
                has_user_data |= template.check_without_user_data(place.whole(), findings);
            }
        }
    }
    for group in groups.unbound.iter().filter(|_| has_user_data) {
        let message = "the plan does not show which launch template this node group uses";
        let fix = "give its types with --instance-type, or lint the state after the apply";
        let place = file.derived(&group.address, String::new());
        let added = findings.add(&INSTANCE_TYPE_UNKNOWN, place.whole(), message, fix);
        added.into_note(
            "no user data was checked against the group's `instance_types` and `ami_type`",
        );
    }
    if !has_user_data {
        manifest::note_no_user_data(
            file,
            "the plan has no launch template or EC2NodeClass with user data",
            findings,
        );
    }
}

/// serde's own words may quote a value, which may be a secret.
fn report_unreadable(file: &SourceText, error: &serde_json::Error, findings: &mut Findings) {
    let what = match error.classify() {
        Category::Eof => "is cut short",
        Category::Data => &format!(
            "is not as Terraform prints it, or has a resource for nodes of over {} MiB",
            LARGEST_RESOURCE >> 20
        ),
        _ => "is damaged, or has other output around it",
    };
    let mark = Mark {
        line: error.line().max(1),
        column: error.column().max(1),
    };
    findings.add(
        &UNREADABLE,
        file.at(Some(mark)),
        format!("the plan's JSON {what}"),
        "save it again, with no wrapper around Terraform: `terraform show -json PLAN >plan.json`",
    );
}

fn read_template(resource: &Resource, groups: &[&Resource]) -> Template {
    let of_groups = groups
        .iter()
        .filter_map(|group| group.change.after["instance_types"].as_array())
        .flatten();
    let queues = resource.change.after["network_interfaces"][0]["ena_queue_count"].as_u64();
    let types = NamedTypes {
        queues: queues
            .and_then(|queues| queues.try_into().ok())
            .filter(|queues| *queues > 0),
        ..NamedTypes::of(
            of_groups
                .filter_map(Json::as_str)
                .chain(resource.text("instance_type")),
        )
    };
    let image_id = if resource.is_unknown("/image_id") {
        Some("")
    } else {
        resource.text("image_id")
    };
    Template {
        types,
        own_image: image_id.map(Image::named),
        group_images: groups
            .iter()
            .map(|group| Image::named(group.text("ami_type").unwrap_or_default()))
            .collect(),
        is_for_nodes: false,
    }
}
