//! The lines of the engine's config file that turn on cluster mode.

use larder_protocol::{
    launch::{BUS_PORT, REDIS_PORT, REDIS_TLS_PORT},
    wire::TlsSettings,
};

use crate::redis::{
    args::RedisArgs,
    engine::{data_dir::NODES_FILE, ports, startup_config::line},
};

pub fn render(args: &RedisArgs, tls: Option<&TlsSettings>) -> std::io::Result<String> {
    let mut settings = vec![
        ("cluster-enabled", "yes".into()),
        ("cluster-config-file", NODES_FILE.into()),
        ("cluster-port", BUS_PORT.to_string()),
        ("cluster-announce-ip", args.pod_ip.to_string()),
        // The engine starts with port 0, so the real port must be announced explicitly.
        ("cluster-announce-port", REDIS_PORT.to_string()),
        ("replica-announce-port", if tls.is_some() { REDIS_TLS_PORT } else { REDIS_PORT }.to_string()),
        // The loss of one shard must not stop the others.
        ("cluster-require-full-coverage", "no".into()),
        // A pod belongs to the shard in its name.
        ("cluster-allow-replica-migration", "no".into()),
        ("cluster-replica-validity-factor", "5".into()),
    ];
    if let Some(tls) = tls {
        settings.extend(ports::tls_settings(tls)?.1);
        settings.extend([
            ("tls-cluster", "yes".into()),
            ("cluster-announce-tls-port", REDIS_TLS_PORT.to_string()),
            // Clients check the certificate against what they are redirected to.
            ("cluster-announce-hostname", format!("{}.{}", args.pod_name, args.peers)),
            ("cluster-preferred-endpoint-type", "hostname".into()),
        ]);
    }
    Ok(settings.iter().map(|(name, value)| line(&[name, value])).collect())
}
