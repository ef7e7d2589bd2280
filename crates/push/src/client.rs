//! Sends one request, and says what its answer means.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use cupper_analysis::say;
use ureq::http::Response;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use ureq::{Agent, Body};

use crate::backoff::{Backoff, retry_after};
use crate::headers::{Headers, TOKEN_VARIABLE};
use crate::{Endpoint, Parcel, Protocol, Settings, Variables, fingerprint, otlp, tls};

const USER_AGENT: &str = concat!("cupper/", env!("CARGO_PKG_VERSION"));
const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: u64 = 64 << 10;
const LONGEST_CAUSE: usize = 300;

/// A back end, and the means to reach it.
pub struct Client {
    /// Its address.
    pub endpoint: Endpoint,
    agent: Agent,
    headers: Headers,
    compresses: bool,
}

/// What became of a request.
pub(crate) enum Verdict {
    /// With the server's warning, if it gave one.
    Accepted(Option<String>),
    /// It must not be sent again.
    Refused(String),
    Later(Setback),
}

#[derive(Default)]
pub(crate) struct Setback {
    pub cause: String,
    /// The pause that the server has asked for.
    pub pause: Option<Duration>,
    /// Whether other requests might fare better.
    pub is_suspect: bool,
}

impl Client {
    /// Checks the settings, and contacts nobody.
    pub fn new(url: &str, settings: &Settings, variables: &Variables) -> Result<Self> {
        let endpoint = Endpoint::parse(url, variables)?;
        // The credentials of a Collector are not for Pyroscope.
        let none = Variables::default();
        let otel = if endpoint.protocol == Protocol::Otlp { variables } else { &none };
        let headers = Headers::new(&endpoint, settings, variables.get(TOKEN_VARIABLE), otel)?;
        let timeout = setting(otel, "TIMEOUT", |millis| millis.parse().ok())
            .map_or(TIMEOUT, |millis: u32| Duration::from_millis(millis.into()));
        let compresses = setting(otel, "COMPRESSION", |name| match name {
            "gzip" => Some(true),
            "none" => Some(false),
            _ => None,
        });
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            // A redirect would take the headers to a host that the user has not named.
            .max_redirects(0)
            .user_agent(USER_AGENT)
            .timeout_global(Some(timeout).filter(|timeout| !timeout.is_zero()))
            .proxy(endpoint.proxy(variables)?);
        if endpoint.uses_tls() {
            config = config.tls_config(tls::config(settings.tls_files(otel))?);
        }
        let agent = config.build().into();
        Ok(Self { endpoint, agent, headers, compresses: compresses.unwrap_or(true) })
    }

    /// A name for the address and the account there, which gives away neither.
    pub fn key(&self) -> String {
        let url = self.endpoint.url("");
        hex::encode(&fingerprint(&[vec![url.as_bytes()], self.headers.account()].concat())[..6])
    }

    /// Sends `parcel`, trying again for as long as `patience` lasts.
    pub fn deliver(&self, parcel: &Parcel, patience: Duration) -> Result<()> {
        let (start, mut backoff, mut has_waited) = (Instant::now(), Backoff::default(), false);
        loop {
            let Setback { cause, pause, .. } = match self.send(parcel) {
                Verdict::Accepted(warning) => {
                    warning.inspect(|warning| say(format_args!("the back end warns: {warning}")));
                    return Ok(());
                }
                Verdict::Refused(cause) => bail!("{cause}"),
                Verdict::Later(setback) => setback,
            };
            let pause = backoff.next().max(pause.unwrap_or_default());
            if start.elapsed() + pause > patience {
                bail!("{cause}");
            } else if !std::mem::replace(&mut has_waited, true) {
                say(format_args!("{}: {cause}; trying again", self.endpoint));
            }
            std::thread::sleep(pause);
        }
    }

    pub(crate) fn send(&self, parcel: &Parcel) -> Verdict {
        let later = |cause| Verdict::Later(Setback { cause, ..Setback::default() });
        let (headers, mut secrets) = match self.headers.current() {
            Ok(current) => current,
            Err(error) => return later(format!("{error:#}")),
        };
        let mut request = self.agent.post(self.endpoint.url(&parcel.query));
        request.headers_mut().into_iter().for_each(|all| all.clone_from(&headers));
        let sent = match self.endpoint.protocol {
            Protocol::Pyroscope => {
                request.content_type("application/octet-stream").send(&parcel.body)
            }
            Protocol::Otlp if self.compresses => request
                .content_type(otlp::MEDIA_TYPE)
                .header(CONTENT_ENCODING, "gzip")
                .send(&parcel.body),
            Protocol::Otlp => match parcel.unpacked() {
                Ok(body) => request.content_type(otlp::MEDIA_TYPE).send(&body),
                Err(error) => return Verdict::Refused(format!("the request is damaged: {error}")),
            },
        };
        secrets.extend(self.endpoint.query.clone().filter(|query| !query.is_empty()));
        match sent {
            Ok(answer) => self.judge(answer, &secrets),
            Err(ureq::Error::Timeout(_)) => later("no answer in time".into()),
            Err(ureq::Error::Io(error)) => later(error.to_string()),
            Err(error) => later(quoted(&error.to_string(), &secrets)),
        }
    }

    fn judge(&self, answer: Response<Body>, secrets: &[String]) -> Verdict {
        let (head, body) = answer.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let is_of_type =
            |wanted| header(CONTENT_TYPE).is_some_and(|found| found.starts_with(wanted));
        let mut bytes = Vec::new();
        let _ = body.into_reader().take(LONGEST_ANSWER).read_to_end(&mut bytes);
        if head.status.is_success() {
            return match otlp::partial_success(&bytes).filter(|_| is_of_type(otlp::MEDIA_TYPE)) {
                _ if is_of_type("text/html") && !bytes.is_empty() => {
                    Verdict::Refused("the answer is a web page, so the address is wrong".into())
                }
                Some((0, warning)) => {
                    Verdict::Accepted((!warning.is_empty()).then(|| quoted(&warning, secrets)))
                }
                Some((_, cause)) => {
                    Verdict::Refused(format!("rejected: {}", quoted(&cause, secrets)))
                }
                None => Verdict::Accepted(None),
            };
        }
        let message = otlp::status_message(&bytes).filter(|_| is_of_type(otlp::MEDIA_TYPE));
        let message = quoted(&message.unwrap_or(String::from_utf8_lossy(&bytes).into()), secrets);
        let cause = format!("{}: {message}", head.status).trim_end_matches([':', ' ']).to_owned();
        match self.endpoint.protocol.is_passing(head.status.as_u16()) {
            true => Verdict::Later(Setback {
                cause,
                pause: header(RETRY_AFTER).and_then(|value| retry_after(value, SystemTime::now())),
                is_suspect: head.status == 500,
            }),
            false => Verdict::Refused(cause),
        }
    }
}

/// The specification wants a warning for a value that is not understood, and then the default.
fn setting<T>(otel: &Variables, name: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let (variable, value) = otel.exporter(name)?;
    parse(&value.to_ascii_lowercase()).or_else(|| {
        say(format_args!("ignoring {variable}: {value:?} is not understood"));
        None
    })
}

/// A server's words, made fit for a log. Some repeat the credentials that they have turned down.
fn quoted(text: &str, secrets: &[String]) -> String {
    let text = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_CAUSE).collect()
}
