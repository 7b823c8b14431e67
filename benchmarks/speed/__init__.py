"""Times rlrun beside its peers. docs/performance.md has the method."""
