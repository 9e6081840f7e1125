//! The guard's SQL and the pages are embedded, and the compiler does not notice a new file among them.

fn main() {
    println!("cargo::rerun-if-changed=guard");
    println!("cargo::rerun-if-changed=src/pages/assets");
}
