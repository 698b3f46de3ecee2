use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use e2ecalls::Credential;
use helper_loc::T;
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ClientCapabilities};
use rmcp::service::ClientLifecycleMode;

use crate::telemetry::Naming;
use crate::{Checked, Session};

type Recognise =
    dyn Fn(Result<&CallToolResult, &ErrorData>) -> Option<e2ecalls::Outcome> + Send + Sync;

/// One configuration of a server. Every setting has a default that suits an ordinary one.
#[derive(Clone)]
#[must_use = "a server does nothing until `start`"]
pub struct Server {
    pub(crate) address: Address,
    pub(crate) launch: Launch,
    pub(crate) bearer_token: Option<String>,
    /// The fields that describe it.
    pub(crate) line: e2ecalls::Session,
    pub(crate) naming: Naming,
    pub(crate) receiver_port: u16,
    pub(crate) recognise: Option<Arc<Recognise>>,
    pub(crate) lifecycle: Option<ClientLifecycleMode>,
    pub(crate) client_capabilities: ClientCapabilities,
    pub(crate) timeout: Duration,
    span_wait: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) enum Address {
    Program(OsString),
    Url(String),
}

#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub(crate) args: Vec<OsString>,
    pub(crate) vars: Vec<(OsString, OsString)>,
    pub(crate) dir: Option<PathBuf>,
}

impl Server {
    /// A server that each test starts, and talks to over its standard streams.
    pub fn stdio(program: impl AsRef<OsStr>) -> Self {
        Self::new(Address::Program(program.as_ref().into()), "stdio")
    }

    /// A server that is already running, over streamable HTTP. With `https://`, its certificate must
    /// chain to the system's roots or to `SSL_CERT_FILE`. For its spans, set a
    /// [`receiver_port`](Self::receiver_port).
    pub fn http(url: impl Into<String>) -> Self {
        Self::new(Address::Url(url.into()), "http")
    }

    fn new(address: Address, transport: &str) -> Self {
        let [surface, mode, capabilities, transport] =
            ["individual", "default", "full", transport].map(String::from);
        Self {
            address,
            launch: Launch::default(),
            bearer_token: None,
            line: e2ecalls::Session {
                surface,
                mode,
                capabilities,
                transport,
                ..Default::default()
            },
            naming: Naming::default(),
            receiver_port: 0,
            recognise: None,
            lifecycle: None,
            client_capabilities: crate::tasks::capability(),
            timeout: Duration::from_secs(30),
            span_wait: None,
        }
    }

