#[test]
fn small() {
    let feed = std::fs::read_to_string("samples/small.xml").unwrap();
    assert_eq!(feed::count_items(&feed), 1);
}
