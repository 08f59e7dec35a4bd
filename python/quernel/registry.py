"""The function registry: (name, input element types, backend) gives an `Entry`.

Every function looks its entry up on each call, so a replaced entry takes effect at once.
"""

from quernel._native import Entry, call, entries, lookup, names, register, remove, replace

__all__ = ["Entry", "call", "entries", "lookup", "names", "register", "remove", "replace"]
