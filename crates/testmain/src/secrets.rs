//! Takes secrets out of the text that a report shows.

use std::ffi::OsString;
use std::path::Path;

const MASK: &str = "***";
/// The words that make a name a secret's. A name may also end in one of the first five, as `PGPASSWORD` does.
#[rustfmt::skip]
const WORDS: [&str; 20] = [
    "token", "secret", "password", "passwd", "apikey", "auth", "authorization", "bearer", "cookie", "credential", "credentials",
    "dsn", "jwt", "key", "oauth", "pass", "passphrase", "pat", "signature", "webhook",
];
const ENDINGS: usize = 5;
/// The words that may stand between `Authorization:` and its secret.
const SCHEMES: [&str; 6] = ["basic", "bearer", "bot", "negotiate", "ntlm", "token"];
/// What may surround a name or a value, also in JSON that is itself quoted.
const QUOTING: [char; 3] = ['"', '\'', '\\'];
/// A shorter value is a switch, such as `1` or `off`.
const SHORTEST_VALUE: usize = 4;
/// A shorter value may be an ordinary word, such as the `postgres` of a test database.
const SHORTEST_UNIQUE_VALUE: usize = 12;

/// The values of the variables that have a secret's name, such as `MYAPP_TOKEN` or `PGPASSWORD`.
///
/// ```
/// let mut secrets = testmain::Secrets::default();
/// secrets.add([("MYAPP_TOKEN".into(), "s3cr3t".into())]);
/// assert_eq!(secrets.mask_command("login s3cr3t https://me:pw@host/"), "login *** https://***@host/");
/// ```
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest first, since one may hold another.
    values: Vec<String>,
}

impl Secrets {
    /// The secrets in this process's environment.
    pub fn of_environment() -> Self {
        let mut secrets = Self::default();
        secrets.add(std::env::vars_os());
        secrets
    }

    /// Adds the secrets among `variables`. A value that is the path of a file is no secret, and the
    /// password in a URI is one under any name.
    pub fn add(&mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) {
        for (name, value) in variables {
            let is_path = || Path::new(&value).is_absolute() && Path::new(&value).exists();
            if is_secret_name(&name.to_string_lossy()) && !is_path() {
                // A shell splits a key of several lines into words.
                let value = value.to_string_lossy();
                let words = value.split_whitespace().filter(|word| is_unique(word));
                self.values.extend(words.chain([value.trim()]).map(str::to_owned));
            }
            self.values.extend(password_in(&value.to_string_lossy()).map(str::to_owned));
        }
        self.tidy();
    }

    /// Adds the secrets in the environment and the arguments of a running process. Only Linux tells those.
    ///
    /// A command line no longer shows where an argument ends, and a password or a header may hold spaces.
    pub fn add_process(&mut self, pid: u32) {
        let [variables, arguments] = ["environ", "cmdline"].map(|name| {
            String::from_utf8_lossy(
                &std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default(),
            )
            .into_owned()
        });
        self.add_arguments(&Vec::from_iter(arguments.split('\0')));
        let pairs = variables.split('\0').filter_map(|variable| variable.split_once('='));
        self.add(pairs.map(|(name, value)| (name.into(), value.into())));
    }

    /// Adds `values`, which are known to be secrets.
    pub fn add_values(&mut self, values: impl IntoIterator<Item = String>) {
        self.values.extend(values);
        self.tidy();
    }

    /// The values, to pass to [`add_values`](Self::add_values) in another process.
    pub fn into_values(self) -> Vec<String> {
        self.values
    }

    /// Forgets the values that may be ordinary words. In another process's command line they mean nothing.
    pub fn forget_short_values(&mut self) {
        self.values.retain(|value| is_unique(value));
    }

    fn add_arguments(&mut self, arguments: &[&str]) {
        // A wrapper script comes after its interpreter.
        let mut programs = arguments.iter().take(2).filter_map(|path| path.rsplit('/').next());
        let is_mysql =
            programs.any(|name| name.starts_with("mysql") || name.starts_with("mariadb"));
        for pair in arguments.windows(2) {
            let (option, argument) = (pair[0], pair[1]);
            let is_name = |name: &str| name.chars().all(is_in_name) && is_secret_name(name);
            let header = argument.strip_prefix("--header=").unwrap_or(argument);
            let value = match header.find([':', '=']) {
                _ if option.starts_with('-') && is_name(option) && !is_option(argument) => {
                    Some(argument)
                }
                Some(end) if header.starts_with("-u") && header[end..].starts_with(':') => {
                    Some(&header[end + 1..])
                }
                Some(end) if is_name(&header[..end]) => value_after(&header[..end], &header[end..]),
                _ if is_mysql => argument.strip_prefix("-p"),
                _ => None,
            };
            self.values.extend(value.map(str::to_owned));
        }
        self.tidy();
    }

