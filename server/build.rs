//! The migrations and the console are embedded, and cargo does not know that a new file is a change.

fn main() {
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed=server/assets/console");
}
