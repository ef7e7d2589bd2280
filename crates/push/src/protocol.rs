//! What differs between the back ends.

use anyhow::Result;
use cupper_profile::Profile;

use crate::batch::Batch;
use crate::{Parcel, Resource, otlp, pyroscope};

/// How a back end takes profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// OTLP over HTTP, as protobuf.
    Otlp,
    /// Pyroscope's `/ingest`, as pprof.
    Pyroscope,
}

impl Protocol {
    /// As in an address.
    pub fn name(self) -> &'static str {
        match self {
            Self::Otlp => "otlp",
            Self::Pyroscope => "pyroscope",
        }
    }

    /// What is added to a base address.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Otlp => "/v1development/profiles",
            Self::Pyroscope => "/ingest",
        }
    }

    /// OTLP's specification lists its statuses. Pyroscope has no list; these are the ones that
    /// Grafana's own forwarder tries again.
    pub(crate) fn is_passing(self, status: u16) -> bool {
        match self {
            Self::Otlp => matches!(status, 429 | 502..=504),
            Self::Pyroscope => matches!(status, 408 | 429 | 500..),
        }
    }

    pub(crate) fn pack(
        self,
        profile: &Profile,
        batch: &Batch,
        resource: &Resource,
    ) -> Result<Parcel> {
        match self {
            Self::Otlp => otlp::pack(profile, batch, resource),
            Self::Pyroscope => pyroscope::pack(profile, batch, resource),
        }
    }
}