    fn tidy(&mut self) {
        self.values.retain(|value| value.len() >= SHORTEST_VALUE && value.parse::<bool>().is_err());
        self.values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.values.dedup();
    }

    /// Any `text`, without the values that are too long to be there by chance.
    pub fn mask(&self, text: &str) -> String {
        let unique = self.values.iter().filter(|value| is_unique(value));
        unique.fold(text.to_owned(), |text, value| mask_however_quoted(&text, value))
    }

    /// A command `line` without any of the values, and without what is a secret by its form: the user and
    /// the query of a URI, and what follows `Authorization:`, `--password`, `api_key=` and the like.
    pub fn mask_command(&self, line: &str) -> String {
        let line = self.mask(line);
        // The program stays, since it tells which process is meant.
        let (program, arguments) = line.split_at(line.find(' ').unwrap_or(line.len()));
        let mask = |text: String, value: &String| mask_word(&text, value);
        program.to_owned()
            + &mask_by_name(&mask_uris(&self.values.iter().fold(arguments.to_owned(), mask)))
    }
}

/// It shows no value.
impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn is_unique(value: &str) -> bool {
    value.len() >= SHORTEST_UNIQUE_VALUE
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_secret = |word: &str| {
        WORDS.contains(&word) || WORDS[..ENDINGS].iter().any(|end| word.ends_with(end))
    };
    name.split(['_', '-']).any(is_secret)
        || name.ends_with("_pwd")
        || name.ends_with("connection_string")
}

/// A token may start with a dash too.
fn is_option(argument: &str) -> bool {
    let is_mixed = argument.contains(char::is_numeric) || argument.contains(char::is_uppercase);
    argument.starts_with('-')
        && (argument.len() < SHORTEST_UNIQUE_VALUE || !is_mixed || argument.contains('='))
}

/// The password in a URI, or in an address of Go's MySQL driver such as `user:password@tcp(host)/db`.
fn password_in(address: &str) -> Option<&str> {
    let (login, _) = match address.split_once("://") {
        Some((_, rest)) => rest.rsplit_once('@')?,
        None => address.rsplit_once("@tcp(").or(address.rsplit_once("@unix("))?,
    };
    let (user, password) = login.split_once(':')?;
    if user.contains('/') { None } else { Some(password) }
}

