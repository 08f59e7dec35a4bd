//! What a CPU does side by side.

use super::Level;

/// Whether additions have pipes of their own, as on AMD's cores, which alone have SSE4a.
///
/// Only then does it pay to trade a multiplication for two additions.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn has_spare_adders(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx2().is_some() && is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
