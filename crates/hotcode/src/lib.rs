//! Which compiled code matters, and how scattered it is.
//!
//! A recording's code samples are loaded into [`Observations`], from which a [`Report`] is made by the
//! rules of HotSpot's own hot code collector.

#![forbid(unsafe_code)]

mod advice;
mod map;
mod observations;
mod pages;
mod report;
mod text;

pub use observations::{Error, Observations, Steadiness};
pub use report::Report;
