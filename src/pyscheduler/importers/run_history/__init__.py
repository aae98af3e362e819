"""Import of run histories from CSV."""
