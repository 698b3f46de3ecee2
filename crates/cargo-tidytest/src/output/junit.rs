//! The JUnit report: a case for each finding and each warning.

use std::io;

use anyhow::Result;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use treeguard::text::printable;

use super::diagnostic::Diagnostic;
use crate::messages::masked;
use crate::verdict::{Severity, Verdict};

type Xml = Writer<Vec<u8>>;

pub(super) fn render(verdict: &Verdict<'_>, diagnostics: &[Diagnostic<'_>]) -> Result<String> {
    let count = |severity| diagnostics.iter().filter(|row| row.severity == severity).count();
    let cases = diagnostics.len() + verdict.errors.len();
    let totals = [
        ("tests", cases.max(1)),
        ("skipped", count(Severity::Baselined)),
        ("failures", count(Severity::Denied)),
        ("errors", verdict.errors.len()),
    ]
    .map(|(name, count)| (name, count.to_string()));
    let totals = || {
        [("name", "tidytest")]
            .into_iter()
            .chain(totals.iter().map(|(name, count)| (*name, &**count)))
    };
    let write_cases = |xml: &mut Xml| {
        diagnostics.iter().try_for_each(|row| write_case(xml, row))?;
        for error in &verdict.errors {
            let case =
                xml.create_element("testcase").with_attribute(("name", "the run was checked"));
            case.write_inner_content(|xml| {
                xml.create_element("error").write_text_content(text(error)).map(drop)
            })?;
        }
        // Some readers take a report with no case for a broken one.
        if cases == 0 {
            xml.create_element("testcase")
                .with_attribute(("name", "the tests left nothing"))
                .write_empty()?;
        }
        Ok(())
    };

    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 4);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
        xml.create_element("testsuite")
            .with_attributes(totals())
            .write_inner_content(write_cases)
            .map(drop)
    })?;
    Ok(String::from_utf8(xml.into_inner())? + "\n")
}

fn write_case(xml: &mut Xml, row: &Diagnostic<'_>) -> io::Result<()> {
    let mut attributes =
        vec![("name", shown(&row.subject())), ("classname", format!("tidytest::{}", row.code()))];
    if let Some(location) = row.origins.iter().find_map(|origin| origin.location.as_ref()) {
        attributes.extend([("file", shown(&location.file)), ("line", location.line.to_string())]);
    }
    let case = xml
        .create_element("testcase")
        .with_attributes(attributes.iter().map(|(name, value)| (*name, &**value)));
    case.write_inner_content(|xml| {
        let (message, code) = (shown(&row.message()), row.code().to_string());
        let result = [("message", &*message), ("type", &*code)];
        let element = match row.severity {
            Severity::Denied => xml.create_element("failure").with_attributes(result),
            Severity::Baselined => xml.create_element("skipped").with_attributes(result),
            Severity::Warned => xml.create_element("system-out"),
        };
        element.write_text_content(text(&row.description())).map(drop)
    })?;
    Ok(())
}

/// Lines of text, without the characters that XML cannot hold.
fn text(lines: &str) -> BytesText<'static> {
    BytesText::new(&Vec::from_iter(lines.lines().map(shown)).join("\n")).into_owned()
}

/// One line for a reader. Secrets are masked now, since XML's escapes would disguise them.
fn shown(line: &str) -> String {
    printable(&masked(line))
}
