"""`make bench`: races the extension against its peers. docs/benchmarks.md gives the method."""
