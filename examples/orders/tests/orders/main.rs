//! Each test has a customer of its own, since all share one database.

mod postgres;

use helper_loc::helper;
use rstest::rstest;

// One server for the whole run, even under nextest. It cannot reach your home, and no test may leak.
testmain::main!(once = |suite| treeguard::all(testenv::isolate(postgres::with_server(suite))));

/// A failure in here is reported at the line that called it.
async fn expect_total(customer: &str, expected: i64) -> helper_loc::Result {
    helper!();
    let total = orders::total(customer).await?;
    if total != expected {
        return Err(format!("{customer} has {total} cents, and not {expected}").into());
    }
    Ok(())
}

#[tokio::test]
async fn a_new_customer_has_no_order() -> Result<(), Box<dyn std::error::Error>> {
    Ok(expect_total("new", 0).await?)
}

#[rstest]
#[case("one", &[250], 250)]
#[case("o'two", &[100, 99], 199)]
#[tokio::test]
async fn orders_add_up(
    #[case] customer: &str,
    #[case] prices: &[i32],
    #[case] total: i64,
) -> anyhow::Result<()> {
    for &cents in prices {
        orders::add(customer, cents).await?;
    }
    Ok(expect_total(customer, total).await?)
}

#[tokio::test]
async fn a_negative_price_is_refused() {
    let error = orders::add("negative", -1).await.unwrap_err();
    assert!(error.to_string().contains("orders_cents_check"), "{error}");
}

#[testenv::test]
#[rstest]
#[case("first")]
#[case("second")]
#[tokio::test]
async fn the_home_names_the_customer(#[case] name: &str) -> anyhow::Result<()> {
    assert_eq!(orders::default_customer(), "guest");
    std::fs::write(std::env::home_dir().unwrap().join(".orders"), name)?;
    orders::add(&orders::default_customer(), 5).await?;
    Ok(expect_total(name, 5).await?)
}

#[testenv::test]
fn each_home_has_its_own_customer() -> std::io::Result<()> {
    let other = tempfile::tempdir()?;
    std::fs::write(other.path().join(".orders"), "other\n")?;
    assert_eq!(testenv::with_home(&other, orders::default_customer), "other");
    assert_eq!(orders::default_customer(), "guest");
    Ok(())
}
