"""Which methods run, and in what order. No clock is read."""
