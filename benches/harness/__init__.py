"""Runs the cases on quernel and its peers, checks the results and reports the ratios."""
