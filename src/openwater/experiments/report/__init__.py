"""Run folders → comparisons → tables and figures → one page."""
