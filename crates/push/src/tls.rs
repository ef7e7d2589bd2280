//! Certificates.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// From the files of the certificates to trust, of our own, and of its key.
pub(crate) fn config([trusted, own, key]: [Option<PathBuf>; 3]) -> Result<TlsConfig> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider();
    let roots = trusted.as_deref().map_or_else(system_certificates, certificates)?;
    let identity = match (&own, &key) {
        (Some(own), key) => Some(identity(own, key.as_ref().unwrap_or(own), &provider)?),
        (None, Some(_)) => bail!("a client key needs its certificate: give --client-cert"),
        (None, None) => None,
    };
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider.into())
        .root_certs(RootCerts::new_with_certs(&for_ureq(&roots)))
        .client_cert(identity)
        .build())
}

fn identity(own: &Path, key: &Path, provider: &CryptoProvider) -> Result<ClientCert> {
    let (chain, pem) = (certificates(own)?, read(key)?);
    let parsed = PrivateKeyDer::from_pem_slice(&pem).ok();
    let parsed = parsed.with_context(|| format!("{key:?} holds no private key as PEM"))?;
    // ureq would find this out at the first request, and panic.
    CertifiedKey::from_der(chain.clone(), parsed, provider).with_context(|| {
        format!("the key in {key:?} does not work with the certificate in {own:?}")
    })?;
    Ok(ClientCert::new_with_certs(&for_ureq(&chain), PrivateKey::from_pem(&pem)?))
}

fn system_certificates() -> Result<Vec<CertificateDer<'static>>> {
    let found = rustls_native_certs::load_native_certs().certs;
    ensure!(!found.is_empty(), "this system has no certificates to trust: give --ca-cert");
    Ok(found)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(&read(path)?).map_while(Result::ok).collect();
    ensure!(!found.is_empty(), "{path:?} holds no certificate as PEM");
    Ok(found)
}

fn for_ureq(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {path:?}"))
}
