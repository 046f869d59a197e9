//! Tells cargo what is embedded, and lets tests pause the jobs of any build but a release.

fn main() {
    // Cargo does not know that a new file is a change.
    println!("cargo:rerun-if-changed=migrations");
    println!("cargo:rerun-if-changed=server/assets/console");

    println!("cargo:rustc-check-cfg=cfg(pauses)");
    if std::env::var("PROFILE").as_deref() == Ok("debug") {
        println!("cargo:rustc-cfg=pauses");
    }
}
