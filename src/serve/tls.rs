//! The certificate, which follows its files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::text_file;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    /// With the texts that it was made from.
    current: RwLock<Option<([String; 2], TlsAcceptor)>>,
}

impl Tls {
    pub fn new(certificate: PathBuf, key: PathBuf) -> Result<Arc<Self>> {
        let tls = Arc::new(Self { certificate, key, current: RwLock::default() });
        tls.load()?;
        tokio::spawn(tls.clone().follow());
        Ok(tls)
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current.read().as_ref().expect("it was loaded at the start").1.clone()
    }

    /// Returns whether the files have changed.
    fn load(&self) -> Result<bool> {
        let texts = [text_file::certificates(&self.certificate)?, text_file::pem(&self.key)?];
        if self.current.read().as_ref().is_some_and(|(old, _)| *old == texts) {
            return Ok(false);
        }
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(texts[0].as_bytes()).collect();
        let chain = chain.with_context(|| format!("cannot read certificates from {certificate}"))?;
        let private = PrivateKeyDer::from_pem_slice(texts[1].as_bytes()).ok();
        let private = private.with_context(|| format!("cannot read an unencrypted PEM private key from {key}"))?;
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, private);
        let config = config.with_context(|| format!("{key} does not go with {certificate}"))?;
        *self.current.write() = Some((texts, Arc::new(config).into()));
        Ok(true)
    }

    /// The two files are seldom replaced at one instant, so the old pair stays until the new one fits.
    async fn follow(self: Arc<Self>) {
        let mut complaint = None;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let tls = self.clone();
            let Ok(loaded) =
                tokio::task::spawn_blocking(move || tls.load().map_err(|error| format!("{error:#}"))).await
            else {
                return;
            };
            match &loaded {
                Ok(true) => tracing::info!("the new certificate is in use"),
                Err(cause) if complaint.as_ref() != Some(cause) => {
                    tracing::warn!("the old certificate stays in use: {cause}")
                }
                _ => {}
            }
            complaint = loaded.err();
        }
    }
}
