"""Rows → jobs → launch."""
