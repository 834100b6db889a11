//! Downloads what a lab needs, in the background. It compiles long before xtask does, so `cargo xtask` runs it meanwhile.

use std::env;
use std::process::{Command, Stdio};

fn main() -> anyhow::Result<()> {
    if env::args_os().nth(1).is_some() {
        return larder_lab::download(larder_lab::Variant::Usual);
    }
    Command::new(env::current_exe()?).arg("--foreground").stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    Ok(())
}
