"""The one stepping loop."""
