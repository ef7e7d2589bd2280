//! The headers that say who we are. No error quotes a value.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::variables::pairs;
use crate::{Endpoint, Settings, Variables};

/// Holds a token, where a file is too much trouble.
pub const TOKEN_VARIABLE: &str = "CUPPER_PUSH_TOKEN";
const TENANT: &str = "x-scope-orgid";
/// Shorter values would blank out ordinary words and numbers.
const SHORTEST_SECRET: usize = 4;

pub(crate) struct Headers {
    fixed: HeaderMap,
    user: Option<String>,
    /// The token, or the user's password.
    secret: Option<String>,
    /// Where that is instead. Kubernetes replaces such files while we run.
    token_file: Option<PathBuf>,
}

impl Headers {
    pub fn new(
        endpoint: &Endpoint,
        settings: &Settings,
        token: Option<&str>,
        otel: &Variables,
    ) -> Result<Self> {
        let mut fixed = HeaderMap::new();
        if let Some((variable, list)) = otel.exporter("HEADERS") {
            let set_all = |all: Vec<(String, String)>| {
                all.iter().try_for_each(|(name, value)| set(&mut fixed, name, value))
            };
            pairs(list).and_then(set_all).context(variable)?;
        }
        for header in &settings.header {
            let (name, value) =
                header.split_once([':', '=']).context("write --header as 'NAME: VALUE'")?;
            set(&mut fixed, name, value).context("--header")?;
        }
        if let Some(tenant) = &settings.tenant {
            set(&mut fixed, TENANT, tenant).context("--tenant")?;
        }
        let (user, password) = endpoint.login.clone().unzip();
        let secret = password.filter(|password| !password.is_empty()).or(token.map(String::from));
        let headers = Self { fixed, user, secret, token_file: settings.token_file.clone() };
        headers.current().map(|_| headers)
    }

    /// The headers, and the texts in them that no message may show.
    pub fn current(&self) -> Result<(HeaderMap, Vec<String>)> {
        let read = |path: &PathBuf| {
            let text =
                std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
            let token = text.trim_start_matches('\u{feff}').trim();
            ensure!(!token.is_empty(), "{path:?} holds no token");
            Ok(token.to_owned())
        };
        let secret = self.token_file.as_ref().map(read).transpose()?.or(self.secret.clone());
        let authorization = match (&self.user, secret.as_deref()) {
            (Some(user), password) => {
                let login = format!("{user}:{}", password.unwrap_or(""));
                Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
            }
            (None, token) => {
                token.map(|token| format!("Bearer {}", token.trim_start_matches("Bearer ")))
            }
        };
        let mut headers = self.fixed.clone();
        if let Some(value) = authorization {
            set(&mut headers, AUTHORIZATION.as_str(), &value).context("the token")?;
        }
        let values = headers.iter().filter(|(name, _)| *name != TENANT);
        let last_words = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        let mut secrets: Vec<_> = last_words.map(String::from).chain(secret).collect();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        Ok((headers, secrets))
    }

    /// Tells apart those who share an address. It stays the same when the token in a file is replaced.
    pub fn account(&self) -> Vec<&[u8]> {
        let login = [&self.user, &self.secret].into_iter().flatten().map(String::as_bytes);
        let file = self.token_file.iter().map(|path| path.as_os_str().as_encoded_bytes());
        self.fixed.values().map(HeaderValue::as_bytes).chain(login).chain(file).collect()
    }
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<()> {
    let name = HeaderName::try_from(name.trim()).ok().context("a header's name is malformed")?;
    let value = HeaderValue::try_from(value.trim()).ok().filter(|value| value.to_str().is_ok());
    headers.insert(name, value.context("a header's value must be one line of ASCII")?);
    Ok(())
}
