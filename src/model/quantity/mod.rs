//! Resource quantities: how Kubernetes spells them, and which fields hold them.

mod decimal;
mod fields;
mod spelling;
#[cfg(test)]
mod tests;

pub use fields::QuantityFields;
pub use spelling::{Spelling, are_one_quantity, multiply, spelling};
