//! `treeguard::main!` in a real test binary.

mod processes;
mod temp;
mod tree;

treeguard::main!(allow = ["*.allowed", "tree:logs/", "process:sleep 31"]);
