//! Keeps orders in PostgreSQL, through `psql`. The `PG*` variables say where the server is.

use std::io;

use tokio::process::Command;

/// The customer that `~/.orders` names, or `guest`.
pub fn default_customer() -> String {
    let file = std::env::home_dir().unwrap_or_default().join(".orders");
    std::fs::read_to_string(file).map_or_else(|_| "guest".to_owned(), |name| name.trim().to_owned())
}

/// Adds an order.
pub async fn add(customer: &str, cents: i32) -> io::Result<()> {
    query(&format!("INSERT INTO orders VALUES ({}, {cents})", quoted(customer))).await.map(drop)
}

/// The sum of a customer's orders.
pub async fn total(customer: &str) -> io::Result<i64> {
    let sql =
        format!("SELECT coalesce(sum(cents), 0) FROM orders WHERE customer = {}", quoted(customer));
    query(&sql).await?.trim().parse().map_err(io::Error::other)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

async fn query(sql: &str) -> io::Result<String> {
    let output = Command::new("psql")
        .args(["--no-psqlrc", "--tuples-only", "--command", sql])
        .output()
        .await?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
