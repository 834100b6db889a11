//! Memcached's command line, apart from TLS and the password.

use larder_protocol::{
    launch::{EXTSTORE_DIR, MEMCACHED_PORT, env},
    memory::{self, MIB},
};

/// Memcached takes only item sizes that are a multiple of its largest slab chunk.
const CHUNK: u64 = 512 * 1024;
/// Extstore has a write buffer for each kind of page. They do not count towards the memory for items.
const WRITE_BUFFERS: u64 = 8;

#[derive(clap::Args)]
pub struct EngineOptions {
    /// The container's memory limit in bytes; 0 keeps Memcached's default
    #[arg(long, env = env::MEMORY, default_value_t = 0)]
    memory: u64,
    /// The number of worker threads
    #[arg(long, env = env::THREADS, default_value_t = 4)]
    threads: u32,
    /// The most client connections at a time
    #[arg(long, env = env::MAX_CONNECTIONS, default_value_t = 1024)]
    max_connections: u64,
    /// The size of the largest item, in bytes
    #[arg(long, env = env::MAX_ITEM_SIZE, default_value_t = memory::MIB)]
    max_item_size: u64,
    /// The bytes for items, if they are not to be derived from the memory limit
    #[arg(long, env = env::ITEM_MEMORY)]
    item_memory: Option<u64>,
    /// Options for --extended, separated by commas
    #[arg(long, env = env::EXTENDED_OPTIONS)]
    extended_options: Option<String>,
    /// How many times to pass -v
    #[arg(long, env = env::VERBOSITY, default_value_t = 0)]
    verbosity: usize,
    /// The size of the extstore file, in bytes
    #[arg(long, env = env::EXTSTORE_SIZE)]
    extstore_size: Option<u64>,
}

impl EngineOptions {
    pub fn for_memcached(&self) -> Vec<String> {
        let item_size = self.max_item_size.next_multiple_of(CHUNK);
        let mut arguments = vec![
            format!("--port={MEMCACHED_PORT}"),
            format!("--threads={}", self.threads),
            format!("--conn-limit={}", self.max_connections),
            format!("--max-item-size={item_size}"),
        ];
        let mut available = self.memory;
        if let Some(size) = self.extstore_size {
            // A write buffer must hold the largest item, and must divide a page.
            let buffer = item_size.next_power_of_two().max(4 * MIB);
            arguments.push(format!(
                "--extended=ext_path={EXTSTORE_DIR}/items:{}M,ext_wbuf_size={}",
                size / MIB,
                buffer / MIB
            ));
            available -= (WRITE_BUFFERS * buffer).min(available / 2);
        }
        let derived = (available > 0).then(|| memory::memcached_mib(available, self.max_connections));
        let mebibytes = self.item_memory.map(|bytes| bytes / MIB).or(derived);
        arguments.extend(mebibytes.map(|it| format!("--memory-limit={it}")));
        arguments.extend(self.extended_options.iter().map(|options| format!("--extended={options}")));
        arguments.extend(vec!["-v".into(); self.verbosity]);
        arguments
    }
}
