//! `coalesce`: ethtool's interrupt moderation.

use prejoin_core::model::Key;

use super::access::Access;
use super::table::{Shape, Table};

const MSG_COALESCE_GET: u8 = 19;
const MSG_COALESCE_SET: u8 = 20;
const A_RX_USECS: u16 = 2;
/// In the order of `ETHTOOL_A_COALESCE_*`, which has no gap from `RX_USECS` on.
const NAMES: &str = "rx-usecs rx-frames rx-usecs-irq rx-frames-irq tx-usecs tx-frames tx-usecs-irq tx-frames-irq \
    stats-block-usecs adaptive-rx adaptive-tx pkt-rate-low rx-usecs-low rx-frames-low tx-usecs-low tx-frames-low \
    pkt-rate-high rx-usecs-high rx-frames-high tx-usecs-high tx-frames-high sample-interval cqe-mode-tx cqe-mode-rx";
const SWITCHES: [&str; 4] = ["adaptive-rx", "adaptive-tx", "cqe-mode-tx", "cqe-mode-rx"];

pub const ACCESS: Access = Access {
    read: |kernel, link| table().read(kernel, link),
    values: None,
    write: |kernel, link, values| table().write(kernel, link, values),
};

fn table() -> Table {
    let fields = NAMES.split(' ').zip(A_RX_USECS..).map(|(name, attribute)| {
        (
            Key::Coalesce(name.to_owned()),
            attribute,
            if SWITCHES.contains(&name) {
                Shape::Switch
            } else {
                Shape::Number
            },
        )
    });
    Table {
        what: "coalescing",
        get: MSG_COALESCE_GET,
        set: MSG_COALESCE_SET,
        fields: fields.collect(),
    }
}

#[test]
fn every_key_of_the_config_has_an_attribute_of_its_type() {
    let schema = prejoin_core::config::Config::schema().to_value();
    let keys = schema["definitions"]["Coalesce"]["properties"]
        .as_object()
        .unwrap();
    let shapes = table()
        .fields
        .into_iter()
        .map(|(key, _, shape)| (key.short_name(), matches!(shape, Shape::Switch)));
    let wanted = keys
        .iter()
        .map(|(name, schema)| (name.clone(), schema.to_string().contains("true")));
    assert_eq!(
        shapes.collect::<std::collections::BTreeMap<_, _>>(),
        wanted.collect()
    );
}
