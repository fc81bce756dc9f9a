//! The guards over objects that already exist: in files for `check`, in a cluster for `scan`.

mod base;
mod check;
mod cluster;
mod deployers;
mod discover;
mod exclude;
mod exemptions;
mod fix;
mod fix_trial;
mod inputs;
mod inventory;
mod kustomization;
mod literal;
mod manifest;
mod programs;
mod render;
mod report;
mod repository;
mod sarif;
mod scan;
mod sources;
mod spot;
mod trial_copy;

pub use check::check_files;
pub use exclude::Excluded;
pub use programs::Renderer;
pub use render::ReportFormat;
pub use report::Report;
pub use repository::CheckOptions;
pub use scan::ClusterScan;
