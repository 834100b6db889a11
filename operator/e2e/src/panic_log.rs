//! Copies each panic message to a file. `cargo xtask test` prints the file last, below the pages of logs.

use std::{fs::OpenOptions, io::Write, panic, sync::Once};

pub fn record_panics() {
    static HOOK: Once = Once::new();
    let Some(path) = std::env::var_os("LARDER_TEST_PANICS") else { return };
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let entry = format!("\n{} {info}\n", std::thread::current().name().unwrap_or("a thread"));
            let _ = OpenOptions::new().append(true).open(&path).and_then(|mut file| file.write_all(entry.as_bytes()));
            print(info);
        }));
    });
}
