use std::{env, fs};

#[test]
fn saves_to_the_home() {
    let file = env::home_dir().unwrap().join(".leaky.json");
    leaky::save(&file, 3).unwrap();
    assert!(file.exists());
}

#[test]
fn saves_a_backup() {
    let file = env::temp_dir().join("leaky-backup.json");
    leaky::save(&file, 3).unwrap();
    assert!(file.exists());
}

#[test]
fn saves_and_cleans_up() {
    let file = env::temp_dir().join("leaky-draft.json");
    leaky::save(&file, 3).unwrap();
    assert!(fs::remove_file(file).is_ok());
}
