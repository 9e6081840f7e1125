//! The server's prepared statements or portals, by name.
//!
//! A name enters when the server has confirmed it. Until then it is a proposal, which only its own
//! segment may use. A name that the server has dropped can stay a while without harm, because using
//! it fails there.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

/// Postgres cuts names to this length, so two longer ones can be the same name.
const NAME_BYTES: usize = 63;
pub const MAX_NAMES: usize = 20_000;
pub const MAX_NAMED_BYTES: usize = 64 << 20;

pub trait Weighed {
    /// The memory that keeping it holds on to. It must not change.
    fn bytes(&self) -> usize;
}

pub struct Names<T> {
    unnamed: Option<Arc<T>>,
    named: HashMap<Box<[u8]>, Arc<T>, foldhash::fast::RandomState>,
    proposed: VecDeque<Proposal<T>>,
    /// Of all that has a name, proposed or confirmed.
    bytes: usize,
}

struct Proposal<T> {
    name: Box<[u8]>,
    segment: u64,
    value: Arc<T>,
}

/// An earlier segment is defining the name, and may yet fail to.
pub struct Unsettled;

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self {
            unnamed: None,
            named: HashMap::default(),
            proposed: VecDeque::new(),
            bytes: 0,
        }
    }
}

impl<T: Weighed> Names<T> {
    pub fn find(&self, name: &[u8], segment: u64) -> Result<Option<Arc<T>>, Unsettled> {
        let name = significant(name);
        match self
            .proposed
            .iter()
            .rev()
            .find(|proposal| *proposal.name == *name)
        {
            Some(proposal) if proposal.segment == segment => Ok(Some(Arc::clone(&proposal.value))),
            Some(_) => Err(Unsettled),
            None if name.is_empty() => Ok(self.unnamed.clone()),
            None => Ok(self.named.get(name).cloned()),
        }
    }

    pub fn is_proposed(&self, name: &[u8]) -> bool {
        self.proposed
            .iter()
            .rev()
            .any(|proposal| *proposal.name == *significant(name))
    }

    pub fn has_room_for(&self, name: &[u8]) -> bool {
        name.is_empty() || self.named.len() < MAX_NAMES && self.bytes < MAX_NAMED_BYTES
    }

    pub fn propose(&mut self, name: &[u8], segment: u64, value: Arc<T>) {
        self.bytes += weight(name, &*value);
        self.proposed.push_back(Proposal {
            name: significant(name).into(),
            segment,
            value,
        });
    }

    pub fn next_is_unnamed(&self) -> bool {
        self.proposed
            .front()
            .is_some_and(|proposal| proposal.name.is_empty())
    }

    /// The oldest proposal succeeded.
    pub fn confirm(&mut self) {
        match self.proposed.pop_front() {
            Some(Proposal { name, value, .. }) if name.is_empty() => self.unnamed = Some(value),
            Some(Proposal { name, value, .. }) => {
                let replaced = self.named.insert(name, value);
                self.bytes -= replaced.map_or(0, |old| old.bytes());
            }
            None => {}
        }
    }

    /// The oldest proposal failed or was skipped.
    pub fn withdraw(&mut self) {
        if let Some(proposal) = self.proposed.pop_front() {
            self.bytes -= weight(&proposal.name, &*proposal.value);
        }
    }

    /// Changes what we know about whatever [`Self::find`] finds. The server's own stays as it is.
    pub fn update(&mut self, name: &[u8], value: Arc<T>) {
        let name = significant(name);
        let slot = match self
            .proposed
            .iter_mut()
            .rev()
            .find(|proposal| *proposal.name == *name)
        {
            Some(proposal) => Some(&mut proposal.value),
            None if name.is_empty() => self.unnamed.as_mut(),
            None => self.named.get_mut(name),
        };
        if let Some(slot) = slot {
            self.bytes = self.bytes + weight(name, &*value) - weight(name, &**slot);
            *slot = value;
        }
    }

    pub fn remove(&mut self, name: &[u8]) {
        if name.is_empty() {
            self.unnamed = None;
        } else if let Some(old) = self.named.remove(significant(name)) {
            self.bytes -= old.bytes();
        }
    }

    pub fn retain_named(&mut self, mut keep: impl FnMut(&T) -> bool) {
        if !self.named.is_empty() {
            let dropped = self.named.extract_if(|_, value| !keep(value));
            self.bytes -= dropped.map(|(_, old)| old.bytes()).sum::<usize>();
        }
    }
}

/// There is only one without a name.
fn weight(name: &[u8], value: &impl Weighed) -> usize {
    if name.is_empty() { 0 } else { value.bytes() }
}

fn significant(name: &[u8]) -> &[u8] {
    &name[..name.len().min(NAME_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weighed for u32 {
        fn bytes(&self) -> usize {
            *self as usize
        }
    }

    #[test]
    fn whatever_leaves_gives_its_room_back() {
        let mut names = Names::default();
        for name in ["a", "a", "b", "c", "", "d"] {
            names.propose(name.as_bytes(), 1, Arc::new(7));
        }
        (0..5).for_each(|_| names.confirm());
        names.update(b"b", Arc::new(9));
        assert_eq!(names.bytes, 30);
        names.withdraw();
        names.remove(b"a");
        names.retain_named(|_| false);
        assert_eq!(names.bytes, 0);
    }

    fn found(names: &Names<u32>, name: &[u8], segment: u64) -> Result<Option<u32>, &'static str> {
        names
            .find(name, segment)
            .map(|value| value.as_deref().copied())
            .map_err(|_| "unsettled")
    }

    #[test]
    fn a_proposal_is_usable_only_in_its_own_segment() {
        let mut names = Names::default();
        names.propose(b"s", 1, Arc::new(1));
        assert_eq!(found(&names, b"s", 1), Ok(Some(1)));
        assert_eq!(found(&names, b"s", 2), Err("unsettled"));
        names.confirm();
        assert_eq!(found(&names, b"s", 2), Ok(Some(1)));
    }

    #[test]
    fn a_failed_redefinition_leaves_the_first() {
        let mut names = Names::default();
        names.propose(b"s", 1, Arc::new(1));
        names.propose(b"s", 1, Arc::new(2));
        names.confirm();
        names.withdraw();
        assert_eq!(found(&names, b"s", 2), Ok(Some(1)));
    }

    #[test]
    fn names_that_differ_after_63_bytes_are_one_name() {
        let mut names = Names::default();
        names.propose(&[b'a'; 70], 1, Arc::new(1));
        names.confirm();
        assert_eq!(found(&names, &[b'a'; 63], 2), Ok(Some(1)));
        assert_eq!(found(&names, &[b'a'; 62], 2), Ok(None));
    }
}
