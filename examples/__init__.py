"""Examples that the tests run. docs/inbox.md lists them."""
