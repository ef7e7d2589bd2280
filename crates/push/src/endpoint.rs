//! Where profiles go. Nothing here quotes the user's text, which may hold a password.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use ureq::Proxy;
use ureq::http::Uri;

use crate::{Protocol, Variables};

const FORMS: &str = "write otlp+http://HOST:4318 or pyroscope+http://HOST:4040, or either with https, or just otlp to go by OTEL_EXPORTER_OTLP_ENDPOINT";

/// The address of a back end. It is shown without its password and query.
pub struct Endpoint {
    /// How it takes profiles.
    pub protocol: Protocol,
    /// From the scheme to the path.
    address: String,
    host: String,
    pub(crate) query: Option<String>,
    /// A user and a password.
    pub(crate) login: Option<(String, String)>,
}

impl Endpoint {
    /// Reads `otlp+URL`, `pyroscope+URL`, or `otlp` for the address that `variables` give.
    pub fn parse(text: &str, variables: &Variables) -> Result<Self> {
        let (name, url) = text.trim().split_once('+').unwrap_or((text.trim(), ""));
        match (name.to_ascii_lowercase().as_str(), url) {
            ("otlp", "") => Self::of_variables(variables),
            ("otlp", url) => Self::of_url(Protocol::Otlp, url, false),
            ("pyroscope", url) => Self::of_url(Protocol::Pyroscope, url, false),
            _ => bail!("the address does not say which back end it is: {FORMS}"),
        }
    }

    fn of_variables(variables: &Variables) -> Result<Self> {
        if let Some((name, transport)) = variables.exporter("PROTOCOL") {
            ensure!(
                !transport.eq_ignore_ascii_case("grpc"),
                "{name} asks for gRPC, and cupper speaks HTTP: give the address of the HTTP receiver, as in otlp+http://HOST:4318"
            );
        }
        match variables.exporter("ENDPOINT") {
            Some((name, url)) => {
                Self::of_url(Protocol::Otlp, url, name.contains("PROFILES")).context(name)
            }
            None => Self::of_url(Protocol::Otlp, "http://localhost:4318", false),
        }
    }

    /// Unless the URL `is_whole`, it gets the protocol's path if it lacks that.
    fn of_url(protocol: Protocol, url: &str, is_whole: bool) -> Result<Self> {
        let malformed = || format!("the address is no HTTP URL: {FORMS}");
        let uri: Uri = url.parse().ok().with_context(malformed)?;
        let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme));
        let (scheme, authority) = scheme.zip(uri.authority()).with_context(malformed)?;
        let (login, place) =
            authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        ensure!(
            url.matches('@').count() == authority.as_str().matches('@').count(),
            "the address has an @ after its host; in a password, write / as %2F, ? as %3F and # as %23"
        );
        ensure!(
            !authority.host().is_empty()
                && (place == authority.host() || authority.port().is_some()),
            "the address has no host, or a port that is no number"
        );
        let (base, ending) = (uri.path().trim_end_matches('/'), protocol.path());
        let path = match is_whole {
            true => uri.path().into(),
            false => format!("{}{ending}", base.trim_end_matches(ending)),
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        Ok(Self {
            protocol,
            address: format!("{scheme}://{place}{path}"),
            host: authority.host().into(),
            query: uri.query().map(String::from),
            login: (!login.is_empty()).then(|| (decode(user), decode(password))),
        })
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.address.starts_with("https:")
    }

    /// As curl chooses it. ureq alone would send plain HTTP through `HTTPS_PROXY`.
    pub(crate) fn proxy(&self, variables: &Variables) -> Result<Option<Proxy>> {
        let own = if self.uses_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let names =
            [own, "ALL_PROXY"].into_iter().flat_map(|name| [name.to_lowercase(), name.into()]);
        let uri = self.address.parse()?;
        let is_exempt = self.is_loopback()
            || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(&uri));
        let named =
            names.filter(|_| !is_exempt).find_map(|name| Some((variables.get(&name)?, name)));
        named
            .map(|(url, name)| Proxy::new(url).ok().with_context(|| format!("{name} is no URL")))
            .transpose()
    }

    fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    /// The URL for a request that adds `query`.
    pub(crate) fn url(&self, query: &str) -> String {
        let parts = [self.query.as_deref().unwrap_or(""), query];
        let query = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("&");
        if query.is_empty() { self.address.clone() } else { format!("{}?{query}", self.address) }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.address)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(text: &str, variables: &[(&str, &str)]) -> String {
        Endpoint::parse(text, &variables.iter().copied().collect())
            .map_or_else(|error| format!("{error:#}"), |endpoint| endpoint.to_string())
    }

    #[test]
    fn a_base_gets_the_path_once() {
        for (text, address) in [
            ("otlp+http://c:4318", "http://c:4318/v1development/profiles"),
            (" OTLP+HTTPS://c/x/ ", "https://c/x/v1development/profiles"),
            ("otlp+http://c/v1development/profiles", "http://c/v1development/profiles"),
            ("pyroscope+https://7:key@[::1]:4040/ingest/?key=1", "https://[::1]:4040/ingest"),
        ] {
            assert_eq!(shown(text, &[]), address);
        }
    }

    #[test]
    fn the_variable_for_profiles_wins_and_is_taken_whole() {
        let general = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://a/b/");
        let own = ("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", "http://c");
        assert_eq!(shown("otlp", &[general]), "http://a/b/v1development/profiles");
        assert_eq!(shown("otlp", &[general, own]), "http://c/");
        assert_eq!(shown("otlp+http://d", &[own]), "http://d/v1development/profiles");
        assert!(
            shown("otlp", &[general, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).contains("gRPC")
        );
    }

    #[test]
    fn a_proxy_serves_only_its_own_scheme_and_never_loopback() {
        let variables = Variables::from_iter([("HTTPS_PROXY", "http://proxy:3128")]);
        let found = ["otlp+https://c", "otlp+http://c", "otlp+https://[::1]"].map(|text| {
            Endpoint::parse(text, &variables)
                .unwrap()
                .proxy(&variables)
                .unwrap()
                .map(|proxy| proxy.port())
        });
        assert_eq!(found, [Some(3128), None, None]);
    }

    #[test]
    fn refusals_name_the_cause() {
        for (text, cause) in [
            ("http://c:4318", "which back end"),
            ("otlp+grpc://c:4317", "no HTTP URL"),
            ("pyroscope", "no HTTP URL"),
            ("otlp+http://c:99999", "port"),
            ("otlp+http://user:pass/word@c", "%2F"),
        ] {
            assert!(shown(text, &[]).contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_password_is_shown(password in "[ -~]{0,3}hunter2[ -~]{0,3}", scheme in "(otlp\\+)?(http|ftp)") {
            let text = shown(&format!("{scheme}://user:{password}@host/?key=hunter2"), &[]);
            prop_assert!(!text.contains("hunter2"), "{}", text);
        }
    }
}
