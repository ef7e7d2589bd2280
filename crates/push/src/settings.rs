//! The options that every push takes.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::{Resource, Variables};

const LEAST_SPOOL: u64 = 100_000;

/// How to reach a back end, and what to tell it.
#[derive(clap::Args)]
#[command(next_help_heading = "Back end", about = None, long_about = None)]
pub struct Settings {
    /// The service's name [default: OTEL_SERVICE_NAME, or else the name of what is profiled]
    #[arg(long, value_name = "NAME", requires = "url")]
    pub service: Option<String>,
    /// The tenant, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID", requires = "url")]
    pub tenant: Option<String>,
    /// A file that holds a bearer token, or the password of the URL's user. It is read for each request
    /// [default: the variable CUPPER_PUSH_TOKEN]
    #[arg(long, value_name = "FILE", requires = "url")]
    pub token_file: Option<PathBuf>,
    /// A header for each request; may be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    pub header: Vec<String>,
    /// The certificates to trust in place of the system's, as PEM
    #[arg(long, value_name = "FILE", requires = "url")]
    pub ca_cert: Option<PathBuf>,
    /// Our own certificate, as PEM
    #[arg(long, value_name = "FILE", requires = "url")]
    pub client_cert: Option<PathBuf>,
    /// Its private key, if that is not in the same file
    #[arg(long, value_name = "FILE", requires = "url")]
    pub client_key: Option<PathBuf>,
    /// Where profiles wait for the back end [default: under ~/.local/state/cupper]
    #[arg(long, value_name = "FOLDER", requires = "url")]
    pub spool: Option<PathBuf>,
    /// How much may wait there. Beyond that, the oldest is dropped
    #[arg(long, value_name = "SIZE", default_value = "100MB", value_parser = size, requires = "url")]
    pub spool_limit: u64,
    /// Serve Prometheus metrics at /metrics. A port alone is on loopback
    #[arg(long, value_name = "[HOST:]PORT", value_parser = address, requires = "url")]
    pub metrics: Option<SocketAddr>,
}

impl Settings {
    /// What the options say of a process, and then its `own` settings, and then what we have `inherited`.
    pub fn resource(&self, own: &Resource, inherited: &Resource) -> Resource {
        Resource::default().or_service(self.service.as_deref().unwrap_or("")).or(own).or(inherited)
    }

    /// The options that name files for TLS, or else for OTLP the variables that do.
    pub(crate) fn tls_files(&self, otel: &Variables) -> [Option<PathBuf>; 3] {
        [
            (&self.ca_cert, "CERTIFICATE"),
            (&self.client_cert, "CLIENT_CERTIFICATE"),
            (&self.client_key, "CLIENT_KEY"),
        ]
        .map(|(option, setting)| option.clone().or_else(|| Some(otel.exporter(setting)?.1.into())))
    }
}

fn size(text: &str) -> Result<u64> {
    let bytes = text.trim().parse::<ByteSize>().ok().map(|size| size.0);
    bytes.filter(|bytes| *bytes >= LEAST_SPOOL).context("it is not a size of 100kB or more")
}

fn address(text: &str) -> Result<SocketAddr> {
    if let Ok(port) = text.trim().trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.trim().to_socket_addrs().ok().and_then(|mut found| found.next());
    found.context("write a port such as 9464, or an address such as 0.0.0.0:9464")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_are_on_loopback_unless_a_host_is_named() {
        let found =
            ["9464", ":9464", "0.0.0.0:9464"].map(|text| address(text).unwrap().to_string());
        assert_eq!(found, ["127.0.0.1:9464", "127.0.0.1:9464", "0.0.0.0:9464"]);
    }
}
