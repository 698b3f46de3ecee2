//! One table of examples, for each language's way of masking secrets.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::Ran;

const TABLE: &str = include_str!("../suites/secrets.json");

/// The URIs and the texts: before masking in column 0, and after it in column 1.
fn column(index: usize) -> [Vec<String>; 2] {
    let table: Value = serde_json::from_str(TABLE).unwrap();
    ["uris", "texts"].map(|kind| {
        table[kind]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[index].as_str().unwrap().to_owned())
            .collect()
    })
}

/// `program` gets column 0 as its last argument, in its recorder's directory, and prints column 1.
fn masks(language: &str, program: &str, args: &[&str]) {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("recorders").join(language);
    let ran = Ran::of(
        Command::new(program).args(args).arg(json!(column(0)).to_string()).current_dir(dir),
    );
    assert_eq!(
        serde_json::from_str::<[Vec<String>; 2]>(&ran.stdout).expect(&ran.stderr),
        column(1)
    );
}

#[test]
fn rust_masks_each_example() {
    let [uris, texts] = column(0);
    let uris = uris.iter().map(|uri| e2ecalls::mask_uri(uri).into_owned()).collect();
    let texts = texts.iter().map(|text| e2ecalls::mask_text(text).into_owned()).collect();
    assert_eq!([uris, texts] as [Vec<_>; 2], column(1));
}

#[test]
#[ignore = "needs Python"]
fn python_masks_each_example() {
    let script = "import json, sys; from tidytest_secrets import *; uris, texts = json.loads(sys.argv[1]); \
        print(json.dumps([[*map(mask_uri, uris)], [*map(mask_text, texts)]]))";
    masks("python", "python3", &["-B", "-c", script]);
}

#[test]
#[ignore = "needs Node"]
fn javascript_masks_each_example() {
    let script = "const { maskUri, maskText } = require('./secrets.cjs'); const [uris, texts] = JSON.parse(process.argv[1]); \
        JSON.stringify([uris.map(maskUri), texts.map(maskText)])";
    masks("node", "node", &["-p", script]);
}
