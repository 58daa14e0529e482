//! `napi`: three of the link's files in sysfs.

use std::fs;

use nix::errno::Errno;
use prejoin_core::model::{Allowed, Key, Link, NapiKey, Reading, Readings, Value, Values};

use super::access::Access;
use crate::kernel::error::{KernelError, ask, set};
use crate::kernel::sockets::Kernel;

const FILES: [(NapiKey, &str); 3] = [
    (NapiKey::DeferHardIrqs, "napi_defer_hard_irqs"),
    (NapiKey::GroFlushTimeout, "gro_flush_timeout"),
    (NapiKey::Threaded, "threaded"),
];

pub const ACCESS: Access = Access {
    read,
    values: None,
    write,
};

fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let dir = kernel.link_dir(link)?;
    let mut readings = Readings::new();
    for (key, file) in FILES {
        let text = ask(format_args!("read {file} of {}", link.name), || {
            Ok(fs::read_to_string(dir.join(file))?)
        });
        let Ok(number) = text.unwrap_or_default().trim().parse::<u32>() else {
            continue;
        };
        let reading = match key {
            NapiKey::Threaded => Reading::new(Value::Switch(number != 0), Allowed::Any),
            _ => Reading::number(number, 0..=i32::MAX.cast_unsigned()),
        };
        readings.insert(Key::Napi(key), reading);
    }
    Ok(readings)
}

fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let dir = kernel.link_dir(link)?;
    for (key, file) in FILES {
        let Some(value) = values.get(&Key::Napi(key)) else {
            continue;
        };
        let number = value
            .number()
            .unwrap_or(u32::from(*value == Value::Switch(true)));
        let written = set(
            format_args!("set napi.{key} {value} on {}", link.name),
            || Ok(fs::write(dir.join(file), number.to_string())?),
        );
        written.map_err(|error| match error.cause.errno {
            Errno::EOPNOTSUPP => error.with_fix(
                "nothing polls this interface now: it must be up, and a veth also needs `offloads: {gro: true}`",
            ),
            _ => error,
        })?;
    }
    Ok(())
}
