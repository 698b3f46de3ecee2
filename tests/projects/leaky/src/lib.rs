use std::path::Path;
use std::{fs, io};

/// Stores the number of visits.
///
/// ```
/// leaky::save("data/seed.json".as_ref(), 1).unwrap();
/// ```
pub fn save(path: &Path, visits: u32) -> io::Result<()> {
    fs::write(path, format!("{{\"visits\": {visits}}}\n"))
}

/// One row for each number.
pub fn csv(visits: &[u32]) -> String {
    visits.iter().map(|count| format!("{count}\n")).collect()
}

#[cfg(test)]
mod export {
    use super::*;

    #[test]
    fn no_visits_give_no_rows() {
        assert_eq!(csv(&[]), "");
    }

    #[test]
    fn writes_csv() {
        fs::create_dir_all("out").unwrap();
        fs::write("out/report.csv", csv(&[1, 2])).unwrap();
        assert_eq!(fs::read_to_string("out/report.csv").unwrap(), "1\n2\n");
    }
}
