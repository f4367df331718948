"""Plots, montages and the HTML report."""
