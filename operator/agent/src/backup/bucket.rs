//! A location in S3, Google Cloud Storage or Azure. Credentials come from this process's environment.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use larder_protocol::backup::{AUTHORITIES, BackupManifest, MANIFEST_FILE, StoreRequest, is_store_variable};
use object_store::{
    Certificate, ClientOptions, Error, ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder, path::Path,
};

/// Shorter than the 60 s after which an engine disconnects a stalled reader of its snapshot.
const RETRY_FOR: Duration = Duration::from_secs(40);
const MAX_MANIFEST: u64 = 1 << 20;

pub struct Bucket {
    pub store: Box<dyn ObjectStore>,
    pub path: Path,
}

/// The object store's environment variables, trimmed: a Secret made from a file often ends in a newline.
fn variables() -> impl Iterator<Item = (String, String)> {
    let texts =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    texts.filter(|(name, _)| is_store_variable(name)).map(|(name, value)| (name, value.trim().to_owned()))
}

/// Redacts credentials in an error, since a server that refuses a signature may quote the request.
pub fn without_secrets(text: String) -> String {
    let is_secret =
        |name: &str| ["KEY", "TOKEN", "SECRET"].iter().any(|it| name.contains(it)) && !name.ends_with("FILE");
    let secrets = variables().filter(|(name, value)| is_secret(name) && value.len() >= 8);
    secrets.fold(text, |text, (name, value)| text.replace(&value, &format!("[{name}]")))
}

fn client_options(request: &StoreRequest) -> Result<ClientOptions> {
    // The engines' images have no list of CAs.
    let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    let own = Certificate::from_pem_bundle(std::env::var(AUTHORITIES).unwrap_or_default().as_bytes());
    let roots = public.chain(own.with_context(|| format!("cannot read {AUTHORITIES} in the store's Secret"))?);
    let options = roots.fold(ClientOptions::new(), ClientOptions::with_root_certificate);
    // A download is a single request, so it has no overall timeout.
    let options = options.with_timeout_disabled().with_read_timeout(Duration::from_secs(60));
    Ok(options.with_allow_http(request.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http:"))))
}

impl Bucket {
    pub fn open(request: &StoreRequest) -> Result<Self> {
        let (scheme, place) = request.url.split_once("://").context("the URL has no scheme")?;
        let (name, path) = place.split_once('/').unwrap_or((place, ""));
        macro_rules! build {
            ($builder:ident, $prefix:literal, $endpoint:literal, $name:literal) => {{
                let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
                let builder = $builder::new().with_client_options(client_options(request)?).with_retry(retry);
                let of_spec =
                    [($endpoint, &request.endpoint), ("region", &request.region), ($name, &Some(name.to_owned()))];
                let settings = variables()
                    .filter(|(name, _)| name.starts_with($prefix))
                    .chain(of_spec.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))))
                    .filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)));
                Box::new(settings.fold(builder, |builder, (key, value)| builder.with_config(key, value)).build()?)
            }};
        }
        let store: Box<dyn ObjectStore> = match scheme {
            "s3" => build!(AmazonS3Builder, "AWS_", "endpoint", "bucket"),
            "gs" => build!(GoogleCloudStorageBuilder, "GOOGLE_", "base_url", "bucket"),
            "az" => build!(MicrosoftAzureBuilder, "AZURE_", "endpoint", "container_name"),
            _ => bail!("the URL's scheme is {scheme}, but must be s3, gs or az"),
        };
        Ok(Self { store, path: Path::parse(path)? })
    }

    pub async fn manifest_in(&self, folder: &Path) -> Result<Option<BackupManifest>> {
        let path = folder.clone().join(MANIFEST_FILE);
        let found = match self.store.get(&path).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            other => other?,
        };
        ensure!(found.meta.size <= MAX_MANIFEST, "{path} is too large to be a manifest");
        let json: serde_json::Value =
            serde_json::from_slice(&found.bytes().await?).with_context(|| format!("{path} is damaged"))?;
        let format = json["format"].as_u64().unwrap_or_default();
        ensure!(format <= BackupManifest::FORMAT.into(), "{path} has the format {format}, which needs a later Larder");
        serde_json::from_value(json).with_context(|| format!("{path} is damaged"))
    }
}

#[cfg(test)]
mod tests {
    use larder_protocol::backup::StoreOperation;

    use super::*;

    #[test]
    fn a_url_gives_the_bucket_and_a_literal_path() {
        let open = |url: &str| {
            let request = StoreRequest {
                operation: StoreOperation::Restore,
                url: url.into(),
                endpoint: None,
                region: None,
                scope: None,
            };
            Bucket::open(&request)
                .map(|it| format!("{} {}", it.store, it.path))
                .unwrap_or_else(|error| error.to_string())
        };
        assert_eq!(open("s3://caches/a b/100%/"), "AmazonS3(caches) a b/100%");
        assert_eq!(open("gs://caches"), "GoogleCloudStorage(caches) ");
        assert!(open("az://caches/a").contains("Account must be specified"));
    }
}
