//! A tree of files as one LZ4 block. Each entry is a line with its path and two lengths, and then its bytes without
//! the zeros at their end. A directory's path ends in a slash.

use std::fs;
use std::io::{BufRead, Write};
use std::path::Path;

pub fn pack(root: &Path, names: &[&str]) -> Vec<u8> {
    let mut entries = Vec::new();
    names.iter().for_each(|name| add(root, name, &mut entries));
    lz4_flex::block::compress_prepend_size(&entries)
}

fn add(root: &Path, name: &str, entries: &mut Vec<u8>) {
    if let Ok(children) = fs::read_dir(root.join(name)) {
        writeln!(entries, "{name}/ 0 0").unwrap();
        return children
            .for_each(|child| add(root, &format!("{name}/{}", child.unwrap().file_name().display()), entries));
    }
    let bytes = fs::read(root.join(name)).unwrap();
    let kept = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    writeln!(entries, "{name} {} {kept}", bytes.len()).unwrap();
    entries.extend(&bytes[..kept]);
}

pub fn unpack(archive: &[u8], root: &Path) {
    let entries = lz4_flex::block::decompress_size_prepended(archive).unwrap();
    let (mut rest, mut line) = (entries.as_slice(), String::new());
    while rest.read_line(&mut line).unwrap() > 0 {
        let [name, length, kept] = Vec::from_iter(line.split_whitespace())[..] else { panic!("{line:?} is no entry") };
        if name.ends_with('/') {
            fs::create_dir(root.join(name)).unwrap();
        } else {
            let mut file = fs::File::create(root.join(name)).unwrap();
            file.write_all(rest.split_off(..kept.parse().unwrap()).unwrap()).unwrap();
            file.set_len(length.parse().unwrap()).unwrap();
        }
        line.clear();
    }
}
