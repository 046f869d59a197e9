"""A client for Nextup, the recommendation server."""
