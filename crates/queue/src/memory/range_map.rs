//! Values on disjoint ranges of bytes.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges, none empty, each with a value.
pub(crate) struct RangeMap<V> {
    /// From each start to its end and value.
    spans: BTreeMap<usize, (usize, V)>,
}

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self { spans: BTreeMap::new() }
    }
}

impl<V: Clone> RangeMap<V> {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The value on exactly `range`.
    #[inline]
    pub fn exact(&mut self, range: &Range<usize>) -> Option<&mut V> {
        self.spans
            .get_mut(&range.start)
            .filter(|(end, _)| *end == range.end)
            .map(|(_, value)| value)
    }

    /// Adds a range that overlaps no other.
    pub fn insert(&mut self, range: Range<usize>, value: V) {
        self.spans.insert(range.start, (range.end, value));
    }

    /// The ranges that share a byte with `range`, last first.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &V)> {
        let before_end = self.spans.range(..range.end).rev();
        let spans = before_end.map(|(&start, (end, value))| (start..*end, value));
        spans.take_while(move |(span, _)| span.end > range.start && !range.is_empty())
    }

    /// Uncovers `range`, handing over what was on it in order. Ranges across its ends are cut there.
    pub fn carve(&mut self, range: Range<usize>, mut removed: impl FnMut(Range<usize>, V)) {
        // Slices that move along a buffer mostly land on nothing.
        if self.overlapping(range.clone()).next().is_none() {
            return;
        }
        self.cut(range.start);
        self.cut(range.end);
        let inside = self.spans.extract_if(range, |_, _| true);
        inside.for_each(|(start, (end, value))| removed(start..end, value));
    }

    fn cut(&mut self, at: usize) {
        if let Some((_, (end, value))) = self.spans.range_mut(..at).next_back()
            && *end > at
        {
            let rest = (std::mem::replace(end, at), value.clone());
            self.spans.insert(at, rest);
        }
    }

    /// Takes out the values that `unwanted` picks.
    pub fn extract(&mut self, unwanted: impl Fn(&V) -> bool) -> impl Iterator<Item = V> {
        self.spans.extract_if(.., move |_, (_, value)| unwanted(value)).map(|(_, (_, value))| value)
    }
}
