rules:
  unpinned-uses:
    config:
      policies:
        # The examples are copied by hand, and a hash in them would go stale.
        "*": ref-pin