    /// Adds arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launch.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable for the program. It outranks those that lead its spans here.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.launch.vars.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets the program's directory.
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.launch.dir = Some(dir.into());
        self
    }

    /// Sends this token with each HTTP request. It is never recorded.
    pub fn bearer_token(mut self, token: impl Into<String>) -> Self {
        self.bearer_token = Some(token.into());
        self
    }

    /// Names the server in reports. The default is the name that it gives itself.
    pub fn name(mut self, name: &str) -> Self {
        self.line.server = name.into();
        self
    }

    /// Names how this configuration groups its tools. The default is `individual`.
    pub fn surface(mut self, surface: &str) -> Self {
        self.line.surface = surface.into();
        self
    }

    /// Names its mode, such as `read-only`. The default is `default`.
    pub fn mode(mut self, mode: &str) -> Self {
        self.line.mode = mode.into();
        self
    }

    /// Names its set of capabilities. The default is `full`.
    pub fn capabilities(mut self, capabilities: &str) -> Self {
        self.line.capabilities = capabilities.into();
        self
    }

    /// Names its kind of token.
    pub fn credential(mut self, credential: Credential) -> Self {
        self.line.credential = credential;
        self
    }

    /// Names the span attribute that holds the action that ran. Without it, the action is the tool.
    pub fn action_attribute(mut self, name: &str) -> Self {
        self.naming.action = Some(name.into());
        self
    }

    /// Names the span attribute that holds the reason for a refusal.
    pub fn refusal_attribute(mut self, name: &str) -> Self {
        self.naming.refusal = Some(name.into());
        self
    }

    /// Receives spans on this port of 127.0.0.1, and not on a free one. Only one process can have
    /// it, so under nextest run one test at a time.
    pub fn receiver_port(mut self, port: u16) -> Self {
        self.receiver_port = port;
        self
    }

    /// Tells this server's refusals and previews from its other answers to a tool call.
    ///
    /// ```
    /// use e2e_harness::Server;
    /// use e2e_harness::e2ecalls::Outcome;
    ///
    /// let server = Server::stdio("my-server").recognise(|answer| {
    ///     let text = &answer.ok()?.content.first()?.as_text()?.text;
    ///     text.starts_with("Would ").then_some(Outcome::Preview)
    /// });
    /// ```
    pub fn recognise(
        mut self,
        recognise: impl Fn(Result<&CallToolResult, &ErrorData>) -> Option<e2ecalls::Outcome>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.recognise = Some(Arc::new(recognise));
        self
    }

    /// Sets the handshake. The default tries the newest protocol, and falls back to `initialize`.
    pub fn lifecycle(mut self, lifecycle: ClientLifecycleMode) -> Self {
        self.lifecycle = Some(lifecycle);
        self
    }

    /// Sets what the client declares, since a server may offer some tools only to a capable one. The
    /// default is tasks alone. The client lists no roots, and declines to sample or to elicit.
    pub fn client_capabilities(mut self, capabilities: ClientCapabilities) -> Self {
        self.client_capabilities = capabilities;
        self
    }

    /// How long the start, and each call, may take. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long a recorded test waits at its end for missing spans.
    ///
    /// The default is 7 s with a [`receiver_port`](Self::receiver_port), as exporters batch for 5 s.
    /// It is 500 ms if an attribute is named or a span has come, and otherwise nothing. Spans that
    /// a server sends as it exits always count.
    pub fn span_wait(mut self, wait: Duration) -> Self {
        self.span_wait = Some(wait);
        self
    }

    /// Starts or connects to the server, and lists what it serves. It is closed when `t` ends.
    #[track_caller]
    pub fn start(self, t: &T) -> Checked<'static, Session> {
        Checked::new(t, std::panic::Location::caller(), Session::open(self, t.clone()))
    }
}

impl Server {
    pub(crate) fn span_deadline(&self, has_exported: bool) -> Duration {
        self.span_wait.unwrap_or(match self.address {
            Address::Url(_) => Duration::from_secs(7),
            _ if has_exported || self.naming != Naming::default() => Duration::from_millis(500),
            _ => Duration::ZERO,
        })
    }

    /// Names the server and its session, once it has introduced itself as `own_name`.
    pub(crate) fn identify(&mut self, own_name: &str) {
        if self.line.server.is_empty() {
            self.line.server = match (&self.address, own_name) {
                // `serverInfo` is optional, and every server on rmcp that sets no name has this one.
                (Address::Program(program), "" | "rmcp") => {
                    Path::new(program).file_stem().unwrap_or_default().display().to_string()
                }
                _ => own_name.to_owned(),
            };
        }
        let e2ecalls::Session { server, surface, mode, .. } = &self.line;
        self.line.label = format!("{server} {surface}/{mode}").trim_start().to_owned();
    }
}

/// Leaves out the variables and the token, which may be secret.
impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("address", &self.address)
            .field("mode", &self.line.mode)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(program) => write!(f, "`{}`", program.display()),
            Self::Url(url) => write!(f, "a session with {}", crate::uri::recorded(url, &[])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_waits_for_spans_only_where_some_are_due() {
        let plain = Server::stdio("server");
        assert_eq!(plain.span_deadline(false), Duration::ZERO);
        assert_eq!(plain.span_deadline(true), Duration::from_millis(500));
        assert_eq!(plain.action_attribute("a").span_deadline(false), Duration::from_millis(500));
    }

    #[test]
    fn a_server_with_no_name_of_its_own_goes_by_its_program() {
        for (own_name, expected) in [("rmcp", "notes"), ("", "notes"), ("own", "own")] {
            let mut server = Server::stdio("bin/notes");
            server.identify(own_name);
            assert_eq!(server.line.server, expected);
        }
    }
}
