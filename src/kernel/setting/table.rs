//! The settings that ethtool carries as a flat list of values.

use netlink_packet_core::DefaultNla;
use prejoin_core::model::{Allowed, Key, Link, Reading, Readings, Value, Values};

use crate::kernel::attribute::{self, Attributes};
use crate::kernel::error::KernelError;
use crate::kernel::sockets::Kernel;

/// A pair of GET and SET messages that carry them.
#[derive(Debug)]
pub struct Table {
    pub what: &'static str,
    pub get: u8,
    pub set: u8,
    /// Each key, with the number and the shape of its attribute.
    pub fields: Vec<(Key, u16, Shape)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A number whose maximum comes in this other attribute of the reply.
    UpTo(u16),
    Number,
    Switch,
}

impl Table {
    /// The kernel leaves out of its reply the fields that a driver does not have.
    pub fn read(self, kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        let reply = kernel.ethtool()?.get(link, self.get, self.what)?;
        let reply = Attributes(&reply);
        let mut readings = Readings::new();
        for (key, attribute, shape) in self.fields {
            let Some(number) = reply.number(attribute) else {
                continue;
            };
            let reading = match shape {
                Shape::UpTo(maximum) => {
                    let Some(maximum) = reply.number(maximum) else {
                        continue;
                    };
                    Reading::number(number, 1..=maximum)
                }
                Shape::Number => Reading::new(Value::Number(number), Allowed::Any),
                Shape::Switch => Reading::new(Value::Switch(number != 0), Allowed::Any),
            };
            readings.insert(key, reading);
        }
        Ok(readings)
    }

    pub fn write(self, kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        let attributes =
            self.fields
                .iter()
                .filter_map(|(key, attribute, _)| match values.get(key)? {
                    Value::Switch(is_on) => {
                        Some(DefaultNla::new(*attribute, vec![u8::from(*is_on)]))
                    }
                    value => Some(attribute::number(*attribute, value.number()?)),
                });
        kernel
            .ethtool()?
            .set(link, self.set, attributes.collect(), values)
    }
}
