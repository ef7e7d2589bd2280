//! What an allocation sample tells the live tracker, in two numbers of its note.

/// Whether a sampled object is followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrackingStatus {
    /// No recording wants it, or it was thinned and others' weights make up for it.
    #[default]
    Skipped = 0,
    Followed = 1,
    /// The VM had no room for a reference, or the [`RETENTION`](super::RETENTION) budget had none.
    OverBudget = 2,
    /// A value object has no identity to refer to.
    ValueObject = 3,
}

/// How a sampled object is followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tracking {
    pub status: TrackingStatus,
    /// The weak reference, or zero.
    pub reference: u64,
    /// The number of collections before its allocation.
    pub collection_count: u32,
    /// As a live object, it has the sample's weight times two to the power of this.
    pub weight_shift: u8,
    /// Its bucket in the retention budget.
    pub bucket: u8,
}

impl Tracking {
    pub fn encode(self) -> [u64; 2] {
        let details = u32::from_le_bytes([self.status as u8, self.weight_shift, self.bucket, 0]);
        [self.reference, u64::from(details) << 32 | u64::from(self.collection_count)]
    }

    pub fn decode([reference, packed]: [u64; 2]) -> Self {
        let [status, weight_shift, bucket, _] = ((packed >> 32) as u32).to_le_bytes();
        let status = match status {
            1 => TrackingStatus::Followed,
            2 => TrackingStatus::OverBudget,
            3 => TrackingStatus::ValueObject,
            _ => TrackingStatus::Skipped,
        };
        Self { status, reference, collection_count: packed as u32, weight_shift, bucket }
    }
}
