"""The market as the models see it: calendar, ladder, demand terms, supply and the simulated shop."""