/// Masks `value` with any quotes and backslashes in it, since JSON, `Debug`, a glob and a shell each add their own.
fn mask_however_quoted(text: &str, value: &str) -> String {
    let bare = value.replace(QUOTING, "");
    if bare.len() < SHORTEST_VALUE {
        return text.replace(value, MASK);
    }
    let first = bare.chars().next().expect("it is not empty");
    let (mut masked, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(first) {
        let rest = bare
            .chars()
            .try_fold(&text[start..], |rest, c| rest.trim_start_matches(QUOTING).strip_prefix(c));
        if let Some(rest) = rest
            && start >= done
        {
            masked.extend([&text[done..start], MASK]);
            done = text.len() - rest.len();
        }
    }
    masked + &text[done..]
}

/// Masks `value` wherever it is no part of a longer word. One with a digit is masked there too, as in `-ps3cr3t`.
fn mask_word(text: &str, value: &str) -> String {
    let is_word = value.chars().all(char::is_alphabetic) || value.chars().all(char::is_numeric);
    let (mut masked, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(value) {
        let end = start + value.len();
        let is_inside = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if !(is_word && is_inside) || text[..start].ends_with(" -p") {
            masked.extend([&text[done..start], MASK]);
            done = end;
        }
    }
    masked + &text[done..]
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

fn ends_value(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'')
}

/// Masks the user and the query of each URI. A signed address keeps its secret in the query, under any name.
fn mask_uris(text: &str) -> String {
    let mut masked = String::new();
    for word in text.split_inclusive(ends_value) {
        let uri = word.trim_end_matches(ends_value);
        let Some((scheme, rest)) = uri.split_once("://") else {
            match password_in(uri) {
                Some(password) => masked += &word.replace(&format!(":{password}@"), ":***@"),
                None => masked += word,
            }
            continue;
        };
        masked.extend([scheme, "://"]);
        // A password may hold a `/` or a `?` that nobody escaped, so a user that has one ends at the last `@`.
        let has_user =
            |(user, _): &(&str, &str)| !user.split(':').next().unwrap_or(user).contains(['/', '?']);
        let rest = match rest.rsplit_once('@').filter(has_user) {
            Some((_, host)) => {
                masked.extend([MASK, "@"]);
                host
            }
            None => rest,
        };
        match rest.split_once('?') {
            Some((path, _)) => masked.extend([path, "?", MASK]),
            None => masked += rest,
        }
        masked += &word[uri.len()..];
    }
    masked
}

/// Masks each value that follows a secret's name.
fn mask_by_name(mut text: &str) -> String {
    let mut masked = String::new();
    while let Some(start) = text.find(is_in_name) {
        let end =
            text[start..].find(|c| !is_in_name(c)).map_or(text.len(), |length| start + length);
        let (name, rest) = (&text[start..end], &text[end..]);
        let opening = if rest.starts_with(':') { text[..start].chars().last() } else { None };
        masked += &text[..end];
        text = rest;
        if let Some(value) = value_after(name, rest) {
            let before = &rest[..rest.len() - value.len()];
            // A quoted value may hold spaces, and so may a quoted header.
            let length = match (before.chars().last(), opening) {
                (Some(quote @ ('"' | '\'')), _) | (_, Some(quote @ ('"' | '\''))) => {
                    value.find(quote)
                }
                _ => value.find(ends_value),
            };
            masked.extend([before, MASK]);
            text = &value[length.unwrap_or(value.len())..];
        }
    }
    masked + text
}

/// The part of `rest` that starts with a secret, if `name` announces one there.
fn value_after<'t>(name: &str, rest: &'t str) -> Option<&'t str> {
    let value = if name.eq_ignore_ascii_case("bearer") {
        rest.strip_prefix(' ')?
    } else if matches!(name, "-u" | "--user" | "--proxy-user") {
        // curl takes `user:password` there.
        let value = rest.strip_prefix([' ', '='])?.trim_start_matches(['"', '\'']);
        return Some(&value[value.split(ends_value).next()?.find(':')? + 1..]);
    } else if name.eq_ignore_ascii_case("pwd") && !rest.starts_with("=/") {
        // It is a password in an ODBC connection string, and a directory in the shell.
        rest.strip_prefix('=')?
    } else if !is_secret_name(name) || rest.starts_with("::") {
        return None;
    } else if let Some(value) = rest.strip_prefix(" = ") {
        value
    } else if let Some(value) = rest.trim_start_matches(QUOTING).strip_prefix(['=', ':']) {
        let value = if rest.starts_with('=') { value } else { value.trim_start() };
        match value.split_once(' ') {
            Some((scheme, secret)) if SCHEMES.contains(&&*scheme.to_ascii_lowercase()) => secret,
            _ => value,
        }
    } else if name.starts_with('-') && !rest.starts_with(" -") {
        rest.strip_prefix(' ')?
    } else {
        return None;
    };
    let value = value.trim_start_matches(QUOTING);
    if value.starts_with(|c| !ends_value(c)) { Some(value) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        let mut secrets = Secrets::default();
        let variables = [
            ("MYAPP_TOKEN", "DECOYdecoyDECOY"),
            ("PGPASSWORD", "postgres"),
            ("db_pass", "hunter2"),
            ("DATABASE_URL", "mysql://bob:s3same@localhost/db"),
            ("SIGNING_KEY", "BEGIN\nMIIEvQIBADANBgkq\nEND"),
            ("USE_AUTH", "true"),
            ("MONKEY", "banana"),
            ("PWD", "nowhere"),
        ];
        secrets.add(variables.map(|(name, value)| (name.into(), value.into())));
        secrets.add([("SSH_AUTH_SOCK".into(), std::env::temp_dir().into())]);
        secrets
    }

    #[test]
    fn a_command_loses_its_secrets_and_nothing_else() {
        for (line, expected) in [
            ("tool xDECOYdecoyDECOYx", "tool x***x"),
            ("postgres -U postgres postgresql", "postgres -U *** postgresql"),
            ("dump -ubob -ps3same localhost", "dump -ubob -p*** localhost"),
            ("mysql -phunter2", "mysql -p***"),
            ("curl -H Authorization: Bearer abc -o f", "curl -H Authorization: Bearer *** -o f"),
            ("sh -c curl -H 'authorization:abc' -o f", "sh -c curl -H 'authorization:***' -o f"),
            (
                "git -c http.extraheader=AUTHORIZATION: basic YQ== fetch",
                "git -c http.extraheader=AUTHORIZATION: basic *** fetch",
            ),
            ("curl -H X-Api-Key: abc -u me:pw", "curl -H X-Api-Key: *** -u me:***"),
            (
                "tool --password abc --token=def --key -v",
                "tool --password *** --token=*** --key -v",
            ),
            (r#"tool {"accessToken": "a b", "n": 1}"#, r#"tool {"accessToken": "***", "n": 1}"#),
            (r#"sh -c tool "{\"token\":\"abc\"}""#, r#"sh -c tool "{\"token\":\"***"}""#),
            ("sqlcmd Uid=me;Pwd=abc PWD=/here", "sqlcmd Uid=me;Pwd=*** PWD=/here"),
            ("migrate me:abc@tcp(host)/db a:b@c", "migrate me:***@tcp(host)/db a:b@c"),
            ("tool -c password = abc -v", "tool -c password = *** -v"),
            ("tool BEGIN MIIEvQIBADANBgkq END", "tool BEGIN *** END"),
            ("env API_KEY=abc AUTH= tool", "env API_KEY=*** AUTH= tool"),
            ("git clone https://x:a/b@host/r.git", "git clone https://***@host/r.git"),
            ("git clone https://abc@host/r.git", "git clone https://***@host/r.git"),
            ("curl 'https://host/a@b?sig=abc&x=1' -v", "curl 'https://host/a@b?***' -v"),
        ] {
            assert_eq!(secrets().mask_command(line), expected);
        }
        let temp = format!("ls {}", std::env::temp_dir().display());
        for line in [
            "app --exact auth::token::expires",
            "python3 -u a.py true banana nowhere",
            "é ü",
            &temp,
        ] {
            assert_eq!(secrets().mask_command(line), line);
        }
    }

    #[test]
    fn a_secret_with_spaces_is_masked_to_the_end_of_its_argument() {
        for (arguments, expected) in [
            ("tool|--password|two words|file", "tool --password *** file"),
            ("curl|-H|Cookie: a=b; sid=c|url", "curl -H Cookie: *** url"),
            (
                "curl|--header=Authorization: Digest user=a, response=b",
                "curl --header=Authorization: ***",
            ),
            (
                "sh|-c|curl -H 'Authorization: AWS4 a, b' url",
                "sh -c curl -H 'Authorization: ***' url",
            ),
            (
                "tool|--token|-Bdecoy7f3k9qm2|--key|--no-colour-at-all",
                "tool --token *** --key --no-colour-at-all",
            ),
            ("curl|-ubob:letters", "curl -ubob:***"),
            ("sh|/bin/mysql|-pletters", "sh /bin/mysql -p***"),
            ("mysql|-pletters|db", "mysql -p*** db"),
            ("mkdir|-parents|auth::token", "mkdir -parents auth::token"),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_arguments(&Vec::from_iter(arguments.split('|')));
            assert_eq!(secrets.mask_command(&arguments.replace('|', " ")), expected);
        }
    }

    #[test]
    fn a_value_is_masked_however_it_is_quoted() {
        for (value, text, expected) in [
            (r#"DECOY"decoy\DECOY"#, r#"["DECOY\"decoy\\DECOY"]"#, r#"["***"]"#),
            (r#"DECOY"decoyDECOY"#, r#""\"DECOY\\\"decoyDECOY\"""#, r#""\"***\"""#),
            (r#""DECOYdecoyDECOY\"#, r#""\"DECOYdecoyDECOY\\""#, r#""\"***\\""#),
            ("DECOY'decoy!DECOY", r"'DECOY'\''decoy'\!'DECOY'", "'***'"),
            ("DECOY[decoy]*", r"logs/DECOY\[decoy\]\*/*", "logs/***/*"),
            ("ééééééé", "éééééééé ééé", "***é ééé"),
            (r#"a""""""""""""#, r#"a a""""""""""""#, "a ***"),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_values([value.to_owned()]);
            assert_eq!(secrets.mask(text), expected);
        }
    }

    #[test]
    fn other_text_loses_only_the_long_values() {
        assert_eq!(
            secrets().mask("postgres/DECOYdecoyDECOY.log token=1"),
            "postgres/***.log token=1"
        );
    }
}
