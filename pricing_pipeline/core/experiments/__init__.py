"""Closing the loop: design an experiment, draw its prices, and compare ways of drawing them."""
