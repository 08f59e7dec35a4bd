//! Programs that must not compile, each beside a twin that does.
//!
//! # The twins
//!
//! ```
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! # let x = queue.zeros::<u8>(4)?;
//! let (mut copy, mut values) = (Vec::new(), vec![1u8; 4]);
//! queue.run().kernel(x.read(), |_, x| Ok(copy = x.to_vec()))?;
//! queue.run().kernel((), |cx, ()| Ok(copy.push(cx.threads() as u8)))?;
//! queue.scope(|scope| {
//!     scope.kernel((), |_, ()| Ok(copy.clear()))?;
//!     scope.fill(&scope.borrow_mut(&mut values), 2)
//! })?;
//! queue.kernel((), move |_, ()| Ok(assert_eq!(values, [2; 4])))?.wait()?;
//! queue.run().parallel_for(4, x.write(), |_, x| *x += 1)?;
//! queue.run().groups(NdRange::new(4, 2), (), |group, ()| {
//!     group.items(|_| ());
//!     group.items(|_| ());
//! })?;
//! let guard = x.host_read()?;
//! assert_eq!(&guard[..], [1; 4]);
//! # Ok::<(), Error>(())
//! ```
//!
//! # A view outlives its body
//!
//! ```compile_fail,E0521
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! # let x = queue.zeros::<u8>(4)?;
//! let mut escaped: &[u8] = &[];
//! queue.run().kernel(x.read(), |_, x| Ok(escaped = x))?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # An item's element outlives its call
//!
//! ```compile_fail,E0521
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! # let x = queue.zeros::<u8>(4)?;
//! let escaped = std::sync::Mutex::new(Vec::<&mut u8>::new());
//! queue.run().parallel_for(4, x.write(), |_, x| escaped.lock().unwrap().push(x))?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # A submitted body borrows a local
//!
//! ```compile_fail,E0373
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! let values = vec![1u8; 4];
//! queue.command().kernel((), |_, ()| Ok(assert_eq!(values, [1; 4])))?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # A scope's body borrows what dies before the scope joins
//!
//! ```compile_fail,E0373
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! queue.scope(|scope| {
//!     let values = vec![1u8; 4];
//!     scope.kernel((), |_, ()| Ok(assert_eq!(values, [1; 4])))
//! })?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # A lent slice is used while commands may have it
//!
//! ```compile_fail,E0499
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! let mut values = vec![1u8; 4];
//! queue.scope(|scope| {
//!     scope.fill(&scope.borrow_mut(&mut values), 2)?;
//!     Ok(values.clear())
//! })?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # A scope's command is submitted after the scope
//!
//! ```compile_fail,E0521
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! let mut escaped = None;
//! queue.scope(|scope| Ok(escaped = Some(scope.command())))?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # A barrier inside an item
//!
//! ```compile_fail,E0501
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! queue.groups(NdRange::new(4, 2), (), |group, ()| group.items(|_| group.items(|_| ())))?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # A host view outlives its guard
//!
//! ```compile_fail,E0505
//! # use quernel_queue::*;
//! # let queue = Queue::global()?;
//! # let x = queue.zeros::<u8>(4)?;
//! let guard = x.host_read()?;
//! let view = &guard[..];
//! drop(guard);
//! assert_eq!(view, [0; 4]);
//! # Ok::<(), Error>(())
//! ```
