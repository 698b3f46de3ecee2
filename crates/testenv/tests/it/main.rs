//! `testenv::main!` in a real test binary.

mod isolation;
mod own_home;
mod safety;

testenv::main!(
    testenv::Builder::new()
        .point("APP_DATA", ".app/data")
        .clear("APP_TOKEN_*")
        .keep("KUBECONFIG")
        .block("deploy")
        .unblock("codex")
        .fixtures(|home| std::fs::write(home.join(".app/data/seed"), "fixture"))
);
