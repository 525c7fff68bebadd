"""The market as the models see it: calendar, ladder, reference price and demand equation."""
